/* The two ways into an `each` function, query:each() and a system's callback, and the interpreted
 * loop.
 *
 * Both lock the world, so structural changes are staged and no row moves. run_loop() then offers
 * the loop to run.c, and interprets it if that declines.
 *
 * rlua_run_rows() also serves `for` loops, whose rows only Lua's own `for` can interpret. */
#include "bindings/compiler/driver/run.h"

/* The stack of a run. The owner is a system's report, or for query:each() the query again.
 * After the extra arguments come the list of predicates, the world's Lua table of handles, and a
 * cursor for each yielded term. */
enum { EACH_QUERY = 1, EACH_OWNER, EACH_FUNCTION, EACH_EXTRAS };

/* A run of an `each` function. */
typedef struct each_run {
    rlua_loop loop; /* It comes first, so a pointer to it is one to the run. */
    rlua_each_call call;
    rlua_body push; /* For a system, what pushes the values of the run; else NULL. */
    void *argument;
} each_run;

static int where_index(const rlua_each_call *call) {
    return EACH_EXTRAS + call->ctx.extras;
}

/* Puts the handles and the cursors at their stack indices. That waits for the first
 * interpreted row, because a run that stays in its kernel needs neither. */
static void create_cursors(lua_State *L, rlua_each_call *call) {
    int count = (int)call->loop->yield_count;
    rlua_push_from(L, call->loop->world->ref_stack, RLUA_WORLD_HANDLES);
    rlua_loop_push_cursors(L, call->loop, 0);
    for (int i = count; i >= 0; i--) {
        lua_replace(L, where_index(call) + 1 + i);
    }
}

/* Calls an `each` function in Lua. */
static void call_for_rows(rlua_each_call *call, uint32_t first, uint32_t end) {
    lua_State *L = call->ctx.L;
    rlua_loop *loop = call->loop;
    int extras = call->ctx.extras;
    int where = where_index(call);
    int handles = where + 1;
    int cursors = where + 2;
    int yields = (int)loop->yield_count;
    int count = 1 + yields + extras;
    if (!loop->has_cursors) {
        create_cursors(L, call);
    }
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    for (uint32_t row = first; row < end; row++) {
        if (!rlua_loop_seek(loop, row) ||
            (loop->has_predicates && !rlua_loop_passes(L, loop, where, cursors))) {
            continue;
        }
        lua_pushvalue(L, EACH_FUNCTION);
        if (call->ignores_entity && loop->yields_only_cursors) {
            lua_pushnil(L);
            for (int i = 0; i < yields; i++) {
                lua_pushvalue(L, cursors + i);
            }
        } else {
            rlua_loop_push_row(L, loop, handles, cursors);
        }
        for (int i = 0; i < extras; i++) {
            lua_pushvalue(L, EACH_EXTRAS + i);
        }
        lua_call(L, count, 0);
        call->stats.rows[RLUA_TIER_INTERPRETED]++;
        rlua_count_rows(call->site, 1);
    }
}

static uint32_t span_end(const rlua_loop *loop) {
    return loop->core.first + loop->core.count;
}

bool rlua_run_rows(rlua_each_call *call, uint32_t first, uint32_t end) {
    bool compiles = call->profile && call->compile != RLUA_COMPILE_NEVER;
    for (uint32_t stop = end; first < end; first = stop, stop = end) {
        first = compiles ? rlua_try_scalar(call, first, &stop) : first;
        end = call->reach == RLUA_ALL_SPANS ? span_end(call->loop) : end;
        if (first < stop && call->loop->driver) {
            call->loop->next = first;
            call->loop->end = stop;
            uint64_t backoff = compiles && stop == end ? call->profile->scalar_backoff : 0;
            call->interprets_until = !compiles ? UINT64_MAX
                                     : backoff ? call->loop->steps + backoff
                                               : 0;
            return false;
        }
        if (first < stop) {
            call_for_rows(call, first, stop);
        }
    }
    return true;
}

bool rlua_run_spans(rlua_each_call *call) {
    rlua_loop *loop = call->loop;
    call->reach = RLUA_ALL_SPANS;
    while (loop->next < span_end(loop) || rlua_loop_next_span(loop)) {
        loop->end = 0;
        if (!rlua_run_rows(call, loop->next, span_end(loop))) {
            loop->drive_at = call->interprets_until;
            return false;
        }
        loop->next = span_end(loop);
    }
    return true;
}

