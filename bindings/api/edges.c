/* The methods that read one entity's edges: its target, parent, children, and outgoing or incoming
 * edges. Lists are copies, so a script may change the edges while it goes through one. */
#include "bindings/api/api.h"

const relics_entity *rlua_push_neighbours(lua_State *L, const rlua_entity *entity,
                                          const relics_type *type, relics_direction direction,
                                          size_t *count) {
    rlua_world *world = entity->world;
    size_t capacity =
        relics_neighbours(rlua_core(L, world), entity->live_id, type, direction, NULL, 0);
    relics_entity *ends = lua_newuserdatauv(L, capacity * sizeof *ends, 0);
    /* Allocating may have run a finalizer that changed the edges. */
    *count =
        relics_neighbours(rlua_core(L, world), entity->live_id, type, direction, ends, capacity);
    *count = *count < capacity ? *count : capacity;
    return ends;
}

static const relics_type *check_relationship(lua_State *L, int index) {
    return rlua_check_role(L, index, RELICS_RELATIONSHIP)->core;
}

static const relics_type *child_of(lua_State *L, const rlua_entity *entity) {
    return relics_child_of(rlua_core(L, entity->world)->registry);
}

static int return_target(lua_State *L, const rlua_entity *entity, const relics_type *type) {
    rlua_world *world = entity->world;
    const relics_world *core = rlua_core(L, world);
    rlua_push_entity(L, world, relics_target(core, entity->live_id, type));
    return 1;
}

/* entity:target(R) -> entity or nil */
static int entity_target(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    return return_target(L, entity, check_relationship(L, 2));
}

/* entity:parent() -> entity or nil */
static int entity_parent(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    return return_target(L, entity, child_of(L, entity));
}

static int return_sources(lua_State *L, const rlua_entity *entity, const relics_type *type) {
    size_t count;
    const relics_entity *sources = rlua_push_neighbours(L, entity, type, RELICS_IN, &count);
    rlua_push_entities(L, entity->world, sources, count);
    return 1;
}

/* entity:children() -> entities */
static int entity_children(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    return return_sources(L, entity, child_of(L, entity));
}

/* world:relationshipSources(R, target) -> entities */
static int world_sources(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const relics_type *type = check_relationship(L, 2);
    return return_sources(L, rlua_check_entity_or_id(L, 3, world), type);
}

static int return_edges(lua_State *L, relics_direction direction) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    const rlua_type *type = rlua_check_role(L, 2, RELICS_RELATIONSHIP);
    size_t count;
    const relics_entity *ends = rlua_push_neighbours(L, entity, type->core, direction, &count);
    lua_createtable(L, (int)count, 0);
    int list = lua_gettop(L);
    int other = list + 1;
    for (size_t i = 0; i < count; i++) {
        bool out = direction == RELICS_OUT;
        rlua_push_handle(L, entity->world, ends[i]);
        rlua_push_view_of(L, out ? 1 : other, type, out ? other : 1, RL_SEE_PENDING_DELETE);
        lua_rawseti(L, list, (lua_Integer)i + 1);
        lua_pop(L, 1);
    }
    return 1;
}

/* entity:outgoing(R) -> edges */
static int entity_outgoing(lua_State *L) {
    return return_edges(L, RELICS_OUT);
}

/* entity:incoming(R) -> edges */
static int entity_incoming(lua_State *L) {
    return return_edges(L, RELICS_IN);
}

static int return_count(lua_State *L, relics_direction direction) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    const relics_type *type = check_relationship(L, 2);
    const relics_world *core = rlua_core(L, entity->world);
    lua_pushinteger(
        L, (lua_Integer)relics_neighbours(core, entity->live_id, type, direction, NULL, 0));
    return 1;
}

/* entity:countOutgoing(R) -> integer */
static int entity_count_outgoing(lua_State *L) {
    return return_count(L, RELICS_OUT);
}

/* entity:countIncoming(R) -> integer */
static int entity_count_incoming(lua_State *L) {
    return return_count(L, RELICS_IN);
}

/* world:forEachRelationship(source, R, fn). It skips the edges that `fn` removes on the way. */
static int world_for_each(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const rlua_entity *source = rlua_check_entity_or_id(L, 2, world);
    const relics_type *type = check_relationship(L, 3);
    rlua_check_function(L, 4);
    size_t count;
    const relics_entity *targets = rlua_push_neighbours(L, source, type, RELICS_OUT, &count);
    for (size_t i = 0; i < count; i++) {
        const relics_world *core = rlua_core(L, world);
        if (relics_has_edge(core, source->live_id, type, targets[i])) {
            lua_pushvalue(L, 4);
            rlua_push_view(L, world, type, source->live_id, targets[i], RL_SEE_PENDING_DELETE);
            lua_call(L, 1, 0);
        }
    }
    return 0;
}

void rlua_open_edges(lua_State *L, rlua_state *state) {
    static const luaL_Reg entity_methods[] = {
        {"target", entity_target},
        {"parent", entity_parent},
        {"children", entity_children},
        {"outgoing", entity_outgoing},
        {"incoming", entity_incoming},
        {"countOutgoing", entity_count_outgoing},
        {"countIncoming", entity_count_incoming},
        {NULL, NULL},
    };
    static const luaL_Reg world_methods[] = {{"relationshipSources", world_sources},
                                             {"forEachRelationship", world_for_each},
                                             {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_ENTITY, entity_methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
