/* Lets a stock Lua require a public module from relics.so before it has required `relics`. */
#ifndef RLUA_MODULE_MODULE_H
#define RLUA_MODULE_MODULE_H

#include <relics_lua.h>

/* Opens `relics`, which fills package.preload, and then the built-in module `name`. */
int rlua_enter_module(lua_State *L, const char *name);

#define RLUA_ENTRY(function, name)                                                                 \
    RELICS_API int function(lua_State *L);                                                         \
    int function(lua_State *L) {                                                                   \
        return rlua_enter_module(L, name);                                                         \
    }

#endif
