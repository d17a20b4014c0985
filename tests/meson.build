# unit/NAME.c becomes the program NAME_test. These use the core alone.
core_tests = [
  'allocation',
  'entities',
  'graph',
  'paths',
  'patterns',
  'queries',
  'schedule',
  'snapshot',
  'trees',
  'types',
]

# These embed Lua.
lua_tests = [
  'addons',
  'functions',
  'snapshot_lua',
  'embedding',
  'sandbox',
  'mods',
  'kernel_budget',
  'kernel_functions',
  'scalar_functions',
  'lua_allocation',
  'threads',
]

# bench/NAME.c becomes the program NAME_bench, for a row of the benchmark to run.
bench_programs = [
  'kernels',
  'embedding',
]

posix = '-D_POSIX_C_SOURCE=200809L'
foreach name : bench_programs
  executable(
    name + '_bench',
    'bench' / name + '.c',
    c_args: posix,
    link_with: core_objects,
    include_directories: core_includes,
    dependencies: core_deps,
  )
endforeach
executable('calls_bench', 'bench/calls.c', dependencies: relics_dep)
if with_lua
  executable('host_bench', 'bench/host.c', dependencies: relics_lua_dep)
  executable('inspected_host', 'spec/network/inspector/host.c', dependencies: relics_lua_dep)
endif

test_programs = []
cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  more_deps = {
    'paths': declare_dependency(include_directories: core_includes),
    'threads': cc.find_library('m', required: false),
  }
  if sdl2.found()
    lua_tests += 'engine'
    more_deps += {'engine': engine_dep}
  endif
  fixture = static_library(
    'fixture',
    'unit/fixture.c',
    include_directories: core_includes,
    dependencies: cmocka,
  )
  # These call functions that the core does not export.
  foreach name : ['journal', 'slots', 'validator']
    program = executable(
      name + '_test',
      'unit' / name + '.c',
      link_with: [fixture, core_objects],
      include_directories: core_includes,
      dependencies: [cmocka, core_deps],
    )
    test(name, program, suite: 'unit', timeout: 600)
    test_programs += program
  endforeach
  foreach name : core_tests + (with_lua ? lua_tests : [])
    program = executable(
      name + '_test',
      'unit' / name + '.c',
      c_args: posix,
      link_with: fixture,
      dependencies: [cmocka, name in core_tests ? relics_dep : relics_lua_dep, more_deps.get(name, [])],
    )
    test(name, program, suite: 'unit', workdir: meson.project_source_root(), timeout: 600)
    test_programs += program
  endforeach
endif

if with_lua
  test_programs += [interpreter, lua_module]
  test(
    'specs',
    find_program('run'),
    args: [meson.project_build_root(), 'tests'],
    depends: test_programs,
    workdir: meson.project_source_root(),
    timeout: 0,
  )
endif

if with_lua and is_windows
  subdir('cross/windows')
endif

# It links only with clang, so it is built on request.
if with_lua
  executable(
    'fuzzer',
    'fuzz/harness.c',
    include_directories: core_includes,
    dependencies: [lua_objects_dep, lua_dep],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
    export_dynamic: true,
  )
endif
