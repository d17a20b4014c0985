/* Walks over Lua values, which give the protocol's binary values. A walk either packs its value, or
 * compares it with bytes that were packed before. A comparison copies nothing and can pause in the
 * middle of a table, so a poll can look at a table of any length within its budget.
 *
 * Each open table has a frame on the Lua stack: the table, its current key and that key's member.
 * The tables may change during a pause. That can give a false "different", or hide a change until
 * the next comparison, but a walk of tables that hold still is exact. */
#include "sync.h"

#define WALK "relics.addons.websocket.Walk"

/* A walk's user values, and then the places of the first three while it runs. The last is the value
 * until the walk starts, and a list of the frames while it is paused. */
enum { OTHER = 1, IS_LIST, CLASSES, POSITION };

/* The stack slots in a frame. */
enum { FRAME = 3 };

/* A comparison asks for the time after this much work. A number counts as one, and so do TEXT_BYTES
 * of a string. */
enum { STRIDE = 2048, CALL_WORK = 64, TEXT_BYTES = 128 };

/* A table that the walk has met. They form a digital search tree, which unlike a hash table never
 * has to be rebuilt in one go as it grows. */
typedef struct met_table {
    const void *address;
    uint32_t children[4]; /* Their indices, or zero. */
} met_table;

typedef struct walk {
    ws_object object;
    net_heap heap;
    net_buffer met; /* A met_table for each table so far, in order. */
    net_buffer out; /* The packed bytes, unless it compares. */
    int depth;      /* How many tables are open. Once the walk has started, zero ends it. */
    bool
        member_due[WS_MAX_DEPTH + 1]; /* By depth, whether the key is done and its member is not. */
    size_t compared;                  /* How many bytes have been found to be the same. */
    /* The fields below belong to the call that is running. */
    ws_reader expected; /* The bytes still to compare with; `failed` if they have differed. */
    size_t work;        /* The work since it last asked for the time. */
    int base;           /* The stack index that the places of the user values count from. */
} walk;

static inline void put_bytes(walk *self, const void *bytes, size_t size) {
    if (self->expected.at) {
        const unsigned char *old = ws_get_bytes(&self->expected, size);
        self->expected.failed |= old && memcmp(old, bytes, size) != 0;
    } else {
        net_append(&self->heap, &self->out, bytes, size);
    }
}

/* Puts a tag, and `size` bytes of a number with the lowest first. */
static inline void put_tagged(walk *self, char tag, uint64_t bits, size_t size) {
    const unsigned char piece[] = {
        (uint8_t)tag,          (uint8_t)bits,         (uint8_t)(bits >> 8),
        (uint8_t)(bits >> 16), (uint8_t)(bits >> 24), (uint8_t)(bits >> 32),
        (uint8_t)(bits >> 40), (uint8_t)(bits >> 48), (uint8_t)(bits >> 56),
    };
    put_bytes(self, piece, 1 + size);
}

/* Returns the number of a table that has been met, from 1. Otherwise it returns zero, and with
 * `add` gives the table the next number. */
static uint32_t meet(lua_State *L, walk *self, const void *address, bool add) {
    ws_check_memory(L, !net_reserve(&self->heap, &self->met, sizeof(met_table)));
    met_table *tables = WS_ARRAY(met_table, self->met);
    uint32_t count = (uint32_t)WS_COUNT(met_table, self->met), at = 0;
    for (uint64_t path = (uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15); count; path <<= 2) {
        uint32_t *child = &tables[at].children[path >> 62];
        if (tables[at].address == address) {
            return at + 1;
        }
        if (!*child) {
            *child = add ? count : 0;
            break;
        }
        at = *child;
    }
    tables[count] = (met_table){.address = address};
    self->met.size += add ? sizeof(met_table) : 0;
    return 0;
}

/* Pushes what one of the walk's two functions says of a value. */
static void ask(lua_State *L, walk *self, int function, int index) {
    lua_pushvalue(L, self->base + function);
    lua_pushvalue(L, index < 0 ? index - 1 : index);
    lua_call(L, 1, 1);
    self->work += CALL_WORK;
}

