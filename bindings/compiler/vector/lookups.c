/* Tables that are indexed by a row's value.
 *
 * A lookup asks the table for each key while the kernel runs, so it takes any size of table, but
 * finds only plain values. A small table can be spread instead: each of its keys is an input that
 * rows compare theirs with. That finds functions to inline, and fields to accumulate into. */
#include "bindings/compiler/vector/compiler.h"

enum { MAX_SPREADS = 8 };

/* Lookups. */

static rl_node_id tagged(rlua_compiler *c, int lookup, int cache, unsigned tags) {
    return rl_add_node(c->dag,
                       (rl_node){
                           .op = RL_OP_TAGGED,
                           .in = {c->pass->searches[lookup].probe},
                           .detail = rl_cache_detail((uint32_t)lookup, (uint32_t)cache, tags),
                       });
}

static rl_node_id gathered(rlua_compiler *c, int lookup, int cache, rl_ir_type ir_type) {
    uint32_t detail = rl_cache_detail((uint32_t)lookup, (uint32_t)cache, ir_type == RL_INTEGER);
    return rl_add_node(c->dag, (rl_node){.op = RL_OP_GATHER,
                                         .ir_type = (uint8_t)ir_type,
                                         .in = {c->pass->searches[lookup].probe},
                                         .detail = detail});
}

/* A column may hold anything. The cases that the function has no use for cost nothing. */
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
        {RLUA_IS_FOUND, .when = tagged(c, lookup, cache, 1U << RL_TAG_TABLE), .index = lookup,
         .part = cache},
        {RLUA_IS_OPAQUE, .when = tagged(c, lookup, cache, 1U << RL_TAG_OTHER), .index = lookup},
    };
    return (rlua_symbol){RL_COUNT(cases), rl_arena_copy(c->scratch, cases, sizeof cases), NULL};
}

/* The column that a hop leads to, or -1 after an exit. */
static int add_hop(rlua_compiler *c, rlua_route *route, rlua_hop hop) {
    for (uint32_t i = 0; i < route->hop_count; i++) {
        const rlua_hop *old = &route->hops[i];
        if (old->parent == hop.parent && old->by == hop.by && old->key == hop.key) {
            return (int)i;
        }
    }
    if (route->hop_count == RLUA_MAX_HOPS) {
        rlua_exit(c, "reads too many fields of a table that it has looked up");
        return -1;
    }
    *RL_ADD(c->scratch, route->hops, route->hop_count) = hop;
    return (int)route->hop_count - 1;
}

rlua_symbol rlua_follow_hop(rlua_compiler *c, int lookup, rlua_hop hop) {
    int cache = lookup < 0 ? -1 : add_hop(c, &c->pass->routes[lookup], hop);
    return cache < 0 ? rlua_nil() : cache_symbol(c, lookup, cache);
}

/* Gives `route` the hops that lead to a column of another. */
static int copy_hops(rlua_compiler *c, rlua_route *route, const rlua_route *from, int cache) {
    if (cache < 0) {
        return -1;
    }
    rlua_hop hop = from->hops[cache];
    hop.parent = copy_hops(c, route, from, hop.parent);
    return add_hop(c, route, hop);
}

/* One node can be a string in some rows and an integer in others, so keys match by kind as well. */
static int lookup_for(rlua_compiler *c, int root, const rlua_key keys[RL_LOOKUP_KEYS]) {
    rlua_pass *pass = c->pass;
    for (int i = 0; i < pass->lookup_count; i++) {
        const rlua_search *old = &pass->searches[i];
        if (pass->routes[i].root == root && memcmp(old->keys, keys, sizeof old->keys) == 0 &&
            rl_implies(c->dag, rlua_path(c), old->region)) {
            return i;
        }
    }
    if (pass->lookup_count == RLUA_MAX_LOOKUPS) {
        rlua_exit(c, "looks up too many tables by a row's value");
        return -1;
    }
    /* The key of a row that has exited may not even be an address. */
    rl_node_id rows = rl_and_not(c->dag, rlua_path(c), pass->exited);
    rl_node probe = {.op = RL_OP_PROBE,
                     .in = {keys[0].node, keys[1].node, rows},
                     .detail = (uint32_t)pass->lookup_count};
    pass->routes[pass->lookup_count] = (rlua_route){.root = root};
    pass->searches[pass->lookup_count] =
        (rlua_search){{keys[0], keys[1]}, rlua_path(c), rl_add_node(c->dag, probe)};
    return pass->lookup_count++;
}

