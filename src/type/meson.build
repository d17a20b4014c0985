core_sources += files(
  'convert.c',
  'registry.c',
  'type.c',
)
