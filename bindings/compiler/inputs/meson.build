bindings_sources += files(
  'accumulators.c',
  'inputs.c',
  'resolve.c',
)
