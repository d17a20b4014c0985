standalone_resources = []
if host_machine.system() == 'windows'
  standalone_resources = import('windows').compile_resources(
    'relics-lua.rc',
    depend_files: 'relics-lua.manifest',
    include_directories: include_directories('.'),
  )
endif

# A call into a static Lua is cheaper, and scripts make a great many.
static_lua = dependency(lua_names, version: lua_version, static: true, required: false)
editline = dependency('libedit', required: get_option('editline'))
standalone_deps = [static_lua.found() ? static_lua : lua_dep, editline]
standalone_args = [
  '-DRLUA_VERSION="@0@"'.format(meson.project_version()),
  '-DRLUA_EDITLINE=@0@'.format(editline.found().to_int()),
]
