/* The instruction budget of a state from relics_lua_create(). It is renewed when a host-owned world
 * ticks, but never by a tick that a script began.
 *
 * A count hook counts instructions. One instruction can do any amount of work in C, so the budget
 * has a processor time too, which a script reaches only if its instructions are many times slower
 * than usual. That time is sampled: the hook reads a coarse clock that is almost free, and reads
 * the thread's own clock only when the coarse one has moved. The time since the last sample goes to
 * the script, unless the host has just had control.
 *
 * The hook also runs at each call, to see the host enter Lua and to stop slow calls promptly. That
 * costs much, so a callback does without it for as long as its instructions are quick. */
#include "bindings/runtime/world.h"

#include "src/platform/clock.h"

#include <inttypes.h>

enum {
    WITH_CALLS = LUA_MASKCOUNT | LUA_MASKCALL,
    STRIDE = 32,       /* The instructions between two count events. */
    EXTRA_BUDGETS = 3, /* The most extra budgets between two renewals. */
    /* Built-in Lua modules may go this far past the budget, to leave their data consistent. */
    OVERDRAFT = 1000000,

    /* Times are in nanoseconds. */
    INSTRUCTION_TIME = 60,  /* The time that each instruction of the budget brings. */
    MIN_TIME = 600000000,   /* The time of a small budget. */
    LOAD_TIME = 2000000000, /* The further time of a load, which may build a whole level. */
    EXEMPT_TIME = 20,       /* The time of each instruction that is paid for by counting it. */
    GRACE_TIME = 25000000,  /* How long after the time is up the allocator begins to refuse. */
    EXTRA_TIME_SHARE = 12,  /* An extra budget adds the time divided by this. */
    SLOW_TIME = 20000000,   /* A sample this long shows that the script makes slow calls. */
    /* Kernels cost one instruction for each KERNEL_TIME of their estimated time. The first
     * FREE_KERNEL_TIME is free, so that a small budget can still run a large world. */
    KERNEL_TIME = 12,
    FREE_KERNEL_TIME = 30000000,
    SAMPLE_BITS = 20 /* Samples are at least 2 to this power apart, about a millisecond. */
};

static int64_t coarse_time(void) {
    return rl_coarse_time() >> SAMPLE_BITS;
}

static int64_t full_time(const rlua_limits *limits) {
    int64_t time = RLUA_MIN(limits->budget, INT64_MAX / 2 / INSTRUCTION_TIME) * INSTRUCTION_TIME;
    return RLUA_MAX(time, MIN_TIME);
}

/* Begins a new sample, and returns the processor time since the last. */
static int64_t begin_sample(rlua_limits *limits) {
    int64_t before = limits->sampled_time;
    limits->sampled_at = coarse_time();
    limits->sampled_time = rl_thread_time();
    return RLUA_MAX(limits->sampled_time - before, 0); /* The state may have changed threads. */
}

/* Charges nobody for the time since the last sample, because the host has had control. */
static void skip_time(rlua_limits *limits) {
    if (limits->sampled_at != coarse_time()) {
        begin_sample(limits);
    }
}

static uint64_t count_host_ticks(const rlua_limits *limits) {
    uint64_t ticks = 0;
    for (const rlua_world *world = limits->state->worlds; world; world = world->next) {
        ticks += world->host_owned && rlua_is_open(world) ? rl_tick_count(world->core) : 0;
    }
    return ticks;
}

static void refill(rlua_limits *limits, int64_t time) {
    limits->left = limits->budget;
    limits->time_left = time;
    limits->free_time = FREE_KERNEL_TIME;
    limits->exhausted = limits->slow = false;
    skip_time(limits);
}

static void renew(rlua_limits *limits) {
    refill(limits, full_time(limits));
    limits->extra_budgets = EXTRA_BUDGETS;
    limits->host_ticks = count_host_ticks(limits);
}

void relics_lua_renew_budget(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    if (limits && limits->budget) {
        renew(limits);
    }
}

