/* Handles a miss in a kernel's lookup cache, by reading the script's Lua tables.
 *
 * It is called in the middle of a block, so nothing here may run the script or let the collector
 * take a step, which could run a finalizer. A read that would need either is cached as failed, and
 * the rows that use it exit.
 *
 * Each read is made for all of a block's misses before the next, so that the processor can wait for
 * many tables at once. A table that has been found is known only by its address. Even so Lua may
 * collect when memory runs out, and so a table that is a weak value counts as failed. Weak keys do
 * no harm, as every key that a read uses is kept alive. */
#include "bindings/compiler/bytecode/layout.h"
#include "bindings/compiler/inputs/inputs.h"

/* Returned instead of a Lua type when only the interpreter can do a read. */
enum { FAILED = LUA_TNONE };

/* How many reads in place take as long as one through Lua's API. */
enum { SLOW_READ_WEIGHT = 4 };

/* An entity that has no handle yet cannot be a key of any Lua table. Nil is pushed for it, which
 * finds nothing either. */
static void push_key(const rlua_run_context *ctx, const rlua_table_read *read, int64_t key) {
    lua_State *L = ctx->L;
    if (read->key_kind == RLUA_BY_INTEGER) {
        lua_pushinteger(L, key);
    } else if (read->key_kind == RLUA_BY_ENTITY) {
        lua_State *ref_stack = ctx->world->ref_stack;
        lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, relics_slot_of((relics_entity)key));
        lua_xmove(ref_stack, L, 1);
    } else {
        lua_rawgeti(L, ctx->anchors, read->key);
    }
}

/* Pushes the result of one read from the Lua table at `table`, and returns its Lua type. After
 * FAILED, the caller must reset the stack. */
static int read_table(const rlua_run_context *ctx, int table, const rlua_table_read *read,
                      int64_t key) {
    lua_State *L = ctx->L;
    int type;
    if (read->key_kind == RLUA_BY_LENGTH) {
        return rlua_push_length(ctx, table) == RLUA_READ_OWN ? LUA_TNUMBER : FAILED;
    }
    /* An accumulator's field is stale while the kernel runs. */
    if (ctx->kernel->accumulator_count && rlua_has_accumulators(ctx, lua_topointer(L, table))) {
        return FAILED;
    }
    if (read->key_kind == RLUA_BY_STRING) {
        /* lua_pushstring() would let the collector run, so this uses lua_getfield(). That is a raw
         * read only if the table has no `__index`, and it cannot take a key with a zero byte. */
        relics_string *string = rl_string_in((rl_word){.i = key});
        const char *text = relics_string_text(string);
        rlua_meter_string(ctx, relics_string_length(string));
        if (rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) != LUA_TNIL ||
            strlen(text) != relics_string_length(string)) {
            return FAILED;
        }
        return lua_getfield(L, table, text);
    }
    if (read->key_kind == RLUA_BY_ENTITY &&
        !rl_record_find(&ctx->world->core->store, (relics_entity)key)) {
        return FAILED;
    }
    if (read->key_kind == RLUA_BY_INTEGER) {
        type = lua_rawgeti(L, table, key);
    } else {
        push_key(ctx, read, key);
        type = lua_rawget(L, table);
    }
    if (type != LUA_TNIL || rlua_push_metamethod(ctx, table, RLUA_ANCHOR_INDEX) == LUA_TNIL) {
        return type;
    }
    lua_pop(L, 2);
    push_key(ctx, read, key);
    return rlua_read_inherited(ctx, table, true) == RLUA_READ_FAILED ? FAILED : lua_type(L, -1);
}

/* One table read of a lookup, for the misses of a block. */
typedef struct reading {
    const rlua_run_context *ctx;
    const rl_lookup *lookup;
    const rlua_raw_table *root; /* The lookup's table; NULL if each entry has its own. */
    const rlua_table_read *read;
    int64_t constant;              /* The read's key, if that is a constant integer. */
    rl_lookup_cache *cache;        /* What it fills. */
    const rl_lookup_cache *parent; /* That of the read which has found its tables, or NULL. */
    /* The Lua strings that reads have lately found, and the core's copies of them. */
    struct {
        const void *string;
        uint64_t copy;
    } texts[16];
} reading;

static RL_NOINLINE rl_tag convert_string(reading *r, const rlua_raw_value *value, rl_word *out) {
    lua_State *L = r->ctx->L;
    size_t entry = (uintptr_t)value->as.object * 0x9E3779B1U / 4096 % RL_COUNT(r->texts);
    if (r->texts[entry].string != value->as.object) {
        rlua_raw_push(L, value);
        if (lua_rawlen(L, -1) > RLUA_MAX_STRING) {
            lua_pop(L, 1);
            return RL_TAG_FAILED;
        }
        r->texts[entry].copy = rlua_intern_string(r->ctx);
        r->texts[entry].string = value->as.object;
        lua_pop(L, 1);
    }
    out->u = r->texts[entry].copy;
    return RL_TAG_STRING;
}

