/* The methods that spawn entities.
 *
 * Observers must not see a new entity until it is complete: it has its handle, and `init` has run
 * on it. Where an observer could run, a scope holds the commit back until then. */
#include "bindings/api/api.h"
#include "src/world/prefab.h"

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
    rlua_require_time(L,
                      (double)count * (double)rl_tree_size(world->core, prefab) * MIN_SPAWN_TIME);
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

void rlua_open_spawning(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {
        {"spawn", world_spawn}, {"spawnMany", world_spawn_many}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_WORLD, methods);
}
