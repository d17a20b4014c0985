/* Drives a vector kernel over a loop. Read from the bottom up: rlua_continue_run(), run_span(),
 * rlua_compute_block(), write_back().
 *
 * A block of rows is computed first, and then written back in order, up to the first row that
 * exits. exits.c has that row run by another tier, and loading.c loads and drops the kernel.
 *
 * A kernel is kept only while it gains. The function's profile has a credit, which rises by what
 * the interpreter would have spent and falls by what the kernel spends, as cache.h estimates them.
 * When the credit runs out the function backs off: it is interpreted for a number of rows in
 * proportion to the loss, and then the kernel gets another trial.
 *
 * Under an instruction budget, the same estimates are charged to the budget, between blocks or
 * before a block is written back. So a run that is stopped leaves no row half written. */
#include "bindings/compiler/driver/run.h"
#include "src/kernel/vector/gathered.h"

enum {
    METER_INTERVAL = 1000000, /* The most nanoseconds, or else one block, between charges. */
};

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
    return rows < RLUA_POLL_INTERVAL ? (uint32_t)(rows / RL_BLOCK + 1) * RL_BLOCK
                                     : RLUA_POLL_INTERVAL;
}

/* Credit. */

bool rlua_check_credit(rlua_runner *r) {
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

/* Turns the branch work that was counted for `rows` rows into a saving, which is credited only for
 * those of them that get written back. */
static void note_branch_work(rlua_runner *r, uint32_t rows) {
    int64_t work = (int64_t)r->frame->branch_work;
    int64_t step = rlua_has_scalar_rival(r) ? RLUA_SCALAR_STEP_COST : RLUA_BRANCH_STEP_COST;
    r->branch_saving = work && rows ? step * RL_BLOCK * work / rows : 0;
    r->frame->branch_work = 0;
}

/* Charges for computing `rows` rows and their lookups. */
static void charge_for_compute(rlua_runner *r, uint32_t rows) {
    rl_frame *frame = r->frame;
    int64_t blocks = (rows + RL_BLOCK - 1) / RL_BLOCK;
    if (RL_UNLIKELY(r->ctx->metered)) {
        meter_rows(r, rows, (uint64_t)blocks);
    }
    r->profile->credit -=
        rlua_blocks_cost(frame->program, rows) + RLUA_TABLE_READ_COST * (int64_t)frame->cache_fills;
    frame->cache_fills = 0;
}

/* Running rows. */

/* Gives the detour's rows that belong to the span and match the query to rlua_run_rows().
 * Returns false if that hands some to a `for`. */
static bool run_detour(rlua_runner *r) {
    const rl_span *span = &r->span;
    rlua_loop *loop = r->call->loop;
    rlua_bind_span_cursors(r);
    while (r->row < r->detour_end) {
        uint32_t first = r->row;
        r->row = span->mixed || span->subset ? first + 1 : r->detour_end;
        bool belongs = span->mixed ? rl_entity_matches(r->world, r->ctx->query->core->plan,
                                                       span->table->entities[first])
                                   : rl_span_has(span, first);
        if (belongs && !rlua_run_rows(r->call, first, r->row)) {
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

void rlua_finish_rows(rlua_runner *r, uint32_t rows) {
    r->stats->rows[RLUA_TIER_VECTOR] += r->frame->rows;
    r->frame->rows = 0;
    r->kernel_rows += rows;
    r->since_exit += rows;
    r->since_poll += rows;
    r->profile->credit += rlua_row_saving(r) * rows + r->branch_saving * rows / RL_BLOCK;
    if (r->ctx->kernel->accumulator_count) {
        rlua_write_back_accumulators(r->ctx);
    }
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

void rlua_compute_block(rlua_runner *r, bool check_staged) {
    rl_frame *frame = r->frame;
    const rl_span *span = &r->span;
    uint32_t row = r->row;
    rl_span block = *span;
    block.first = row;
    uint32_t most = RL_UNLIKELY(r->profile->exits_drop_rows) ? rlua_rows_to_compute(r) : RL_BLOCK;
    block.end = rl_block_end(row, span->end - row > most ? row + most : span->end);
    if (RL_UNLIKELY(r->ctx->metered) && (check_staged || span->unfiltered)) {
        rlua_meter(r->ctx, RLUA_FILTER_COST * (int64_t)(block.end - row) * frame->plan->term_count);
    }
    rl_frame_compute(frame, &block, check_staged);
    note_branch_work(r, block.end - row);
    charge_for_compute(r, block.end - row);
    r->block_end = block.end;
    r->checks_staged = check_staged;
    if (r->has_saved_cells) {
        r->profile->exits_change_world = r->doubts_block;
        r->has_saved_cells = r->doubts_block = false;
    }
}

/* Writes the computed rows back up to the next that exits, and begins that exit. */
static void write_back(rlua_runner *r) {
    uint32_t row = r->row;
    uint32_t exit = rl_frame_next_exit(r->frame, row);
    if (r->doubts_block && !rl_frame_cells_unchanged(r->frame, row, exit)) {
        rlua_drop_block(r);
        return;
    }
    if (exit > row) {
        RL_PREFETCH(r->span.table->entities + exit); /* Few programs have read the ids. */
        rl_frame_write_back(r->frame, row, exit);
        r->call->loop->next = r->row = exit;
        if (refuses_changes(r)) {
            skip_refused_rows(r);
        }
        rlua_finish_rows(r, rl_span_size(&r->span, row, exit));
    }
    if (exit < r->block_end) {
        rlua_take_exit(r);
    }
}

/* The fast path, for rows that cannot exit: runs many blocks at once. */
static inline void run_without_exits(rlua_runner *r) {
    uint32_t row = r->row;
    rl_span piece = r->span;
    piece.first = row;
    uint32_t most =
        RL_UNLIKELY(r->ctx->metered) ? rows_per_charge(r->frame->program) : RLUA_POLL_INTERVAL;
    piece.end = piece.end - row > most ? row - row % RL_GROUP + most : piece.end;
    rl_frame_run(r->frame, &piece);
    r->call->loop->next = r->row = piece.end;
    note_branch_work(r, piece.end - row);
    rlua_finish_rows(r, piece.end - row);
    charge_for_compute(r, piece.end - row);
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
            (r->detour == RLUA_EXITING ? rlua_end_exit : end_backoff)(r);
            r->call->loop->next = RLUA_MAX(r->call->loop->next, r->row);
        } else if (r->row < r->block_end) {
            write_back(r);
        } else if (r->frame && !rlua_check_credit(r)) {
            rlua_back_off(r);
        } else if (r->frame && r->since_poll >= RLUA_POLL_INTERVAL) {
            rlua_poll_hook(r);
        } else if (r->frame) {
            bool check_staged = rlua_staged_ahead(r);
            if (check_staged || span->unfiltered || span->subset || r->frame->program->may_exit ||
                refuses_changes(r)) {
                rlua_compute_block(r, check_staged);
            } else {
                run_without_exits(r);
            }
        } else if (r->given_up || r->profile->backoff) {
            begin_backoff(r);
        } else {
            rlua_load_kernel(r);
        }
    }
    return true;
}

/* Runs a list's next rows in gathered blocks, for as long as they are scattered. It stops at a row
 * that exits, or that reads what its block has written, and leaves that row to a span. */
static void run_gathered(rlua_runner *r) {
    rl_loop *core = &r->call->loop->core;
    /* The first blocks are short, since the rows after an exit are computed in vain. */
    for (uint32_t most = 2 * RL_GROUP;
         rl_loop_is_scattered(core) && rlua_check_credit(r) && r->since_poll < RLUA_POLL_INTERVAL;
         most = RLUA_MIN(2 * most, RL_BLOCK)) {
        uint32_t count = rl_frame_compute_gathered(r->frame, core, most);
        if (!count) {
            return;
        }
        uint32_t done = rl_frame_next_exit(r->frame, 0);
        note_branch_work(r, count);
        charge_for_compute(r, count);
        rlua_meter(r->ctx, RLUA_FILTER_COST * (int64_t)count);
        r->profile->credit -= RLUA_FILTER_COST * (int64_t)(count - done);
        if (done) {
            rl_frame_write_back_gathered(r->frame, core, done);
            if (refuses_changes(r)) {
                skip_refused_rows(r);
            }
            rlua_finish_rows(r, done);
        }
        if (done < count) {
            return;
        }
    }
}

/* A kernel takes whole tables, and joins a list's neighbours. A `for` without one takes the core
 * loop's own spans, and must go on with those to the end of their table. */
static bool next_span(rlua_runner *r) {
    rlua_loop *loop = r->call->loop;
    rl_loop *core = &loop->core;
    if (core->listed && r->frame) {
        run_gathered(r);
    }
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
    if (r->detour == RLUA_BACKING_OFF && r->row == r->span.end && !r->span.subset) {
        uint64_t due = r->given_up           ? UINT64_MAX
                       : r->profile->backoff ? loop->steps + r->detour_rows + r->profile->backoff
                                             : 0;
        loop->drive_at = RLUA_MIN(due, r->call->interprets_until);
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
    rlua_forget_kernel(r);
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
    r->profile->exits_drop_rows &= r->exits || !r->kernel_rows;
    /* A run that needed no other tier has also saved starting one. */
    if (r->profile->exits_to_scalar) {
        r->profile->credit += r->exits || r->backoff_rows ? 0 : RLUA_SCALAR_ENTRY_COST;
    } else if (!loop->has_cursors) {
        r->profile->credit += RLUA_CURSOR_COST * (int64_t)loop->yield_count;
    }
    if (r->backoff_rows > r->kernel_rows && !r->given_up) {
        rlua_set_reason(stats, r->profile->line, r->profile->reason);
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

/* Takes the rows of a run that has no vector kernel off the back-off. Returns false. */
static bool count_off_run(const rlua_each_call *call) {
    uint64_t rows = rl_loop_size(&call->loop->core);
    call->profile->backoff -= RLUA_MIN(call->profile->backoff, rows);
    rlua_amortise_compilation(call->profile, 0, rows);
    return false;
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
    if (profile->backoff && rl_loop_size(core) < profile->backoff) {
        rlua_set_reason(&call->stats, profile->line, profile->reason);
        return count_off_run(call);
    }

    if (call->loop->driver && profile->had_kernel && !core->list.count &&
        !core->query->plan->tables.count) {
        call->stats.has_kernel = true;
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
    r->span.end = 0;
    /* If this run is inside another kernel's exit, that kernel must see that rows may change. */
    rl_touch_world(r->world);
    if (!profile->backoff) {
        rlua_load_kernel(r);
    }
    call->stats.has_kernel = profile->had_kernel = r->frame != NULL;
    if (r->given_up) {
        return count_off_run(call);
    }
    if (r->frame && core->recheck) {
        check_list(r);
    }
    if (r->frame && r->world->threads > 1 &&
        rl_frame_run_parallel(r->frame, core, ctx->metered ? meter_rows : NULL, r)) {
        core->at = core->query->plan->tables.count;
        note_branch_work(r, (uint32_t)r->frame->rows);
        rlua_finish_rows(r, (uint32_t)r->frame->rows);
        rlua_poll_hook(r);
    }
    return true;
}
