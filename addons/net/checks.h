/* Checks of the native modules' arguments. Unlike Lua's own they raise coded errors and convert
 * nothing, so they never allocate and no finalizer runs in them. */
#ifndef NET_CHECKS_H
#define NET_CHECKS_H

#include <lauxlib.h>
#include <relics_lua.h>

static inline void net_expect(lua_State *L, bool holds, const char *wanted) {
    if (!holds) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "expected %s", wanted);
    }
}

static inline void net_check_table(lua_State *L, int index) {
    net_expect(L, lua_istable(L, index), "a table");
}

static inline void net_check_function(lua_State *L, int index) {
    net_expect(L, lua_isfunction(L, index), "a function");
}

static inline lua_Integer net_check_integer(lua_State *L, int index) {
    int whole;
    lua_Integer value = lua_tointegerx(L, index, &whole);
    net_expect(L, whole && lua_type(L, index) == LUA_TNUMBER, "an integer");
    return value;
}

static inline size_t net_check_size(lua_State *L, int index, lua_Integer most) {
    lua_Integer size = net_check_integer(L, index);
    if (size < 0 || size > most) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "expected 0 to %I, got %I", most, size);
    }
    return (size_t)size;
}

static inline const char *net_check_text(lua_State *L, int index, size_t *length) {
    net_expect(L, lua_type(L, index) == LUA_TSTRING, "a string");
    return lua_tolstring(L, index, length);
}

/* The userdata at `index`, whose metatable must be the one registered as `name`. */
static inline void *net_check_object(lua_State *L, int index, const char *name) {
    void *object = luaL_testudata(L, index, name);
    net_expect(L, object != NULL, name);
    return object;
}

#endif
