/* Lua's access to detached systems. A reload detaches the systems of a script's old version. It
 * reattaches them if the new version fails, and discards them if it works. Meanwhile a userdata
 * owns each system, and frees it if it is collected. */
#include "bindings/reload/reload.h"

#define DETACHED "relics.detachedSystem"

typedef struct detached {
    relics_system *system; /* NULL once it is reattached or freed. Its world is retained. */
} detached;

/* Passes the system of the userdata at stack index 1 to `dispose`, which must free it. */
static int dispose_of(lua_State *L, void (*dispose)(relics_system *system)) {
    detached *owner = luaL_checkudata(L, 1, DETACHED);
    relics_system *system = owner->system;
    if (system) {
        relics_world *world = system->world;
        owner->system = NULL;
        dispose(system);
        relics_world_release(world);
    }
    return 0;
}

static int detached_free(lua_State *L) {
    return dispose_of(L, rl_system_free);
}

/* detach(world, name) -> detached, or nothing if no system of that name can be detached */
static int system_detach(lua_State *L) {
    lua_settop(L, 2);
    detached *owner = rlua_new_closable(L, DETACHED, sizeof *owner, detached_free);
    relics_world *world = rlua_check_world(L, 1)->core;
    relics_system *system =
        lua_type(L, 2) == LUA_TSTRING ? relics_system_find(world, lua_tostring(L, 2)) : NULL;
    if (!system || !rl_system_detach(system)) {
        return 0;
    }
    relics_world_retain(world);
    owner->system = system;
    return 1;
}

/* reattach(detached). The system goes last, until a checkpoint restores its position. */
static int system_reattach(lua_State *L) {
    detached *owner = luaL_checkudata(L, 1, DETACHED);
    relics_world *world = owner->system->world;
    rlua_ok(L, rl_system_reattach(owner->system));
    owner->system = NULL;
    relics_world_release(world);
    return 0;
}

/* discard(detached) */
static int system_discard(lua_State *L) {
    return dispose_of(L, rl_system_discard);
}

const luaL_Reg rlua_detachment_functions[] = {
    {"detach", system_detach},
    {"reattach", system_reattach},
    {"discard", system_discard},
    {NULL, NULL},
};
