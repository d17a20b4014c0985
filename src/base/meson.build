core_sources += files(
  'any_pool.c',
  'errors.c',
  'heap.c',
  'map.c',
  'strings.c',
)
