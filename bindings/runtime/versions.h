/* The differences between the C APIs of Lua 5.4 and 5.5. Those of their bytecode and their structs
 * are in bindings/compiler/bytecode. */
#ifndef RLUA_RUNTIME_VERSIONS_H
#define RLUA_RUNTIME_VERSIONS_H

#include <lauxlib.h>
#include <limits.h>
#include <stdint.h>

#if LUA_VERSION_NUM != 504 && LUA_VERSION_NUM != 505
#error "relics-lua needs Lua 5.4 or 5.5"
#endif

/* Prefer a plain `if` on this, so that every build checks the code for both versions. */
#define RLUA_LUA_55 (LUA_VERSION_NUM == 505)

/* What lua_newstate() does in Lua 5.4, which chooses the seed of its hashes by itself. */
static inline lua_State *rlua_new_lua_state(lua_Alloc alloc, void *context) {
#if RLUA_LUA_55
    return lua_newstate(alloc, context, luaL_makeseed(NULL));
#else
    return lua_newstate(alloc, context);
#endif
}

/* Closes a coroutine and its to-be-closed variables. Before Lua 5.4.6 the call had another name. */
static inline int rlua_close_thread(lua_State *thread, lua_State *from) {
#if LUA_VERSION_RELEASE_NUM >= 50406
    return lua_closethread(thread, from);
#elif LUA_VERSION_RELEASE_NUM == 50405
    return lua_resetthread(thread, from);
#else
    (void)from;
    return lua_resetthread(thread);
#endif
}

/* Has the collector do the work that allocating so many kilobytes, at least one, would cause. */
static inline void rlua_step_collector(lua_State *L, size_t kilobytes) {
#if RLUA_LUA_55
    /* A step does a fixed amount of work, however large the debt. A debt of several times Lua's
     * memory is enough for a whole cycle. */
    int step = lua_gc(L, LUA_GCPARAM, LUA_GCPSTEPSIZE, -1) / 1024 + 1;
    int64_t most = 4 * (int64_t)lua_gc(L, LUA_GCCOUNT);
    for (int64_t left = (int64_t)kilobytes < most ? (int64_t)kilobytes : most; left > 0;
         left -= step) {
        if (lua_gc(L, LUA_GCSTEP, (size_t)(left < step ? left : step) * 1024)) {
            return;
        }
    }
#else
    lua_gc(L, LUA_GCSTEP, kilobytes < INT_MAX ? (int)kilobytes : INT_MAX);
#endif
}

#endif
