/* A host that runs a script in a state of its own: host SCRIPT [ARGUMENT...]. It also compiles as
 * C++, where it calls Lua with the linkage that Lua's headers give. */
#include <lauxlib.h>
#include <lualib.h>

#include <relics_lua/host.h>
#include <stdio.h>

/* watch(f) calls f, and sets the global `thrown` if an error leaves it as a C++ exception. */
static int watch(lua_State *L) {
#ifdef __cplusplus
    try {
        lua_call(L, 0, 0);
    } catch (...) {
        lua_pushboolean(L, true);
        lua_setglobal(L, "thrown");
        throw;
    }
#else
    lua_call(L, 0, 0);
#endif
    return 0;
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "watch", watch);
    lua_newtable(L);
    for (int i = 1; i < argc; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    bool failed = argc < 2 || relics_lua_open(L, NULL) || luaL_dofile(L, argv[1]);
    if (failed) {
        fprintf(stderr, "%s\n", lua_gettop(L) ? luaL_tolstring(L, -1, NULL) : "could not start");
    }
    lua_close(L);
    return failed;
}
