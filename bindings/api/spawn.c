/* The methods that spawn and clone entities, and those that define and read prefabs.
 *
 * Observers must not see a new entity until it is complete: it has its handle, `init` has run on
 * it, and a clone has its own Lua tables. Where an observer could run, a scope holds the commit
 * back until then. */
#include "bindings/api/api.h"

/* If the argument at `*index` is a string, returns it as a prefab's name and advances `*index`.
 * Otherwise returns NULL. */
static const char *take_prefab(lua_State *L, int *index) {
    return lua_type(L, *index) == LUA_TSTRING ? rlua_check_name(L, (*index)++) : NULL;
}

/* Whether this spawn could run an observer before it returns. Inside a scope it cannot. The types
 * that a prefab or a requirement brings are not examined, and count as observed, as do a
 * validator's changes. */
static bool may_run_observers(const relics_world *core, const char *prefab,
                              const rlua_value_args *values) {
    if (!core->observers.count || rl_scope_depth(core)) {
        return false;
    }
    bool observed = prefab || !rl_may_skip_stage(core);
    for (size_t i = 0; !observed && i < values->count; i++) {
        const relics_type *type = values->items[i].type;
        observed = type->schema.need_count || type->schema.validate ||
                   rl_has_audience(&core->observers, type, RELICS_ON_ADD);
    }
    return observed;
}

/* If a spawn has failed, flushes whatever else is staged, and then raises the spawn's error. */
static void check_spawned(lua_State *L, const rlua_world *world, relics_status status) {
    if (status != RELICS_OK) {
        RLUA_DO(world->state, L, rl_flush_after(world->core, status));
    }
}

/* world:spawn([prefab], values...) -> entity */
static int world_spawn(lua_State *L) {
    rlua_world *world = rlua_check(L, 1, RLUA_WORLD);
    int first = 2;
    const char *prefab = take_prefab(L, &first);
    rlua_new_handle(L, world, 0);
    int handle = lua_gettop(L);
    rlua_value_args values;
    rlua_check_value_args(L, world, first, handle - 1, false, &values);
    relics_world *core = world->core;
    relics_entity id = 0;
    uint32_t slot = rlua_offer_handle(L, world, handle);

    /* An observer may despawn the new entity at once, and the caller must still get the same handle
     * as the observer did. So the spawn is staged, and committed once the entity has its handle. */
    bool staged = may_run_observers(core, prefab, &values);
    relics_status status;
    if (staged) {
        rl_scope_begin(core);
    }
    RLUA_CALL(status, world->state, L, relics_spawn(core, prefab, values.items, values.count, &id));
    if (world->temp_refs.count > values.temp_refs) {
        rlua_temp_refs_end(world, values.temp_refs);
    }
    lua_settop(L, handle);
    rlua_settle_handle(L, world, slot, status == RELICS_OK ? id : 0);
    if (staged) {
        rl_scope_end(core);
        check_spawned(L, world, status);
        rlua_flush_and_raise(L, world, LUA_OK);
    }
    rlua_ok(L, status);
    return 1;
}

typedef struct spawned_batch {
    rlua_world *world;
    const relics_entity *ids;
    lua_Integer count;
} spawned_batch;

/* Calls `init`, at stack index 1, for each new entity that an earlier call has not despawned. */
static void run_init(lua_State *L, void *argument) {
    enum { ROWS = 256 };
    const spawned_batch *batch = argument;
    relics_datum rows[2 * ROWS];
    for (lua_Integer done = 0; done < batch->count;) {
        size_t count = 0;
        for (; count < ROWS && done < batch->count; count++) {
            rows[2 * count].entity = batch->ids[done];
            rows[2 * count + 1].integer = ++done;
        }
        rlua_core(L, batch->world);
        rlua_call_rows(L, 1, batch->world, "ei", rows, count);
    }
}

