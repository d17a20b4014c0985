/* The short way to run a system whose kernel cannot exit, which matters when it has few rows.
 *
 * Such a run calls no script and allocates nothing, so it needs no protected call, lock or loop. It
 * only checks the guards, and runs the kernel on each table. Whenever that is not enough it does
 * nothing, and the system runs in the ordinary way, which may make it steady again. */
#include "bindings/compiler/driver/run.h"

/* A longer run gains nothing here. One with more work may gain by threads, if there are any. */
enum { MAX_STEADY_ROWS = 4096, MAX_UNSHARED_WORK = 500000 };

/* Whether the credit is high enough that run.c would not look closely at the kernel's gains. */
static bool gains_clearly(const rlua_profile *profile, const rlua_kernel *kernel) {
    return profile->credit >= rlua_safe_credit(kernel->program);
}

static bool loads_without_allocating(const rlua_kernel *kernel) {
    for (int i = 1; i < kernel->input_count; i++) {
        const rlua_input *input = &kernel->inputs[i];
        if (input->origin == RLUA_FROM_METHOD || input->expected.kind == RLUA_INPUT_STRING ||
            input->expected.kind == RLUA_INPUT_VALUE) {
            return false;
        }
    }
    return true;
}

void rlua_consider_steady(const rlua_each_call *call, int report) {
    const rlua_run_context *ctx = &call->ctx;
    rlua_kernel *kernel = ctx->kernel;
    call->report->steady = NULL;
    if (!kernel || kernel->program->may_exit || kernel->program->externals.lookup_count ||
        ctx->predicates || call->loop->core.listed || *call->stats.reason ||
        !gains_clearly(call->profile, kernel) || !loads_without_allocating(kernel)) {
        return;
    }
    lua_pushvalue(ctx->L, ctx->anchors - 1);
    lua_setiuservalue(ctx->L, report, RLUA_REPORT_STEADY);
    lua_pushvalue(ctx->L, ctx->anchors);
    lua_setiuservalue(ctx->L, report, RLUA_REPORT_ANCHORS);
    call->report->steady = kernel;
    call->report->steady_profile = call->profile;
    call->report->steady_plan = ctx->query->core->plan;
}

/* Whether every row of the plan's tables matches, and they are few. */
static bool has_few_plain_rows(const relics_world *core, const rl_plan *plan,
                               const rl_program *program) {
    uint64_t rows = 0;
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        const rl_matched_table *matched = &plan->tables.items[i];
        rows += matched->table->count;
        if (matched->by_row || matched->table->dying || rows > MAX_STEADY_ROWS) {
            return false;
        }
    }
    return core->threads == 1 || rows * program->cost <= MAX_UNSHARED_WORK;
}

/* Runs the loaded kernel, and returns the number of rows. */
static uint64_t run_tables(const rlua_run_context *ctx, const rl_plan *plan,
                           rlua_profile *profile) {
    const rlua_kernel *kernel = ctx->kernel;
    rl_frame *frame = kernel->frame;
    frame->world = ctx->world->core;
    frame->plan = plan;
    frame->rows = 0;
    frame->counts_branch_work = false;
    rl_touch_world(frame->world);
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        const rl_table *table = plan->tables.items[i].table;
        rl_frame_run_table(frame, table, plan->columns.items + (size_t)i * plan->yield_count);
        profile->credit -= rlua_blocks_cost(kernel->program, table->count);
    }
    if (kernel->accumulator_count) {
        rlua_write_back_accumulators(ctx);
    }
    int64_t saved = rlua_row_cost(kernel) * (int64_t)frame->rows - rlua_load_cost(kernel) +
                    RLUA_CURSOR_COST * (int64_t)plan->yield_count;
    profile->credit = RLUA_MIN(profile->credit + saved, RLUA_FULL_CREDIT);
    rlua_amortise_compilation(profile, frame->rows, 0);
    return frame->rows;
}

bool rlua_run_steady(rlua_report *report, const rlua_query *query, rlua_body push, void *argument) {
    rlua_world *world = query->world;
    relics_world *core = world->core;
    lua_State *L = world->state->current;
    rlua_kernel *kernel = report->steady;
    rl_plan *plan = report->steady_plan;
    if (!query->core || rl_has_staged_entities(core) || core->binding.coroutine_loops ||
        world->suspended.count || lua_gethookmask(L) ||
        !gains_clearly(report->steady_profile, kernel) ||
        rl_plan_refresh(core, plan) != RELICS_OK || !rl_query_by_tables(query->core) ||
        !has_few_plain_rows(core, plan, kernel->program) ||
        !lua_checkstack(L, LUA_MINSTACK + rlua_stack_for_inputs(kernel))) {
        return false;
    }
    int top = lua_gettop(L);
    push(L, argument);
    int dt = top + RLUA_STEADY_VALUES;
    lua_getiuservalue(L, dt - 2, RLUA_REPORT_ANCHORS);
    rlua_run_context ctx;
    rlua_start_context(&ctx, L, query, dt - 1);
    ctx.unprotected = true;
    ctx.kernel = kernel;
    ctx.anchors = dt + 1;
    bool loaded = rlua_load_inputs(&ctx);
    if (loaded) {
        uint64_t rows = run_tables(&ctx, plan, report->steady_profile);
        report->last.rows[RLUA_TIER_VECTOR] = rows;
        report->compiled = true;
    }
    lua_settop(L, top);
    return loaded;
}
