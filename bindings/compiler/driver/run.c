/* Drives a kernel over a loop, and deoptimises the rows that it cannot run.
 *
 * A block of rows is computed first, and then written back in order, up to the first row that
 * exits. The interpreter runs that row from the top, and may change anything. So the inputs are
 * then loaded and guarded again, and the remaining rows of the block are computed again unless the
 * inputs and the world are as they were.
 *
 * A kernel is kept only while it gains. The function's profile has a credit, which rises by what
 * the interpreter would have spent and falls by what the kernel spends, as cache.h estimates them.
 * When the credit runs out the function backs off: it is interpreted for a number of rows in
 * proportion to the loss, and then the kernel gets another trial.
 *
 * Under an instruction budget, the same estimates are charged to the budget, between blocks or
 * before a block is written back. So a run that is stopped leaves no row half written.
 *
 * Read from the bottom up: rlua_continue_run(), run_span(), compute_block(), begin_exit(). */
#include "bindings/compiler/driver/run.h"

enum {
    POLL_INTERVAL = 16384,      /* Rows between checks of the debug hook. */
    METER_INTERVAL = 1000000,   /* The most nanoseconds, or else one block, between charges. */
    MIN_WINDOW = 16,            /* The fewest rows worth computing ahead of a likely exit. */
    MAX_UNCOMPILABLE_RUNS = 64, /* After this many, an uncompilable function backs off too. */
    MISS_BACKOFF = 500,         /* Rows to interpret after a miss that could not compile. */
    TRIAL_CREDIT = 4000,        /* The credit that a kernel starts with after a back-off. */
    BACKOFF_RATIO = 25,         /* A back-off lasts this many times as long as its trial lost. */
    MAX_FAILURES = 4,           /* Consecutive back-off n is n times as long, up to this n. */
};

/* Why rows leave. Once some are interpreted, the reason for those is the one to keep. */

static void set_reason(rlua_each_stats *stats, int line, const char *reason) {
    if (!stats->rows[RLUA_TIER_INTERPRETED]) {
        size_t length = RLUA_MIN(strlen(reason), sizeof stats->reason - 1);
        memcpy(stats->reason, reason, length);
        stats->reason[length] = '\0';
        stats->line = line;
    }
}

static void set_site_reason(rlua_runner *r, int site) {
    if (site >= 0) {
        set_reason(r->stats, r->ctx->kernel->sites[site].line, r->ctx->kernel->sites[site].reason);
    }
}

/* The instruction budget. */

/* An rl_progress_fn, which charges the budget for computing rows, and for their lookups. */
static void meter_rows(void *context, uint64_t rows, uint64_t blocks) {
    rlua_runner *r = context;
    rlua_meter(r->ctx, rlua_compute_cost(r->frame, (int64_t)rows, (int64_t)blocks));
    r->frame->branch_cost = 0;
}

/* The most rows to run before the budget is next charged: a whole number of blocks. */
static uint32_t rows_per_charge(const rl_program *program) {
    int64_t rows = (int64_t)METER_INTERVAL * RLUA_UNITS_PER_COST / (rlua_row_units(program) + 1);
    return rows < POLL_INTERVAL ? (uint32_t)(rows / RL_BLOCK + 1) * RL_BLOCK : POLL_INTERVAL;
}

/* Credit and back-off. */

static void charge(rlua_runner *r, int64_t cost) {
    r->profile->credit -= cost;
}

/* What a row would cost without the kernel. If the scalar tier takes its exits, it can take all. */
static inline int64_t row_cost(const rlua_runner *r) {
    return r->profile->exits_to_scalar ? rlua_scalar_row_cost(r->ctx->kernel)
                                       : rlua_row_cost(r->ctx->kernel);
}

/* Caps the credit between blocks, so that a kernel that starts losing is dropped soon. Returns
 * false if the credit has run out. */
