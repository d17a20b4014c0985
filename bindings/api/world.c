/* The world class: creating, closing and collecting a world, its scopes, and small methods such as
 * resources() and random(). The userdata itself is in runtime/world.c. */
#include "bindings/api/api.h"

void rlua_world_finalize(rlua_world *world) {
    relics_world *core = world->core;
    if (!core) {
        return;
    }
    if (!world->host_owned) {
        rl_world_close(core);
    } else if (!core->closed) {
        /* The world lives on, so it must lose everything that would call into this Lua state. */
        rlua_loops_abandon(world, true);
        rlua_systems_unregister(core);
        rlua_ticks_unregister(core);
        rl_tasks_release_all(&core->timers);
        rlua_observers_unregister(world);
    }
    rlua_world_detach(world);
}

/* The collector cannot see the memory of a world's core, and so would let dropped worlds pile up.
 * So making a world steps the collector by the size of the previous one. */
static void pace_collector(lua_State *L, const rlua_state *state) {
    size_t kilobytes = state->worlds ? state->worlds->core->heap.bytes / 1024 : 0;
    if (kilobytes >= 64 && lua_gc(L, LUA_GCISRUNNING) > 0) {
        rlua_step_collector(L, kilobytes);
    }
}

/* A limit that is more than the platform can address is as good as none. */
static size_t check_memory_limit(lua_State *L) {
    lua_Integer limit = rlua_integer_option(L, 1, "memoryLimit", 1, LUA_MAXINTEGER, 0);
    return (size_t)RLUA_MIN(limit, PTRDIFF_MAX);
}

/* relics.newWorld([options]) -> world */
static int new_world(lua_State *L) {
    static const char *const keys[] = {"seed",        "threads", "fixedStep",     "maxEntities",
                                       "memoryLimit", "compile", "maxFixedSteps", NULL};
    static const char *const modes[] = {"auto", "never", "scalar", NULL};
    lua_settop(L, 1);
    relics_lua_check_options(L, 1, "newWorld", keys);
    relics_world_desc desc = {
        .seed = (uint64_t)rlua_integer_option(L, 1, "seed", LUA_MININTEGER, LUA_MAXINTEGER, 0),
        .threads = (unsigned)rlua_integer_option(L, 1, "threads", 1, 256, 1),
        .fixed_step = rlua_seconds_option(L, 1, "fixedStep"),
        .max_entities = (size_t)rlua_integer_option(L, 1, "maxEntities", 1, UINT32_MAX - 1, 0),
        .memory_limit = check_memory_limit(L),
        .max_fixed_steps =
            (unsigned)rlua_integer_option(L, 1, "maxFixedSteps", 1, RL_FIXED_STEPS_LIMIT, 0),
    };
    int compile = rlua_choice_option(L, 1, "compile", modes);
    pace_collector(L, rlua_state_of(L));
    rlua_world *world = rlua_new_world(L, rlua_state_of(L));
    world->compile = (rlua_compile_mode)compile;
    relics_world *core;
    rlua_ok(L, relics_world_create(rlua_state_of(L)->registry, &desc, &core));
    rlua_world_attach(world, core);
    return 1;
}

/* world:close() */
static int world_close(lua_State *L) {
    rlua_world *world = rlua_check(L, 1, RLUA_WORLD);
    if (!rlua_is_open(world)) {
        return 0;
    }
    if (world->host_owned) {
        rlua_error(L, RELICS_ERR_CONFLICT,
                   "the world belongs to the host, which alone can close it");
    }
    rlua_loops_resume(L, world);
    /* The only scopes that may be open are those of loops in stopped coroutines. */
    if (rl_scope_depth(world->core) == rlua_loops_stopped(world) && !rl_is_ticking(world->core)) {
        /* A world with scripts has a Lua function that runs their clean-ups and then closes it. */
        rlua_push_from(L, world->ref_stack, RLUA_WORLD_PRIVATE);
        if (lua_getfield(L, -1, "close") == LUA_TFUNCTION) {
            lua_pushvalue(L, 1);
            lua_call(L, 1, 0);
        } else {
            rl_world_close(world->core);
        }
        return 0;
    }
    /* The world is busy: raise the core's error for that. */
    RLUA_DO(world->state, L, rl_world_require_idle(world->core, "close the world"));
    return 0;
}

