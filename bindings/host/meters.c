/* Makes Lua's standard library respect a sandbox's instruction budget.
 *
 * The count hook sees only Lua instructions. So C functions that can run for very long are charged
 * in advance, and xpcall() and coroutines are kept from running a script out of the hook's reach.
 * Each wrapper has the original as its upvalue, and runs it in the wrapper's own frame, so that
 * error messages read as usual. */
#include "bindings/host/host.h"

/* In instructions: for each element that is sorted, and for each new coroutine. */
enum { SORT_COST = 16, COROUTINE_COST = 128 };

static int run_original(lua_State *L) {
    return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static int charge_search(lua_State *L, rlua_pattern_search search, lua_Integer from) {
    size_t length = 0;
    size_t pattern_length = 0;
    const char *subject = luaL_checklstring(L, 1, &length);
    const char *pattern = luaL_checklstring(L, 2, &pattern_length);
    if (from < 0) {
        from = from < -(lua_Integer)length ? 1 : (lua_Integer)length + from + 1;
    }
    size_t start = from ? (size_t)from - 1 : 0;
    int64_t left = rlua_budget_left(L);
    if (start <= length && left != INT64_MAX) {
        int64_t max_steps = (left > 0 ? left : 0) + RLUA_LEEWAY;
        rlua_charge(L, (uint64_t)rlua_search_cost(search, subject, length, start, pattern,
                                                  pattern_length, max_steps));
    }
    return run_original(L);
}

static int string_find(lua_State *L) {
    static const char specials[] = "^$*+?.([%-";
    size_t length = 0;
    const char *pattern = luaL_checklstring(L, 2, &length);
    bool special = false;
    for (size_t i = 0; i < length && !special; i++) {
        special = memchr(specials, pattern[i], sizeof specials - 1) != NULL;
    }
    bool literal = !special || lua_toboolean(L, 4);
    return charge_search(L, literal ? RLUA_FIND_TEXT : RLUA_FIND, luaL_optinteger(L, 3, 1));
}

static int string_match(lua_State *L) {
    return charge_search(L, RLUA_FIND, luaL_optinteger(L, 3, 1));
}

static int string_gmatch(lua_State *L) {
    return charge_search(L, RLUA_ITERATE, luaL_optinteger(L, 3, 1));
}

static int string_gsub(lua_State *L) {
    return charge_search(L, RLUA_REPLACE, 1);
}

static void charge_range(lua_State *L, lua_Integer first, lua_Integer last) {
    rlua_charge(L, last > first ? (uint64_t)last - (uint64_t)first : 0);
}

/* The memory limit bounds the repeats of any string but the empty one. */
static int string_rep(lua_State *L) {
    if (lua_type(L, 1) == LUA_TSTRING && lua_rawlen(L, 1) == 0) {
        charge_range(L, 0, luaL_checkinteger(L, 2));
    }
    return run_original(L);
}

static int fixed_length(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    return 1;
}

/* Returns the length of argument 1. A script's __len could give the original function another
 * answer than it gives here, so a table that has one is replaced by a proxy of fixed length. */
static lua_Integer list_length(lua_State *L) {
    int type = lua_type(L, 1);
    lua_Integer length = type == LUA_TTABLE || type == LUA_TUSERDATA ? luaL_len(L, 1) : 0;
    if (type == LUA_TTABLE && luaL_getmetafield(L, 1, "__len") != LUA_TNIL) {
        lua_newtable(L);
        lua_createtable(L, 0, 3);
        lua_pushvalue(L, 1);
        lua_setfield(L, -2, "__index");
        lua_pushvalue(L, 1);
        lua_setfield(L, -2, "__newindex");
        lua_pushinteger(L, length);
        lua_pushcclosure(L, fixed_length, 1);
        lua_setfield(L, -2, "__len");
        lua_setmetatable(L, -2);
        lua_replace(L, 1);
        lua_pop(L, 1);
    }
    return length;
}

static int table_insert(lua_State *L) {
    if (lua_gettop(L) == 3) {
        charge_range(L, luaL_checkinteger(L, 2), list_length(L));
    }
    return run_original(L);
}

static int table_remove(lua_State *L) {
    if (!lua_isnoneornil(L, 2)) {
        charge_range(L, luaL_checkinteger(L, 2), list_length(L));
    }
    return run_original(L);
}

static int table_move(lua_State *L) {
    charge_range(L, luaL_checkinteger(L, 2), luaL_checkinteger(L, 3));
    return run_original(L);
}

static int table_concat(lua_State *L) {
    lua_Integer length = list_length(L);
    charge_range(L, luaL_optinteger(L, 3, 1), luaL_optinteger(L, 4, length));
    return run_original(L);
}

static int table_sort(lua_State *L) {
    lua_Integer length = list_length(L);
    charge_range(L, 0, length > 0 && length < INT32_MAX ? length * SORT_COST : length);
    return run_original(L);
}

/* An error raised by a hook leaves hooks off until a pcall has caught it, and code that runs
 * meanwhile is not counted. So this skips a script's message handler once the budget is spent. */
static int metered_handler(lua_State *L) {
    lua_settop(L, 1);
    if (rlua_budget_left(L) >= 0) {
        lua_pushvalue(L, lua_upvalueindex(1));
        lua_insert(L, 1);
        lua_call(L, 1, 1);
    }
    return 1;
}

static int base_xpcall(lua_State *L) {
    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_pushvalue(L, 2);
    lua_pushcclosure(L, metered_handler, 1);
    lua_replace(L, 2);
    return run_original(L);
}

static int finish_body(lua_State *L, int status, lua_KContext context) {
    (void)context;
    return status == LUA_OK || status == LUA_YIELD ? lua_gettop(L) : lua_error(L);
}

/* Runs a coroutine's function in a pcall. That catches the budget's error, and so turns the hook
 * back on, before the coroutine's to-be-closed variables are closed. */
static int metered_body(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    return finish_body(L, lua_pcallk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, 0, finish_body), 0);
}

/* A new thread starts a new count, so a short coroutine would never reach the hook. Each is charged
 * a fixed cost instead. */
static int coroutine_create(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    rlua_charge(L, COROUTINE_COST);
    lua_settop(L, 1);
    lua_pushcclosure(L, metered_body, 1);
    return run_original(L);
}

static void wrap_functions(lua_State *L, const char *library, const luaL_Reg *wrappers) {
    lua_getglobal(L, library);
    for (; wrappers->name; wrappers++) {
        lua_getfield(L, -1, wrappers->name);
        lua_pushcclosure(L, wrappers->func, 1);
        lua_setfield(L, -2, wrappers->name);
    }
    lua_pop(L, 1);
}

void rlua_meter_libraries(lua_State *L) {
    static const luaL_Reg strings[] = {{"find", string_find},     {"match", string_match},
                                       {"gmatch", string_gmatch}, {"gsub", string_gsub},
                                       {"rep", string_rep},       {NULL, NULL}};
    static const luaL_Reg tables[] = {{"insert", table_insert}, {"remove", table_remove},
                                      {"move", table_move},     {"concat", table_concat},
                                      {"sort", table_sort},     {NULL, NULL}};
    static const luaL_Reg coroutines[] = {
        {"create", coroutine_create}, {"wrap", coroutine_create}, {NULL, NULL}};
    static const luaL_Reg globals[] = {{"xpcall", base_xpcall}, {NULL, NULL}};
    wrap_functions(L, "string", strings);
    wrap_functions(L, "table", tables);
    wrap_functions(L, "coroutine", coroutines);
    wrap_functions(L, "_G", globals);
}
