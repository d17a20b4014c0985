/* Creating and releasing queries, and counting, listing and testing their matches. None of these
 * marks a query's changes as seen; only a loop does. */
#include "src/query/query.h"
#include "src/world/change.h"

/* What is wrong with a term, worded to follow its type's name; NULL if nothing is. */
static const char *term_error(const relics_term *term) {
    bool is_edge = term->type->role == RELICS_RELATIONSHIP;
    bool yields = term->op == RELICS_YIELD || term->op == RELICS_OPTIONAL;
    if ((unsigned)term->op > RELICS_NOT_INCOMING) {
        return "is in a term with no valid operation";
    }
    if (!is_edge && (term->other || rl_term_is_incoming(term))) {
        return "is not a relationship";
    }
    if (is_edge && yields && !term->other && !rl_type_is(term->type, RELICS_EXCLUSIVE)) {
        return "is not exclusive, so it has no one edge to yield: name a target, or use `with`";
    }
    if (term->op == RELICS_CHANGED && !rl_type_is(term->type, RELICS_MONITORED)) {
        return "is not monitored, so its changes are not recorded";
    }
    return NULL;
}

static relics_status bad_type(const relics_type *type, const char *problem) {
    return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT, "%s %s", type->name->text, problem);
}

static relics_status check_terms(const relics_world *world, const relics_query_desc *desc) {
    size_t yields = 0;
    for (size_t i = 0; i < desc->term_count && i < RELICS_MAX_TERMS; i++) {
        const relics_term *term = &desc->terms[i];
        RL_TRY(rl_check_type(world, term->type));
        const char *problem = term_error(term);
        if (problem) {
            return bad_type(term->type, problem);
        }
        if (term->via) {
            RL_TRY(rl_check_type(world, term->via));
            if (!rl_type_is(term->via, RELICS_EXCLUSIVE)) {
                return bad_type(term->via, "is not an exclusive relationship, which `via` needs");
            }
        }
        yields += term->op == RELICS_YIELD || term->op == RELICS_OPTIONAL;
    }
    if (desc->term_count > RELICS_MAX_TERMS || yields > RELICS_MAX_YIELDS) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT,
                           "a query has at most %d terms, of which %d yield a value",
                           RELICS_MAX_TERMS, RELICS_MAX_YIELDS);
    }
    return RELICS_OK;
}

/* Appends a key to a query's, which borrow their names from the types. */
static relics_status add_key(relics_query *query, relics_sort_key key) {
    const rl_field *field = NULL;
    if (query->key_count == RELICS_MAX_SORT_KEYS) {
        return relics_fail(query->world->registry, RELICS_ERR_LIMIT,
                           "a query has at most %d sort keys", RELICS_MAX_SORT_KEYS);
    }
    if (key.type || key.field) {
        RL_TRY(rl_check_type(query->world, key.type));
        RL_TRY(rl_sort_field(key.type, key.field, &field));
    }
    query->keys[query->key_count++] =
        (rl_sort_key){key.type, field ? field->name : NULL, key.descending};
    return RELICS_OK;
}

static relics_status set_order(relics_query *query, const relics_query_desc *desc) {
    if (desc->parents_first) {
        RL_TRY(rl_check_type(query->world, desc->parents_first));
        if (desc->parents_first->role != RELICS_RELATIONSHIP) {
            return bad_type(desc->parents_first, "is not a relationship");
        }
    }
    query->parents_first = desc->parents_first;
    if (desc->sort_type) {
        RL_TRY(
            add_key(query, (relics_sort_key){desc->sort_type, desc->sort_field, desc->descending}));
    }
    for (size_t i = 0; i < desc->then_by_count; i++) {
        RL_TRY(add_key(query, desc->then_by[i]));
    }
    return RELICS_OK;
}

