/* The memory limit and the instruction budget of a state from relics_lua_create(). A counting
 * allocator enforces the first, and a count hook the second. Allocations and long work in C are
 * charged to the budget too. The budget is renewed when a host-owned world ticks, but never by a
 * tick that a script began. */
#include "bindings/runtime/world.h"

enum {
    STRIDE = 128,               /* The instructions between two calls of the hook. */
    BYTES_PER_INSTRUCTION = 64, /* Allocating this many bytes counts as one instruction. */
    EXTRA_BUDGETS = 3,          /* The most extra budgets between two renewals. */
    /* Built-in Lua modules may go this far past the budget, to leave their data consistent. */
    OVERDRAFT = 1000000
};

rlua_limits *rlua_limits_create(const relics_lua_desc *desc) {
    relics_alloc_fn alloc = desc->alloc ? desc->alloc : rl_default_alloc;
    rlua_limits *limits = alloc(desc->alloc_context, NULL, 0, sizeof *limits);
    if (limits) {
        uint64_t budget = desc->instruction_budget;
        *limits = (rlua_limits){.alloc = alloc,
                                .context = desc->alloc_context,
                                .bytes = 1,
                                .sandbox = desc->sandbox,
                                .memory_limit = desc->memory_limit,
                                .budget = budget < INT64_MAX / 2 ? (int64_t)budget : INT64_MAX / 2};
    }
    return limits;
}

static int callback_level(const rlua_limits *limits) {
    return 1 + (limits->state ? limits->state->callback_depth : 0);
}

static bool is_bypassed(const rlua_limits *limits) {
    return limits->limit_bypass && limits->limit_bypass == callback_level(limits);
}

/* Frees the limits themselves when nothing is left in use. */
static void count_freed(rlua_limits *limits, size_t size) {
    limits->bytes -= size;
    if (!limits->bytes) {
        limits->alloc(limits->context, limits, sizeof *limits, 0);
    }
}

void rlua_limits_release(rlua_limits *limits) {
    count_freed(limits, 1);
}

void *rlua_limited_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    rlua_limits *limits = context;
    old_size = block ? old_size : 0; /* Lua passes the kind of a new object there. */
    if (new_size > old_size && limits->memory_limit && !is_bypassed(limits) &&
        (limits->bytes > limits->memory_limit ||
         new_size - old_size > limits->memory_limit - limits->bytes)) {
        return NULL;
    }
    void *result = limits->alloc(limits->context, block, old_size, new_size);
    if (result || !new_size) {
        limits->bytes += new_size;
        count_freed(limits, old_size);
    }
    return result;
}

void *rlua_charged_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    void *result = rlua_limited_alloc(context, block, old_size, new_size);
    if (result && !is_bypassed(context)) {
        ((rlua_limits *)context)->left -= (int64_t)(new_size / BYTES_PER_INSTRUCTION);
    }
    return result;
}

rlua_limits *rlua_limits_of(lua_State *L) {
    void *context = NULL;
    return lua_getallocf(L, &context) == rlua_charged_alloc ? context : NULL;
}

int rlua_pcall_limited(lua_State *L, int arguments, int results, int handler, bool limited) {
    rlua_limits none = {0};
    rlua_limits *limits = rlua_limits_of(L) ? rlua_limits_of(L) : &none;
    int limit_bypass = limits->limit_bypass;
    limits->limit_bypass = limited ? 0 : callback_level(limits);
    int result = lua_pcall(L, arguments, results, handler);
    limits->limit_bypass = limit_bypass;
    return result;
}

static uint64_t count_host_ticks(const rlua_limits *limits) {
    uint64_t ticks = 0;
    for (const rlua_world *world = limits->state->worlds; world; world = world->next) {
        ticks += world->host_owned && rlua_is_open(world) ? rl_tick_count(world->core) : 0;
    }
    return ticks;
}

static void renew(rlua_limits *limits) {
    limits->left = limits->budget;
    limits->extra_budgets = EXTRA_BUDGETS;
    limits->exhausted = false;
    limits->host_ticks = count_host_ticks(limits);
}

void relics_lua_renew_budget(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    if (limits && limits->budget) {
        renew(limits);
    }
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
        limits->exhausted = false;
        limits->left = limits->budget;
    }
}

static void count_instructions(lua_State *L, lua_Debug *event);

/* Raises `limit`, and makes the hook raise again at every further instruction of the thread, so
 * that a script cannot catch the error with pcall and carry on. */
static _Noreturn void raise_overrun(lua_State *L, rlua_limits *limits) {
    if (!limits->exhausted) {
        limits->exhausted = true;
        limits->exhausted_in = limits->state->outer_callbacks;
    }
    lua_sethook(L, count_instructions, LUA_MASKCOUNT, 1);
    rlua_error(L, RELICS_ERR_LIMIT, "the budget of %I instructions is used up",
               (lua_Integer)limits->budget);
}

static void count_instructions(lua_State *L, lua_Debug *event) {
    rlua_limits *limits = rlua_limits_of(L);
    if (!limits || is_bypassed(limits)) {
        return;
    }
    renew_if_due(limits);
    int stride = lua_gethookcount(L);
    limits->left -= stride;
    if (limits->left >= 0) {
        if (stride != STRIDE) {
            lua_sethook(L, count_instructions, LUA_MASKCOUNT, STRIDE);
        }
        return;
    }
    lua_Debug frame;
    (void)event;
    /* A built-in module runs on, one instruction at a time, until a script has control again. */
    if (limits->left > -OVERDRAFT && lua_getstack(L, 0, &frame) && lua_getinfo(L, "S", &frame) &&
        *frame.what != 'C' && !rlua_is_script(&frame)) {
        lua_sethook(L, count_instructions, LUA_MASKCOUNT, 1);
        return;
    }
    raise_overrun(L, limits);
}

int64_t rlua_budget_left(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    if (!limits || !limits->budget || is_bypassed(limits)) {
        return INT64_MAX;
    }
    renew_if_due(limits);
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
    raise_overrun(L, limits);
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

void rlua_budget_start(lua_State *L) {
    rlua_limits *limits = rlua_limits_of(L);
    rlua_push_from(L, limits->state->ref_stack, RLUA_STATE_NATIVE);
    lua_getfield(L, -1, "methods");
    lua_getfield(L, -1, "world");
    lua_getfield(L, -1, "tick");
    lua_pushcclosure(L, script_tick, 1);
    lua_setfield(L, -2, "tick");
    lua_pop(L, 3);
    renew(limits);
    lua_sethook(L, count_instructions, LUA_MASKCOUNT, STRIDE);
}
