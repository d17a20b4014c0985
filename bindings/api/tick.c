/* The methods that run and steer the schedule: ticks, phases, groups and quitting. Also a script's
 * post-tick callbacks and its error handler. */
#include "bindings/api/api.h"

/* world:tick(dt, [options]) */
static int world_tick(lua_State *L) {
    static const char *const keys[] = {"only", "except", NULL};
    rlua_world *world = rlua_check_world(L, 1);
    double dt = rlua_check_number(L, 2);
    relics_tick_desc desc = {0};
    relics_names only;
    bool filtered = !lua_isnoneornil(L, 3);
    if (filtered) {
        relics_lua_check_options(L, 3, "tick", keys);
        only = rlua_names_option(L, 3, "only");
        desc.only = lua_isnil(L, -1) ? NULL : &only;
        desc.except = rlua_names_option(L, 3, "except");
    }
    relics_world *core = rlua_core(L, world);
    RLUA_DO(world->state, L, relics_world_tick(core, dt, filtered ? &desc : NULL));
    return 0;
}

/* world:runPhase(name, dt) */
static int world_run_phase(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    const char *phase = rlua_check_name(L, 2);
    double dt = rlua_check_number(L, 3);
    RLUA_DO(world->state, L, relics_world_run_phase(world->core, phase, dt));
    return 0;
}

/* world:addPhase(name, [options]) */
static int world_add_phase(lua_State *L) {
    static const char *const keys[] = {"before", "after", NULL};
    rlua_world *world = rlua_check_world(L, 1);
    const char *name = rlua_check_name(L, 2);
    lua_settop(L, 3);
    relics_lua_check_options(L, 3, "addPhase", keys);
    const char *before = lua_pushstring(L, rlua_name_option(L, 3, "before"));
    const char *after = lua_pushstring(L, rlua_name_option(L, 3, "after"));
    relics_world *core = rlua_core(L, world);
    RLUA_DO(world->state, L, relics_phase_add(core, name, before, after));
    return 0;
}

/* world:epoch() -> integer */
static int world_epoch(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)relics_world_epoch(rlua_check_world(L, 1)->core));
    return 1;
}

/* world:alpha() -> number */
static int world_alpha(lua_State *L) {
    lua_pushnumber(L, relics_world_alpha(rlua_check_world(L, 1)->core));
    return 1;
}

static int set_paused(lua_State *L, bool paused) {
    const rlua_world *world = rlua_check_world(L, 1);
    const char *group = rlua_check_name(L, 2);
    RLUA_DO(world->state, L, relics_group_pause(world->core, group, paused));
    return 0;
}

/* world:pause(group), world:resume(group) */
static int world_pause(lua_State *L) {
    return set_paused(L, true);
}

static int world_resume(lua_State *L) {
    return set_paused(L, false);
}

/* world:paused(group) -> boolean */
static int world_paused(lua_State *L) {
    const relics_world *core = rlua_check_world(L, 1)->core;
    lua_pushboolean(L, relics_group_paused(core, rlua_check_name(L, 2)));
    return 1;
}

/* world:quit([code]) */
static int world_quit(lua_State *L) {
    relics_world *core = rlua_check_world(L, 1)->core;
    lua_Integer code = lua_isnoneornil(L, 2) ? 0 : rlua_check_integer(L, 2);
    if (code < INT32_MIN || code > INT32_MAX) {
        rlua_wrong_argument(L, 2, "an exit code");
    }
    relics_world_quit(core, (int)code);
    return 0;
}

