/* Reads the protocol's binary values, which walk.c writes. The bytes come from a peer, so nothing
 * in them is trusted. */
#include "sync.h"

#include <relics_lua/host.h>

/* The stack indices of the arguments, of the list of the tables read so far, and of the name of a
 * class that is not declared. */
enum {
    AT_BYTES = 1,
    AT_START,
    AT_MAX_COLLISIONS,
    AT_FIND,
    AT_NULL,
    AT_MARK_LIST,
    AT_CLASSES,
    AT_TABLES,
    AT_UNKNOWN
};

/* Lua's hashes of numbers are predictable, so keys can be chosen to collide, which makes filling a
 * table quadratic. Few can collide among the integers up to this size. */
enum { SMALL_KEY = 1 << 16 };

typedef struct unpacker {
    ws_reader in;
    lua_Integer tables;          /* How many tables have been opened. */
    lua_Integer collisions_left; /* How many more keys may be ones that can collide. */
} unpacker;

static void check_form(lua_State *L, bool sound) {
    if (!sound) {
        lua_pushliteral(L, "a malformed value");
        lua_error(L);
    }
}

/* Reads a number of `size` bytes, with the lowest first. */
static inline uint64_t get_bits(lua_State *L, unpacker *self, size_t size) {
    const unsigned char *bytes = ws_get_bytes(&self->in, size);
    uint64_t bits = 0;
    check_form(L, bytes);
    for (size_t i = 0; bytes && i < size; i++) {
        bits |= (uint64_t)bytes[i] << 8 * i;
    }
    return bits;
}

/* Whether the key at index -2, of the table at -3, could be one of many with the same hash. */
static bool may_collide(lua_State *L) {
    if (!lua_isinteger(L, -2)) {
        return lua_type(L, -2) == LUA_TNUMBER;
    }
    lua_Integer key = lua_tointeger(L, -2);
    return key < -SMALL_KEY || (key > SMALL_KEY && (lua_Unsigned)key != lua_rawlen(L, -3) + 1);
}

static bool is_valid_key(lua_State *L, int index) {
    return !lua_isnil(L, index) && lua_rawequal(L, index, index);
}

static void push_value(lua_State *L, unpacker *self, int depth);

static void push_table(lua_State *L, unpacker *self, int depth, bool is_list) {
    check_form(L, depth <= WS_MAX_DEPTH);
    ws_check_memory(L, !lua_checkstack(L, LUA_MINSTACK));
    lua_newtable(L);
    if (is_list) {
        lua_pushvalue(L, AT_MARK_LIST);
        lua_pushvalue(L, -2);
        lua_call(L, 1, 0);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, AT_TABLES, ++self->tables);
    while (self->in.at == self->in.end || *self->in.at != '}') {
        push_value(L, self, depth + 1);
        push_value(L, self, depth + 1);
        if (self->collisions_left != LUA_MAXINTEGER && may_collide(L) && !self->collisions_left--) {
            lua_pushfstring(L, "over %I keys are floats or large integers",
                            lua_tointeger(L, AT_MAX_COLLISIONS));
            lua_error(L);
        }
        if (is_valid_key(L, -2)) {
            lua_rawset(L, -3);
        } else {
            lua_pop(L, 2);
        }
    }
    self->in.at++;
}

static void push_text(lua_State *L, unpacker *self) {
    size_t size = (size_t)get_bits(L, self, 4);
    const char *text = (const char *)ws_get_bytes(&self->in, size);
    check_form(L, text);
    lua_pushlstring(L, text, size);
}

/* Pops a class, and makes it the metatable of the table below. A sandbox allows no finalizer, since
 * no budget could stop one, so there the class's `__gc` is hidden meanwhile. */
static void set_class(lua_State *L) {
    bool hides = relics_lua_sandboxed(L);
    int class = lua_gettop(L);
    lua_pushliteral(L, "__gc");
    lua_pushvalue(L, -1);
    hides &= lua_rawget(L, class) != LUA_TNIL;
    if (hides) {
        lua_pushvalue(L, -2);
        lua_pushnil(L);
        lua_rawset(L, class);
    }
    lua_pushvalue(L, class);
    lua_setmetatable(L, class - 1);
    if (hides) {
        lua_rawset(L, class);
    }
    lua_settop(L, class - 1);
}

static void push_instance(lua_State *L, unpacker *self, int depth) {
    push_text(L, self);
    push_table(L, self, depth, false);
    lua_pushvalue(L, -2);
    if (lua_rawget(L, AT_CLASSES) == LUA_TTABLE) {
        set_class(L);
    } else {
        lua_pop(L, 1);
        lua_copy(L, -2, AT_UNKNOWN);
    }
    lua_remove(L, -2);
}

static void push_value(lua_State *L, unpacker *self, int depth) {
    int tag = (int)get_bits(L, self, 1);
    if (tag == 'i') {
        lua_pushinteger(L, (lua_Integer)get_bits(L, self, 8));
    } else if (tag == 'f') {
        lua_pushnumber(L, (ws_float){.bits = get_bits(L, self, 8)}.number);
    } else if (tag == 's') {
        push_text(L, self);
    } else if (tag == 'o') {
        push_instance(L, self, depth);
    } else if (tag == '{' || tag == '[') {
        push_table(L, self, depth, tag == '[');
    } else if (tag == 'e') {
        lua_pushvalue(L, AT_FIND);
        lua_pushinteger(L, (lua_Integer)get_bits(L, self, 8));
        lua_call(L, 1, 1);
    } else if (tag == 'r') {
        check_form(L, lua_rawgeti(L, AT_TABLES, (lua_Integer)get_bits(L, self, 4)) == LUA_TTABLE);
    } else if (tag == '0' || tag == '1') {
        lua_pushboolean(L, tag == '1');
    } else if (tag == 'z') {
        lua_pushvalue(L, AT_NULL);
    } else {
        check_form(L, tag == 'n');
        lua_pushnil(L);
    }
}

int ws_unpack(lua_State *L) {
    size_t size;
    const unsigned char *bytes = (const unsigned char *)net_check_text(L, AT_BYTES, &size);
    unpacker self = {ws_read(bytes, size), 0, net_check_integer(L, AT_MAX_COLLISIONS)};
    check_form(L, ws_get_bytes(&self.in, (uint64_t)net_check_integer(L, AT_START) - 1));
    net_check_table(L, AT_CLASSES);
    lua_settop(L, AT_TABLES - 1);
    lua_newtable(L);
    lua_pushnil(L);
    push_value(L, &self, 1);
    lua_pushinteger(L, self.in.at - bytes + 1);
    lua_pushvalue(L, AT_UNKNOWN);
    return 3;
}
