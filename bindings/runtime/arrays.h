/* The marks of json.array(), which say that a Lua table is a list even while it is empty. JSON
 * reads and sets them, and deep copies and snapshots carry them over. */
#ifndef RLUA_RUNTIME_ARRAYS_H
#define RLUA_RUNTIME_ARRAYS_H

#include "bindings/runtime/state.h"

/* Pushes the weak set of the marked tables, which the first call creates. */
static inline void rlua_push_arrays(lua_State *L) {
    static const char key[] = "relics.arrays";
    if (lua_getfield(L, LUA_REGISTRYINDEX, key) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_new_weak_table(L, "k");
        /* A finalizer that ran meanwhile may have created the set, and marked tables in it. */
        if (lua_getfield(L, LUA_REGISTRYINDEX, key) == LUA_TNIL) {
            lua_copy(L, -2, -1);
        }
        lua_copy(L, -1, -2);
        lua_setfield(L, LUA_REGISTRYINDEX, key);
    }
}

/* Returns whether the table at `index` is in the set at `arrays`, an absolute index. */
static inline bool rlua_has_array_mark(lua_State *L, int arrays, int index) {
    lua_pushvalue(L, index);
    bool marked = lua_rawget(L, arrays) != LUA_TNIL;
    lua_pop(L, 1);
    return marked;
}

/* Adds the table at `index` to the set at `arrays`, an absolute index. */
static inline void rlua_set_array_mark(lua_State *L, int arrays, int index) {
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, arrays);
}

#endif
