bindings_sources += files('json_read.c', 'json_write.c')
c_modules += {'relics.json.native': 'rlua_open_json'}
