# What the specs need on Windows: a module that starts programs, a stock lua.exe, and some hosts.
if get_option('default_library') == 'both' and get_option('lua_source') != ''
  # Given the libraries themselves, Meson would add the DLL of Lua that they depend on.
  archives = [relics_lua_lib.get_static_lib(), lua_lib.get_static_lib()]
  static_relics = declare_dependency(
    link_args: [archives[0].full_path(), archives[1].full_path()],
    include_directories: public_lua_includes,
    dependencies: lua_headers,
  )
  alias_target(
    'windows-programs',
    lua_module,
    shared_module('process', 'process.c', name_prefix: '', dependencies: lua_dep),
    executable('lua', get_option('lua_source') / 'src/lua.c', dependencies: lua_dep),
    executable('host-dll', 'host.c', c_args: '-DRELICS_IMPORT', dependencies: relics_lua_dep),
    # Its Lua has an unoptimised maths library, whose sqrt is MinGW's.
    executable(
      'host-static',
      ['host.c', get_option('lua_source') / 'src/lmathlib.c'],
      dependencies: [static_relics, sqlite_dep],
      link_depends: archives,
      override_options: 'optimization=0',
    ),
    executable('isa', 'isa.c', link_with: core_objects, include_directories: core_includes),
    executable('core-dll', '../../spec/fixtures/members.c', dependencies: relics_dep),
  )
endif
