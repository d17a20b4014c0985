/* Drives a kernel over a loop, and hands the rows that exit to the interpreter.
 *
 * An interpreted row can change anything. So after each, the inputs are loaded again, and the rest
 * of the block is computed again unless they and the world are as they were. */
#include "bindings/compiler/driver/cache.h"
#include "bindings/compiler/driver/driver.h"

enum {
    STRETCH = 16384,   /* Rows between looks at the debug hook. */
    LEAST_WINDOW = 16, /* The fewest rows worth computing ahead of a likely exit. */
    PATIENCE = 64,     /* Runs without a kernel before it is looked for less often. */
    SEARCH_REST = 500, /* Rows between searches of a family that has nothing to offer. */
    TRIAL_CREDIT = 4000,
    MOST_FAILURES = 4, /* Each failed trial in a row lengthens the rest, up to this many times. */
    REST_RATIO = 25,   /* The time spent interpreting, to the time lost on a trial. */
};

typedef struct runner {
    rlua_each_call *call;
    rlua_each_stats *stats;
    relics_world *world;
    rlua_run_context ctx;
    rlua_profile *profile;
    int profile_index; /* The kernel and its inputs come after it. */
    uint32_t temp_refs;
    rl_frame *frame; /* NULL while no kernel is loaded. */
    uint64_t load;
    rl_staged_cursor staged_cursor;
    uint32_t window;
    uint32_t since_exit, since_poll; /* In rows. */
    uint64_t owed;                   /* Instructions that a count hook has not been told of. */
    uint64_t by_kernel, by_rest;
    bool given_up; /* For the rest of this run. */
    bool aimed;    /* The cursors show the span. */
} runner;

static void explain(runner *r, int line, const char *reason) {
    r->stats->line = line;
    size_t length = strlen(reason);
    length = length < sizeof r->stats->reason ? length : sizeof r->stats->reason - 1;
    memcpy(r->stats->reason, reason, length);
    r->stats->reason[length] = '\0';
}

static void explain_site(runner *r, int site) {
    if (site >= 0) {
        explain(r, r->ctx.kernel->sites[site].line, r->ctx.kernel->sites[site].reason);
    }
}

static void explain_rest(rlua_each_stats *stats, const rlua_profile *profile) {
    stats->line = profile->line;
    memcpy(stats->reason, profile->reason, sizeof stats->reason);
}

/* The balance. */

static void spend(runner *r, int64_t cost) {
    r->profile->credit -= cost;
}

/* Between blocks. Savings of long ago do not pay for today's losses. */
static bool is_gaining(runner *r) {
    rlua_profile *profile = r->profile;
    if (profile->credit >= RLUA_FULL_CREDIT) {
        profile->credit = RLUA_FULL_CREDIT;
        profile->failures = 0;
    }
    r->frame->auditing =
        profile->credit <
        RLUA_FULL_CREDIT / 2 + 2 * RLUA_STEP_COST * (int64_t)r->frame->program->step_count;
    return profile->credit >= 0;
}

/* For rows that have just been computed. What branches save is only looked into once it matters. */
static void pay_for_block(runner *r, uint32_t rows) {
    rl_frame *frame = r->frame;
    const rl_program *program = frame->program;
    int64_t blocks = (rows + RL_BLOCK - 1) / RL_BLOCK;
    spend(r, blocks * (RLUA_BLOCK_COST + RLUA_STEP_COST * (int64_t)program->step_count) -
                 RLUA_BRANCH_STEP_COST * (int64_t)frame->branch_work);
    spend(r, RLUA_HOP_COST * (int64_t)frame->hops);
    frame->branch_work = frame->hops = 0;
}

static void unload(runner *r) {
    r->frame = NULL;
    r->ctx.kernel = NULL;
    lua_settop(r->ctx.L, r->profile_index);
    rlua_temp_refs_end(r->ctx.world, r->temp_refs);
}

/* Stops using the kernel for as many rows as it takes to make its losses look small. */
static void rest(runner *r) {
    rlua_profile *profile = r->profile;
    int64_t lost = TRIAL_CREDIT - profile->credit;
    profile->failures += profile->failures < MOST_FAILURES;
    profile->backoff =
        (uint64_t)(lost * REST_RATIO * profile->failures / rlua_row_cost(r->ctx.kernel)) + 1;
    profile->credit = TRIAL_CREDIT;
    profile->line = r->stats->exits ? r->stats->line : 0;
    if (r->stats->exits) {
        snprintf(profile->reason, sizeof profile->reason, "too many rows exit, where it %.120s",
                 r->stats->reason);
    } else {
        snprintf(profile->reason, sizeof profile->reason,
                 "has too few rows at a time to gain by a kernel");
    }
    unload(r);
}

