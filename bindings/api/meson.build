bindings_sources += files(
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
