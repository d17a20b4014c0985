/* Finds the kernel for a run, or compiles one: a polymorphic inline cache.
 *
 * A prototype has one variant cache for each combination of yielded terms, predicate count and
 * extra-argument count that it has been run with, and all worlds share it. The variants in a cache
 * differ in their guards. A run tries them in turn, from the one that it used last; on a miss it
 * compiles another, which replaces the oldest once the cache is full.
 *
 * Compiling has a budget, in case the guards never stop failing. A cache's first compilations are
 * free, and each later one waits until enough rows have run to amortise the one before. */
#include "bindings/compiler/driver/cache.h"
#include "bindings/compiler/vector/compiler.h"

enum {
    MAX_VARIANTS = 8,        /* Kernels in one variant cache. */
    STRICT_COMPILATIONS = 3, /* Later kernels accept both integers and floats as an input. */
    FREE_COMPILATIONS = 24,  /* Compilations that need not wait for amortisation. */
    /* Replaces FREE_COMPILATIONS while kernels assume values, which may never recur. */
    FREE_ASSUMING_COMPILATIONS = 4,
    FIRST_UNROLL_LIMIT = 8,
    MAX_UNROLL_LIMIT = 64,
    EXITS_TO_UNROLL = 8,        /* This many exits at the unroll limit double the limit. */
    MAX_NODES_TO_UNROLL = 3000, /* A kernel with more IR nodes keeps its limit. */
};

/* Compiling may take 1/25 of the time spent on interpreted rows, and 1/2 of the time that compiled
 * rows would have taken to interpret. */
enum { SHARE_OF_INTERPRETED = 25, SHARE_OF_SAVED = 2 };

/* What a variant cache is for: the numbers of extra arguments and predicates, and the query's
 * yielded terms. */
typedef struct cache_key {
    size_t size; /* The bytes of `words` that are in use. */
    uintptr_t words[2 + 3 * RELICS_MAX_YIELDS];
} cache_key;

/* A userdata, whose user values are the kernels. */
struct rlua_variant_cache {
    cache_key key;         /* What its kernels are compiled for. */
    int unroll_limit;      /* Kernels that were compiled with another limit are out of date. */
    uint32_t compilations; /* How many kernels have been compiled for it. */
    bool assumes_values;   /* The latest kernel assumes an input's value, not only its kind. */
    int64_t unamortised;   /* What is left to amortise of the latest kernel's compile cost. */
    int64_t row_cost;      /* The latest kernel's rlua_row_cost(). */
};

/* Profiles. */

static void make_key(const rlua_run_context *ctx, cache_key *key) {
    const rl_plan *plan = ctx->query->core->plan;
    uintptr_t *word = key->words;
    *word++ = (uintptr_t)ctx->extras;
    *word++ = (uintptr_t)ctx->predicates;
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        const relics_term *term = rl_yield(plan, i);
        *word++ = (uintptr_t)term->type;
        *word++ = (uintptr_t)term->via;
        *word++ = term->op;
    }
    key->size = (size_t)(word - key->words) * sizeof *word;
}

bool rlua_profile_suits(const rlua_profile *profile, const rlua_run_context *ctx) {
    if (!profile) {
        return false;
    }
    const cache_key *own = &profile->variant_cache->key;
    cache_key key;
    make_key(ctx, &key);
    return own->size == key.size && memcmp(own->words, key.words, key.size) == 0;
}

