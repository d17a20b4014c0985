bindings_sources += files(
  'checkpoint.c',
  'module.c',
  'systems.c',
)
c_modules += {'relics.scripts.core': 'rlua_open_scripts'}
