/* Carries out the core's public snapshot, hash and restore calls for a world that has scripts. They
 * go through the world's Lua methods, because only those save resources, `any` values and
 * handles. */

#include "bindings/saves/saves.h"

/* The arguments of one public call. A snapshot or hash sets `options`, and `snapshot` or `hash`; a
 * restore sets the last three. */
typedef struct request {
    rlua_world *world;
    const relics_snapshot_desc *options;
    relics_snapshot *snapshot;
    uint64_t *hash;
    const void *bytes;
    size_t size;
    const relics_restore_desc *desc;
} request;

/* Pushes a method of the world, and then the world as its first argument. */
static void push_method(lua_State *L, const rlua_world *world, const char *name) {
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_SELF);
    lua_getfield(L, -1, name);
    lua_insert(L, -2);
}

static void take_snapshot(lua_State *L, void *argument) {
    const request *r = argument;
    push_method(L, r->world, r->snapshot ? "snapshot" : "hash");
    lua_createtable(L, 0, 2);
    lua_pushboolean(L, r->options->transient);
    lua_setfield(L, -2, "transient");
    if (r->options->query) {
        rlua_push_host_query(L, r->world->state, r->options->query);
        lua_setfield(L, -2, "query");
    }
    lua_call(L, 2, 1);
    if (!r->snapshot) {
        *r->hash = (uint64_t)lua_tointeger(L, -1);
        return;
    }
    size_t size;
    const char *bytes = luaL_checklstring(L, -1, &size);
    void *copy = rl_alloc(&r->world->state->registry->heap, size);
    if (!copy) {
        rlua_raise(L, rl_no_memory(r->world->state->registry));
    }
    *r->snapshot = (relics_snapshot){memcpy(copy, bytes, size), size};
}

static void restore(lua_State *L, void *argument) {
    const request *r = argument;
    push_method(L, r->world, "restore");
    lua_pushlstring(L, r->bytes, r->size);
    lua_createtable(L, 0, 3);
    lua_pushboolean(L, r->desc->merge);
    lua_setfield(L, -2, "merge");
    lua_pushboolean(L, r->desc->notify);
    lua_setfield(L, -2, "notify");
    lua_pushstring(L, r->desc->skip_unknown ? "skip" : NULL);
    lua_setfield(L, -2, "unknown");
    lua_call(L, 3, 1);
    lua_getfield(L, -1, "ids");
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        const rlua_entity *handle = rlua_test(L, -1, RLUA_ENTITY);
        if (handle && r->desc->merged) {
            r->desc->merged(r->desc->context, (relics_entity)lua_tointeger(L, -2), handle->id);
        }
    }
    lua_getfield(L, -2, "skipped");
    for (lua_Integer i = 1; r->desc->skipped && lua_geti(L, -1, i) == LUA_TSTRING; i++) {
        r->desc->skipped(r->desc->context, lua_tostring(L, -1));
        lua_pop(L, 1);
    }
}

/* Runs `body` protected. If it raises an error that has a code, returns the status of that code. */
static relics_status run_request(rlua_body body, request *r) {
    rlua_state *state = r->world->state;
    relics_status result = rlua_run_for_host(state, body, r);
    const char *text = NULL;
    relics_status status =
        result == RELICS_ERR_CALLBACK ? rlua_status_in(state->registry->error, &text) : result;
    if (!text) {
        return result;
    }
    state->has_error = false;
    return relics_fail(state->registry, status, "%s", text);
}

relics_status rlua_host_snapshot(void *world, const relics_snapshot_desc *desc,
                                 relics_snapshot *out, uint64_t *hash) {
    return run_request(take_snapshot,
                       &(request){.world = world, .options = desc, .snapshot = out, .hash = hash});
}

relics_status rlua_host_restore(void *world, const void *bytes, size_t size,
                                const relics_restore_desc *desc) {
    return run_request(restore,
                       &(request){.world = world, .bytes = bytes, .size = size, .desc = desc});
}
