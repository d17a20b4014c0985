# relics.so, for a stock Lua. It takes Lua's symbols from the process that loads it, or on
# Windows from Lua's DLL.
lua_module = shared_module(
  'relics',
  ['module.c', addon_entries],
  name_prefix: '',
  c_args: is_windows ? '-DRELICS_EXPORT' : [],
  include_directories: lua_includes,
  dependencies: [lua_objects_dep, is_windows ? lua_dep : lua_headers],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: 'lib/lua' / lua_version,
)
