/* A routine has a family of kernels for each shape of query that it has met, shared by all worlds.
 * The members of a family differ in what they assume of their inputs. */
#include "bindings/compiler/driver/cache.h"
#include "bindings/compiler/vector/compiler.h"

enum {
    VARIANTS = 8,
    MAX_FUNCTIONS = 16,  /* Remembered by one query. */
    STRICT_VARIANTS = 3, /* After these, a family stops telling integers from floats. */
    FREE_COMPILATIONS = 24,
    FREE_GUESSES = 4, /* The same for kernels that assume values, which may never repeat. */
    FIRST_UNROLL_LIMIT = 8,
    MOST_UNROLL_LIMIT = 64,
    OVERRUNS_FOR_MORE = 8,
    LARGEST_TO_GROW = 3000, /* In nodes. */
};

/* Compiling may take these shares of the time that rows took to interpret, or would have. */
enum { SHARE_OF_INTERPRETED = 25, SHARE_OF_SAVED = 2 };

enum { PROFILE_VARIANT_CACHE = 1, PROFILE_PROTOTYPE }; /* A record's user values. */

/* Its user values are the kernels. */
struct rlua_variant_cache {
    int extras;
    int unroll_limit;
    uint32_t compilations;
    bool guesses;     /* Its latest kernel assumes the value of an input. */
    int64_t debt;     /* What that kernel cost, less what rows have paid since. */
    int64_t row_cost; /* Of interpreting one, as that kernel has it. */
};

static void push_shape(const rlua_run_context *ctx) {
    const rl_plan *plan = ctx->query->core->plan;
    uintptr_t words[2 + 3 * RELICS_MAX_YIELDS] = {(uintptr_t)ctx->extras, ctx->query->where_count};
    size_t count = 2;
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        const relics_term *term = rl_yield(plan, i);
        words[count++] = (uintptr_t)term->type;
        words[count++] = (uintptr_t)term->via;
        words[count++] = term->op;
    }
    lua_pushlstring(ctx->L, (const char *)words, count * sizeof *words);
}

static rlua_variant_cache *push_variant_cache(const rlua_run_context *ctx, int prototype) {
    lua_State *L = ctx->L;
    lua_getiuservalue(L, prototype, RLUA_PROTOTYPE_VARIANT_CACHES);
    push_shape(ctx);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_variant_cache *variant_cache = lua_newuserdatauv(L, sizeof *variant_cache, VARIANTS);
        *variant_cache =
            (rlua_variant_cache){.extras = ctx->extras, .unroll_limit = FIRST_UNROLL_LIMIT};
        push_shape(ctx);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

static rlua_profile *push_new_profile(const rlua_run_context *ctx, int prototype) {
    lua_State *L = ctx->L;
    const rlua_code *code = ((const rlua_prototype *)lua_touserdata(L, prototype))->code;
    rlua_profile *profile = lua_newuserdatauv(L, sizeof *profile, PROFILE_PROTOTYPE);
    *profile = (rlua_profile){.variant_cache = push_variant_cache(ctx, prototype),
                              .reads_entity = !code || code->reads_first,
                              .credit = RLUA_FULL_CREDIT};
    lua_setiuservalue(L, -2, PROFILE_VARIANT_CACHE);
    lua_pushvalue(L, prototype);
    lua_setiuservalue(L, -2, PROFILE_PROTOTYPE);
    return profile;
}

/* A query serves any function. Its table, on top of the stack if it has one, maps their routines to
 * records, and 1 to the number of those. */
static rlua_profile *push_profile_of_query(const rlua_run_context *ctx, int query, int slot) {
    lua_State *L = ctx->L;
    int records = lua_gettop(L);
    int prototype = records + 1;
    rlua_push_prototype(L, ctx->function);
    lua_Integer count = MAX_FUNCTIONS;
    if (lua_istable(L, records)) {
        lua_pushvalue(L, prototype);
        lua_rawget(L, records);
        rlua_profile *profile = lua_touserdata(L, -1);
        if (profile && profile->variant_cache->extras == ctx->extras) {
            return profile;
        }
        lua_rawgeti(L, records, 1);
        count = lua_tointeger(L, -1);
    }
    if (count >= MAX_FUNCTIONS) {
        count = 0;
        lua_createtable(L, 1, 1);
        lua_copy(L, -1, records);
        lua_setiuservalue(L, query, slot);
    }
    lua_pushinteger(L, count + 1);
    lua_rawseti(L, records, 1);
    rlua_profile *profile = push_new_profile(ctx, prototype);
    lua_pushvalue(L, prototype);
    lua_pushvalue(L, -2);
    lua_rawset(L, records);
    return profile;
}

/* A system has one function for life, and keeps its record directly. */
rlua_profile *rlua_push_profile(const rlua_run_context *ctx, int owner, int slot) {
    lua_State *L = ctx->L;
    if (lua_getiuservalue(L, owner, slot) == LUA_TUSERDATA) {
        return lua_touserdata(L, -1);
    }
    if (rlua_test(L, owner, RLUA_QUERY)) {
        return push_profile_of_query(ctx, owner, slot);
    }
    rlua_push_prototype(L, ctx->function);
    rlua_profile *profile = push_new_profile(ctx, lua_gettop(L));
    profile->owed = true;
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, owner, slot);
    return profile;
}

