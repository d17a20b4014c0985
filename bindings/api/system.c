/* The system class, and the callbacks through which the core's schedule runs a system written in
 * Lua. compiler/driver runs its `each` function.
 *
 * The world keeps a Lua system's userdata alive until the core releases the system. A host's system
 * gets a new userdata whenever a script asks for it, and that userdata finds the system by name. */
#include "bindings/api/api.h"

/* The user values of a system. */
enum {
    SYSTEM_WORLD = 1,
    SYSTEM_NAME,
    SYSTEM_QUERY,
    SYSTEM_EACH,
    SYSTEM_RUN,
    SYSTEM_WHEN,
    SYSTEM_REPORT,
    SYSTEM_VALUES = SYSTEM_REPORT
};

/* A system's userdata. */
typedef struct rlua_system {
    uint64_t tag;
    rlua_world *world;
    relics_system *core;     /* NULL once it is removed, and always for a host's system. */
    relics_any anchor;       /* The world's reference to this userdata. */
    const rlua_query *query; /* NULL if it has none. */
    bool has_each, has_run;
    bool host_owned;     /* The host added it, in C. */
    bool each_has_run;   /* Its `each` has been tried once, so `report` says how it would run. */
    rlua_report *report; /* What it has run. A user value keeps it. */
} rlua_system;

/* The argument of a protected call of one of a system's functions. */
typedef struct system_call {
    rlua_system *system;
    double dt;
    bool runs; /* The result of `when`. */
} system_call;

/* Pushes the system, and then the values that rlua_run_steady() asks for. */
static void push_steady(lua_State *L, void *argument) {
    const system_call *call = argument;
    rlua_push_held(L, call->system->world, call->system->anchor);
    lua_getiuservalue(L, -1, SYSTEM_REPORT);
    lua_getiuservalue(L, -2, SYSTEM_EACH);
    lua_pushnumber(L, call->dt);
}

/* Pushes the values that rlua_each_callback() asks for. */
static void push_each(lua_State *L, void *argument) {
    push_steady(L, argument);
    lua_getiuservalue(L, 1, SYSTEM_QUERY);
    lua_replace(L, 1);
}

static void call_run(lua_State *L, void *argument) {
    const system_call *call = argument;
    rlua_push_held(L, call->system->world, call->system->anchor);
    lua_getiuservalue(L, 1, SYSTEM_REPORT);
    lua_getiuservalue(L, 1, SYSTEM_RUN);
    lua_getiuservalue(L, 1, SYSTEM_WORLD);
    lua_pushnumber(L, call->dt);
    lua_getiuservalue(L, 1, SYSTEM_QUERY);
    rlua_call_run(L, call->system->world, 2, 3);
}

/* Whether no table matches the system's query, so that the tick need not enter Lua for `each`. */
static bool can_skip_each(const rlua_system *system, relics_world *core) {
    if (!system->each_has_run || !system->query->core) {
        return false;
    }
    if (system->report->steady && system->report->steady_plan->tables.count) {
        return false; /* A steady run is as good if the tables have all gone since. */
    }
    rl_plan *plan = system->query->core->plan;
    /* A save records when a `changed` query last ran, so such a query is never skipped. */
    return !plan->has_changed && rl_plan_refresh(core, plan) == RELICS_OK && !plan->driving_term &&
           !plan->tables.count;
}

static relics_status run_system(void *context, relics_world *core, double dt) {
    rlua_system *system = context;
    system_call call = {.system = system, .dt = dt};
    rlua_report *report = system->report;
    bool skips_each = system->has_each && can_skip_each(system, core);
    rlua_report_begin_run(report, skips_each);
    if (system->has_each && !skips_each &&
        !(report->steady && rlua_run_steady(report, system->query, push_steady, &call))) {
        RL_TRY(rlua_each_callback(system->world, report, push_each, &call));
        system->each_has_run = true;
    }
    return system->has_run ? rlua_reported_callback(system->world->state, report, call_run, &call)
                           : RELICS_OK;
}

