addon_sources += files(
  'catalog.c', 'client_view.c', 'delta.c', 'native.c', 'referrers.c', 'replica.c', 'unpack.c',
  'walk.c',
)
c_modules += {'relics.addons.websocket.native': 'addon_open_websocket'}
lua_modules += {'relics.addons.websocket': files('websocket.lua')}
foreach name : [
  'client', 'events', 'fingerprints', 'history', 'json_publisher', 'mirror', 'packer', 'protocol',
  'publisher', 'server', 'values', 'writer', 'writes',
]
  lua_modules += {'relics.addons.websocket.' + name: files(name + '.lua')}
endforeach
