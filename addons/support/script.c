/* The checks and errors of relics_lua.h, for the parts of addons that are written in Lua. */
#include "object.h"

#include <string.h>

#define MAX_OPTIONS 31

int addon_open_support(lua_State *L);

/* raise(code, message) */
static int support_raise(lua_State *L) {
    const char *code = luaL_checkstring(L, 1);
    relics_status status = RELICS_ERR_BAD_ARGUMENT;
    while (status < RELICS_ERR_CALLBACK && strcmp(relics_status_code(status), code) != 0) {
        status++;
    }
    return relics_lua_error(L, status, "%s", luaL_checkstring(L, 2));
}

/* checkOptions(options, what, keys...) */
static int support_check_options(lua_State *L) {
    const char *keys[MAX_OPTIONS + 1] = {0};
    for (int i = 0; i < MAX_OPTIONS; i++) {
        keys[i] = luaL_optstring(L, 3 + i, NULL);
    }
    relics_lua_check_options(L, 1, luaL_checkstring(L, 2), keys);
    return 0;
}

/* checkWorld(world) */
static int support_check_world(lua_State *L) {
    addon_expect(L, 1, "a world");
    relics_lua_check_world(L, 1);
    return 0;
}

/* checkAlive(entity, world) */
static int support_check_alive(lua_State *L) {
    addon_expect(L, 1, "an entity");
    relics_world *world = relics_lua_check_world(L, 2);
    if (!relics_alive(world, relics_lua_check_entity(L, 1, world))) {
        return relics_lua_error(L, RELICS_ERR_DEAD_ENTITY, "%s was despawned",
                                luaL_tolstring(L, 1, NULL));
    }
    return 0;
}

/* roleOf(type) -> "component", "relationship" or "event" */
static int support_role_of(lua_State *L) {
    static const char *const roles[] = {"component", "relationship", "event"};
    addon_expect(L, 1, "a type");
    lua_pushstring(L, roles[relics_type_role(relics_lua_check_type(L, 1))]);
    return 1;
}

/* removePrefab(world, name) */
static int support_remove_prefab(lua_State *L) {
    const char *name = luaL_checkstring(L, 2);
    relics_prefab_remove(relics_lua_check_world(L, 1), name);
    return 0;
}

int addon_open_support(lua_State *L) {
    static const luaL_Reg functions[] = {{"raise", support_raise},
                                         {"checkOptions", support_check_options},
                                         {"checkWorld", support_check_world},
                                         {"checkAlive", support_check_alive},
                                         {"roleOf", support_role_of},
                                         {"removePrefab", support_remove_prefab},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
