/* Makes Lua's standard library respect a sandbox's instruction budget.
 *
 * No hook runs inside a C function. So those that can run for very long are charged in advance, and
 * xpcall() is kept from running a script out of the hook's reach. Each wrapper has the original as
 * its upvalue, and runs it in the wrapper's own frame, so that error messages read as usual. */
#include "bindings/host/host.h"

enum {
    SORT_COST = 16,   /* The instructions for each element that is sorted. */
    REPEAT_TIME = 4,  /* The nanoseconds for each repeat of string.rep. */
    REPLACE_BYTES = 4 /* This many bytes of a replacement count as an instruction at each match. */
};

static int run_original(lua_State *L) {
    return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

/* Returns a search of argument 1 for argument 2, from the position `from`. */
static rlua_search check_search(lua_State *L, rlua_search_kind kind, lua_Integer from) {
    rlua_search search = {.kind = kind};
    search.subject = luaL_checklstring(L, 1, &search.length);
    search.pattern = luaL_checklstring(L, 2, &search.pattern_length);
    if (from < 0) {
        from = from < -(lua_Integer)search.length ? 1 : (lua_Integer)search.length + from + 1;
    }
    search.next = from ? (size_t)from - 1 : 0;
    return search;
}

/* Charges for finding a search's next `matches`, with `extra` instructions for each. */
static void charge_matches(lua_State *L, rlua_search *search, lua_Integer matches, int64_t extra) {
    int64_t left = rlua_budget_left(L);
    if (left == INT64_MAX) {
        return;
    }
    int64_t max_steps = RLUA_MAX(left, 0) + RLUA_LEEWAY;
    int64_t steps = 0;
    rlua_search moved = *search;
    for (; matches > 0 && rlua_search_next(&moved, &steps, max_steps); matches--) {
        steps += extra;
    }
    rlua_charge(L, (uint64_t)steps);
    *search = moved;
}

static int find_first(lua_State *L, rlua_search_kind kind) {
    rlua_search search = check_search(L, kind, luaL_optinteger(L, 3, 1));
    charge_matches(L, &search, 1, 0);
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
    return find_first(L, literal ? RLUA_FIND_TEXT : RLUA_FIND);
}

static int string_match(lua_State *L) {
    return find_first(L, RLUA_FIND);
}

/* The iterator of string.gmatch. Its upvalues are Lua's own iterator, which keeps the strings
 * alive, and the search that mirrors it. */
static int next_match(lua_State *L) {
    charge_matches(L, lua_touserdata(L, lua_upvalueindex(2)), 1, 0);
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(1));
    int result = lua_pcall(L, 0, LUA_MULTRET, 0);
    if (result == LUA_ERRRUN && rlua_budget_left(L) >= 0) {
        return luaL_error(L, "%s", lua_tostring(L, -1)); /* A bad pattern's error needs a line. */
    }
    return result == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int string_gmatch(lua_State *L) {
    rlua_search search = check_search(L, RLUA_ITERATE, luaL_optinteger(L, 3, 1));
    run_original(L);
    *(rlua_search *)lua_newuserdatauv(L, sizeof search, 0) = search;
    lua_pushcclosure(L, next_match, 2);
    return 1;
}

static int string_gsub(lua_State *L) {
    rlua_search search = check_search(L, RLUA_FIND, 1);
    size_t replacement = lua_type(L, 3) == LUA_TSTRING ? lua_rawlen(L, 3) : 0;
    /* Only captures can take time without adding to the result, which is charged as memory. */
    bool has_captures = replacement && memchr(lua_tostring(L, 3), '%', replacement);
    charge_matches(L, &search, luaL_optinteger(L, 4, LUA_MAXINTEGER),
                   has_captures ? (int64_t)replacement / REPLACE_BYTES : 0);
    if (!lua_isstring(L, 3)) {
        rlua_time_calls(L);
    }
    return run_original(L);
}

static void charge_range(lua_State *L, lua_Integer first, lua_Integer last) {
    rlua_charge(L, last > first ? (uint64_t)last - (uint64_t)first : 0);
}

static int string_rep(lua_State *L) {
    luaL_checkstring(L, 1);
    lua_Integer count = luaL_checkinteger(L, 2);
    const rlua_limits *limits = rlua_limits_of(L);
    if (lua_rawlen(L, 1) == 0) {
        charge_range(L, 0, count);
    } else if (limits && (!limits->memory_limit || (uint64_t)count < limits->memory_limit)) {
        rlua_require_time(L, (double)count * REPEAT_TIME); /* More would fail at once. */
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

/* Lua 5.5 clears a byte for each element, and a node for each key. */
static int table_create(lua_State *L) {
    const double element_time = 0.5, key_time = 5;
    rlua_require_time(L, (double)luaL_checkinteger(L, 1) * element_time +
                             (double)luaL_optinteger(L, 2, 0) * key_time);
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

static int less_than(lua_State *L) {
    lua_pushboolean(L, lua_compare(L, 1, 2, LUA_OPLT));
    return 1;
}

static int table_sort(lua_State *L) {
    lua_Integer length = list_length(L);
    /* Strings can take any time to compare, so they go through a call, which the hook sees. */
    if (lua_istable(L, 1) && lua_isnoneornil(L, 2)) {
        bool numbers = lua_rawgeti(L, 1, 1) == LUA_TNUMBER;
        lua_settop(L, 1);
        if (!numbers) {
            lua_pushcfunction(L, less_than);
        }
    }
    charge_range(L, 0, length > 0 && length < INT32_MAX ? length * SORT_COST : length);
    rlua_time_calls(L);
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

void rlua_wrap_functions(lua_State *L, const char *library, const luaL_Reg *wrappers) {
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
    static const luaL_Reg globals[] = {{"xpcall", base_xpcall}, {NULL, NULL}};
    rlua_wrap_functions(L, "string", strings);
    rlua_wrap_functions(L, "table", tables);
    rlua_wrap_functions(L, "_G", globals);
    if (RLUA_LUA_55) {
        rlua_wrap_functions(L, "table", (const luaL_Reg[]){{"create", table_create}, {NULL, NULL}});
    }
    rlua_limits *limits = rlua_limits_of(L);
    limits->table_insert = table_insert;
    limits->table_remove = table_remove;
}
