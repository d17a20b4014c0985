/* The `changed` terms of queries. A change waits until a loop of the query finds its entity
 * matching. So a stamp is compared with the clock of the last loop that saw that entity, which for
 * an entity that matches throughout is simply the last loop.
 *
 * A loop costs in proportion to its matches, and never looks at other entities. It marks its
 * matches in a bit set, and notes the clock for those that have left the set. A slot needs no
 * generation there, because a new entity's stamps are later than every such clock.
 *
 * That does not hold for a `via` term, whose stamp is another entity's. For those terms a loop goes
 * over the relationship's edges, and notes by id the sources whose changes must wait. */
#include "src/query/query.h"

#include <stdlib.h>

/* A bit that no id has. It marks the changed entities of a list between two passes. */
#define CHANGED ((relics_entity)1 << 63)

/* A migration can stop a type being monitored. Its term then always counts as changed. */
static bool has_stamps(const relics_term *term) {
    return term->op == RELICS_CHANGED && rl_type_is(term->type, RELICS_MONITORED);
}

#define EACH_STAMPED_TERM(term, plan)                                                              \
    for (const relics_term *term = (plan)->terms; (term) < (plan)->terms + (plan)->term_count;     \
         (term)++)                                                                                 \
        if (has_stamps(term))

static uint64_t key_of(const relics_query *query, const relics_term *term, uint32_t slot) {
    return (uint64_t)(term - query->plan->terms + 1) << 32 | slot;
}

static bool was_matched(const rl_seen *seen, uint32_t slot) {
    return slot / 64 < seen->matched.count && (seen->matched.items[slot / 64] >> slot % 64 & 1);
}

static void unmatch(rl_seen *seen, uint32_t slot) {
    if (was_matched(seen, slot)) {
        seen->matched.items[slot / 64] &= ~((uint64_t)1 << slot % 64);
        seen->matched_count--;
    }
}

int rl_unseen_compare(const void *left, const void *right) {
    const rl_unseen *a = left, *b = right;
    uint64_t first = (uint64_t)a->type_id << 32 | relics_slot_of(a->entity);
    uint64_t second = (uint64_t)b->type_id << 32 | relics_slot_of(b->entity);
    return (first > second) - (first < second);
}

static bool was_loaded_unseen(const rl_seen *seen, const relics_term *term, relics_entity entity) {
    const rl_unseen *found = seen->loaded.count
                                 ? bsearch(&(rl_unseen){entity, term->type->id}, seen->loaded.items,
                                           seen->loaded.count, sizeof *found, rl_unseen_compare)
                                 : NULL;
    return found && found->entity == entity;
}

/* Whether a change to an entity's `via` term waits from before the last loop. */
static bool is_waiting(const relics_query *query, const relics_term *term, relics_entity entity) {
    const rl_seen *seen = &query->seen;
    return rl_map_get(&seen->earlier, key_of(query, term, relics_slot_of(entity))) == entity ||
           (seen->clock == seen->base && was_loaded_unseen(seen, term, entity));
}

/* The clock up to which the query has seen an entity's changes to one term. */
static inline uint64_t seen_until(const relics_query *query, const relics_term *term,
                                  relics_entity entity) {
    const rl_seen *seen = &query->seen;
    if (term->via) {
        return is_waiting(query, term, entity) ? 0 : seen->clock;
    }
    if (was_matched(seen, relics_slot_of(entity))) {
        return seen->clock;
    }
    uint64_t earlier = rl_map_get(&seen->earlier, key_of(query, term, relics_slot_of(entity)));
    return earlier || was_loaded_unseen(seen, term, entity) ? earlier : seen->base;
}

/* An entity's stamp for a term; zero if it lacks the component. */
static uint64_t stamp_of(const relics_world *world, const relics_term *term, relics_entity entity) {
    rl_component_ref ref;
    return rl_term_ref(world, term, entity, &ref) ? rl_stamps(ref.columns, term->type)[ref.row] : 0;
}

bool rl_entity_changed(const relics_query *query, relics_entity entity) {
    if (query->plan->has_changed) {
        EACH_STAMPED_TERM(term, query->plan) {
            if (stamp_of(query->world, term, entity) <= seen_until(query, term, entity)) {
                return false;
            }
        }
    }
    return true;
}

void rl_seen_free(relics_world *world, rl_seen *seen) {
    RL_VEC_FREE(&world->heap, seen->matched);
    RL_VEC_FREE(&world->heap, seen->loaded);
    rl_map_free(&world->heap, &seen->earlier);
    *seen = (rl_seen){0};
}

/* Stores into `earlier`, even at the memory limit; false if there is no memory. */
static bool note(relics_query *query, const relics_term *term, uint32_t slot, uint64_t value) {
    rl_heap *heap = &query->world->heap;
    heap->limit_bypasses++;
    bool ok = rl_map_put(heap, &query->seen.earlier, key_of(query, term, slot), value);
    heap->limit_bypasses--;
    return ok;
}

/* Notes when the entities that are left in `matched` were last seen, and empties it. One that has
 * changed since needs no note, as any older clock reports it too. */
static bool note_departures(relics_query *query) {
    rl_seen *seen = &query->seen;
    bool ok = true;
    for (uint32_t word = 0; seen->matched_count; word++) {
        for (uint32_t slot = word * 64; seen->matched.items[word]; slot++) {
            relics_entity entity =
                was_matched(seen, slot) ? relics_entity_in(query->world, slot) : 0;
            unmatch(seen, slot);
            EACH_STAMPED_TERM(term, query->plan) {
                uint64_t stamp = entity && !term->via ? stamp_of(query->world, term, entity) : 0;
                ok = ok && (!stamp || stamp > seen->clock || note(query, term, slot, seen->clock));
            }
        }
    }
    return ok;
}

