core_sources += files(
  'arena.c',
  'dag.c',
  'logic.c',
)
