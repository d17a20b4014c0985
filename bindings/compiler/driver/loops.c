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

/* The entries in the cache of recent loops. */
enum { RECENT_LOOPS = 64 };

typedef struct for_run {
    rlua_each_call call;
    rlua_runner runner;
    bool in_use;        /* A loop has it. Otherwise the profile keeps it for the next. */
    bool has_runner;    /* A vector kernel is being tried, so `runner` is in use. */
    rlua_report *owner; /* The report that its profile belongs to, or NULL. */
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
        run->in_use = false;
        lua_pushvalue(L, -2);
        lua_setiuservalue(L, -2, RUN_PROFILE);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, -3, RLUA_PROFILE_DRIVER);
    }
    return run;
}

/* Pushes the cache of recent loops: a Lua table with weak values, in which each entry is a closure
 * and then the run of one of its loops. It is direct-mapped. */
static void push_recent_loops(lua_State *L, rlua_state *state) {
    if (!state->recent_loops) {
        lua_createtable(L, 2 * RECENT_LOOPS, 0);
        rlua_new_weak_table(L, "v");
        lua_getmetatable(L, -1);
        lua_setmetatable(L, -3);
        lua_pop(L, 1);
        state->recent_loops = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->recent_loops);
}

/* Finds a run with the profile for the loop, and puts it at STEP_RUN. A loop of a few rows cannot
 * afford the search through prototypes and profiles, so the cache of recent loops comes first. */
static for_run *find_run(lua_State *L, const rlua_run_context *ctx, int local, bool compiles) {
    enum { RECENT = STEP_RUN + 1, PROTOTYPE };
    rlua_state *state = ctx->world->state;
    const lua_Debug *caller = ctx->subject.frame;
    uintptr_t hash = (uintptr_t)state->report / 64 + (unsigned)caller->currentline * 5U + local;
    int entry = (int)(hash % RECENT_LOOPS) * 2 + 1;
    push_recent_loops(L, state);
    lua_rawgeti(L, STEP_RUN, entry + 1);
    for_run *run = lua_touserdata(L, -1);
    bool fits = run && !run->in_use && run->owner == state->report &&
                rlua_profile_suits(run->call.profile, ctx);
    const void *function = lua_topointer(L, STEP_FUNCTION);
    lua_rawgeti(L, STEP_RUN, entry); /* It shows that the closure's address has not been reused. */
    if (fits && run->line == caller->currentline && run->local == local &&
        lua_topointer(L, -1) == function && run->function == function) {
        lua_copy(L, -2, STEP_RUN);
        return run;
    }
    lua_pop(L, 1);
    lua_insert(L, STEP_RUN);

    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    bool known = compiles &&
                 rlua_push_loop_prototype(L, STEP_FUNCTION, caller, local - 1, &state->loop_debt);
    if (!known) {
        rlua_push_unknown_loop(L);
    }
    if (!fits || run->in_use || run->call.profile->prototype != lua_touserdata(L, PROTOTYPE)) {
        rlua_report *owner = rlua_push_current_report(L, state);
        rlua_profile *profile = rlua_push_loop_profile(ctx, PROTOTYPE);
        run = push_run(L);
        run->owner = owner;
        run->call.profile = profile;
        lua_copy(L, -1, STEP_RUN);
        lua_rawseti(L, RECENT, entry + 1);
    }
    run->function = function;
    run->line = caller->currentline;
    run->local = local;
    lua_pushvalue(L, known ? STEP_FUNCTION : STEP_RUN); /* An unknown loop is looked for again. */
    lua_rawseti(L, RECENT, entry);
    return run;
}

/* Runs rows until the `for` must run some, or the loop is over. */
static void proceed(lua_State *L, for_run *run) {
    rlua_each_call *call = &run->call;
    if (run->has_runner ? rlua_continue_run(&run->runner) : rlua_run_spans(call)) {
        call->loop->end = 0;
        call->loop->drive_at = UINT64_MAX;
    } else if (call->ctx.kernel) {
        lua_pushvalue(L, call->ctx.anchors - 1);
        lua_setiuservalue(L, STEP_RUN, RUN_KERNEL);
    }
    if (run->has_runner) {
        lua_settop(L, 0); /* The iterator needs the room that the inputs took. */
    }
}

static void push_caller(lua_State *L, lua_Debug *caller) {
    lua_settop(L, 0);
    lua_getinfo(L, "fl", caller);
    lua_pushvalue(L, RLUA_STEP_WHERE);
}

static void start(lua_State *L, rlua_loop *loop, lua_Debug *caller, int local) {
    rlua_compile_mode compile = rlua_loop_mode(loop->world);
    bool reported = rlua_loop_report(loop->world->state) != NULL;
    if (compile == RLUA_COMPILE_NEVER && !reported) {
        return;
    }
    push_caller(L, caller);
    rlua_run_context ctx;
    rlua_init_context(&ctx, L, loop, STEP_FUNCTION, 0);
    ctx.subject.frame = caller;
    for_run *run = find_run(L, &ctx, local, compile != RLUA_COMPILE_NEVER);
    lua_settop(L, STEP_RUN);
    lua_getiuservalue(L, STEP_RUN, RUN_PROFILE);
    lua_pushvalue(L, STEP_RUN);
    lua_setiuservalue(L, RLUA_STEP_LOOP, RLUA_LOOP_DRIVER);

    rlua_init_call(&run->call, loop, compile);
    run->in_use = true;
    run->call.ctx = ctx;
    run->call.report = reported ? run->owner : NULL;
    run->steps = 0;
    run->has_runner = false;
    loop->driver = run;
    run->has_runner = rlua_begin_run(&run->runner, &run->call);
    proceed(L, run);
}

static void count_steps(for_run *run) {
    uint64_t rows = run->call.loop->steps - run->steps;
    run->call.stats.rows[RLUA_TIER_INTERPRETED] += rows;
    rlua_count_rows(run->call.site, rows);
    rlua_shorten_scalar_backoff(run->call.profile, rows);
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
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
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
        run->runner.kernel_rows = run->runner.exits = run->runner.backoff_rows = 0;
    }
    uint64_t interpreted = stats->rows[RLUA_TIER_INTERPRETED];
    uint64_t paid = INTERPRETED_ROW_PAYS * interpreted +
                    COMPILED_ROW_PAYS * (rlua_all_rows(stats->rows) - interpreted);
    *debt -= RLUA_MIN(*debt, (int64_t)paid);
    rlua_report_run(run->call.report, stats);
    memset(stats->rows, 0, sizeof stats->rows);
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

const rlua_loop_hooks rlua_for_hooks = {start, resume, interrupt, finish, rlua_run_search};
