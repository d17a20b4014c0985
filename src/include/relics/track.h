/* Trackers and indexes, for keeping data that is derived from entities. Neither runs a callback
 * when the world changes: each catches up when it is next read. */
#ifndef RELICS_TRACK_H
#define RELICS_TRACK_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most fields in the key of an index. */
#define RELICS_MAX_KEY_FIELDS 4

/* A set of the entities that may have changed since it was last polled. */
typedef struct relics_tracker relics_tracker;

/* A stored list of a query's matches, which can be searched by the values of some fields. */
typedef struct relics_index relics_index;

/* The result of a poll. It can name entities that did not change, but never omits one that did. */
typedef struct relics_changes {
    /* Treat every entity as changed, as at the first poll and after a load or a migration. */
    bool everything;
    /* Otherwise, the slots that changed, each once, in any order; see relics_entity_in(). */
    const uint32_t *slots;
    size_t count; /* The number of slots; zero if `everything` is set. */
} relics_changes;

/* Creates a tracker. It reports entities that are spawned or despawned, that gain or lose a
 * component or edge, or that have a store, from any source, into a field of one of the `count`
 * types in `watches`. The death of the entity that a field names counts as a store. With a `query`,
 * which may be NULL, the types that the query yields are watched too, through its `via` terms as
 * well. The caller destroys the tracker, before or after the world. */
RELICS_API relics_status relics_tracker_create(relics_world *world, relics_query *query,
                                               const relics_type *const *watches, size_t count,
                                               relics_tracker **out);

/* Frees a tracker. NULL is allowed. */
RELICS_API void relics_tracker_destroy(relics_tracker *tracker);

/* Returns the changes since the last poll, in time proportional to their number. The slots stay
 * valid until the next poll. */
RELICS_API relics_changes relics_tracker_poll(relics_tracker *tracker);

/* Makes the next poll report everything, for a caller that could not finish catching up. */
RELICS_API void relics_tracker_reset(relics_tracker *tracker);

/* The options of relics_index_create(). */
typedef struct relics_index_desc {
    relics_query *query; /* The query whose matches are the members. The index retains it. */
    const relics_type *const *watches; /* Further types that the query's filter reads. */
    size_t watch_count;                /* The number of types in `watches`. */
    const relics_type *key_type; /* The type that holds the key; NULL for an index with no key. */
    const char *key_field;       /* The name of the field that relics_index_find() looks up. */
    /* The names of further fields of `key_type` in the key, up to the first NULL. */
    const char *more_key_fields[RELICS_MAX_KEY_FIELDS - 1];
} relics_index_desc;

/* Creates an index of a query's matches. The caller destroys it, before or after the world. */
RELICS_API relics_status relics_index_create(const relics_index_desc *desc, relics_index **out);

/* Frees an index. NULL is allowed. */
RELICS_API void relics_index_destroy(relics_index *index);

/* Brings an index up to date, and stores into `*out` how many members it has. */
RELICS_API relics_status relics_index_count(relics_index *index, size_t *out);

/* Brings an index up to date, and stores into `*out` whether an entity is a member. */
RELICS_API relics_status relics_index_contains(relics_index *index, relics_entity entity,
                                               bool *out);

/* Brings an index up to date, and lists members in loop order: those whose key equals `*key`, a
 * value of the key field's kind, or all of them if `key` is NULL. The index owns the list, which
 * stays valid until the next call on the index, or relics_world_compact(). */
RELICS_API relics_status relics_index_find(relics_index *index, const void *key,
                                           const relics_entity **entities, size_t *count);

/* As relics_index_find(), for a key of any number of fields. `values` has the address of a value
 * for each of them, and `value_count` must be their number. */
RELICS_API relics_status relics_index_find_by(relics_index *index, const void *const *values,
                                              size_t value_count, const relics_entity **entities,
                                              size_t *count);

#ifdef __cplusplus
}
#endif

#endif
