/* A parked system is out of the schedule but whole, so that a failed reload can put it back with
 * its handle, clock and kernels. It counts as removed while it runs, which keeps it from being
 * freed. */
#include "bindings/reload/reload.h"

#define PARKED "relics.parkedSystem"

typedef struct parked {
    relics_system *system; /* its world is retained */
} parked;

static int parked_free(lua_State *L) {
    parked *spot = luaL_checkudata(L, 1, PARKED);
    if (spot->system) {
        relics_system *system = spot->system;
        relics_world *world = system->world;
        spot->system = NULL;
        rl_system_free(system);
        relics_world_release(world);
    }
    return 0;
}

/* park(world, name) -> parked, or nothing if there is no such system to take */
static int system_park(lua_State *L) {
    lua_settop(L, 2);
    parked *spot = rlua_new_record(L, PARKED, sizeof *spot, parked_free);
    relics_world *world = rlua_check_world(L, 1)->core;
    relics_system *system =
        lua_type(L, 2) == LUA_TSTRING ? relics_system_find(world, lua_tostring(L, 2)) : NULL;
    if (!system || system->running) {
        return 0;
    }
    relics_world_retain(world);
    spot->system = system;
    system->running = true;
    relics_system_remove(system);
    return 1;
}

/* unpark(parked): it goes last, until a checkpoint gives it its place. */
static int system_unpark(lua_State *L) {
    parked *spot = luaL_checkudata(L, 1, PARKED);
    relics_system *system = spot->system;
    relics_world *world = system->world;
    rl_schedule *schedule = &world->schedule;
    if (world->closed || relics_system_find(world, system->name->text) ||
        rl_phase_index(schedule, system->phase) == schedule->phases.count) {
        return parked_free(L);
    }
    if (!rl_systems_make_room(world)) {
        rlua_raise(L, rl_no_memory(world->registry));
    }
    rlua_ok(L, rl_system_place(system, schedule->registered.count));
    system->running = system->removed = false;
    spot->system = NULL;
    relics_world_release(world);
    return 0;
}

/* discard(parked): its successor, if it has one, takes over its clock. */
static int system_discard(lua_State *L) {
    const relics_system *system = ((parked *)luaL_checkudata(L, 1, PARKED))->system;
    relics_system *successor = relics_system_find(system->world, system->name->text);
    if (successor) {
        successor->clock = system->clock;
    }
    return parked_free(L);
}

const luaL_Reg rlua_parking_functions[] = {
    {"park", system_park},
    {"unpark", system_unpark},
    {"discard", system_discard},
    {NULL, NULL},
};