static bool check_credit(rlua_runner *r) {
    rlua_profile *profile = r->profile;
    if (profile->credit >= RLUA_FULL_CREDIT) {
        profile->credit = RLUA_FULL_CREDIT;
        profile->failures = 0;
    }
    /* Counting the work in branches takes time, so it is done only while the credit is low, or
     * for a budget. */
    r->frame->counts_branch_work =
        r->ctx->metered || profile->credit < rlua_safe_credit(r->frame->program);
    return profile->credit >= 0;
}

/* Charges for computing `rows` rows and their lookups, less the branch work that was counted. */
static void charge_for_compute(rlua_runner *r, uint32_t rows) {
    rl_frame *frame = r->frame;
    const rl_program *program = frame->program;
    int64_t blocks = (rows + RL_BLOCK - 1) / RL_BLOCK;
    if (RL_UNLIKELY(r->ctx->metered)) {
        meter_rows(r, rows, (uint64_t)blocks);
    }
    charge(r,
           rlua_blocks_cost(program, rows) - RLUA_BRANCH_STEP_COST * (int64_t)frame->branch_work);
    charge(r, RLUA_TABLE_READ_COST * (int64_t)frame->cache_fills);
    frame->branch_work = frame->cache_fills = 0;
}

static void forget_kernel(rlua_runner *r) {
    r->frame = NULL;
    r->ctx->kernel = NULL;
    r->block_end = 0;
}

/* Drops the kernel, with its inputs and the strings that were interned for it. */
static void unload(rlua_runner *r) {
    forget_kernel(r);
    lua_settop(r->ctx->L, r->call->profile_index);
    rlua_temp_refs_end(r->ctx->world, r->temp_refs);
}

/* Ends a trial whose credit has run out. The back-off is long enough to make the loss small beside
 * the time spent interpreting. */
static void back_off(rlua_runner *r) {
    rlua_profile *profile = r->profile;
    int64_t lost = TRIAL_CREDIT - profile->credit;
    profile->failures += profile->failures < MAX_FAILURES;
    profile->backoff = (uint64_t)(lost * BACKOFF_RATIO * profile->failures / row_cost(r)) + 1;
    profile->credit = TRIAL_CREDIT;
    profile->line = r->exits ? r->stats->line : 0;
    snprintf(profile->reason, sizeof profile->reason, "%s",
             r->exits ? r->stats->reason : "has too few rows at a time to gain by a vector kernel");
    unload(r);
}

/* Loading a kernel. */

/* Leaves the remainder of this run to the other tiers, for the reason in the stats. Unless `rows`
 * is zero, it also starts a back-off of that many rows, which can reach into later runs. */
static void give_up(rlua_runner *r, int64_t rows) {
    rlua_profile *profile = r->profile;
    if (rows) {
        profile->backoff = (uint64_t)rows;
        profile->line = r->stats->line;
        memcpy(profile->reason, r->stats->reason, sizeof profile->reason);
    }
    r->given_up = true;
    unload(r);
}

/* Points the frame of the kernel that has just been loaded at this run. Other runs share it. */
static void bind_frame(rlua_runner *r) {
    r->last_load = r->ctx->kernel->load_count;
    r->frame = r->ctx->kernel->frame;
    r->frame->world = r->world;
    r->frame->plan = r->ctx->query->core->plan;
    r->frame->resolve = rlua_resolve;
    r->frame->context = r->ctx;
    r->frame->rows = 0;
    r->frame->counts_branch_work = r->ctx->metered;
    r->frame->branch_work = r->frame->branch_cost = r->frame->cache_fills = 0;
}

/* Gives up on a kernel from which every row would exit. Its guards are still checked at each run,
 * as other inputs may compile; after MAX_UNCOMPILABLE_RUNS runs, they are checked less often. */
static void give_up_uncompilable(rlua_runner *r) {
    rlua_profile *profile = r->profile;
    const rlua_kernel *kernel = r->ctx->kernel;
    set_site_reason(r, kernel->reported_site);
    r->call->must_compile = r->call->compile == RLUA_COMPILE_REQUIRE && !r->kernel_rows;
    int64_t rows = 0;
    if (profile->uncompilable_runs < MAX_UNCOMPILABLE_RUNS) {
        profile->uncompilable_runs++;
    } else {
        rows = BACKOFF_RATIO * (rlua_load_cost(kernel) + RLUA_EXIT_COST) /
               rlua_scalar_row_cost(kernel);
    }
    give_up(r, rows);
}

