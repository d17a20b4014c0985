# Only Emscripten makes the playground. Elsewhere its host is compiled, to keep it in step with the API.
if not with_lua
  subdir_done()
elif not is_wasm
  static_library('web-host', 'host.c', dependencies: relics_lua_dep)
  subdir_done()
endif

web_host = executable(
  'host',
  'host.c',
  dependencies: relics_lua_dep,
  link_args: [
    '-O1', # Drops the run-time assertions. A higher level takes many times as long to link.
    '--no-entry',
    '-sENVIRONMENT=worker',
    '-sMODULARIZE',
    '-sEXPORT_NAME=createHost',
    '-sEXPORTED_FUNCTIONS=_host_open,_host_load,_host_point,_host_frame,_host_profile,_malloc,_free',
    '-sEXPORTED_RUNTIME_METHODS=addFunction,UTF8ToString',
    '-sALLOW_TABLE_GROWTH',
  ],
)
subdir('page')
