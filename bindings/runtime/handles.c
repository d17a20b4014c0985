/* Handles, the userdata of entities. A live entity has at most one, so scripts can compare handles
 * and use them as keys. It is made on first use, and stays in RLUA_WORLD_HANDLES until the entity
 * is gone; RL_RECORD_HAS_HANDLE in the entity record says that it is there.
 *
 * Once a world has been saved or loaded, dead handles move to a weak table, so that a load which
 * brings an entity back can revive the handle that scripts still hold. */
#include "bindings/runtime/world.h"

rlua_entity *rlua_new_handle(lua_State *L, rlua_world *world, relics_entity id) {
    rlua_entity *entity = lua_newuserdatauv(L, sizeof *entity, 0);
    *entity = (rlua_entity){.tag = RLUA_TAG(RLUA_ENTITY), .world = world, .id = id};
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_METATABLE);
    lua_setmetatable(L, -2);
    return entity;
}

static rl_entity_record *find_record(const rlua_world *world, relics_entity entity) {
    return world->core ? rl_record_find(&world->core->store, entity) : NULL;
}

/* Pushes the entity's handle, or nil if it has none yet. */
static rlua_entity *push_existing(lua_State *L, const rlua_world *world,
                                  const rl_entity_record *record, relics_entity entity) {
    if (!record || !(record->state & RL_RECORD_HAS_HANDLE)) {
        lua_pushnil(L);
        return NULL;
    }
    lua_rawgeti(world->ref_stack, RLUA_WORLD_HANDLES, relics_slot_of(entity));
    lua_xmove(world->ref_stack, L, 1);
    return lua_touserdata(L, -1);
}

void rlua_prepare_handle(lua_State *L, rlua_world *world) {
    rlua_new_handle(L, world, 0);
    const rl_store *store = &rlua_core(L, world)->store;
    uint32_t next = store->free_slot ? store->free_slot : store->records.count;
    /* A Lua table keeps the space of an integer key that has been cleared, so this reserves the
     * entry for the slot that the spawn will take. */
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    lua_pushboolean(L, true);
    lua_rawseti(L, -2, next);
    lua_pushnil(L);
    lua_rawseti(L, -2, next);
    lua_pop(L, 1);
}

rlua_entity *rlua_assign_handle(lua_State *L, rlua_world *world, relics_entity entity) {
    rl_entity_record *record = find_record(world, entity);
    if (record && (record->state & RL_RECORD_HAS_HANDLE)) {
        lua_pop(L, 1);
        return push_existing(L, world, record, entity);
    }
    rlua_entity *handle = lua_touserdata(L, -1);
    handle->id = entity;
    if (record) {
        rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, relics_slot_of(entity));
        lua_pop(L, 1);
        handle->live_id = entity;
        handle->prefab = rl_prefab_of(world->core, record);
        rl_record_mark_handle(record);
    }
    return handle;
}

rlua_entity *rlua_push_entity(lua_State *L, rlua_world *world, relics_entity entity) {
    const rl_entity_record *record = find_record(world, entity);
    rlua_entity *existing = push_existing(L, world, record, entity);
    if (existing || !record) {
        return existing;
    }
    lua_pop(L, 1);
    rlua_new_handle(L, world, entity);
    /* A finalizer may just have despawned the entity, or made a handle for it. */
    rlua_entity *handle = rlua_assign_handle(L, world, entity);
    if (handle->live_id) {
        return handle;
    }
    lua_pop(L, 1);
    lua_pushnil(L);
    return NULL;
}

rlua_entity *rlua_push_handle(lua_State *L, rlua_world *world, relics_entity entity) {
    rlua_entity *handle = rlua_push_entity(L, world, entity);
    if (handle) {
        return handle;
    }
    lua_pop(L, 1);
    return rlua_new_handle(L, world, entity);
}

void rlua_push_entities(lua_State *L, rlua_world *world, const relics_entity *entities,
                        size_t count) {
    /* Handles are fetched in batches and not dereferenced, so that their cache misses overlap. */
    enum { BATCH = 32 };
    luaL_checkstack(L, BATCH + LUA_MINSTACK, NULL);
    lua_createtable(L, count < INT32_MAX ? (int)count : 0, 0);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    int handles = lua_gettop(L);
    lua_Integer length = 0;
    for (size_t i = 0; i < count;) {
        int batch = 0;
        for (; i < count && batch < BATCH; i++, batch++) {
            const rl_entity_record *record = find_record(world, entities[i]);
            if (record && lua_rawgeti(L, handles, relics_slot_of(entities[i])) == LUA_TUSERDATA) {
                continue;
            }
            lua_pop(L, record != NULL);
            if (!rlua_push_entity(L, world, entities[i])) {
                lua_pop(L, 1);
                batch--;
            }
        }
        for (int left = batch; left > 0; left--) {
            lua_rawseti(L, handles - 1, length + left);
        }
        length += batch;
    }
    lua_pop(L, 1);
}