void rlua_add_load_time(rlua_limits *limits) {
    limits->time_left += limits->budget ? LOAD_TIME : 0;
}

/* The core has no hook for ticks, so this polls the tick counts. It also gives an extra budget to
 * the callback after a runaway one, which would otherwise fail too, and be blamed and disabled. */
static void renew_if_due(rlua_limits *limits) {
    if (limits->script_ticks) {
        return;
    }
    if (limits->host_ticks != count_host_ticks(limits)) {
        renew(limits);
    } else if (limits->exhausted && limits->extra_budgets &&
               limits->exhausted_in != limits->state->outer_callbacks) {
        limits->extra_budgets--;
        refill(limits, RLUA_MAX(limits->time_left, 0) + full_time(limits) / EXTRA_TIME_SHARE);
    }
}

static void mark_exhausted(rlua_limits *limits) {
    if (!limits->exhausted) {
        limits->exhausted = true;
        limits->exhausted_in = limits->state->outer_callbacks;
    }
}

/* Charges the time since the last sample, if the coarse clock has moved. One sample never takes all
 * of a budget's time, so a script may make one call of any length. When the time is up so are the
 * instructions. Time after either has run out comes out of the overdraft. */
static void charge_time(rlua_limits *limits) {
    if (limits->sampled_at == coarse_time()) {
        return;
    }
    renew_if_due(limits);
    int64_t spent = begin_sample(limits);
    limits->slow = spent > SLOW_TIME;
    if (rlua_is_bypassed(limits) && !limits->bypass_is_timed) {
        return;
    }
    if (limits->time_left < 0 || limits->exhausted) {
        limits->left -= RLUA_MIN(spent / INSTRUCTION_TIME, OVERDRAFT / 2);
        return;
    }
    limits->time_left -= RLUA_MIN(spent, full_time(limits) / 4 * 3);
    if (limits->time_left < 0) {
        limits->left = RLUA_MIN(limits->left, -1);
        mark_exhausted(limits);
    }
}

bool rlua_is_out_of_time(rlua_limits *limits) {
    lua_Debug frame;
    if (!lua_getstack(limits->state->current, 0, &frame)) {
        return false;
    }
    renew_if_due(limits);
    charge_time(limits);
    /* It leaves a moment for the hook, whose error has the script's line. */
    return limits->time_left < 0 &&
           (limits->time_left < -GRACE_TIME || limits->left <= -OVERDRAFT / 2);
}

static void budget_hook(lua_State *L, lua_Debug *event);

/* Lua turns a thread's hooks off while one runs, and if the hook raises, only a pcall on that
 * thread turns them on again. This is the thread's hook from such an error until the next event. */
static void hook_after_error(lua_State *L, lua_Debug *event) {
    lua_sethook(L, budget_hook, WITH_CALLS, 1);
    budget_hook(L, event);
}

bool rlua_hooks_are_off(lua_State *thread) {
    return lua_gethook(thread) == hook_after_error;
}

int rlua_debug_hook_mask(lua_State *L) {
    return lua_gethook(L) == budget_hook || rlua_hooks_are_off(L) ? 0 : lua_gethookmask(L);
}

/* Setting the hook restarts the count, so this does so only for a change. */
static void set_hook(lua_State *L, int mask, int stride) {
    if (lua_gethookcount(L) != stride || lua_gethookmask(L) != mask) {
        lua_sethook(L, budget_hook, mask, stride);
    }
}

void rlua_time_calls(lua_State *L) {
    if (lua_gethook(L) == budget_hook) {
        set_hook(L, WITH_CALLS, lua_gethookcount(L));
    }
}

/* Sets the registry's error text to say that the budget is used up. */
static relics_status fail(rlua_limits *limits) {
    mark_exhausted(limits);
    return relics_fail(limits->state->registry, RELICS_ERR_LIMIT,
                       "the budget of %" PRId64 " instructions is used up%s", limits->budget,
                       limits->time_left < 0 ? ", by the time that they took" : "");
}

