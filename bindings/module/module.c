/* The shared body of the entry points of relics.so. The build generates an RLUA_ENTRY() for each
 * public module; see builtin/generate.c. */
#include "bindings/module/module.h"

#include <lauxlib.h>

int rlua_enter_module(lua_State *L, const char *name) {
    luaL_requiref(L, "relics", luaopen_relics, 0);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, name);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
    return 1;
}