/* Loading. */

/* Interprets the rest of this run, and at least that many rows, for the reason in the stats. */
static void give_up_for(runner *r, int64_t rows) {
    rlua_profile *profile = r->profile;
    if (rows) {
        profile->backoff = (uint64_t)rows;
        profile->line = r->stats->line;
        memcpy(profile->reason, r->stats->reason, sizeof profile->reason);
    }
    r->given_up = true;
    unload(r);
}

static void adopt(runner *r) {
    r->load = r->ctx.kernel->loads;
    r->frame = r->ctx.kernel->frame;
    r->frame->world = r->world;
    r->frame->plan = r->ctx.query->core->plan;
    r->frame->resolve = rlua_resolve;
    r->frame->context = &r->ctx;
    r->frame->rows = 0;
}

static void refuse(runner *r) {
    rlua_profile *profile = r->profile;
    const rlua_kernel *kernel = r->ctx.kernel;
    explain_site(r, kernel->verdict);
    if (r->call->each->compile == RLUA_REQUIRE && !r->by_kernel) {
        rlua_error(r->ctx.L, RELICS_ERR_NOT_COMPILED,
                   "the function cannot be a kernel: at line %d it %s", r->stats->line,
                   r->stats->reason);
    }
    int64_t rows = 0;
    if (profile->refusals < PATIENCE) {
        profile->refusals++;
    } else {
        rows = REST_RATIO * (rlua_load_cost(kernel) + RLUA_EXIT_COST) / rlua_row_cost(kernel);
    }
    give_up_for(r, rows);
}

static bool is_debugged(runner *r) {
    if (!(lua_gethookmask(r->ctx.L) & ~LUA_MASKCOUNT)) {
        return false;
    }
    explain(r, 0, "runs under a debugger's hook");
    give_up_for(r, 0);
    return true;
}

static void acquire(runner *r) {
    if (is_debugged(r)) {
        return;
    }
    if (!rlua_acquire(&r->ctx, r->profile_index, r->call->each->compile == RLUA_REQUIRE)) {
        explain(r, 0, "reads variables whose types or loop bounds keep changing");
        give_up_for(r, SEARCH_REST);
    } else if (!r->ctx.kernel->frame) {
        refuse(r);
    } else {
        adopt(r);
        r->profile->refusals = 0;
        if (!r->stats->exits) {
            explain_site(r, r->ctx.kernel->verdict);
        }
        if (r->call->each->compile != RLUA_REQUIRE) {
            spend(r, rlua_load_cost(r->ctx.kernel));
        }
    }
}

/* After the script has run. Returns whether the frame and the inputs are just as they were. */
static bool reload(runner *r) {
    rlua_kernel *kernel = r->ctx.kernel;
    bool untouched = kernel->loads == r->load;
    uint64_t revision = kernel->program->revision;
    uint64_t clock = rl_clock(r->world); /* Loading can run a finalizer. */
    if (is_debugged(r)) {
        return false;
    }
    lua_settop(r->ctx.L, r->ctx.anchors);
    rlua_temp_refs_end(r->ctx.world, r->temp_refs);
    spend(r, rlua_load_cost(kernel));
    if (!rlua_load_inputs(&r->ctx)) {
        unload(r);
        return false;
    }
    adopt(r);
    return untouched && revision == kernel->program->revision && clock == rl_clock(r->world);
}

/* A kernel runs no instructions, so a count hook is made to fire once enough would have run. */
static void poll_hook(runner *r) {
    lua_State *L = r->ctx.L;
    uint32_t rows = r->since_poll;
    r->since_poll = 0;
    if (!lua_gethookmask(L) || is_debugged(r)) {
        return;
    }
    int count = lua_gethookcount(L);
    r->owed += (uint64_t)rows * r->ctx.kernel->instructions;
    if (r->owed < (uint64_t)count) {
        return;
    }
    r->owed = 0;
    lua_Hook hook = lua_gethook(L);
    int status = luaL_loadstring(L, "");
    if (status == LUA_OK) {
        lua_sethook(L, hook, LUA_MASKCOUNT, 1);
        status = lua_pcall(L, 0, 0, 0);
        if (lua_gethook(L) == hook && lua_gethookcount(L) == 1) {
            lua_sethook(L, hook, lua_gethookmask(L), count);
        }
    }
    if (status != LUA_OK) {
        lua_error(L);
    }
    reload(r);
}

/* Rows. */

