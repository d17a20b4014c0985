/* Has the rows that exit from a vector kernel run by the scalar kernel or the interpreter.
 *
 * Such a row runs from the top, and may change anything. So the inputs are then loaded and guarded
 * again, and the remaining rows of the block are computed again unless the inputs and the world are
 * as they were. */
#include "bindings/compiler/driver/run.h"

enum { MIN_WINDOW = 16 }; /* The fewest rows worth computing ahead of a likely exit. */

void rlua_begin_exit(rlua_runner *r) {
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
        rlua_set_reason(r->stats, 0, "visits an entity that has staged changes");
        rlua_set_site_reason(r, r->exit_site);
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
    r->profile->credit -= cost;
    rlua_meter(r->ctx, cost);
    if (r->exit_site >= 0 && r->ctx->kernel->sites[r->exit_site].at_unroll_limit &&
        rlua_count_unroll_exit(r->profile, r->ctx->kernel)) {
        rlua_unload_kernel(r);
        return false;
    }
    bool still_valid =
        (stayed_local || rlua_reload_inputs(r)) && world_unchanged && !program->invalidated_by_exit;
    if (!still_valid) {
        /* Expect the next exit about as far away as this one was, and compute twice that far. */
        uint32_t gap = r->since_exit;
        r->window = gap < MIN_WINDOW / 2 ? MIN_WINDOW : gap < RL_BLOCK / 2 ? 2 * gap : RL_BLOCK;
    }
    r->since_exit = 0;
    return still_valid;
}

void rlua_end_exit(rlua_runner *r) {
    int64_t wasted = (int64_t)(r->block_end - r->row) *
                     (r->frame->program->cost + (r->checks_staged ? 32 : 0)) / 16;
    r->detour = RLUA_NO_DETOUR;
    if (!return_from_exit(r) || r->profile->credit < 0) {
        r->profile->credit -= wasted;
        r->block_end = 0;
    }
    rl_touch_world(r->world);
}
