/* Queries, loops over the columns of their matches, and changes in bulk. Queries see the world as
 * of the last commit. */
#ifndef RELICS_QUERY_H
#define RELICS_QUERY_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most terms in one query. */
#define RELICS_MAX_TERMS 256

/* The most yielding terms (RELICS_YIELD and RELICS_OPTIONAL) in one query. */
#define RELICS_MAX_YIELDS 32

/* The most keys that one query is sorted by, `sort_field` included. */
#define RELICS_MAX_SORT_KEYS 8

/* What a term requires of an entity. */
typedef enum relics_term_op {
    RELICS_YIELD,    /* The entity has the type, and a loop gives its columns. */
    RELICS_OPTIONAL, /* Nothing; a loop gives the type's columns where the entity has it. */
    RELICS_WITH,     /* The entity has the type. */
    RELICS_WITHOUT,  /* The entity lacks the type. */
    RELICS_ONE_OF,   /* The entity has the type of at least one such term of this `group`. */
    RELICS_INCOMING, /* The entity is the target of such an edge, from `other` if that is set. */
    /* The monitored component was added or changed since the last loop that began while the entity
     * matched. A change also waits if that loop passed over the entity or failed before it. */
    RELICS_CHANGED,
    RELICS_NOT_INCOMING /* The opposite of RELICS_INCOMING. */
} relics_term_op;

/* One condition of a query. */
typedef struct relics_term {
    const relics_type *type; /* A component or relationship. */
    relics_term_op op;       /* What is required. Default: RELICS_YIELD. */
    /* The other end of the edge. Default: any entity. To yield a relationship that is not
     * exclusive, it must be set. */
    relics_entity other;
    /* If set, the term applies to the entity's target in this exclusive relationship. */
    const relics_type *via;
    uint16_t group; /* For RELICS_ONE_OF: terms with the same number are alternatives. */
    bool writes;    /* A loop stores into the term's columns. */
} relics_term;

/* Sets `*passes` to whether an entity that matches a query's terms is wanted. The callback's
 * structural changes are staged. */
typedef relics_status (*relics_filter_fn)(void *context, relics_entity entity, bool *passes);

/* A key to sort by. */
typedef struct relics_sort_key {
    const relics_type *type; /* The type that has the field; NULL to sort by the entities' ids. */
    const char *field;       /* The name of a field that is neither an array nor an `any`. */
    bool descending;         /* Sort from the greatest value to the least. */
} relics_sort_key;

/* The options of relics_query_create(). */
typedef struct relics_query_desc {
    const relics_term *terms; /* The conditions that an entity must meet. */
    size_t term_count;        /* The number of terms. */
    const char *prefab;       /* If set, only entities spawned from this prefab match. */
    /* If set, targets of this relationship come before their sources. */
    const relics_type *parents_first;
    /* If set, sort by a field of this component, within the order of `parents_first`. */
    const relics_type *sort_type;
    const char *sort_field;  /* The name of that field, which is neither an array nor an `any`. */
    bool descending;         /* Sort from the greatest value to the least. */
    relics_filter_fn filter; /* A further test of each match. It may be NULL. */
    void *filter_context;    /* Passed to `filter`. */
    /* Disabled entities match too, as they do if a term names relics_disabled(). */
    bool include_disabled;
    const relics_sort_key *then_by; /* Further keys, each of which settles the ties that remain. */
    size_t then_by_count;           /* The number of keys in `then_by`. */
} relics_query_desc;

/* Creates a query over the entities that match `desc`, now or later. The caller releases it with
 * relics_query_release(), before or after the world is destroyed. */
RELICS_API relics_status relics_query_create(relics_world *world, const relics_query_desc *desc,
                                             relics_query **out);

/* Adds a reference to a query. */
RELICS_API void relics_query_retain(relics_query *query);

/* Drops a reference to a query, and frees the query with the last. NULL is allowed. */
RELICS_API void relics_query_release(relics_query *query);

/* Returns the world that a query was created for. */
RELICS_API relics_world *relics_query_world(const relics_query *query);

/* Returns whether a query has a filter, so that testing an entity can run a callback. */
RELICS_API bool relics_query_has_filter(const relics_query *query);

/* Stores into `*out` how many entities match the query and pass its filter. */
RELICS_API relics_status relics_query_count(relics_query *query, size_t *out);

/* Stores into `*out` whether an entity matches the query and passes its filter. */
RELICS_API relics_status relics_query_contains(relics_query *query, relics_entity entity,
                                               bool *out);

/* As relics_set() on every match, all or none. The same rules apply and the same observers run. */
RELICS_API relics_status relics_query_set(relics_query *query, const relics_value *values,
                                          size_t count);

/* As relics_remove_edge() on every match, all or none. A zero `target` removes a component, or all
 * edges of a relationship. */
RELICS_API relics_status relics_query_remove(relics_query *query, const relics_type *type,
                                             relics_entity target);

/* As relics_despawn() on every match, all or none. */
RELICS_API relics_status relics_query_despawn(relics_query *query);

/* The state of a loop over a query. Each step gives a run of entities whose fields lie side by
 * side:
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
    size_t count;                  /* The number of entities in the current run. */
    const relics_entity *entities; /* Their ids, valid until the next step. */
    uint64_t opaque[30];           /* Private to the library. */
} relics_iter;

/* Begins a loop, which must be ended with relics_iter_end(). A loop that cannot begin has no steps,
 * and relics_iter_end() returns the reason. */
RELICS_API void relics_iter_begin(relics_query *query, relics_iter *it);

/* As relics_iter_begin(), but the loop visits every match of the last commit, even one whose match
 * a staged change has ended since. */
RELICS_API void relics_iter_begin_committed(relics_query *query, relics_iter *it);

/* Moves to the next run, which is never empty. Returns false after the last run, or after a
 * failure. */
RELICS_API bool relics_iter_next(relics_iter *it);

/* Ends a loop, finished or not, and commits its changes unless an outer scope is open. Returns the
 * failure of the loop, its filter or that commit, if there was one.
 *
 * A loop that is ended early consumes the changes that it did not reach. But if it is over the
 * `query` of a system that then fails, those wait, as do all but the first of its last run. */
RELICS_API relics_status relics_iter_end(relics_iter *it);

/* Returns the `it->count` values of one field of the `yield`-th yielding term, counting from zero.
 * Returns NULL where an optional term is absent, or if an index is out of range.
 *
 * Store only into terms that declare `writes`, and only into numeric, bool and entity fields. Such
 * stores count as changes to the whole run, but call no change observer. */
RELICS_API void *relics_iter_column(const relics_iter *it, int yield, int field);

/* As relics_iter_column(), but for one element of an array field. Each element is a column of its
 * own. */
RELICS_API void *relics_iter_element(const relics_iter *it, int yield, int field, uint32_t element);

#ifdef __cplusplus
}
#endif

#endif