/* Gives up, and returns true, if a call, return or line hook is set: kernels fire none. */
static bool give_up_if_debugged(rlua_runner *r) {
    if (!(rlua_debug_hook_mask(r->ctx->L) & ~LUA_MASKCOUNT)) {
        return false;
    }
    set_reason(r->stats, 0, "runs under a debugger's hook");
    give_up(r, 0);
    return true;
}

/* Loads a kernel that can run, or else gives up. */
static void load_kernel(rlua_runner *r) {
    if (give_up_if_debugged(r)) {
        return;
    }
    if (!rlua_select_kernel(r->ctx, r->call->profile_index,
                            r->call->compile == RLUA_COMPILE_REQUIRE)) {
        set_reason(r->stats, 0, "reads variables whose types or loop bounds keep changing");
        give_up(r, MISS_BACKOFF);
    } else if (!r->ctx->kernel->frame) {
        give_up_uncompilable(r);
    } else {
        bind_frame(r);
        r->profile->uncompilable_runs = 0;
        if (!r->exits) {
            set_site_reason(r, r->ctx->kernel->reported_site);
        }
        if (r->call->compile != RLUA_COMPILE_REQUIRE) {
            charge(r, rlua_load_cost(r->ctx->kernel));
        }
    }
}

/* Loads the inputs again after the script has run, and unloads the kernel if a guard fails. Returns
 * whether the frame and the inputs are just as they were. */
static bool reload_inputs(rlua_runner *r) {
    rlua_kernel *kernel = r->ctx->kernel;
    bool no_nested_run = kernel->load_count == r->last_load;
    uint64_t revision = kernel->program->revision;
    uint64_t clock = rl_clock(r->world); /* Loading can run a finalizer. */
    if (give_up_if_debugged(r)) {
        return false;
    }
    lua_settop(r->ctx->L, r->ctx->anchors);
    rlua_temp_refs_end(r->ctx->world, r->temp_refs);
    charge(r, rlua_load_cost(kernel));
    if (!rlua_load_inputs(r->ctx)) {
        unload(r);
        return false;
    }
    if (RL_UNLIKELY(r->ctx->metered)) {
        rlua_meter(r->ctx, revision == kernel->program->revision ? rlua_load_cost(kernel)
                                                                 : rlua_worst_load_cost(kernel));
    }
    bind_frame(r);
    return no_nested_run && revision == kernel->program->revision && clock == rl_clock(r->world);
}

/* A kernel runs no Lua instructions, so a count hook would never fire. Once enough instructions
 * would have run, this fires it by running an empty chunk. */
static void poll_hook(rlua_runner *r) {
    lua_State *L = r->ctx->L;
    uint32_t rows = r->since_poll;
    r->since_poll = 0;
    if (!lua_gethookmask(L) || give_up_if_debugged(r)) {
        return;
    }
    int count = lua_gethookcount(L);
    r->skipped_instructions += (uint64_t)rows * r->ctx->kernel->instructions;
    if (r->skipped_instructions < (uint64_t)count) {
        return;
    }
    r->skipped_instructions = 0;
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
    reload_inputs(r);
}

/* Running rows. */

/* Gives the detour's rows that belong to the span and match the query to rlua_run_rows().
 * Returns false if that hands some to a `for`. */
static bool run_detour(rlua_runner *r) {
    const rl_span *span = &r->span;
    rlua_loop *loop = r->call->loop;
    if (!r->cursors_bound) {
        rlua_loop_bind_cursors(loop);
        r->cursors_bound = true;
    }
    while (r->row < r->detour_end) {
        uint32_t first = r->row;
        r->row = span->mixed || span->subset ? first + 1 : r->detour_end;
        bool belongs = span->mixed ? rl_entity_matches(r->world, r->ctx->query->core->plan,
                                                       span->table->entities[first])
                                   : rl_span_has(span, first);
        if (belongs && rlua_run_rows(r->call, first, r->row) < r->row) {
            r->row = loop->end;
            return false;
        }
    }
    return true;
}

