/* Keeps a coroutine of Lua 5.5 from closing itself through C.
 *
 * There `coroutine.close()` jumps to the coroutine's resumer past every protected call. Inside a
 * system or an observer, that would skip the core's frames and leave the world locked for good. */
#include "bindings/runtime/state.h"

static const char original_key = 0;

/* The original runs in this frame, which has no upvalues, because a sandbox wraps it in turn. */
static int close_guarded(lua_State *L) {
    bool is_self = lua_isnone(L, 1) || lua_tothread(L, 1) == L;
    bool is_main = lua_pushthread(L);
    if (is_self && !is_main && !lua_isyieldable(L)) {
        return luaL_error(L, "attempt to close the running coroutine across a C-call boundary");
    }
    lua_rawgetp(L, LUA_REGISTRYINDEX, &original_key);
    lua_CFunction original = lua_tocfunction(L, -1);
    lua_pop(L, 2);
    return original(L);
}

void rlua_guard_self_close(lua_State *L) {
    int top = lua_gettop(L);
    if (RLUA_LUA_55 && luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) &&
        lua_getfield(L, -1, "coroutine") == LUA_TTABLE && lua_getfield(L, -1, "close") &&
        lua_iscfunction(L, -1) && lua_tocfunction(L, -1) != close_guarded &&
        !lua_getupvalue(L, -1, 1)) {
        lua_rawsetp(L, LUA_REGISTRYINDEX, &original_key);
        lua_pushcfunction(L, close_guarded);
        lua_setfield(L, -2, "close");
    }
    lua_settop(L, top);
}
