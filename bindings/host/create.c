/* relics_lua_create(): makes a Lua state whose allocator counts its memory, and sets up its memory
 * limit, instruction budget and sandbox. runtime/limits.c and budget.c enforce the limits. */
#include "bindings/host/host.h"

#include <lualib.h>

#define MEMORY_LIMIT "relics.memoryLimit"

typedef struct state_setup {
    const relics_lua_desc *desc;
    relics_registry *registry;
} state_setup;

/* Replaces the state's globals with the sandbox's, which scripts then get. The built-in modules
 * keep the original ones. */
static void enter_sandbox(lua_State *L, relics_names addons) {
    rlua_push_builtin(L, "relics.host.sandbox");
    lua_createtable(L, 0, 0);
    for (size_t i = 0; i < addons.count; i++) {
        lua_pushstring(L, addons.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_call(L, 1, 1);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
}

/* What must be put right when a state with a memory limit closes. */
typedef struct limit_holder {
    rlua_limits *limits;       /* They last as long as the state's own registry does. */
    relics_registry *registry; /* The host's registry, retained, or NULL. */
} limit_holder;

static int end_memory_limit(lua_State *L) {
    limit_holder *held = lua_touserdata(L, 1);
    held->limits->closed = true;
    if (held->registry) {
        held->registry->heap.limit = 0;
        relics_registry_release(held->registry);
        held->registry = NULL;
    }
    return 0;
}

/* Scripts add types and strings to the host's registry, which no world's limit covers. So such a
 * registry, if there is one, may grow by only `limit` bytes until the state closes. */
static void begin_memory_limit(lua_State *L, relics_registry *registry, size_t limit) {
    limit_holder *held = rlua_new_closable(L, MEMORY_LIMIT, sizeof *held, end_memory_limit);
    *held = (limit_holder){rlua_limits_of(L), registry};
    if (registry) {
        relics_registry_retain(registry);
        registry->heap.limit =
            limit < SIZE_MAX - registry->heap.bytes ? registry->heap.bytes + limit : 0;
    }
    luaL_ref(L, LUA_REGISTRYINDEX);
}

/* Runs protected. Opens the libraries, applies the options, and pushes a relics_status. */
static int set_up_protected(lua_State *L) {
    const state_setup *setup = lua_touserdata(L, 1);
    const relics_lua_desc *desc = setup->desc;
    luaL_openlibs(L);
    rlua_guard_self_close(L); /* The meters must wrap the guard, which cannot wrap them. */
    if (desc->sandbox && desc->instruction_budget) {
        rlua_meter_libraries(L);
        rlua_meter_coroutines(L);
    }
    lua_pushinteger(L, relics_lua_open(L, setup->registry));
    if (lua_tointeger(L, -1) != RELICS_OK) {
        return 1;
    }
    rlua_limits *limits = rlua_limits_of(L);
    limits->state = rlua_state_of(L);
    limits->state->limits = desc->instruction_budget || desc->memory_limit ? limits : NULL;
    if (desc->sandbox) {
        enter_sandbox(L, desc->addons);
    }
    if (desc->memory_limit) {
        begin_memory_limit(L, desc->registry, desc->memory_limit);
    }
    if (desc->instruction_budget) {
        rlua_budget_start(L, desc->instruction_budget);
    }
    return 1;
}

static relics_status set_up_state(lua_State *L, state_setup *setup) {
    lua_pushcfunction(L, set_up_protected);
    lua_pushlightuserdata(L, setup);
    int result = lua_pcall(L, 1, 1, 0);
    relics_status status = result == LUA_OK ? (relics_status)lua_tointeger(L, -1)
                                            : rlua_host_failure(L, setup->registry, result);
    lua_pop(L, 1);
    return status;
}

relics_status relics_lua_create(const relics_lua_desc *desc, lua_State **out) {
    static const relics_lua_desc defaults = {0};
    state_setup setup = {desc ? desc : &defaults, desc ? desc->registry : NULL};
    rlua_limits *limits = rlua_limits_create(setup.desc);
    if (!limits) {
        return setup.registry ? rl_no_memory(setup.registry) : RELICS_ERR_NO_MEMORY;
    }
    relics_status status = RELICS_OK;
    if (setup.registry) {
        relics_registry_retain(setup.registry);
    } else {
        relics_registry_desc own = {.alloc = rlua_limited_alloc, .alloc_context = limits};
        status = relics_registry_create(&own, &setup.registry);
    }
    if (status == RELICS_OK) {
        lua_State *L = rlua_new_lua_state(rlua_charged_alloc, limits);
        status = L ? set_up_state(L, &setup) : rl_no_memory(setup.registry);
        if (status == RELICS_OK) {
            *out = L;
        } else if (L) {
            lua_close(L);
        }
        relics_registry_release(setup.registry);
    }
    rlua_limits_release(limits);
    return status;
}

bool relics_lua_sandboxed(lua_State *L) {
    const rlua_limits *limits = rlua_limits_of(L);
    return limits && limits->sandbox;
}
