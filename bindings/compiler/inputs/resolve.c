/* Fills a kernel's lookups from the script's tables. Nothing here lets the collector take a step,
 * so no finalizer runs within a block. */
#include "bindings/compiler/inputs/inputs.h"

/* What a hop gives in place of a Lua type if it takes the interpreter to follow it. */
enum { FAILED = LUA_TNONE };

/* Pushing the key would let the collector run, and lua_getfield() is raw only without `__index`. */
static int hop_by_string(const rlua_bench *bench, int table, relics_string *key) {
    const char *text = relics_string_text(key);
    if (rlua_push_metamethod(bench, table, RLUA_ANCHOR_INDEX) != LUA_TNIL ||
        strlen(text) != relics_string_length(key)) {
        return FAILED;
    }
    return lua_getfield(bench->L, table, text);
}

/* An entity that has no handle yet is in no table, and nor is the nil that stands for it. */
static void push_key(const rlua_bench *bench, const rlua_hop *hop, const int64_t *keys) {
    lua_State *L = bench->L;
    if (hop->by == RLUA_BY_INTEGER) {
        lua_pushinteger(L, keys[hop->key]);
    } else if (hop->by == RLUA_BY_ENTITY) {
        lua_State *vault = bench->world->vault;
        lua_rawgeti(vault, RLUA_WORLD_HANDLES, rl_index((relics_entity)keys[hop->key]));
        lua_xmove(vault, L, 1);
    } else {
        lua_rawgeti(L, bench->anchors, hop->key);
    }
}

/* Pushes where a hop leads, and gives its type. If it fails it may leave anything on the stack. */
static int take_hop(const rlua_bench *bench, int table, const rlua_hop *hop, const int64_t *keys) {
    lua_State *L = bench->L;
    int type;
    if (hop->by == RLUA_BY_LENGTH) {
        return rlua_push_length(bench, table) == RLUA_OWN ? LUA_TNUMBER : FAILED;
    }
    if (bench->kernel->cell_count && rlua_has_cells(bench, table)) {
        return FAILED;
    }
    if (hop->by == RLUA_BY_STRING) {
        return hop_by_string(bench, table, rl_string_in((rl_word){.i = keys[hop->key]}));
    }
    if (hop->by == RLUA_BY_ENTITY &&
        !rl_slot_find(&bench->world->core->store, (relics_entity)keys[hop->key])) {
        return FAILED;
    }
    if (hop->by == RLUA_BY_INTEGER) {
        type = lua_rawgeti(L, table, keys[hop->key]);
    } else {
        push_key(bench, hop, keys);
        type = lua_rawget(L, table);
    }
    if (type != LUA_TNIL || rlua_push_metamethod(bench, table, RLUA_ANCHOR_INDEX) == LUA_TNIL) {
        return type;
    }
    lua_pop(L, 2);
    push_key(bench, hop, keys);
    return rlua_inherit(bench, table, false) == RLUA_FAILED ? FAILED : lua_type(L, -1);
}

static rl_tag record(const rlua_bench *bench, int type, rl_word values[2]) {
    lua_State *L = bench->L;
    switch (type) {
    case FAILED:
        return RL_TAG_FAILED;
    case LUA_TNIL:
        return RL_TAG_NIL;
    case LUA_TBOOLEAN:
        return lua_toboolean(L, -1) ? RL_TAG_TRUE : RL_TAG_FALSE;
    case LUA_TNUMBER:
        if (!lua_isinteger(L, -1)) {
            values[0].f = lua_tonumber(L, -1);
            return RL_TAG_FLOAT;
        }
        values[1].i = lua_tointeger(L, -1);
        values[0].f = (double)values[1].i;
        return RL_TAG_INTEGER;
    case LUA_TSTRING:
        values[1].u = rlua_intern(bench);
        return RL_TAG_STRING;
    case LUA_TTABLE:
        return RL_TAG_TABLE;
    default:
        return RL_TAG_OTHER;
    }
}

/* An entry is known by its key's address, which must not be reused while the entry lasts. */
static void keep_key(const rlua_bench *bench, relics_string *key) {
    rlua_world *world = bench->world;
    if (!RL_PUSH(&world->core->heap, world->loans, (rlua_loan){.string = key})) {
        rlua_raise(bench->L, rl_no_memory(world->core->registry));
    }
    relics_string_retain(key);
}

void rlua_resolve(void *context, uint32_t lookup, const int64_t *keys, uint32_t entry) {
    const rlua_bench *bench = context;
    const rlua_route *route = &bench->kernel->routes[lookup];
    rl_column *columns = bench->kernel->program->parts.lookups[lookup].columns;
    int before = lua_gettop(bench->L);
    for (uint32_t i = 0; i < route->hop_count; i++) {
        const rlua_hop *hop = &route->hops[i];
        if (hop->by == RLUA_BY_STRING && keys[hop->key]) {
            keep_key(bench, rl_string_in((rl_word){.i = keys[hop->key]}));
        }
        int type = FAILED;
        if (hop->parent < 0) {
            type = take_hop(bench, rlua_input_index(bench, route->root), hop, keys);
        } else if (columns[hop->parent].tags[entry] == RL_TAG_TABLE) {
            type = take_hop(bench, before + 1 + hop->parent, hop, keys);
        }
        columns[i].tags[entry] = (uint8_t)record(bench, type, columns[i].values[entry]);
        if (type == FAILED) {
            lua_settop(bench->L, before + 1 + (int)i);
        }
    }
    lua_settop(bench->L, before);
}
