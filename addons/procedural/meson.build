addon_sources += files('folder.c')
c_modules += {'relics.addons.procedural.folder': 'addon_open_folder'}
lua_modules += {'relics.addons.procedural': files('procedural.lua')}
foreach part : [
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
  lua_modules += {'relics.addons.procedural.' + part: files(part + '.lua')}
endforeach
