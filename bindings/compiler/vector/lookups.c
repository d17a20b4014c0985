/* Lua tables that are indexed by a key that differs from row to row.
 *
 * A lookup reads the table for each key while the kernel runs, and caches what it finds. It takes a
 * table of any size, but cannot call or assign what is in it. A small table can be enumerated
 * instead: each of its keys is an input that rows compare their own key with. Its values are then
 * inputs too, so functions among them can be inlined, and numbers can be accumulators. */
#include "bindings/compiler/vector/compiler.h"

enum { MAX_ENUMERATED_TABLES = 8 };

/* Lookups. */

/* The rows whose value in a lookup cache has one of the bit set `tags`. */
static rl_node_id tagged(rlua_compiler *c, int lookup, int cache, unsigned tags) {
    return rl_add_node(c->dag,
                       (rl_node){
                           .op = RL_OP_TAGGED,
                           .in = {c->pass->lookup_states[lookup].probe},
                           .detail = rl_cache_detail((uint32_t)lookup, (uint32_t)cache, tags),
                       });
}

static rl_node_id gathered(rlua_compiler *c, int lookup, int cache, rl_ir_type ir_type) {
    uint32_t detail = rl_cache_detail((uint32_t)lookup, (uint32_t)cache, ir_type == RL_INTEGER);
    return rl_add_node(c->dag, (rl_node){.op = RL_OP_GATHER,
                                         .ir_type = (uint8_t)ir_type,
                                         .in = {c->pass->lookup_states[lookup].probe},
                                         .detail = detail});
}

/* A lookup cache may hold any type of value. The nodes of cases that are never used are not
 * lowered, so they cost nothing. */
static rlua_symbol cache_symbol(rlua_compiler *c, int lookup, int cache) {
    rlua_exit_if(c, tagged(c, lookup, cache, 1U << RL_TAG_FAILED),
                 "looks up a value that takes a metamethod, or that the function also changes");
    rl_node_id integer = gathered(c, lookup, cache, RL_INTEGER);
    rlua_number number = {tagged(c, lookup, cache, 1U << RL_TAG_INTEGER), integer,
                          gathered(c, lookup, cache, RL_FLOAT)};
    const rlua_case cases[] = {
        {RLUA_IS_NIL, .when = tagged(c, lookup, cache, 1U << RL_TAG_NIL)},
        {RLUA_IS_BOOLEAN, .when = tagged(c, lookup, cache, 1U << RL_TAG_FALSE | 1U << RL_TAG_TRUE),
         .node = tagged(c, lookup, cache, 1U << RL_TAG_TRUE)},
        {RLUA_IS_NUMBER,
         .when = tagged(c, lookup, cache, 1U << RL_TAG_INTEGER | 1U << RL_TAG_FLOAT),
         .number = number},
        {RLUA_IS_STRING, .when = tagged(c, lookup, cache, 1U << RL_TAG_STRING), .node = integer},
        {RLUA_IS_FOUND_TABLE, .when = tagged(c, lookup, cache, 1U << RL_TAG_TABLE), .node = integer,
         .index = lookup, .table_read = cache},
        {RLUA_IS_OPAQUE, .when = tagged(c, lookup, cache, 1U << RL_TAG_OTHER), .index = lookup},
    };
    return (rlua_symbol){RL_COUNT(cases), rl_arena_copy(c->scratch, cases, sizeof cases), NULL};
}

/* Finds or adds a table read. Returns its index, which is also that of its cache, or -1 after an
 * exit. */
static int add_table_read(rlua_compiler *c, rlua_access_path *access_path, rlua_table_read read) {
    for (uint32_t i = 0; i < access_path->read_count; i++) {
        const rlua_table_read *old = &access_path->reads[i];
        if (old->parent == read.parent && old->key_kind == read.key_kind && old->key == read.key) {
            return (int)i;
        }
    }
    if (access_path->read_count == RLUA_MAX_TABLE_READS) {
        rlua_exit(c, "reads too many fields of a table that it has looked up");
        return -1;
    }
    c->work += sizeof(rl_lookup_cache) / 2; /* The kernel gets a cache for each read. */
    *RL_ADD(c->scratch, access_path->reads, access_path->read_count) = read;
    return (int)access_path->read_count - 1;
}

rlua_symbol rlua_lookup_read(rlua_compiler *c, int lookup, rlua_table_read read) {
    c->pass->accesses += rlua_path(c) == c->pass->common_path;
    int cache = lookup < 0 ? -1 : add_table_read(c, &c->pass->access_paths[lookup], read);
    return cache < 0 ? rlua_nil() : cache_symbol(c, lookup, cache);
}

/* Finds or adds a lookup; returns -1 after an exit. One node can be a string in some rows and an
 * integer in others, so keys must match in kind as well. */
