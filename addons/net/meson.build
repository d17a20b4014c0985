# What the websocket, prometheus and inspector addons share. Without the library they still load,
# and say what is missing when asked for a socket.
websockets_dep = dependency('libwebsockets', version: '>=4.1', required: get_option('websockets'))
if websockets_dep.found()
  addon_deps += websockets_dep
  addon_sources += files('hub.c', 'peers.c')
  c_modules += {'relics.addons.net.sockets': 'addon_open_sockets'}
endif
foreach name : ['endpoint', 'fields', 'http', 'options', 'sampler', 'tracked']
  lua_modules += {'relics.addons.net.' + name: files(name + '.lua')}
endforeach
