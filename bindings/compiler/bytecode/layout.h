/* How Lua 5.4 and 5.5 lay their values, tables and stacks out in memory.
 *
 * A read through Lua's API takes five calls, and so three times as long as Lua's own instruction.
 * Kernels therefore read these structs. Like the bytecode, they are the same in every release
 * of a version, but no part of the API. So rlua_check_layout() compares them with what the running
 * Lua really does, and a Lua that differs gets no kernels.
 *
 * Only writes that the collector need not hear of are allowed: of any value into a stack, and into
 * a table of one that it already holds or that needs no barrier. Keys are added by the API. */
#ifndef RLUA_COMPILER_BYTECODE_LAYOUT_H
#define RLUA_COMPILER_BYTECODE_LAYOUT_H

#include "bindings/runtime/versions.h"
#include "src/base/heap.h"

/* A host's compiler may see Lua's own structs beside these. */
#define RLUA_MAY_ALIAS RL_MAY_ALIAS

/* Whether Lua is 5.4.0. LUA_VERSION_RELEASE_NUM cannot tell, as 5.4.1 to 5.4.3 left it at 50400. */
#define RLUA_IS_FIRST_RELEASE (!RLUA_LUA_55 && LUA_VERSION_RELEASE[0] == '0')

/* Before 5.4.3, storing nil adds a key too, which changes the order of the others. */
#define RLUA_ADDS_KEYS_FOR_NIL (!RLUA_LUA_55 && LUA_VERSION_RELEASE[0] < '3')

/* The tags of values. The lowest four bits are Lua's type, and nil has several tags, of which
 * Lua's API must be given only LUA_TNIL. */
enum {
    RLUA_TYPE_BITS = 0x0f,
    RLUA_IS_OBJECT = 0x40, /* The collector manages the value. */
    RLUA_RAW_FALSE = LUA_TBOOLEAN,
    RLUA_RAW_TRUE = LUA_TBOOLEAN | 0x10,
    RLUA_RAW_INTEGER = LUA_TNUMBER,
    RLUA_RAW_FLOAT = LUA_TNUMBER | 0x10,
    RLUA_RAW_SHORT_STRING = LUA_TSTRING | RLUA_IS_OBJECT, /* One that is interned. */
    RLUA_RAW_LONG_STRING = RLUA_RAW_SHORT_STRING | 0x10,
    RLUA_RAW_TABLE = LUA_TTABLE | RLUA_IS_OBJECT,
    RLUA_RAW_USERDATA = LUA_TUSERDATA | RLUA_IS_OBJECT,
};

/* What a value has besides its tag. */
typedef union RLUA_MAY_ALIAS rlua_payload {
    const void *object;  /* The struct of a string, a table or a userdata. */
    lua_Integer integer; /* Also the bits of any payload. */
    lua_Number number;   /* A float. */
} rlua_payload;

/* A value in a stack or a table. Its padding is in use, so copy it with rlua_raw_copy(). */
typedef struct RLUA_MAY_ALIAS rlua_raw_value {
    rlua_payload as; /* Unset for nil and booleans. */
    uint8_t tag;     /* One of those above, or another. */
} rlua_raw_value;

/* An entry in the hash part of a table. It starts as an rlua_raw_value does. */
typedef struct RLUA_MAY_ALIAS rlua_raw_node {
    rlua_payload value;   /* Nil if the key has been cleared. */
    uint8_t tag, key_tag; /* The key is nil if the node has never been used. */
    int next;             /* How many nodes on the next of its chain is; zero at the end. */
    rlua_payload key;
} rlua_raw_node;

/* Each of the structs below starts with the collector's `link`, `tag` and `marks`. */

/* A short string. */
typedef struct RLUA_MAY_ALIAS rlua_raw_string {
    void *link;
    uint8_t tag, marks, extra;
    uint8_t length; /* In bytes. */
    unsigned hash;  /* Its low bits choose the node at which its chain starts. */
    size_t unused;
    char bytes[]; /* With a final zero. */
} rlua_raw_string;

