bindings_sources += files(
  'cache.c',
  'each.c',
  'exits.c',
  'functions.c',
  'loading.c',
  'loops.c',
  'notices.c',
  'report.c',
  'run.c',
  'scalar_tier.c',
  'sites.c',
  'steady.c',
)
