/* Plans: sharing one among equal queries (hash-consing), and keeping its cache of tables up to
 * date.
 *
 * A table gets the next activation number each time it becomes non-empty, and a cache is sorted by
 * that number. So a plan catches up by dropping the entries whose number has changed, and appending
 * the matching tables that are newer than any it has considered. */
#include "src/query/query.h"

#include <stdlib.h>

static size_t plan_size(uint32_t terms) {
    return sizeof(rl_plan) + terms * sizeof(relics_term);
}

static uint64_t hash_terms(const relics_term *terms, uint32_t count, uint32_t prefab) {
    uint64_t hash = prefab;
    for (uint32_t i = 0; i < count; i++) {
        const relics_term *term = &terms[i];
        hash = rl_mix(hash + ((uint64_t)term->type->id << 8 | (uint64_t)term->op)) + term->other;
    }
    return hash;
}

static bool same_terms(const relics_term *a, const relics_term *b, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (a[i].type != b[i].type || a[i].op != b[i].op || a[i].other != b[i].other ||
            a[i].via != b[i].via || a[i].group != b[i].group || a[i].writes != b[i].writes) {
            return false;
        }
    }
    return true;
}

/* Whether every match has an edge to, or from, the term's `other`. */
static bool requires_edge_with_other(const relics_term *term) {
    return term->other && !term->via &&
           (term->op == RELICS_YIELD || term->op == RELICS_WITH || term->op == RELICS_INCOMING);
}

/* Works out what depends on the types' flags, which a migration can change, and empties the
 * cache. */
static void analyse(const relics_world *world, rl_plan *plan) {
    plan->schema_version = world->registry->schema_version;
    plan->tables.count = plan->columns.count = 0;
    plan->activations = 0;
    plan->table_moves = world->table_moves - 1; /* Forces a refresh. */
    plan->driving_term = plan->rare_term = NULL;
    plan->needs_edges = plan->yields_by_row = false;
    plan->rare_at = 0;
    plan->history.version++;
    plan->history.structure = 0;
    plan->yield_count = 0;
    plan->changed_in_rows = true;
    for (uint32_t i = 0; i < plan->term_count; i++) {
        const relics_term *term = &plan->terms[i];
        if (term->op == RELICS_YIELD || term->op == RELICS_OPTIONAL) {
            plan->written |= (uint32_t)term->writes << plan->yield_count;
            plan->yield_types[plan->yield_count] = term->type;
            plan->yields[plan->yield_count++] = (uint16_t)i;
            plan->yields_by_row |=
                !rl_term_in_signature(term) || rl_type_is(term->type, RELICS_SHARED);
        }
        plan->needs_edges |= rl_term_needs_edge(term);
        plan->relational |= term->via || term->type->role == RELICS_RELATIONSHIP;
        if (term->op == RELICS_CHANGED) {
            plan->has_changed = true;
            plan->changed_via |= term->via != NULL;
            plan->changed_own |= !term->via;
            plan->changed_in_rows &= rl_term_has_stamps(term) && !term->via;
        }
        if (!plan->driving_term && requires_edge_with_other(term) &&
            (term->op == RELICS_INCOMING || rl_type_is(term->type, RELICS_SPARSE))) {
            plan->driving_term = term;
        }
    }
}

relics_status rl_plan_get(relics_world *world, const relics_term *terms, uint32_t count,
                          uint32_t prefab, bool include_disabled, rl_plan **out) {
    bool skips_disabled = !include_disabled;
    for (uint32_t i = 0; i < count; i++) {
        skips_disabled &= !rl_is_disabling_tag(terms[i].type);
    }
    uint64_t hash = hash_terms(terms, count, prefab);
    rl_plan *first = rl_map_get_pointer(&world->plans, hash);
    rl_plan *plan = first;
    while (plan && (plan->prefab != prefab || plan->skips_disabled != skips_disabled ||
                    plan->term_count != count || !same_terms(plan->terms, terms, count))) {
        plan = plan->same_hash;
    }
    if (!plan) {
        bool ok = rl_map_reserve(&world->heap, &world->plans, 1);
        plan = ok ? rl_alloc_zeroed(&world->heap, plan_size(count)) : NULL;
        if (!plan) {
            return rl_no_memory(world->registry);
        }
        plan->hash = hash;
        plan->same_hash = first;
        plan->prefab = prefab;
        plan->skips_disabled = skips_disabled;
        plan->term_count = count;
        for (uint32_t i = 0; i < count; i++) {
            plan->terms[i] = terms[i];
        }
        analyse(world, plan);
        rl_map_set(&world->plans, hash, (uintptr_t)plan);
    }
    plan->refs++;
    *out = plan;
    return RELICS_OK;
}

void rl_plan_release(relics_world *world, rl_plan *plan) {
    if (!plan || --plan->refs) {
        return;
    }
    rl_plan *previous = rl_map_get_pointer(&world->plans, plan->hash);
    if (previous == plan) {
        rl_map_set(&world->plans, plan->hash, (uintptr_t)plan->same_hash);
    } else {
        while (previous->same_hash != plan) {
            previous = previous->same_hash;
        }
        previous->same_hash = plan->same_hash;
    }
    rl_plan_release(world, plan->history.targets);
    RL_VEC_FREE(&world->heap, plan->tables);
    RL_VEC_FREE(&world->heap, plan->columns);
    rl_free(&world->heap, plan, plan_size(plan->term_count));
}