static bool is_empty_list(lua_State *L, walk *self, int index) {
    int top = lua_gettop(L);
    bool is_list = false;
    lua_pushnil(L);
    if (lua_toboolean(L, self->base + IS_LIST) && !lua_next(L, index)) {
        ask(L, self, IS_LIST, index);
        is_list = lua_toboolean(L, -1);
    }
    lua_settop(L, top);
    return is_list;
}

static void put_text(walk *self, char tag, const char *text, size_t size) {
    put_tagged(self, tag, size, 4);
    put_bytes(self, text, size);
    self->work += size / TEXT_BYTES;
}

/* Opens a table as an instance, and returns true, if it is one and the walk names classes. */
static bool put_class(lua_State *L, walk *self, int index) {
    if (!lua_istable(L, self->base + CLASSES) || !lua_getmetatable(L, index)) {
        return false;
    }
    bool is_instance = lua_rawget(L, self->base + CLASSES) == LUA_TSTRING;
    if (is_instance) {
        put_text(self, 'o', lua_tostring(L, -1), lua_rawlen(L, -1));
    }
    lua_pop(L, 1);
    return is_instance;
}

/* Puts a repeated table, or opens a new one. Returns false if that would be too deep. */
static bool put_table(lua_State *L, walk *self, int index) {
    uint32_t number = meet(L, self, lua_topointer(L, index), self->depth < WS_MAX_DEPTH);
    self->work += 4;
    if (number) {
        put_tagged(self, 'r', number, 4);
    } else if (self->depth < WS_MAX_DEPTH) {
        ws_check_memory(L, !lua_checkstack(L, FRAME + LUA_MINSTACK));
        if (!put_class(L, self, index)) {
            put_tagged(self, is_empty_list(L, self, index) ? '[' : '{', 0, 0);
        }
        lua_pushvalue(L, index);
        lua_pushnil(L);
        lua_pushnil(L);
        self->member_due[++self->depth] = false;
    } else {
        return false;
    }
    return true;
}

static void put_value(lua_State *L, walk *self, int index) {
    size_t size;
    int type = lua_type(L, index);
    if (type == LUA_TNUMBER && lua_isinteger(L, index)) {
        put_tagged(self, 'i', (uint64_t)lua_tointeger(L, index), 8);
    } else if (type == LUA_TNUMBER) {
        put_tagged(self, 'f', (ws_float){.number = lua_tonumber(L, index)}.bits, 8);
    } else if (type == LUA_TBOOLEAN) {
        put_tagged(self, lua_toboolean(L, index) ? '1' : '0', 0, 0);
    } else if (type == LUA_TSTRING && lua_rawlen(L, index) <= UINT32_MAX) {
        const char *text = lua_tolstring(L, index, &size);
        put_text(self, 's', text, size);
    } else if (type != LUA_TTABLE || !put_table(L, self, lua_absindex(L, index))) {
        ask(L, self, OTHER, index);
        const char *piece = net_check_text(L, -1, &size);
        put_bytes(self, piece, size);
        lua_pop(L, 1);
    }
}

/* Puts the next key or member of the innermost open table, or closes that. */
static void step(lua_State *L, walk *self) {
    bool *member_due = &self->member_due[self->depth];
    *member_due = !*member_due;
    self->work++;
    if (!*member_due) {
        put_value(L, self, -1);
        return;
    }
    lua_pop(L, 1);
    if (lua_next(L, -2)) {
        put_value(L, self, -2);
    } else {
        put_tagged(self, '}', 0, 0);
        lua_pop(L, 1);
        self->depth--;
    }
}

