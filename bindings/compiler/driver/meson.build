bindings_sources += files(
  'cache.c',
  'each.c',
  'reasons.c',
  'run.c',
  'sites.c',
)
