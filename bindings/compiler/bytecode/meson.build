bindings_sources += files(
  'bytecode.c',
  'prototypes.c',
)
