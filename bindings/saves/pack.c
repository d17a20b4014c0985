/* Writes Lua values as a snapshot's script section. The walk is breadth-first: each Lua table is
 * numbered and queued when it is first met, so sharing and cycles are kept and depth is not
 * limited. Keys are sorted, so that equal values give equal bytes. Nothing here runs a finalizer,
 * which could change a table during the walk. */
#include "bindings/runtime/arrays.h"
#include "bindings/runtime/instances.h"
#include "bindings/saves/saves.h"

#include <stdlib.h>

/* A key of the Lua table that is being written. Keys are sorted by tag, text and then rank. */
typedef struct key {
    rlua_saved_tag tag;
    uint32_t held;    /* Its index in KEYS. */
    uint64_t rank;    /* Orders the keys of one tag. For a string it is the length. */
    const char *text; /* NULL unless it is a string. */
} key;

typedef struct packer {
    lua_State *L;
    rlua_world *world;
    rl_writer sizes, contents; /* The two halves of the section, which are joined at the end. */
    rl_map numbers;            /* The number of each Lua table and dead handle, by its address. */
    uint32_t tables, dead;     /* How many of each have been numbered. */
    RL_VEC(key) keys;          /* The result of sort_keys(). */
    /* The world only starts to keep dead handles with this save, so each that is met is added to
     * its RLUA_WORLD_DEAD_HANDLES. */
    bool registers_dead;
    bool has_instances; /* Some table has a class, which version 1 cannot hold. */
} packer;

/* Stack indices. KEYS holds the keys that are being sorted, and QUEUE the Lua tables by number. */
enum { WORLD = 1, ONCE, VALUES, KEYS, QUEUE };

static void free_packer(void *block) {
    packer *p = block;
    if (p->sizes.heap) {
        rl_map_free(p->sizes.heap, &p->numbers);
        RL_VEC_FREE(p->sizes.heap, p->keys);
        rl_writer_free(&p->sizes);
        rl_writer_free(&p->contents);
    }
}

/* Pushes KEYS, QUEUE and the guard that owns a new packer. */
static packer *push_packer(lua_State *L) {
    lua_settop(L, VALUES);
    lua_newtable(L);
    lua_newtable(L);
    packer *p = rlua_guard(L, rlua_check_world(L, WORLD)->state, sizeof *p, free_packer);
    p->L = L;
    p->world = rlua_check_world(L, WORLD);
    p->sizes.heap = p->contents.heap = &p->world->state->registry->heap;
    return p;
}

/* Frees the packer and raises, unless `ok`. */
static void check_memory(packer *p, bool ok) {
    if (!ok) {
        lua_State *L = p->L;
        rlua_guard_end(p);
        rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
    }
}

static rlua_saved_tag tag_of(const packer *p, int index) {
    lua_State *L = p->L;
    switch (lua_type(L, index)) {
    case LUA_TBOOLEAN:
        return lua_toboolean(L, index) ? RLUA_SAVED_TRUE : RLUA_SAVED_FALSE;
    case LUA_TNUMBER:
        return lua_isinteger(L, index) ? RLUA_SAVED_INTEGER : RLUA_SAVED_FLOAT;
    case LUA_TSTRING:
        return RLUA_SAVED_STRING;
    case LUA_TTABLE:
        return RLUA_SAVED_TABLE;
    case LUA_TLIGHTUSERDATA:
        return lua_touserdata(L, index) ? RLUA_UNSAVABLE : RLUA_SAVED_NULL;
    default: {
        const rlua_entity *entity = rlua_test(L, index, RLUA_ENTITY);
        if (!entity || entity->world != p->world) {
            return RLUA_UNSAVABLE;
        }
        return entity->live_id ? RLUA_SAVED_ENTITY : RLUA_SAVED_DEAD;
    }
    }
}

/* The number of the Lua table or dead handle at `index`, or zero if it has none yet. */
static uint32_t number_of(const packer *p, int index) {
    return (uint32_t)rl_map_get(&p->numbers, (uintptr_t)lua_topointer(p->L, index));
}

/* A number that orders values of one tag, and is the same in every process. */
static uint64_t rank_of(const packer *p, int index, rlua_saved_tag tag) {
    const uint64_t sign = UINT64_C(1) << 63;
    switch (tag) {
    case RLUA_SAVED_INTEGER:
        return (uint64_t)lua_tointeger(p->L, index) ^ sign;
    case RLUA_SAVED_FLOAT: {
        uint64_t bits = rl_f64_bits(lua_tonumber(p->L, index));
        return bits & sign ? ~bits : bits | sign;
    }
    case RLUA_SAVED_STRING:
        return rl_checksum(lua_tostring(p->L, index), lua_rawlen(p->L, index));
    case RLUA_SAVED_ENTITY:
    case RLUA_SAVED_DEAD:
        return ((const rlua_entity *)lua_touserdata(p->L, index))->id;
    case RLUA_SAVED_TABLE:
        return number_of(p, index);
    default:
        return 0;
    }
}