/* Tries the kernel on top of the stack, and pops it if it does not serve. */
static bool serves(rlua_run_context *ctx, const rlua_variant_cache *variant_cache) {
    lua_State *L = ctx->L;
    int own = lua_gettop(L);
    ctx->kernel = lua_touserdata(L, own);
    if (ctx->kernel && ctx->kernel->unroll_limit == variant_cache->unroll_limit) {
        lua_getiuservalue(L, own, 1);
        ctx->anchors = own + 1;
        if (rlua_load_inputs(ctx)) {
            return true;
        }
    }
    ctx->kernel = NULL;
    lua_settop(L, own - 1);
    return false;
}

bool rlua_acquire(rlua_run_context *ctx, int index, bool insist) {
    lua_State *L = ctx->L;
    rlua_profile *profile = lua_touserdata(L, index);
    rlua_variant_cache *variant_cache = profile->variant_cache;
    lua_getiuservalue(L, index, PROFILE_VARIANT_CACHE);
    int kernels = lua_gettop(L);
    for (int i = 0; i < VARIANTS; i++) {
        int variant = (profile->variant + i) % VARIANTS;
        lua_getiuservalue(L, kernels, variant + 1);
        if (serves(ctx, variant_cache)) {
            profile->variant = variant;
            return true;
        }
    }
    uint32_t allowance = variant_cache->guesses ? FREE_GUESSES : FREE_COMPILATIONS;
    if (insist || profile->owed || variant_cache->compilations < allowance ||
        variant_cache->debt == 0) {
        const rlua_kernel *kernel = rlua_compile_kernel(
            ctx, variant_cache->compilations >= STRICT_VARIANTS, variant_cache->unroll_limit);
        profile->variant = (int)(variant_cache->compilations++ % VARIANTS);
        profile->owed = false;
        variant_cache->guesses = kernel->program->assumption_count > 0;
        variant_cache->debt = rlua_compile_cost(kernel);
        variant_cache->row_cost = rlua_row_cost(kernel);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, kernels, profile->variant + 1);
        if (serves(ctx, variant_cache)) {
            return true;
        }
    }
    lua_pop(L, 1);
    return false;
}

void rlua_earn(rlua_profile *profile, uint64_t compiled, uint64_t interpreted) {
    rlua_variant_cache *variant_cache = profile->variant_cache;
    if (variant_cache->debt) {
        int64_t paid = (int64_t)compiled * variant_cache->row_cost / SHARE_OF_SAVED +
                       (int64_t)interpreted * variant_cache->row_cost / SHARE_OF_INTERPRETED + 1;
        variant_cache->debt -= paid < variant_cache->debt ? paid : variant_cache->debt;
    }
}

bool rlua_outgrows(rlua_profile *profile, rlua_kernel *kernel) {
    if (kernel->unroll_limit >= MOST_UNROLL_LIMIT || kernel->size > LARGEST_TO_GROW ||
        ++kernel->overruns < OVERRUNS_FOR_MORE) {
        return false;
    }
    if (profile->variant_cache->unroll_limit == kernel->unroll_limit) {
        profile->variant_cache->unroll_limit *= 2;
    }
    profile->owed = true;
    profile->credit = RLUA_FULL_CREDIT;
    return true;
}
