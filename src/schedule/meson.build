core_sources += files(
  'order.c',
  'phases.c',
  'systems.c',
  'tick.c',
  'unmatched.c',
)
