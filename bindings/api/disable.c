/* The methods that switch an entity off and on, and the tags of disabled entities. */
#include "bindings/api/api.h"

static int switch_entity(lua_State *L, relics_status (*change)(relics_world *, relics_entity)) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    relics_world *core = rlua_core(L, entity->world);
    RLUA_DO(entity->world->state, L,
            entity->live_id ? change(core, entity->live_id) : rl_dead(core, entity->id));
    lua_settop(L, 1);
    return 1;
}

/* entity:disable() -> entity */
static int entity_disable(lua_State *L) {
    return switch_entity(L, relics_disable);
}

/* entity:enable() -> entity */
static int entity_enable(lua_State *L) {
    return switch_entity(L, relics_enable);
}

/* entity:enabled() -> boolean */
static int entity_enabled(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    const relics_world *core = rlua_core(L, entity->world);
    lua_pushboolean(L, relics_enabled(core, entity->live_id));
    return 1;
}

void rlua_open_disabling(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {{"disable", entity_disable},
                                       {"enable", entity_enable},
                                       {"enabled", entity_enabled},
                                       {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_ENTITY, methods);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_MODULE);
    rlua_push_type(L, relics_disabled(state->registry));
    lua_setfield(L, -2, "Disabled");
    rlua_push_type(L, relics_disabled_by_parent(state->registry));
    lua_setfield(L, -2, "DisabledByParent");
    lua_pop(L, 1);
}
