/* Tells whether a query's matches may have changed, without listing them, so that what is derived
 * from them outlasts the structural changes that do not concern them.
 *
 * The matches depend on the rows of the plan's tables, on the edges of the relationships that the
 * signatures do not decide, and on which entities have the components of `via` terms. Each of those
 * has a counter that only rises, so their sum stays the same only while all of them do. */
#include "src/query/query.h"

/* Adds a relationship's counters to the sums; false if there is no memory. */
static bool add_relation(relics_world *world, const relics_type *type, rl_plan_history *sums) {
    const rl_relation *relation = rl_relation_of(world, type);
    if (relation) {
        sums->changes += relation->changes;
        sums->since += relation->since;
    }
    return relation != NULL;
}

/* Whether the term can change an entity's match while the entity stays in its row. */
static bool looks_beyond_row(const relics_term *term) {
    return term->op != RELICS_OPTIONAL && !rl_term_in_signature(term);
}

/* Makes the plan that matches whatever has the component of a `via` term, if there is such a term.
 * False if there is no memory. */
static RL_NOINLINE bool plan_targets(relics_world *world, rl_plan *plan) {
    relics_term terms[RELICS_MAX_TERMS];
    uint32_t count = 0;
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        if (looks_beyond_row(term) && term->type->role != RELICS_RELATIONSHIP) {
            terms[count++] = (relics_term){.type = term->type, .op = RELICS_ONE_OF};
        }
    }
    return !count || rl_plan_get(world, terms, count, 0, true, &plan->history.targets) == RELICS_OK;
}

/* Sums the counters of an up-to-date plan; false if they cannot tell. */
static bool sum_counters(relics_world *world, rl_plan *plan, rl_plan_history *sums) {
    if (plan->driving_term) {
        return false; /* It caches no tables, and its matches are cheap to list. */
    }
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        const rl_table *table = plan->tables.items[i].table;
        /* A row that starts dying adds one, and one more when it leaves. */
        sums->changes += table->count + table->dying + 3 * table->departures;
    }
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        if (!looks_beyond_row(term)) {
            continue;
        }
        if ((term->via && !add_relation(world, term->via, sums)) ||
            !(term->type->role == RELICS_RELATIONSHIP
                  ? add_relation(world, term->type, sums)
                  : plan->history.targets || plan_targets(world, plan))) {
            return false;
        }
    }
    sums->changes += plan->history.targets ? rl_plan_version(world, plan->history.targets) : 0;
    return true;
}

uint64_t rl_plan_version(relics_world *world, rl_plan *plan) {
    rl_plan_history *history = &plan->history;
    if (rl_plan_refresh(world, plan) != RELICS_OK) {
        return ++history->version;
    }
    if (history->structure != world->structure + 1) {
        rl_plan_history sums = {0};
        world->heap.limit_bypasses++;
        bool known = sum_counters(world, plan, &sums);
        world->heap.limit_bypasses--;
        history->version +=
            !known || sums.changes != history->changes || sums.since != history->since;
        history->structure = world->structure + 1;
        history->changes = known ? sums.changes : UINT64_MAX;
        history->since = sums.since;
    }
    return history->version;
}

uint64_t rl_hierarchy_version(relics_query *query) {
    if (!query->parents_first) {
        return 0;
    }
    const rl_relation *now = rl_relation_of(query->world, query->parents_first);
    query->hierarchy_version +=
        !now || now->since != query->hierarchy_since || now->changes != query->hierarchy_changes;
    query->hierarchy_since = now ? now->since : 0;
    query->hierarchy_changes = now ? now->changes : 0;
    return query->hierarchy_version;
}

uint64_t rl_query_version(relics_query *query) {
    if (query->key_count || query->filter || query->plan->has_changed) {
        return 0;
    }
    return rl_plan_version(query->world, query->plan) + rl_hierarchy_version(query);
}
