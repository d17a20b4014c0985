bindings_sources += files(
  'read.c',
  'write.c',
)
c_modules += {'relics.json.native': 'rlua_open_json'}