/* world:spawnMany(n, [prefab], values..., [init]) */
static int world_spawn_many(lua_State *L) {
    enum { MIN_SPAWN_TIME = 20 }; /* In nanoseconds for each entity. */
    rlua_world *world = rlua_check_world(L, 1);
    lua_Integer count = rlua_check_integer(L, 2);
    int first = 3;
    const char *prefab = take_prefab(L, &first);
    int init = lua_gettop(L) >= first && lua_isfunction(L, -1) ? lua_gettop(L) : 0;
    int last = lua_gettop(L) - (init != 0);
    if (count < 0) {
        rlua_wrong_argument(L, 2, "a count");
    }
    /* Raises the core's error for too many entities, before `ids` is allocated for them. */
    if ((lua_Unsigned)count > world->core->max_entities) {
        rlua_raise(L, rl_slots_reserve(&world->core->store, SIZE_MAX));
    }
    rlua_require_time(L, (double)count * MIN_SPAWN_TIME);
    relics_entity *ids = init ? lua_newuserdatauv(L, (size_t)count * sizeof *ids, 0) : NULL;
    rlua_value_args values;
    rlua_check_value_args(L, world, first, last, true, &values);
    relics_world *core = world->core;

    /* Staging the spawns lets observers see the entities as `init` has left them. Their rows are
     * reserved now, so that a lack of memory fails the call before `init` runs. */
    bool staged = init && may_run_observers(core, prefab, &values);
    relics_status status;
    if (staged) {
        rl_scope_begin(core);
    }
    RLUA_CALL(status, world->state, L,
              relics_spawn_many(core, (size_t)count, prefab, values.items, values.count, ids));
    rlua_temp_refs_end(world, values.temp_refs);
    if (staged) {
        status = status == RELICS_OK ? rl_stage_reserve_rows(core) : status;
        rl_scope_end(core); /* This does not commit; rlua_flush_and_raise() does. */
    }
    check_spawned(L, world, status);

    if (init) {
        lua_pushvalue(L, init);
        rl_scope_begin(core);
        int result = rlua_protect(L, run_init, &(spawned_batch){world, ids, count}, 1);
        rl_scope_end(core);
        rlua_flush_and_raise(L, world, result);
    }
    return 0;
}

/* Replaces the Lua tables in one component or edge of a clone, which it shares with its original,
 * by deep copies. Shared boxes stay shared, and a template is copied anyway when it is first
 * read. */
static void copy_lua_tables(lua_State *L, const rlua_entity *clone, const relics_type *type,
                            relics_entity target) {
    rlua_world *world = clone->world;
    for (uint32_t column = 0; column < type->schema.column_count; column++) {
        rl_component_ref ref;
        if (type->schema.columns[column].kind != RELICS_ANY ||
            !rl_locate(world->core, clone->live_id, type, target, RL_SEE_PENDING_DELETE, &ref) ||
            (ref.box && ref.box->refs > 1)) {
            continue;
        }
        if (!(rl_any_in(rl_ref_cell(&ref, column)) & RL_ANY_TEMPLATE)) {
            rlua_unshare_cell(L, world, &ref, column);
            lua_pop(L, 1);
        }
    }
}

static void copy_all_lua_tables(lua_State *L, void *argument) {
    const rlua_entity *clone = argument;
    size_t count;
    const relics_type **types = rlua_push_types_of(L, clone, &count);
    for (size_t i = 0; i < count; i++) {
        if (types[i]->schema.has_refs && types[i]->role == RELICS_COMPONENT) {
            copy_lua_tables(L, clone, types[i], 0);
        } else if (types[i]->schema.has_refs) {
            size_t edges;
            const relics_entity *targets =
                rlua_push_neighbours(L, clone, types[i], RELICS_OUT, &edges);
            for (size_t edge = 0; edge < edges; edge++) {
                copy_lua_tables(L, clone, types[i], targets[edge]);
            }
            lua_pop(L, 1);
        }
    }
    lua_settop(L, 0);
}