static rlua_variant_cache *push_variant_cache(const rlua_run_context *ctx, int prototype) {
    lua_State *L = ctx->L;
    cache_key key = {0};
    make_key(ctx, &key);
    lua_getiuservalue(L, prototype, RLUA_PROTOTYPE_VARIANT_CACHES);
    lua_pushlstring(L, (const char *)key.words, key.size);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_variant_cache *cache = lua_newuserdatauv(L, sizeof *cache, MAX_VARIANTS);
        *cache = (rlua_variant_cache){.key = key, .unroll_limit = FIRST_UNROLL_LIMIT};
        lua_pushlstring(L, (const char *)key.words, key.size);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

/* `report` is the stack index of its report, or of a nil. */
static rlua_profile *push_new_profile(const rlua_run_context *ctx, int prototype, int report) {
    lua_State *L = ctx->L;
    const rlua_prototype *function = lua_touserdata(L, prototype);
    rlua_profile *profile = lua_newuserdatauv(L, sizeof *profile, RLUA_PROFILE_VALUES);
    *profile = (rlua_profile){.prototype = function,
                              .variant_cache = push_variant_cache(ctx, prototype),
                              .reads_entity = !function->code || function->code->reads_first,
                              .credit = RLUA_FULL_CREDIT};
    lua_setiuservalue(L, -2, RLUA_PROFILE_VARIANT_CACHE);
    lua_pushvalue(L, prototype);
    lua_setiuservalue(L, -2, RLUA_PROFILE_PROTOTYPE);
    profile->free_compilation = !lua_isnil(L, report);
    lua_pushvalue(L, report);
    lua_setiuservalue(L, -2, RLUA_PROFILE_REPORT);
    return profile;
}

/* A system has one function for life, so its report has the profile itself. */
rlua_profile *rlua_push_system_profile(const rlua_run_context *ctx, int report) {
    lua_State *L = ctx->L;
    if (lua_getiuservalue(L, report, RLUA_REPORT_EACH) == LUA_TNIL) {
        rlua_push_prototype(L, ctx->subject.function);
        push_new_profile(ctx, lua_gettop(L), report);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, report, RLUA_REPORT_EACH);
    }
    return lua_touserdata(L, -1);
}

/* Pushes the Lua table of the profiles of a report's loops, or of those that have no report. Its
 * weak keys are variant caches, and also prototypes, for the profile that each used last. */
static void push_loop_profiles(lua_State *L, int report) {
    static const char key = 0;
    bool reported = !lua_isnil(L, report);
    if ((reported ? lua_getiuservalue(L, report, RLUA_REPORT_LOOPS)
                  : lua_rawgetp(L, LUA_REGISTRYINDEX, &key)) != LUA_TNIL) {
        return;
    }
    rlua_new_weak_table(L, "k");
    lua_copy(L, -1, -2);
    if (reported) {
        lua_setiuservalue(L, report, RLUA_REPORT_LOOPS);
    } else {
        lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
    }
}

rlua_profile *rlua_push_loop_profile(const rlua_run_context *ctx, int prototype) {
    lua_State *L = ctx->L;
    int report = lua_gettop(L);
    int profiles = report + 1;
    push_loop_profiles(L, report);
    lua_pushvalue(L, prototype);
    lua_rawget(L, profiles);
    if (rlua_profile_suits(lua_touserdata(L, -1), ctx)) {
        return lua_touserdata(L, -1);
    }
    push_variant_cache(ctx, prototype);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, profiles) == LUA_TNIL) {
        lua_pop(L, 1);
        push_new_profile(ctx, prototype, report);
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, profiles);
    }
    lua_pushvalue(L, prototype);
    lua_pushvalue(L, -2);
    lua_rawset(L, profiles);
    return lua_touserdata(L, -1);
}

/* Variants. */

/* Loads the kernel on top of the stack into `ctx`, and pushes its anchors and inputs. If it is nil
 * or out of date, or a guard fails, it is popped instead. */
static bool try_variant(rlua_run_context *ctx, const rlua_variant_cache *cache) {
    lua_State *L = ctx->L;
    int kernel_index = lua_gettop(L);
    ctx->kernel = lua_touserdata(L, kernel_index);
    if (ctx->kernel && ctx->kernel->unroll_limit == cache->unroll_limit) {
        lua_getiuservalue(L, kernel_index, 1);
        ctx->anchors = kernel_index + 1;
        rlua_meter(ctx, ctx->metered ? rlua_worst_load_cost(ctx->kernel) : 0);
        if (rlua_load_inputs(ctx)) {
            return true;
        }
    }
    ctx->kernel = NULL;
    lua_settop(L, kernel_index - 1);
    return false;
}

