core_sources += files(
  'edges.c',
  'rows.c',
  'store.c',
  'table.c',
  'value.c',
)
