core_sources += files(
  'bulk.c',
  'changed.c',
  'index.c',
  'iter.c',
  'loop.c',
  'match.c',
  'order.c',
  'plan.c',
  'query.c',
  'recent.c',
  'walk.c',
)
