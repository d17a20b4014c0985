/* Protected calls and guards: the two ways in which C code survives a Lua error, which is a
 * longjmp. No error may unwind through the core, so a callback runs under lua_pcall and its error
 * is raised again after the core has returned. A guard is a userdata whose finalizer frees a C
 * resource if an error skips the normal clean-up. */
#include "bindings/runtime/world.h"

#include <string.h>

enum {
    /* Each coroutine has its own count of C calls, so callbacks need a limit of their own. */
    MAX_CALLBACKS = 64,
    MAX_MESSAGE = 1500 /* The most bytes of a message that are kept in front of its traceback. */
};

typedef struct body_call {
    rlua_body body;
    void *argument;
} body_call;

static int run_body(lua_State *L) {
    const body_call *call = lua_touserdata(L, -1);
    lua_pop(L, 1);
    call->body(L, call->argument);
    return lua_gettop(L);
}

static bool was_traced(lua_State *L, const rlua_state *state) {
    rlua_push_from(L, state->ref_stack, RLUA_STATE_TRACED);
    bool same = state->has_traceback && lua_rawequal(L, 1, -1);
    lua_pop(L, 1);
    return same;
}

static void pop_to_ref_stack(lua_State *L, const rlua_state *state, int index) {
    lua_xmove(L, state->ref_stack, 1);
    lua_replace(state->ref_stack, index);
}

/* A message handler that leaves the error as it is, but records its traceback for an enclosing
 * system or observer to report. An error that is raised again keeps its first traceback. */
static int record_traceback(lua_State *L) {
    rlua_state *state = rlua_state_find(L);
    if (state->callback_depth && !was_traced(L, state)) {
        luaL_traceback(L, L, NULL, 1);
        pop_to_ref_stack(L, state, RLUA_STATE_TRACEBACK);
        lua_pushvalue(L, 1);
        pop_to_ref_stack(L, state, RLUA_STATE_TRACED);
        state->has_traceback = true;
    }
    return 1;
}

/* A message handler that turns the error into text with a traceback, unless it already has one. */
static int add_traceback(lua_State *L) {
    record_traceback(L);
    const rlua_state *state = rlua_state_find(L);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_TRACEBACK);
    size_t length;
    const char *message = luaL_tolstring(L, 1, &length);
    if (strstr(message, "\nstack traceback:")) {
        return 1;
    }
    lua_pushlstring(L, message, length < MAX_MESSAGE ? length : MAX_MESSAGE);
    lua_pushfstring(L, "%s\n%s", lua_tostring(L, -1), lua_tostring(L, 2));
    return 1;
}

/* Calls the body with the top `count` values. The handler stays on the stack, below the results. */
static int call_with_handler(lua_State *L, lua_CFunction handler, body_call *call, int count) {
    int base = lua_gettop(L) - count + 1;
    lua_pushcfunction(L, handler);
    lua_pushcfunction(L, run_body);
    if (count) {
        lua_rotate(L, base, 2);
    }
    lua_pushlightuserdata(L, call);
    return lua_pcall(L, count + 1, LUA_MULTRET, base);
}

int rlua_protect(lua_State *L, rlua_body body, void *argument, int count) {
    if (!lua_checkstack(L, 4)) {
        lua_pop(L, count);
        lua_pushnil(L); /* Making a message could raise, and the caller has work to undo. */
        return LUA_ERRMEM;
    }
    int base = lua_gettop(L) - count + 1;
    int result = call_with_handler(L, record_traceback, &(body_call){body, argument}, count);
    lua_remove(L, base);
    return result;
}