/* A table. */
typedef struct RLUA_MAY_ALIAS rlua_raw_table {
    void *link;
    uint8_t tag, marks, flags;
    uint8_t node_bits; /* There are 2 ^ `node_bits` nodes. */
    /* The length of `array`. In Lua 5.4 it may be less, as a hint for `#`, and Lua raises it to any
     * key that it finds between the two. */
    unsigned limit;
    void *array;          /* The values of the keys from 1 on; see rlua_raw_element_cell(). */
    rlua_raw_node *nodes; /* The hash part. */
#if !RLUA_LUA_55
    const rlua_raw_node *last_free; /* All unused nodes are before it. NULL if they are shared. */
#endif
    const struct rlua_raw_table *metatable; /* Or NULL. */
} rlua_raw_table;

/* A userdata. */
typedef struct RLUA_MAY_ALIAS rlua_raw_userdata {
    void *link;
    uint8_t tag, marks;
    unsigned short user_values; /* Their number. */
    size_t size;                /* In bytes. */
    void *metatable;
    union {
        LUAI_MAXALIGN;
    } memory; /* Where its bytes start, if it has no user values. */
} rlua_raw_userdata;

/* The start of a lua_State. */
typedef struct RLUA_MAY_ALIAS rlua_raw_thread {
    void *link;
    uint8_t tag, marks, unused[RLUA_LUA_55 ? 2 : 4];
    rlua_raw_value *top; /* The first free slot. */
    void *others[5];     /* The first is the global state, and another is the stack. */
} rlua_raw_thread;

/* Where a table keeps a value. Both are NULL for none. */
typedef struct rlua_raw_cell {
    rlua_payload *as;
    uint8_t *tag;
} rlua_raw_cell;

/* Whether the running Lua has this layout. It can raise. */
bool rlua_check_layout(lua_State *L);

/* A thread as its struct. */
static inline rlua_raw_thread *rlua_raw_thread_of(lua_State *L) {
    return (rlua_raw_thread *)(void *)L;
}

/* The slots, by index, of a thread that has never run. They move whenever the collector runs. */
static inline rlua_raw_value *rlua_raw_stack(lua_State *L) {
    return rlua_raw_thread_of(L)->others[RLUA_IS_FIRST_RELEASE ? 4 : 3];
}

/* Copies a value. */
static inline void rlua_raw_copy(rlua_raw_value *to, const rlua_raw_value *from) {
    to->as = from->as;
    to->tag = from->tag;
}

/* Pushes a value on a stack that has room for it. */
static inline void rlua_raw_push(lua_State *L, const rlua_raw_value *value) {
    rlua_raw_copy(rlua_raw_thread_of(L)->top++, value);
}

/* Whether a value is nil. */
static inline bool rlua_raw_is_nil(const rlua_raw_value *value) {
    return !(value->tag & RLUA_TYPE_BITS);
}

/* The value of a node, or NULL for NULL. */
static inline rlua_raw_value *rlua_raw_value_of(rlua_raw_node *node) {
    return (rlua_raw_value *)(void *)node;
}

/* Whether the collector has yet to reach an object in its present cycle. */
static inline bool rlua_raw_is_white(const void *object) {
    enum { WHITES = 0x18 };
    return ((const rlua_raw_string *)object)->marks & WHITES;
}

/* Whether the collector might miss a value that is stored in a table without its knowing. */
static inline bool rlua_raw_needs_barrier(const rlua_raw_table *table,
                                          const rlua_raw_value *value) {
    return value->tag & RLUA_IS_OBJECT && !rlua_raw_is_white(table) &&
           rlua_raw_is_white(value->as.object);
}

/* Whether an integer key is surely in a table's array. If not, only Lua can find it. */
static inline bool rlua_raw_has_element(const rlua_raw_table *table, lua_Integer key) {
    return (lua_Unsigned)key - 1 < table->limit;
}

/* The cell of such a key. Lua 5.5 keeps the payloads in reverse before `array`, and the tags after
 * a hint for `#`. */
static inline rlua_raw_cell rlua_raw_element_cell(const rlua_raw_table *table, lua_Integer key) {
    if (RLUA_LUA_55) {
        return (rlua_raw_cell){(rlua_payload *)table->array - key,
                               (uint8_t *)table->array + sizeof(unsigned) + key - 1};
    }
    rlua_raw_value *value = (rlua_raw_value *)table->array + key - 1;
    return (rlua_raw_cell){&value->as, &value->tag};
}

