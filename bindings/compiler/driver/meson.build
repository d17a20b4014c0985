bindings_sources += files(
  'cache.c',
  'each.c',
  'functions.c',
  'loops.c',
  'notices.c',
  'report.c',
  'run.c',
  'scalar_tier.c',
  'sites.c',
  'steady.c',
)
