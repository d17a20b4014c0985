# A call into a static Lua is cheaper, and scripts make a great many.
static_lua = dependency(lua_names, version: lua_version, static: true, required: false)
editline = dependency('libedit', required: get_option('editline'))
standalone_deps = [static_lua.found() ? static_lua : lua_dep, editline]
standalone_args = [
  '-D_POSIX_C_SOURCE=200809L',
  '-DRLUA_VERSION="@0@"'.format(meson.project_version()),
  '-DRLUA_EDITLINE=@0@'.format(editline.found().to_int()),
]
