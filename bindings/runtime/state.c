/* Finding the rlua_state of a Lua state, and small helpers for its tables and reference stacks.
 * bindings/open.c creates and destroys it. */
#include "bindings/runtime/state.h"

rlua_state *rlua_state_find(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, RLUA_STATE_KEY);
    rlua_state *state = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return state;
}

lua_State *rlua_new_ref_stack(lua_State *L) {
    lua_State *ref_stack = lua_newthread(L);
    lua_sethook(ref_stack, NULL, 0, 0);
    if (!lua_checkstack(ref_stack, 3 * LUA_MINSTACK)) {
        rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
    }
    return ref_stack;
}

void rlua_new_weak_table(lua_State *L, const char *mode) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

void rlua_add_functions(lua_State *L, const rlua_state *state, int table, const luaL_Reg *list) {
    rlua_push_from(L, state->ref_stack, table);
    luaL_setfuncs(L, list, 0);
    lua_pop(L, 1);
}

_Noreturn void rlua_raise_closing(lua_State *L) {
    rlua_error(L, RELICS_ERR_CLOSED, "the Lua state is closing");
}

rlua_state *rlua_state_of(lua_State *L) {
    rlua_state *state = rlua_state_find(L);
    if (!state) {
        lua_pushcfunction(L, luaopen_relics);
        lua_call(L, 0, 0);
        state = rlua_state_find(L);
    }
    if (!state || !state->registry) {
        rlua_raise_closing(L);
    }
    return state;
}

relics_registry *relics_lua_registry(lua_State *L) {
    return rlua_state_of(L)->registry;
}
