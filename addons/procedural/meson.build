addon_sources += files('folder.c')
c_modules += {'relics.addons.procedural.folder': 'addon_open_folder'}
lua_modules += {'relics.addons.procedural': files('procedural.lua')}
foreach module : [
  'attachments',
  'build',
  'definition',
  'picker',
  'plan',
  'random',
  'source',
  'values',
  'yaml',
]
  lua_modules += {'relics.addons.procedural.' + module: files(module + '.lua')}
endforeach
