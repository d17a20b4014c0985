addon_sources += files('object.c', 'script.c')
c_modules += {'relics.addons.support': 'addon_open_support'}
lua_modules += {'relics.addons.support.handles': files('handles.lua')}