static rlua_key key_of(rlua_compiler *c, const rlua_case *key) {
    if (key->kind == RLUA_IS_NUMBER) {
        return (rlua_key){rlua_need_integer(c, key->number, "indexes a table by a fraction"),
                          RLUA_BY_INTEGER};
    }
    return (rlua_key){key->node, key->kind == RLUA_IS_STRING ? RLUA_BY_STRING : RLUA_BY_ENTITY};
}

rlua_symbol rlua_look_up(rlua_compiler *c, const rlua_case *table, const rlua_case *key) {
    if (table->kind != RLUA_IS_FOUND) {
        rlua_key keys[RL_LOOKUP_KEYS] = {key_of(c, key)};
        return rlua_follow_hop(c, lookup_for(c, table->index, keys), (rlua_hop){-1, keys[0].by, 0});
    }
    const rlua_search *outer = &c->pass->searches[table->index];
    const rlua_route *route = &c->pass->routes[table->index];
    if (outer->keys[1].node) {
        rlua_exit(c, "indexes a table by more than two of a row's values");
        return rlua_nil();
    }
    rlua_key keys[RL_LOOKUP_KEYS] = {outer->keys[0], key_of(c, key)};
    int lookup = lookup_for(c, route->root, keys);
    int parent = lookup < 0 ? -1 : copy_hops(c, &c->pass->routes[lookup], route, table->part);
    return rlua_follow_hop(c, lookup, (rlua_hop){parent, keys[1].by, 1});
}

/* Spreading. */

static bool has_few_plain_keys(lua_State *L, int table) {
    int top = lua_gettop(L);
    int count = 0;
    bool plain = true;
    for (lua_pushnil(L); plain && lua_next(L, table); lua_pop(L, 1)) {
        plain = ++count <= RLUA_MAX_SPREAD && lua_isstring(L, -2);
    }
    lua_settop(L, top);
    return plain && count > 0;
}

void rlua_spread(rlua_compiler *c, int lookup) {
    int table = c->pass->routes[lookup].root;
    if (c->spreads < MAX_SPREADS && !rlua_input_of(c, table)->spread &&
        has_few_plain_keys(c->L, rlua_input_index(&c->ctx, table))) {
        c->ctx.kernel->inputs[table].spread = true;
        c->spreads++;
        c->pass->again = true;
    }
}

rlua_symbol rlua_use_spread(rlua_compiler *c, int table, rlua_symbol key, const rlua_symbol *value,
                            const char *reason) {
    rl_dag *dag = c->dag;
    rl_node_id path = rlua_path(c);
    rl_node_id rest = RL_ALWAYS;
    rlua_symbol result = rlua_nil();
    for (int at = rlua_add_input(c, RLUA_FROM_NEXT, table, 0); at >= 0;
         at = rlua_add_input(c, RLUA_FROM_NEXT, table, at)) {
        rlua_form form = rlua_input_of(c, at)->first.form;
        if (form == RLUA_FORM_NIL) {
            break;
        }
        rlua_exit_if(c, form == RLUA_FORM_UNLOADABLE ? RL_ALWAYS : RL_NEVER, reason);
        rl_node_id chosen = rl_and(dag, rest, rlua_equal(c, key, rlua_read_input(c, at)));
        int field = rlua_add_input(c, RLUA_FROM_FIELD, table, at);
        if (rlua_path(c) == RL_NEVER) {
            return result;
        }
        rest = rl_and_not(dag, rest, chosen);
        if (!value) {
            result = rlua_merge(c, chosen, rlua_read_input(c, field), result);
        } else if (rlua_follow(c, rl_and(dag, path, chosen))) {
            rlua_set_input(c, field, *value, reason);
        }
        rlua_follow(c, path);
    }
    rlua_case object = {.kind = RLUA_IS_UNIFORM, .index = table};
    rlua_exit_if(c, value || rlua_has_metamethod(c, &object, "__index") ? rest : RL_NEVER, reason);
    return result;
}