static void call_when(lua_State *L, void *argument) {
    system_call *call = argument;
    rlua_push_held(L, call->system->world, call->system->anchor);
    lua_getiuservalue(L, 1, SYSTEM_WHEN);
    lua_getiuservalue(L, 1, SYSTEM_WORLD);
    lua_call(L, 1, 1);
    call->runs = lua_toboolean(L, -1);
}

static relics_status should_run(void *context, relics_world *core, bool *runs) {
    (void)core;
    system_call call = {.system = context};
    relics_status status = rlua_callback(call.system->world->state, call_when, &call, true);
    *runs = call.runs;
    return status;
}

static void release(void *context) {
    rlua_system *system = context;
    system->core = NULL;
    rl_any_release(system->world->core, system->anchor);
}

void rlua_systems_unregister(relics_world *core) {
    rl_systems_remove_all(core, run_system);
}

/* Replaces the name on top of the stack with a new system userdata of that name. */
static rlua_system *new_system(lua_State *L, rlua_world *world) {
    rlua_system *system = rlua_new(L, world->state, RLUA_SYSTEM, sizeof *system, SYSTEM_VALUES);
    system->world = world;
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SYSTEM_NAME);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_SELF);
    lua_setiuservalue(L, -2, SYSTEM_WORLD);
    system->report = rlua_new_report(L);
    lua_setiuservalue(L, -2, SYSTEM_REPORT);
    return system;
}

static void push_system(lua_State *L, rlua_world *world, const relics_system *core) {
    if (!core) {
        lua_pushnil(L);
    } else if (core->desc.run == run_system) {
        rlua_push_held(L, world, ((const rlua_system *)core->desc.context)->anchor);
    } else {
        lua_pushstring(L, relics_system_name(core));
        new_system(L, world)->host_owned = true;
    }
}

/* Copies a function from the spec, at stack index 3, to a user value of the system, at 4. Returns
 * whether the spec has that function. */
static bool copy_function(lua_State *L, const char *key, int user_value) {
    bool given = rlua_option(L, 3, key, LUA_TFUNCTION);
    lua_setiuservalue(L, 4, user_value);
    return given;
}

/* Reads the options that say what the system runs: `query`, `each`, `run` and `compile`. */
static void read_body(lua_State *L, rlua_system *system) {
    static const char *const modes[] = {"auto", "never", "scalar", "require", NULL};
    system->report->compile = (rlua_compile_mode)rlua_choice_option(L, 3, "compile", modes);
    system->has_each = copy_function(L, "each", SYSTEM_EACH);
    system->has_run = copy_function(L, "run", SYSTEM_RUN);
    if (rlua_option(L, 3, "query", LUA_TNONE)) {
        system->query = rlua_test(L, -1, RLUA_QUERY);
        if (!system->query || system->query->world != system->world) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "option 'query' must be a query of this world, got %s",
                       rlua_describe(L, -1));
        }
    }
    lua_setiuservalue(L, 4, SYSTEM_QUERY);
    if (system->has_each ? !system->query : !system->has_run) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "system '%s' needs `run`, or `query` and `each`",
                   lua_tostring(L, 2));
    }
}

