/* The limits of a state from relics_lua_create(): the allocators that enforce its memory limit, and
 * the calls that relax its limits for the library and the host. budget.c enforces its budget.
 *
 * A script can leave the memory full. So there is a reserve above the limit, a little for the
 * scripts that run after one has failed, and more for the host's calls that repair the state. */
#include "bindings/runtime/world.h"

enum {
    BYTES_PER_INSTRUCTION = 64, /* Allocating this many bytes counts as one instruction. */
    LARGE_BLOCK = 64 << 10,     /* A block this large is worth a look at the clock. */
    SAVE_FACTOR = 8,            /* The host's save may take this many times the limit. */
    MAX_FULL_FAILURES = 4,      /* See rlua_is_thrashing(). */
    /* The reserves, as divisors of the limit. */
    RUN_SHARE = 64,     /* For scripts, once one has run out of memory. */
    LOAD_SHARE = 16,    /* What a load can always add to the memory in use, */
    MAX_LOAD_SHARE = 8, /* as long as that stays within this much above the limit. */
};

rlua_limits *rlua_limits_create(const relics_lua_desc *desc) {
    relics_alloc_fn alloc = desc->alloc ? desc->alloc : rl_default_alloc;
    rlua_limits *limits = alloc(desc->alloc_context, NULL, 0, sizeof *limits);
    if (limits) {
        *limits =
            (rlua_limits){.alloc = alloc,
                          .context = desc->alloc_context,
                          .bytes = 1,
                          .sandbox = desc->sandbox,
                          .memory_limit = RLUA_MIN(desc->memory_limit, SIZE_MAX / SAVE_FACTOR)};
    }
    return limits;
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

size_t rlua_load_limit(size_t limit, size_t bytes) {
    size_t wanted = bytes + limit / LOAD_SHARE;
    return wanted > limit ? limit + RLUA_MIN(wanted - limit, limit / MAX_LOAD_SHARE) : limit;
}

static bool is_nearly_full(const rlua_limits *limits) {
    return limits->bytes >= limits->memory_limit - limits->memory_limit / LOAD_SHARE;
}

static bool fits(const rlua_limits *limits, size_t growth, size_t limit) {
    return limits->bytes <= limit && growth <= limit - limits->bytes;
}

/* Whether the core is doing work that a world's own limit would allow, such as despawning. Without
 * that work, a commit that ran out of memory could never discard its changes. */
static bool is_shrinking_a_world(const rlua_limits *limits) {
    const rlua_world *world = limits->state && !limits->closed ? limits->state->worlds : NULL;
    while (world && !(rlua_is_open(world) && world->core->heap.limit_bypasses)) {
        world = world->next;
    }
    return world != NULL;
}

static bool has_room(rlua_limits *limits, size_t growth) {
    size_t limit = limits->memory_limit;
    limits->reserve_open = limits->reserve_open && is_nearly_full(limits);
    return fits(limits, growth, limit + (limits->reserve_open ? limit / RUN_SHARE : 0)) ||
           fits(limits, growth, limits->host_limit) ||
           (is_shrinking_a_world(limits) && fits(limits, growth, 2 * limit));
}

/* Identifies the round of events that is being delivered; zero if there is none. */
static uint64_t current_round(const rlua_limits *limits) {
    uint64_t round = 0;
    for (const rlua_world *world = limits->state->worlds; world; world = world->next) {
        if (rlua_is_open(world) && world->core->observers.in_delivery) {
            round += world->core->observers.deliveries;
        }
    }
    return round;
}

void rlua_note_failure(rlua_limits *limits) {
    limits->reserve_open |= limits->was_full;
    uint64_t round = limits->hit_limit && is_nearly_full(limits) ? current_round(limits) : 0;
    if (round) {
        limits->full_failures = round == limits->failed_round ? limits->full_failures + 1 : 1;
        limits->failed_round = round;
    }
}

bool rlua_is_thrashing(rlua_limits *limits) {
    if (limits->full_failures >= MAX_FULL_FAILURES &&
        limits->failed_round != current_round(limits)) {
        limits->full_failures = 0;
    }
    return limits->full_failures >= MAX_FULL_FAILURES;
}

void *rlua_limited_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    rlua_limits *limits = context;
    old_size = block ? old_size : 0; /* Lua passes the kind of a new object there. */
    if (new_size > old_size && limits->memory_limit && !rlua_is_bypassed(limits) &&
        !has_room(limits, new_size - old_size)) {
        limits->was_full = limits->hit_limit = true;
        return NULL;
    }
    void *result = limits->alloc(limits->context, block, old_size, new_size);
    if (result || !new_size) {
        limits->bytes += new_size;
        count_freed(limits, old_size);
    }
    return result;
}

/* No hook interrupts a C function that builds a huge result, or one that has Lua collect all its
 * garbage for each block because the memory is full. A refusal does, once the time is up. */
void *rlua_charged_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    rlua_limits *limits = context;
    if (!limits->budget || !new_size || rlua_is_bypassed(limits)) {
        return rlua_limited_alloc(limits, block, old_size, new_size);
    }
    bool grows = !block || new_size > old_size;
    bool slow = grows && (new_size >= LARGE_BLOCK || limits->refused);
    void *result = slow && rlua_is_out_of_time(limits)
                       ? NULL
                       : rlua_limited_alloc(limits, block, old_size, new_size);
    if (grows) {
        /* Lua asks once more after a collection, and then needs memory to report the error. */
        limits->refused = !result && !limits->refused;
    }
    limits->left -= result ? (int64_t)(new_size / BYTES_PER_INSTRUCTION) : 0;
    return result;
}

rlua_limits *rlua_limits_of(lua_State *L) {
    void *context = NULL;
    return lua_getallocf(L, &context) == rlua_charged_alloc ? context : NULL;
}

int rlua_pcall_limited(lua_State *L, int arguments, int results, int handler, bool limited) {
    rlua_limits *limits = rlua_limits_of(L);
    if (!limits) {
        return lua_pcall(L, arguments, results, handler);
    }
    /* Each script that the host has run, such as each clean-up, counts as a callback of its own. */
    if (limited && rlua_is_bypassed(limits) && !limits->state->callback_depth) {
        limits->state->outer_callbacks++;
    }
    int limit_bypass = limits->limit_bypass;
    limits->limit_bypass = limited ? 0 : rlua_callback_level(limits);
    int result = lua_pcall(L, arguments, results, handler);
    result = limited ? rlua_end_limited_call(L, limits, result) : result;
    limits->limit_bypass = limit_bypass;
    return result;
}

relics_status rlua_run_for_host(rlua_state *state, rlua_body body, void *argument) {
    rlua_limits *limits = state->limits;
    lua_Debug frame;
    if (!limits || lua_getstack(state->current, 0, &frame)) {
        return rlua_callback(state, body, argument, false);
    }
    relics_lua_renew_budget(state->current);
    limits->host_limit = SAVE_FACTOR * limits->memory_limit;
    state->registry->heap.limit_bypasses++;
    relics_status status = rlua_callback(state, body, argument, false);
    state->registry->heap.limit_bypasses--;
    limits->host_limit = 0;
    return status;
}
