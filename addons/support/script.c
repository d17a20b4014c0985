/* The module relics.addons.support: the checks and errors of relics_lua.h, for addon code that is
 * written in Lua. definitions.lua documents each function. */
#include "object.h"

#include <relics_lua/host.h>

#include <string.h>

#define MAX_OPTIONS 31
#define MAX_NUMBERS 16 /* This many fit in the Lua stack that every C function is given. */

int addon_open_support(lua_State *L);

/* raise(code, message) */
static int support_raise(lua_State *L) {
    const char *code = addon_check_name(L, 1, "the code");
    addon_check_type(L, 2, "the message", LUA_TSTRING);
    relics_status status = RELICS_ERR_BAD_ARGUMENT;
    while (status < RELICS_ERR_CALLBACK && strcmp(relics_status_code(status), code) != 0) {
        status++;
    }
    return relics_lua_error(L, status, "%s", lua_tostring(L, 2));
}

/* checkOptions(options, what, keys...) */
static int support_check_options(lua_State *L) {
    const char *keys[MAX_OPTIONS + 1] = {0};
    for (int i = 0; i < MAX_OPTIONS && 3 + i <= lua_gettop(L); i++) {
        keys[i] = addon_check_name(L, 3 + i, "a key");
    }
    relics_lua_check_options(L, 1, addon_check_name(L, 2, "the call's name"), keys);
    return 0;
}

/* checkInteger(value, what, least, most) -> integer */
static int support_check_integer(lua_State *L) {
    const char *what = addon_check_name(L, 2, "the value's name");
    lua_pushinteger(L, addon_check_integer(L, 1, what, lua_tointeger(L, 3), lua_tointeger(L, 4)));
    return 1;
}

/* checkNumbers(array, count, what) -> the array's numbers, as floats. The array may be a Lua table
 * or a component's array field. */
static int support_check_numbers(lua_State *L) {
    int count = (int)addon_check_integer(L, 2, "the count", 0, MAX_NUMBERS);
    bool valid = lua_istable(L, 1) && lua_rawlen(L, 1) == (lua_Unsigned)count;
    if (lua_type(L, 1) == LUA_TUSERDATA && luaL_callmeta(L, 1, "__len")) {
        valid = lua_tointeger(L, -1) == count && luaL_getmetafield(L, 1, "__index") != LUA_TNIL;
    }
    lua_settop(L, 3);
    for (int i = 1; valid && i <= count; i++) {
        valid = lua_geti(L, 1, i) == LUA_TNUMBER;
        lua_pushnumber(L, lua_tonumber(L, -1));
        lua_replace(L, -2);
    }
    if (!valid) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s needs %d numbers",
                                addon_check_name(L, 3, "the array's name"), count);
    }
    return count;
}

/* checkWorld(world) */
static int support_check_world(lua_State *L) {
    addon_expect(L, 1, "a world");
    relics_lua_check_world(L, 1);
    return 0;
}

/* Returns whether argument 1 is alive. Raises unless it is an entity of the world in argument 2. */
static bool is_alive(lua_State *L) {
    addon_expect(L, 1, "an entity");
    relics_world *world = relics_lua_check_world(L, 2);
    return relics_alive(world, relics_lua_check_entity(L, 1, world));
}

/* isAlive(entity, world) -> boolean */
static int support_is_alive(lua_State *L) {
    lua_pushboolean(L, is_alive(L));
    return 1;
}

/* checkAlive(entity, world) */
static int support_check_alive(lua_State *L) {
    if (!is_alive(L)) {
        return relics_lua_error(L, RELICS_ERR_DEAD_ENTITY, "%s was despawned",
                                luaL_tolstring(L, 1, NULL));
    }
    return 0;
}

/* isSandbox() -> boolean */
static int support_is_sandbox(lua_State *L) {
    lua_pushboolean(L, relics_lua_sandboxed(L));
    return 1;
}

/* roleOf(type) -> "component", "relationship" or "event" */
static int support_role_of(lua_State *L) {
    static const char *const roles[] = {"component", "relationship", "event"};
    addon_expect(L, 1, "a type");
    lua_pushstring(L, roles[relics_type_role(relics_lua_check_type(L, 1))]);
    return 1;
}

/* typeOf(value) -> the type of a detached value, or a type itself; or nil */
static int support_type_of(lua_State *L) {
    const relics_type *type = relics_lua_type_of(L, 1);
    if (type) {
        relics_lua_push_type(L, type);
    }
    return type != NULL;
}

/* removePrefab(world, name) */
static int support_remove_prefab(lua_State *L) {
    const char *name = addon_check_name(L, 2, "a prefab's name");
    relics_prefab_remove(relics_lua_check_world(L, 1), name);
    return 0;
}

int addon_open_support(lua_State *L) {
    static const luaL_Reg functions[] = {{"raise", support_raise},
                                         {"checkOptions", support_check_options},
                                         {"checkInteger", support_check_integer},
                                         {"checkNumbers", support_check_numbers},
                                         {"checkWorld", support_check_world},
                                         {"checkAlive", support_check_alive},
                                         {"isAlive", support_is_alive},
                                         {"isSandbox", support_is_sandbox},
                                         {"roleOf", support_role_of},
                                         {"typeOf", support_type_of},
                                         {"removePrefab", support_remove_prefab},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
