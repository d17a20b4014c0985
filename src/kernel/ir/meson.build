core_sources += files(
  'arena.c',
  'bdd.c',
  'dag.c',
)
