/* Recognises functions: Lua functions by their bytecode, and those of Lua's library by their
 * addresses.
 *
 * Closures with the same stripped bytecode share one prototype, so a function is decoded once,
 * however many closures are made of it. The caches are weak Lua tables in the registry. This file
 * also has the probe of how this Lua computes a square, and the arena that holds decoded code and
 * kernels.
 *
 * A loop is found by its line, and functions with the same stripped bytecode may differ in their
 * lines. So a function that runs a loop has a second prototype, for its bytecode with the lines. */
#include "bindings/compiler/bytecode/bytecode.h"
#include "bindings/compiler/bytecode/layout.h"

#include <lualib.h>
#include <math.h>

enum { MAX_LIBRARY_FUNCTIONS = 96, NAME_SIZE = 32, MAX_RECENT = 32 };

enum {
    MAX_FULL_DUMP = 4 * RLUA_MAX_BYTECODE, /* The limit on a dump that has debug information. */
    DUMP_TIME = 1000,                      /* The nanoseconds of a dump, besides one a byte. */
    MAX_DEBT = 300000
};

/* The user values of the shared state. */
enum {
    BY_BYTECODE = 1, /* A Lua table from dumps to prototypes, with weak values. */
    RECENTLY_MADE,   /* A ring of the latest prototypes, which keeps them alive. */
    UNKNOWN_LOOP,    /* What rlua_push_unknown_loop() pushes, once it has been made. */
    STATE_VALUES = UNKNOWN_LOOP
};

/* One userdata for each Lua state. */
typedef struct shared_state {
    struct {
        lua_CFunction function;
        char name[NAME_SIZE];
    } library[MAX_LIBRARY_FUNCTIONS];
    int library_count; /* Zero until the library has been recorded. */
    enum { UNTRIED, BY_PRODUCT, BY_POW } squares;
    enum { UNCHECKED, KNOWN, UNKNOWN } layout;
    unsigned made_count; /* Prototypes made so far. */
} shared_state;

static const char state_key = 0, prototypes_key = 0, loop_owners_key = 0;

static void *allocate_block(void *context, size_t size) {
    const rlua_arena *arena = context;
    void *block = lua_newuserdatauv(arena->L, size, 0);
    lua_rawseti(arena->L, arena->index, (lua_Integer)lua_rawlen(arena->L, arena->index) + 1);
    return block;
}

void rlua_arena_init(rlua_arena *arena, lua_State *L, int index) {
    *arena = (rlua_arena){{.allocate = allocate_block, .context = arena}, L, index};
}

static shared_state *push_state(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key) == LUA_TNIL) {
        lua_pop(L, 1);
        memset(lua_newuserdatauv(L, sizeof(shared_state), STATE_VALUES), 0, sizeof(shared_state));

        rlua_new_weak_table(L, "v");
        lua_setiuservalue(L, -2, BY_BYTECODE);
        lua_newtable(L);
        lua_setiuservalue(L, -2, RECENTLY_MADE);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &state_key);
    }
    return lua_touserdata(L, -1);
}

static shared_state *state_of(lua_State *L) {
    shared_state *state = push_state(L);
    lua_pop(L, 1);
    return state;
}

bool rlua_knows_lua(lua_State *L) {
    shared_state *state = state_of(L);
    if (state->layout == UNCHECKED) {
        state->layout = rlua_check_layout(L) ? KNOWN : UNKNOWN;
    }
    return state->layout == KNOWN;
}

/* Lua functions. */

typedef struct dump_buffer {
    char *bytes;
    size_t size, capacity;
    size_t limit; /* The size at which to stop. */
} dump_buffer;

/* A lua_Writer. It counts the bytes that do not fit, so a second try can have enough room. */
static int write_dump(lua_State *L, const void *bytes, size_t size, void *context) {
    dump_buffer *into = context;
    (void)L;
    if (size && into->size + size <= into->capacity) {
        memcpy(into->bytes + into->size, bytes, size);
    }
    into->size += size;
    return into->size >= into->limit;
}

