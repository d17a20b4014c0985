/* A routine has a family of kernels for each shape of query that it has met, shared by all worlds.
 * The members of a family differ in what they assume of their inputs. */
#include "cache.h"

enum {
    VARIANTS = 8,
    MAX_FUNCTIONS = 16,  /* Remembered by one query. */
    STRICT_VARIANTS = 3, /* After these, a family stops telling integers from floats. */
    FREE_COMPILATIONS = 24,
    ROWS_FOR_A_NODE = 16, /* Compiling costs a twentieth of interpreting this many, or less. */
};

/* Its user values are the kernels. */
struct rlua_family {
    int extras;
    uint32_t compilations;
    uint64_t debt; /* In rows. */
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
        *family = (rlua_family){.extras = bench->extras};
        push_shape(bench);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

/* The owner's table maps routines to records, and 1 to their number. */
static void push_new_record(const rlua_bench *bench, int routine, int owner, int slot) {
    lua_State *L = bench->L;
    lua_Integer count = MAX_FUNCTIONS;
    if (lua_getiuservalue(L, owner, slot) == LUA_TTABLE) {
        lua_rawgeti(L, -1, 1);
        count = lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    if (count >= MAX_FUNCTIONS) {
        count = 0;
        lua_createtable(L, 1, 1);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, owner, slot);
    }
    int records = lua_gettop(L);
    lua_pushinteger(L, count + 1);
    lua_rawseti(L, records, 1);

    rlua_record *record = lua_newuserdatauv(L, sizeof *record, 1);
    *record = (rlua_record){.family = push_family(bench, routine),
                            .balance = RLUA_FULL_BALANCE,
                            .owed = !rlua_test(L, owner, RLUA_QUERY)};
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, routine);
    lua_pushvalue(L, -2);
    lua_rawset(L, records);
}

rlua_record *rlua_push_record(const rlua_bench *bench, int owner, int slot) {
    lua_State *L = bench->L;
    int routine = lua_gettop(L);
    rlua_record *record = NULL;
    if (lua_getiuservalue(L, owner, slot) == LUA_TTABLE) {
        lua_pushvalue(L, routine);
        lua_rawget(L, -2);
        record = lua_touserdata(L, -1);
    }
    if (!record || record->family->extras != bench->extras) {
        push_new_record(bench, routine, owner, slot);
        record = lua_touserdata(L, -1);
    }
    lua_copy(L, -1, routine + 1);
    lua_settop(L, routine + 1);
    return record;
}

/* Tries the kernel on top of the stack, and pops it if it does not serve. */
static bool serves(rlua_bench *bench) {
    lua_State *L = bench->L;
    int own = lua_gettop(L);
    bench->kernel = lua_touserdata(L, own);
    if (bench->kernel) {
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
    lua_getiuservalue(L, index, 1);
    int kernels = lua_gettop(L);
    for (int i = 0; i < VARIANTS; i++) {
        int variant = (record->variant + i) % VARIANTS;
        lua_getiuservalue(L, kernels, variant + 1);
        if (serves(bench)) {
            record->variant = variant;
            return true;
        }
    }
    if (insist || record->owed || family->compilations < FREE_COMPILATIONS || family->debt == 0) {
        const rlua_kernel *kernel =
            rlua_compile_kernel(bench, family->compilations >= STRICT_VARIANTS);
        record->variant = (int)(family->compilations++ % VARIANTS);

        record->owed = false;
        family->debt = (uint64_t)kernel->size * ROWS_FOR_A_NODE;
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, kernels, record->variant + 1);
        if (serves(bench)) {
            return true;
        }
    }
    lua_pop(L, 1);
    return false;
}

void rlua_earn(rlua_record *record, uint64_t rows) {
    rlua_family *family = record->family;
    family->debt -= rows < family->debt ? rows : family->debt;
}
