bindings_sources += files(
  'bulk.c',
  'column.c',
  'column_reduce.c',
  'column_store.c',
  'cursor.c',
  'filter.c',
  'index.c',
  'iter.c',
  'loop.c',
  'query.c',
  'terms.c',
)