static bool dump_into(lua_State *L, int index, dump_buffer *into, bool strip) {
    lua_pushvalue(L, index);
    bool whole = lua_dump(L, write_dump, into, strip) == 0;
    lua_pop(L, 1);
    return whole;
}

/* Returns false, and pushes nothing, if the dump would reach `limit` bytes. */
static bool push_dump(lua_State *L, int index, bool strip, size_t limit) {
    char small[2048];
    dump_buffer into = {small, 0, sizeof small, limit};
    if (!dump_into(L, index, &into, strip)) {
        return false;
    }
    if (into.size <= sizeof small) {
        lua_pushlstring(L, small, into.size);
        return true;
    }
    luaL_Buffer large;
    into = (dump_buffer){luaL_buffinitsize(L, &large, into.size), 0, into.size, SIZE_MAX};
    dump_into(L, index, &into, strip);
    luaL_pushresultsize(&large, into.size);
    return true;
}

static void push_new_prototype(lua_State *L, size_t size) {
    rlua_prototype *prototype = lua_newuserdatauv(L, sizeof *prototype, RLUA_PROTOTYPE_VALUES);
    *prototype = (rlua_prototype){.size = size};
    lua_newtable(L);
    lua_setiuservalue(L, -2, RLUA_PROTOTYPE_VARIANT_CACHES);
}

/* Decodes the function at `index` into the prototype on top of the stack. */
static void decode(lua_State *L, int index) {
    rlua_prototype *prototype = lua_touserdata(L, -1);
    lua_newtable(L);
    rlua_arena arena, scratch;
    rlua_arena_init(&arena, L, lua_gettop(L));
    lua_newtable(L);
    rlua_arena_init(&scratch, L, lua_gettop(L));
    push_dump(L, index, false, SIZE_MAX);
    size_t size;
    const char *dump = lua_tolstring(L, -1, &size);
    const rlua_code *code =
        rlua_knows_lua(L) ? rlua_read_dump(&arena.core, &scratch.core, dump, size) : NULL;
    lua_pop(L, 2);
    if (prototype->code) { /* A finalizer has decoded it meanwhile. */
        lua_pop(L, 1);
        return;
    }
    prototype->code = code;
    lua_setiuservalue(L, -2, RLUA_PROTOTYPE_MEMORY);
}

/* Each new closure costs a dump, since Lua's API cannot say which function it is a closure of. */
static void push_prototype_by_bytecode(lua_State *L, int index, bool strip) {
    size_t limit = strip ? RLUA_MAX_BYTECODE : MAX_FULL_DUMP;
    luaL_checkstack(L, 12, NULL);
    shared_state *state = push_state(L);
    int first = lua_gettop(L);
    lua_getiuservalue(L, first, BY_BYTECODE);
    if (!push_dump(L, index, strip, limit)) {
        lua_settop(L, first - 1);
        rlua_charge(L, limit / 8); /* Other dumps are charged for as memory. */
        push_new_prototype(L, limit);
        return;
    }
    lua_pushvalue(L, -1);
    if (lua_rawget(L, first + 1) == LUA_TNIL) {
        lua_pop(L, 1);
        push_new_prototype(L, lua_rawlen(L, -1));
        decode(L, index);
        lua_pushvalue(L, first + 2);
        lua_pushvalue(L, -2);
        lua_rawset(L, first + 1);

        /* If the closure and the query are both made anew for each call, nothing else keeps the
         * prototype alive. */
        lua_getiuservalue(L, first, RECENTLY_MADE);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, state->made_count++ % MAX_RECENT + 1);
        lua_pop(L, 1);
    }
    lua_replace(L, first);
    lua_settop(L, first);
}

/* Pushes a Lua table from closures to their prototypes, and then its entry for the closure at
 * `index`. Returns whether there is one. */
static bool push_known(lua_State *L, const char *key, int index) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, key) == LUA_TNIL) {
        lua_pop(L, 1);
        rlua_new_weak_table(L, "k");
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, key);
    }
    lua_pushvalue(L, index);
    return lua_rawget(L, -2) != LUA_TNIL;
}

