sdl2 = dependency('sdl2', required: get_option('sdl2').require(with_lua), include_type: 'system')
if sdl2.found()
  engine_dep = declare_dependency(
    sources: files('engine.c'),
    include_directories: '.',
    dependencies: [relics_lua_dep, sdl2],
  )
  executable('host', 'main.c', dependencies: engine_dep)
endif
