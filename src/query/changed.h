/* What a query with `changed` terms has seen. A load keeps this for systems that are not registered
 * yet, so it stands apart from the query. See changed.c. */
#ifndef RL_QUERY_CHANGED_H
#define RL_QUERY_CHANGED_H

#include "src/base/heap.h"

/* A change to one component, which a save says that a system has not seen. */
typedef struct rl_unseen {
    relics_entity entity; /* The entity that the query will report. */
    uint32_t type_id;     /* The type of the `changed` term. */
} rl_unseen;

/* How many slots share one rl_seen_slots. */
enum { RL_SEEN_SLOTS = 32 };

/* What a query has seen of some adjacent slots. */
typedef struct rl_seen_slots {
    uint64_t clock; /* The world's clock at the last loop that dealt with any of them. */
    uint32_t bits;  /* A bit for each whose changes up to `clock` have all been seen. */
} rl_seen_slots;

/* For each entity, the clock at which a query last saw it. All zeros has seen nothing. */
typedef struct rl_seen {
    uint64_t clock; /* The world's clock when the last loop began, or zero. */
    /* The clock for an entity that nothing below names: zero, or after a load the saved `clock`. */
    uint64_t base;
    /* The world's clock at the last loop that searched the tables by their marks, or zero. */
    uint64_t searched;
    RL_VEC(rl_seen_slots) slots; /* By slot, divided by RL_SEEN_SLOTS. */
    /* By term and slot, for an entity that has no bit in `slots`: the clock up to which it has been
     * seen. For a `via` term it is the entity's id instead, and means that a change waits. */
    rl_map earlier;
    RL_VEC(rl_unseen) loaded; /* The exceptions to `base`, in the order of rl_unseen_compare(). */
} rl_seen;

/* The clock up to which `slots` says that a slot's changes have been seen; zero if it has no bit.
 */
static inline uint64_t rl_seen_clock(const rl_seen *seen, uint32_t slot) {
    uint32_t at = slot / RL_SEEN_SLOTS;
    return at < seen->slots.count && (seen->slots.items[at].bits >> slot % RL_SEEN_SLOTS & 1)
               ? seen->slots.items[at].clock
               : 0;
}

/* Frees the memory, which is on the world's heap. Every entity then counts as changed. */
void rl_seen_free(relics_world *world, rl_seen *seen);

/* Gives a query that has not looped yet a copy of what `from` has seen, if the two have the same
 * `changed` terms. If they do not, or there is no memory, every entity still counts as changed. */
void rl_seen_inherit(relics_query *query, const relics_query *from);

/* Orders two rl_unseen by type and then by slot, for qsort(). */
int rl_unseen_compare(const void *left, const void *right);

#endif
