/* Handles a miss in a kernel's lookup cache, by reading the script's Lua tables.
 *
 * It is called in the middle of a block, so nothing here may run the script or let the collector
 * take a step, which could run a finalizer. A read that would need either is cached as failed, and
 * the rows that use it exit. */
#include "bindings/compiler/inputs/inputs.h"

/* Returned instead of a Lua type when only the interpreter can do a read. */
enum { FAILED = LUA_TNONE };

/* An entity that has no handle yet cannot be a key of any Lua table. Nil is pushed for it, which
 * finds nothing either. */
static void push_key(const rlua_run_context *ctx, const rlua_table_read *read,
                     const int64_t *keys) {
    lua_State *L = ctx->L;
    if (read->key_kind == RLUA_BY_INTEGER) {
        lua_pushinteger(L, keys[read->key]);
    } else if (read->key_kind == RLUA_BY_ENTITY) {
        lua_State *ref_stack = ctx->world->ref_stack;
        lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, relics_slot_of((relics_entity)keys[read->key]));
        lua_xmove(ref_stack, L, 1);
    } else {
        lua_rawgeti(L, ctx->anchors, read->key);
    }
}

/* Pushes the result of one read from the Lua table at `table`, and returns its Lua type. After
 * FAILED, the caller must reset the stack. */
static int read_table(const rlua_run_context *ctx, int table, const rlua_table_read *read,
                      const int64_t *keys) {
    lua_State *L = ctx->L;
    int type;
    if (read->key_kind == RLUA_BY_LENGTH) {
        return rlua_push_length(ctx, table) == RLUA_READ_OWN ? LUA_TNUMBER : FAILED;
    }
    /* An accumulator's field is stale while the kernel runs. */
    if (ctx->kernel->accumulator_count && rlua_has_accumulators(ctx, table)) {
        return FAILED;
    }
    if (read->key_kind == RLUA_BY_STRING) {
        /* lua_pushstring() would let the collector run, so this uses lua_getfield(). That is a raw
         * read only if the table has no `__index`, and it cannot take a key with a zero byte. */
        relics_string *key = rl_string_in((rl_word){.i = keys[read->key]});
        const char *text = relics_string_text(key);
        rlua_meter_string(ctx, relics_string_length(key));
        if (rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) != LUA_TNIL ||
            strlen(text) != relics_string_length(key)) {
            return FAILED;
        }
        return lua_getfield(L, table, text);
    }
    if (read->key_kind == RLUA_BY_ENTITY &&
        !rl_record_find(&ctx->world->core->store, (relics_entity)keys[read->key])) {
        return FAILED;
    }
    if (read->key_kind == RLUA_BY_INTEGER) {
        type = lua_rawgeti(L, table, keys[read->key]);
    } else {
        push_key(ctx, read, keys);
        type = lua_rawget(L, table);
    }
    if (type != LUA_TNIL || rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) == LUA_TNIL) {
        return type;
    }
    lua_pop(L, 2);
    push_key(ctx, read, keys);
    return rlua_read_inherited(ctx, table, false) == RLUA_READ_FAILED ? FAILED : lua_type(L, -1);
}

/* Converts the value on top of the stack, of Lua type `type`, to a cache entry's tag and values. */
static rl_tag to_cache_entry(const rlua_run_context *ctx, int type, rl_word values[2]) {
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
        if (lua_rawlen(L, -1) > RLUA_MAX_STRING) {
            return RL_TAG_FAILED;
        }
        values[1].u = rlua_intern_string(ctx);
        return RL_TAG_STRING;
    case LUA_TTABLE:
        return RL_TAG_TABLE;
    default:
        return RL_TAG_OTHER;
    }
}

/* The cache knows a string key by its address, which must not be reused while the entry lasts. */
static void retain_key(const rlua_run_context *ctx, relics_string *key) {
    rlua_world *world = ctx->world;
    if (!RL_PUSH(&world->core->heap, world->temp_refs, (rlua_temp_ref){.string = key})) {
        rlua_raise(ctx->L, rl_no_memory(world->core->registry));
    }
    relics_string_retain(key);
}

void rlua_resolve(void *context, uint32_t lookup, const int64_t *keys, uint32_t entry) {
    const rlua_run_context *ctx = context;
    const rlua_access_path *path = &ctx->kernel->access_paths[lookup];
    rl_lookup_cache *caches = ctx->kernel->program->externals.lookups[lookup].caches;
    /* The result of read i stays at stack index `base + 1 + i`, for later reads to index. */
    int base = lua_gettop(ctx->L);
    for (uint32_t i = 0; i < path->read_count; i++) {
        const rlua_table_read *read = &path->reads[i];
        if (read->key_kind == RLUA_BY_STRING && keys[read->key]) {
            retain_key(ctx, rl_string_in((rl_word){.i = keys[read->key]}));
        }
        int type = FAILED;
        if (read->parent < 0) {
            type = read_table(ctx, rlua_input_index(ctx, path->root), read, keys);
        } else if (caches[read->parent].tags[entry] == RL_TAG_TABLE) {
            type = read_table(ctx, base + 1 + read->parent, read, keys);
        }
        caches[i].tags[entry] = (uint8_t)to_cache_entry(ctx, type, caches[i].values[entry]);
        if (type == FAILED) {
            lua_settop(ctx->L, base + 1 + (int)i);
        }
    }
    lua_settop(ctx->L, base);
}
