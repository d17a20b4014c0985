/* After a reload, points the game's references to old functions and tables at their successors.
 *
 * The search goes through Lua tables, the upvalues of scripts' functions, suspended coroutines, and
 * the values that worlds hold. It leaves alone the library's own modules and the insides of
 * userdata, where kernels record which functions they were compiled for. */
#include "bindings/reload/reload.h"

enum {
    MAX_FRAMES = 200, /* Lua finds a frame by counting, so only the innermost are searched. */
    MAX_LEAF = 16     /* The most entries of a table that is not remembered. */
};

/* The stack indices in a search. */
enum {
    SUCCESSORS =
        1,   /* Maps an old object to a new one, and an upvalue's id to {function, number}. */
    VISITED, /* The set of the objects that have been met. */
    ROOTS,
    WORKLIST,
    OBJECT /* The object that is being searched. */
};

typedef struct search {
    lua_State *L;
    lua_Integer count;   /* The length of the worklist. */
    const void *settled; /* The last metatable that was enlisted for a leaf. */
} search;

/* Whether the value at `index` could lead to a function. Entities, which are numerous, cannot. */
static bool may_refer(lua_State *L, int index) {
    int type = lua_type(L, index);
    return type >= LUA_TTABLE &&
           (type != LUA_TUSERDATA || rlua_test(L, index, RLUA_WORLD) ||
            rlua_test(L, index, RLUA_SYSTEM) || rlua_test(L, index, RLUA_OBSERVER) ||
            rlua_test(L, index, RLUA_TASK));
}

