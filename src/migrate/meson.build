core_sources += files(
  'checkpoint.c',
  'compact.c',
  'convert_value.c',
  'migrate.c',
  'rebuild.c',
  'validate.c',
)
