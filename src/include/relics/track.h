/* Trackers and indexes: data about a query's entities that catches up when it is next read. */
#ifndef RELICS_TRACK_H
#define RELICS_TRACK_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct relics_tracker relics_tracker;
typedef struct relics_index relics_index;

/* Entities that may have changed. It can name more than did, but never fewer. */
typedef struct relics_changes {
    bool everything;       /* start afresh: at the first poll, and after a load or a migration */
    const uint32_t *slots; /* otherwise these, each once, in any order; see relics_entity_in() */
    size_t count;
} relics_changes;

/* Tracks the entities that are spawned or despawned or whose components or edges come or go, and
 * those with a store into a field of the `watches` types, from any source. With a `query`, which
 * may be NULL, the types that it yields are watched too, through its `via` terms as well. The
 * caller destroys the tracker, before or after the world. */
RELICS_API relics_status relics_tracker_create(relics_world *world, relics_query *query,
                                               const relics_type *const *watches, size_t count,
                                               relics_tracker **out);
RELICS_API void relics_tracker_destroy(relics_tracker *tracker);

/* Takes the changes since the last poll, in time proportional to their number. They stay valid
 * until the next poll. */
RELICS_API relics_changes relics_tracker_poll(relics_tracker *tracker);

/* Makes the next poll report everything, for a caller that could not finish catching up. */
RELICS_API void relics_tracker_reset(relics_tracker *tracker);

typedef struct relics_index_desc {
    relics_query *query;
    const relics_type *const *watches; /* further types that the query's filter reads */
    size_t watch_count;
    const relics_type *key_type; /* with `key_field`, what relics_index_find() looks up */
    const char *key_field;
} relics_index_desc;

/* Creates a materialized index of a query's matches. The caller destroys it, before or after the
 * world. */
RELICS_API relics_status relics_index_create(const relics_index_desc *desc, relics_index **out);
RELICS_API void relics_index_destroy(relics_index *index);

RELICS_API relics_status relics_index_count(relics_index *index, size_t *out);
RELICS_API relics_status relics_index_contains(relics_index *index, relics_entity entity,
                                               bool *out);

/* The members in loop order: those whose key equals `*key`, a value of the key field's kind, or
 * all of them if `key` is NULL. The list stays valid until the next call on the index. */
RELICS_API relics_status relics_index_find(relics_index *index, const void *key,
                                           const relics_entity **entities, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
