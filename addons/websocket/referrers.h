/* The references in what a client view has packed, indexed from both ends, so that an entity that
 * enters or leaves the view finds those that must be packed again. A referrer is any small number
 * that the caller chooses, and a target is a slot. */
#ifndef WS_REFERRERS_H
#define WS_REFERRERS_H

#include "../net/buffer.h"

/* One reference. References are numbered from 1, and zero ends a list. */
typedef struct ws_reference {
    size_t referrer;         /* What holds the reference. */
    uint32_t target;         /* The slot that it names. */
    uint32_t previous, next; /* Its neighbours among the references to that slot. */
    uint32_t sibling;        /* The referrer's next reference, or the next free one. */
} ws_reference;

/* The index. A zeroed one is empty. */
typedef struct ws_referrers {
    net_buffer references;             /* A ws_reference for each number. */
    net_buffer by_referrer, by_target; /* The first reference (uint32_t) of each. */
    uint32_t first_free;               /* The first reference that is not in use. */
} ws_referrers;

/* Adds a reference. Returns false if memory runs out. */
bool ws_referrers_add(const net_heap *heap, ws_referrers *index, size_t referrer, uint32_t target);

/* Removes all the references that a referrer holds. */
void ws_referrers_drop(ws_referrers *index, size_t referrer);

/* Returns the reference to `target` that follows `after`, or the first if that is NULL. Returns
 * NULL at the end. */
const ws_reference *ws_referrers_next(const ws_referrers *index, uint32_t target,
                                      const ws_reference *after);

/* Frees the index's memory. */
void ws_referrers_free(const net_heap *heap, ws_referrers *index);

#endif
