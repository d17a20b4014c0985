/* The task class, and relics.wait() and relics.waitFor(). A task is a coroutine that the core
 * resumes (src/world/tasks.c). The world keeps a task's userdata alive until it releases the task.
 *
 * A script can reach the coroutine through coroutine.running(), and resume or close it. So nothing
 * here assumes that the coroutine is where it was left. */
#include "bindings/api/api.h"

/* The user values of a task. */
enum { TASK_WORLD = 1, TASK_THREAD, TASK_VALUES = TASK_THREAD };

enum {
    START_COST = 128,  /* In instructions: a short coroutine never reaches the budget's hook. */
    MAX_MESSAGE = 1500 /* The most bytes of a message that are kept in front of its traceback. */
};

struct rlua_task {
    uint64_t tag;
    rl_task core;
    rlua_world *world;
    lua_State *thread;          /* Its coroutine, which a user value keeps until it is released. */
    relics_any anchor;          /* The world's reference to this userdata. */
    const relics_notice *event; /* What it is being resumed with, or NULL. */
    bool started;               /* The coroutine has been resumed once. */
    bool waits;                 /* It has told the core what it waits for, since it was resumed. */
};

static rlua_task *task_of(rl_task *core) {
    return (rlua_task *)(void *)((char *)core - offsetof(rlua_task, core));
}

/* Closes the to-be-closed variables of a coroutine that is suspended or has failed. Returns whether
 * that leaves an error on its stack. After an error of the budget's hook nothing would count their
 * instructions, so they are not closed. */
static bool close_thread(lua_State *L, lua_State *thread) {
    if (lua_status(thread) == LUA_OK) {
        return false;
    }
    if (lua_status(thread) != LUA_YIELD && rlua_hooks_are_off(thread)) {
        return true;
    }
    return rlua_close_thread(thread, L) != LUA_OK;
}

/* Raises the error on top of a coroutine's stack, with that coroutine's traceback. A memory error
 * must stay as it is, or Lua would no longer take it for one. */
static void raise_failure(lua_State *L, lua_State *thread) {
    if (lua_status(thread) == LUA_ERRMEM) {
        close_thread(L, thread);
        lua_xmove(thread, L, 1);
        lua_error(L);
    }
    luaL_traceback(L, thread, NULL, 0);
    const char *traceback = lua_tostring(L, -1);
    if (!close_thread(L, thread) && !lua_gettop(thread)) {
        lua_pushliteral(L, "the task's coroutine is dead");
    } else {
        lua_xmove(thread, L, 1);
    }
    size_t length;
    const char *message = luaL_tolstring(L, -1, &length);
    if (!strstr(message, "\nstack traceback:")) {
        lua_pushlstring(L, message, RLUA_MIN(length, MAX_MESSAGE));
        lua_pushfstring(L, "%s\n%s", lua_tostring(L, -1), traceback);
    }
    lua_error(L);
}

/* Resumes the coroutine with the `count` values on top of the stack. */
static void resume_thread(lua_State *L, rlua_task *task, int count) {
    rlua_state *state = task->world->state;
    rlua_task *outer = state->task;
    lua_xmove(L, task->thread, count);
    task->started = true;
    task->waits = false;
    state->task = task;
    int status = lua_resume(task->thread, L, count, &count);
    state->task = outer;
    if (status != LUA_OK && status != LUA_YIELD) {
        raise_failure(L, task->thread);
    }
    lua_pop(task->thread, count);
    task->core.done |= status == LUA_OK;
    if (!task->core.done && !task->waits) {
        rl_task_wait(&task->core, 0); /* It has called coroutine.yield() itself. */
    }
}

static void step(lua_State *L, void *argument) {
    rlua_task *task = argument;
    rlua_push_held(L, task->world, task->anchor);
    if (task->event) {
        rlua_push_event(L, task->world, task->event);
    }
    task->core.done |= task->started && lua_status(task->thread) != LUA_YIELD;
    if (!task->core.done) {
        resume_thread(L, task, task->event != NULL);
    }
    if (task->core.done && lua_status(task->thread) == LUA_YIELD && close_thread(L, task->thread)) {
        lua_xmove(task->thread, L, 1);
        lua_error(L);
    }
}

static relics_status resume(rl_task *core, const relics_notice *event) {
    rlua_task *task = task_of(core);
    task->event = event;
    return rlua_callback(task->world->state, step, task, true);
}

/* A script may keep the userdata, which must not keep all that the coroutine refers to. */
static void release(rl_task *core) {
    rlua_task *task = task_of(core);
    lua_State *ref_stack = task->world->ref_stack;
    lua_rawgeti(ref_stack, RLUA_WORLD_HELD, task->anchor & RL_ANY_INDEX);
    lua_pushnil(ref_stack);
    lua_setiuservalue(ref_stack, -2, TASK_THREAD);
    lua_pop(ref_stack, 1);
    rl_any_release(task->world->core, task->anchor);
}

/* Offers the task on top of the stack to the script that is loading, if the world has scripts. */
static void offer_to_script(lua_State *L, const rlua_world *world) {
    int task = lua_gettop(L);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_PRIVATE);
    if (lua_getfield(L, -1, "adoptTask") == LUA_TFUNCTION) {
        lua_pushvalue(L, task);
        lua_call(L, 1, 0);
    }
    lua_settop(L, task);
}

