core_sources += files(
  'calls.c',
  'draws.c',
  'execute.c',
  'gather_scatter.c',
  'gathered.c',
  'locate.c',
  'lookup.c',
  'lower.c',
  'parallel.c',
  'reductions.c',
  'spans.c',
  'thread_pool.c',
)
