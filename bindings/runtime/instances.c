/* relics.class(): metatables that are known by name, so that a reload can give their instances new
 * methods, and a save can name them. One Lua table maps each name to its class, and each class to
 * its name. It is also `native.classes`. */
#include "bindings/runtime/instances.h"

#define CLASSES "relics.classes"

enum { MAX_ANCESTORS = 100 }; /* Well within the chain of __index that Lua follows. */

const char *rlua_name_of_class(lua_State *L, int index) {
    if (!lua_istable(L, index)) {
        return NULL;
    }
    index = lua_absindex(L, index);
    lua_getfield(L, LUA_REGISTRYINDEX, CLASSES);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    const char *name = lua_tostring(L, -1);
    lua_pop(L, 2);
    return name;
}

const char *rlua_class_of_instance(lua_State *L, int index) {
    if (!lua_istable(L, index) || !lua_getmetatable(L, index)) {
        return NULL;
    }
    const char *name = rlua_name_of_class(L, -1);
    lua_pop(L, 1);
    return name && !rlua_name_of_class(L, index) ? name : NULL;
}

bool rlua_push_class_named(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, CLASSES);
    bool found = lua_getfield(L, -1, name) == LUA_TTABLE;
    lua_remove(L, -2);
    return found;
}

void rlua_set_class(lua_State *L) {
    int class_index = lua_gettop(L);
    const rlua_limits *limits = rlua_limits_of(L);
    bool hides = limits && limits->sandbox &&
                 (lua_pushliteral(L, "__gc"), lua_rawget(L, class_index) != LUA_TNIL);
    if (hides) {
        lua_pushliteral(L, "__gc");
        lua_pushnil(L);
        lua_rawset(L, class_index);
    }
    lua_pushvalue(L, class_index);
    lua_setmetatable(L, class_index - 1);
    if (hides) {
        lua_pushliteral(L, "__gc");
        lua_insert(L, -2);
        lua_rawset(L, class_index);
    }
    lua_settop(L, class_index - 1);
}

/* The stack indices in declare_class(). */
enum { NAME = 1, BASE, CLASS };

/* Pushes the class whose name is at NAME, which it makes if there is none. */
static void push_class(lua_State *L) {
    lua_createtable(L, 0, 8);
    lua_pushvalue(L, CLASS);
    lua_setfield(L, CLASS, "__index");
    lua_pushvalue(L, NAME);
    lua_setfield(L, CLASS, "__name");
    /* The name is looked up last, because a finalizer may have declared it meanwhile. */
    if (rlua_push_class_named(L, lua_tostring(L, NAME))) {
        lua_replace(L, CLASS);
        return;
    }
    lua_getfield(L, LUA_REGISTRYINDEX, CLASSES);
    lua_pushvalue(L, CLASS);
    lua_pushvalue(L, NAME);
    lua_rawset(L, -3);
    lua_pushvalue(L, NAME);
    lua_pushvalue(L, CLASS);
    lua_rawset(L, -3);
    lua_settop(L, CLASS);
}

/* Raises if the class of that name is BASE or one of its ancestors, or if those are too many. */
static void check_ancestors(lua_State *L, const char *name) {
    rlua_push_class_named(L, name);
    lua_pushvalue(L, BASE);
    for (int count = 1; lua_istable(L, -1); count++) {
        if (lua_rawequal(L, -1, CLASS)) {
            rlua_error(L, RELICS_ERR_CYCLE, "class %s would inherit from itself", name);
        }
        if (count > MAX_ANCESTORS) {
            rlua_error(L, RELICS_ERR_LIMIT, "class %s would have more than %d ancestors", name,
                       MAX_ANCESTORS);
        }
        if (luaL_getmetafield(L, -1, "__index") == LUA_TNIL) {
            break;
        }
        lua_remove(L, -2);
    }
    lua_settop(L, BASE);
}

/* Lua does not follow __index to find a metamethod, so the class gets copies of those it lacks. */
static void inherit(lua_State *L) {
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, BASE);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, CLASS);
    for (lua_pushnil(L); lua_next(L, BASE); lua_settop(L, CLASS + 1)) {
        if (lua_type(L, -2) == LUA_TSTRING && strncmp(lua_tostring(L, -2), "__", 2) == 0) {
            lua_pushvalue(L, -2);
            if (lua_rawget(L, CLASS) == LUA_TNIL) {
                lua_copy(L, -2, -1);
                lua_copy(L, -3, -2);
                lua_rawset(L, CLASS);
            }
        }
    }
}

/* relics.class(name, [base]) -> class */
static int declare_class(lua_State *L) {
    const char *name = rlua_check_name(L, NAME);
    lua_settop(L, BASE);
    bool has_base = !lua_isnil(L, BASE);
    if (has_base && !lua_istable(L, BASE)) {
        rlua_wrong_argument(L, BASE, "a class");
    }
    check_ancestors(L, name);
    push_class(L);
    /* A script that is loading hears of the class before anything in it changes. */
    rlua_push_from(L, rlua_state_of(L)->ref_stack, RLUA_STATE_NATIVE);
    if (lua_getfield(L, -1, "onClass") == LUA_TFUNCTION) {
        lua_pushvalue(L, CLASS);
        lua_call(L, 1, 0);
    }
    lua_settop(L, CLASS);
    if (has_base) {
        inherit(L);
    }
    return 1;
}

/* native.className(value) -> name or nil */
static int class_name(lua_State *L) {
    lua_pushstring(L, rlua_name_of_class(L, 1));
    return 1;
}

/* native.classNamed(name) -> class or nil */
static int class_named(lua_State *L) {
    lua_settop(L, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, CLASSES);
    lua_pushvalue(L, 1);
    if (lua_rawget(L, -2) != LUA_TTABLE) {
        lua_pushnil(L);
    }
    return 1;
}

void rlua_open_instances(lua_State *L, rlua_state *state) {
    static const luaL_Reg functions[] = {{"class", declare_class}, {NULL, NULL}};
    static const luaL_Reg native[] = {
        {"className", class_name}, {"classNamed", class_named}, {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_NATIVE);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, CLASSES);
    lua_setfield(L, -2, "classes");
    lua_pop(L, 1);
}
