/* Has the rows that exit from a vector kernel run by the scalar kernel or the interpreter.
 *
 * Such a row runs from the top, and may change anything. So the inputs are then loaded and guarded
 * again, and the remaining rows of the block are computed again unless the inputs and the world are
 * as they were. If a kernel reads only its rows' own cells, it is enough that those are.
 *
 * Most exits only despawn, set or emit, and the scalar kernel says so. It then stays entered for
 * the rest of the span, and the two kernels take turns, in the order of the rows, with none of
 * those checks between them. */
#include "bindings/compiler/driver/run.h"

#include <math.h>

enum { MIN_WINDOW = 16 }; /* The fewest rows worth computing ahead of a likely exit. */

static void count_exits(rlua_runner *r, uint32_t rows, int site) {
    if (!r->exits) {
        rlua_set_reason(r->stats, 0, "visits an entity that has staged changes");
        rlua_set_site_reason(r, site);
    }
    r->exits += rows;
    r->kernel_rows += rows;
}

/* The cost of running the write-back steps once more, because an exit has split a block. */
static int64_t split_cost(const rl_program *program) {
    return RLUA_STEP_COST * (int64_t)(program->step_count - program->first_write_back);
}

static bool reads_other_rows(const rlua_runner *r) {
    return r->frame->program->reads_other_entities || r->ctx->query->core->plan->relational;
}

/* Whether the computed rows stay valid when an exit changes, or despawns, its own entity. */
static bool survives_local_exits(const rlua_runner *r) {
    return !reads_other_rows(r) && !r->frame->program->reads_liveness;
}

/* Exits one at a time. */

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
    count_exits(r, 1, r->exit_site);
    const rl_program *program = r->frame->program;
    if (r->profile->exits_change_world && !r->has_saved_cells && program->may_exit &&
        !program->invalidated_by_exit && survives_local_exits(r)) {
        rl_frame_save_cells(r->frame, r->row);
        r->has_saved_cells = true;
    }
    r->call->stayed_local = false;
    r->visited = r->stats->rows[RLUA_TIER_INTERPRETED];
    r->detour = RLUA_EXITING;
    r->detour_end = r->row + 1;
}

/* Whether the host's functions would give other results since the latest exit, which was local. */
static bool has_affected_host(const rlua_runner *r) {
    const rl_externals *externals = &r->frame->program->externals;
    relics_entity entity = r->span.table->entities[r->detour_end - 1];
    for (uint32_t i = 0; i < externals->function_count; i++) {
        const rl_function *function = &externals->functions[i];
        if (function->reads &&
            (!function->is_affected || function->is_affected(function->context, entity))) {
            return true;
        }
    }
    return false;
}

/* Returns to the kernel. Returns whether the results computed for later rows are still valid. */
static bool return_from_exit(rlua_runner *r) {
    const rl_program *program = r->frame->program;
    /* Every change advances the world's clock. The only harmless ones are to the row's own entity,
     * and those only if no other row can read them. */
    bool stayed_local = r->call->stayed_local;
    bool world_unchanged = (stayed_local && survives_local_exits(r)) ||
                           rl_clock(r->world) - r->exit_clock ==
                               (reads_other_rows(r) ? 0 : r->call->loop->stores - r->exit_stores);
    if (!world_unchanged) {
        r->profile->exits_change_world = true;
        r->doubts_block = r->has_saved_cells;
        world_unchanged = r->has_saved_cells && !r->checks_staged && !rlua_staged_ahead(r);
    }
    r->profile->exits_to_scalar = r->visited == r->stats->rows[RLUA_TIER_INTERPRETED];
    bool at_unroll_limit = r->exit_site >= 0 && r->ctx->kernel->sites[r->exit_site].at_unroll_limit;
    r->profile->exits_stay_local = stayed_local && !at_unroll_limit;

    int64_t cost = RLUA_EXIT_COST +
                   (r->profile->exits_to_scalar ? RLUA_SCALAR_ENTRY_COST
                    : r->call->loop->driver     ? RLUA_RESUME_COST
                                                : 0) +
                   3 * split_cost(program);
    r->profile->credit -= cost;
    rlua_meter(r->ctx, cost);
    if (at_unroll_limit && rlua_count_unroll_exit(r->profile, r->ctx->kernel)) {
        rlua_unload_kernel(r);
        return false;
    }
    return (stayed_local ? program->survives_local_exit && !has_affected_host(r)
                         : rlua_reload_inputs(r) && !program->invalidated_by_exit) &&
           world_unchanged;
}

/* A longer block wastes more rows at its first exit, and shorter ones pay more often to start. This
 * is the length at which the two costs are equal. */
uint32_t rlua_rows_to_compute(const rlua_runner *r) {
    const rl_program *program = r->frame->program;
    double gap = RLUA_MAX(r->profile->exit_gap, r->since_exit);
    double rows = sqrt(2 * gap * RLUA_UNITS_PER_COST * (double)rlua_blocks_cost(program, 1) /
                       (double)(rlua_row_units(program) + 1));
    return rows < MIN_WINDOW ? MIN_WINDOW : rows < RL_BLOCK ? (uint32_t)rows : RL_BLOCK;
}

