/* The `changed` terms of queries. A change waits until a loop of the query finds its entity
 * matching. So a stamp is compared with the clock of the last loop that saw that entity, which for
 * an entity that matches throughout is simply the last loop.
 *
 * A loop deals only with its candidates, which recent.c finds. It sets a bit for each, and the bits
 * of adjacent slots share one clock. Before that clock advances, each other entity with a bit there
 * is checked: if it has changed, it no longer matches, and so it loses its bit. A slot needs no
 * generation, because a new entity's stamps are later than every such clock.
 *
 * That does not hold for a `via` term, whose stamp is another entity's. For those terms a loop goes
 * over the sources of the targets that have changed, and notes by id those whose changes must wait.
 * The bits must then show exactly the loop's candidates, so it clears all others. */
#include "src/query/query.h"

#include <stdlib.h>

/* A bit that no id has. It marks the changed entities of a list between two passes. */
#define CHANGED ((relics_entity)1 << 63)

#define EACH_STAMPED_TERM(term, plan)                                                              \
    for (const relics_term *term = (plan)->terms; (term) < (plan)->terms + (plan)->term_count;     \
         (term)++)                                                                                 \
        if (rl_term_has_stamps(term))

static uint64_t key_of(const relics_query *query, const relics_term *term, uint32_t slot) {
    return (uint64_t)(term - query->plan->terms + 1) << 32 | slot;
}

static uint32_t bit_of(uint32_t slot) {
    return (uint32_t)1 << slot % RL_SEEN_SLOTS;
}