/* Replaces the nil that push_known() pushed with the prototype, and adds the entry. */
static void add_known(lua_State *L, int index, bool strip) {
    lua_pop(L, 1);
    push_prototype_by_bytecode(L, index, strip);
    lua_pushvalue(L, index);
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
}

bool rlua_push_prototype(lua_State *L, int index) {
    bool fresh = !push_known(L, &prototypes_key, index);
    if (fresh) {
        add_known(L, index, true);
    }
    lua_replace(L, -2);
    return fresh;
}

const rlua_prototype *rlua_find_prototype(lua_State *L, int index) {
    const rlua_prototype *prototype = NULL;
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &prototypes_key) != LUA_TNIL) {
        lua_pushvalue(L, index);
        lua_rawget(L, -2);
        prototype = lua_touserdata(L, -1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return prototype;
}

const rlua_code *rlua_decode_long_function(lua_State *L, int index) {
    luaL_checkstack(L, 12, NULL);
    rlua_push_prototype(L, index);
    const rlua_prototype *prototype = lua_touserdata(L, -1);
    if (!prototype->code) {
        decode(L, index);
    }
    lua_pop(L, 1);
    return prototype->code;
}

/* The bodies of loops. */

/* Pushes a new prototype, and then the list for `arena`, which is its memory. */
static rlua_prototype *push_new_body(lua_State *L, rlua_arena *arena) {
    luaL_checkstack(L, 12, NULL);
    push_new_prototype(L, 0);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, -3, RLUA_PROTOTYPE_MEMORY);
    rlua_arena_init(arena, L, lua_gettop(L));
    return lua_touserdata(L, -2);
}

void rlua_push_unknown_loop(lua_State *L) {
    push_state(L);
    if (lua_getiuservalue(L, -1, UNKNOWN_LOOP) == LUA_TNIL) {
        rlua_arena arena;
        lua_pop(L, 1);
        rlua_prototype *body = push_new_body(L, &arena);
        body->code = rlua_refusing_code(&arena.core, "has too few rows for a new closure", 0);
        lua_copy(L, -2, -1);
        lua_setiuservalue(L, -3, UNKNOWN_LOOP);
    }
    lua_replace(L, -2);
}

/* Pushes a new prototype for a loop of the function whose prototype is at stack index `owner`. */
static void push_extracted(lua_State *L, int owner, const lua_Debug *frame, int closing) {
    const rlua_prototype *function = lua_touserdata(L, owner);
    rlua_arena arena, scratch;
    rlua_prototype *body = push_new_body(L, &arena);
    lua_pushvalue(L, owner); /* The body shares its constants and its nested functions. */
    lua_rawseti(L, arena.index, 1);
    lua_newtable(L);
    rlua_arena_init(&scratch, L, lua_gettop(L));
    const char *refusal = function->size >= MAX_FULL_DUMP ? "is in a function that is too long"
                                                          : "has bytecode of an unknown format";
    body->code = function->code
                     ? rlua_extract_loop_body(&arena, &scratch.core, function->code, frame, closing)
                     : rlua_refusing_code(&arena.core, refusal, frame->currentline);
    lua_pop(L, 2);
}

bool rlua_push_loop_prototype(lua_State *L, int index, const lua_Debug *frame, int closing,
                              int64_t *debt) {
    int result = lua_gettop(L) + 1;
    int owner = result + 1;
    if (!push_known(L, &loop_owners_key, index)) {
        if (*debt > MAX_DEBT) {
            lua_pop(L, 2);
            return false;
        }
        add_known(L, index, false);
        *debt += DUMP_TIME + (int64_t)((const rlua_prototype *)lua_touserdata(L, owner))->size;
    }
    if (lua_getiuservalue(L, owner, RLUA_PROTOTYPE_LOOPS) == LUA_TNIL) {
        lua_newtable(L);
        lua_copy(L, -1, -2);
        lua_setiuservalue(L, owner, RLUA_PROTOTYPE_LOOPS);
    }
    lua_Integer place = (lua_Integer)frame->currentline * 256 + closing;
    if (lua_rawgeti(L, owner + 1, place) == LUA_TNIL) {
        push_extracted(L, owner, frame, closing);
        lua_pushvalue(L, -1);
        lua_rawseti(L, owner + 1, place);
    }
    lua_copy(L, -1, result);
    lua_settop(L, result);
    return true;
}

