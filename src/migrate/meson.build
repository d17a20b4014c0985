core_sources += files(
  'checkpoint.c',
  'compact.c',
  'convert_value.c',
  'migrate.c',
  'rebuild.c',
  'rebuild_edges.c',
  'rebuild_tables.c',
  'validate.c',
  'validate_caches.c',
)