/* Hashes a value, looking `depth` levels into Lua tables. It orders the keys that are tables with
 * no number yet, because their addresses differ between processes. */
static uint64_t digest_of(const packer *p, int index, int depth) {
    lua_State *L = p->L;
    rlua_saved_tag tag = tag_of(p, index);
    uint64_t digest = rank_of(p, index, tag);
    if (tag == RLUA_SAVED_TABLE && !digest && depth) {
        for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
            int top = lua_gettop(L);
            digest += rl_mix(digest_of(p, top - 1, 0) ^ rl_mix(digest_of(p, top, depth - 1)));
        }
    }
    return rl_mix(digest) + tag + 1;
}

static int compare_keys(const void *left, const void *right) {
    const key *a = left, *b = right;
    if (a->tag != b->tag) {
        return a->tag < b->tag ? -1 : 1;
    }
    int order = a->text ? memcmp(a->text, b->text, a->rank < b->rank ? a->rank : b->rank) : 0;
    return order ? order : (a->rank > b->rank) - (a->rank < b->rank);
}

/* Fills the packer's `keys` with the sorted keys of a Lua table, except the integers 1 to
 * `length`. */
static void sort_keys(packer *p, int table, lua_Integer length) {
    lua_State *L = p->L;
    p->keys.count = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        int at = lua_gettop(L) - 1;
        key k = {.tag = tag_of(p, at), .held = p->keys.count + 1};
        if (k.tag == RLUA_SAVED_INTEGER && lua_tointeger(L, at) >= 1 &&
            lua_tointeger(L, at) <= length) {
            continue;
        }
        k.text = k.tag == RLUA_SAVED_STRING ? lua_tostring(L, at) : NULL;
        k.rank = k.text ? lua_rawlen(L, at) : rank_of(p, at, k.tag);
        if (k.tag == RLUA_SAVED_TABLE && !k.rank) {
            k.rank = (rl_mix(digest_of(p, at, 2)) + digest_of(p, at + 1, 1)) | UINT64_C(1) << 63;
        }
        check_memory(p, RL_PUSH(p->sizes.heap, p->keys, k));
        lua_pushvalue(L, at);
        lua_rawseti(L, KEYS, k.held);
    }
    if (p->keys.count > 1) {
        qsort(p->keys.items, p->keys.count, sizeof(key), compare_keys);
    }
}

static void assign_number(packer *p, uint32_t number) {
    check_memory(
        p, rl_map_put(p->sizes.heap, &p->numbers, (uintptr_t)lua_topointer(p->L, -1), number));
}

/* Numbers the Lua table on top of the stack, and pops it into QUEUE. */
static void enqueue(packer *p) {
    assign_number(p, ++p->tables);
    lua_rawseti(p->L, QUEUE, p->tables);
}

/* Writes the number of the dead handle on top of the stack, and the first time its id and
 * prefab. */
static void pack_dead(packer *p) {
    lua_State *L = p->L;
    uint32_t number = number_of(p, -1);
    rl_put_u32(&p->contents, number ? number : ++p->dead);
    if (number) {
        return;
    }
    assign_number(p, p->dead);
    const rlua_entity *entity = lua_touserdata(L, -1);
    const relics_string *prefab =
        entity->prefab ? p->world->core->prefabs.items[entity->prefab - 1].name : NULL;
    rl_put_u64(&p->contents, entity->id);
    rl_put_string(&p->contents, relics_string_text(prefab), relics_string_length(prefab));
    if (p->registers_dead) {
        rlua_push_from(L, p->world->ref_stack, RLUA_WORLD_DEAD_HANDLES);
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, (lua_Integer)entity->id);
        lua_pop(L, 1);
    }
}

/* Whether the Lua table on top of the stack is a class, which would come back as a plain table.
 * Every class has an __index, and that test is the cheaper. */
static bool is_class(lua_State *L) {
    bool has_index = lua_getfield(L, -1, "__index") != LUA_TNIL;
    lua_pop(L, 1);
    return has_index && rlua_name_of_class(L, -1);
}

/* Numbers and writes the Lua table on top of the stack, which has not been met before, and pops it.
 * Returns false if it is a class, or has a metatable that is not one. */
static bool pack_new_table(packer *p) {
    lua_State *L = p->L;
    const char *class_name = rlua_class_of_instance(L, -1);
    if (!class_name && (lua_getmetatable(L, -1) || is_class(L))) {
        return false;
    }
    enqueue(p);
    rl_put_u8(&p->contents, class_name ? RLUA_SAVED_INSTANCE : RLUA_SAVED_TABLE);
    rl_put_u32(&p->contents, p->tables);
    if (class_name) {
        rl_put_string(&p->contents, class_name, strlen(class_name));
        p->has_instances = true;
    }
    return true;
}

