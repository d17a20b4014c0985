/* What it means for a table or an entity to match a plan. One evaluator, match_terms(), combines
 * the terms for both, in three-valued logic: a table answers RL_SOME for a term that its signature
 * cannot decide. */
#include "src/query/query.h"

/* Whether `subject`, a table or an entity, has what a term names. The caller negates `without`. */
typedef rl_match_result (*term_test)(const void *subject, const relics_term *term);

/* Whether the subject has any term of the RELICS_ONE_OF group that term `first` belongs to. */
static rl_match_result match_group(const rl_plan *plan, uint32_t first, term_test test,
                                   const void *subject) {
    uint16_t group = plan->terms[first].group;
    rl_match_result result = RL_NO;
    for (uint32_t i = 0; i < plan->term_count && result != RL_YES; i++) {
        const relics_term *term = &plan->terms[i];
        if (term->op == RELICS_ONE_OF && term->group == group) {
            if (i < first) {
                return RL_YES; /* The group was tested at its first term. */
            }
            rl_match_result found = test(subject, term);
            result = found == RL_NO ? result : found;
        }
    }
    return result;
}

/* With `table_matches`, it skips the single terms that the subject's table has already met. */
static RL_INLINE rl_match_result match_terms(const rl_plan *plan, term_test test,
                                             const void *subject, bool table_matches) {
    rl_match_result result = RL_YES;
    for (uint32_t i = 0; i < plan->term_count; i++) {
        const relics_term *term = &plan->terms[i];
        if (term->op == RELICS_OPTIONAL ||
            (table_matches && term->op != RELICS_ONE_OF && rl_term_in_signature(term))) {
            continue;
        }
        rl_match_result found =
            term->op == RELICS_ONE_OF ? match_group(plan, i, test, subject) : test(subject, term);
        if (found == RL_SOME) {
            result = RL_SOME;
        } else if ((found == RL_YES) == rl_term_is_negated(term)) {
            return RL_NO;
        }
    }
    return result;
}

static rl_match_result table_has(const void *table, const relics_term *term) {
    if (!rl_term_in_signature(term)) {
        return RL_SOME;
    }
    return rl_signature_find(table, term->type, term->other) ? RL_YES : RL_NO;
}

/* Whether a table is ruled out whatever the terms say. */
static bool is_excluded(const rl_plan *plan, const rl_table *table) {
    return (plan->prefab && plan->prefab != table->prefab) ||
           (plan->skips_disabled && rl_table_is_disabled(table));
}

rl_match_result rl_table_matches(const rl_plan *plan, const rl_table *table) {
    return is_excluded(plan, table) ? RL_NO : match_terms(plan, table_has, table, false);
}

void rl_table_yield_columns(const rl_plan *plan, const rl_table *table, int32_t *columns) {
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        const relics_term *term = rl_yield(plan, i);
        const rl_signature_entry *entry = rl_signature_find(table, term->type, term->other);
        if (!rl_term_in_signature(term) || (entry && rl_type_is(term->type, RELICS_SHARED))) {
            columns[i] = RL_BY_ROW;
        } else {
            columns[i] = entry ? (int32_t)entry->column : RL_ABSENT;
        }
    }
}

/* An entity that is being matched. */
typedef struct candidate {
    const relics_world *world;
    uint32_t slot;
    bool current; /* Staged changes count; otherwise it is as of the last commit. */
} candidate;

/* The entity's first edge of `type` on one side, or its edge with `other` if that is set. NULL if
 * there is none. */
static inline const rl_edge *find_edge(const candidate *self, const relics_type *type,
                                       relics_direction side, relics_entity other) {
    const rl_store *store = &self->world->store;
    const rl_graph *graph = &store->graph;
    uint32_t at = 0;
    if (!other) {
        at = rl_edge_first(graph, self->slot, type, side);
    } else if (rl_record_find(store, other)) {
        at = side == RELICS_OUT ? rl_edge_find(graph, self->slot, type, relics_slot_of(other))
                                : rl_edge_find(graph, relics_slot_of(other), type, self->slot);
    }
    while (at) {
        const rl_edge *edge = &graph->edges.items[at];
        if (self->current ? rl_edge_visible(edge) : rl_edge_committed(edge)) {
            return edge;
        }
        at = other ? 0 : edge->next[side];
    }
    return NULL;
}