/* Gives the rest of a mixed span back to the core loop, whose own spans have only matching rows. */
static void put_span_back(rlua_runner *r, uint32_t row) {
    rl_loop *core = &r->call->loop->core;
    core->at--;
    core->row = row;
    core->count = r->span.end = r->row = 0;
}

static void shorten_backoff(rlua_runner *r, uint64_t rows) {
    r->profile->backoff -= RLUA_MIN(r->profile->backoff, rows);
    r->backoff_rows += rows;
}

/* Begins a detour to the end of the span or of the back-off. */
static void begin_backoff(rlua_runner *r) {
    uint32_t count = r->span.end - r->row;
    if (r->span.mixed && r->call->loop->driver) { /* A `for` would be handed one row at a time. */
        put_span_back(r, r->row);
        return;
    }
    if (!r->given_up && r->profile->backoff < count) {
        count = (uint32_t)r->profile->backoff;
    }
    r->detour = RLUA_BACKING_OFF;
    r->detour_end = r->row + count;
    r->detour_rows = rl_span_size(&r->span, r->row, r->detour_end);
    r->visited = rlua_all_rows(r->stats->rows);
    shorten_backoff(r, r->detour_rows);
}

/* A `for` may have gone on into later spans by itself. */
static void end_backoff(rlua_runner *r) {
    uint64_t rows = rlua_all_rows(r->stats->rows) - r->visited;
    r->detour = RLUA_NO_DETOUR;
    shorten_backoff(r, rows - RLUA_MIN(rows, r->detour_rows));
}

/* Counts and credits rows that have been written back, and updates the script's accumulators. */
static inline void finish_rows(rlua_runner *r, uint32_t rows) {
    r->stats->rows[RLUA_TIER_VECTOR] += r->frame->rows;
    r->frame->rows = 0;
    r->kernel_rows += rows;
    r->since_exit += rows;
    r->since_poll += rows;
    r->profile->credit += row_cost(r) * rows;
    if (r->ctx->kernel->accumulator_count) {
        rlua_write_back_accumulators(r->ctx);
    }
}

/* Begins a detour that deoptimises the next row. */
static void begin_exit(rlua_runner *r) {
    r->exit_site = rl_frame_exit_site(r->frame, r->row);
    /* If the kernel has overdrawn the budget, the hook would stop this row midway. */
    if (RL_UNLIKELY(r->ctx->metered) && rlua_budget_left(r->ctx->L) < 0) {
        rlua_charge(r->ctx->L, UINT64_MAX);
    }
    rl_touch_world(r->world); /* The row may resume another loop, which is in an exit of its own. */
    r->exit_clock = rl_clock(r->world);
    r->exit_stores = r->call->loop->stores;
    r->kernel_rows++;
    if (!r->exits++) {
        set_reason(r->stats, 0, "visits an entity that has staged changes");
        set_site_reason(r, r->exit_site);
    }
    r->call->stayed_local = false;
    r->visited = r->stats->rows[RLUA_TIER_INTERPRETED];
    r->detour = RLUA_EXITING;
    r->detour_end = r->row + 1;
}

