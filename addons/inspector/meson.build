addon_sources += files('scan.c')
c_modules += {'relics.addons.inspector.scan': 'addon_open_scan'}
foreach name : ['commands', 'reports']
  lua_modules += {'relics.addons.inspector.' + name: files(name + '.lua')}
endforeach
lua_modules += {'relics.addons.inspector': files('inspector.lua')}
text_modules += {
  'relics.addons.inspector.html': files('page/page.html'),
  'relics.addons.inspector.style': files('page/page.css'),
  'relics.addons.inspector.script': files('page/page.js'),
  'relics.addons.inspector.drawing': files('page/drawing.js'),
}
