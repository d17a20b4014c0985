bindings_sources += files('checkpoint.c', 'core.c', 'parking.c')
c_modules += {'relics.scripts.core': 'rlua_open_scripts'}