/* Returns to the kernel. Returns whether the results computed for later rows are still valid. */
static bool return_from_exit(rlua_runner *r) {
    const rl_program *program = r->frame->program;
    bool reads_other_rows = program->reads_other_entities || r->ctx->query->core->plan->relational;
    /* Every change advances the world's clock. The only harmless ones are to the row's own entity,
     * and those only if no other row can read them. */
    bool stayed_local = r->call->stayed_local;
    bool world_unchanged = (stayed_local && !reads_other_rows) ||
                           rl_clock(r->world) - r->exit_clock ==
                               (reads_other_rows ? 0 : r->call->loop->stores - r->exit_stores);
    r->profile->exits_to_scalar = r->visited == r->stats->rows[RLUA_TIER_INTERPRETED];

    /* An exit splits the block, so the write-back steps run again. */
    int64_t cost = RLUA_EXIT_COST +
                   (r->profile->exits_to_scalar ? RLUA_SCALAR_ENTRY_COST
                    : r->call->loop->driver     ? RLUA_RESUME_COST
                                                : 0) +
                   3 * RLUA_STEP_COST * (int64_t)(program->step_count - program->first_write_back);
    charge(r, cost);
    rlua_meter(r->ctx, cost);
    if (r->exit_site >= 0 && r->ctx->kernel->sites[r->exit_site].at_unroll_limit &&
        rlua_count_unroll_exit(r->profile, r->ctx->kernel)) {
        unload(r);
        return false;
    }
    bool still_valid =
        (stayed_local || reload_inputs(r)) && world_unchanged && !program->invalidated_by_exit;
    if (!still_valid) {
        /* Expect the next exit about as far away as this one was, and compute twice that far. */
        uint32_t gap = r->since_exit;
        r->window = gap < MIN_WINDOW / 2 ? MIN_WINDOW : gap < RL_BLOCK / 2 ? 2 * gap : RL_BLOCK;
    }
    r->since_exit = 0;
    return still_valid;
}

/* Drops the rest of the block if the exit has invalidated it or used up the credit. */
static void end_exit(rlua_runner *r) {
    int64_t wasted = (int64_t)(r->block_end - r->row) *
                     (r->frame->program->cost + (r->checks_staged ? 32 : 0)) / 16;
    r->detour = RLUA_NO_DETOUR;
    if (!return_from_exit(r) || r->profile->credit < 0) {
        charge(r, wasted);
        r->block_end = 0;
    }
    rl_touch_world(r->world);
}

/* Keeps for a later loop the changes of the rows just written back that failed a predicate. */
static void skip_refused_rows(const rlua_runner *r) {
    const rl_frame *frame = r->frame;
    RL_EACH_ROW(row, frame->block.live) {
        if (!rl_mask_has(&frame->passed, row)) {
            rl_loop_skip(&r->call->loop->core, frame->span.table->entities[frame->base + row]);
        }
    }
}

/* Whether each write-back must be followed by skip_refused_rows(). */
static inline bool refuses_changes(const rlua_runner *r) {
    return r->call->loop->core.consumes && r->frame->program->counts_rows;
}

/* Computes one block, from the next row on. */
static void compute_block(rlua_runner *r, bool check_staged) {
    rl_frame *frame = r->frame;
    const rl_span *span = &r->span;
    uint32_t row = r->row;
    rl_span block = *span;
    block.first = row;
    block.end = rl_block_end(row, span->end - row > r->window ? row + r->window : span->end);
    r->window = r->window < RL_BLOCK / 2 ? 2 * r->window : RL_BLOCK;
    if (RL_UNLIKELY(r->ctx->metered) && (check_staged || span->unfiltered)) {
        rlua_meter(r->ctx, RLUA_FILTER_COST * (int64_t)(block.end - row) * frame->plan->term_count);
    }
    rl_frame_compute(frame, &block, check_staged);
    charge_for_compute(r, block.end - row);
    r->block_end = block.end;
    r->checks_staged = check_staged;
}

/* Writes the computed rows back up to the next that exits, and begins that exit. */
static void write_back(rlua_runner *r) {
    uint32_t row = r->row;
    uint32_t exit = rl_frame_next_exit(r->frame, row);
    if (exit > row) {
        rl_frame_write_back(r->frame, row, exit);
        r->call->loop->next = r->row = exit;
        if (refuses_changes(r)) {
            skip_refused_rows(r);
        }
        finish_rows(r, rl_span_size(&r->span, row, exit));
    }
    if (exit < r->block_end) {
        begin_exit(r);
    }
}

