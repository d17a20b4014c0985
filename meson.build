project(
  'relics-lua',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
fs = import('fs')
pkgconfig = import('pkgconfig')

is_wasm = host_machine.system() == 'emscripten'

# Kernels must round exactly as Lua does, so nothing may be fused. The next two flags let the
# compiler vectorise sqrt and floor, and change no result. With -fexceptions the core notices a C++
# exception that passes through it, but under Emscripten that would send calls through JavaScript.
add_project_arguments(
  cc.get_supported_arguments(
    '-ffp-contract=off',
    '-fno-math-errno',
    '-fno-trapping-math',
    is_wasm ? [] : ['-fexceptions', '-fno-semantic-interposition', '-fno-plt'],
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
  ),
  language: 'c',
)

if not cc.compiles('''
  #if defined(__i386__) && !defined(__SSE2_MATH__) || defined(_M_IX86_FP) && _M_IX86_FP < 2
  #error x87
  #endif
  #include <float.h>
  char is_exact[FLT_EVAL_METHOD == 2 ? -1 : 1];''')
  error(
    'x87 arithmetic is not supported: it keeps extra precision, so results would differ from Lua\'s.',
    'Add -msse2 -mfpmath=sse to c_args.',
  )
endif

# Emscripten's stack has no guard, so it must hold the deepest calls that Lua allows.
wasm_link_args = ['-sTOTAL_STACK=5MB', '-sALLOW_MEMORY_GROWTH']
wasm_dep = declare_dependency(link_args: is_wasm ? wasm_link_args : [])

# GCC for Windows cannot align the stack for AVX, so kernels use that only if no move needs it to.
is_windows = host_machine.system() == 'windows'
unaligned_moves = ['-Wa,-muse-unaligned-vector-move', '-DRELICS_UNALIGNED_VECTOR_MOVES']
if is_windows and cc.get_id() == 'gcc' and cc.has_multi_arguments(unaligned_moves)
  add_project_arguments(unaligned_moves, language: 'c')
endif
if is_windows # So that a game need ship no DLL of the compiler's.
  add_project_link_arguments(cc.get_supported_link_arguments('-static-libgcc'), language: 'c')
endif
export_args = is_windows and get_option('default_library') != 'static' ? ['-DRELICS_EXPORT'] : []

subdir('bindings/dependencies')

# The C files and the built-in modules of each part of sources.txt.

sources = {}
modules = {}
foreach line : fs.read('sources.txt').split('\n')
  words = line.split()
  if line.startswith('[')
    part = words[0].substring(1, -1)
    sources += {part: []}
    modules += {part: []}
  elif line.startswith('#') or words.length() == 0
    continue
  elif words.length() == 1
    sources += {part: sources[part] + files(words[0])}
  else
    modules += {part: modules[part] + [words]}
  endif
endforeach

# The core. Each source is compiled once, and every target that needs it takes the objects.

core_deps = [cc.find_library('m', required: false), wasm_dep]
if is_windows # Lua's deepest calls overflow the 1 MB stack that MSVC gives a program.
  stack = cc.get_argument_syntax() == 'msvc' ? '/STACK:8388608' : '-Wl,--stack,8388608'
  core_deps += declare_dependency(link_args: stack)
elif not is_wasm
  core_deps += dependency('threads')
endif
core_includes = include_directories('.', 'src/include')
core_objects = static_library(
  'core-objects',
  sources['core'],
  c_args: export_args,
  include_directories: core_includes,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
relics_lib = library(
  'relics',
  link_whole: core_objects,
  dependencies: core_deps,
  version: meson.project_version(),
  install: true,
)
relics_dep = declare_dependency(
  link_with: relics_lib,
  include_directories: 'src/include',
  dependencies: core_deps,
)
meson.override_dependency('relics', relics_dep)
install_subdir('src/include', install_dir: get_option('includedir'), strip_directory: true)
pkgconfig.generate(relics_lib, description: 'An entity-component system with graph semantics')

# The Lua side: bindings, Lua modules and addons. Its targets each hold a whole core, because the
# bindings call functions that the core does not export.

with_lua = lua_dep.found()
if with_lua
  public_lua_includes = include_directories('src/include', 'bindings/include')
  lua_includes = [include_directories('.'), public_lua_includes]
  bindings_sources = sources['bindings']
  bindings_deps = []
  addon_sources = sources['addons']
  addon_deps = []
  builtin_modules = modules['bindings'] + modules['addons']

  sqlite_dep = dependency('sqlite3', version: '>=3.36', required: get_option('sqlite'))
  if sqlite_dep.found()
    bindings_sources += sources['sqlite']
    bindings_deps += sqlite_dep
    builtin_modules += modules['sqlite']
  endif
  # Without this library the network addons still load, and say what is missing when asked for a
  # socket.
  websockets_dep = dependency('libwebsockets', version: '>=4.1', required: get_option('websockets'))
  if websockets_dep.found()
    addon_sources += sources['websockets']
    addon_deps += [websockets_dep, cc.find_library('ws2_32', required: is_windows)]
    builtin_modules += modules['websockets']
  endif
  subdir('bindings/builtin')

  bindings_objects = static_library(
    'bindings-objects',
    [bindings_sources, builtin_table],
    c_args: [export_args, cjson_dep.found() ? '-DRELICS_LINK_CJSON' : []],
    include_directories: lua_includes,
    dependencies: [lua_headers, core_deps, bindings_deps],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
  # Addons see the public headers alone, so a private one is a compile error.
  addon_objects = static_library(
    'addon-objects',
    addon_sources,
    c_args: export_args,
    include_directories: public_lua_includes,
    implicit_include_directories: false,
    dependencies: [lua_headers, core_deps, addon_deps],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
  lua_objects_dep = declare_dependency(
    link_whole: [addon_objects, bindings_objects, core_objects],
    include_directories: public_lua_includes,
    dependencies: [core_deps, bindings_deps, addon_deps, cjson_dep],
  )

  relics_lua_lib = library(
    'relics-lua',
    dependencies: [lua_objects_dep, lua_dep],
    version: meson.project_version(),
    install: true,
  )
  relics_lua_dep = declare_dependency(
    link_with: relics_lua_lib,
    include_directories: public_lua_includes,
    dependencies: [lua_dep, core_deps],
  )
  meson.override_dependency('relics-lua', relics_lua_dep)
  install_subdir('bindings/include', install_dir: get_option('includedir'), strip_directory: true)
  install_subdir('lua/definitions', install_dir: get_option('datadir') / 'relics-lua')
  install_man('docs/relics-lua.1')
  pkgconfig.generate(
    relics_lua_lib,
    description: 'Relics with its Lua bindings and addons',
    libraries: lua_dep,
  )

  subdir('bindings/module')
  subdir('bindings/standalone')

  node_prelude = meson.current_source_dir() / 'bindings/standalone/node.js'
  # C modules such as lua-cjson take Lua's symbols from the process, so they are exported.
  interpreter = executable(
    'relics-lua',
    sources['interpreter'],
    standalone_resources,
    c_args: standalone_args,
    include_directories: lua_includes,
    dependencies: [lua_objects_dep, interpreter_lua, standalone_deps],
    link_args: is_wasm ? ['-sNODERAWFS', '-sEXIT_RUNTIME', '--pre-js', node_prelude] : [],
    export_dynamic: not is_wasm and not is_windows,
    gnu_symbol_visibility: 'hidden',
    install: true,
  )
endif

subdir('src/package')

if not meson.is_subproject()
  subdir('examples')
  subdir('tests')
endif
