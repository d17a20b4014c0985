bindings_sources += files(
  'arguments.c',
  'budget.c',
  'classes.c',
  'compact.c',
  'errors.c',
  'function.c',
  'handles.c',
  'limits.c',
  'protect.c',
  'refs.c',
  'state.c',
  'world.c',
)
