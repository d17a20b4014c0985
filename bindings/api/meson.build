bindings_sources += files(
  'call_rows.c',
  'edges.c',
  'entity.c',
  'observer.c',
  'reports.c',
  'spawn.c',
  'system.c',
  'tick.c',
  'walks.c',
  'world.c',
)
