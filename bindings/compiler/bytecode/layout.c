/* Walks Lua's tables, and checks that the running Lua has the layout in layout.h. */
#include "bindings/compiler/bytecode/layout.h"

#include <lauxlib.h>
#include <string.h>

/* Lua 5.4.0 has the flag that says `limit` is only a hint in another byte than later releases. */
static size_t array_length(const rlua_raw_table *table) {
    enum { IS_HINT = 0x80 };
    size_t length = table->limit;
    if (length && ((RLUA_IS_FIRST_RELEASE ? table->marks : table->flags) & IS_HINT)) {
        while (length & (length - 1)) {
            length += length & (0 - length);
        }
    }
    return length;
}

static size_t node_count(const rlua_raw_table *table) {
    return (size_t)1 << table->node_bits;
}

/* Only Lua may move `last_free`, so a longer search could be repeated for each key. */
bool rlua_raw_has_room(const rlua_raw_table *table) {
    enum { MAX_SEARCH = 8 };
    size_t before = table->last_free ? (size_t)(table->last_free - table->nodes) : 0;
    for (size_t i = 1; i <= before && i <= MAX_SEARCH; i++) {
        if (table->nodes[before - i].key_tag == LUA_TNIL) {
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
        if (!rlua_raw_is_nil(&table->array[position])) {
            *key = (rlua_raw_value){{.integer = (lua_Integer)position + 1}, RLUA_RAW_INTEGER};
            rlua_raw_copy(value, &table->array[position]);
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
        table->metatable != table ||
        (uintptr_t)table->last_free - (uintptr_t)table->nodes != sizeof(rlua_raw_node)
                                                                     << NODE_BITS ||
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

bool rlua_check_layout(lua_State *L) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int top = lua_gettop(L);
    bool is_known = sizeof(lua_Integer) == sizeof(rlua_payload) && knows_values(L) &&
                    knows_table(L) && knows_colours(L);
    lua_State *empty = lua_newthread(L);
    uintptr_t used = (uintptr_t)rlua_raw_thread_of(empty)->top - (uintptr_t)rlua_raw_stack(empty);
    lua_settop(L, top);
    return is_known && used == sizeof(rlua_raw_value);
}