void rl_plans_mark_dead_targets(relics_world *world, const rl_store *store) {
    for (uint32_t i = 0; i < world->plans.capacity; i++) {
        for (rl_plan *plan = rl_map_pointer(&world->plans.entries[i]); plan;
             plan = plan->same_hash) {
            for (relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
                if (term->other && rl_id_is_future(store, term->other)) {
                    term->other |= RL_DEAD_TARGET;
                }
            }
        }
    }
}

/* Drops the tables that have been emptied, even if refilled, or freed since they were cached. */
static void drop_emptied(const rl_store *store, rl_plan *plan) {
    size_t width = plan->yield_count;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        rl_matched_table cached = plan->tables.items[i];
        const rl_table *table =
            cached.index < store->tables.count ? store->tables.items[cached.index] : NULL;
        if (!table || table->activation != cached.activation) {
            continue;
        }
        if (kept != i && width) {
            memcpy(plan->columns.items + kept * width, plan->columns.items + i * width,
                   width * sizeof(int32_t));
        }
        plan->tables.items[kept++] = cached;
    }
    plan->history.version += kept != plan->tables.count;
    plan->tables.count = kept;
    plan->columns.count = kept * plan->yield_count;
}

/* Caches a table if it can match; false if there is no memory. Tables must be considered in the
 * order of their activation. */
static bool consider_table(relics_world *world, rl_plan *plan, rl_table *table) {
    rl_match_result result = rl_table_matches(plan, table);
    if (result != RL_NO) {
        /* The spare entry keeps the array from being NULL for a plan that yields nothing. */
        if (!RL_RESERVE(&world->heap, plan->tables, 1) ||
            !RL_RESERVE(&world->heap, plan->columns, plan->yield_count + 1)) {
            return false;
        }
        RL_APPEND(plan->tables,
                  (rl_matched_table){table, table->activation, table->index, result == RL_SOME});
        rl_table_yield_columns(plan, table, plan->columns.items + plan->columns.count);
        plan->columns.count += plan->yield_count;
        plan->history.version++;
    }
    plan->activations = table->activation;
    return true;
}

static int by_activation(const void *left, const void *right) {
    uint64_t a = (*(rl_table *const *)left)->activation;
    uint64_t b = (*(rl_table *const *)right)->activation;
    return (a > b) - (a < b);
}

/* A short cut for filling a new plan whose term names a target. A dense relationship has a table
 * for each target, so considering every table would make each such query slow. This considers only
 * the tables of the target's sources. It gives up, changing nothing, if there are more sources than
 * a quarter of the active tables. False if there is no memory. */
static bool consider_source_tables(relics_world *world, rl_plan *plan, const relics_term *term) {
    const rl_store *store = &world->store;
    RL_VEC(rl_table *) tables = {0};
    bool ok = true;
    uint32_t at = rl_edge_first(&store->graph, relics_slot_of(term->other), term->type, RELICS_IN);
    for (; ok && at && tables.count < store->active.count / 4;
         at = store->graph.edges.items[at].next[RELICS_IN]) {
        uint32_t source = store->graph.edges.items[at].ends[RELICS_OUT];
        rl_table *table = rl_table_of(store, &store->records.items[source]);
        ok = !table || RL_PUSH(&world->heap, tables, table);
    }
    if (ok && !at) {
        if (tables.count) {
            qsort((void *)tables.items, tables.count, sizeof(void *), by_activation);
        }
        for (uint32_t i = 0; ok && i < tables.count; i++) {
            rl_table *table = tables.items[i];
            ok = table->activation == plan->activations || consider_table(world, plan, table);
        }
        plan->activations = ok ? world->activations : plan->activations;
    }
    RL_VEC_FREE(&world->heap, tables);
    return ok;
}

/* Brings the cache up to date; false if there is no memory. */
static bool catch_up(relics_world *world, rl_plan *plan) {
    drop_emptied(&world->store, plan);
    for (uint32_t i = 0; !plan->activations && i < plan->term_count; i++) {
        if (requires_edge_with_other(&plan->terms[i]) &&
            !consider_source_tables(world, plan, &plan->terms[i])) {
            return false;
        }
    }
    /* The active list is in order of activation, so the tables not yet considered are its tail. */
    rl_table *unseen = NULL;
    for (rl_table *table = world->store.active.last; table && table->activation > plan->activations;
         table = table->previous) {
        unseen = table;
    }
    while (unseen && consider_table(world, plan, unseen)) {
        unseen = unseen->next;
    }
    return !unseen;
}

static RL_NOINLINE relics_status refresh(relics_world *world, rl_plan *plan) {
    if (plan->schema_version != world->registry->schema_version) {
        analyse(world, plan);
    }
    if (plan->driving_term) {
        return RELICS_OK;
    }
    world->heap.limit_bypasses++; /* A full world must still be able to find what to despawn. */
    bool ok = plan->table_moves == world->table_moves || catch_up(world, plan);
    if (ok && plan->needs_edges && plan->rare_at != world->structure + 1) {
        rl_plan_choose_rare_term(world, plan);
        plan->rare_at = world->structure + 1;
    }
    world->heap.limit_bypasses--;
    if (!ok) {
        return rl_no_memory(world->registry);
    }
    plan->table_moves = world->table_moves;
    return RELICS_OK;
}

relics_status rl_plan_refresh(relics_world *world, rl_plan *plan) {
    bool current = plan->schema_version == world->registry->schema_version &&
                   plan->table_moves == world->table_moves && !plan->needs_edges;
    return current ? RELICS_OK : refresh(world, plan);
}
