/* Argument checks for the network addons' C modules. Unlike Lua's own checks, they raise errors
 * with a relics code and convert no value. A check that passes therefore allocates nothing and
 * cannot run a finalizer. */
#ifndef NET_CHECKS_H
#define NET_CHECKS_H

#include <lauxlib.h>
#include <relics_lua.h>

/* Raises bad_argument, with the message "expected `wanted`", unless `holds` is true. */
static inline void net_expect(lua_State *L, bool holds, const char *wanted) {
    if (!holds) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "expected %s", wanted);
    }
}

/* Raises unless the value at stack index `index` is a Lua table. */
static inline void net_check_table(lua_State *L, int index) {
    net_expect(L, lua_istable(L, index), "a table");
}

/* Raises unless the value at `index` is a function. */
static inline void net_check_function(lua_State *L, int index) {
    net_expect(L, lua_isfunction(L, index), "a function");
}

/* Returns the integer at `index`. A whole float is accepted; anything else raises. */
static inline lua_Integer net_check_integer(lua_State *L, int index) {
    int whole;
    lua_Integer value = lua_tointegerx(L, index, &whole);
    net_expect(L, whole && lua_type(L, index) == LUA_TNUMBER, "an integer");
    return value;
}

/* Returns the integer at `index`, and raises unless it is from 0 to `most`. */
static inline size_t net_check_size(lua_State *L, int index, lua_Integer most) {
    lua_Integer size = net_check_integer(L, index);
    if (size < 0 || size > most) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "expected 0 to %I, got %I", most, size);
    }
    return (size_t)size;
}

/* Returns the string at `index`, or raises. `length` may be NULL. */
static inline const char *net_check_text(lua_State *L, int index, size_t *length) {
    net_expect(L, lua_type(L, index) == LUA_TSTRING, "a string");
    return lua_tolstring(L, index, length);
}

/* Returns the userdata at `index`, and raises unless it has the metatable registered as `name`. */
static inline void *net_check_object(lua_State *L, int index, const char *name) {
    void *object = luaL_testudata(L, index, name);
    net_expect(L, object != NULL, name);
    return object;
}

#endif
