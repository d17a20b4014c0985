if with_lua
  executable('minimal', 'minimal.c', dependencies: relics_lua_dep)
endif
