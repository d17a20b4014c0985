/* The entity class: identity, reading and writing components, and despawning. The world's methods
 * of the same names, which also accept ids, forward to these. */
#include "bindings/api/api.h"

enum {
    SMALL_STRUCT = 512, /* The largest component, in bytes, that is converted on the C stack. */
    FEW_FIELDS = 8,     /* The most fields that the fast path of entity:write() takes. */
};

static rlua_entity *check_entity(lua_State *L) {
    return rlua_check(L, 1, RLUA_ENTITY);
}

/* entity:id() -> integer */
static int entity_id(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)check_entity(L)->id);
    return 1;
}

static bool is_alive(const rlua_entity *entity) {
    return entity->world->core && relics_alive(entity->world->core, entity->live_id);
}

/* entity:alive() -> boolean */
static int entity_alive(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    /* A closed world is no error here. An open one first commits what stopped coroutines staged. */
    if (rlua_is_open(entity->world)) {
        rlua_core(L, entity->world);
    }
    lua_pushboolean(L, is_alive(entity));
    return 1;
}

/* entity:world() -> world */
static int entity_world(lua_State *L) {
    rlua_push_from(L, check_entity(L)->world->ref_stack, RLUA_WORLD_SELF);
    return 1;
}

static const char *prefab_name(const rlua_entity *entity) {
    const relics_world *core = entity->world->core;
    return core && entity->prefab ? core->prefabs.items[entity->prefab - 1].name->text : NULL;
}

/* entity:prefab() -> name or nil */
static int entity_prefab(lua_State *L) {
    lua_pushstring(L, prefab_name(check_entity(L)));
    return 1;
}

static int entity_tostring(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    lua_pushstring(L, prefab_name(entity));
    const char *prefab = lua_tostring(L, -1);
    const char *format = is_alive(entity) ? "entity %I" : "entity %I (dead)";
    if (prefab) {
        format = is_alive(entity) ? "entity %I (%s)" : "entity %I (%s, dead)";
    }
    lua_pushfstring(L, format, (lua_Integer)entity->id, prefab);
    return 1;
}

/* Finds the component or edge that the arguments (entity, type, [target]) name; false if absent. It
 * follows rlua_core(). */
static bool find_from_arguments(lua_State *L, const rlua_entity *entity, const relics_type *type,
                                rl_component_ref *ref) {
    relics_entity target = 0;
    if (!lua_isnoneornil(L, 3)) {
        if (type->role != RELICS_RELATIONSHIP) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "%s is a component, so nothing may follow it; got %s", type->name->text,
                       rlua_describe(L, 3));
        }
        target = rlua_check_entity_of(L, 3, entity->world)->live_id;
        if (!target) {
            return false;
        }
    }
    return rl_locate(entity->world->core, entity->live_id, type, target, RL_SEE_CURRENT, ref);
}

/* Returns the entity's table if its signature is enough to answer the arguments (entity, type), as
 * it is for a component with nothing staged. Otherwise NULL. */
static inline const rl_table *deciding_table(lua_State *L, const rlua_entity *entity,
                                             const rlua_type *type) {
    const rl_store *store = &rlua_core(L, entity->world)->store;
    const rl_entity_record *record = rl_record_find(store, entity->live_id);
    bool decides = record && rl_signature_suffices(record, type->core) && lua_gettop(L) == 2;
    return RL_LIKELY(decides) ? rl_table_of(store, record) : NULL;
}

/* entity:has(type, [target]) -> boolean */
static int entity_has(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    const rlua_type *type = rlua_check_storable(L, 2);
    const rl_table *table = deciding_table(L, entity, type);
    rl_component_ref ref;
    lua_pushboolean(L, table ? rl_signature_find(table, type->core, 0) != NULL
                             : find_from_arguments(L, entity, type->core, &ref));
    return 1;
}

/* entity:get(type, [target]) -> view, true or nil */
static int entity_get(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    const rlua_type *type = rlua_check_storable(L, 2);
    const rl_table *table = deciding_table(L, entity, type);
    rl_component_ref ref;
    if (table ? !rl_signature_find(table, type->core, 0)
              : !find_from_arguments(L, entity, type->core, &ref)) {
        lua_pushnil(L);
    } else if (rlua_is_tag(type->core)) {
        lua_pushboolean(L, true);
    } else if (table || !ref.target) {
        rlua_new_view(
            L, 1, (rlua_view){.type = type, .entity = entity, .visibility = RL_SEE_PENDING_DELETE});
    } else {
        rlua_push_view(L, entity->world, ref.type, ref.entity, ref.target, RL_SEE_PENDING_DELETE);
    }
    return 1;
}