relics_status rlua_callback(rlua_state *state, rlua_body body, void *argument, bool traced) {
    lua_State *L = state->current;
    relics_registry *registry = state->registry;
    if (state->callback_depth >= MAX_CALLBACKS || !lua_checkstack(L, 6)) {
        return relics_fail(registry, RELICS_ERR_LIMIT, "callbacks are nested too deeply");
    }
    int top = lua_gettop(L);
    state->has_traceback = false;
    state->outer_callbacks += !state->callback_depth++;
    relics_status status = state->limits ? rlua_begin_callback(L, state->limits) : RELICS_OK;
    if (RL_UNLIKELY(status != RELICS_OK)) {
        state->callback_depth--;
        return status;
    }
    int result = call_with_handler(L, traced ? add_traceback : record_traceback,
                                   &(body_call){body, argument}, 0);
    if (RL_UNLIKELY(state->limits)) {
        result = rlua_end_limited_call(L, state->limits, result);
    }
    state->callback_depth--;
    if (result != LUA_OK) {
        bool is_text = lua_type(L, -1) == LUA_TSTRING;
        bool overran = traced && state->limits && state->limits->exhausted;
        status = overran ? RELICS_ERR_LIMIT : RELICS_ERR_CALLBACK;
        status = result == LUA_ERRMEM ? RELICS_ERR_NO_MEMORY : status;
        relics_fail(registry, status, "%s", is_text ? lua_tostring(L, -1) : "a callback failed");
        state->has_error = !traced && result != LUA_ERRMEM;
        pop_to_ref_stack(L, state, RLUA_STATE_ERROR);
    }
    lua_settop(L, top);
    return status;
}

relics_status rlua_flush(lua_State *L, rlua_world *world) {
    relics_world *core = world->core;
    relics_status status = RELICS_OK;
    if (rlua_is_open(world) && core->binding.coroutine_loops) {
        RLUA_CALL(status, world->state, L, rl_world_ready_slow(core));
    }
    if (rlua_is_open(world)) {
        RLUA_CALL(status, world->state, L, rl_flush_after(core, status));
    }
    return status;
}

void rlua_flush_and_raise(lua_State *L, rlua_world *world, int result) {
    relics_status status = rlua_flush(L, world);
    if (result != LUA_OK) {
        lua_error(L);
    }
    rlua_ok(L, status);
}

void rlua_run_locked(lua_State *L, rlua_world *world, rlua_body body, void *argument, int count) {
    relics_world *core = rlua_core(L, world);
    rl_lock(core);
    int result = rlua_protect(L, body, argument, count);
    rl_unlock(core);
    rlua_flush_and_raise(L, world, result);
}

typedef struct guard {
    uint64_t tag;
    void (*free)(void *block);
    uint64_t block[];
} guard;

void *rlua_guard(lua_State *L, const rlua_state *state, size_t size, void (*free)(void *block)) {
    guard *created = rlua_new(L, state, RLUA_GUARD, sizeof *created + size, 0);
    created->free = free;
    return created->block;
}

void rlua_guard_end(void *block) {
    guard *owner = (guard *)(void *)((char *)block - offsetof(guard, block));
    void (*release)(void *) = owner->free;
    owner->free = NULL;
    if (release) {
        release(block);
    }
}

void *rlua_check_guard(lua_State *L, int index, void (*free)(void *block)) {
    guard *found = rlua_check(L, index, RLUA_GUARD);
    if (found->free != free) {
        rlua_wrong_class(L, index, RLUA_GUARD);
    }
    return found->block;
}

static int guard_gc(lua_State *L) {
    rlua_guard_end(((guard *)rlua_check(L, 1, RLUA_GUARD))->block);
    return 0;
}

void rlua_open_guards(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__gc", guard_gc}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_GUARD, metamethods, NULL);
}

void *rlua_new_closable(lua_State *L, const char *name, size_t size, lua_CFunction finalize) {
    void *object = memset(lua_newuserdatauv(L, size, 1), 0, size);
    /* The metatable is registered last, so that a memory error cannot leave it half filled. */
    if (luaL_getmetatable(L, name) == LUA_TNIL) {
        const luaL_Reg metamethods[] = {{"__gc", finalize}, {"__close", finalize}, {NULL, NULL}};
        lua_pop(L, 1);
        luaL_newlibtable(L, metamethods);
        luaL_setfuncs(L, metamethods, 0);
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, name);
    }
    lua_setmetatable(L, -2);
    return object;
}
