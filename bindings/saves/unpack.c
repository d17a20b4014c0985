/* Reads a snapshot's script section into Lua values: the reverse of pack.c. All Lua tables are
 * created first and filled afterwards, so sharing and cycles need no recursion. The bytes are not
 * trusted, and can only produce plain data, instances of declared classes and entity handles. */
#include "bindings/runtime/arrays.h"
#include "bindings/runtime/instances.h"
#include "bindings/saves/saves.h"

/* Stack indices. TABLES and DEAD list the Lua tables and the dead handles by their numbers in the
 * section. DEAD_IDS is the set of the ids of those handles. UNSAVED has, by id, a dead handle for
 * each live entity that a part leaves out. IDS and SKIPPED are those members of MODE, or nil. */
enum { WORLD = 1, BYTES, MODE, IDS, SKIPPED, TABLES, DEAD, DEAD_IDS, UNSAVED };

typedef struct unpacker {
    lua_State *L;
    rlua_world *world;
    rl_image image;
    rl_reader *in;         /* The script section. */
    uint32_t tables, dead; /* The lengths of TABLES and DEAD. */
    bool last_is_used;     /* Some value refers to the last table. */
} unpacker;

static relics_entity take_id(rl_reader *in) {
    relics_entity id = rl_take_u64(in);
    if (!relics_slot_of(id) || id >> 32 > RL_GENERATION) {
        rl_damaged(in, "an entity's id is impossible");
    }
    return id;
}

/* Pushes a dead handle. Its id and prefab follow its number only the first time that it appears. */
static void unpack_dead(unpacker *u) {
    lua_State *L = u->L;
    uint32_t number = rl_take_u32(u->in);
    if (number == u->dead + 1) {
        relics_entity id = take_id(u->in);
        size_t length;
        const char *prefab = rl_take_string(u->in, &length);
        /* Dead handles from different histories can share an id. They must stay distinct, so only
         * the first may reuse a handle that scripts hold. */
        bool first = lua_rawgeti(L, DEAD_IDS, (lua_Integer)id) == LUA_TNIL;
        lua_pop(L, 1);
        lua_pushboolean(L, true);
        lua_rawseti(L, DEAD_IDS, (lua_Integer)id);
        rlua_push_dead_handle(L, u->world, id, prefab,
                              first && lua_isnil(L, IDS) && !rl_image_has(&u->image, id));
        lua_rawseti(L, DEAD, ++u->dead);
    }
    if (lua_rawgeti(L, DEAD, number) == LUA_TNIL) {
        rl_damaged(u->in, "a dead entity has not been introduced");
    }
}

static void unpack_entity(unpacker *u) {
    relics_entity id = take_id(u->in);
    if (!rl_image_has(&u->image, id)) {
        rlua_push_merged_handle(u->L, u->world, UNSAVED, id); /* Nothing gives it an entity. */
    } else if (lua_istable(u->L, IDS)) {
        rlua_push_merged_handle(u->L, u->world, IDS, id);
    } else {
        rlua_push_future_handle(u->L, u->world, id);
    }
}

/* Pushes the table whose number comes next, and returns that number. Table 1 is the resources, the
 * only root that a value can refer to. */
static uint32_t unpack_reference(unpacker *u) {
    uint32_t number = rl_take_u32(u->in);
    u->last_is_used |= number == u->tables;
    if (number == 1) {
        rlua_push_from(u->L, u->world->ref_stack, RLUA_WORLD_RESOURCES);
    } else if (lua_rawgeti(u->L, TABLES, number) == LUA_TNIL || number <= RLUA_SAVED_ROOTS) {
        rl_damaged(u->in, "a table is not in the list of tables");
    }
    return number;
}

/* Pushes a table, and gives it the class whose name follows its number. */
static void unpack_instance(unpacker *u) {
    lua_State *L = u->L;
    if (unpack_reference(u) == 1 || u->image.version == RL_FIRST_VERSION) {
        rl_damaged(u->in, "this value cannot have a class");
    }
    const char *name = rl_take_name(u->in);
    if (u->in->status != RELICS_OK) {
        return;
    }
    if (rlua_push_class_named(L, name)) {
        rlua_set_class(L);
        return;
    }
    lua_pop(L, 1);
    if (lua_istable(L, SKIPPED)) {
        lua_pushboolean(L, true);
        lua_setfield(L, SKIPPED, name);
    } else {
        u->in->status = relics_fail(
            u->in->registry, RELICS_ERR_UNKNOWN_NAME,
            "unknown class '%.200s'; declare it with relics.class before loading", name);
    }
}

/* Pushes exactly one value, even if the input is damaged. */
static void unpack_value(unpacker *u) {
    lua_State *L = u->L;
    rlua_saved_tag tag = rl_take_u8(u->in);
    switch (tag) {
    case RLUA_SAVED_FALSE:
    case RLUA_SAVED_TRUE:
        lua_pushboolean(L, tag == RLUA_SAVED_TRUE);
        break;
    case RLUA_SAVED_INTEGER:
        lua_pushinteger(L, (lua_Integer)rl_take_u64(u->in));
        break;
    case RLUA_SAVED_FLOAT:
        lua_pushnumber(L, rl_take_f64(u->in));
        break;
    case RLUA_SAVED_STRING: {
        size_t length;
        const char *text = rl_take_string(u->in, &length);
        lua_pushlstring(L, text, length);
        break;
    }
    case RLUA_SAVED_NULL:
        lua_pushlightuserdata(L, NULL);
        break;
    case RLUA_SAVED_ENTITY:
        unpack_entity(u);
        break;
    case RLUA_SAVED_DEAD:
        unpack_dead(u);
        break;
    case RLUA_SAVED_TABLE:
        unpack_reference(u);
        break;
    case RLUA_SAVED_INSTANCE:
        unpack_instance(u);
        break;
    default:
        rl_damaged(u->in, "a value is of an unknown kind");
        lua_pushnil(L);
    }
}