/* world:start(fn, [owner]) -> task */
static int world_start(lua_State *L) {
    static const rl_task_hooks hooks = {resume, release};
    rlua_world *world = rlua_check_world(L, 1);
    rlua_check_function(L, 2);
    lua_settop(L, 3);
    rlua_charge(L, START_COST);
    lua_Debug function;
    lua_pushvalue(L, 2);
    lua_getinfo(L, ">S", &function);
    const char *name = lua_pushfstring(L, "%s:%d", function.short_src, function.linedefined);
    rlua_task *task = rlua_new(L, world->state, RLUA_TASK, sizeof *task, TASK_VALUES);
    task->world = world;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, TASK_WORLD);
    task->thread = lua_newthread(L);
    lua_setiuservalue(L, -2, TASK_THREAD);
    lua_pushvalue(L, 2);
    lua_xmove(L, task->thread, 1);
    offer_to_script(L, world);
    relics_world *core = rlua_core(L, world);
    relics_entity owner = rlua_owner_id(L, 3, world);
    task->anchor = rlua_hold(L, world, -1);
    RLUA_DO(world->state, L, rl_task_start(core, &task->core, &hooks, name, owner));
    return 1;
}

/* Returns the task whose coroutine `L` is, or NULL unless the world is running it. */
static rlua_task *running_task(lua_State *L) {
    rlua_task *task = rlua_state_of(L)->task;
    return task && task->thread == L ? task : NULL;
}

/* Returns running_task(), and raises unless there is one and it can yield. */
static rlua_task *check_in_task(lua_State *L, const char *function) {
    rlua_task *task = running_task(L);
    if (!task) {
        rlua_error(L, RELICS_ERR_CONFLICT,
                   "relics.%s was called outside a task; start one with world:start", function);
    }
    if (!lua_isyieldable(L)) {
        rlua_error(L, RELICS_ERR_CONFLICT,
                   "relics.%s cannot suspend a task from inside a callback, such as query:each, "
                   "world:defer or an observer",
                   function);
    }
    return task;
}

/* Only the world can end a wait, so a script that resumes the coroutine leaves it waiting. */
static int end_wait(lua_State *L, int status, lua_KContext context) {
    (void)status;
    lua_settop(L, 0);
    return running_task(L) ? 0 : lua_yieldk(L, 0, context, end_wait);
}

/* relics.wait([seconds]) */
static int wait_seconds(lua_State *L) {
    double seconds = lua_isnoneornil(L, 1) ? 0 : rlua_check_number(L, 1);
    rlua_task *task = check_in_task(L, "wait");
    rlua_ok(L, rl_check_wait(task->world->core, seconds, 0));
    rl_task_wait(&task->core, seconds);
    task->waits = true;
    return lua_yieldk(L, 0, 0, end_wait);
}

/* The stack of a relics.waitFor(), which is resumed with an event. */
enum { AWAITED = 1, TEST, EVENT };

static bool passes_test(lua_State *L) {
    if (lua_isnil(L, TEST)) {
        return true;
    }
    lua_pushvalue(L, TEST);
    lua_pushvalue(L, EVENT);
    lua_call(L, 1, 1);
    bool passes = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return passes;
}

/* Returns the event that the world has resumed the task with, if it passes; otherwise waits. */
static int await_event(lua_State *L, int status, lua_KContext context) {
    rlua_task *task = running_task(L);
    if (task && status == LUA_YIELD && passes_test(L)) {
        return 1;
    }
    if (task) {
        if (!rl_task_wait_for(&task->core, ((rlua_type *)lua_touserdata(L, AWAITED))->core)) {
            rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
        }
        task->waits = true;
    }
    lua_settop(L, TEST);
    return lua_yieldk(L, 0, context, await_event);
}

/* relics.waitFor(E, [test]) -> event */
static int wait_for_event(lua_State *L) {
    const rlua_type *type = rlua_test(L, AWAITED, RLUA_TYPE);
    if (!type || !type->core || type->core->role != RELICS_EVENT) {
        rlua_wrong_argument(L, AWAITED, "a type of event");
    }
    lua_settop(L, TEST);
    if (!lua_isnil(L, TEST)) {
        rlua_check_function(L, TEST);
    }
    check_in_task(L, "waitFor");
    return await_event(L, LUA_OK, 0);
}

/* task:cancel() */
static int task_cancel(lua_State *L) {
    rlua_task *task = rlua_check(L, 1, RLUA_TASK);
    RLUA_DO(task->world->state, L, rl_task_cancel(&task->core));
    return 0;
}

/* task:done() -> boolean */
static int task_done(lua_State *L) {
    lua_pushboolean(L, rl_task_is_done(&((const rlua_task *)rlua_check(L, 1, RLUA_TASK))->core));
    return 1;
}

static int task_tostring(lua_State *L) {
    const rl_task *task = &((const rlua_task *)rlua_check(L, 1, RLUA_TASK))->core;
    lua_pushfstring(L, "task (%s)", rl_task_is_done(task) ? "done" : task->name->text);
    return 1;
}

/* native.muteTask(task, muted) */
static int native_mute(lua_State *L) {
    ((rlua_task *)rlua_check(L, 1, RLUA_TASK))->core.muted = lua_toboolean(L, 2);
    return 0;
}

/* native.abandonTask(task) */
static int native_abandon(lua_State *L) {
    rl_task_abandon(&((rlua_task *)rlua_check(L, 1, RLUA_TASK))->core);
    return 0;
}

void rlua_open_tasks(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", task_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"cancel", task_cancel}, {"done", task_done}, {NULL, NULL}};
    static const luaL_Reg world_methods[] = {{"start", world_start}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"wait", wait_seconds}, {"waitFor", wait_for_event}, {NULL, NULL}};
    static const luaL_Reg native[] = {
        {"muteTask", native_mute}, {"abandonTask", native_abandon}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_TASK, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
}
