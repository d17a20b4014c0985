addon_sources += files(
  'build.c',
  'cells.c',
  'close_pairs.c',
  'compiled.c',
  'gather.c',
  'index.c',
  'lookups.c',
  'methods.c',
  'pairs.c',
  'points.c',
  'results.c',
  'search.c',
  'set.c',
  'sort.c',
)
c_modules += {'relics.addons.spatial.native': 'addon_open_spatial'}
lua_modules += {
  'relics.addons.spatial': files('spatial.lua'),
  'relics.addons.spatial.regions': files('regions.lua'),
}
