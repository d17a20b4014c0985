addon_sources += files('block.c', 'cells.c', 'directory.c', 'grid.c', 'reads.c')
c_modules += {
  'relics.addons.tilegrid.block': 'addon_open_tile_block',
  'relics.addons.tilegrid.native': 'addon_open_tilegrid',
}
lua_modules += {
  'relics.addons.tilegrid': files('tilegrid.lua'),
  'relics.addons.tilegrid.chunkmap': files('chunkmap.lua'),
  'relics.addons.tilegrid.components': files('components.lua'),
  'relics.addons.tilegrid.reads': files('reads.lua'),
}