/* The cell of a node. */
static inline rlua_raw_cell rlua_raw_node_cell(rlua_raw_node *node) {
    return (rlua_raw_cell){&node->value, &node->tag};
}

/* The value in a cell. */
static inline rlua_raw_value rlua_raw_read(rlua_raw_cell cell) {
    return (rlua_raw_value){*cell.as, *cell.tag};
}

/* Overwrites the value in a cell. */
static inline void rlua_raw_write(rlua_raw_cell cell, const rlua_raw_value *value) {
    *cell.as = value->as;
    *cell.tag = value->tag;
}

/* Returns the value of a key that is in a table's array: in place, or else copied to `spare`. */
static inline const rlua_raw_value *rlua_raw_element(const rlua_raw_table *table, lua_Integer key,
                                                     rlua_raw_value *spare) {
    if (RLUA_LUA_55) {
        *spare = rlua_raw_read(rlua_raw_element_cell(table, key));
        return spare;
    }
    return (const rlua_raw_value *)table->array + key - 1;
}

/* Follows a chain of nodes to the one whose key is an object; or returns NULL. */
static inline rlua_raw_node *rlua_raw_follow(rlua_raw_node *node, int tag, const void *key) {
    while (RL_UNLIKELY(node->key_tag != tag || node->key.object != key)) {
        if (!node->next) {
            return NULL;
        }
        node += node->next;
    }
    return node;
}

/* Returns the node of a short string, or NULL. */
static inline rlua_raw_node *rlua_raw_find(const rlua_raw_table *table,
                                           const rlua_raw_string *key) {
    return rlua_raw_follow(&table->nodes[key->hash & ~(~0U << table->node_bits)],
                           RLUA_RAW_SHORT_STRING, key);
}

/* Whether rlua_raw_find_any() can look for a key. Lua's releases differ in how they hash numbers.
 */
static inline bool rlua_raw_can_find(const rlua_raw_value *key) {
    return key->tag == RLUA_RAW_SHORT_STRING || key->tag == RLUA_RAW_USERDATA ||
           key->tag == RLUA_RAW_TABLE;
}

/* Returns the node of such a key, or NULL. */
static inline rlua_raw_node *rlua_raw_find_any(const rlua_raw_table *table,
                                               const rlua_raw_value *key) {
    if (key->tag == RLUA_RAW_SHORT_STRING) {
        return rlua_raw_find(table, key->as.object);
    }
    unsigned first = (unsigned)(uintptr_t)key->as.object % (~(~0U << table->node_bits) | 1);
    return rlua_raw_follow(&table->nodes[first], key->tag, key->as.object);
}

/* Whether it is sure that a table can take another key without allocating. */
bool rlua_raw_has_room(const rlua_raw_table *table);

/* Whether adding a key that is not nil can raise even where there is room: a float may be NaN, and
 * Lua 5.5 interns a long string that has a short one's length. */
static inline bool rlua_raw_is_awkward_key(const rlua_raw_value *key) {
    return key->tag == RLUA_RAW_FLOAT || (RLUA_LUA_55 && key->tag == RLUA_RAW_LONG_STRING);
}

/* What `next` does, by positions, which count a table's array and then its nodes from 1. */

/* Returns the position of a key, or zero if only Lua can find it. `guess` may be any number. */
size_t rlua_raw_position(const rlua_raw_table *table, const rlua_raw_value *key, size_t guess);

/* Copies the first key after a position that has a value, and that value. Returns the key's
 * position, or zero if there is none. */
size_t rlua_raw_next(const rlua_raw_table *table, size_t position, rlua_raw_value *key,
                     rlua_raw_value *value);

/* Holding the collector back. Stopping it would lose its pace, so it is given credit instead. */

/* Gives the collector more credit than any one allocation can use. Returns false if it needs none,
 * because it cannot run. */
bool rlua_hold_collector(lua_State *L);

/* Takes the credit back, which can run finalizers. */
void rlua_release_collector(lua_State *L);

/* Returns the kilobytes in use, as a count of which only differences mean anything. While the
 * collector is held, an emergency collection makes it fall, or rise by far. */
int64_t rlua_collector_count(lua_State *L);

#endif
