/* Lets a stock Lua require a public module from relics.so before it has required `relics`. */
#ifndef RLUA_MODULE_MODULE_H
#define RLUA_MODULE_MODULE_H

#include <relics_lua.h>

/* Opens `relics`, which fills package.preload, and then pushes the built-in module `name`. Returns
 * 1, as a luaopen_ function does. */
int rlua_enter_module(lua_State *L, const char *name);

/* Defines and exports `function`, the luaopen_ function of the module `name`. */
#define RLUA_ENTRY(function, name)                                                                 \
    RELICS_API int function(lua_State *L);                                                         \
    int function(lua_State *L) {                                                                   \
        return rlua_enter_module(L, name);                                                         \
    }

#endif