/* Finds an entity's component, or raises. It is still found while the entity is pending delete. */
static inline void check_component(lua_State *L, const rlua_entity *entity, const rlua_type *type,
                                   rl_component_ref *ref) {
    const relics_world *core = rlua_core(L, entity->world);
    if (RL_LIKELY(rl_locate(core, entity->live_id, type->core, 0, RL_SEE_PENDING_DELETE, ref))) {
        return;
    }
    if (!entity->live_id) {
        rlua_raise_dead(L, entity);
    }
    rlua_raise(L, rl_missing(core, entity->live_id, type->core));
}

/* entity:read(type, field...) -> value... */
static int entity_read(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    const rlua_type *type = rlua_check_storable(L, 2);
    int top = lua_gettop(L);
    rl_component_ref ref;
    if (top > LUA_MINSTACK / 2) {
        luaL_checkstack(L, top + LUA_MINSTACK, "too many fields");
    }
    check_component(L, entity, type, &ref);
    for (int key = 3; key <= top; key++) {
        const rlua_field *field = rlua_field_by_key(type->shape, lua_topointer(L, key));
        if (field && rlua_is_scalar(field)) {
            rlua_push_scalar(L, field->kind, rl_ref_cell(&ref, field->column));
            continue;
        }
        if (field || !rlua_push_endpoint(L, entity->world, type, &ref, key)) {
            rlua_push_stored_field(L, entity->world, &ref, rlua_check_field(L, type->shape, key));
        }
        if (key < top) {
            /* Pushing may have run a finalizer that moved the row. */
            check_component(L, entity, type, &ref);
        }
    }
    return top - 2;
}

static relics_status write_and_flush(relics_world *core, const rl_component_ref *ref,
                                     const rlua_field *const *fields, int count,
                                     const unsigned char *data) {
    RL_TRY(rl_write_reserve(core, ref->type, (size_t)count));
    for (int i = 0; i < count; i++) {
        const rl_field *field = &ref->type->schema.fields[fields[i]->index];
        rl_write_cells(core, ref, field, 0, field->column_count, data + field->info.offset);
    }
    return rl_flush(core);
}

/* The general path of entity:write(). It converts every value before it stores any, so a bad
 * argument changes nothing. */
static RL_NOINLINE void write_general(lua_State *L, const rlua_entity *entity,
                                      const rlua_type *type) {
    rlua_world *world = entity->world;
    int count = (lua_gettop(L) - 2) / 2;
    if (lua_gettop(L) % 2 || count > RELICS_MAX_FIELDS) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "write takes up to %d pairs of a field and a value",
                   RELICS_MAX_FIELDS);
    }
    const rlua_field *fields[RELICS_MAX_FIELDS];
    unsigned char small[SMALL_STRUCT];
    size_t size = type->shape->size;
    unsigned char *data = size <= sizeof small ? small : lua_newuserdatauv(L, size, 0);
    rlua_core(L, world);
    uint32_t temp_refs = rlua_temp_refs_begin(world);
    for (int i = 0; i < count; i++) {
        rlua_edge_endpoint(L, type, 3 + 2 * i, true);
        fields[i] = rlua_check_field(L, type->shape, 3 + 2 * i);
        rlua_check_cells(L, 4 + 2 * i, world, type->core->name->text, fields[i],
                         data + fields[i]->offset);
    }
    rl_component_ref ref;
    check_component(L, entity, type, &ref);
    RLUA_DO_WITH_TEMP_REFS(world, L, temp_refs,
                           write_and_flush(world->core, &ref, fields, count, data));
}

/* The fast path of entity:write(): a few scalars, into a type that has no watchers. For any other
 * write it returns false, having stored nothing. */
static inline bool write_scalar_fields(lua_State *L, const rlua_entity *entity,
                                       const rlua_type *type) {
    relics_world *core = rlua_core(L, entity->world);
    int top = lua_gettop(L);
    int count = (top - 2) / 2;
    const rlua_field *fields[FEW_FIELDS];
    rl_number values[FEW_FIELDS];
    rl_component_ref ref;
    if (top % 2 || count > FEW_FIELDS || type->core->watchers ||
        !rl_locate(core, entity->live_id, type->core, 0, RL_SEE_PENDING_DELETE, &ref)) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        fields[i] = rlua_field_by_key(type->shape, lua_topointer(L, 3 + 2 * i));
        if (!fields[i] || fields[i]->count ||
            !rlua_to_scalar(L, 4 + 2 * i, fields[i]->kind, &values[i])) {
            return false;
        }
    }
    for (int i = 0; i < count; i++) {
        rl_write_unwatched(core, rl_ref_cell(&ref, fields[i]->column), &values[i], fields[i]->size);
    }
    return true;
}

