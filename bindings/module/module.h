/* Lets a stock Lua require an addon from relics.so before it has required `relics`. */
#ifndef RLUA_MODULE_H
#define RLUA_MODULE_H

#include <relics_lua.h>

/* Opens `relics`, which fills package.preload, and then the built-in module `name`. */
int rlua_open_builtin(lua_State *L, const char *name);

#define RLUA_ADDON_ENTRY(addon)                                                                    \
    RELICS_API int luaopen_relics_addons_##addon(lua_State *L);                                    \
    int luaopen_relics_addons_##addon(lua_State *L) {                                              \
        return rlua_open_builtin(L, "relics.addons." #addon);                                      \
    }

#endif