/* The fast path, for rows that cannot exit: runs many blocks at once. */
static inline void run_without_exits(rlua_runner *r) {
    uint32_t row = r->row;
    rl_span piece = r->span;
    piece.first = row;
    uint32_t most =
        RL_UNLIKELY(r->ctx->metered) ? rows_per_charge(r->frame->program) : POLL_INTERVAL;
    piece.end = piece.end - row > most ? row - row % RL_GROUP + most : piece.end;
    rl_frame_run(r->frame, &piece);
    r->call->loop->next = r->row = piece.end;
    finish_rows(r, piece.end - row);
    charge_for_compute(r, piece.end - row);
}

/* Whether staged changes may concern an entity of the span from `row` on. */
static inline bool may_have_staged_changes(rlua_runner *r, uint32_t row) {
    const rl_loop *loop = &r->call->loop->core;
    return rl_has_staged_entities(r->world) && !rl_loop_span_unchanged(loop) &&
           rl_staged_ahead(&r->staged_cursor, loop, row);
}

/* Runs the rest of the span; false if it stops for a `for`. Each iteration runs some rows, or
 * loads, checks or drops a kernel. */
static bool run_span(rlua_runner *r) {
    const rl_span *span = &r->span;
    while (r->detour || r->row < span->end) {
        if (r->detour) {
            if (!run_detour(r)) {
                return false;
            }
            (r->detour == RLUA_EXITING ? end_exit : end_backoff)(r);
            r->call->loop->next = RLUA_MAX(r->call->loop->next, r->row);
        } else if (r->row < r->block_end) {
            write_back(r);
        } else if (r->frame && !check_credit(r)) {
            back_off(r);
        } else if (r->frame && r->since_poll >= POLL_INTERVAL) {
            poll_hook(r);
        } else if (r->frame) {
            bool check_staged = may_have_staged_changes(r, r->row);
            if (check_staged || span->unfiltered || span->subset || r->frame->program->may_exit ||
                refuses_changes(r)) {
                compute_block(r, check_staged);
            } else {
                run_without_exits(r);
            }
        } else if (r->given_up || r->profile->backoff) {
            begin_backoff(r);
        } else {
            load_kernel(r);
        }
    }
    return true;
}

/* A kernel takes whole tables, and joins a list's neighbours. A `for` without one takes the core
 * loop's own spans, and must go on with those to the end of their table. */
static bool next_span(rlua_runner *r) {
    rlua_loop *loop = r->call->loop;
    rl_loop *core = &loop->core;
    if (loop->driver && (!r->frame || core->row)) {
        if (!rl_loop_next(core)) {
            return false;
        }
        r->span = (rl_span){.table = core->table,
                            .columns = core->columns,
                            .first = core->first,
                            .end = core->first + core->count};
    } else if (!rl_next_span(core, &r->span)) {
        return false;
    } else if (core->listed && r->frame) {
        rl_join_spans(core, &r->span, &r->subset);
    }
    loop->next = r->row = r->span.first;
    r->block_end = 0;
    r->cursors_bound = false;
    rlua_meter(r->ctx, RLUA_SPAN_COST);
    return true;
}

/* Leaves the Lua stack to a `for`. While there is nothing to try, the `for` need not come back. */
static void pause_run(rlua_runner *r) {
    rlua_loop *loop = r->call->loop;
    rlua_temp_refs_end(loop->world, r->temp_refs);
    if (r->detour == RLUA_BACKING_OFF && r->call->interprets_all && r->row == r->span.end &&
        !r->span.subset) {
        loop->drive_at = r->given_up           ? UINT64_MAX
                         : r->profile->backoff ? loop->steps + r->detour_rows + r->profile->backoff
                                               : 0;
    }
}

bool rlua_continue_run(rlua_runner *r) {
    rlua_world *world = r->ctx->world;
    do {
        if (!run_span(r)) {
            pause_run(r);
            return false;
        }
    } while (next_span(r));
    if (world->temp_refs.count > r->temp_refs) {
        rlua_temp_refs_end(world, r->temp_refs);
    }
    return true;
}

