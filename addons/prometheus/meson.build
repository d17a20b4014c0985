addon_sources += files('edges.c')
c_modules += {'relics.addons.prometheus.edges': 'addon_open_edge_count'}
lua_modules += {'relics.addons.prometheus': files('prometheus.lua')}
lua_modules += {'relics.addons.prometheus.exposition': files('exposition.lua')}
