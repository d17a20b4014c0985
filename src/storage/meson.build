core_sources += files(
  'dormant.c',
  'edges.c',
  'rows.c',
  'store.c',
  'table.c',
  'value.c',
)