void rlua_interrupt_run(rlua_runner *r) {
    if (r->span.end && r->span.mixed) {
        put_span_back(r, r->call->loop->next);
    }
    forget_kernel(r);
    /* A `for` that was going on by itself still is, and its rows belong to the back-off. */
    r->detour = r->call->loop->drive_at ? RLUA_BACKING_OFF : RLUA_NO_DETOUR;
    r->visited = r->detour_rows = r->detour_end = r->row = r->span.end = 0;
    r->staged_cursor = (rl_staged_cursor){0};
}

void rlua_finish_run(rlua_runner *r) {
    const rlua_loop *loop = r->call->loop;
    rlua_each_stats *stats = r->stats;
    if (r->detour == RLUA_BACKING_OFF) { /* A `for` has ended by itself, perhaps early. */
        end_backoff(r);
        uint64_t rows = rlua_all_rows(stats->rows) - r->visited;
        r->backoff_rows -= r->detour_rows - RLUA_MIN(rows, r->detour_rows);
    }
    rlua_amortise_compilation(r->profile, r->kernel_rows - r->exits, r->backoff_rows + r->exits);
    /* A run that interpreted no row has also saved creating the cursors. */
    r->profile->credit += loop->has_cursors ? 0 : RLUA_CURSOR_COST * (int64_t)loop->yield_count;
    if (r->backoff_rows > r->kernel_rows && !r->given_up) {
        set_reason(stats, r->profile->line, r->profile->reason);
    }
}

/* A list that was made before the world was locked is checked row by row, which leaves spans of one
 * row. One check of it all does instead, if all of it still matches. */
static void check_list(const rlua_runner *r) {
    rl_loop *core = &r->call->loop->core;
    for (uint32_t at = core->at; at < core->list.count; at++) {
        if (!rl_entity_matches(r->world, core->query->plan, core->list.items[at])) {
            return;
        }
    }
    core->recheck = false;
}

bool rlua_begin_run(rlua_runner *r, rlua_each_call *call) {
    rlua_run_context *ctx = &call->ctx;
    rlua_profile *profile = call->profile;
    rl_loop *core = &call->loop->core;
    bool hooked = lua_gethookmask(ctx->L) != 0;
    call->profile_index = lua_gettop(ctx->L);
    call->ignores_entity = !profile->reads_entity && !hooked;
    ctx->prototype = profile->prototype;
    ctx->subject.code = profile->prototype->code;
    ctx->metered = hooked && rlua_budget_left(ctx->L) != INT64_MAX;
    rlua_meter(ctx, RLUA_RUN_COST + RLUA_FILTER_COST * (int64_t)core->list.count);
    if (call->compile == RLUA_COMPILE_NEVER || call->compile == RLUA_COMPILE_SCALAR) {
        return false;
    }

    /* A run that falls entirely within a back-off only counts its rows off, so that it costs no
     * more than interpreting does. */
    uint64_t rows = profile->backoff ? rl_loop_size(core) : 0;
    if (rows < profile->backoff) {
        profile->backoff -= rows;
        rlua_amortise_compilation(profile, 0, rows);
        set_reason(&call->stats, profile->line, profile->reason);
        return false;
    }

    luaL_checkstack(ctx->L, LUA_MINSTACK, NULL);
    memset(r, 0, offsetof(rlua_runner, detour_end));
    r->call = call;
    r->stats = &call->stats;
    r->world = ctx->world->core;
    r->ctx = ctx;
    r->profile = profile;
    r->temp_refs = ctx->world->temp_refs.count;
    r->window = RL_BLOCK;
    r->span.end = 0;
    /* If this run is inside another kernel's exit, that kernel must see that rows may change. */
    rl_touch_world(r->world);
    if (!profile->backoff) {
        load_kernel(r);
    }
    call->stats.has_kernel = r->frame != NULL;
    if (r->frame && core->recheck) {
        check_list(r);
    }
    if (r->frame && r->world->threads > 1 &&
        rl_frame_run_parallel(r->frame, core, ctx->metered ? meter_rows : NULL, r)) {
        core->at = core->query->plan->tables.count;
        finish_rows(r, (uint32_t)r->frame->rows);
        poll_hook(r);
    }
    return true;
}
