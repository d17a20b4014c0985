# Finds or builds Lua and lua-cjson. It sets:
#   lua_dep, lua_version   The Lua that the libraries link, and '5.4' or '5.5'.
#   interpreter_lua        The Lua that the interpreter links.
#   cjson_dep              lua-cjson, if it is to be linked in.

lua_versions = get_option('lua_version') == 'auto' ? ['5.4', '5.5'] : [get_option('lua_version')]
needed = 'relics-lua needs Lua ' + ' or '.join(lua_versions)

# Other projects' sources are not held to our warnings, and use more than ISO C.
foreign_args = cc.get_supported_arguments('-w')
foreign_options = ['c_std=gnu11', 'warning_level=0', 'werror=false']

lua_dep = dependency('', required: false)
interpreter_lua = lua_dep
cjson_dep = lua_dep

if get_option('lua').disabled()
  subdir_done()
elif get_option('lua_source') != ''
  folder = meson.global_source_root() / get_option('lua_source')
  if fs.is_dir(folder / 'src')
    folder = folder / 'src'
  endif
  if fs.is_file(folder / 'luajit.h')
    error(needed + ', but lua_source holds LuaJIT: ' + folder)
  endif
  foreach name : ['lua.h', 'lapi.c']
    if not fs.is_file(folder / name)
      error('lua_source must be a folder of Lua\'s sources, but there is no ' + folder / name)
    endif
  endforeach

  header = '#include "@0@"\n'.format(folder / 'lua.h')
  number = cc.compute_int('LUA_VERSION_NUM', prefix: header, low: 500, high: 599)
  lua_version = '@0@.@1@'.format(number / 100, number % 100)
  if lua_version not in lua_versions
    error('@0@, but lua_source holds Lua @1@: @2@'.format(needed, lua_version, folder))
  endif
  if not cc.compiles(header + 'char fits[sizeof(lua_Integer) == 8 && sizeof(lua_Number) == 8 ? 1 : -1];')
    error(needed + ' with 64-bit integers and floats, but luaconf.h chooses others: ' + folder)
  endif

  sources = []
  foreach name : [
    'api', 'auxlib', 'baselib', 'code', 'corolib', 'ctype', 'dblib', 'debug', 'do', 'dump', 'func',
    'gc', 'init', 'iolib', 'lex', 'mathlib', 'mem', 'oadlib', 'object', 'opcodes', 'oslib', 'parser',
    'state', 'string', 'strlib', 'table', 'tablib', 'tm', 'undump', 'utf8lib', 'vm', 'zio',
  ]
    sources += folder / 'l' + name + '.c'
  endforeach
  system_deps = [cc.find_library('m', required: false)]
  if is_windows
    system_args = get_option('default_library') == 'static' ? [] : ['-DLUA_BUILD_AS_DLL']
  elif is_wasm
    system_args = ['-DLUA_USE_POSIX']
  else
    system_args = ['-DLUA_USE_POSIX', '-DLUA_USE_DLOPEN']
    system_deps += cc.find_library('dl', required: false)
  endif
  # C modules for Windows import lua54.dll, by that name.
  lua_lib = library(
    'lua' + lua_version.replace('.', ''),
    sources,
    name_prefix: is_windows and get_option('default_library') != 'static' ? '' : [],
    c_args: [foreign_args, system_args],
    override_options: foreign_options,
    dependencies: system_deps,
    install: true,
  )
  lua_dep = declare_dependency(link_with: lua_lib, compile_args: '-I' + folder, dependencies: system_deps)
  interpreter_lua = lua_dep
else
  foreach version : lua_versions
    names = ['lua' + version, 'lua-' + version, 'lua' + version.replace('.', ''), 'lua']
    range = ['>=' + version, '<@0@.999'.format(version)]
    lua_dep = dependency(names, version: range, required: false, allow_fallback: true)
    if lua_dep.found()
      lua_version = version
      break
    endif
  endforeach

  if not lua_dep.found()
    if get_option('lua').auto()
      subdir_done()
    endif
    found = []
    foreach name : ['lua', 'lua5.5', 'lua5.4', 'lua5.3', 'lua5.2', 'lua5.1', 'luajit']
      other = dependency(name, required: false)
      found += other.found() ? [name + ' ' + other.version()] : []
    endforeach
    error(
      '@0@, but found @1@.'.format(needed, found == [] ? 'no Lua' : 'only ' + ', '.join(found)),
      'Install its development package, or pass -Dlua_source=FOLDER, or -Dlua=disabled for the core alone.',
    )
  endif

  # A call into a static Lua is cheaper, and scripts make a great many.
  interpreter_lua = lua_dep
  if lua_dep.type_name() == 'pkgconfig'
    static_lua = dependency(lua_dep.name(), version: range, static: true, required: false)
    interpreter_lua = static_lua.found() ? static_lua : lua_dep
  endif
endif

lua_headers = lua_dep.partial_dependency(compile_args: true, includes: true)

if get_option('cjson_source') != ''
  folder = meson.global_source_root() / get_option('cjson_source')
  sources = []
  foreach name : ['lua_cjson.c', 'fpconv.c', 'strbuf.c']
    if not fs.is_file(folder / name)
      error('cjson_source must be a folder of lua-cjson\'s sources, but there is no ' + folder / name)
    endif
    sources += folder / name
  endforeach
  cjson_lib = static_library(
    'cjson-objects',
    sources,
    c_args: foreign_args,
    override_options: foreign_options,
    dependencies: lua_headers,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
  cjson_dep = declare_dependency(link_whole: cjson_lib)
elif not get_option('cjson').disabled()
  # Its pkg-config file would bring in the system's Lua, beside the one that was chosen above.
  cjson_name = 'lua@0@-cjson'.format(lua_version)
  cjson_dep = cc.find_library(cjson_name, required: false)
  if get_option('cjson').enabled() and not cjson_dep.found()
    error(
      'Linking lua-cjson in needs the library @0@, which was not found.'.format(cjson_name),
      'Install it (lua-cjson-dev on Debian), or pass -Dcjson_source=FOLDER.',
    )
  endif
endif
