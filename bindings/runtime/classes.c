/* The classes of userdata: their names, metatables and methods. Each metatable has a __metatable
 * field, which hides it from scripts. */
#include "bindings/runtime/state.h"

const char *rlua_class_name(rlua_class class) {
    static const char *const names[RLUA_CLASSES] = {
        "world",    "entity", "type",  "value", "view",   "cursor",  "array",
        "field",    "term",   "query", "loop",  "column", "index",   "system",
        "observer", "task",   "child", "ref",   "guard",  "pattern",
    };
    return names[class];
}

void *rlua_new(lua_State *L, const rlua_state *state, rlua_class class, size_t size, int values) {
    uint64_t *object = memset(lua_newuserdatauv(L, size, values), 0, size);
    *object = RLUA_TAG(class);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->metatables[class]);
    lua_setmetatable(L, -2);
    return object;
}

static void push_methods(lua_State *L, const rlua_state *state, rlua_class class) {
    rlua_push_from(L, state->ref_stack, RLUA_STATE_NATIVE);
    luaL_getsubtable(L, -1, "methods");
    luaL_getsubtable(L, -1, rlua_class_name(class));
    lua_replace(L, -3);
    lua_pop(L, 1);
}

void rlua_define_class(lua_State *L, rlua_state *state, rlua_class class,
                       const luaL_Reg *metamethods, const luaL_Reg *methods) {
    lua_createtable(L, 0, 16);
    if (methods) {
        push_methods(L, state, class);
        luaL_setfuncs(L, methods, 0);
        lua_setfield(L, -2, "__index");
    }
    luaL_setfuncs(L, metamethods, 0);
    lua_pushfstring(L, "relics.%s", rlua_class_name(class));
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__name");
    lua_setfield(L, -2, "__metatable");
    state->metatables[class] = luaL_ref(L, LUA_REGISTRYINDEX);
}

void rlua_push_metatable(lua_State *L, const rlua_state *state, rlua_class class, int kept) {
    lua_createtable(L, 1, 8);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->metatables[class]);
    /* __index goes in first, so that no colliding key takes its main position in the hash table. */
    lua_getfield(L, -1, "__index");
    lua_setfield(L, -3, "__index");
    for (lua_pushnil(L); lua_next(L, -2);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -5);
    }
    lua_pop(L, 1);
    lua_pushvalue(L, kept);
    lua_rawseti(L, -2, 1);
}

void rlua_add_methods(lua_State *L, const rlua_state *state, rlua_class class,
                      const luaL_Reg *methods) {
    push_methods(L, state, class);
    luaL_setfuncs(L, methods, 0);
    lua_pop(L, 1);
}