static void make_clone(lua_State *L, void *argument) {
    const rlua_entity *original = argument;
    rlua_world *world = original->world;
    relics_world *core = world->core;
    relics_entity id = 0;
    rlua_new_handle(L, world, 0);
    rlua_core(L, world);
    /* If copying fails the clone is despawned, and that must not fail too. */
    if (!rl_despawn_reserve(core, 1)) {
        rlua_raise(L, rl_no_memory(core->registry));
    }
    uint32_t slot = rlua_offer_handle(L, world, lua_gettop(L));
    relics_status status;
    RLUA_CALL(status, world->state, L, relics_clone(core, original->live_id, &id));
    rlua_entity *clone = rlua_settle_handle(L, world, slot, status == RELICS_OK ? id : 0);
    rlua_ok(L, status);
    if (rlua_protect(L, copy_all_lua_tables, clone, 0) != LUA_OK) {
        relics_despawn(core, id);
        lua_error(L);
    }
}

/* entity:clone() -> entity */
static int entity_clone(lua_State *L) {
    rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    if (!relics_alive(rlua_core(L, entity->world), entity->live_id)) {
        rlua_raise_dead(L, entity);
    }
    rlua_run_locked(L, entity->world, make_clone, entity, 0);
    return 1;
}

/* world:prefab(name, [base], values...) */
static int world_prefab(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const char *name = rlua_check_name(L, 2);
    int first = 3;
    const char *base = take_prefab(L, &first);
    rlua_value_args values;
    rlua_check_value_args(L, world, first, lua_gettop(L), true, &values);
    RLUA_DO_WITH_TEMP_REFS(
        world, L, values.temp_refs,
        relics_prefab_define(world->core, name, base, values.items, values.count));
    return 0;
}

/* world:prefabs() -> names */
static int world_prefabs(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_newtable(L);
    for (size_t i = 0; lua_pushstring(L, relics_prefab_at(rlua_core(L, world), i)); i++) {
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pop(L, 1);
    return 1;
}

/* A reference to one of a prefab's boxes, which a finalizer could otherwise free. */
typedef struct retained_box {
    relics_world *core;
    rl_box *box;
} retained_box;

/* Pushes a list of the values of the prefab whose name is at stack index 1. The prefab is looked up
 * again for each value, because a finalizer may have redefined it. */
static void list_values(lua_State *L, void *argument) {
    retained_box *retained = argument;
    rlua_world *world = retained->core->binding.context;
    const rl_prefab *prefab;
    lua_newtable(L);
    for (uint32_t i = 0;; i++) {
        rlua_ok(L, rl_prefab_named(retained->core, lua_tostring(L, 1), &prefab));
        if (i >= prefab->values.count) {
            return;
        }
        rl_prefab_value stored = prefab->values.items[i];
        uint32_t fields = stored.box->type->schema.field_count;
        bool given[RELICS_MAX_FIELDS];
        for (uint32_t field = 0; field < fields; field++) {
            given[field] = stored.given[field];
        }
        rl_box_release(retained->core, retained->box);
        retained->box = rl_box_retain(stored.box);
        rlua_value *value = rlua_push_value(L, world, stored.box->type, stored.box->data);
        memcpy(rlua_given(value), given, fields * sizeof(bool));
        if (stored.target) {
            rlua_set_endpoints(L, world, 0, stored.target);
        }
        lua_rawseti(L, 2, (lua_Integer)i + 1);
    }
}

/* world:getPrefab(name) -> values */
static int world_get_prefab(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    rlua_check_name(L, 2);
    lua_settop(L, 2);
    retained_box retained = {.core = world->core};
    rl_lock(retained.core);
    int result = rlua_protect(L, list_values, &retained, 1);
    rl_box_release(retained.core, retained.box);
    rl_unlock(retained.core);
    rlua_flush_and_raise(L, world, result);
    return 1;
}

void rlua_open_spawning(lua_State *L, rlua_state *state) {
    static const luaL_Reg world_methods[] = {
        {"spawn", world_spawn},     {"spawnMany", world_spawn_many}, {"prefab", world_prefab},
        {"prefabs", world_prefabs}, {"getPrefab", world_get_prefab}, {NULL, NULL},
    };
    static const luaL_Reg entity_methods[] = {{"clone", entity_clone}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
    rlua_add_methods(L, state, RLUA_ENTITY, entity_methods);
}
