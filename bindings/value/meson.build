bindings_sources += files(
  'array.c',
  'declare.c',
  'fields.c',
  'marshal.c',
  'pairs.c',
  'redeclare.c',
  'schema_parse.c',
  'types.c',
  'value.c',
  'value_args.c',
  'view.c',
)