/* Pushes the function's profile, and returns it. A C function has none. */
static rlua_profile *push_profile(lua_State *L, each_run *run) {
    rlua_each_call *call = &run->call;
    rlua_report *report = run->push ? NULL : rlua_push_current_report(L, call->ctx.world->state);
    if (report && report->covers_loops) {
        call->report = report;
    }
    if (lua_iscfunction(L, EACH_FUNCTION)) {
        return NULL;
    }
    if (run->push) {
        return rlua_push_system_profile(&call->ctx, EACH_OWNER);
    }
    if (!call->report) {
        lua_pushnil(L);
    }
    rlua_push_prototype(L, EACH_FUNCTION);
    lua_insert(L, -2);
    return rlua_push_loop_profile(&call->ctx, lua_gettop(L) - 1);
}

/* An rlua_body, whose argument is the each_run. */
static void run_loop(lua_State *L, void *argument) {
    each_run *run = argument;
    rlua_each_call *call = &run->call;
    rlua_loop *loop = &run->loop;
    if (run->push) {
        run->push(L, run->argument);
    }
    rlua_loop_begin(L, loop, EACH_QUERY, true);
    luaL_checkstack(L, (int)loop->yield_count + 2 * LUA_MINSTACK, NULL);
    lua_getiuservalue(L, EACH_QUERY, RLUA_QUERY_WHERE);
    /* Reserves the stack indices that create_cursors() fills. */
    lua_settop(L, where_index(call) + 1 + (int)loop->yield_count);
    rlua_init_context(&call->ctx, L, loop, EACH_FUNCTION, call->ctx.extras);
    call->profile = push_profile(L, run);
    if (!call->profile) {
        if (call->compile == RLUA_COMPILE_REQUIRE) {
            rlua_error(L, RELICS_ERR_NOT_COMPILED, "only a Lua function can be a kernel");
        }
        snprintf(call->stats.reason, sizeof call->stats.reason, "is not written in Lua");
        rlua_time_calls(L);
    }
    rlua_runner runner;
    if (call->profile && rlua_begin_run(&runner, call)) {
        rlua_continue_run(&runner);
        rlua_finish_run(&runner);
    } else {
        rlua_run_spans(call);
    }
    if (run->push) {
        rlua_consider_steady(call, EACH_OWNER);
    }
    lua_settop(L, 0);
}

static void init_run(each_run *run, rlua_compile_mode compile, int extras) {
    run->loop = (rlua_loop){0};
    rlua_init_call(&run->call, &run->loop, compile);
    run->call.ctx.extras = extras;
    run->push = NULL;
}

relics_status rlua_each_callback(rlua_world *world, rlua_report *report, rlua_body push,
                                 void *argument) {
    each_run run;
    init_run(&run, rlua_mode_in(world, report->compile), 1);
    run.call.report = report;
    run.push = push;
    run.argument = argument;
    relics_world *core = world->core;
    rlua_report *outer = world->state->report;
    world->state->report = report;
    report->covers_loops = false;
    rl_lock(core);
    run.loop.locked = true;
    relics_status status = rlua_callback(world->state, run_loop, &run, true);
    rlua_loop_end(&run.loop, status != RELICS_OK);
    rl_unlock(core);
    world->state->report = outer;
    rlua_report_run(report, &run.call.stats);
    return status;
}

/* As run_loop(), and then reports the run. */
static void run_and_report(lua_State *L, void *argument) {
    run_loop(L, argument);
    const rlua_each_call *call = &((each_run *)argument)->call;
    rlua_report_run(call->report, &call->stats);
}

/* query:each(fn, extras...) */
static int query_each(lua_State *L) {
    rlua_world *world = rlua_check_query(L, 1)->world;
    rlua_check_function(L, 2);
    each_run run;
    init_run(&run, rlua_loop_mode(world), lua_gettop(L) - 2);
    lua_pushvalue(L, 1);
    lua_insert(L, EACH_OWNER);
    rlua_loop_run_locked(L, world, &run.loop, run_and_report, lua_gettop(L));
    return 0;
}

void rlua_open_each(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {{"each", query_each}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_QUERY, methods);
    state->loop_hooks = &rlua_for_hooks;
}
