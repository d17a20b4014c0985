/* Loads a vector kernel for a run, checks its inputs again after the script has run, and drops it
 * when it does not suit or does not gain. */
#include "bindings/compiler/driver/run.h"

enum {
    MAX_UNCOMPILABLE_RUNS = 64, /* After this many, an uncompilable function backs off too. */
    MISS_BACKOFF = 500,         /* Rows to interpret after a miss that could not compile. */
    TRIAL_CREDIT = 4000,        /* The credit that a kernel starts with after a back-off. */
    BACKOFF_RATIO = 25,         /* A back-off lasts this many times as long as its trial lost. */
    MAX_FAILURES = 4,           /* Consecutive back-off n is n times as long, up to this n. */
};

void rlua_set_reason(rlua_each_stats *stats, int line, const char *reason) {
    if (!stats->rows[RLUA_TIER_INTERPRETED]) {
        size_t length = RLUA_MIN(strlen(reason), sizeof stats->reason - 1);
        memcpy(stats->reason, reason, length);
        stats->reason[length] = '\0';
        stats->line = line;
    }
}

void rlua_set_site_reason(rlua_runner *r, int site) {
    if (site >= 0) {
        rlua_set_reason(r->stats, r->ctx->kernel->sites[site].line,
                        r->ctx->kernel->sites[site].reason);
    }
}

void rlua_unload_kernel(rlua_runner *r) {
    rlua_forget_kernel(r);
    lua_settop(r->ctx->L, r->call->profile_index);
    rlua_temp_refs_end(r->ctx->world, r->temp_refs);
}

void rlua_back_off(rlua_runner *r) {
    rlua_profile *profile = r->profile;
    int64_t lost = TRIAL_CREDIT - profile->credit;
    profile->failures += profile->failures < MAX_FAILURES;
    profile->backoff =
        (uint64_t)(lost * BACKOFF_RATIO * profile->failures / rlua_row_saving(r)) + 1;
    profile->credit = TRIAL_CREDIT;
    profile->line = r->exits ? r->stats->line : 0;
    snprintf(profile->reason, sizeof profile->reason, "%s",
             r->exits ? r->stats->reason : "has too few rows at a time to gain by a vector kernel");
    rlua_unload_kernel(r);
}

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
    rlua_unload_kernel(r);
}

/* Points the frame of the kernel that has just been loaded at this run. Other runs share it. */
static void bind_frame(rlua_runner *r) {
    r->last_load = r->ctx->kernel->load_count;
    r->input_refs = r->ctx->world->temp_refs.count;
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
    rlua_set_site_reason(r, kernel->reported_site);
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
    rlua_set_reason(r->stats, 0, "runs under a debugger's hook");
    give_up(r, 0);
    return true;
}

void rlua_load_kernel(rlua_runner *r) {
    if (give_up_if_debugged(r)) {
        return;
    }
    if (!rlua_select_kernel(r->ctx, r->call->profile_index,
                            r->call->compile == RLUA_COMPILE_REQUIRE)) {
        rlua_set_reason(r->stats, 0, "reads variables whose types or loop bounds keep changing");
        give_up(r, MISS_BACKOFF);
    } else if (!r->ctx->kernel->frame) {
        give_up_uncompilable(r);
    } else {
        bind_frame(r);
        r->profile->uncompilable_runs = 0;
        if (!r->exits) {
            rlua_set_site_reason(r, r->ctx->kernel->reported_site);
        }
        if (r->call->compile != RLUA_COMPILE_REQUIRE) {
            r->profile->credit -= rlua_load_cost(r->ctx->kernel);
        }
    }
}

/* A `for` has lost its stack and its temporary references when it comes back from an exit. */
static bool refresh_inputs(const rlua_runner *r) {
    if (r->call->loop->driver) {
        return false;
    }
    rlua_temp_refs_end(r->ctx->world, r->input_refs);
    return rlua_refresh_inputs(r->ctx);
}

static bool load_inputs_afresh(const rlua_runner *r) {
    lua_settop(r->ctx->L, r->ctx->anchors);
    rlua_temp_refs_end(r->ctx->world, r->temp_refs);
    return rlua_load_inputs(r->ctx);
}

bool rlua_reload_inputs(rlua_runner *r) {
    rlua_kernel *kernel = r->ctx->kernel;
    bool no_nested_run = kernel->load_count == r->last_load;
    uint64_t revision = kernel->program->revision;
    uint64_t clock = rl_clock(r->world); /* Loading can run a finalizer. */
    if (give_up_if_debugged(r)) {
        return false;
    }
    r->profile->credit -= rlua_load_cost(kernel);
    if (!(no_nested_run && refresh_inputs(r)) && !load_inputs_afresh(r)) {
        rlua_unload_kernel(r);
        return false;
    }
    if (RL_UNLIKELY(r->ctx->metered)) {
        rlua_meter(r->ctx, revision == kernel->program->revision ? rlua_load_cost(kernel)
                                                                 : rlua_worst_load_cost(kernel));
    }
    bind_frame(r);
    return no_nested_run && revision == kernel->program->revision && clock == rl_clock(r->world);
}

void rlua_poll_hook(rlua_runner *r) {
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
    rlua_reload_inputs(r);
}
