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

void rlua_forget_handles(rlua_world *world) {
    RL_VEC_FREE(&world->state->registry->heap, world->known_handles);
    world->unknown_handles = 0;
}

/* Lengthens `known_handles` to cover a slot, unless too few of the slots up to it have handles. */
static RL_NOINLINE bool cover_slot(rlua_world *world, uint32_t slot) {
    enum { MAX_SLOTS_PER_HANDLE = 8 };
    if (slot > world->known_handles.count + ++world->unknown_handles * MAX_SLOTS_PER_HANDLE) {
        return false;
    }
    world->unknown_handles = 0;
    return RL_EXTEND(&world->state->registry->heap, world->known_handles, (size_t)slot + 256);
}

/* Gives an entity a blank handle, which RLUA_WORLD_HANDLES already has under its slot. */
static inline void bind_handle(rlua_world *world, rlua_entity *handle, rl_entity_record *record) {
    uint32_t slot = relics_slot_of(handle->id);
    handle->live_id = handle->id;
    handle->prefab = rl_prefab_of(world->core, record);
    rl_record_mark_handle(record);
    if (slot < world->known_handles.count || cover_slot(world, slot)) {
        world->known_handles.items[slot] = handle;
    }
}

static void store_handle(lua_State *L, const rlua_world *world, int index, uint32_t slot) {
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    lua_pushvalue(L, index < 0 ? index - 1 : index);
    lua_rawseti(L, -2, slot);
    lua_pop(L, 1);
}

/* As rlua_settle_handle(), for a blank handle that has not been offered. */
static rlua_entity *assign_handle(lua_State *L, rlua_world *world, relics_entity entity) {
    rl_entity_record *record = find_record(world, entity);
    if (record && (record->state & RL_RECORD_HAS_HANDLE)) {
        lua_pop(L, 1);
        return push_existing(L, world, record, entity);
    }
    rlua_entity *handle = lua_touserdata(L, -1);
    handle->id = entity;
    if (record) {
        store_handle(L, world, -1, relics_slot_of(entity));
        bind_handle(world, handle, record);
    }
    return handle;
}

uint32_t rlua_offer_handle(lua_State *L, rlua_world *world, int index) {
    const rl_store *store = &world->core->store;
    uint32_t slot = store->free_slot ? store->free_slot : store->records.count;
    store_handle(L, world, index, slot);
    return slot;
}

rlua_entity *rlua_settle_handle(lua_State *L, rlua_world *world, uint32_t slot,
                                relics_entity entity) {
    rl_entity_record *record = find_record(world, entity);
    rlua_entity *handle = lua_touserdata(L, -1);
    if (RL_LIKELY(record && relics_slot_of(entity) == slot &&
                  !(record->state & RL_RECORD_HAS_HANDLE))) {
        handle->id = entity;
        bind_handle(world, handle, record);
        return handle;
    }
    lua_State *ref_stack = world->ref_stack;
    lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, slot);
    if (lua_touserdata(ref_stack, -1) == handle) {
        lua_pushnil(ref_stack);
        lua_rawseti(ref_stack, RLUA_WORLD_HANDLES, slot);
    }
    lua_pop(ref_stack, 1);
    return assign_handle(L, world, entity);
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
    rlua_entity *handle = assign_handle(L, world, entity);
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

/* Marks a slot's handle as dead, and returns it; NULL if the slot has none. */
static inline rlua_entity *kill_handle(rlua_world *world, uint32_t slot) {
    rlua_entity *handle = NULL;
    if (slot < world->known_handles.count) {
        handle = world->known_handles.items[slot];
        world->known_handles.items[slot] = NULL;
    }
    if (RL_UNLIKELY(!handle)) {
        lua_rawgeti(world->ref_stack, RLUA_WORLD_HANDLES, slot);
        handle = lua_touserdata(world->ref_stack, -1);
        lua_pop(world->ref_stack, 1);
    }
    if (handle) {
        handle->live_id = 0;
    }
    return handle;
}

typedef struct dead_batch {
    const uint32_t *slots;
    uint32_t count;
} dead_batch;

/* Copies the handles of the batch at stack index 3 from the Lua table at 1, where they are by slot,
 * to the one at 2, by id. */
static int add_dead_handles(lua_State *L) {
    const dead_batch *batch = lua_touserdata(L, 3);
    for (uint32_t i = 0; i < batch->count; i++) {
        lua_rawgeti(L, 1, batch->slots[i]);
        const rlua_entity *handle = lua_touserdata(L, -1);
        lua_rawseti(L, 2, handle ? (lua_Integer)handle->id : 0);
    }
    return 0;
}

void rlua_entities_died(void *world, const uint32_t *slots, uint32_t count) {
    rlua_world *owner = world;
    lua_State *ref_stack = owner->ref_stack;
    if (owner->keeps_dead_handles) {
        lua_pushcfunction(ref_stack, add_dead_handles);
        lua_pushvalue(ref_stack, RLUA_WORLD_HANDLES);
        lua_pushvalue(ref_stack, RLUA_WORLD_DEAD_HANDLES);
        lua_pushlightuserdata(ref_stack, &(dead_batch){slots, count});
        /* A memory error is ignored: the remaining handles then stay dead after a load. */
        if (lua_pcall(ref_stack, 3, 0, 0) != LUA_OK) {
            lua_pop(ref_stack, 1);
        }
    }
    for (const uint32_t *slot = slots; slot < slots + count; slot++) {
        if (kill_handle(owner, *slot)) {
            lua_pushnil(ref_stack);
            lua_rawseti(ref_stack, RLUA_WORLD_HANDLES, *slot);
        }
    }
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