/* Starts the walk at stack index `index`, or puts its frames back on the stack. */
static void resume(lua_State *L, walk *self, int index) {
    ws_check_memory(L, !lua_checkstack(L, self->depth * FRAME + LUA_MINSTACK));
    self->base = lua_gettop(L);
    for (int i = OTHER; i <= POSITION; i++) {
        lua_getiuservalue(L, index, i);
    }
    if (!self->depth) {
        put_value(L, self, -1);
        return;
    }
    for (int i = 1; i <= self->depth * FRAME; i++) {
        /* lua_next() cannot go on from a key that has been removed, which is a difference. */
        if (lua_rawgeti(L, self->base + POSITION, i) != LUA_TNIL && i % FRAME == 2) {
            lua_pushvalue(L, -1);
            self->expected.failed |= lua_rawget(L, -3) == LUA_TNIL;
            lua_pop(L, 1);
        }
    }
}

static void save_frames(lua_State *L, const walk *self, int index) {
    lua_createtable(L, self->depth * FRAME, 0);
    for (int i = 1; i <= self->depth * FRAME; i++) {
        lua_pushvalue(L, self->base + POSITION + i);
        lua_rawseti(L, -2, i);
    }
    lua_setiuservalue(L, index, POSITION);
}

static void free_walk(void *object) {
    walk *self = object;
    net_free(&self->heap, &self->met);
    net_free(&self->heap, &self->out);
}

bool ws_is_late(lua_State *L, int is_late) {
    lua_pushvalue(L, is_late);
    lua_call(L, 0, 1);
    bool late = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return late;
}

static ws_verdict compare(lua_State *L, walk *self, int index, int is_late, ws_reader bytes) {
    self->expected = bytes;
    ws_get_bytes(&self->expected, self->compared);
    resume(L, self, index);
    for (bool late = false; self->depth && !self->expected.failed && !late;) {
        step(L, self);
        if (self->work >= STRIDE) {
            self->work = 0;
            late = ws_is_late(L, is_late);
        }
    }
    ws_verdict verdict = self->expected.failed ? WS_DIFFERENT : self->depth ? WS_PAUSED : WS_SAME;
    if (verdict == WS_PAUSED) {
        self->compared = (size_t)(self->expected.at - bytes.at);
        save_frames(L, self, index);
    } else {
        ws_close(&self->object);
    }
    lua_settop(L, self->base);
    return verdict;
}

ws_verdict ws_compare(lua_State *L, int index, int is_late, ws_reader bytes) {
    return compare(L, ws_check_object(L, index, WALK), lua_absindex(L, index), is_late, bytes);
}

static int compare_string(lua_State *L) {
    size_t size;
    const char *bytes = net_check_text(L, 2, &size);
    size_t skipped = net_check_size(L, 3, size);
    net_check_function(L, 4);
    ws_verdict verdict =
        compare(L, lua_touserdata(L, 1), 1, 4, ws_read(bytes + skipped, size - skipped));
    lua_pushboolean(L, verdict == WS_SAME);
    return verdict != WS_PAUSED;
}

static int pack(lua_State *L) {
    walk *self = lua_touserdata(L, 1);
    net_expect(L, !self->depth, "a walk that has not started");
    resume(L, self, 1);
    while (self->depth && !self->out.failed) {
        step(L, self);
    }
    ws_check_memory(L, self->out.failed);
    lua_pushlstring(L, (const char *)self->out.data, self->out.size);
    ws_close(&self->object);
    return 1;
}

static int walk_compare(lua_State *L) {
    return ws_run(L, compare_string, ws_check_object(L, 1, WALK), NULL);
}

static int walk_pack(lua_State *L) {
    return ws_run(L, pack, ws_check_object(L, 1, WALK), NULL);
}

int ws_new_walk(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"compare", walk_compare}, {"pack", walk_pack}, {NULL, NULL}};
    lua_settop(L, POSITION);
    walk *self = ws_new_object(L, sizeof *self, WALK, methods, free_walk);
    self->heap = net_heap_of(L);
    for (int i = OTHER; i <= POSITION; i++) {
        lua_pushvalue(L, i);
        lua_setiuservalue(L, -2, i);
    }
    return 1;
}
