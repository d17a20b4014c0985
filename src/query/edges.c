/* Finding a plan's matches from edges, where testing every row of its tables would cost more.
 *
 * A driving term names one entity, whose edges give the matches in the order of linking. A rare
 * term is met through a relationship that has few edges. Their ends are sorted into the order of
 * the tables, so a plan can take or leave this way at any time. */
#include "src/query/query.h"

enum {
    ROWS_PER_EDGE = 16, /* Starting from an edge costs about as much as passing over these rows. */
    FEW_ROWS = 128      /* A plan with fewer always goes through its tables. */
};

bool rl_term_needs_edge(const relics_term *term) {
    return term->op != RELICS_OPTIONAL && !rl_term_is_negated(term) && !rl_term_in_signature(term);
}

/* Goes through the terms of which a match needs one: `first`, and the rest of its group. */
#define EACH_ALTERNATIVE(term, plan, first)                                                        \
    for (const relics_term *term = (first); (term) < (plan)->terms + (plan)->term_count; (term)++) \
        if ((term) == (first) || same_group(term, first))

static bool same_group(const relics_term *a, const relics_term *b) {
    return a->op == RELICS_ONE_OF && b->op == RELICS_ONE_OF && a->group == b->group;
}

static const rl_relation *relation_for(relics_world *world, const relics_term *term) {
    return rl_relation_of(world, term->via ? term->via : term->type);
}

/* How many edges lead to all the entities that meet a term or its group. UINT64_MAX if edges do not
 * lead to all of them, or the term is not the first of its group. */
static uint64_t edges_for(relics_world *world, const rl_plan *plan, const relics_term *first) {
    for (const relics_term *term = plan->terms; term < first; term++) {
        if (same_group(term, first)) {
            return UINT64_MAX;
        }
    }
    uint64_t count = 0;
    EACH_ALTERNATIVE(term, plan, first) {
        const rl_relation *relation = rl_term_needs_edge(term) ? relation_for(world, term) : NULL;
        if (!relation) {
            return UINT64_MAX;
        }
        count += relation->count;
    }
    return count;
}

static bool has_rows(const rl_plan *plan, uint64_t wanted) {
    uint64_t rows = 0;
    for (uint32_t i = 0; i < plan->tables.count && rows < wanted; i++) {
        rows += plan->tables.items[i].table->count;
    }
    return rows >= wanted;
}

void rl_plan_choose_rare_term(relics_world *world, rl_plan *plan) {
    plan->rare_term = NULL;
    if (!has_rows(plan, FEW_ROWS)) {
        return;
    }
    const relics_term *rarest = NULL;
    uint64_t fewest = UINT64_MAX;
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        uint64_t count = rl_term_needs_edge(term) ? edges_for(world, plan, term) : UINT64_MAX;
        if (count < fewest) {
            fewest = count;
            rarest = term;
        }
    }
    if (rarest && has_rows(plan, fewest * ROWS_PER_EDGE)) {
        plan->rare_term = rarest;
        plan->rare_edges = (uint32_t)fewest;
    }
}

static bool append_if_match(relics_world *world, const rl_plan *plan, uint32_t slot,
                            rl_entities *out) {
    relics_entity entity = rl_entity_at(&world->store, slot);
    return !rl_entity_matches(world, plan, entity) || RL_PUSH(&world->heap, *out, entity);
}

static bool follow_driving_term(relics_world *world, const rl_plan *plan, rl_entities *out) {
    const rl_graph *graph = &world->store.graph;
    const relics_term *term = plan->driving_term;
    relics_direction side = term->op == RELICS_INCOMING ? RELICS_OUT : RELICS_IN;
    bool ok = true;
    for (uint32_t at = rl_edge_first(graph, relics_slot_of(term->other), term->type, side);
         ok && at; at = graph->edges.items[at].next[side]) {
        ok = append_if_match(world, plan, graph->edges.items[at].ends[side == RELICS_OUT], out);
    }
    return ok;
}

/* Appends each match that has an edge of the term's kind, once and in any order. */
static bool append_ends(relics_world *world, const rl_plan *plan, const relics_term *term,
                        rl_entities *out) {
    const rl_relation *relation = relation_for(world, term);
    const rl_edge *edges = world->store.graph.edges.items;
    relics_direction side = term->op == RELICS_INCOMING && !term->via ? RELICS_IN : RELICS_OUT;
    bool ok = relation != NULL;
    for (uint32_t at = ok ? relation->first : 0; ok && at; at = edges[at].older) {
        ok = edges[at].previous[side] || append_if_match(world, plan, edges[at].ends[side], out);
    }
    return ok;
}

static bool follow_rare_term(relics_world *world, const rl_plan *plan, rl_entities *out) {
    uint32_t first = out->count;
    EACH_ALTERNATIVE(term, plan, plan->rare_term) {
        if (!append_ends(world, plan, term, out)) {
            return false;
        }
    }
    return rl_sort_distinct(world, out, first); /* An entity may meet several terms of a group. */
}

bool rl_plan_follow_edges(relics_world *world, const rl_plan *plan, rl_entities *out) {
    return (plan->driving_term ? follow_driving_term : follow_rare_term)(world, plan, out);
}