/* Whether every row exits from the kernel, and higher limits on the compiler might change that. */
static bool needs_higher_limits(const rlua_kernel *kernel) {
    return !kernel->frame && kernel->cut_short && !kernel->required;
}

/* Compiles a kernel into the profile's current variant, and loads it as try_variant() does. The
 * variant cache is on top of the stack. */
static bool compile_variant(rlua_run_context *ctx, rlua_profile *profile, bool required) {
    rlua_variant_cache *cache = profile->variant_cache;
    const rlua_kernel *kernel = rlua_compile_kernel(ctx, cache->compilations >= STRICT_COMPILATIONS,
                                                    required, cache->unroll_limit);
    cache->compilations++;
    profile->free_compilation = false;
    cache->assumes_values = kernel->program->assumption_count > 0;
    cache->unamortised = rlua_compile_cost(kernel);
    cache->row_cost = rlua_row_cost(kernel);
    lua_pushvalue(ctx->L, -1);
    lua_setiuservalue(ctx->L, -3, profile->variant + 1);
    /* This follows storing the kernel, so that a later run with a new budget can use it. */
    rlua_meter(ctx, rlua_compile_cost(kernel));
    return try_variant(ctx, cache);
}

bool rlua_select_kernel(rlua_run_context *ctx, int index, bool force) {
    lua_State *L = ctx->L;
    rlua_profile *profile = lua_touserdata(L, index);
    rlua_variant_cache *cache = profile->variant_cache;
    lua_getiuservalue(L, index, RLUA_PROFILE_VARIANT_CACHE);
    int cache_index = lua_gettop(L);
    bool loaded = false;
    for (int i = 0; !loaded && i < MAX_VARIANTS; i++) {
        int variant = (profile->variant + i) % MAX_VARIANTS;
        lua_getiuservalue(L, cache_index, variant + 1);
        loaded = try_variant(ctx, cache);
        profile->variant = loaded ? variant : profile->variant;
    }

    uint32_t free_count = cache->assumes_values ? FREE_ASSUMING_COMPILATIONS : FREE_COMPILATIONS;
    if (!loaded && (force || profile->free_compilation || cache->compilations < free_count ||
                    cache->unamortised == 0)) {
        profile->variant = (int)(cache->compilations % MAX_VARIANTS);
        loaded = compile_variant(ctx, profile, false);
    }
    /* A slow compilation is better than the error that the run would raise otherwise. */
    if (force && loaded && needs_higher_limits(ctx->kernel)) {
        lua_settop(L, cache_index);
        loaded = compile_variant(ctx, profile, true);
    }
    if (!loaded) {
        lua_pop(L, 1);
    }
    return loaded;
}

void rlua_amortise_compilation(rlua_profile *profile, uint64_t compiled, uint64_t interpreted) {
    rlua_variant_cache *cache = profile->variant_cache;
    if (cache->unamortised) {
        int64_t share = (int64_t)compiled * cache->row_cost / SHARE_OF_SAVED +
                        (int64_t)interpreted * cache->row_cost / SHARE_OF_INTERPRETED + 1;
        cache->unamortised -= share < cache->unamortised ? share : cache->unamortised;
    }
}

bool rlua_count_unroll_exit(rlua_profile *profile, rlua_kernel *kernel) {
    if (kernel->unroll_limit >= MAX_UNROLL_LIMIT || kernel->node_count > MAX_NODES_TO_UNROLL ||
        ++kernel->unroll_exits < EXITS_TO_UNROLL) {
        return false;
    }
    if (profile->variant_cache->unroll_limit == kernel->unroll_limit) {
        profile->variant_cache->unroll_limit *= 2;
    }
    profile->free_compilation = true;
    profile->credit = RLUA_FULL_CREDIT;
    return true;
}