/* Raises `limit`, and makes the hook raise again at every further instruction of the thread, so
 * that a script cannot catch the error with pcall and carry on. */
static _Noreturn void raise_overrun(lua_State *L, rlua_limits *limits, bool in_hook) {
    if (in_hook) {
        lua_sethook(L, hook_after_error, WITH_CALLS, 1);
    }
    set_hook(L, WITH_CALLS, 1);
    rlua_raise(L, fail(limits));
}

static void on_count(lua_State *L, rlua_limits *limits, lua_Debug *event) {
    renew_if_due(limits);
    charge_time(limits);
    int64_t stride = lua_gethookcount(L);
    limits->left -= stride;
    limits->time_left += limits->left >= 0 ? stride * EXEMPT_TIME : 0;
    /* A built-in module runs on, one instruction at a time, until a script has control again. */
    if (limits->left < 0 &&
        (limits->left <= -OVERDRAFT || !lua_getinfo(L, "S", event) || rlua_is_script(event))) {
        raise_overrun(L, limits, true);
    }
    bool quick = limits->left >= 0 && !limits->slow && limits->state->callback_depth;
    set_hook(L, quick ? LUA_MASKCOUNT : WITH_CALLS, limits->left < 0 ? 1 : STRIDE);
}

/* Whether the function being called is the __close of its first argument. */
static bool is_closing(lua_State *L, lua_Debug *event) {
    int top = lua_gettop(L);
    bool closing = lua_getlocal(L, event, 1) && luaL_getmetafield(L, -1, "__close") != LUA_TNIL &&
                   lua_getinfo(L, "f", event) && lua_rawequal(L, -1, -2);
    lua_settop(L, top);
    return closing;
}

/* An overrun is left for the next instruction to raise. But C functions that call each other, as
 * table.sort calls its comparison, run none. So once the overdraft is gone too, this refuses any
 * call that does not release a resource. */
static void on_call(lua_State *L, rlua_limits *limits, lua_Debug *event) {
    lua_Debug caller;
    if (limits->sampled_at == coarse_time() && limits->left >= 0) {
        return;
    }
    if (!lua_getstack(L, 1, &caller)) {
        skip_time(limits);
    }
    renew_if_due(limits);
    charge_time(limits);
    if (limits->left <= -OVERDRAFT && !is_closing(L, event)) {
        raise_overrun(L, limits, true);
    }
    if (limits->left < 0) {
        set_hook(L, WITH_CALLS, 1);
    }
}

static void budget_hook(lua_State *L, lua_Debug *event) {
    rlua_limits *limits = rlua_limits_of(L);
    if (!limits) {
        return;
    }
    if (rlua_is_bypassed(limits)) {
        charge_time(limits);
    } else if (event->event == LUA_HOOKCOUNT) {
        on_count(L, limits, event);
    } else {
        on_call(L, limits, event);
    }
}

relics_status rlua_begin_callback(lua_State *L, rlua_limits *limits) {
    lua_Debug frame;
    if (rlua_is_thrashing(limits)) {
        return rl_no_memory(limits->state->registry);
    }
    limits->hit_limit = false;
    if (!limits->budget) {
        return RELICS_OK;
    }
    if (limits->state->callback_depth == 1 &&
        (limits->sampled_at != coarse_time() || limits->exhausted)) {
        if (!rlua_find_script(L, &frame)) {
            skip_time(limits);
        } else if (limits->sandbox) {
            /* The script that is loading caused this callback, so it earns no extra budget. */
            limits->exhausted_in = limits->state->outer_callbacks;
        }
    }
    /* An error with a traceback is slow, and a commit may have a million more events to deliver. */
    bool refused = limits->left <= -OVERDRAFT && rlua_budget_left(L) <= -OVERDRAFT;
    return refused ? fail(limits) : RELICS_OK;
}

static void raise_limit_protected(lua_State *L, void *limits) {
    rlua_raise(L, fail(limits));
}

