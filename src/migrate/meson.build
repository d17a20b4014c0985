core_sources += files(
  'convert_value.c',
  'migrate.c',
  'rebuild.c',
  'validate.c',
)
