/* Queries, loops over their columns, and changes in bulk. Queries see the last commit. */
#ifndef RELICS_QUERY_H
#define RELICS_QUERY_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELICS_MAX_TERMS 256 /* in one query */
#define RELICS_MAX_YIELDS 32 /* of them, those that give columns */

typedef enum relics_term_op {
    RELICS_YIELD,    /* the entity has it, and a loop gives its columns */
    RELICS_OPTIONAL, /* a loop gives its columns where the entity has it */
    RELICS_WITH,
    RELICS_WITHOUT,
    RELICS_ONE_OF,   /* the entity has at least one of the terms of this `group` */
    RELICS_INCOMING, /* the entity is the target of such an edge, from `other` if that is set */
    RELICS_CHANGED   /* the monitored component was added or changed since the last loop began */
} relics_term_op;

typedef struct relics_term {
    const relics_type *type;
    relics_term_op op;
    relics_entity other;    /* the other end of the edge; default: any */
    const relics_type *via; /* look at the target of this exclusive relationship instead */
    uint16_t group;
    bool writes; /* a loop stores into the term's columns */
} relics_term;

/* A further test of an entity that matches a query's terms. Its structural changes are staged. */
typedef relics_status (*relics_filter_fn)(void *context, relics_entity entity, bool *passes);

typedef struct relics_query_desc {
    const relics_term *terms;
    size_t term_count;
    const char *prefab;               /* only the entities that came from it */
    const relics_type *parents_first; /* targets of this relationship come before their sources */
    const relics_type *sort_type;     /* within that order, sort by a field of this component */
    const char *sort_field;
    bool descending;
    relics_filter_fn filter;
    void *filter_context;
} relics_query_desc;

/* Creates a query over the entities that match `desc`, now or later. The caller releases it,
 * before or after the world is destroyed. */
RELICS_API relics_status relics_query_create(relics_world *world, const relics_query_desc *desc,
                                             relics_query **out);
RELICS_API void relics_query_retain(relics_query *query);
RELICS_API void relics_query_release(relics_query *query);
RELICS_API relics_world *relics_query_world(const relics_query *query);

RELICS_API relics_status relics_query_count(relics_query *query, size_t *out);
RELICS_API relics_status relics_query_contains(relics_query *query, relics_entity entity,
                                               bool *out);

/* Change every match, all or none, with the rules and observers of single changes. A zero
 * `target` stands for all edges. */
RELICS_API relics_status relics_query_set(relics_query *query, const relics_value *values,
                                          size_t count);
RELICS_API relics_status relics_query_remove(relics_query *query, const relics_type *type,
                                             relics_entity target);
RELICS_API relics_status relics_query_despawn(relics_query *query);

/* A loop. Each step is a run of entities whose fields lie side by side:
 *
 *     relics_iter it;
 *     relics_iter_begin(query, &it);
 *     while (relics_iter_next(&it)) {
 *         double *x = relics_iter_column(&it, 0, x_field);
 *         for (size_t i = 0; i < it.count; i++) x[i] += 1;
 *     }
 *     relics_status status = relics_iter_end(&it);
 *
 * Structural changes are staged until the loop ends. */
typedef struct relics_iter {
    size_t count;
    const relics_entity *entities;
    uint64_t opaque[30];
} relics_iter;

/* A loop that cannot begin has no steps, and relics_iter_end() returns the reason. */
RELICS_API void relics_iter_begin(relics_query *query, relics_iter *it);
RELICS_API bool relics_iter_next(relics_iter *it);
RELICS_API relics_status relics_iter_end(relics_iter *it);

/* The `it->count` values of one field of the `yield`-th yielding term, or NULL where an optional
 * term is absent. Store only into terms that declare `writes`, and only into numeric, bool and
 * entity fields. Such stores count as changes to the whole run, but call no change observer. */
RELICS_API void *relics_iter_column(const relics_iter *it, int yield, int field);

/* The same for one element of an array field: each element is a column of its own. */
RELICS_API void *relics_iter_element(const relics_iter *it, int yield, int field, uint32_t element);

#ifdef __cplusplus
}
#endif

#endif
