bindings_sources += files(
  'cache.c',
  'each.c',
  'loops.c',
  'reasons.c',
  'report.c',
  'run.c',
  'sites.c',
  'steady.c',
)