/* Fills and pops the table on top of the stack. */
static void unpack_table(unpacker *u, uint32_t length, uint32_t pairs) {
    lua_State *L = u->L;
    int table = lua_gettop(L);
    for (uint32_t i = 1; i <= length && u->in->status == RELICS_OK; i++) {
        unpack_value(u);
        lua_rawseti(L, table, i);
    }
    for (uint32_t i = 0; i < pairs && u->in->status == RELICS_OK; i++) {
        unpack_value(u);
        if (!lua_rawequal(L, -1, -1)) { /* Only NaN differs from itself. */
            rl_damaged(u->in, "a key is not a number");
        }
        unpack_value(u);
        if (u->in->status == RELICS_OK) {
            lua_rawset(L, table);
        }
    }
    lua_settop(L, table - 1);
}

/* A last table that nothing refers to lists the tables that have the mark of json.array(). */
static void mark_arrays(const unpacker *u) {
    lua_State *L = u->L;
    int arrays = lua_gettop(L) + 1;
    rlua_push_arrays(L);
    lua_rawgeti(L, TABLES, u->tables);
    for (lua_Integer i = 1; lua_rawgeti(L, arrays + 1, i) == LUA_TTABLE; i++, lua_pop(L, 1)) {
        rlua_set_array_mark(L, arrays, -1);
    }
    lua_settop(L, arrays - 1);
}

static relics_status unpack_tables(unpacker *u) {
    rl_reader *in = u->in;
    u->tables = rl_take_count(in, 8);
    const unsigned char *sizes = rl_take(in, u->tables, 8);
    uint64_t values = 0;
    for (size_t i = 0; i < u->tables && values <= INT32_MAX; i++) {
        values += rl_get_u32(sizes, 2 * i) + 2 * (uint64_t)rl_get_u32(sizes, 2 * i + 1);
    }
    if (u->tables < RLUA_SAVED_ROOTS || values > (size_t)(in->end - in->at) || values > INT32_MAX) {
        return rl_damaged(in, "the sizes of the tables are impossible");
    }
    for (size_t i = 0; i < u->tables; i++) {
        lua_createtable(u->L, (int)rl_get_u32(sizes, 2 * i), (int)rl_get_u32(sizes, 2 * i + 1));
        lua_rawseti(u->L, TABLES, (lua_Integer)i + 1);
    }
    for (size_t i = 0; i < u->tables; i++) {
        lua_rawgeti(u->L, TABLES, (lua_Integer)i + 1);
        unpack_table(u, rl_get_u32(sizes, 2 * i), rl_get_u32(sizes, 2 * i + 1));
    }
    if (u->tables > RLUA_SAVED_ROOTS && !u->last_is_used) {
        mark_arrays(u);
    }
    return rl_reader_end(in);
}

int rlua_saves_unpack(lua_State *L) {
    unpacker u = {.L = L, .world = rlua_check_world(L, WORLD)};
    relics_registry *registry = u.world->state->registry;
    size_t size;
    const char *bytes = luaL_checklstring(L, BYTES, &size);
    luaL_checktype(L, MODE, LUA_TTABLE);
    lua_settop(L, MODE);
    lua_getfield(L, MODE, "ids");
    lua_getfield(L, MODE, "skipped");
    while (lua_gettop(L) < UNSAVED) {
        lua_newtable(L);
    }
    relics_status status = rl_image_verify(registry, bytes, size);
    if (status == RELICS_OK) {
        status = rl_image_open(registry, bytes, size, &u.image);
    }
    u.in = &u.image.sections[RL_SCRIPT];
    if (status == RELICS_OK && u.in->at != u.in->end) {
        status = unpack_tables(&u);
    }
    if (status != RELICS_OK) {
        return rlua_push_failure(L, u.world->state, status);
    }
    /* With no values, the three empty tables on the stack are the result. */
    for (int root = 1; u.tables && root <= RLUA_SAVED_ROOTS; root++) {
        lua_rawgeti(L, TABLES, root);
    }
    lua_pushboolean(L, u.image.partial);
    return RLUA_SAVED_ROOTS + 1;
}

static void free_writer(void *writer) {
    rl_writer_free(writer);
}

int rlua_saves_decompress(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_settop(L, 1);
    const rlua_state *state = rlua_state_of(L);
    if (!rl_image_is_compressed(state->registry, bytes, size)) {
        return 1;
    }
    rl_writer *plain = rlua_guard(L, state, sizeof *plain, free_writer);
    plain->heap = &state->registry->heap;
    relics_status status = rl_image_decompress(state->registry, bytes, size, plain);
    if (status == RELICS_OK) {
        lua_pushlstring(L, (const char *)plain->bytes, plain->size);
    }
    rlua_guard_end(plain);
    return status == RELICS_OK ? 1 : rlua_push_failure(L, state, status);
}
