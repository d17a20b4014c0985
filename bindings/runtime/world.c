/* Making a world's userdata, and attaching it to the core's world. While they are attached, each
 * points at the other and the userdata retains the core. A host-owned world's userdata is also
 * anchored in the Lua registry until the host closes the world. api/world.c has the methods. */
#include "bindings/runtime/world.h"
#include "bindings/query/query.h"
#include "bindings/saves/saves.h"

#include <limits.h>

relics_world *rlua_core_slow(lua_State *L, rlua_world *world) {
    if (!rlua_is_open(world)) {
        rlua_error(L, RELICS_ERR_CLOSED, "the world is closed");
    }
    if (world->core->binding.coroutine_loops) {
        RLUA_DO(world->state, L, rlua_loops_suspend_stopped(world));
    }
    if (world->suspended.count) {
        rlua_loops_resume(L, world);
    }
    return world->core;
}

/* The core calls this when the last `any` reference to a held value is released. */
static void forget_held(void *context, uint32_t index) {
    lua_State *ref_stack = ((rlua_world *)context)->ref_stack;
    lua_pushnil(ref_stack);
    lua_rawseti(ref_stack, RLUA_WORLD_HELD, index);
}

static void release_anchor(rlua_world *world) {
    if (world->anchor != LUA_NOREF) {
        luaL_unref(world->ref_stack, LUA_REGISTRYINDEX, world->anchor);
        world->anchor = LUA_NOREF;
    }
}

/* The core's `closed` hook: ends the loops of coroutines, and marks every handle as dead. */
static void on_closed(void *context) {
    rlua_world *world = context;
    lua_State *ref_stack = world->ref_stack;
    rlua_loops_abandon(world, true);
    release_anchor(world);
    rlua_forget_handles(world);
    for (lua_pushnil(ref_stack); lua_next(ref_stack, RLUA_WORLD_HANDLES);) {
        ((rlua_entity *)lua_touserdata(ref_stack, -1))->live_id = 0;
        lua_pop(ref_stack, 1);
        lua_pushnil(ref_stack);
        lua_rawseti(ref_stack, RLUA_WORLD_HANDLES, lua_tointeger(ref_stack, -2));
    }
}

rlua_world *rlua_new_world(lua_State *L, rlua_state *state) {
    luaL_checkstack(L, RLUA_WORLD_ON_ERROR + 8, NULL);
    rlua_world *world = rlua_new(L, state, RLUA_WORLD, sizeof *world, 1);
    world->state = state;
    world->anchor = LUA_NOREF;
    world->ref_stack = rlua_new_ref_stack(L);
    lua_setiuservalue(L, -2, 1);
    int self = lua_gettop(L);
    lua_pushvalue(L, self);
    for (int index = RLUA_WORLD_HANDLES; index < RLUA_WORLD_ON_ERROR; index++) {
        if (index == RLUA_WORLD_DEAD_HANDLES || index == RLUA_WORLD_ID_HOLDERS) {
            rlua_new_weak_table(L, index == RLUA_WORLD_DEAD_HANDLES ? "v" : "k");
        } else if (index == RLUA_WORLD_METATABLE) {
            rlua_push_metatable(L, state, RLUA_ENTITY, self);
        } else {
            lua_newtable(L);
        }
    }
    lua_pushnil(L);
    lua_xmove(L, world->ref_stack, RLUA_WORLD_ON_ERROR);
    return world;
}

void rlua_world_attach(rlua_world *world, relics_world *core) {
    world->core = core;
    core->binding = (rl_binding){.context = world,
                                 .died = rlua_entities_died,
                                 .suspend_loops = rlua_loops_suspend_stopped,
                                 .closed = on_closed,
                                 .snapshot = rlua_host_snapshot,
                                 .restore = rlua_host_restore,
                                 .compact = rlua_world_compact};
    core->anys.on_free = forget_held;
    core->anys.context = world;
    world->next = world->state->worlds;
    if (world->next) {
        world->next->previous = world;
    }
    world->state->worlds = world;
}

void rlua_world_detach(rlua_world *world) {
    relics_world *core = world->core;
    rlua_temp_refs_end(world, 0);
    rlua_forget_handles(world);
    RL_VEC_FREE(&core->heap, world->temp_refs);
    rl_map_free(&core->heap, &world->suspended);
    release_anchor(world);
    core->binding = (rl_binding){0};
    core->anys.on_free = NULL;
    *(world->previous ? &world->previous->next : &world->state->worlds) = world->next;
    if (world->next) {
        world->next->previous = world->previous;
    }
    world->core = NULL;
    relics_world_release(core);
}

void relics_lua_push_world(lua_State *L, relics_world *world) {
    if (!world->binding.context) {
        rlua_state *state = rlua_state_of(L);
        if (world->registry != state->registry) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the world is of another registry");
        }
        rlua_world *userdata = rlua_new_world(L, state);
        userdata->host_owned = true;
        if (world->closed) {
            return;
        }
        userdata->anchor = luaL_ref(L, LUA_REGISTRYINDEX);
        relics_world_retain(world);
        rlua_world_attach(userdata, world);
    }
    rlua_push_from(L, ((rlua_world *)world->binding.context)->ref_stack, RLUA_WORLD_SELF);
}

rlua_world *rlua_world_of(lua_State *L, relics_world *core) {
    if (core->closed) {
        rlua_error(L, RELICS_ERR_CLOSED, "the world is closed");
    }
    if (!core->binding.context) {
        relics_lua_push_world(L, core);
        lua_pop(L, 1);
    }
    return core->binding.context;
}

relics_world *relics_lua_check_world(lua_State *L, int index) {
    return rlua_check_world(L, index)->core;
}

void rlua_pace_collector(lua_State *L, rlua_world *world) {
    enum { STEP_BYTES = 64 << 10 };
    size_t bytes = world->core->heap.bytes, limit = world->core->heap.limit;
    world->stepped_at = bytes < world->stepped_at ? bytes : world->stepped_at;
    world->collected_at = bytes < world->collected_at ? bytes : world->collected_at;
    /* Under a limit, garbage may fill half of the room that the last full cycle left. */
    size_t growth = bytes - world->collected_at;
    bool full = limit && growth > limit / 16 && bytes + growth > limit;
    size_t kilobytes = (bytes - world->stepped_at) >> 10;
    if ((!full && kilobytes < STEP_BYTES >> 10) || lua_gc(L, LUA_GCISRUNNING) != 1) {
        return;
    }
    world->stepped_at = bytes;
    if (full) {
        lua_gc(L, LUA_GCCOLLECT);
        world->collected_at = rlua_core(L, world)->heap.bytes;
    } else {
        rlua_step_collector(L, kilobytes);
    }
}

rlua_query *rlua_check_query(lua_State *L, int index) {
    rlua_query *query = rlua_check(L, index, RLUA_QUERY);
    rlua_core(L, query->world);
    if (!query->core) {
        rlua_error(L, RELICS_ERR_CLOSED, "the query has been finalized");
    }
    return query;
}

void rlua_check_prefab(lua_State *L, const rlua_world *world, const char *name) {
    const relics_world *core = world->core;
    const rl_prefab *prefab;
    if (!rl_map_get(&core->prefab_ids, (uintptr_t)rl_name_find(core->registry, name))) {
        rlua_ok(L, rl_prefab_named(core, name, &prefab));
    }
}