static void interpret(runner *r, const rl_span *span, uint32_t first, uint32_t end) {
    if (!r->aimed) {
        rlua_loop_bind_cursors(&r->call->loop);
        r->aimed = true;
    }
    if (!span->mixed && !span->members) {
        rlua_interpret_rows(r->ctx.L, r->call, first, end);
        return;
    }
    for (uint32_t row = first; row < end; row++) {
        if (span->members ? rl_span_has(span, row)
                          : rl_entity_matches(r->world, r->ctx.query->core->plan,
                                              span->table->entities[row])) {
            rlua_interpret_rows(r->ctx.L, r->call, row, row + 1);
        }
    }
}

static uint32_t run_backoff(runner *r, const rl_span *span, uint32_t first) {
    rlua_profile *profile = r->profile;
    uint32_t count = span->end - first;
    if (!r->given_up && profile->backoff < count) {
        count = (uint32_t)profile->backoff;
    }
    uint32_t rows = rl_span_size(span, first, first + count);
    profile->backoff -= profile->backoff < rows ? profile->backoff : rows;
    r->by_rest += rows;
    interpret(r, span, first, first + count);
    return first + count;
}

static inline void note_committed(runner *r, uint32_t rows) {
    r->stats->rows += r->frame->rows;
    r->frame->rows = 0;
    r->by_kernel += rows;
    r->since_exit += rows;
    r->since_poll += rows;
    spend(r, -rlua_row_cost(r->ctx.kernel) * rows);
    if (r->ctx.kernel->accumulator_count) {
        rlua_write_back_accumulators(&r->ctx);
    }
}

/* Whether a store by the row's own cursors could be one that other rows read. */
static bool cursors_reach_out(const runner *r) {
    return r->frame->program->reads_other_entities || r->frame->plan->relational;
}

/* Interprets one row. Returns whether what was computed for the rows after it still holds. */
static bool take_exit(runner *r, const rl_span *span, uint32_t row) {
    const rl_program *program = r->frame->program;
    const rlua_loop *loop = &r->call->loop;
    if (r->stats->exits++ == 0) {
        explain(r, 0, "visits an entity that has staged changes");
        explain_site(r, r->frame->exit_site);
    }
    bool reaches_out = cursors_reach_out(r);
    bool overran = r->frame->exit_site >= 0 && r->ctx.kernel->sites[r->frame->exit_site].overrun;
    uint64_t clock = rl_clock(r->world);
    uint64_t stores = loop->stores;
    r->by_kernel++;
    interpret(r, span, row, row + 1);
    bool quiet = rl_clock(r->world) - clock == (reaches_out ? 0 : loop->stores - stores);

    spend(r, RLUA_EXIT_COST +
                 3 * RLUA_STEP_COST * (int64_t)(program->step_count - program->first_write_back));
    if (overran && rlua_outgrows(r->profile, r->ctx.kernel)) {
        unload(r);
        return false;
    }
    bool holds = reload(r) && quiet && !program->invalidated_by_exit;
    if (!holds) {
        uint32_t gap = r->since_exit;
        r->window = gap < LEAST_WINDOW / 2 ? LEAST_WINDOW : gap < RL_BLOCK / 2 ? 2 * gap : RL_BLOCK;
    }
    r->since_exit = 0;
    return holds;
}

/* Returns the row that it got to. */
static uint32_t run_block(runner *r, const rl_span *span, uint32_t row, bool disturbed) {
    rl_frame *frame = r->frame;
    rl_span block = *span;
    block.first = row;
    block.end = rl_block_end(row, span->end - row > r->window ? row + r->window : span->end);
    r->window = r->window < RL_BLOCK / 2 ? 2 * r->window : RL_BLOCK;
    frame->exit_site = -1;
    rl_frame_compute(frame, &block, disturbed);
    pay_for_block(r, block.end - row);
    while (row < block.end) {
        uint32_t exit = rl_frame_next_exit(frame, row);
        if (exit > row) {
            rl_frame_write_back(frame, row, exit);
            note_committed(r, rl_span_size(span, row, exit));
        }
        if (exit == block.end) {
            return exit;
        }
        row = exit + 1;
        int64_t wasted =
            (int64_t)(block.end - row) * (frame->program->cost + (disturbed ? 32 : 0)) / 16;
        if (!take_exit(r, span, exit) || r->profile->credit < 0) {
            spend(r, wasted);
            break;
        }
    }
    return row;
}

static inline uint32_t run_stretch(runner *r, const rl_span *span, uint32_t row) {
    rl_span stretch = *span;
    stretch.first = row;
    stretch.end = span->end - row > STRETCH ? row - row % RL_GROUP + STRETCH : span->end;
    rl_frame_run(r->frame, &stretch);
    pay_for_block(r, stretch.end - row);
    note_committed(r, stretch.end - row);
    return stretch.end;
}

