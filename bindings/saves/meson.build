bindings_sources += files(
  'c_api.c',
  'capture.c',
  'columns.c',
  'files.c',
  'handles.c',
  'install.c',
  'module.c',
  'pack.c',
  'unpack.c',
)
c_modules += {
  'relics.saves.disk': 'rlua_open_save_files',
  'relics.saves.native': 'rlua_open_saves',
}

sqlite_dep = dependency('sqlite3', version: '>=3.36', required: get_option('sqlite'))
if sqlite_dep.found()
  bindings_deps += sqlite_dep
  bindings_sources += files('sqlite.c')
  c_modules += {'relics.saves.sqlite': 'rlua_open_sqlite'}
endif
