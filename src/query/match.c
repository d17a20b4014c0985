/* What it means for a table or an entity to match a plan. */
#include "src/query/query.h"

/* Whether a table's signature alone says if its rows have the term. */
static bool in_signature(const relics_term *term) {
    return !term->via && term->op != RELICS_INCOMING && !rl_type_is(term->type, RELICS_SPARSE);
}

typedef rl_verdict (*term_test)(const void *subject, const relics_term *term);

static rl_verdict group_verdict(const rl_plan *plan, uint32_t first, term_test test,
                                const void *subject) {
    uint16_t group = plan->terms[first].group;
    rl_verdict verdict = RL_NO;
    for (uint32_t i = 0; i < plan->term_count && verdict != RL_YES; i++) {
        const relics_term *term = &plan->terms[i];
        if (term->op == RELICS_ONE_OF && term->group == group) {
            if (i < first) {
                return RL_YES; /* the group was judged at its first term */
            }
            rl_verdict one = test(subject, term);
            verdict = one == RL_NO ? verdict : one;
        }
    }
    return verdict;
}

static inline rl_verdict judge(const rl_plan *plan, term_test test, const void *subject) {
    rl_verdict verdict = RL_YES;
    for (uint32_t i = 0; i < plan->term_count; i++) {
        const relics_term *term = &plan->terms[i];
        if (term->op == RELICS_OPTIONAL) {
            continue;
        }
        rl_verdict one =
            term->op == RELICS_ONE_OF ? group_verdict(plan, i, test, subject) : test(subject, term);
        if (one == RL_SOME) {
            verdict = RL_SOME;
        } else if ((one == RL_YES) == (term->op == RELICS_WITHOUT)) {
            return RL_NO;
        }
    }
    return verdict;
}

static rl_verdict table_has(const void *table, const relics_term *term) {
    if (!in_signature(term)) {
        return RL_SOME;
    }
    return rl_signature_find(table, term->type, term->other) ? RL_YES : RL_NO;
}

rl_verdict rl_table_matches(const rl_plan *plan, const rl_table *table) {
    return plan->prefab && plan->prefab != table->prefab ? RL_NO : judge(plan, table_has, table);
}

void rl_table_yield_columns(const rl_plan *plan, const rl_table *table, int32_t *columns) {
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        const relics_term *term = rl_yield(plan, i);
        const rl_signature_entry *entry = rl_signature_find(table, term->type, term->other);
        if (!in_signature(term) || (entry && rl_type_is(term->type, RELICS_SHARED))) {
            columns[i] = RL_BY_ROW;
        } else {
            columns[i] = entry ? (int32_t)entry->column : RL_ABSENT;
        }
    }
}

typedef struct subject {
    const relics_world *world;
    uint32_t slot;
    bool current; /* with its staged changes */
} subject;

/* The first edge that counts on one side of an entity, to `other` if that is set; or NULL. */
static const rl_edge *find_edge(const subject *who, const relics_type *type, relics_direction side,
                                relics_entity other) {
    const rl_store *store = &who->world->store;
    const rl_graph *graph = &store->graph;
    uint32_t at = 0;
    if (!other) {
        at = rl_edge_first(graph, who->slot, type, side);
    } else if (rl_record_find(store, other)) {
        at = side == RELICS_OUT ? rl_edge_find(graph, who->slot, type, relics_slot_of(other))
                                : rl_edge_find(graph, relics_slot_of(other), type, who->slot);
    }
    while (at) {
        const rl_edge *edge = &graph->edges.items[at];
        if (who->current ? rl_edge_visible(edge) : rl_edge_committed(edge)) {
            return edge;
        }
        at = other ? 0 : edge->next[side];
    }
    return NULL;
}

/* Moves to the target of the term's `via`, if it has one; false if there is no such target. */
static bool follow_via(subject *who, const relics_term *term) {
    const rl_edge *edge = term->via ? find_edge(who, term->via, RELICS_OUT, 0) : NULL;
    if (edge) {
        who->slot = edge->ends[RELICS_IN];
    }
    return edge || !term->via;
}

static rl_verdict entity_has(const void *context, const relics_term *term) {
    subject who = *(const subject *)context;
    if (!follow_via(&who, term)) {
        return RL_NO;
    }
    const rl_store *store = &who.world->store;
    bool has;
    if (term->type->role == RELICS_RELATIONSHIP) {
        relics_direction side = term->op == RELICS_INCOMING ? RELICS_IN : RELICS_OUT;
        has = find_edge(&who, term->type, side, term->other) != NULL;
    } else if (who.current) {
        has = relics_has(who.world, rl_entity_at(store, who.slot), term->type);
    } else {
        has = rl_signature_find(rl_table_of(store, &store->records.items[who.slot]), term->type, 0);
    }
    return has ? RL_YES : RL_NO;
}

bool rl_entity_matches(const relics_world *world, const rl_plan *plan, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record || !record->table || (record->state & RL_RECORD_DYING) ||
        (plan->prefab && plan->prefab != rl_table_of(&world->store, record)->prefab)) {
        return false;
    }
    return judge(plan, entity_has, &(subject){world, relics_slot_of(entity), false}) == RL_YES;
}

bool rl_still_matches(const relics_world *world, const rl_plan *plan, relics_entity entity) {
    const rl_entity_record *record = &world->store.records.items[relics_slot_of(entity)];
    if (record->state & RL_RECORD_PENDING_DELETE) {
        return false;
    }
    return (!record->staged && !plan->relational) ||
           judge(plan, entity_has, &(subject){world, relics_slot_of(entity), true}) == RL_YES;
}

bool rl_term_ref(const relics_world *world, const relics_term *term, relics_entity entity,
                 rl_component_ref *out) {
    const rl_store *store = &world->store;
    subject who = {world, relics_slot_of(entity), false};
    if (!rl_record_find(store, entity) || !follow_via(&who, term)) {
        return false;
    }
    if (term->type->role == RELICS_RELATIONSHIP) {
        const rl_edge *edge = find_edge(&who, term->type, RELICS_OUT, term->other);
        return edge && rl_edge_ref(store, edge, out);
    }
    const rl_entity_record *record = &store->records.items[who.slot];
    const rl_table *table = rl_table_of(store, record);
    const rl_signature_entry *entry = table ? rl_signature_find(table, term->type, 0) : NULL;
    if (entry) {
        *out = rl_ref_in_table(table, entry, record->row);
    }
    return entry != NULL;
}

bool rl_entity_changed(const relics_query *query, relics_entity entity) {
    const rl_plan *plan = query->plan;
    for (uint32_t i = 0; plan->has_changed && i < plan->term_count; i++) {
        const relics_term *term = &plan->terms[i];
        rl_component_ref ref;
        /* A migration can stop a type being monitored, and then all of it counts as changed. */
        if (term->op == RELICS_CHANGED && rl_type_is(term->type, RELICS_MONITORED) &&
            (!rl_term_ref(query->world, term, entity, &ref) ||
             rl_stamps(ref.columns, term->type)[ref.row] <= query->seen)) {
            return false;
        }
    }
    return true;
}
