/* Recognises functions: Lua's by their bytecode, and those of its library by their addresses. */
#include "bindings/compiler/bytecode/bytecode.h"

#include <lualib.h>
#include <math.h>

enum { MAX_KNOWN = 96, NAME_SIZE = 32, RECENT = 32 };
enum { BY_BYTECODE = 1, RECENTLY_MADE, KNOWLEDGE_VALUES = RECENTLY_MADE };

typedef struct knowledge {
    struct {
        lua_CFunction function;
        char name[NAME_SIZE];
    } library[MAX_KNOWN];
    int known;
    enum { UNTRIED, BY_PRODUCT, BY_POW } squares;
    unsigned made;
} knowledge;

static const char knowledge_key = 0, prototypes_key = 0;

static void *supply(void *context, size_t size) {
    const rlua_arena *arena = context;
    void *block = lua_newuserdatauv(arena->L, size, 0);
    lua_rawseti(arena->L, arena->index, (lua_Integer)lua_rawlen(arena->L, arena->index) + 1);
    return block;
}

void rlua_arena_init(rlua_arena *arena, lua_State *L, int index) {
    *arena = (rlua_arena){{.supply = supply, .context = arena}, L, index};
}

static void push_weak_table(lua_State *L, const char *mode) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

static knowledge *push_knowledge(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &knowledge_key) == LUA_TNIL) {
        lua_pop(L, 1);
        memset(lua_newuserdatauv(L, sizeof(knowledge), KNOWLEDGE_VALUES), 0, sizeof(knowledge));

        push_weak_table(L, "v");
        lua_setiuservalue(L, -2, BY_BYTECODE);
        lua_newtable(L);
        lua_setiuservalue(L, -2, RECENTLY_MADE);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &knowledge_key);
    }
    return lua_touserdata(L, -1);
}

static knowledge *knowledge_of(lua_State *L) {
    knowledge *all = push_knowledge(L);
    lua_pop(L, 1);
    return all;
}

static void push_prototypes(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &prototypes_key) == LUA_TNIL) {
        lua_pop(L, 1);
        push_weak_table(L, "k");
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &prototypes_key);
    }
}

/* Lua's functions. */

typedef struct sink {
    char *bytes;
    size_t size, capacity;
} sink;

static int pour(lua_State *L, const void *bytes, size_t size, void *context) {
    sink *into = context;
    (void)L;
    if (size && into->size + size <= into->capacity) {
        memcpy(into->bytes + into->size, bytes, size);
    }
    into->size += size;
    return 0;
}

static void dump_into(lua_State *L, int index, sink *into, bool strip) {
    lua_pushvalue(L, index);
    lua_dump(L, pour, into, strip);
    lua_pop(L, 1);
}

static void push_dump(lua_State *L, int index, bool strip) {
    char small[2048];
    sink into = {small, 0, sizeof small};
    dump_into(L, index, &into, strip);
    if (into.size <= sizeof small) {
        lua_pushlstring(L, small, into.size);
        return;
    }
    luaL_Buffer large;
    into = (sink){luaL_buffinitsize(L, &large, into.size), 0, into.size};
    dump_into(L, index, &into, strip);
    luaL_pushresultsize(&large, into.size);
}

static void push_new_prototype(lua_State *L, int index) {
    rlua_prototype *prototype = lua_newuserdatauv(L, sizeof *prototype, RLUA_PROTOTYPE_VALUES);
    lua_newtable(L);
    lua_setiuservalue(L, -2, RLUA_PROTOTYPE_VARIANT_CACHES);
    lua_newtable(L);
    rlua_arena arena;
    rlua_arena_init(&arena, L, lua_gettop(L));
    push_dump(L, index, false);
    size_t size;
    const char *dump = lua_tolstring(L, -1, &size);
    prototype->code = rlua_read_lua54_dump(&arena.core, dump, size);
    lua_pop(L, 1);
    lua_setiuservalue(L, -2, RLUA_PROTOTYPE_MEMORY);
}

