bindings_sources += files(
  'loop_body.c',
  'lua54_dump.c',
  'lua54_opcodes.c',
  'prototypes.c',
)