static inline bool is_disturbed(runner *r, uint32_t row) {

    const rl_loop *loop = &r->call->loop.core;
    return rl_has_staged_entities(r->world) && !rl_loop_undisturbed(loop) &&
           rl_staged_ahead(&r->staged_cursor, loop, row);
}

static void run_span(runner *r, const rl_span *span) {
    r->aimed = false;
    for (uint32_t row = span->first; row < span->end;) {
        if (r->frame && !is_gaining(r)) {
            rest(r);
        } else if (r->frame && r->since_poll >= STRETCH) {
            poll_hook(r);
        } else if (r->frame) {
            bool disturbed = is_disturbed(r, row);
            bool held =
                disturbed || span->unfiltered || span->members || r->frame->program->may_exit;
            row = held ? run_block(r, span, row, disturbed) : run_stretch(r, span, row);
        } else if (r->given_up || r->profile->backoff) {
            row = run_backoff(r, span, row);
        } else {
            acquire(r);
        }
    }
}

static void run_loop(runner *r) {
    rl_loop *loop = &r->call->loop.core;
    if (r->frame && r->world->threads > 1 && rl_frame_run_split(r->frame, loop)) {
        note_committed(r, (uint32_t)r->frame->rows);
        poll_hook(r);
        return;
    }
    rl_members members;
    for (rl_span span; rl_next_span(loop, &span);) {
        if (loop->listed && r->frame) {
            rl_join_spans(loop, &span, &members);
        }
        run_span(r, &span);
    }
}

static void finish(runner *r) {
    const rlua_loop *loop = &r->call->loop;
    rlua_each_stats *stats = r->stats;
    if (loop->world->temp_refs.count > r->temp_refs) {
        rlua_temp_refs_end(loop->world, r->temp_refs);
    }
    rlua_earn(r->profile, r->by_kernel - stats->exits, r->by_rest + stats->exits);
    spend(r, loop->has_cursors ? 0 : -RLUA_CURSOR_COST * (int64_t)loop->yield_count);
    stats->compiled = r->by_kernel ? r->by_kernel >= r->by_rest : r->frame && !r->by_rest;
    stats->exits = stats->compiled ? stats->exits + r->by_rest : 0;
    if (!stats->compiled && !r->given_up) {
        explain_rest(stats, r->profile);
    }
}

static bool is_compilable(lua_State *L, const rlua_each_call *call) {
    if (lua_isfunction(L, call->function) && !lua_iscfunction(L, call->function)) {
        return true;
    }
    if (call->each->compile == RLUA_REQUIRE) {
        rlua_error(L, RELICS_ERR_NOT_COMPILED, "only a Lua function can be a kernel");
    }
    snprintf(call->each->stats->reason, sizeof call->each->stats->reason, "is not written in Lua");
    return false;
}

/* Whether the whole run falls within a rest, so that it need cost no more than interpreting. */
static bool rests_through(rlua_profile *profile, const rlua_each_call *call) {
    uint64_t rows = profile->backoff ? rl_loop_size(&call->loop.core) : 0;
    if (rows >= profile->backoff) {
        return false;
    }
    profile->backoff -= rows;
    rlua_earn(profile, 0, rows);
    explain_rest(call->each->stats, profile);
    return true;
}

bool rlua_run_compiled(lua_State *L, rlua_each_call *call) {
    rlua_loop *loop = &call->loop;
    if (!is_compilable(L, call)) {
        return false;
    }
    rlua_run_context ctx = {.L = L,
                            .world = loop->world,
                            .query = loop->query,
                            .loop = loop,
                            .function = call->function,
                            .extras = call->each->extras};
    rlua_profile *profile = rlua_push_profile(&ctx, call->owner, call->each->cache);
    call->ignores_entity = !profile->reads_entity && !lua_gethookmask(L);
    if (call->each->compile == RLUA_NEVER || rests_through(profile, call)) {
        return false;
    }

    runner r = {
        .call = call,
        .stats = call->each->stats,
        .world = loop->world->core,
        .ctx = ctx,
        .profile = profile,
        .profile_index = lua_gettop(L),
        .temp_refs = loop->world->temp_refs.count,
        .window = RL_BLOCK,
    };
    rl_touch_world(
        r.world); /* A kernel that has exited to this call must see that rows may change. */
    if (!profile->backoff) {
        acquire(&r);
    }
    r.stats->compiled = r.frame != NULL;
    run_loop(&r);
    finish(&r);
    return true;
}
