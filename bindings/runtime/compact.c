/* The bindings' part of relics_world_compact(). A Lua table keeps its size when its keys are
 * cleared, so each that has had a key for every entity is replaced by a copy. */
#include "bindings/runtime/world.h"

/* Replaces a Lua table on the reference stack with a copy, and leaves the old one on `L`. */
static void replace_table(lua_State *L, const rlua_world *world, int index) {
    lua_newtable(L); /* This comes first, because it can run a finalizer. */
    int copy = lua_gettop(L), old = copy + 1;
    rlua_push_from(L, world->ref_stack, index);
    if (lua_getmetatable(L, old)) {
        lua_setmetatable(L, copy);
    }
    for (lua_pushnil(L); lua_next(L, old);) {
        lua_rawseti(L, copy, lua_tointeger(L, -2));
    }
    lua_insert(L, copy);
    lua_xmove(L, world->ref_stack, 1);
    lua_replace(world->ref_stack, index);
}

static void compact(lua_State *L, void *argument) {
    rlua_world *world = argument;
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_SELF);
    lua_gc(L, LUA_GCCOLLECT); /* This clears the dead handles that no script holds. */
    replace_table(L, world, RLUA_WORLD_DEAD_HANDLES);
    replace_table(L, world, RLUA_WORLD_HELD);
    replace_table(L, world, RLUA_WORLD_HANDLES);
    /* An unfinished loop still has the old table of handles. Finding nil there, it asks the
     * world. */
    int old = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, old); lua_pop(L, 1)) {
        lua_pushnil(L);
        lua_rawseti(L, old, lua_tointeger(L, -3));
    }
    lua_settop(L, old - 3);
    rlua_forget_handles(world);
    lua_gc(L, LUA_GCCOLLECT);
}

relics_status rlua_world_compact(void *world) {
    return rlua_run_for_host(((rlua_world *)world)->state, compact, world);
}
