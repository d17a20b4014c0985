bindings_sources += files(
  'calls.c',
  'coroutines.c',
  'create.c',
  'meters.c',
  'patterns.c',
)
