# Each addon appends to addon_sources, addon_deps, lua_modules, text_modules and c_modules.
addon_sources = []
addon_deps = []
subdir('support')
subdir('net')
subdir('websocket')
subdir('prometheus')
subdir('inspector')
subdir('spatial')
subdir('scenegraph')
subdir('tilegrid')
subdir('procedural')

# Addons see the public headers alone, so a private one is a compile error.
addon_objects = static_library(
  'addon-objects',
  addon_sources,
  include_directories: public_lua_includes,
  dependencies: [lua_headers, core_deps, addon_deps],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