static int add_system(lua_State *L, rlua_world *world) {
    static const char *const keys[] = {"query",   "each",    "run",      "phase", "after",
                                       "before",  "every",   "interval", "when",  "group",
                                       "enabled", "compile", NULL};
    lua_settop(L, 3);
    relics_lua_check_options(L, 3, "a system", keys);
    lua_pushvalue(L, 2);
    rlua_system *system = new_system(L, world);
    read_body(L, system);
    relics_system_desc desc = {
        .name = lua_tostring(L, 2), .run = run_system, .context = system, .release = release};
    desc.when = copy_function(L, "when", SYSTEM_WHEN) ? should_run : NULL;
    desc.every = (uint32_t)rlua_integer_option(L, 3, "every", 1, UINT32_MAX, 0);
    desc.interval = rlua_seconds_option(L, 3, "interval");
    desc.disabled = !rlua_flag_option(L, 3, "enabled", true);
    desc.after = rlua_names_option(L, 3, "after");
    desc.before = rlua_names_option(L, 3, "before");
    desc.phase = lua_pushstring(L, rlua_name_option(L, 3, "phase"));
    desc.group = lua_pushstring(L, rlua_name_option(L, 3, "group"));
    relics_world *core = rlua_core(L, world);
    system->anchor = rlua_hold(L, world, 4);
    desc.query = system->query ? system->query->core : NULL;
    relics_status status;
    RLUA_CALL(status, world->state, L, relics_system_add(core, &desc, &system->core));
    if (status != RELICS_OK) {
        release(system);
        rlua_raise(L, status);
    }
    lua_settop(L, 4);
    return 1;
}

/* world:system(name, [spec]) -> system, or nil if there is none to look up */
static int world_system(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const char *name = rlua_check_name(L, 2);
    if (!lua_isnoneornil(L, 3)) {
        return add_system(L, world);
    }
    push_system(L, world, relics_system_find(world->core, name));
    return 1;
}