/* Replaces the entity with its target of the term's `via`, if the term has one. False if the entity
 * has no such target. */
static RL_INLINE bool follow_via(candidate *self, const relics_term *term) {
    if (!term->via) {
        return true;
    }
    const rl_graph *graph = &self->world->store.graph;
    if (self->current) {
        const rl_edge *edge = find_edge(self, term->via, RELICS_OUT, 0);
        self->slot = edge ? edge->ends[RELICS_IN] : 0;
    } else {
        self->slot =
            rl_committed_target(graph, rl_kept_targets(graph, term->via), self->slot, term->via);
    }
    return self->slot != 0;
}

static inline rl_match_result entity_has(const void *context, const relics_term *term) {
    candidate self = *(const candidate *)context;
    if (!follow_via(&self, term)) {
        return RL_NO;
    }
    const rl_store *store = &self.world->store;
    bool has;
    if (term->type->role == RELICS_RELATIONSHIP) {
        relics_direction side = rl_term_is_incoming(term) ? RELICS_IN : RELICS_OUT;
        has = find_edge(&self, term->type, side, term->other) != NULL;
    } else if (self.current) {
        has = relics_has(self.world, rl_entity_at(store, self.slot), term->type);
    } else {
        has =
            rl_signature_find(rl_table_of(store, &store->records.items[self.slot]), term->type, 0);
    }
    return has ? RL_YES : RL_NO;
}

bool rl_entity_matches(const relics_world *world, const rl_plan *plan, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record || !record->table || (record->state & RL_RECORD_DYING) ||
        is_excluded(plan, rl_table_of(&world->store, record))) {
        return false;
    }
    return match_terms(plan, entity_has, &(candidate){world, relics_slot_of(entity), false},
                       false) == RL_YES;
}

bool rl_row_matches(const relics_world *world, const rl_plan *plan, relics_entity entity) {
    uint32_t slot = relics_slot_of(entity);
    return !(world->store.records.items[slot].state & RL_RECORD_DYING) &&
           match_terms(plan, entity_has, &(candidate){world, slot, false}, true) == RL_YES;
}

bool rl_still_matches(const relics_world *world, const rl_plan *plan, relics_entity entity) {
    const rl_entity_record *record = &world->store.records.items[relics_slot_of(entity)];
    if ((record->state & RL_RECORD_PENDING_DELETE) ||
        (record->staged && plan->skips_disabled && !relics_enabled(world, entity))) {
        return false;
    }
    return (!record->staged && !plan->relational) ||
           match_terms(plan, entity_has, &(candidate){world, relics_slot_of(entity), true},
                       false) == RL_YES;
}

bool rl_term_ref(const relics_world *world, const relics_term *term, relics_entity entity,
                 rl_component_ref *out) {
    const rl_store *store = &world->store;
    candidate self = {world, relics_slot_of(entity), false};
    if (!rl_record_find(store, entity) || !follow_via(&self, term)) {
        return false;
    }
    if (term->type->role == RELICS_RELATIONSHIP) {
        const rl_edge *edge = find_edge(&self, term->type, RELICS_OUT, term->other);
        return edge && rl_edge_ref(store, edge, out);
    }
    const rl_entity_record *record = &store->records.items[self.slot];
    const rl_table *table = rl_table_of(store, record);
    const rl_signature_entry *entry = table ? rl_signature_find(table, term->type, 0) : NULL;
    if (entry) {
        *out = rl_ref_in_table(table, entry, record->row);
    }
    return entry != NULL;
}
