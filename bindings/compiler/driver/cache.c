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
    FIRST_SPINS = 8,
    MOST_SPINS = 64,
    OVERRUNS_FOR_MORE = 8,
    LARGEST_TO_GROW = 3000, /* In nodes. */
};

/* Compiling may take these shares of the time that rows took to interpret, or would have. */
enum { SHARE_OF_INTERPRETED = 25, SHARE_OF_SAVED = 2 };

enum { RECORD_FAMILY = 1, RECORD_ROUTINE }; /* A record's user values. */

/* Its user values are the kernels. */
struct rlua_family {
    int extras;
    int spins;
    uint32_t compilations;
    bool guesses;     /* Its latest kernel assumes the value of an input. */
    int64_t debt;     /* What that kernel cost, less what rows have paid since. */
    int64_t row_cost; /* Of interpreting one, as that kernel has it. */
};

static void push_shape(const rlua_bench *bench) {
    const rl_plan *plan = bench->query->core->plan;
    uintptr_t words[2 + 3 * RELICS_MAX_YIELDS] = {(uintptr_t)bench->extras,
                                                  bench->query->where_count};
    size_t count = 2;
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        const relics_term *term = rl_yield(plan, i);
        words[count++] = (uintptr_t)term->type;
        words[count++] = (uintptr_t)term->via;
        words[count++] = term->op;
    }
    lua_pushlstring(bench->L, (const char *)words, count * sizeof *words);
}

static rlua_family *push_family(const rlua_bench *bench, int routine) {
    lua_State *L = bench->L;
    lua_getiuservalue(L, routine, RLUA_ROUTINE_FAMILIES);
    push_shape(bench);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_family *family = lua_newuserdatauv(L, sizeof *family, VARIANTS);
        *family = (rlua_family){.extras = bench->extras, .spins = FIRST_SPINS};
        push_shape(bench);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

static rlua_record *push_new_record(const rlua_bench *bench, int routine) {
    lua_State *L = bench->L;
    const rlua_prototype *code = ((const rlua_routine *)lua_touserdata(L, routine))->code;
    rlua_record *record = lua_newuserdatauv(L, sizeof *record, RECORD_ROUTINE);
    *record = (rlua_record){.family = push_family(bench, routine),
                            .reads_entity = !code || code->reads_first,
                            .balance = RLUA_FULL_BALANCE};
    lua_setiuservalue(L, -2, RECORD_FAMILY);
    lua_pushvalue(L, routine);
    lua_setiuservalue(L, -2, RECORD_ROUTINE);
    return record;
}

/* A query serves any function. Its table, on top of the stack if it has one, maps their routines to
 * records, and 1 to the number of those. */
static rlua_record *push_record_of_query(const rlua_bench *bench, int query, int slot) {
    lua_State *L = bench->L;
    int records = lua_gettop(L);
    int routine = records + 1;
    rlua_push_routine(L, bench->function);
    lua_Integer count = MAX_FUNCTIONS;
    if (lua_istable(L, records)) {
        lua_pushvalue(L, routine);
        lua_rawget(L, records);
        rlua_record *record = lua_touserdata(L, -1);
        if (record && record->family->extras == bench->extras) {
            return record;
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
    rlua_record *record = push_new_record(bench, routine);
    lua_pushvalue(L, routine);
    lua_pushvalue(L, -2);
    lua_rawset(L, records);
    return record;
}

/* A system has one function for life, and keeps its record directly. */
rlua_record *rlua_push_record(const rlua_bench *bench, int owner, int slot) {
    lua_State *L = bench->L;
    if (lua_getiuservalue(L, owner, slot) == LUA_TUSERDATA) {
        return lua_touserdata(L, -1);
    }
    if (rlua_test(L, owner, RLUA_QUERY)) {
        return push_record_of_query(bench, owner, slot);
    }
    rlua_push_routine(L, bench->function);
    rlua_record *record = push_new_record(bench, lua_gettop(L));
    record->owed = true;
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, owner, slot);
    return record;
}

/* Tries the kernel on top of the stack, and pops it if it does not serve. */
static bool serves(rlua_bench *bench, const rlua_family *family) {
    lua_State *L = bench->L;
    int own = lua_gettop(L);
    bench->kernel = lua_touserdata(L, own);
    if (bench->kernel && bench->kernel->spins == family->spins) {
        lua_getiuservalue(L, own, 1);
        bench->anchors = own + 1;
        if (rlua_load_inputs(bench)) {
            return true;
        }
    }
    bench->kernel = NULL;
    lua_settop(L, own - 1);
    return false;
}

bool rlua_acquire(rlua_bench *bench, int index, bool insist) {
    lua_State *L = bench->L;
    rlua_record *record = lua_touserdata(L, index);
    rlua_family *family = record->family;
    lua_getiuservalue(L, index, RECORD_FAMILY);
    int kernels = lua_gettop(L);
    for (int i = 0; i < VARIANTS; i++) {
        int variant = (record->variant + i) % VARIANTS;
        lua_getiuservalue(L, kernels, variant + 1);
        if (serves(bench, family)) {
            record->variant = variant;
            return true;
        }
    }
    uint32_t allowance = family->guesses ? FREE_GUESSES : FREE_COMPILATIONS;
    if (insist || record->owed || family->compilations < allowance || family->debt == 0) {
        const rlua_kernel *kernel =
            rlua_compile_kernel(bench, family->compilations >= STRICT_VARIANTS, family->spins);
        record->variant = (int)(family->compilations++ % VARIANTS);
        record->owed = false;
        family->guesses = kernel->program->assumption_count > 0;
        family->debt = rlua_compile_cost(kernel);
        family->row_cost = rlua_row_cost(kernel);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, kernels, record->variant + 1);
        if (serves(bench, family)) {
            return true;
        }
    }
    lua_pop(L, 1);
    return false;
}

void rlua_earn(rlua_record *record, uint64_t compiled, uint64_t interpreted) {
    rlua_family *family = record->family;
    if (family->debt) {
        int64_t paid = (int64_t)compiled * family->row_cost / SHARE_OF_SAVED +
                       (int64_t)interpreted * family->row_cost / SHARE_OF_INTERPRETED + 1;
        family->debt -= paid < family->debt ? paid : family->debt;
    }
}

bool rlua_outgrows(rlua_record *record, rlua_kernel *kernel) {
    if (kernel->spins >= MOST_SPINS || kernel->size > LARGEST_TO_GROW ||
        ++kernel->overruns < OVERRUNS_FOR_MORE) {
        return false;
    }
    if (record->family->spins == kernel->spins) {
        record->family->spins *= 2;
    }
    record->owed = true;
    record->balance = RLUA_FULL_BALANCE;
    return true;
}
