bindings_sources += files(
  'lua54_dump.c',
  'lua54_opcodes.c',
  'prototypes.c',
)