/* Writes and pops the value on top of the stack. Returns false if it cannot be saved. */
static bool pack_value(packer *p) {
    lua_State *L = p->L;
    rlua_saved_tag tag = tag_of(p, -1);
    uint32_t number = tag == RLUA_SAVED_TABLE ? number_of(p, -1) : 0;
    if (tag == RLUA_SAVED_TABLE && !number) {
        return pack_new_table(p);
    }
    rl_put_u8(&p->contents, (uint8_t)tag);
    if (tag == RLUA_SAVED_INTEGER) {
        rl_put_u64(&p->contents, (uint64_t)lua_tointeger(L, -1));
    } else if (tag == RLUA_SAVED_FLOAT) {
        rl_put_f64(&p->contents, lua_tonumber(L, -1));
    } else if (tag == RLUA_SAVED_STRING) {
        rl_put_string(&p->contents, lua_tostring(L, -1), lua_rawlen(L, -1));
    } else if (tag == RLUA_SAVED_ENTITY) {
        rl_put_u64(&p->contents, rank_of(p, -1, tag));
    } else if (tag == RLUA_SAVED_DEAD) {
        pack_dead(p);
    } else if (tag == RLUA_SAVED_TABLE) {
        rl_put_u32(&p->contents, number);
    }
    lua_pop(L, 1);
    return tag != RLUA_UNSAVABLE;
}

static bool pack_table(packer *p, int table) {
    lua_State *L = p->L;
    uint32_t length = 0;
    for (; lua_rawgeti(L, table, length + 1) != LUA_TNIL; length++) {
        if (!pack_value(p)) {
            return false;
        }
    }
    lua_pop(L, 1);
    sort_keys(p, table, length);
    rl_put_u32(&p->sizes, length);
    rl_put_u32(&p->sizes, p->keys.count);
    for (uint32_t i = 0; i < p->keys.count; i++) {
        lua_rawgeti(L, KEYS, p->keys.items[i].held);
        lua_pushvalue(L, -1);
        if (!pack_value(p)) {
            return false;
        }
        lua_rawget(L, table);
        if (!pack_value(p)) {
            return false;
        }
    }
    return true;
}

int rlua_saves_pack(lua_State *L) {
    bool lasting = lua_toboolean(L, VALUES + 1), partial = lua_toboolean(L, VALUES + 2);
    luaL_checktype(L, ONCE, LUA_TTABLE);
    luaL_checktype(L, VALUES, LUA_TTABLE);
    packer *p = push_packer(L);
    rlua_push_arrays(L);
    lua_newtable(L);
    int marked = lua_gettop(L); /* The list of the tables that have the mark of json.array(). */
    lua_Integer marks = 0;
    p->registers_dead = lasting && !p->world->keeps_dead_handles;
    rlua_push_from(L, p->world->ref_stack, RLUA_WORLD_RESOURCES);
    enqueue(p);
    for (int root = ONCE; root <= VALUES; root++) {
        lua_pushvalue(L, root);
        enqueue(p);
    }
    rl_put_u32(&p->sizes, 0); /* The count of tables, which is set below. */
    /* A part of a world has no resources and no `once` keys, so those two tables are empty. */
    for (int i = 0; partial && i < 2; i++) {
        rl_put_u64(&p->sizes, 0);
    }
    for (uint32_t number = partial ? RLUA_SAVED_ROOTS : 1; number <= p->tables; number++) {
        lua_rawgeti(L, QUEUE, number);
        if (!pack_table(p, marked + 1)) {
            rlua_guard_end(p);
            return 0;
        }
        if (lasting && number > RLUA_SAVED_ROOTS && rlua_has_array_mark(L, marked - 1, -1)) {
            lua_rawseti(L, marked, ++marks);
        }
        lua_settop(L, marked);
    }
    /* The marks go last, in a table that nothing refers to. A hash leaves them out, because JSON
     * and SQLite saves keep only those of empty tables. */
    if (marks) {
        p->tables++;
        pack_table(p, marked);
    }
    if (lasting) {
        p->world->keeps_dead_handles = true;
        rl_history_begin(p->world->core);
    }
    rl_put_bytes(&p->sizes, p->contents.bytes, p->contents.size);
    check_memory(p, !p->sizes.failed && !p->contents.failed);
    rl_set_u32(p->sizes.bytes, 0, p->tables);
    /* If there are no values the section is empty, as it is for a world that has no scripts. */
    lua_pushlstring(L, (const char *)p->sizes.bytes, p->contents.size ? p->sizes.size : 0);
    lua_pushboolean(L, p->has_instances);
    rlua_guard_end(p);
    return 2;
}

int rlua_saves_sorted_keys(lua_State *L) {
    enum { TABLE = 2 };
    luaL_checktype(L, TABLE, LUA_TTABLE);
    packer *p = push_packer(L);
    sort_keys(p, TABLE, 0);
    for (uint32_t i = 0; i < p->keys.count; i++) {
        lua_rawgeti(L, KEYS, p->keys.items[i].held);
        lua_rawseti(L, QUEUE, i + 1);
    }
    rlua_guard_end(p);
    lua_settop(L, QUEUE);
    return 1;
}