/* Lua's library. */

static void record_functions(lua_State *L, shared_state *state, const char *prefix) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (lua_iscfunction(L, -1) && state->library_count < MAX_LIBRARY_FUNCTIONS) {
            state->library[state->library_count].function = lua_tocfunction(L, -1);
            snprintf(state->library[state->library_count++].name, NAME_SIZE, "%s%s", prefix,
                     lua_tostring(L, -2));
        }
    }
}

/* An unoptimised Lua from MinGW rounds a square root twice, which this number shows. Kernels must
 * then not take its math.sqrt, in the table on top of the stack, for the one that they know. */
static void drop_inexact_sqrt(lua_State *L) {
    volatile double below_one = 0x1.fffffffffffffp-1;
    lua_getfield(L, -1, "sqrt");
    lua_pushnumber(L, below_one);
    lua_call(L, 1, 1);
    if (lua_tonumber(L, -1) != rl_sqrt(below_one)) {
        lua_pushnil(L);
        lua_setfield(L, -3, "sqrt");
    }
    lua_pop(L, 1);
}

static int record_library(lua_State *L) {
    shared_state *state = lua_touserdata(L, 1);
    lua_pushcfunction(L, luaopen_math);
    lua_call(L, 0, 1);
    drop_inexact_sqrt(L);
    record_functions(L, state, "math.");
    lua_pushcfunction(L, luaopen_table);
    lua_call(L, 0, 1);
    record_functions(L, state, "table.");
    lua_pushcfunction(L, luaopen_string);
    lua_call(L, 0, 1);
    record_functions(L, state, "string.");
    lua_pushcfunction(L, luaopen_base);
    lua_call(L, 0, 1);
    record_functions(L, state, "");
    return 0;
}

/* The script may have changed its own library tables, so the genuine ones come from a new state. */
const char *rlua_library_name(lua_State *L, lua_CFunction function) {
    shared_state *state = state_of(L);
    if (!state->library_count) {
        void *context;
        lua_Alloc alloc = lua_getallocf(L, &context);
        lua_State *fresh = rlua_new_lua_state(alloc, context);
        bool recorded = false;
        if (fresh) {
            lua_pushcfunction(fresh, record_library);
            lua_pushlightuserdata(fresh, state);
            recorded = lua_pcall(fresh, 1, 0, 0) == LUA_OK;
            lua_close(fresh);
        }
        if (!recorded) {
            state->library_count = 0;
            rlua_error(L, RELICS_ERR_NO_MEMORY, "there is no memory to compile a function");
        }
    }
    for (int i = 0; i < state->library_count; i++) {
        if (state->library[i].function == function) {
            return state->library[i].name;
        }
    }
    return NULL;
}

/* Lua does from 5.4.2 on, but the library may not be the release of its headers. So this tries a
 * number for which the two ways differ; if there is none, either will do. */
bool rlua_squares_by_product(lua_State *L) {
    shared_state *state = state_of(L);
    volatile double two = 2;
    for (int i = 1; state->squares == UNTRIED && i < 50000; i++) {
        double x = 1 + i / 49999.0;
        if (pow(x, two) != x * x) {
            lua_pushnumber(L, x);
            lua_pushnumber(L, 2);
            lua_arith(L, LUA_OPPOW);
            state->squares = lua_tonumber(L, -1) == x * x ? BY_PRODUCT : BY_POW;
            lua_pop(L, 1);
        }
    }
    state->squares = state->squares == UNTRIED ? BY_PRODUCT : state->squares;
    return state->squares == BY_PRODUCT;
}
