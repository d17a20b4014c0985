/* Walks Lua's tables, holds its collector back, and checks that the running Lua has the layout in
 * layout.h. */
#include "bindings/compiler/bytecode/layout.h"
#include "bindings/runtime/state.h"

#include <string.h>

/* Lua 5.4.0 has the flag that says `limit` is only a hint in another byte than later releases. */
static size_t array_length(const rlua_raw_table *table) {
    enum { IS_HINT = 0x80 };
    size_t length = table->limit;
    if (!RLUA_LUA_55 && length &&
        ((RLUA_IS_FIRST_RELEASE ? table->marks : table->flags) & IS_HINT)) {
        while (length & (length - 1)) {
            length += length & (0 - length);
        }
    }
    return length;
}

static size_t node_count(const rlua_raw_table *table) {
    return (size_t)1 << table->node_bits;
}

/* The number of nodes after which none is unused; or zero if the nodes are not the table's own. */
static size_t nodes_to_search(const rlua_raw_table *table) {
#if RLUA_LUA_55
    enum { IS_SHARED = 0x40 };
    return table->flags & IS_SHARED ? 0 : node_count(table);
#else
    return table->last_free ? (size_t)(table->last_free - table->nodes) : 0;
#endif
}

/* Lua takes unused nodes from the end. Only Lua may note how far it has got, so a longer search
 * could be repeated for each key. Lua 5.5 keeps that note out of reach, so the first nodes, which
 * stay unused the longest, are searched. */
bool rlua_raw_has_room(const rlua_raw_table *table) {
    enum { MAX_SEARCH = 8 };
    size_t count = nodes_to_search(table);
    for (size_t i = 0; i < count && i < MAX_SEARCH; i++) {
        if (table->nodes[RLUA_LUA_55 ? i : count - 1 - i].key_tag == LUA_TNIL) {
            return true;
        }
    }
    return false;
}

size_t rlua_raw_position(const rlua_raw_table *table, const rlua_raw_value *key, size_t guess) {
    size_t length = array_length(table);
    if (key->tag == RLUA_RAW_INTEGER) {
        const rlua_raw_node *node =
            guess - length - 1 < node_count(table) ? &table->nodes[guess - length - 1] : NULL;
        bool is_there = node && node->key_tag == key->tag && node->key.integer == key->as.integer;
        return (lua_Unsigned)key->as.integer - 1 < length ? (size_t)key->as.integer
               : is_there                                 ? guess
                                                          : 0;
    }
    const rlua_raw_node *node = rlua_raw_can_find(key) ? rlua_raw_find_any(table, key) : NULL;
    return node ? length + 1 + (size_t)(node - table->nodes) : 0;
}

size_t rlua_raw_next(const rlua_raw_table *table, size_t position, rlua_raw_value *key,
                     rlua_raw_value *value) {
    size_t length = array_length(table);
    for (; position < length; position++) {
        rlua_raw_value found =
            rlua_raw_read(rlua_raw_element_cell(table, (lua_Integer)position + 1));
        if (!rlua_raw_is_nil(&found)) {
            *key = (rlua_raw_value){{.integer = (lua_Integer)position + 1}, RLUA_RAW_INTEGER};
            rlua_raw_copy(value, &found);
            return position + 1;
        }
    }
    for (; position - length < node_count(table); position++) {
        rlua_raw_node *node = &table->nodes[position - length];
        if (!rlua_raw_is_nil(rlua_raw_value_of(node))) {
            *key = (rlua_raw_value){node->key, node->key_tag};
            rlua_raw_copy(value, rlua_raw_value_of(node));
            return position + 1;
        }
    }
    return 0;
}

/* The collector. Lua 5.4 takes a step of a negative size as credit. Lua 5.5 does not, so there its
 * counts are changed in place. */

enum { CREDIT = sizeof(void *) > 4 ? 1 << 30 : 1 << 20 }; /* In kilobytes. */

/* The start of Lua 5.5's global_State. */
typedef struct RLUA_MAY_ALIAS raw_global {
    lua_Alloc alloc;
    void *alloc_context;
    ptrdiff_t room_and_use; /* The bytes in use, plus `room`. */
    ptrdiff_t room;         /* The bytes that may be allocated before the next step. */
} raw_global;

static raw_global *global_of(lua_State *L) {
    return rlua_raw_thread_of(L)->others[0];
}

/* With 32 bits there may be less credit to give. Taking too much back only brings a step early. */
static void add_credit(raw_global *global, ptrdiff_t bytes) {
    bytes = RLUA_MIN(bytes, PTRDIFF_MAX - RLUA_MAX(global->room_and_use, 0));
    global->room_and_use += bytes;
    global->room += bytes;
}

/* Lua 5.5 steps even a stopped collector whenever its library has built a long string. */
bool rlua_hold_collector(lua_State *L) {
    if (lua_gc(L, LUA_GCISRUNNING) < (RLUA_LUA_55 ? 0 : 1)) {
        return false;
    }
    if (RLUA_LUA_55) {
        add_credit(global_of(L), (ptrdiff_t)CREDIT * 1024);
    } else {
        lua_gc(L, LUA_GCSTEP, -CREDIT);
    }
    return true;
}

void rlua_release_collector(lua_State *L) {
    if (!RLUA_LUA_55) {
        rlua_step_collector(L, CREDIT);
        return;
    }
    raw_global *global = global_of(L);
    add_credit(global, -(ptrdiff_t)CREDIT * 1024);
    ptrdiff_t debt = -global->room;
    if (debt >= 0 && lua_gc(L, LUA_GCISRUNNING)) {
        add_credit(global, debt);
        rlua_step_collector(L, (size_t)debt / 1024 + 1);
    }
}

