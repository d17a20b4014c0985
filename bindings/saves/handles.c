/* Keeps entity handles valid across a load: a script that holds the handle of a restored entity
 * finds it alive again.
 *
 * The world's weak table of dead handles, by id, is what makes that possible. After a load, a
 * handle stays in that table only if the restored history can never give its id to another
 * entity. */
#include "bindings/saves/saves.h"

/* Pushes the handle for an id that is alive or among the dead handles; or else pushes nil and
 * returns NULL. */
static rlua_entity *push_existing_handle(lua_State *L, rlua_world *world, relics_entity id) {
    rlua_entity *handle = rlua_push_entity(L, world, id);
    if (!handle) {
        lua_pop(L, 1);
        handle = rlua_push_revivable(L, world, id);
    }
    return handle;
}

void rlua_push_future_handle(lua_State *L, rlua_world *world, relics_entity id) {
    rlua_core(L, world);
    if (!push_existing_handle(L, world, id)) {
        lua_pop(L, 1);
        rlua_new_handle(L, world, id);
        rlua_push_from(L, world->ref_stack, RLUA_WORLD_DEAD_HANDLES);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, (lua_Integer)id);
        lua_pop(L, 1);
    }
}

void rlua_push_dead_handle(lua_State *L, rlua_world *world, relics_entity id, const char *prefab,
                           bool reuse) {
    uint32_t prefab_id = 0;
    relics_world *core = rlua_core(L, world);
    if (prefab && *prefab) {
        rlua_ok(L, rl_prefab_id(core, prefab, &prefab_id));
    }
    const rlua_entity *known = push_existing_handle(L, world, id);
    if (!reuse || !known || known->prefab != prefab_id) {
        lua_pop(L, 1);
        rlua_new_handle(L, world, id)->prefab = prefab_id;
    }
}

int rlua_saves_handle(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    relics_entity id = (relics_entity)luaL_checkinteger(L, 2);
    if (lua_isnoneornil(L, 3)) {
        rlua_push_future_handle(L, world, id);
    } else {
        rlua_push_dead_handle(L, world, id, luaL_checkstring(L, 3), lua_toboolean(L, 4));
    }
    return 1;
}

int rlua_saves_next_ids(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_newtable(L);
    const rl_store *store = &rlua_core(L, world)->store;
    for (uint32_t slot = 1; slot < rl_slot_end(store); slot++) {
        uint32_t state = rl_slot_state(store, slot);
        uint64_t generation = (state & RL_GENERATION) + ((state & RL_RECORD_USED) != 0);
        lua_pushinteger(L, generation < RL_GENERATION ? (lua_Integer)(generation << 32 | slot) : 0);
        lua_rawseti(L, -2, slot);
    }
    return 1;
}

/* Whether the entity in this slot of the world is also in the load. */
static bool survives(const rl_load *load, uint32_t slot) {
    const uint32_t identity = RL_GENERATION | RL_RECORD_USED;
    const rl_entity_record *record = &load->world->store.records.items[slot];
    return slot < load->store.records.count &&
           !((record->state ^ load->store.records.items[slot].state) & identity);
}

void rlua_handles_prepare(lua_State *L, rlua_world *world, const rl_load *load) {
    const rl_store *old = &load->world->store;
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_DEAD_HANDLES);
    int handles = lua_gettop(L) - 1, dead_handles = handles + 1;
    for (lua_pushnil(L); lua_next(L, dead_handles); lua_settop(L, dead_handles + 1)) {
        relics_entity id = (relics_entity)lua_tointeger(L, -2);
        if (rl_record_find(&load->store, id) &&
            lua_rawgeti(L, handles, relics_slot_of(id)) == LUA_TNIL) {
            /* This reserves the key, and keeps the collector from taking the handle. */
            lua_pushvalue(L, -2);
            lua_rawseti(L, handles, relics_slot_of(id));
        }
    }
    for (uint32_t slot = 1; slot < old->records.count; slot++) {
        if ((old->records.items[slot].state & RL_RECORD_HAS_HANDLE) &&
            rl_id_is_past(&load->store, rl_entity_at(old, slot))) {
            lua_rawgeti(L, handles, slot);
            lua_rawseti(L, dead_handles, (lua_Integer)rl_entity_at(old, slot));
        }
    }
    lua_pop(L, 2);
}