/* Whether the value on top of the stack is a key of the Lua table at `set`. */
static bool is_in(lua_State *L, int set) {
    lua_pushvalue(L, -1);
    bool found = lua_rawget(L, set) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

/* Adds the value on top of the stack to the worklist, unless it has been met before. */
static void enlist(search *s) {
    lua_State *L = s->L;
    if (!is_in(L, VISITED)) {
        lua_pushvalue(L, -1);
        lua_pushboolean(L, true);
        lua_rawset(L, VISITED);
        lua_pushvalue(L, -1);
        lua_rawseti(L, WORKLIST, ++s->count);
    }
}

/* Whether the value at `value` is a small table of data, whose metatable has no successor.
 * Most are, and to look at one again costs less than to remember it. It leaves values pushed. */
static bool is_leaf(search *s, int value) {
    lua_State *L = s->L;
    if (!lua_istable(L, value)) {
        return false;
    }
    if (lua_getmetatable(L, value) && lua_topointer(L, -1) != s->settled) {
        if (is_in(L, SUCCESSORS)) {
            return false;
        }
        s->settled = lua_topointer(L, -1);
        enlist(s);
    }
    lua_pushnil(L);
    for (int count = 0; lua_next(L, value); lua_pop(L, 1)) {
        if (++count > MAX_LEAF || may_refer(L, -1) || may_refer(L, -2)) {
            return false;
        }
    }
    return true;
}

/* Pops a value, which is to be searched if it could refer to old code. */
static void meet(search *s) {
    int value = lua_gettop(s->L);
    if (may_refer(s->L, value) && !is_leaf(s, value)) {
        lua_settop(s->L, value);
        enlist(s);
    }
    lua_settop(s->L, value - 1);
}

/* If the value on top of the stack has a successor, replaces it with that and returns true.
 * Otherwise it meets the value, and so pops it. */
static bool succeed(search *s) {
    lua_State *L = s->L;
    int type = lua_type(L, -1);
    if (type == LUA_TTABLE || type == LUA_TFUNCTION) {
        lua_pushvalue(L, -1);
        if (lua_rawget(L, SUCCESSORS) == type) {
            lua_remove(L, -2);
            return true;
        }
        lua_pop(L, 1);
    }
    meet(s);
    return false;
}

/* Renames keys of the Lua table at OBJECT, by the map from old to new at OBJECT + 1. */
static void move_keys(lua_State *L) {
    for (lua_pushnil(L); lua_next(L, OBJECT + 1); lua_settop(L, OBJECT + 2)) {
        lua_pushvalue(L, OBJECT + 3);
        if (lua_rawget(L, OBJECT) == LUA_TNIL) {
            lua_pushvalue(L, OBJECT + 3);
            lua_pushvalue(L, OBJECT + 2);
            lua_rawget(L, OBJECT);
            lua_rawset(L, OBJECT);
        }
        lua_pushvalue(L, OBJECT + 2);
        lua_pushnil(L);
        lua_rawset(L, OBJECT);
    }
}

static void search_table(search *s) {
    lua_State *L = s->L;
    int moving = OBJECT + 1, key = OBJECT + 2;
    if (lua_getmetatable(L, OBJECT) && succeed(s)) {
        rlua_replace_metatable(L, OBJECT);
    }
    lua_pushnil(L);
    for (lua_pushnil(L); lua_next(L, OBJECT); lua_settop(L, key)) {
        if (lua_type(L, -1) >= LUA_TTABLE && succeed(s)) {
            lua_pushvalue(L, key);
            lua_insert(L, -2);
            lua_rawset(L, OBJECT);
        }
        if (lua_type(L, key) < LUA_TTABLE) {
            continue;
        }
        lua_pushvalue(L, key);
        if (succeed(s)) {
            /* No key may be added during a traversal. */
            if (lua_isnil(L, moving)) {
                lua_newtable(L);
                lua_replace(L, moving);
            }
            lua_pushvalue(L, key);
            lua_insert(L, -2);
            lua_rawset(L, moving);
        }
    }
    if (!lua_isnil(L, moving)) {
        move_keys(L);
    }
}

static void search_function(search *s) {
    lua_State *L = s->L;
    lua_Debug info;
    lua_pushvalue(L, OBJECT);
    lua_getinfo(L, ">S", &info);
    bool is_script = rlua_is_script(&info);
    for (int i = 1; lua_getupvalue(L, OBJECT, i); i++, lua_settop(L, OBJECT)) {
        if (!is_script) {
            if (lua_isthread(L, -1)) {
                meet(s); /* That of coroutine.wrap(). */
            }
        } else if (lua_rawgetp(L, SUCCESSORS, lua_upvalueid(L, OBJECT, i)) == LUA_TTABLE) {
            lua_rawgeti(L, OBJECT + 2, 1);
            lua_rawgeti(L, OBJECT + 2, 2);
            lua_upvaluejoin(L, OBJECT, i, -2, (int)lua_tointeger(L, -1));
        } else {
            lua_pop(L, 1);
            if (succeed(s)) {
                lua_setupvalue(L, OBJECT, i);
            }
        }
    }
}

static void search_coroutine(search *s) {
    lua_State *L = s->L, *thread = lua_tothread(L, OBJECT);
    lua_Debug frame;
    bool is_new =
        lua_status(thread) == LUA_OK && !lua_getstack(thread, 0, &frame) && lua_gettop(thread) == 1;
    if ((!is_new && lua_status(thread) != LUA_YIELD) || !lua_checkstack(thread, 2)) {
        return;
    }
    if (is_new) {
        rlua_push_from(L, thread, 1); /* The function that it has yet to call. */
        if (succeed(s)) {
            lua_xmove(L, thread, 1);
            lua_replace(thread, 1);
        }
    }
    for (int level = 0; level < MAX_FRAMES && lua_getstack(thread, level, &frame); level++) {
        lua_getinfo(thread, "Sf", &frame);
        lua_xmove(thread, L, 1);
        meet(s);
        /* A name in brackets is a temporary, or the state of a loop. */
        const char *name;
        for (int i = 1; rlua_is_script(&frame) && (name = lua_getlocal(thread, &frame, i)); i++) {
            lua_xmove(thread, L, 1);
            if (*name != '(' && succeed(s)) {
                lua_xmove(L, thread, 1);
                lua_setlocal(thread, &frame, i);
            }
            lua_settop(L, OBJECT);
        }
    }
}

static void search_userdata(search *s) {
    static const int held[] = {RLUA_WORLD_HELD, RLUA_WORLD_RESOURCES, RLUA_WORLD_ON_ERROR};
    lua_State *L = s->L;
    const rlua_world *world = rlua_test(L, OBJECT, RLUA_WORLD);
    for (size_t i = 0; world && rlua_is_open(world) && i < RL_COUNT(held); i++) {
        rlua_push_from(L, world->ref_stack, held[i]);
        meet(s);
    }
    for (int i = 1; !world && lua_getiuservalue(L, OBJECT, i) != LUA_TNONE; i++) {
        if (lua_isfunction(L, -1) || lua_isthread(L, -1)) {
            meet(s);
        }
        lua_settop(L, OBJECT);
    }
}

/* redirect(successors, visited, roots). The objects that are keys of `visited` are not searched. */
static int redirect(lua_State *L) {
    search s = {.L = L};
    for (int index = SUCCESSORS; index <= ROOTS; index++) {
        luaL_checktype(L, index, LUA_TTABLE);
    }
    lua_settop(L, ROOTS);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    lua_newtable(L);
    lua_pushvalue(L, ROOTS);
    meet(&s);
    rlua_push_from(L, rlua_state_of(L)->ref_stack, RLUA_STATE_DEFAULTS);
    for (meet(&s); s.count; lua_settop(L, WORKLIST)) {
        int type = lua_rawgeti(L, WORKLIST, s.count--);
        if (type == LUA_TTABLE) {
            search_table(&s);
        } else if (type == LUA_TFUNCTION) {
            search_function(&s);
        } else if (type == LUA_TTHREAD) {
            search_coroutine(&s);
        } else {
            search_userdata(&s);
        }
    }
    return 0;
}

/* upvalue(fn, number) -> its name and its id, or nothing if there is none */
static int upvalue(lua_State *L) {
    luaL_argcheck(L, rlua_is_lua_function(L, 1), 1, "not a Lua function");
    int number = (int)luaL_checkinteger(L, 2);
    const char *name = lua_getupvalue(L, 1, number);
    if (!name) {
        return 0;
    }
    lua_pushstring(L, name);
    lua_pushlightuserdata(L, lua_upvalueid(L, 1, number));
    return 2;
}

/* fileOf(value) -> the path of the file that defines a Lua function, "" if it has none, and its
 * first line; or nothing for a function of the library's, one in C, or any other value */
static int file_of(lua_State *L) {
    lua_Debug info;
    lua_settop(L, 1);
    lua_pushvalue(L, 1);
    if (!lua_isfunction(L, 1) || !lua_getinfo(L, ">S", &info) || !rlua_is_script(&info)) {
        return 0;
    }
    lua_pushstring(L, *info.source == '@' ? info.source + 1 : "");
    lua_pushinteger(L, info.linedefined);
    return 2;
}

const luaL_Reg rlua_redirection_functions[] = {
    {"redirect", redirect},
    {"upvalue", upvalue},
    {"fileOf", file_of},
    {NULL, NULL},
};
