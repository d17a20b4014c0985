/* Opens relics.scripts.core, and has its small functions: running a script under the state's
 * limits, and the few changes to a world that only a reload may make. */
#include "bindings/reload/reload.h"

#include "bindings/api/api.h"

enum {
    MAX_FRAMES = 12,    /* How many lines of scripts a traceback lists. */
    MAX_LEVELS = 64,    /* How many levels of the call stack are searched for them. */
    GARBAGE_SHARE = 256 /* A copy below this part of the memory limit needs no collection. */
};

static int scripts_call(lua_State *L);

static bool has_line_number(const char *message) {
    for (const char *colon = strchr(message, ':'); colon; colon = strchr(colon + 1, ':')) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && colon[digits + 1] == ':') {
            return true;
        }
    }
    return false;
}

/* The message handler of call(). It puts a script's file and line before a message that has none,
 * and appends the lines of the scripts that led to the error. A message that already has a
 * traceback is left alone. */
static int add_traceback(lua_State *L) {
    const char *message = luaL_tolstring(L, 1, NULL);
    /* Lua puts the caller's line in front. Drop it if it is a line of a built-in module. */
    if (strncmp(message, "[relics] ", strlen("[relics] ")) == 0 && strstr(message, ": ")) {
        message = lua_pushstring(L, strstr(message, ": ") + 2);
        lua_replace(L, 2);
    } else if (strstr(message, "\n\tfrom ") || strstr(message, "\nstack traceback:")) {
        return 1;
    }
    lua_Debug frame;
    for (int level = 1, found = 0;
         level < MAX_LEVELS && found < MAX_FRAMES && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Slf", &frame);
        bool outermost = lua_tocfunction(L, -1) == scripts_call;
        lua_pop(L, 1);
        if (outermost) {
            break;
        }
        if (!rlua_is_script(&frame) || frame.currentline <= 0) {
            continue;
        }
        const char *line = lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
        if (!found && !has_line_number(message)) {
            message = lua_pushfstring(L, "%s: %s", line, message);
        } else if (found || strncmp(message, line, strlen(line)) != 0) {
            message = lua_pushfstring(L, "%s\n\tfrom %s", message, line);
        } else {
            lua_pushvalue(L, -2);
        }
        lua_replace(L, 2);
        lua_settop(L, 2);
        found++;
    }
    return 1;
}

/* call(fn, ...) -> true | false, message. Unlike pcall it lets nothing yield, and it applies the
 * state's limits. */
static int scripts_call(lua_State *L) {
    luaL_checkany(L, 1);
    lua_pushcfunction(L, add_traceback);
    lua_insert(L, 1);
    bool ok = rlua_pcall_limited(L, lua_gettop(L) - 2, 0, 1, true) == LUA_OK;
    lua_pushboolean(L, ok);
    lua_replace(L, 1);
    return lua_gettop(L);
}

/* unlimited(isFree, fn, ...) -> the results of fn, which the state's limits do not interrupt.
 * Afterwards its time and memory count as the caller's, unless `isFree` is true. Then the memory
 * that it keeps is added to the reserve of a host's load, so the caller must hold on to that. */
static int scripts_unlimited(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L), none = {0};
    limits = limits ? limits : &none;
    size_t before = limits->bytes;
    bool is_free = lua_toboolean(L, 1), was_timed = limits->bypass_is_timed;
    luaL_checkany(L, 2);
    limits->bypass_is_timed = rlua_is_bypassed(limits) ? was_timed : !is_free;
    int result = rlua_pcall_limited(L, lua_gettop(L) - 2, LUA_MULTRET, 0, false);
    limits->bypass_is_timed = was_timed;
    if (result != LUA_OK) {
        return lua_error(L);
    }
    if (is_free && limits->host_limit) {
        if (limits->bytes > before + limits->memory_limit / GARBAGE_SHARE) {
            lua_gc(L, LUA_GCCOLLECT); /* A script could fill the room that garbage had made. */
        }
        limits->host_limit += limits->bytes - RLUA_MIN(before, limits->bytes);
        limits->was_full |= limits->bytes > limits->memory_limit; /* It is collected afterwards. */
    }
    return lua_gettop(L) - 1;
}

