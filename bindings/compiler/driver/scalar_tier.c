/* Gives the rows of a loop that no vector kernel takes to the function's scalar kernel, and records
 * why the rest go to the interpreter. */
#include "bindings/compiler/driver/cache.h"

void rlua_leave_scalar(lua_State *L, rlua_scalar *kernel) {
    int64_t time = rlua_scalar_leave(kernel);
    if (RL_UNLIKELY(time)) {
        rlua_charge_kernel(L, time);
    }
}

bool rlua_leave_quietly(const rlua_run_context *ctx, rlua_scalar *kernel) {
    uint64_t before = rl_clock(ctx->world->core);
    rlua_leave_scalar(ctx->L, kernel);
    return rl_clock(ctx->world->core) == before + 1;
}

rlua_site_count *rlua_blame_exit(rlua_scalar *kernel, const rlua_subject *subject,
                                 rlua_report *report, rlua_each_stats *stats) {
    rlua_scalar_exit *exit = rlua_scalar_last_exit(kernel);
    if (!report) {
        return NULL;
    }
    if (!stats->rows[RLUA_TIER_INTERPRETED]) {
        stats->line = exit->outer_line;
        memcpy(stats->reason, exit->reason, sizeof stats->reason);
    }
    if (exit->count) {
        return exit->count;
    }
    /* Adding a count can run a finalizer, which may use the kernel. */
    rlua_scalar_exit copy = *exit;
    lua_Debug info;
    if (!*copy.file) {
        lua_pushvalue(subject->L, subject->function);
        snprintf(copy.file, sizeof copy.file, "%s", rlua_pop_source(subject->L, &info));
        copy.line = subject->frame ? subject->code->loop_line : info.linedefined;
    }
    rlua_site_count *count = rlua_find_site(subject->L, report, copy.file, copy.line, copy.reason);
    exit->count = exit->serial == copy.serial ? count : NULL;
    return count;
}

static rlua_scalar *kernel_of(const rlua_each_call *call) {
    rlua_profile *profile = call->profile;
    lua_State *L = call->ctx.L;
    if (RL_UNLIKELY(!profile->scalar)) {
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        rlua_scalar *made = rlua_new_scalar_kernel(L);
        if (!profile->scalar) { /* A finalizer may have run the function. */
            profile->scalar = made;
            lua_pushvalue(L, -1);
            lua_setiuservalue(L, call->profile_index, RLUA_PROFILE_SCALAR);
        }
        lua_pop(L, 1);
    }
    return profile->scalar;
}

/* Raises if every one of some rows would exit, without running any. */
static void require_kernel(rlua_each_call *call, uint32_t first, uint32_t end) {
    rlua_scalar_call what = rlua_scalar_call_of(call);
    rlua_scalar *kernel = call->profile->scalar;
    const rlua_scalar_exit *exit = rlua_scalar_last_exit(kernel);
    bool all_exit = true;
    for (uint32_t row = first; all_exit && row < end; row++) {
        all_exit = rlua_scalar_enter(kernel, &what);
        if (all_exit) {
            all_exit = rlua_scalar_run_span(kernel, row, row + 1, RLUA_ONE_DRY_ROW).has_exited &&
                       exit->is_permanent;
            call->loop->next = first;
            rlua_leave_scalar(call->ctx.L, kernel);
        }
    }
    if (all_exit) {
        rlua_error(call->ctx.L, RELICS_ERR_NOT_COMPILED,
                   "the function cannot be a kernel: at line %d it %s", exit->outer_line,
                   exit->reason);
    }
    call->profile->is_known_to_compile = true;
}

/* As rlua_try_scalar(), for a kernel that is not backing off. */
static uint32_t run_in_kernel(rlua_each_call *call, uint32_t first, uint32_t *end) {
    rlua_scalar *kernel = call->profile->scalar;
    rlua_scalar_call what = rlua_scalar_call_of(call);
    if (!rlua_scalar_enter(kernel, &what)) {
        return first;
    }
    rlua_scalar_progress done = rlua_scalar_run_span(kernel, first, *end, call->reach);
    call->stats.rows[RLUA_TIER_SCALAR] += done.rows;
    call->loop->next = (uint32_t)done.next;
    *end = (uint32_t)done.next + done.has_exited;
    call->stayed_local =
        rlua_leave_quietly(&call->ctx, kernel) && done.is_local && !done.has_exited;
    return (uint32_t)done.next;
}

uint32_t rlua_try_scalar(rlua_each_call *call, uint32_t first, uint32_t *end) {
    const rlua_run_context *ctx = &call->ctx;
    rlua_scalar *kernel = kernel_of(call);
    uint64_t backoff = rlua_scalar_backoff(call->profile);
    if (RL_UNLIKELY(call->must_compile) && !call->profile->is_known_to_compile) {
        require_kernel(call, first, *end);
    }
    if (call->skips_scalar) {
        call->skips_scalar = false;
        *end = first + 1;
    } else if (backoff) {
        *end = first + (uint32_t)RLUA_MIN(backoff, *end - first);
    } else {
        first = run_in_kernel(call, first, end);
    }
    /* A `for` counts the back-off down as it steps, since it may leave early or go on by itself. */
    if (!call->loop->driver) {
        rlua_shorten_scalar_backoff(call->profile, backoff ? *end - first : 0);
    }
    if (first < *end) {
        call->site = rlua_blame_exit(kernel, &ctx->subject, call->report, &call->stats);
    }
    return first;
}