void rlua_handles_cancel(lua_State *L, const rlua_world *world) {
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    int handles = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, handles); lua_pop(L, 1)) {
        if (!((const rlua_entity *)lua_touserdata(L, -1))->live_id) {
            lua_pushnil(L);
            lua_rawseti(L, handles, lua_tointeger(L, -3));
        }
    }
    lua_pop(L, 1);
}

/* Gives the handle in a slot to the loaded entity if that is the same one, and otherwise kills
 * it. */
static void transfer_handle(lua_State *L, int handles, rl_load *load, uint32_t slot) {
    const rl_store *old = &load->world->store;
    bool alive = survives(load, slot);
    uint32_t prefab = 0;
    if (alive) {
        rl_entity_record *record = &load->store.records.items[slot];
        rl_record_mark_handle(record);
        prefab = rl_table_of(&load->store, record)->prefab;
        if (prefab == rl_table_of(old, &old->records.items[slot])->prefab) {
            return;
        }
    }
    lua_rawgeti(L, handles, slot);
    rlua_entity *handle = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (alive) {
        handle->prefab = prefab;
    } else {
        handle->live_id = 0;
        if (slot < handle->world->known_handles.count) {
            handle->world->known_handles.items[slot] = NULL;
        }
        lua_pushnil(L);
        lua_rawseti(L, handles, slot);
    }
}

void rlua_handles_apply(lua_State *L, rlua_world *world, rl_load *load) {
    const rl_store *old = &load->world->store;
    rlua_drop_future_ids(world, &load->store);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_DEAD_HANDLES);
    int handles = lua_gettop(L) - 1, dead_handles = handles + 1;
    for (uint32_t slot = 1; slot < old->records.count; slot++) {
        if (old->records.items[slot].state & RL_RECORD_HAS_HANDLE) {
            transfer_handle(L, handles, load, slot);
        }
    }
    for (lua_pushnil(L); lua_next(L, dead_handles); lua_settop(L, dead_handles + 1)) {
        rlua_entity *handle = lua_touserdata(L, -1);
        rl_entity_record *record = rl_record_find(&load->store, handle->id);
        if (record && !(record->state & RL_RECORD_HAS_HANDLE)) {
            rl_record_mark_handle(record);
            handle->live_id = handle->id;
            handle->prefab = rl_table_of(&load->store, record)->prefab;
            lua_rawseti(L, handles, relics_slot_of(handle->id));
        }
        if (!rl_id_is_past(&load->store, handle->id)) {
            lua_pushnil(L);
            lua_rawseti(L, dead_handles, (lua_Integer)handle->id);
        }
    }
    lua_pop(L, 2);
}

void rlua_push_merged_handle(lua_State *L, rlua_world *world, int ids, relics_entity saved) {
    if (lua_rawgeti(L, ids, (lua_Integer)saved) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_core(L, world);
        rlua_new_handle(L, world, saved);
        lua_pushvalue(L, -1);
        lua_rawseti(L, ids, (lua_Integer)saved);
    }
}

void rlua_merged_handles_prepare(lua_State *L, const rlua_world *world, int ids,
                                 const rl_load *load) {
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    for (uint32_t i = 0; i < load->merge.entities.count; i++) {
        const rl_merged_entity *entity = &load->merge.entities.items[i];
        lua_rawgeti(L, ids, (lua_Integer)entity->saved);
        lua_rawseti(L, -2, relics_slot_of(entity->id));
    }
    lua_pop(L, 1);
}

void rlua_merged_handles_apply(lua_State *L, rlua_world *world, int ids, const rl_load *load) {
    for (uint32_t i = 0; i < load->merge.entities.count; i++) {
        const rl_merged_entity *entity = &load->merge.entities.items[i];
        lua_rawgeti(L, ids, (lua_Integer)entity->saved);
        rlua_settle_handle(L, world, relics_slot_of(entity->id), entity->id);
        lua_pop(L, 1);
    }
}