/* Converts a Lua value to a cache entry's tag and values. */
static RL_INLINE rl_tag convert(reading *r, const rlua_raw_value *value, rl_word values[2]) {
    if (value->tag == RLUA_RAW_FLOAT) {
        values[0].f = value->as.number;
        return RL_TAG_FLOAT;
    }
    if (value->tag == RLUA_RAW_TABLE) {
        values[1].u = (uintptr_t)value->as.object;
        RL_PREFETCH(value->as.object);
        return RL_TAG_TABLE;
    }
    switch (value->tag & RLUA_TYPE_BITS) {
    case LUA_TNIL:
        return RL_TAG_NIL;
    case LUA_TBOOLEAN:
        return value->tag == RLUA_RAW_TRUE ? RL_TAG_TRUE : RL_TAG_FALSE;
    case LUA_TNUMBER:
        values[1].i = value->as.integer;
        values[0].f = (double)value->as.integer;
        return RL_TAG_INTEGER;
    case LUA_TSTRING:
        return convert_string(r, value, &values[1]);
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

static RL_NOINLINE rl_tag read_by_lua(reading *r, const rlua_raw_table *table, int64_t key,
                                      rl_word values[2]) {
    const rlua_run_context *ctx = r->ctx;
    lua_State *L = ctx->L;
    if (r->read->key_kind == RLUA_BY_STRING && key) {
        retain_key(ctx, rl_string_in((rl_word){.i = key}));
    }
    ctx->kernel->frame->cache_fills += SLOW_READ_WEIGHT;
    rlua_raw_push(L, &(rlua_raw_value){{table}, RLUA_RAW_TABLE});
    int index = lua_gettop(L);
    int type = read_table(ctx, index, r->read, key);
    bool is_weak = type == LUA_TTABLE && rlua_has_weak_values(ctx, index);
    rl_tag tag = type == FAILED || is_weak ? RL_TAG_FAILED
                                           : convert(r, rlua_raw_thread_of(L)->top - 1, values);
    lua_settop(L, index - 1);
    return tag;
}

static inline const rlua_raw_table *table_at(int64_t address) {
    return (const void *)(uintptr_t)address;
}

/* The value of a read, which may be in `spare`; NULL if only Lua can say. */
static RL_INLINE const rlua_raw_value *find(const rlua_raw_string *name, bool by_integer,
                                            const rlua_raw_table *table, int64_t key,
                                            rlua_raw_value *spare) {
    static const rlua_raw_value nil = {.tag = LUA_TNIL};
    const rlua_raw_value *found = NULL;
    if (name) {
        rlua_raw_node *node = rlua_raw_find(table, name);
        found = node ? rlua_raw_value_of(node) : &nil;
    } else if (by_integer && rlua_raw_has_element(table, key)) {
        found = rlua_raw_element(table, key, spare);
    }
    bool is_plain = RL_LIKELY(!table->metatable) ||
                    (found && !rlua_raw_is_nil(found) && found->tag != RLUA_RAW_TABLE);
    return is_plain ? found : NULL;
}

/* `name` and `by_integer` are constants at each call, so that each gets a tight loop. */
static RL_INLINE void fill_entries(reading *r, const rlua_raw_string *name, bool by_integer,
                                   const uint16_t *entries, uint32_t count) {
    rl_lookup_cache *cache = r->cache;
    const rl_lookup_cache *parent = r->parent;
    const rl_lookup *lookup = r->lookup;
    unsigned tags_seen = 0;
    for (const uint16_t *end = entries + count; entries != end; entries++) {
        size_t entry = *entries;
        const int64_t *keys = lookup->entries[entry].keys;
        int64_t key = parent || name ? r->constant : keys[0];
        const rlua_raw_table *table = parent || name ? table_at(parent->values[entry][1].i)
                                      : r->root      ? r->root
                                                     : table_at(keys[1]);
        rl_tag tag = RL_TAG_FAILED;
        if (RL_LIKELY(!parent || parent->tags[entry] == RL_TAG_TABLE)) {
            rlua_raw_value spare;
            const rlua_raw_value *found = find(name, by_integer, table, key, &spare);
            tag = RL_LIKELY(found) ? convert(r, found, cache->values[entry])
                                   : read_by_lua(r, table, key, cache->values[entry]);
        }
        cache->tags[entry] = (uint8_t)tag;
        tags_seen |= 1U << tag;
    }
    cache->tags_seen |= tags_seen;
}

static void fill_cache(reading *r, const uint16_t *entries, uint32_t count) {
    lua_State *L = r->ctx->L;
    rlua_raw_value constant = {0};
    if (r->read->key_kind == RLUA_BY_ANCHOR) {
        lua_rawgeti(L, r->ctx->anchors, r->read->key);
        rlua_raw_copy(&constant, --rlua_raw_thread_of(L)->top);
        r->constant = constant.as.integer;
    }
    bool is_direct = !rlua_has_accumulators(r->ctx, NULL);
    if (is_direct && r->parent && constant.tag == RLUA_RAW_SHORT_STRING && constant.as.object) {
        fill_entries(r, constant.as.object, false, entries, count);
    } else if (is_direct &&
               (r->read->key_kind == RLUA_BY_INTEGER || constant.tag == RLUA_RAW_INTEGER)) {
        fill_entries(r, NULL, true, entries, count);
    } else {
        fill_entries(r, NULL, false, entries, count);
    }
}

void rlua_resolve(void *context, uint32_t lookup, const uint16_t *entries, uint32_t count) {
    const rlua_run_context *ctx = context;
    const rlua_access_path *path = &ctx->kernel->access_paths[lookup];
    rl_lookup *filled = &ctx->kernel->program->externals.lookups[lookup];
    reading r = {
        ctx, filled,
        .root = path->is_nested ? NULL : lua_topointer(ctx->L, rlua_input_index(ctx, path->root))};
    for (uint32_t i = 0; i < path->read_count; i++) {
        r.read = &path->reads[i];
        r.cache = &filled->caches[i];
        r.parent = r.read->parent < 0 ? NULL : &filled->caches[r.read->parent];
        fill_cache(&r, entries, count);
    }
}
