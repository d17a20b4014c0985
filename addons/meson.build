# Each addon appends to bindings_sources, bindings_deps, lua_modules, text_modules and c_modules.
subdir('support')
subdir('net')
subdir('websocket')
subdir('prometheus')
subdir('inspector')
subdir('spatial')
subdir('scenegraph')
subdir('tilegrid')