static void clear_bit(rl_seen *seen, uint32_t slot) {
    if (slot / RL_SEEN_SLOTS < seen->slots.count) {
        seen->slots.items[slot / RL_SEEN_SLOTS].bits &= ~bit_of(slot);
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
    uint64_t clock = rl_seen_clock(seen, relics_slot_of(entity));
    if (clock) {
        return clock;
    }
    uint64_t earlier = rl_map_get(&seen->earlier, key_of(query, term, relics_slot_of(entity)));
    return earlier || was_loaded_unseen(seen, term, entity) ? earlier : seen->base;
}

/* The stamps for a type in an entity's table; NULL if it has no table, or lacks the type. */
static inline const uint64_t *stamps_for(const rl_store *store, const rl_entity_record *record,
                                         const relics_type *type) {
    return record->table ? rl_stamps_in(rl_table_of(store, record), type) : NULL;
}

static RL_NOINLINE uint64_t stamp_by_edge(const relics_world *world, const relics_term *term,
                                          uint32_t slot) {
    rl_component_ref ref;
    return rl_term_ref(world, term, rl_entity_at(&world->store, slot), &ref)
               ? rl_stamps(ref.columns, term->type)[ref.row]
               : 0;
}

/* The stamp for a term of the entity in a slot; zero if there is none, or it lacks the component.
 */
static inline uint64_t stamp_of(const relics_world *world, const relics_term *term, uint32_t slot) {
    if (term->via) {
        return stamp_by_edge(world, term, slot);
    }
    const rl_entity_record *record = &world->store.records.items[slot];
    const uint64_t *stamps = stamps_for(&world->store, record, term->type);
    return stamps ? stamps[record->row] : 0;
}

bool rl_entity_changed(const relics_query *query, relics_entity entity) {
    if (query->plan->has_changed) {
        EACH_STAMPED_TERM(term, query->plan) {
            if (stamp_of(query->world, term, relics_slot_of(entity)) <=
                seen_until(query, term, entity)) {
                return false;
            }
        }
    }
    return true;
}

void rl_seen_free(relics_world *world, rl_seen *seen) {
    RL_VEC_FREE(&world->heap, seen->slots);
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

/* The term of `query` that looks for the same changes as a term of another query, or NULL. */
static const relics_term *same_term(const relics_query *query, const relics_term *other) {
    EACH_STAMPED_TERM(term, query->plan) {
        if (term->type == other->type && term->via == other->via) {
            return term;
        }
    }
    return NULL;
}

static bool has_terms_of(const relics_query *query, const relics_query *other) {
    EACH_STAMPED_TERM(term, other->plan) {
        if (!same_term(query, term)) {
            return false;
        }
    }
    return true;
}

void rl_seen_inherit(relics_query *query, const relics_query *from) {
    const rl_seen *old = &from->seen;
    rl_seen *seen = &query->seen;
    if (seen->clock || !old->clock || !has_terms_of(query, from) || !has_terms_of(from, query)) {
        return;
    }
    rl_heap *heap = &query->world->heap;
    heap->limit_bypasses++;
    bool ok = RL_RESERVE(heap, seen->slots, old->slots.count) &&
              RL_RESERVE(heap, seen->loaded, old->loaded.count);
    heap->limit_bypasses--;
    for (uint32_t i = 0; ok && i < old->slots.count; i++) {
        RL_APPEND(seen->slots, old->slots.items[i]);
    }
    for (uint32_t i = 0; ok && i < old->loaded.count; i++) {
        RL_APPEND(seen->loaded, old->loaded.items[i]);
    }
    for (uint32_t i = 0; ok && old->earlier.count && i < old->earlier.capacity; i++) {
        rl_map_entry entry = old->earlier.entries[i];
        ok =
            !entry.value || note(query, same_term(query, &from->plan->terms[(entry.key >> 32) - 1]),
                                 (uint32_t)entry.key, entry.value);
    }
    seen->clock = old->clock;
    seen->base = old->base;
    /* Other terms can match tables that the old query never searched. */
    seen->searched = query->plan == from->plan ? old->searched : 0;
    if (!ok) {
        rl_seen_free(query->world, seen);
    }
}

/* The bits of one entry of `slots` whose entities have a change to a term since its clock. */
static uint32_t changed_bits(const relics_query *query, const relics_term *term, uint32_t at) {
    const rl_store *store = &query->world->store;
    rl_seen_slots slots = query->seen.slots.items[at];
    const rl_entity_record *record = store->records.items + (size_t)at * RL_SEEN_SLOTS;
    const uint64_t *stamps = NULL;
    uint32_t table = 0, changed = 0;
    for (uint32_t bit = 1, left = slots.bits; left; bit <<= 1, left >>= 1, record++) {
        if (!(left & 1)) {
            continue;
        }
        if (record->table != table) {
            table = record->table;
            stamps = stamps_for(store, record, term->type);
        }
        changed |= stamps && stamps[record->row] > slots.clock ? bit : 0;
    }
    return changed;
}

/* Advances the clock of one entry of `slots`, whose candidates have no bits at present. An entity
 * that loses its bit needs no note for a term that has changed, as any older clock reports it too.
 * False if there is no memory. */
static bool advance_slots(relics_query *query, uint32_t at) {
    const relics_world *world = query->world;
    rl_seen_slots *slots = &query->seen.slots.items[at];
    /* After a load, the world may have fewer records than it had. */
    uint32_t first = at * RL_SEEN_SLOTS, records = world->store.records.count;
    if (records < (uint64_t)first + RL_SEEN_SLOTS) {
        slots->bits &= records > first ? bit_of(records) - 1 : 0;
    }
    uint32_t lost = query->plan->changed_via ? slots->bits : 0;
    EACH_STAMPED_TERM(term, query->plan) {
        lost |= lost != slots->bits ? changed_bits(query, term, at) : 0;
    }
    slots->bits &= ~lost;
    bool ok = true;
    for (uint32_t slot = first; lost; slot++, lost >>= 1) {
        EACH_STAMPED_TERM(term, query->plan) {
            uint64_t stamp = lost & 1 && !term->via ? stamp_of(world, term, slot) : 0;
            ok = ok && (!stamp || stamp > slots->clock || note(query, term, slot, slots->clock));
        }
    }
    slots->clock = world->clock;
    return ok;
}

/* One `via` term of a query, and a list of its sources. */
typedef struct via_term {
    relics_query *query;
    const relics_term *term;
    rl_entities *sources;
} via_term;

static bool note_unless_candidate(void *context, uint32_t slot) {
    const via_term *via = context;
    return rl_seen_clock(&via->query->seen, slot) ||
           note(via->query, via->term, slot, rl_entity_at(&via->query->world->store, slot));
}

/* Makes a `via` term's changes wait for the sources that are not among the candidates, which have
 * bits, and for no other. */
static bool note_sources(relics_query *query, const relics_term *term,
                         const rl_entities *candidates) {
    rl_seen *seen = &query->seen;
    bool ok = true;
    for (uint32_t i = 0; seen->clock == seen->base && i < seen->loaded.count; i++) {
        rl_unseen unseen = seen->loaded.items[i];
        ok = ok && (unseen.type_id != term->type->id ||
                    note(query, term, relics_slot_of(unseen.entity), unseen.entity));
    }
    for (uint32_t i = 0; seen->earlier.count && i < candidates->count; i++) {
        rl_map_set(&seen->earlier, key_of(query, term, relics_slot_of(candidates->items[i])), 0);
    }
    return ok && rl_each_changed_source(query, term, note_unless_candidate,
                                        &(via_term){query, term, NULL});
}

/* It stops when there are so many that listing every match costs less. */
static bool append_if_match(void *context, uint32_t slot) {
    const via_term *via = context;
    relics_world *world = via->query->world;
    relics_entity entity = relics_entity_in(world, slot);
    return !rl_entity_matches(world, via->query->plan, entity) ||
           (via->sources->count < world->store.live / 8 &&
            RL_PUSH(&world->heap, *via->sources, entity));
}

bool rl_query_find_sources(relics_query *query, rl_entities *out) {
    const rl_seen *seen = &query->seen;
    uint32_t first = out->count;
    via_term via = {query, NULL, out};
    bool ok = seen->clock != seen->base;
    for (uint32_t i = 0; ok && seen->earlier.count && i < seen->earlier.capacity; i++) {
        rl_map_entry waiting = seen->earlier.entries[i];
        ok = !waiting.value || append_if_match(&via, relics_slot_of(waiting.value));
    }
    for (const relics_term *term = query->plan->terms;
         ok && term < query->plan->terms + query->plan->term_count; term++) {
        ok = term->op != RELICS_CHANGED ||
             (rl_term_has_stamps(term) &&
              rl_each_changed_source(query, term, append_if_match, &via));
    }
    ok = ok && rl_sort_distinct(query->world, out, first);
    out->count = ok ? out->count : first;
    return ok;
}

relics_status rl_query_take_changes(relics_query *query, rl_entities *matches) {
    relics_world *world = query->world;
    rl_seen *seen = &query->seen;
    world->heap.limit_bypasses++;
    bool ok = !matches->count ||
              RL_EXTEND(&world->heap, seen->slots, world->store.records.count / RL_SEEN_SLOTS + 1);
    world->heap.limit_bypasses--;
    if (!ok) {
        return rl_no_memory(world->registry);
    }
    uint32_t count = matches->count;
    for (uint32_t i = 0; i < count; i++) {
        matches->items[i] |= rl_entity_changed(query, matches->items[i]) ? CHANGED : 0;
        clear_bit(seen, relics_slot_of(matches->items[i]));
    }
    const rl_plan *plan = query->plan;
    for (uint32_t at = 0; plan->changed_via && plan->changed_own && at < seen->slots.count; at++) {
        ok &= advance_slots(query, at);
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = relics_slot_of(matches->items[i]);
        if (seen->slots.items[slot / RL_SEEN_SLOTS].clock != world->clock) {
            ok &= advance_slots(query, slot / RL_SEEN_SLOTS);
        }
        seen->slots.items[slot / RL_SEEN_SLOTS].bits |= bit_of(slot);
    }
    EACH_STAMPED_TERM(term, plan) {
        ok = ok && (!term->via || note_sources(query, term, matches));
    }
    matches->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        relics_entity entity = matches->items[i];
        if (!plan->changed_own) {
            clear_bit(seen, relics_slot_of(entity));
        }
        if (entity & CHANGED) {
            RL_APPEND(*matches, entity & ~CHANGED);
        }
    }
    seen->clock = world->clock++;
    if (!ok) {
        rl_seen_free(world, seen); /* Reporting a change twice is better than losing one. */
    }
    return RELICS_OK;
}

void rl_query_keep_change(relics_query *query, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(&query->world->store, entity);
    if (!record) {
        return; /* Its slot may have a new owner. */
    }
    const rl_table *table = rl_table_of(&query->world->store, record);
    if (table) {
        rl_table_mark_rows(table, record->row, record->row + 1, query->world->clock);
    }
    /* Without its bit, the entity has the clock by which it counted as changed, or an older one,
     * unless another loop or a load has come between. Every stamp is later than 1. */
    uint32_t slot = relics_slot_of(entity);
    clear_bit(&query->seen, slot);
    EACH_STAMPED_TERM(term, query->plan) {
        bool waits =
            !term->via && stamp_of(query->world, term, slot) > seen_until(query, term, entity);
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
        const uint64_t *stamps = rl_stamps_in(table, term->type);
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