static int lookup_for(rlua_compiler *c, int root, rl_node_id table, rlua_key key) {
    rlua_pass *pass = c->pass;
    for (int i = 0; i < pass->lookup_count; i++) {
        const rlua_lookup_state *old = &pass->lookup_states[i];
        if (pass->access_paths[i].root == root && old->table == table &&
            old->key.node == key.node && old->key.key_kind == key.key_kind &&
            rl_implies(c->dag, rlua_path(c), old->region)) {
            return i;
        }
    }
    if (pass->lookup_count == RLUA_MAX_LOOKUPS) {
        rlua_exit(c, "looks up too many tables by a row's value");
        return -1;
    }
    /* Rows that have exited are left out: a string or table of theirs may not be a valid address.
     */
    rl_node_id rows = rl_and_not(c->dag, rlua_path(c), pass->exited);
    rl_node probe = {
        .op = RL_OP_PROBE, .in = {key.node, table, rows}, .detail = (uint32_t)pass->lookup_count};
    pass->access_paths[pass->lookup_count] =
        (rlua_access_path){.root = root, .is_nested = table != RL_NONE};
    pass->lookup_states[pass->lookup_count] =
        (rlua_lookup_state){key, table, rlua_path(c), rl_add_node(c->dag, probe)};
    return pass->lookup_count++;
}

static rlua_key key_of(rlua_compiler *c, const rlua_case *key) {
    if (key->kind == RLUA_IS_NUMBER) {
        return (rlua_key){rlua_need_integer(c, key->number, "indexes a table by a fraction"),
                          RLUA_BY_INTEGER};
    }
    return (rlua_key){key->node, key->kind == RLUA_IS_STRING ? RLUA_BY_STRING : RLUA_BY_ENTITY};
}

static rlua_symbol look_up(rlua_compiler *c, const rlua_case *table, rlua_key key) {
    bool is_found = table->kind == RLUA_IS_FOUND_TABLE;
    int root = is_found ? c->pass->access_paths[table->index].root : table->index;
    int lookup = lookup_for(c, root, is_found ? table->node : RL_NONE, key);
    return rlua_lookup_read(c, lookup, (rlua_table_read){-1, key.key_kind, 0});
}

rlua_symbol rlua_look_up(rlua_compiler *c, const rlua_case *table, const rlua_case *key) {
    return look_up(c, table, key_of(c, key));
}

/* It has a lookup of its own, so that only the rows of its path pay for it. */
rlua_symbol rlua_found_length(rlua_compiler *c, const rlua_case *table) {
    return look_up(c, table, (rlua_key){rl_integer(c->dag, 0), RLUA_BY_LENGTH});
}

rlua_symbol rlua_held_value(rlua_compiler *c, rl_node_id cell) {
    rlua_exit_if(c, rl_binary(c->dag, RL_OP_ILT, rl_integer(c->dag, RL_ANY_INDEX), cell),
                 "reads an `any` field that still has its default");
    rlua_case held = {RLUA_IS_OBJECT_INPUT, .index = rlua_add_input(c, RLUA_FROM_HELD, 0, 0)};
    return held.index < 0 ? rlua_nil() : look_up(c, &held, (rlua_key){cell, RLUA_BY_INTEGER});
}

/* Enumerated tables. */

/* Whether the table is small, is not empty, and has only strings and numbers as keys. */
static bool can_enumerate(lua_State *L, int table) {
    int top = lua_gettop(L);
    int count = 0;
    bool suitable = true;
    for (lua_pushnil(L); suitable && lua_next(L, table); lua_pop(L, 1)) {
        suitable = ++count <= RLUA_MAX_ENUMERATED_KEYS && lua_isstring(L, -2);
    }
    lua_settop(L, top);
    return suitable && count > 0;
}

void rlua_enumerate_table(rlua_compiler *c, int lookup) {
    int table = c->pass->access_paths[lookup].root;
    if (c->enumerated_count < MAX_ENUMERATED_TABLES && !rlua_input_of(c, table)->enumerated &&
        rlua_input_of(c, table)->origin != RLUA_FROM_HELD &&
        can_enumerate(c->L, rlua_input_index(&c->ctx, table))) {
        c->ctx.kernel->inputs[table].enumerated = true;
        c->enumerated_count++;
        c->pass->needs_another = true;
    }
}

rlua_symbol rlua_use_enumerated(rlua_compiler *c, int table, rlua_symbol key,
                                const rlua_symbol *value, const char *reason) {
    rl_dag *dag = c->dag;
    rl_node_id path = rlua_path(c);
    rl_node_id unmatched = RL_ALWAYS;
    rlua_symbol result = rlua_nil();
    for (int at = rlua_add_input(c, RLUA_FROM_NEXT, table, 0); at >= 0;
         at = rlua_add_input(c, RLUA_FROM_NEXT, table, at)) {
        rlua_input_kind input_kind = rlua_input_of(c, at)->expected.kind;
        if (input_kind == RLUA_INPUT_NIL) {
            break;
        }
        rlua_exit_if(c, input_kind == RLUA_INPUT_UNLOADABLE ? RL_ALWAYS : RL_NEVER, reason);
        rl_node_id chosen = rl_and(dag, unmatched, rlua_equal(c, key, rlua_read_input(c, at)));
        int field = rlua_add_input(c, RLUA_FROM_FIELD, table, at);
        if (rlua_path(c) == RL_NEVER) {
            return result;
        }
        unmatched = rl_and_not(dag, unmatched, chosen);
        if (!value) {
            result = rlua_merge(c, chosen, rlua_read_input(c, field), result);
        } else if (rlua_set_path(c, rl_and(dag, path, chosen))) {
            rlua_set_input(c, field, *value, reason);
        }
        rlua_set_path(c, path);
    }
    rlua_case object = {.kind = RLUA_IS_OBJECT_INPUT, .index = table};
    rlua_exit_if(c, value || rlua_has_metamethod(c, &object, "__index") ? unmatched : RL_NEVER,
                 reason);
    return result;
}