/* world:quitting() -> code or nil */
static int world_quitting(lua_State *L) {
    const relics_world *core = ((const rlua_world *)rlua_check(L, 1, RLUA_WORLD))->core;
    int code;
    if (core && relics_world_quitting(core, &code)) {
        lua_pushinteger(L, code);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

/* A post-tick callback: a userdata whose user value is the function. The world keeps it alive
 * through `anchor` until the core releases the callback. */
typedef struct post_tick {
    rlua_world *world;
    relics_any anchor;
} post_tick;

static void call_post_tick(lua_State *L, void *argument) {
    const post_tick *callback = argument;
    rlua_push_held(L, callback->world, callback->anchor);
    lua_getiuservalue(L, 1, 1);
    rlua_push_from(L, callback->world->ref_stack, RLUA_WORLD_SELF);
    lua_call(L, 1, 0);
}

static relics_status run_post_tick(void *context, relics_world *core) {
    (void)core;
    return rlua_callback(((post_tick *)context)->world->state, call_post_tick, context, true);
}

static void release_post_tick(void *context) {
    const post_tick *callback = context;
    if (callback->world->core) {
        rl_any_release(callback->world->core, callback->anchor);
    }
}

/* Makes a callback of the function at index 2. */
static post_tick *hold_post_tick(lua_State *L, rlua_world *world) {
    rlua_check_function(L, 2);
    post_tick *callback = lua_newuserdatauv(L, sizeof *callback, 1);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, 1);
    rlua_core(L, world); /* A finalizer may have closed the world. */
    *callback = (post_tick){world, rlua_hold(L, world, -1)};
    return callback;
}

/* world:afterTick(fn) */
static int world_after_tick(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    post_tick *callback = hold_post_tick(L, world);
    relics_status status;
    RLUA_CALL(status, world->state, L,
              relics_world_after_tick(world->core, run_post_tick, callback, release_post_tick));
    if (status != RELICS_OK) {
        release_post_tick(callback);
        rlua_raise(L, status);
    }
    return 0;
}

/* The error that ended a tick, on its way to the function of native.onFailedTick(). */
typedef struct failed_tick {
    const post_tick *callback;
    const char *message;
} failed_tick;

static void call_failed_tick(lua_State *L, void *argument) {
    const failed_tick *failed = argument;
    rlua_push_held(L, failed->callback->world, failed->callback->anchor);
    lua_getiuservalue(L, 1, 1);
    lua_pushstring(L, failed->message);
    lua_call(L, 1, 0);
}

/* The caller of the tick gets the tick's own error, even if this function raises another. */
static void run_failed_tick(void *context, const char *message) {
    failed_tick failed = {context, message};
    (void)rlua_callback(failed.callback->world->state, call_failed_tick, &failed, true);
}

static void replace_failed_tick(relics_world *core, post_tick *callback) {
    post_tick *previous = rl_on_failed_tick(core, callback ? run_failed_tick : NULL, callback);
    if (previous) {
        release_post_tick(previous);
    }
}

/* native.onFailedTick(world, fn) calls `fn(message)` after each tick that ends in an error. It
 * replaces the world's previous function. */
static int native_on_failed_tick(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    post_tick *callback = hold_post_tick(L, world);
    replace_failed_tick(world->core, callback);
    return 0;
}

/* The error of a system or an observer, on its way to the world:onError() handler. */
typedef struct error_report {
    const rlua_world *world;
    relics_status status;
    const char *message, *name;
} error_report;

static void call_error_handler(lua_State *L, void *argument) {
    const error_report *error = argument;
    rlua_push_from(L, error->world->ref_stack, RLUA_WORLD_ON_ERROR);
    if (error->status == RELICS_ERR_CALLBACK) {
        lua_pushstring(L, error->message);
    } else {
        lua_pushfstring(L, "relics[%s]: %s", relics_status_code(error->status), error->message);
    }
    lua_pushstring(L, error->name);
    lua_call(L, 2, 0);
}

static relics_status handle_error(void *context, relics_status status, const char *message,
                                  const char *name) {
    error_report error = {context, status, message, name};
    return rlua_callback(error.world->state, call_error_handler, &error, true);
}

/* world:onError(fn or nil) */
static int world_on_error(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_settop(L, 2);
    if (!lua_isnil(L, 2)) {
        rlua_check_function(L, 2);
    }
    relics_world_on_error(world->core, lua_isnil(L, 2) ? NULL : handle_error, world);
    lua_xmove(L, world->ref_stack, 1);
    lua_replace(world->ref_stack, RLUA_WORLD_ON_ERROR);
    return 0;
}

void rlua_ticks_unregister(relics_world *core) {
    rl_post_tick_cancel(core, run_post_tick);
    replace_failed_tick(core, NULL);
    if (core->on_error == handle_error) {
        relics_world_on_error(core, NULL, NULL);
    }
}

void rlua_open_ticks(lua_State *L, rlua_state *state) {
    static const luaL_Reg world_methods[] = {
        {"tick", world_tick},
        {"runPhase", world_run_phase},
        {"addPhase", world_add_phase},
        {"epoch", world_epoch},
        {"alpha", world_alpha},
        {"pause", world_pause},
        {"resume", world_resume},
        {"paused", world_paused},
        {"quit", world_quit},
        {"afterTick", world_after_tick},
        {"onError", world_on_error},
        {"quitting", world_quitting},
        {NULL, NULL},
    };
    static const luaL_Reg native[] = {{"onFailedTick", native_on_failed_tick}, {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
