core_sources += files(
  'checkpoint.c',
  'convert_value.c',
  'migrate.c',
  'rebuild.c',
  'validate.c',
)