/* A fresh closure costs a dump, since Lua's API cannot tell which function it is of. */
static void push_prototype_by_bytecode(lua_State *L, int index) {
    luaL_checkstack(L, 12, NULL);
    knowledge *all = push_knowledge(L);
    int first = lua_gettop(L);
    lua_getiuservalue(L, first, BY_BYTECODE);
    push_dump(L, index, true);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, first + 1) == LUA_TNIL) {
        lua_pop(L, 1);
        push_new_prototype(L, index);
        lua_pushvalue(L, first + 2);
        lua_pushvalue(L, -2);
        lua_rawset(L, first + 1);

        /* Nothing else keeps the routine of a closure and a query that are both made per call. */
        lua_getiuservalue(L, first, RECENTLY_MADE);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, all->made++ % RECENT + 1);
        lua_pop(L, 1);
    }
    lua_replace(L, first);
    lua_settop(L, first);
}

bool rlua_push_prototype(lua_State *L, int index) {
    push_prototypes(L);
    lua_pushvalue(L, index);
    bool fresh = lua_rawget(L, -2) == LUA_TNIL;
    if (fresh) {
        lua_pop(L, 1);
        push_prototype_by_bytecode(L, index);
        lua_pushvalue(L, index);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    lua_replace(L, -2);
    return fresh;
}

/* The library. */

static void learn_functions(lua_State *L, knowledge *all, const char *prefix) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (lua_iscfunction(L, -1) && all->known < MAX_KNOWN) {
            all->library[all->known].function = lua_tocfunction(L, -1);
            snprintf(all->library[all->known++].name, NAME_SIZE, "%s%s", prefix,
                     lua_tostring(L, -2));
        }
    }
}

static int learn_library(lua_State *L) {
    knowledge *all = lua_touserdata(L, 1);
    lua_pushcfunction(L, luaopen_math);
    lua_call(L, 0, 1);
    learn_functions(L, all, "math.");
    lua_pushcfunction(L, luaopen_table);
    lua_call(L, 0, 1);
    learn_functions(L, all, "table.");
    lua_pushcfunction(L, luaopen_base);
    lua_call(L, 0, 1);
    learn_functions(L, all, "");
    return 0;
}

/* The script may have changed its own library tables, so the genuine ones come from a new state. */
const char *rlua_library_name(lua_State *L, lua_CFunction function) {
    knowledge *all = knowledge_of(L);
    if (!all->known) {
        void *context;
        lua_Alloc alloc = lua_getallocf(L, &context);
        lua_State *fresh = lua_newstate(alloc, context);
        bool learnt = false;
        if (fresh) {
            lua_pushcfunction(fresh, learn_library);
            lua_pushlightuserdata(fresh, all);
            learnt = lua_pcall(fresh, 1, 0, 0) == LUA_OK;
            lua_close(fresh);
        }
        if (!learnt) {
            all->known = 0;
            rlua_error(L, RELICS_ERR_NO_MEMORY, "there is no memory to compile a function");
        }
    }
    for (int i = 0; i < all->known; i++) {
        if (all->library[i].function == function) {
            return all->library[i].name;
        }
    }
    return NULL;
}

/* It does from 5.4.2 on, but only a number on which the two ways differ can show that. */
bool rlua_squares_by_product(lua_State *L) {
    knowledge *all = knowledge_of(L);
    volatile double two = 2;
    for (int i = 1; all->squares == UNTRIED && i < 50000; i++) {
        double x = 1 + i / 49999.0;
        if (pow(x, two) != x * x) {
            lua_pushnumber(L, x);
            lua_pushnumber(L, 2);
            lua_arith(L, LUA_OPPOW);
            all->squares = lua_tonumber(L, -1) == x * x ? BY_PRODUCT : BY_POW;
            lua_pop(L, 1);
        }
    }
    all->squares = all->squares == UNTRIED ? BY_PRODUCT : all->squares;
    return all->squares == BY_PRODUCT;
}