rlua_entity *rlua_check_entity_of(lua_State *L, int index, const rlua_world *world) {
    rlua_entity *entity = rlua_check(L, index, RLUA_ENTITY);
    if (entity->world != world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "entity %I belongs to another world",
                   (lua_Integer)entity->id);
    }
    return entity;
}

rlua_entity *rlua_check_entity_or_id(lua_State *L, int index, rlua_world *world) {
    if (lua_type(L, index) == LUA_TNUMBER) {
        rlua_push_handle(L, world, (relics_entity)rlua_check_integer(L, index));
        lua_replace(L, index);
    }
    return rlua_check_entity_of(L, index, world);
}

void rlua_check_target(lua_State *L, const rlua_entity *target, const rlua_world *world) {
    if (target->world != world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the target, entity %I, belongs to another world",
                   (lua_Integer)target->id);
    }
}

_Noreturn void rlua_raise_dead(lua_State *L, const rlua_entity *entity) {
    rlua_error(L, RELICS_ERR_DEAD_ENTITY, "entity %I was despawned", (lua_Integer)entity->id);
}

rlua_entity *rlua_push_revivable(lua_State *L, const rlua_world *world, relics_entity id) {
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_DEAD_HANDLES);
    lua_rawgeti(L, -1, (lua_Integer)id);
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

bool rlua_exists_or_revivable(lua_State *L, const rlua_entity *handle) {
    bool revivable = rlua_push_revivable(L, handle->world, handle->id) == handle;
    lua_pop(L, 1);
    return handle->live_id || revivable;
}

void rlua_hold_ids(lua_State *L, const rlua_world *world, int index, const rlua_id_holder *holder) {
    index = lua_absindex(L, index);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_ID_HOLDERS);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, (void *)holder);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void rlua_drop_future_ids(const rlua_world *world, const rl_store *loaded) {
    lua_State *ref_stack = world->ref_stack;
    for (lua_pushnil(ref_stack); lua_next(ref_stack, RLUA_WORLD_ID_HOLDERS);
         lua_pop(ref_stack, 1)) {
        const rlua_id_holder *holder = lua_touserdata(ref_stack, -1);
        holder->drop_future_ids(lua_touserdata(ref_stack, -2), loaded);
    }
}

/* Stores the handle at stack index 2 in the Lua table at 1, under its id. */
static int add_dead_handle(lua_State *L) {
    lua_rawseti(L, 1, (lua_Integer)((const rlua_entity *)lua_touserdata(L, 2))->id);
    return 0;
}

void rlua_entity_died(void *world, uint32_t slot) {
    const rlua_world *owner = world;
    lua_State *ref_stack = owner->ref_stack;
    int top = lua_gettop(ref_stack);
    if (lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, slot) == LUA_TUSERDATA) {
        ((rlua_entity *)lua_touserdata(ref_stack, -1))->live_id = 0;
        lua_pushnil(ref_stack);
        lua_rawseti(ref_stack, RLUA_WORLD_HANDLES, slot);
        /* A memory error is ignored: the handle then stays dead after a load. */
        if (owner->keeps_dead_handles) {
            lua_pushcfunction(ref_stack, add_dead_handle);
            lua_pushvalue(ref_stack, RLUA_WORLD_DEAD_HANDLES);
            lua_pushvalue(ref_stack, top + 1);
            lua_pcall(ref_stack, 2, 0, 0);
        }
    }
    lua_settop(ref_stack, top);
}

void relics_lua_push_entity(lua_State *L, relics_world *world, relics_entity entity) {
    if (world->closed) {
        lua_pushnil(L);
    } else {
        rlua_push_entity(L, rlua_world_of(L, world), entity);
    }
}

void relics_lua_push_entities(lua_State *L, relics_world *world, const relics_entity *entities,
                              size_t count) {
    rlua_push_entities(L, rlua_world_of(L, world), entities, count);
}

relics_entity relics_lua_check_entity(lua_State *L, int index, relics_world *world) {
    rlua_core(L, ((rlua_entity *)rlua_check(L, index, RLUA_ENTITY))->world);
    return rlua_check_entity_of(L, index, world->binding.context)->live_id;
}
