core_sources += files(
  'draws.c',
  'execute.c',
  'folds.c',
  'gather_scatter.c',
  'locate.c',
  'lookup.c',
  'lower.c',
  'spans.c',
  'split.c',
  'thread_pool.c',
)
