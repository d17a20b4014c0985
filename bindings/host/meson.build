bindings_sources += files(
  'calls.c',
  'create.c',
  'meters.c',
  'patterns.c',
)
