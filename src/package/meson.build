# Installs the package for CMake's find_package(relics).

libdir = get_option('libdir')
package = libdir / 'cmake/relics'

# The headers are found from the libraries, so that the installation can be moved.
headers = get_option('prefix') / get_option('includedir')
if not fs.is_absolute(libdir) and not fs.is_absolute(get_option('includedir'))
  headers = get_option('includedir')
  foreach folder : libdir.split('/')
    headers = '..' / headers
  endforeach
endif

# A static library leaves it to the host to link what it needs. In such a list, CMake takes only a word
# that starts with a hyphen as a flag.
core_libraries = is_windows ? [stack.replace('/', '-')] : []
lua_libraries = []
if get_option('default_library') == 'static'
  if is_wasm
    core_libraries = wasm_link_args
  elif not is_windows
    core_libraries = ['m', '-pthread']
  endif
  if with_lua
    lua_libraries += sqlite_dep.found() ? ['sqlite3'] : []
    lua_libraries += websockets_dep.found() ? ['websockets'] : []
    lua_libraries += websockets_dep.found() and is_windows ? ['ws2_32'] : []
    lua_libraries += cjson_dep.found() and get_option('cjson_source') == '' ? [cjson_name] : []
  endif
endif

foreach name : ['config', 'config-version', 'targets']
  configure_file(
    input: 'relics-@0@.cmake.in'.format(name),
    output: '@BASENAME@',
    configuration: {
      'version': meson.project_version(),
      'relics_lua_version': with_lua ? lua_version : '',
      'needs_sqlite': 'OFF',
      'headers': headers,
      'core_file': fs.name(relics_lib.full_path()),
      'lua_file': with_lua ? fs.name(relics_lua_lib.full_path()) : '',
      'core_libraries': ';'.join(core_libraries),
      'lua_libraries': ';'.join(lua_libraries + core_libraries),
    },
    install_dir: package,
  )
endforeach
if with_lua
  dependencies = '../../bindings/dependencies'
  install_data(dependencies / 'lua.cmake', dependencies / 'lua_linkage.cpp', install_dir: package)
endif
