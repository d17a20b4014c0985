/* Keeps a sandbox's coroutines within its instruction budget, and otherwise as Lua's are.
 *
 * An error that the budget's hook raises leaves the hooks of a coroutine off for good if it ends
 * that coroutine. Its to-be-closed variables would then run uncounted, so such a coroutine is never
 * closed. As in meters.c, each wrapper runs the original, its first upvalue, in its own frame. */
#include "bindings/host/host.h"

enum {
    /* A new thread starts a new count, so a short coroutine would never reach the hook. Each is
     * charged this many instructions instead. */
    COROUTINE_COST = 128,
    /* Lua before 5.4.5 does not count the C calls of a close that is nested in another. */
    MAX_NESTED_CLOSES = 64
};

/* The upvalues of coroutine.wrap and of the functions that it returns. */
enum { ORIGINAL_CLOSE = 1, ORIGINAL_CREATE, ORIGINAL_RESUME, THREAD };

static int run_upvalue(lua_State *L, int upvalue) {
    return lua_tocfunction(L, lua_upvalueindex(upvalue))(L);
}

static bool has_failed(lua_State *thread) {
    return lua_status(thread) != LUA_OK && lua_status(thread) != LUA_YIELD;
}

static int coroutine_create(lua_State *L) {
    rlua_charge(L, COROUTINE_COST);
    return run_upvalue(L, 1);
}

static int coroutine_close(lua_State *L) {
    lua_State *thread = lua_tothread(L, 1);
    rlua_limits *limits = rlua_limits_of(L);
    lua_Debug frame;
    if (!thread || !limits || (lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &frame))) {
        return run_upvalue(L, ORIGINAL_CLOSE); /* It raises, for a running coroutine too. */
    }
    if (has_failed(thread) && rlua_hooks_are_off(thread)) {
        lua_pushboolean(L, false);
        lua_xmove(thread, L, 1); /* Lua leaves a copy of the error there. */
        lua_pushvalue(L, -1);
        lua_xmove(L, thread, 1);
        return 2;
    }
    if (limits->nested_closes >= MAX_NESTED_CLOSES) {
        rlua_error(L, RELICS_ERR_LIMIT, "coroutines are closing each other too deeply");
    }
    limits->nested_closes++;
    int count = run_upvalue(L, ORIGINAL_CLOSE);
    limits->nested_closes--;
    return count;
}

/* A function from coroutine.wrap. It differs from Lua's own only in using coroutine_close(). */
static int resume_wrapped(lua_State *L) {
    lua_State *thread = lua_tothread(L, lua_upvalueindex(THREAD));
    bool had_failed = has_failed(thread);
    lua_pushvalue(L, lua_upvalueindex(THREAD));
    lua_insert(L, 1);
    int count = run_upvalue(L, ORIGINAL_RESUME);
    if (lua_toboolean(L, -count)) {
        return count - 1;
    }
    int status = lua_status(thread);
    if (has_failed(thread) && !had_failed) {
        lua_settop(L, 1);
        coroutine_close(L);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
        luaL_where(L, 1);
        lua_insert(L, -2);
        lua_concat(L, 2);
    }
    return lua_error(L);
}

static int coroutine_wrap(lua_State *L) {
    run_upvalue(L, ORIGINAL_CREATE);
    rlua_charge(L, COROUTINE_COST);
    for (int upvalue = 1; upvalue < THREAD; upvalue++) {
        lua_pushvalue(L, lua_upvalueindex(upvalue));
        lua_insert(L, -2);
    }
    lua_pushcclosure(L, resume_wrapped, THREAD);
    return 1;
}

void rlua_meter_coroutines(lua_State *L) {
    static const luaL_Reg wrappers[] = {
        {"create", coroutine_create}, {"close", coroutine_close}, {NULL, NULL}};
    lua_getglobal(L, "coroutine");
    int library = lua_gettop(L);
    lua_getfield(L, library, "close");
    lua_getfield(L, library, "create");
    lua_getfield(L, library, "resume");
    lua_pushcclosure(L, coroutine_wrap, ORIGINAL_RESUME);
    lua_setfield(L, library, "wrap");
    lua_pop(L, 1);
    rlua_wrap_functions(L, "coroutine", wrappers);
}
