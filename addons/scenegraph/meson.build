addon_sources += files('methods.c', 'mirror.c', 'propagate.c')
c_modules += {'relics.addons.scenegraph.native': 'addon_open_scenegraph'}
lua_modules += {
  'relics.addons.scenegraph': files('scenegraph.lua'),
  'relics.addons.scenegraph.maths': files('maths.lua'),
}
