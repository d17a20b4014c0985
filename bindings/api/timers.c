/* The methods for a world's time and timers. */
#include "bindings/api/api.h"

/* world:time() -> number */
static int world_time(lua_State *L) {
    lua_pushnumber(L, relics_world_time(rlua_check_world(L, 1)->core));
    return 1;
}

relics_entity rlua_owner_id(lua_State *L, int index, const rlua_world *world) {
    const rlua_entity *owner =
        lua_isnoneornil(L, index) ? NULL : rlua_check_entity_of(L, index, world);
    if (owner && !relics_alive(world->core, owner->live_id)) {
        rlua_raise_dead(L, owner);
    }
    return owner ? owner->live_id : 0;
}

/* world:after(seconds, event, [owner]) -> id */
static int world_after(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    double seconds = rlua_check_number(L, 2);
    rlua_check_event(L, 3);
    lua_settop(L, 4);
    rlua_value_args event;
    rlua_check_value_args(L, world, 3, 3, false, &event);
    relics_entity owner = rlua_owner_id(L, 4, world);
    relics_timer id = 0;
    RLUA_DO_WITH_TEMP_REFS(world, L, event.temp_refs,
                           relics_timer_after(world->core, seconds, event.items, owner, &id));
    lua_pushinteger(L, (lua_Integer)id);
    return 1;
}

/* world:cancel(id) -> boolean */
static int world_cancel(lua_State *L) {
    relics_world *core = rlua_check_world(L, 1)->core;
    lua_pushboolean(L, relics_timer_cancel(core, (relics_timer)rlua_check_integer(L, 2)));
    return 1;
}

void rlua_open_timers(lua_State *L, rlua_state *state) {
    static const luaL_Reg world_methods[] = {
        {"time", world_time}, {"after", world_after}, {"cancel", world_cancel}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