/* world:systems() -> systems, in running order */
static int world_systems(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_newtable(L);
    for (size_t i = 0; relics_system_at(rlua_core(L, world), i); i++) {
        push_system(L, world, relics_system_at(world->core, i));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* Pushes the name, the system or the other phase (`which` is 0 to 2) that the search finds next, or
 * nil. Pushing can run a finalizer that changes the schedule, so each string is found afresh. */
static const char *push_found(lua_State *L, rlua_world *world, rl_unmatched search, int which) {
    bool found = rl_next_unmatched(rlua_core(L, world), &search);
    const relics_string *names[] = {search.name, search.system, search.other_phase};
    return lua_pushstring(L, found && names[which] ? names[which]->text : NULL);
}

/* Pushes the entry of world:unmatchedNames() for the name that the search is about to find. */
static void push_unmatched(lua_State *L, rlua_world *world, rl_unmatched search) {
    static const char *const kinds[RL_NAMINGS] = {"after", "before", "pause", "only", "except"};
    const char *kind = kinds[search.naming];
    lua_createtable(L, 0, 4);
    int entry = lua_gettop(L);
    const char *name = push_found(L, world, search, 0);
    const char *system = push_found(L, world, search, 1);
    const char *phase = push_found(L, world, search, 2);
    if (phase) {
        lua_pushfstring(L, "system '%s' runs %s '%s', which is in another phase, '%s'", system,
                        kind, name, phase);
    } else if (system) {
        lua_pushfstring(L, "system '%s' runs %s '%s', but there is no such system", system, kind,
                        name);
    } else if (search.naming == RL_NAMED_PAUSE) {
        lua_pushfstring(L, "group '%s' is paused, but no system is in it", name);
    } else {
        lua_pushfstring(L, "a tick's `%s` names group '%s', but no system is in it", kind, name);
    }
    lua_setfield(L, entry, "message");
    lua_pop(L, 1);
    lua_setfield(L, entry, "system");
    lua_setfield(L, entry, "name");
    lua_pushstring(L, kind);
    lua_setfield(L, entry, "kind");
}

/* world:unmatchedNames() -> list of { kind, name, system, message } */
static int world_unmatched_names(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_newtable(L);
    rl_unmatched search = {0};
    for (lua_Integer count = 1; rl_next_unmatched(rlua_core(L, world), &search); count++) {
        rl_unmatched before = search;
        before.at--;
        push_unmatched(L, world, before);
        lua_rawseti(L, -2, count);
    }
    return 1;
}

/* system:name() -> string */
static int system_name(lua_State *L) {
    rlua_check(L, 1, RLUA_SYSTEM);
    lua_getiuservalue(L, 1, SYSTEM_NAME);
    return 1;
}

/* The core's system for argument 1; NULL once it has been removed or replaced. */
static relics_system *check_core(lua_State *L) {
    const rlua_system *system = rlua_check(L, 1, RLUA_SYSTEM);
    const relics_world *core = rlua_core(L, system->world);
    if (!system->host_owned) {
        return system->core;
    }
    system_name(L);
    return relics_system_find(core, lua_tostring(L, -1));
}

/* system:phase(), system:group() -> string, or nil once it is removed */
static int system_phase(lua_State *L) {
    const relics_system *core = check_core(L);
    lua_pushstring(L, core ? relics_system_phase(core) : NULL);
    return 1;
}

static int system_group(lua_State *L) {
    const relics_system *core = check_core(L);
    lua_pushstring(L, core ? relics_system_group(core) : NULL);
    return 1;
}

static int set_enabled(lua_State *L, bool enabled) {
    relics_system *core = check_core(L);
    if (core) {
        relics_system_enable(core, enabled);
    }
    return 0;
}

/* system:enable(), system:disable() */
static int system_enable(lua_State *L) {
    return set_enabled(L, true);
}

static int system_disable(lua_State *L) {
    return set_enabled(L, false);
}

/* system:enabled() -> boolean */
static int system_enabled(lua_State *L) {
    const relics_system *core = check_core(L);
    lua_pushboolean(L, core && relics_system_enabled(core));
    return 1;
}

/* system:remove() */
static int system_remove(lua_State *L) {
    relics_system_remove(check_core(L));
    return 0;
}

/* system:stats() -> table */
static int system_stats(lua_State *L) {
    const relics_system *core = check_core(L);
    const rlua_system *system = lua_touserdata(L, 1);
    relics_system_stats times = core ? relics_system_get_stats(core) : (relics_system_stats){0};
    lua_createtable(L, 0, 15);
    rlua_set_report_fields(L, system->report);
    rlua_set_integer(L, "runs", times.runs);
    if (system->host_owned) {
        lua_pushliteral(L, "compiled");
        lua_setfield(L, -2, "mode");
        rlua_set_integer(L, "compiledRuns", times.runs);
    }
    lua_pushnumber(L, times.seconds);
    lua_setfield(L, -2, "seconds");
    lua_pushnumber(L, times.total_seconds);
    lua_setfield(L, -2, "totalSeconds");
    return 1;
}

/* native.describeSystem(system) -> the error of its last run or nil, and for a Lua system the file
 * and the line of its function */
static int native_describe_system(lua_State *L) {
    const relics_system *core = check_core(L);
    const rlua_system *system = lua_touserdata(L, 1);
    lua_pushstring(L, core && core->failure ? core->failure->text : NULL);
    if (system->host_owned) {
        return 1;
    }
    lua_Debug info;
    lua_getiuservalue(L, 1, system->has_each ? SYSTEM_EACH : SYSTEM_RUN);
    lua_getinfo(L, ">S", &info);
    lua_pushstring(L, *info.source == '@' ? info.source + 1 : info.short_src);
    lua_pushinteger(L, info.linedefined);
    return 3;
}

static int system_tostring(lua_State *L) {
    system_name(L);
    lua_pushfstring(L, "system '%s'", lua_tostring(L, -1));
    return 1;
}

void rlua_open_systems(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", system_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"name", system_name},     {"phase", system_phase},     {"group", system_group},
        {"enable", system_enable}, {"disable", system_disable}, {"enabled", system_enabled},
        {"remove", system_remove}, {"stats", system_stats},     {NULL, NULL},
    };
    static const luaL_Reg world_methods[] = {{"system", world_system},
                                             {"systems", world_systems},
                                             {"unmatchedNames", world_unmatched_names},
                                             {NULL, NULL}};
    static const luaL_Reg native[] = {{"describeSystem", native_describe_system}, {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_define_class(L, state, RLUA_SYSTEM, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