/* entity:write(type, field, value, ...) -> entity */
static int entity_write(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    const rlua_type *type = rlua_check_storable(L, 2);
    if (!write_scalar_fields(L, entity, type)) {
        write_general(L, entity, type);
    }
    lua_settop(L, 1);
    return 1;
}

static int store_values(lua_State *L, bool patch) {
    const rlua_entity *entity = check_entity(L);
    rlua_world *world = entity->world;
    rlua_value_args values;
    rlua_check_value_args(L, world, 2, lua_gettop(L), false, &values);
    relics_entity id = entity->live_id;
    if (!id) {
        rlua_raise_dead(L, entity);
    }
    RLUA_DO_WITH_TEMP_REFS(world, L, values.temp_refs,
                           rl_set_many(world->core, &id, 1, values.items, values.count, patch));
    lua_settop(L, 1);
    return 1;
}

/* entity:set(values...) -> entity */
static int entity_set(lua_State *L) {
    return store_values(L, false);
}

/* entity:patch(values...) -> entity */
static int entity_patch(lua_State *L) {
    return store_values(L, true);
}

/* entity:remove(type, [target], ...) -> entity */
static int entity_remove(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    rlua_world *world = entity->world;
    rlua_value_args removals;
    rlua_check_removals(L, world, 2, lua_gettop(L), &removals);
    relics_entity id = entity->live_id;
    RLUA_DO(world->state, L, rl_remove_many(world->core, &id, 1, removals.items, removals.count));
    lua_settop(L, 1);
    return 1;
}

/* entity:despawn() */
static int entity_despawn(lua_State *L) {
    const rlua_entity *entity = check_entity(L);
    relics_world *core = rlua_core(L, entity->world);
    RLUA_DO(entity->world->state, L, relics_despawn(core, entity->live_id));
    return 0;
}

/* world:entity(id) -> entity or nil */
static int world_entity(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    relics_entity id = (relics_entity)rlua_check_integer(L, 2);
    rlua_push_entity(L, world, relics_alive(world->core, id) ? id : 0);
    return 1;
}

/* Turns the arguments (world, entity or id, ...) into (entity, ...), and the ids of edge targets
 * into entities. Returns `L`, for the entity's method. */
static lua_State *to_entity_arguments(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    rlua_check_entity_or_id(L, 2, world);
    for (int index = 4; index <= lua_gettop(L); index++) {
        const rlua_type *previous = rlua_test(L, index - 1, RLUA_TYPE);
        if (previous && previous->core->role == RELICS_RELATIONSHIP &&
            lua_type(L, index) == LUA_TNUMBER) {
            rlua_check_entity_or_id(L, index, world);
        }
    }
    lua_remove(L, 1);
    return L;
}

/* world:get(entity or id, ...) is entity:get(...), and likewise for the next four. */
static int world_get(lua_State *L) {
    return entity_get(to_entity_arguments(L));
}

static int world_set(lua_State *L) {
    return entity_set(to_entity_arguments(L));
}

static int world_has(lua_State *L) {
    return entity_has(to_entity_arguments(L));
}

static int world_remove(lua_State *L) {
    return entity_remove(to_entity_arguments(L));
}

static int world_despawn(lua_State *L) {
    return entity_despawn(to_entity_arguments(L));
}

void rlua_open_entities(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", entity_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"id", entity_id},
        {"alive", entity_alive},
        {"world", entity_world},
        {"prefab", entity_prefab},
        {"has", entity_has},
        {"get", entity_get},
        {"read", entity_read},
        {"write", entity_write},
        {"set", entity_set},
        {"patch", entity_patch},
        {"remove", entity_remove},
        {"despawn", entity_despawn},
        {NULL, NULL},
    };
    static const luaL_Reg world_methods[] = {
        {"entity", world_entity},
        {"get", world_get},
        {"set", world_set},
        {"has", world_has},
        {"remove", world_remove},
        {"despawn", world_despawn},
        {NULL, NULL},
    };
    rlua_define_class(L, state, RLUA_ENTITY, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