int rlua_end_limited_call(lua_State *L, rlua_limits *limits, int result) {
    if (limits->budget) {
        charge_time(limits);
        rlua_time_calls(L);
    }
    if (result != LUA_OK) {
        rlua_note_failure(limits);
    }
    if (result != LUA_ERRMEM || limits->time_left >= 0) {
        return result;
    }
    /* The allocator refused for want of time, so the error should say that. */
    int limit_bypass = limits->limit_bypass;
    limits->limit_bypass = rlua_callback_level(limits);
    result = rlua_protect(L, raise_limit_protected, limits, 1);
    limits->limit_bypass = limit_bypass;
    return result;
}

int64_t rlua_budget_left(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    if (!limits || !limits->budget || !limits->state->registry || rlua_is_bypassed(limits)) {
        return INT64_MAX;
    }
    renew_if_due(limits);
    charge_time(limits);
    return limits->left;
}

void rlua_charge(lua_State *L, uint64_t cost) {
    int64_t left = rlua_budget_left(L);
    if (left == INT64_MAX) {
        return;
    }
    rlua_limits *limits = rlua_limits_of(L);
    if (left > -OVERDRAFT && cost <= (uint64_t)(left > 0 ? left : 0) + RLUA_LEEWAY) {
        limits->left -= (int64_t)cost;
        return;
    }
    limits->left = left < 0 ? left : -1;
    raise_overrun(L, limits, false);
}

void rlua_charge_kernel(lua_State *L, int64_t nanoseconds) {
    rlua_limits *limits = rlua_limits_of(L);
    int64_t waived = limits ? RLUA_MIN(nanoseconds, limits->free_time) : 0;
    if (waived) {
        limits->free_time -= waived;
    }
    rlua_charge(L, (uint64_t)(nanoseconds - waived) / KERNEL_TIME);
}

int64_t rlua_kernel_time_left(lua_State *L) {
    int64_t left = rlua_budget_left(L);
    return left > INT64_MAX / 2 / KERNEL_TIME ? INT64_MAX
                                              : left * KERNEL_TIME + rlua_limits_of(L)->free_time;
}

relics_status relics_lua_check_budget(lua_State *L) {
    return rlua_budget_left(L) < 0 ? fail(rlua_limits_of(L)) : RELICS_OK;
}

void rlua_require_time(lua_State *L, double nanoseconds) {
    const rlua_limits *limits = rlua_limits_of(L);
    if (rlua_budget_left(L) != INT64_MAX &&
        nanoseconds > (double)RLUA_MAX(full_time(limits), limits->time_left)) {
        rlua_charge(L, UINT64_MAX);
    }
}

static void call_tick(lua_State *L, void *tick) {
    (*(lua_CFunction *)tick)(L);
}

/* Wraps world:tick, which a script could otherwise call in a loop to renew its own budget. */
static int script_tick(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    lua_CFunction tick = lua_tocfunction(L, lua_upvalueindex(1));
    if (!limits) {
        return tick(L);
    }
    renew_if_due(limits);
    limits->script_ticks++;
    int result = rlua_protect(L, call_tick, (void *)&tick, lua_gettop(L));
    limits->script_ticks--;
    limits->host_ticks = count_host_ticks(limits);
    return result == LUA_OK ? 0 : lua_error(L);
}

void rlua_budget_start(lua_State *L, uint64_t budget) {
    rlua_limits *limits = rlua_limits_of(L);
    rlua_push_from(L, limits->state->ref_stack, RLUA_STATE_NATIVE);
    lua_getfield(L, -1, "methods");
    lua_getfield(L, -1, "world");
    lua_getfield(L, -1, "tick");
    lua_pushcclosure(L, script_tick, 1);
    lua_setfield(L, -2, "tick");
    lua_pop(L, 3);
    limits->budget = (int64_t)RLUA_MIN(budget, INT64_MAX / 2);
    renew(limits);
    lua_sethook(L, budget_hook, WITH_CALLS, STRIDE);
}
