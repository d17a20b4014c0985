/* Opening the library in a Lua state, and closing it with the state. Opening makes the rlua_state,
 * lets each file of the bindings define its classes and functions, and then loads the parts of the
 * API that are written in Lua. A new class adds its rlua_open_ function to build_library(). */
#include "bindings/api/api.h"
#include "bindings/builtin/builtin.h"
#include "bindings/runtime/instances.h"

/* The registry and host-owned worlds can outlive the Lua state, so this clears their pointers into
 * it. It is safe to call twice. */
static void close_library(rlua_state *state) {
    relics_registry *registry = state->registry;
    if (!registry) {
        return;
    }
    while (state->worlds) {
        rlua_world_finalize(state->worlds);
    }
    for (uint32_t i = 0; i < registry->types.count; i++) {
        relics_type *core = registry->types.items[i];
        if (core->binding) {
            ((rlua_type *)core->binding)->core = NULL;
        }
        if (core->binding && core->schema.validate_context == core->binding) {
            core->schema.validate = NULL;
        }
        core->binding = NULL;
    }
    registry->anys.on_free = NULL;
    registry->anys.context = NULL;
    state->registry = NULL;
    relics_registry_release(registry);
}

static int state_gc(lua_State *L) {
    close_library(lua_touserdata(L, lua_upvalueindex(1)));
    return 0;
}

/* The core calls this when the last reference to an `any` field's default is released. */
static void forget_default(void *context, uint32_t index) {
    lua_State *ref_stack = ((rlua_state *)context)->ref_stack;
    lua_pushnil(ref_stack);
    lua_rawseti(ref_stack, RLUA_STATE_DEFAULTS, index);
}

/* native.raise(code, message) */
static int native_raise(lua_State *L) {
    const char *code = luaL_checkstring(L, 1);
    relics_status status = RELICS_ERR_BAD_ARGUMENT;
    while (status < RELICS_ERR_CALLBACK && strcmp(relics_status_code(status), code) != 0) {
        status++;
    }
    rlua_error(L, status, "%s", luaL_checkstring(L, 2));
}

static rlua_state *push_state(lua_State *L) {
    rlua_state *state = memset(lua_newuserdatauv(L, sizeof *state, 1), 0, sizeof *state);
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, -2);
    lua_pushcclosure(L, state_gc, 1);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    state->ref_stack = rlua_new_ref_stack(L);
    lua_setiuservalue(L, -2, 1);
    for (int i = RLUA_STATE_MODULE; i < RLUA_STATE_QUERIES; i++) {
        lua_newtable(L);
    }
    rlua_new_weak_table(L, "v");
    lua_xmove(L, state->ref_stack, RLUA_STATE_QUERIES);
    lua_settop(state->ref_stack, RLUA_STATE_TRACEBACK);
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    state->current = lua_tothread(L, -1);
    lua_pop(L, 1);
    return state;
}

static void attach_registry(lua_State *L, rlua_state *state, relics_registry *registry) {
    if (registry) {
        relics_registry_retain(registry);
    } else {
        relics_registry_desc desc = {0};
        desc.alloc = lua_getallocf(L, &desc.alloc_context);
        if (relics_registry_create(&desc, &registry) != RELICS_OK) {
            rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
        }
    }
    state->registry = registry;
    registry->anys.on_free = forget_default;
    registry->anys.context = state;
}

/* Runs protected. Its argument is the host's registry as a light userdata, or nil for a new one. */
static int build_library(lua_State *L) {
    static void (*const openers[])(lua_State *, rlua_state *) = {
        rlua_open_guards,       rlua_open_worlds,    rlua_open_reports,  rlua_open_entities,
        rlua_open_spawning,     rlua_open_values,    rlua_open_types,    rlua_open_fields,
        rlua_open_declarations, rlua_open_views,     rlua_open_arrays,   rlua_open_edges,
        rlua_open_walks,        rlua_open_terms,     rlua_open_queries,  rlua_open_bulk,
        rlua_open_iterators,    rlua_open_columns,   rlua_open_indexes,  rlua_open_systems,
        rlua_open_ticks,        rlua_open_observers, rlua_open_cursors,  rlua_open_each,
        rlua_open_instances,    rlua_open_disabling, rlua_open_patterns, rlua_open_timers,
        rlua_open_tasks,        rlua_open_prefabs,   rlua_open_groups,   rlua_open_clones,
    };
    static const luaL_Reg native[] = {{"raise", native_raise}, {NULL, NULL}};
    relics_registry *registry = lua_touserdata(L, 1);
    rlua_state *state = push_state(L);
    lua_setfield(L, LUA_REGISTRYINDEX, RLUA_STATE_KEY);
    attach_registry(L, state, registry);
    rlua_guard_self_close(L);
    for (size_t i = 0; i < RL_COUNT(openers); i++) {
        openers[i](L, state);
    }
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_MODULE);
    lua_pushliteral(L, RELICS_VERSION);
    lua_setfield(L, -2, "version");
    lua_pushlightuserdata(L, NULL);
    lua_setfield(L, -2, "null");
    rlua_push_from(L, state->ref_stack, RLUA_STATE_NATIVE);
    rlua_open_builtins(L, luaopen_relics);
    return 0;
}

/* A failure leaves the state as if the library had never been opened. */
static int open_state(lua_State *L) {
    lua_settop(L, 1);
    if (rlua_state_find(L)) {
        return 0;
    }
    lua_pushcfunction(L, build_library);
    lua_pushvalue(L, 1);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK) {
        return 0;
    }
    rlua_state *state = rlua_state_find(L);
    if (state) {
        close_library(state);
        lua_pushnil(L);
        lua_setfield(L, LUA_REGISTRYINDEX, RLUA_STATE_KEY);
    }
    return lua_error(L);
}

int luaopen_relics(lua_State *L) {
    luaL_checkversion(L);
    lua_settop(L, 0);
    open_state(L);
    rlua_push_from(L, rlua_state_of(L)->ref_stack, RLUA_STATE_MODULE);
    return 1;
}

/* Returns true, and opens nothing, if the state or the registry is already paired with another. */
static int open_for_host(lua_State *L) {
    const relics_registry *registry = lua_touserdata(L, 1);
    const rlua_state *state = rlua_state_find(L);
    bool conflict = registry && (state ? state->registry != registry : !!registry->anys.context);
    if (!conflict) {
        open_state(L);
    }
    lua_pushboolean(L, conflict);
    return 1;
}

relics_status relics_lua_open(lua_State *L, relics_registry *registry) {
    if (!lua_checkstack(L, 2)) {
        return RELICS_ERR_NO_MEMORY;
    }
    lua_pushcfunction(L, open_for_host);
    lua_pushlightuserdata(L, registry);
    int result = lua_pcall(L, 1, 1, 0);
    const char *why = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    relics_status status = RELICS_OK;
    if (result != LUA_OK) {
        bool memory = result == LUA_ERRMEM || strstr(why, "relics[no_memory]");
        status = memory ? RELICS_ERR_NO_MEMORY : RELICS_ERR_CALLBACK;
    } else if (lua_toboolean(L, -1)) {
        status = RELICS_ERR_CONFLICT;
        why = "the state has another registry, or the registry serves another state";
    }
    if (status != RELICS_OK && registry) {
        relics_fail(registry, status, "%s", why);
    }
    lua_pop(L, 1);
    return status;
}
