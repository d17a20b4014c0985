addon_sources += files('catalog.c', 'client_view.c', 'native.c', 'replica.c')
c_modules += {'relics.addons.websocket.native': 'addon_open_websocket'}
lua_modules += {'relics.addons.websocket': files('websocket.lua')}
foreach name : [
  'client', 'json_publisher', 'mirror', 'packer', 'protocol', 'publisher', 'server', 'writer',
]
  lua_modules += {'relics.addons.websocket.' + name: files(name + '.lua')}
endforeach