/* callerFile() -> the path of the innermost script or module that is running, if it is a file */
static int scripts_caller_file(lua_State *L) {
    lua_Debug frame;
    lua_pushstring(L,
                   rlua_find_script(L, &frame) && *frame.source == '@' ? frame.source + 1 : NULL);
    return 1;
}

static int return_all(lua_State *L, int status, lua_KContext context) {
    (void)status;
    (void)context;
    return lua_gettop(L);
}

/* forward(fn, ...) -> the results of fn. Because the caller of fn is then a C function, Lua puts no
 * line of a built-in module in its errors. */
static int scripts_forward(lua_State *L) {
    luaL_checkany(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

/* checkIdle(world, what) */
static int scripts_check_idle(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, rl_world_require_idle(world->core, lua_tostring(L, 2)));
    return 0;
}

/* charge(instructions) */
static int scripts_charge(lua_State *L) {
    rlua_charge(L, (uint64_t)luaL_checkinteger(L, 1));
    return 0;
}

/* deepCopy(value) -> a copy, as an entity gets of a template */
static int scripts_deep_copy(lua_State *L) {
    lua_settop(L, 1);
    rlua_deep_copy(L);
    return 1;
}

/* describe(value) -> string */
static int scripts_describe(lua_State *L) {
    rlua_describe(L, 1);
    return 1;
}

/* raiseUnknown(what, name, validNames) */
static int scripts_raise_unknown(lua_State *L) {
    rl_nearest nearest = {.wrong = luaL_checkstring(L, 2)};
    for (lua_Integer i = 1; lua_geti(L, 3, i) == LUA_TSTRING; i++) {
        rl_nearest_offer(&nearest, lua_tostring(L, -1));
        lua_pop(L, 1);
    }
    rlua_raise(L, rl_fail_unknown(rlua_state_of(L)->registry, RELICS_ERR_UNKNOWN_NAME,
                                  luaL_checkstring(L, 1), NULL, &nearest));
}

/* indexes(world) -> the Lua table in which the world keeps its indexes by name, not a copy */
static int scripts_indexes(lua_State *L) {
    rlua_push_from(L, rlua_check_world(L, 1)->ref_stack, RLUA_WORLD_INDEXES);
    return 1;
}

/* mute(observer, muted) */
static int scripts_mute(lua_State *L) {
    relics_observer *observer = rlua_check_observer(L, 1);
    if (observer) {
        rl_observer_mute(observer, lua_toboolean(L, 2));
    }
    return 0;
}

/* removePrefab(world, name) */
static int scripts_remove_prefab(lua_State *L) {
    relics_prefab_remove(rlua_check_world(L, 1)->core, rlua_check_name(L, 2));
    return 0;
}

/* removePhase(world, name) -> whether the phase is gone. A phase that has systems stays. */
static int scripts_remove_phase(lua_State *L) {
    relics_world *core = rlua_check_world(L, 1)->core;
    lua_pushboolean(L, relics_phase_remove(core, rlua_check_name(L, 2)) != RELICS_ERR_CONFLICT);
    return 1;
}

int rlua_open_scripts(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"call", scripts_call},
        {"unlimited", scripts_unlimited},
        {"charge", scripts_charge},
        {"callerFile", scripts_caller_file},
        {"forward", scripts_forward},
        {"checkIdle", scripts_check_idle},
        {"deepCopy", scripts_deep_copy},
        {"describe", scripts_describe},
        {"raiseUnknown", scripts_raise_unknown},
        {"indexes", scripts_indexes},
        {"mute", scripts_mute},
        {"removePrefab", scripts_remove_prefab},
        {"removePhase", scripts_remove_phase},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    luaL_setfuncs(L, rlua_checkpoint_functions, 0);
    luaL_setfuncs(L, rlua_copy_functions, 0);
    luaL_setfuncs(L, rlua_redirection_functions, 0);
    luaL_setfuncs(L, rlua_detachment_functions, 0);
    luaL_setfuncs(L, rlua_redeclaration_functions, 0);
    return 1;
}