static int world_gc(lua_State *L) {
    rlua_world *world = rlua_check(L, 1, RLUA_WORLD);
    if (!world->core || (world->host_owned && !world->core->closed)) {
        return 0;
    }
    rlua_loops_abandon(world, false);
    if (!world->core->closed && rl_is_busy(world->core)) {
        /* Another finalizer has brought the world back into use. Setting the metatable again makes
         * Lua finalize it again later. */
        lua_getmetatable(L, 1);
        lua_setmetatable(L, 1);
    } else {
        rlua_world_finalize(world);
    }
    return 0;
}

static int world_tostring(lua_State *L) {
    const rlua_world *world = rlua_check(L, 1, RLUA_WORLD);
    if (rlua_is_open(world)) {
        lua_pushfstring(L, "world (%I entities, epoch %I)", (lua_Integer)world->core->store.live,
                        (lua_Integer)relics_world_epoch(world->core));
    } else {
        lua_pushliteral(L, "world (closed)");
    }
    return 1;
}

/* world:count() -> integer */
static int world_count(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)relics_world_count(rlua_check_world(L, 1)->core));
    return 1;
}

/* world:clear() */
static int world_clear(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, relics_world_clear(world->core));
    return 0;
}

/* world:compact() */
static int world_compact(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, relics_world_compact(world->core));
    return 0;
}

/* world:resources() -> table */
static int world_resources(lua_State *L) {
    rlua_push_from(L, rlua_check_world(L, 1)->ref_stack, RLUA_WORLD_RESOURCES);
    return 1;
}

/* world:random([m], [n]) -> number */
static int world_random(lua_State *L) {
    relics_world *core = rlua_check_world(L, 1)->core;
    int count = lua_gettop(L) - 1;
    if (!count) {
        lua_pushnumber(L, rl_random_float(core));
        return 1;
    }
    if (count > 2) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "random takes at most two numbers");
    }
    lua_Integer low = count == 2 ? rlua_check_integer(L, 2) : 1;
    lua_Integer high = rlua_check_integer(L, count + 1);
    if (count == 1 && !high) {
        lua_pushinteger(L, (lua_Integer)relics_world_random(core));
    } else if (low <= high) {
        lua_pushinteger(L, rl_random_between(core, low, high));
    } else {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the interval from %I to %I is empty", low, high);
    }
    return 1;
}

static void call_deferred(lua_State *L, void *argument) {
    (void)argument;
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
}

/* world:defer(fn, ...) -> fn's results */
static int world_defer(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    relics_world *core = world->core;
    rlua_check_function(L, 2);
    rl_scope_begin(core);
    int result = rlua_protect(L, call_deferred, NULL, lua_gettop(L) - 1);
    rl_scope_end(core);
    rlua_flush_and_raise(L, world, result);
    return lua_gettop(L) - 1;
}

/* world:commit() */
static int world_commit(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, relics_world_commit(world->core));
    return 0;
}

/* native.private(world) -> table */
static int native_private(lua_State *L) {
    rlua_push_from(L, rlua_check_world(L, 1)->ref_stack, RLUA_WORLD_PRIVATE);
    return 1;
}

/* native.validate(world) -> true */
static int native_validate(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, relics_world_validate(world->core));
    lua_pushboolean(L, true);
    return 1;
}

void rlua_open_worlds(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__gc", world_gc}, {"__close", world_close}, {"__tostring", world_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"close", world_close},         {"count", world_count},     {"clear", world_clear},
        {"resources", world_resources}, {"random", world_random},   {"defer", world_defer},
        {"commit", world_commit},       {"compact", world_compact}, {NULL, NULL},
    };
    static const luaL_Reg functions[] = {{"newWorld", new_world}, {NULL, NULL}};
    static const luaL_Reg native[] = {
        {"private", native_private}, {"validate", native_validate}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_WORLD, metamethods, methods);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
}
