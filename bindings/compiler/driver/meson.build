bindings_sources += files(
  'cache.c',
  'each.c',
  'run.c',
  'sites.c',
)