/* Lua 5.5 leaves those long strings out of the bytes in use, but takes them from the room. */
int64_t rlua_collector_count(lua_State *L) {
    return RLUA_LUA_55 ? -(int64_t)global_of(L)->room / 1024 : lua_gc(L, LUA_GCCOUNT);
}

/* The check. It follows a pointer only once the fields around that pointer have been confirmed. */

enum { ELEMENTS = 5, ARRAY_LENGTH = 8, NODE_BITS = 5 };

static const rlua_raw_value *top_value(lua_State *L) {
    return rlua_raw_thread_of(L)->top - 1;
}

/* Pushes a value with each tag that has a name, and the last is a table. */
static bool knows_values(lua_State *L) {
    uintptr_t first = (uintptr_t)rlua_raw_thread_of(L)->top;
    lua_pushboolean(L, false);
    lua_pushboolean(L, true);
    lua_pushinteger(L, -7);
    lua_pushnumber(L, 0.3);
    if ((uintptr_t)rlua_raw_thread_of(L)->top - first != 4 * sizeof(rlua_raw_value)) {
        return false;
    }
    const char *bytes = lua_pushstring(L, "name");
    const void *memory = lua_newuserdatauv(L, 3, 0);
    lua_createtable(L, ARRAY_LENGTH, 1 << NODE_BITS);
    static const uint8_t tags[] = {RLUA_RAW_FALSE, RLUA_RAW_TRUE,         RLUA_RAW_INTEGER,
                                   RLUA_RAW_FLOAT, RLUA_RAW_SHORT_STRING, RLUA_RAW_USERDATA,
                                   RLUA_RAW_TABLE};
    const rlua_raw_value *values = rlua_raw_thread_of(L)->top - sizeof tags;
    for (size_t i = 0; i < sizeof tags; i++) {
        if (values[i].tag != tags[i]) {
            return false;
        }
    }
    const rlua_raw_string *string = values[4].as.object;
    const rlua_raw_userdata *userdata = values[5].as.object;
    return values[2].as.integer == -7 && values[3].as.number == (lua_Number)0.3 &&
           string->bytes == bytes && string->length == strlen(bytes) &&
           &userdata->memory == memory && userdata->size == 3 && !userdata->user_values &&
           values[6].as.object == lua_topointer(L, -1);
}

/* Fills the table on top of the stack, and walks it beside lua_next(). */
static bool knows_table(lua_State *L) {
    const rlua_raw_table *table = top_value(L)->as.object;
    lua_pushvalue(L, -1);
    lua_setmetatable(L, -2);
    if (table->limit != ARRAY_LENGTH || table->node_bits != NODE_BITS ||
        table->metatable != table || nodes_to_search(table) != 1 << NODE_BITS ||
        !rlua_raw_has_room(table)) {
        return false;
    }
    for (int i = 1; i <= 1 << NODE_BITS; i++) {
        if (i % 2) {
            lua_pushfstring(L, "key %d", i);
        } else {
            lua_newtable(L);
        }
        lua_pushinteger(L, -i);
        lua_rawset(L, -3);
    }
    for (int i = 1; i <= ELEMENTS; i++) {
        lua_pushinteger(L, i);
        lua_rawseti(L, -2, i);
    }
    if (lua_rawlen(L, -1) != ELEMENTS || array_length(table) != ARRAY_LENGTH ||
        rlua_raw_has_room(table)) {
        return false;
    }
    rlua_raw_value key, value;
    size_t position = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        position = rlua_raw_next(table, position, &key, &value);
        if (!position || value.tag != RLUA_RAW_INTEGER || key.tag != top_value(L)[-1].tag ||
            value.as.integer != lua_tointeger(L, -1) ||
            rlua_raw_position(table, top_value(L) - 1, 0) != position) {
            return false;
        }
    }
    return !rlua_raw_next(table, position, &key, &value);
}

/* The name of a metamethod is never white. A new table is, unless a cycle has just reached it. */
static bool knows_colours(lua_State *L) {
    enum { TRIES = 100 };
    bool is_white = false;
    for (int i = 0; i < TRIES && !is_white; i++) {
        lua_newtable(L);
        is_white = rlua_raw_is_white(top_value(L)->as.object);
        lua_pop(L, 1);
    }
    lua_pushliteral(L, "__index");
    return is_white && !rlua_raw_is_white(top_value(L)->as.object);
}

/* In a finalizer, Lua does not say how much is in use. */
static bool knows_global(lua_State *L) {
    const raw_global *global = global_of(L);
    void *context;
    int in_use = lua_gc(L, LUA_GCCOUNT);
    return global->alloc == lua_getallocf(L, &context) && global->alloc_context == context &&
           (in_use < 0 || (global->room_and_use - global->room) / 1024 == in_use);
}

bool rlua_check_layout(lua_State *L) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int top = lua_gettop(L);
    bool is_known = sizeof(lua_Integer) == sizeof(rlua_payload) && knows_values(L) &&
                    knows_table(L) && knows_colours(L);
    lua_State *empty = lua_newthread(L);
    uintptr_t used = (uintptr_t)rlua_raw_thread_of(empty)->top - (uintptr_t)rlua_raw_stack(empty);
    lua_newtable(L);
    is_known = is_known && !nodes_to_search(top_value(L)->as.object);
    lua_settop(L, top);
    return is_known && used == sizeof(rlua_raw_value) && (!RLUA_LUA_55 || knows_global(L));
}
