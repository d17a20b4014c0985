core_sources += files(
  'order.c',
  'phases.c',
  'register.c',
  'systems.c',
  'tick.c',
  'unmatched.c',
)