static void drop_rows(rlua_runner *r, uint32_t cost, uint32_t rows) {
    r->profile->exits_drop_rows = true;
    r->profile->credit -= (int64_t)rows * (cost + (r->checks_staged ? 32 : 0)) / 16;
    r->block_end = 0;
}

void rlua_drop_block(rlua_runner *r) {
    drop_rows(r, r->frame->program->cost, r->block_end - r->row);
}

void rlua_end_exit(rlua_runner *r) {
    uint32_t cost = r->frame->program->cost;
    uint32_t rows = r->block_end - r->row;
    r->detour = RLUA_NO_DETOUR;
    r->profile->exit_gap = (3 * r->profile->exit_gap + r->since_exit) / 4;
    r->profile->exits_drop_rows = false;
    r->since_exit = 0;
    if (!return_from_exit(r) || r->profile->credit < 0) {
        drop_rows(r, cost, rows);
    }
    rl_touch_world(r->world);
}

/* Exits to a scalar kernel that stays entered. */

/* Whether the vector kernel can run while the scalar one is entered: it must not raise, use Lua, or
 * change a variable that the other has copied. The span's rows must need no further test either. */
static bool can_take_turns(const rlua_runner *r) {
    return r->profile->exits_stay_local && !r->ctx->metered && !r->ctx->kernel->accumulator_count &&
           !r->frame->program->invalidated_by_exit && survives_local_exits(r) && !r->span.mixed &&
           !r->span.subset && !r->call->loop->core.consumes && !r->doubts_block;
}

/* Runs the rest of the computed block. Returns false if it stops early, or the scalar kernel must
 * be left; `*last` then says why. */
static bool take_turns_in_block(rlua_runner *r, rlua_scalar *scalar, rlua_scalar_progress *last) {
    rl_frame *frame = r->frame;
    rl_copies copies;
    bool has_copies = rl_frame_find_copies(frame, &copies);
    uint32_t row = r->row;
    uint32_t written = 0, turns = 0;
    uint64_t scalar_rows = 0;
    bool goes_on = true;
    while (goes_on) {
        uint32_t exit = rl_frame_next_exit(frame, row);
        if (exit > row && has_copies) {
            rl_frame_copy_back(frame, &copies, row, exit);
        } else if (exit > row) {
            rl_frame_write_back(frame, row, exit);
        }
        written += exit - row;
        row = exit;
        if (row == r->block_end) {
            break;
        }
        uint32_t end = rl_frame_exits_end(frame, row);
        rlua_scalar_progress done = rlua_scalar_run_span(scalar, row, end, RLUA_TO_END);
        scalar_rows += done.rows;
        row = (uint32_t)done.next;
        turns++;
        if (RL_UNLIKELY(done.has_exited || !done.is_local || done.wants_pause || row < end)) {
            *last = done;
            goes_on = false;
        }
    }
    r->stats->rows[RLUA_TIER_SCALAR] += scalar_rows;
    r->exits += row - r->row - written;
    r->kernel_rows += row - r->row - written;
    r->call->loop->next = r->row = row;
    rlua_finish_rows(r, written);
    int64_t split = has_copies ? copies.count : 3 * split_cost(frame->program);
    r->profile->credit -= turns * (RLUA_HANDOVER_COST + split);
    return goes_on;
}

/* Runs from an exit on, at most to the end of the span. Returns true if the scalar kernel has
 * refused the next row, which is still an exit of the computed block. */
static bool take_turns(rlua_runner *r) {
    rlua_scalar *scalar = r->profile->scalar;
    rlua_scalar_call what = rlua_scalar_call_of(r->call);
    rlua_bind_span_cursors(r);
    if (rlua_scalar_backoff(r->profile) || !rlua_scalar_enter(scalar, &what)) {
        return true;
    }
    count_exits(r, 0, rl_frame_exit_site(r->frame, r->row));
    rlua_scalar_progress last = {.is_local = true};
    /* If no staged change was ahead of this block, local exits have put none there. */
    while (take_turns_in_block(r, scalar, &last) && r->row < r->span.end && !r->checks_staged &&
           r->since_poll < RLUA_POLL_INTERVAL && rlua_check_credit(r)) {
        rlua_compute_block(r, false);
    }
    r->since_exit = 0;
    r->profile->exits_stay_local = last.is_local;
    if (rlua_leave_quietly(r->ctx, scalar) && last.is_local) {
        return last.has_exited;
    }
    r->block_end = 0;
    rlua_reload_inputs(r);
    return false;
}

void rlua_take_exit(rlua_runner *r) {
    if (can_take_turns(r)) {
        r->call->skips_scalar = take_turns(r);
        if (!r->call->skips_scalar) {
            return;
        }
    }
    begin_exit(r);
}
