/* Fills a kernel's lookups from the script's tables. Nothing here lets the collector take a step,
 * so no finalizer runs within a block. */
#include "bindings/compiler/inputs/inputs.h"

/* What a hop gives in place of a Lua type if it takes the interpreter to follow it. */
enum { FAILED = LUA_TNONE };

/* Pushing the key would let the collector run, and lua_getfield() is raw only without `__index`. */
static int hop_by_string(const rlua_run_context *ctx, int table, relics_string *key) {
    const char *text = relics_string_text(key);
    if (rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) != LUA_TNIL ||
        strlen(text) != relics_string_length(key)) {
        return FAILED;
    }
    return lua_getfield(ctx->L, table, text);
}

/* An entity that has no handle yet is in no table, and nor is the nil that stands for it. */
static void push_key(const rlua_run_context *ctx, const rlua_hop *hop, const int64_t *keys) {
    lua_State *L = ctx->L;
    if (hop->by == RLUA_BY_INTEGER) {
        lua_pushinteger(L, keys[hop->key]);
    } else if (hop->by == RLUA_BY_ENTITY) {
        lua_State *ref_stack = ctx->world->ref_stack;
        lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, relics_slot_of((relics_entity)keys[hop->key]));
        lua_xmove(ref_stack, L, 1);
    } else {
        lua_rawgeti(L, ctx->anchors, hop->key);
    }
}

/* Pushes where a hop leads, and gives its type. If it fails it may leave anything on the stack. */
static int take_hop(const rlua_run_context *ctx, int table, const rlua_hop *hop,
                    const int64_t *keys) {
    lua_State *L = ctx->L;
    int type;
    if (hop->by == RLUA_BY_LENGTH) {
        return rlua_push_length(ctx, table) == RLUA_OWN ? LUA_TNUMBER : FAILED;
    }
    if (ctx->kernel->accumulator_count && rlua_has_accumulators(ctx, table)) {
        return FAILED;
    }
    if (hop->by == RLUA_BY_STRING) {
        return hop_by_string(ctx, table, rl_string_in((rl_word){.i = keys[hop->key]}));
    }
    if (hop->by == RLUA_BY_ENTITY &&
        !rl_record_find(&ctx->world->core->store, (relics_entity)keys[hop->key])) {
        return FAILED;
    }
    if (hop->by == RLUA_BY_INTEGER) {
        type = lua_rawgeti(L, table, keys[hop->key]);
    } else {
        push_key(ctx, hop, keys);
        type = lua_rawget(L, table);
    }
    if (type != LUA_TNIL || rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) == LUA_TNIL) {
        return type;
    }
    lua_pop(L, 2);
    push_key(ctx, hop, keys);
    return rlua_inherit(ctx, table, false) == RLUA_FAILED ? FAILED : lua_type(L, -1);
}

static rl_tag record(const rlua_run_context *ctx, int type, rl_word values[2]) {
    lua_State *L = ctx->L;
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
        values[1].u = rlua_intern(ctx);
        return RL_TAG_STRING;
    case LUA_TTABLE:
        return RL_TAG_TABLE;
    default:
        return RL_TAG_OTHER;
    }
}

/* An entry is known by its key's address, which must not be reused while the entry lasts. */
static void keep_key(const rlua_run_context *ctx, relics_string *key) {
    rlua_world *world = ctx->world;
    if (!RL_PUSH(&world->core->heap, world->temp_refs, (rlua_temp_ref){.string = key})) {
        rlua_raise(ctx->L, rl_no_memory(world->core->registry));
    }
    relics_string_retain(key);
}

void rlua_resolve(void *context, uint32_t lookup, const int64_t *keys, uint32_t entry) {
    const rlua_run_context *ctx = context;
    const rlua_route *route = &ctx->kernel->routes[lookup];
    rl_lookup_cache *caches = ctx->kernel->program->parts.lookups[lookup].caches;
    int before = lua_gettop(ctx->L);
    for (uint32_t i = 0; i < route->hop_count; i++) {
        const rlua_hop *hop = &route->hops[i];
        if (hop->by == RLUA_BY_STRING && keys[hop->key]) {
            keep_key(ctx, rl_string_in((rl_word){.i = keys[hop->key]}));
        }
        int type = FAILED;
        if (hop->parent < 0) {
            type = take_hop(ctx, rlua_input_index(ctx, route->root), hop, keys);
        } else if (caches[hop->parent].tags[entry] == RL_TAG_TABLE) {
            type = take_hop(ctx, before + 1 + hop->parent, hop, keys);
        }
        caches[i].tags[entry] = (uint8_t)record(ctx, type, caches[i].values[entry]);
        if (type == FAILED) {
            lua_settop(ctx->L, before + 1 + (int)i);
        }
    }
    lua_settop(ctx->L, before);
}
