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

/* For each entity, the clock at which a query last saw it. All zeros has seen nothing. */
typedef struct rl_seen {
    uint64_t clock; /* The world's clock when the last loop began, or zero. */
    /* The clock for an entity that nothing below names: zero, or after a load the saved `clock`. */
    uint64_t base;
    RL_VEC(uint64_t) matched; /* A bit for each slot that the last loop saw, at `clock`. */
    uint32_t matched_count;   /* How many of those bits are set. */
    /* By term and slot, for an entity that the last loop did not see: the clock of the last loop
     * that did. For a `via` term it is the entity's id instead, and means that a change waits. */
    rl_map earlier;
    RL_VEC(rl_unseen) loaded; /* The exceptions to `base`, in the order of rl_unseen_compare(). */
} rl_seen;

/* Frees the memory, which is on the world's heap. Every entity then counts as changed. */
void rl_seen_free(relics_world *world, rl_seen *seen);

/* Orders two rl_unseen by type and then by slot, for qsort(). */
int rl_unseen_compare(const void *left, const void *right);

#endif
