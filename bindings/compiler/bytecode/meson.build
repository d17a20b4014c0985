bindings_sources += files(
  'layout.c',
  'loop_body.c',
  'lua54_dump.c',
  'lua54_opcodes.c',
  'prototypes.c',
)