/* Makes a `via` term's changes wait for the sources that are not in `matched`, and for no other. */
static bool note_sources(relics_query *query, const relics_term *term) {
    const rl_store *store = &query->world->store;
    rl_seen *seen = &query->seen;
    bool ok = true;
    for (uint32_t i = 0; seen->clock == seen->base && i < seen->loaded.count; i++) {
        rl_unseen unseen = seen->loaded.items[i];
        ok = ok && (unseen.type_id != term->type->id ||
                    note(query, term, relics_slot_of(unseen.entity), unseen.entity));
    }
    for (uint32_t i = 1; ok && i < store->graph.edges.count; i++) {
        const rl_edge *edge = &store->graph.edges.items[i];
        if (edge->type != term->via || !rl_edge_committed(edge)) {
            continue;
        }
        uint32_t slot = edge->ends[RELICS_OUT];
        relics_entity entity = rl_entity_at(store, slot);
        if (was_matched(seen, slot)) {
            rl_map_set(&seen->earlier, key_of(query, term, slot), 0);
        } else if (stamp_of(query->world, term, entity) > seen->clock) {
            ok = note(query, term, slot, entity);
        }
    }
    return ok;
}

relics_status rl_query_take_changes(relics_query *query, rl_entities *matches) {
    relics_world *world = query->world;
    rl_seen *seen = &query->seen;
    world->heap.limit_bypasses++;
    bool ok = !matches->count ||
              RL_EXTEND(&world->heap, seen->matched, world->store.records.count / 64 + 1);
    world->heap.limit_bypasses--;
    if (!ok) {
        return rl_no_memory(world->registry);
    }
    uint32_t count = matches->count;
    for (uint32_t i = 0; i < count; i++) {
        matches->items[i] |= rl_entity_changed(query, matches->items[i]) ? CHANGED : 0;
        unmatch(seen, relics_slot_of(matches->items[i]));
    }
    ok = note_departures(query);
    matches->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        relics_entity entity = matches->items[i];
        seen->matched.items[relics_slot_of(entity) / 64] |= (uint64_t)1 << entity % 64;
        if (entity & CHANGED) {
            RL_APPEND(*matches, entity & ~CHANGED);
        }
    }
    seen->matched_count = count;
    EACH_STAMPED_TERM(term, query->plan) {
        ok = ok && (!term->via || note_sources(query, term));
    }
    seen->clock = world->clock++;
    if (!ok) {
        rl_seen_free(world, seen); /* Reporting a change twice is better than losing one. */
    }
    return RELICS_OK;
}

void rl_query_keep_change(relics_query *query, relics_entity entity) {
    if (!rl_record_find(&query->world->store, entity)) {
        return; /* Its slot may have a new owner. */
    }
    /* Without its bit, the entity has the clock by which it counted as changed, or an older one,
     * unless another loop or a load has come between. Every stamp is later than 1. */
    uint32_t slot = relics_slot_of(entity);
    unmatch(&query->seen, slot);
    EACH_STAMPED_TERM(term, query->plan) {
        bool waits =
            !term->via && stamp_of(query->world, term, entity) > seen_until(query, term, entity);
        if (!waits && !note(query, term, slot, term->via ? entity : 1)) {
            rl_seen_free(query->world, &query->seen);
        }
    }
}

void rl_query_end_unreached(relics_query *query, bool keep) {
    for (uint32_t i = 0; keep && i < query->unreached.count; i++) {
        rl_query_keep_change(query, query->unreached.items[i]);
    }
    RL_VEC_FREE(&query->world->heap, query->unreached);
}

static bool set_if_alive(const relics_world *world, relics_entity entity, uint64_t *slots) {
    bool alive = relics_alive(world, entity);
    if (alive) {
        slots[relics_slot_of(entity) / 64] |= (uint64_t)1 << entity % 64;
    }
    return alive;
}

static bool find_unseen_rows(const relics_query *query, const relics_term *term, uint64_t *slots) {
    const rl_seen *seen = &query->seen;
    bool found = false;
    for (const rl_table *table = query->world->store.active.first; table; table = table->next) {
        const rl_signature_entry *entry = rl_signature_find(table, term->type, 0);
        const uint64_t *stamps =
            entry ? rl_stamps(table->columns + entry->column, term->type) : NULL;
        for (uint32_t row = 0; stamps && row < table->count; row++) {
            if (stamps[row] <= seen->clock &&
                stamps[row] > seen_until(query, term, table->entities[row])) {
                found |= set_if_alive(query->world, table->entities[row], slots);
            }
        }
    }
    return found;
}

bool rl_seen_find_loaded(const relics_world *world, const rl_seen *seen, const relics_type *type,
                         uint64_t *slots) {
    bool found = false;
    for (uint32_t i = 0; seen->clock == seen->base && i < seen->loaded.count; i++) {
        if (seen->loaded.items[i].type_id == type->id) {
            found |= set_if_alive(world, seen->loaded.items[i].entity, slots);
        }
    }
    return found;
}

bool rl_query_find_unseen(const relics_query *query, const relics_type *type, uint64_t *slots) {
    const rl_map *earlier = &query->seen.earlier;
    bool found = false;
    EACH_STAMPED_TERM(term, query->plan) {
        if (term->type == type && !term->via) {
            found |= find_unseen_rows(query, term, slots);
        } else if (term->type == type) {
            found |= rl_seen_find_loaded(query->world, &query->seen, type, slots);
            for (uint32_t i = 0; i < earlier->capacity; i++) {
                if (earlier->entries[i].key >> 32 == key_of(query, term, 0) >> 32) {
                    found |= set_if_alive(query->world, earlier->entries[i].value, slots);
                }
            }
        }
    }
    return found;
}