relics_status relics_query_create(relics_world *world, const relics_query_desc *desc,
                                  relics_query **out) {
    relics_query initial = {
        .world = world, .refs = 1, .filter = desc->filter, .filter_context = desc->filter_context};
    uint32_t prefab = 0;
    RL_TRY(rl_world_ready(world));
    RL_TRY(check_terms(world, desc));
    RL_TRY(set_order(&initial, desc));
    if (desc->prefab) {
        RL_TRY(rl_prefab_id(world, desc->prefab, &prefab));
    }
    rl_plan *plan = NULL;
    world->heap.limit_bypasses++; /* A full world must still be able to find what to despawn. */
    relics_status status = rl_plan_get(world, desc->terms, (uint32_t)desc->term_count, prefab,
                                       desc->include_disabled, &plan);
    relics_query *query = plan ? rl_alloc(&world->heap, sizeof *query) : NULL;
    world->heap.limit_bypasses--;
    if (!query) {
        rl_plan_release(world, plan);
        return status == RELICS_OK ? rl_no_memory(world->registry) : status;
    }
    *query = initial;
    query->plan = plan;
    query->older = world->queries;
    if (query->older) {
        query->older->newer = query;
    }
    world->queries = query;
    for (uint32_t i = 0; i < query->key_count; i++) {
        relics_string_retain(query->keys[i].field);
    }
    relics_world_retain(world);
    *out = query;
    return RELICS_OK;
}

void relics_query_retain(relics_query *query) {
    query->refs++;
}

void relics_query_release(relics_query *query) {
    if (!query || --query->refs) {
        return;
    }
    relics_world *world = query->world;
    *(query->newer ? &query->newer->older : &world->queries) = query->older;
    if (query->older) {
        query->older->newer = query->newer;
    }
    rl_plan_release(world, query->plan);
    for (uint32_t i = 0; i < query->key_count; i++) {
        relics_string_release(world->registry, query->keys[i].field);
    }
    rl_order_free(world, &query->order);
    RL_VEC_FREE(&world->heap, query->unreached);
    rl_seen_free(world, &query->seen);
    rl_free(&world->heap, query, sizeof *query);
    relics_world_release(world);
}

relics_world *relics_query_world(const relics_query *query) {
    return query->world;
}

relics_status rl_query_collect(relics_query *query, bool current, rl_entities *out) {
    uint32_t first = out->count;
    RL_TRY(rl_query_collect_unfiltered(query, out));
    if (!query->filter && !(current && query->world->stage.waiting)) {
        return RELICS_OK;
    }
    uint32_t end = out->count;
    out->count = first;
    for (uint32_t i = first; i < end; i++) {
        relics_entity entity = out->items[i];
        bool passes = !current || rl_still_matches(query->world, query->plan, entity);
        if (passes && query->filter) {
            RL_TRY(rl_query_filter(query, entity, &passes));
        }
        if (passes) {
            RL_APPEND(*out, entity);
        }
    }
    return RELICS_OK;
}

relics_status relics_query_count(relics_query *query, size_t *out) {
    relics_world *world = query->world;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_plan_refresh(world, query->plan));
    /* A count needs no order, so it works on a shallow copy of the query that has none. */
    relics_query unsorted = *query;
    unsorted.parents_first = NULL;
    unsorted.key_count = 0;
    if (!query->filter && rl_query_by_tables(&unsorted)) {
        rl_loop loop;
        RL_TRY(rl_loop_begin(&loop, &unsorted, false));
        for (*out = 0; rl_loop_next(&loop);) {
            *out += loop.count;
        }
        return RELICS_OK;
    }
    rl_entities list = {0};
    rl_lock(world);
    relics_status status = rl_query_collect(&unsorted, false, &list);
    *out = list.count;
    RL_VEC_FREE(&world->heap, list);
    return rl_unlock_and_flush(world, status);
}

bool relics_query_has_filter(const relics_query *query) {
    return query->filter != NULL;
}

relics_status relics_query_contains(relics_query *query, relics_entity entity, bool *out) {
    relics_world *world = query->world;
    RL_TRY(rl_world_ready(world));
    *out = rl_entity_matches(world, query->plan, entity) && rl_entity_changed(query, entity);
    if (!*out || !query->filter) {
        return RELICS_OK;
    }
    rl_lock(world);
    return rl_unlock_and_flush(world, rl_query_filter(query, entity, out));
}
