bindings_includes = include_directories('.', 'include')

bindings_sources = files(
  'arguments.c',
  'array.c',
  'builtin/modules.c',
  'classes.c',
  'column.c',
  'cursor.c',
  'declare.c',
  'draft.c',
  'each.c',
  'edges.c',
  'entity.c',
  'errors.c',
  'fields.c',
  'filter.c',
  'handles.c',
  'held.c',
  'index.c',
  'iter.c',
  'lanes.c',
  'listing.c',
  'loop.c',
  'matches.c',
  'observer.c',
  'protect.c',
  'query.c',
  'redeclare.c',
  'reports.c',
  'spawn.c',
  'state.c',
  'system.c',
  'terms.c',
  'tick.c',
  'types.c',
  'value.c',
  'values.c',
  'view.c',
  'walks.c',
  'world.c',
)

subdir('host')
subdir('saves')
subdir('compiler')
subdir('scripts')
