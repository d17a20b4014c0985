/* Runs `for ... in query:iter()` as a kernel, from inside the iterator function.
 *
 * The first step finds the loop's body in the caller's bytecode, and begins a run of it as if it
 * were an `each` function. A row that needs the interpreter is returned to the `for`, and the next
 * step resumes the run. The iterator's stack is lost in between, so the run is a userdata, which
 * the loop keeps, and each step builds the stack again. */
#include "bindings/compiler/driver/run.h"

/* The stack of a step. A loaded kernel's values follow, as rlua_select_kernel() pushes them. */
enum { STEP_FUNCTION = 1, STEP_WHERE, STEP_RUN, STEP_PROFILE };

/* The user values of a run. The kernel is the one that the latest row has exited from. */
enum { RUN_PROFILE = 1, RUN_KERNEL, RUN_VALUES = RUN_KERNEL };

/* The nanoseconds of dumping closures that each row pays for. */
enum { INTERPRETED_ROW_PAYS = 2, COMPILED_ROW_PAYS = 40 };

typedef struct for_run {
    rlua_each_call call;
    rlua_runner runner;
    bool in_use;     /* A loop has it. Otherwise the profile keeps it for the next. */
    bool has_runner; /* A vector kernel is being tried, so `runner` is in use. */
    /* Where the `for` is. Its call keeps the function alive for as long as the loop is open. */
    const void *function;
    int line, local;
    uint64_t steps; /* The loop's steps that have been counted in the stats. */
} for_run;

/* Pushes a run for the profile on top of the stack. Reusing one spares short loops the garbage. */
static for_run *push_run(lua_State *L) {
    lua_getiuservalue(L, -1, RLUA_PROFILE_DRIVER);
    for_run *run = lua_touserdata(L, -1);
    if (!run || run->in_use) {
        lua_pop(L, 1);
        run = lua_newuserdatauv(L, sizeof *run, RUN_VALUES);
        lua_pushvalue(L, -2);
        lua_setiuservalue(L, -2, RUN_PROFILE);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, -3, RLUA_PROFILE_DRIVER);
    }
    run->in_use = true;
    return run;
}

/* Runs rows until the `for` must run some, or the loop is over. */
static void proceed(lua_State *L, for_run *run) {
    rlua_each_call *call = &run->call;
    if (run->has_runner ? rlua_continue_run(&run->runner) : rlua_interpret_spans(call)) {
        call->loop->end = 0;
        call->loop->drive_at = UINT64_MAX;
    } else if (call->ctx.kernel) {
        lua_pushvalue(L, call->ctx.anchors - 1);
        lua_setiuservalue(L, STEP_RUN, RUN_KERNEL);
    }
    lua_settop(L, 0);
}

static void push_caller(lua_State *L, lua_Debug *caller) {
    lua_settop(L, 0);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    lua_getinfo(L, "fl", caller);
    lua_pushvalue(L, RLUA_STEP_WHERE);
}

static void start(lua_State *L, rlua_loop *loop, lua_Debug *caller, int local) {
    rlua_state *state = loop->world->state;
    rlua_compile_mode compile = rlua_loop_mode(loop->world);
    bool reported = state->report && state->report->covers_loops;
    if (compile == RLUA_COMPILE_NEVER && !reported) {
        return;
    }
    push_caller(L, caller);
    if (compile == RLUA_COMPILE_NEVER) {
        rlua_push_unknown_loop(L);
    } else {
        rlua_push_loop_prototype(L, STEP_FUNCTION, caller, local - 1, &state->loop_debt);
    }
    rlua_run_context ctx;
    rlua_init_context(&ctx, L, loop, STEP_FUNCTION, 0);
    ctx.subject.frame = caller;
    rlua_report *report = rlua_push_current_report(L, state);
    rlua_profile *profile = rlua_push_loop_profile(&ctx, STEP_RUN);
    for_run *run = push_run(L);
    lua_copy(L, -1, STEP_RUN);
    lua_copy(L, -2, STEP_PROFILE);
    lua_setiuservalue(L, RLUA_STEP_LOOP, RLUA_LOOP_DRIVER);
    lua_settop(L, STEP_PROFILE);

    rlua_init_call(&run->call, loop, compile);
    run->call.ctx = ctx;
    run->call.profile = profile;
    run->call.report = reported ? report : NULL;
    run->function = lua_topointer(L, STEP_FUNCTION);
    run->line = caller->currentline;
    run->local = local;
    run->steps = 0;
    run->has_runner = false;
    loop->driver = run;
    run->has_runner = rlua_begin_run(&run->runner, &run->call);
    proceed(L, run);
}

static void count_steps(for_run *run) {
    run->call.stats.rows[RLUA_TIER_INTERPRETED] += run->call.loop->steps - run->steps;
    run->steps = run->call.loop->steps;
}

static bool resume(lua_State *L, rlua_loop *loop) {
    for_run *run = loop->driver;
    rlua_run_context *ctx = &run->call.ctx;
    lua_Debug caller;
    if (L != ctx->L || !lua_getstack(L, 1, &caller)) {
        return false;
    }
    push_caller(L, &caller);
    if (lua_topointer(L, STEP_FUNCTION) != run->function || caller.currentline != run->line ||
        !rlua_is_closing_value(L, &caller, run->local)) {
        return false;
    }
    lua_getiuservalue(L, RLUA_STEP_LOOP, RLUA_LOOP_DRIVER);
    lua_getiuservalue(L, STEP_RUN, RUN_PROFILE);
    if (ctx->kernel) { /* The end of the exit loads its inputs. */
        lua_getiuservalue(L, STEP_PROFILE, RLUA_PROFILE_VARIANT_CACHE);
        lua_getiuservalue(L, STEP_RUN, RUN_KERNEL);
        lua_getiuservalue(L, -1, 1);
    } else {
        rl_touch_world(loop->world->core); /* As at the start of a run. */
    }
    ctx->subject.frame = &caller;
    run->runner.temp_refs = loop->world->temp_refs.count;
    loop->drive_at = loop->end = 0;
    count_steps(run);
    proceed(L, run);
    return true;
}

/* Reports the rows so far. The stats start again, so that a loop which goes on in a later tick is
 * counted there. */
static void report_rows(for_run *run) {
    rlua_each_stats *stats = &run->call.stats;
    int64_t *debt = &run->call.loop->world->state->loop_debt;
    count_steps(run);
    if (run->has_runner) {
        rlua_finish_run(&run->runner);
        run->runner.kernel_rows = run->runner.backoff_rows = 0;
    }
    uint64_t interpreted = stats->rows[RLUA_TIER_INTERPRETED];
    uint64_t paid = INTERPRETED_ROW_PAYS * interpreted +
                    COMPILED_ROW_PAYS * (rlua_all_rows(stats->rows) - interpreted);
    *debt -= RLUA_MIN(*debt, (int64_t)paid);
    rlua_report_run(&run->call);
    memset(stats->rows, 0, sizeof stats->rows);
    stats->exits = 0;
}

static void interrupt(rlua_loop *loop) {
    for_run *run = loop->driver;
    report_rows(run);
    if (run->has_runner) {
        rlua_interrupt_run(&run->runner);
    }
}

static void finish(rlua_loop *loop) {
    for_run *run = loop->driver;
    report_rows(run);
    run->in_use = false;
    loop->driver = NULL;
}

const rlua_loop_hooks rlua_for_hooks = {start, resume, interrupt, finish};
