/* Edges between entities, and walks over them. To add an edge, call relics_set() with a value that
 * has a target. Every call here sees staged changes. */
#ifndef RELICS_GRAPH_H
#define RELICS_GRAPH_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which of an entity's edges to follow. */
typedef enum relics_direction {
    RELICS_OUT, /* Those that it is the source of, to their targets. */
    RELICS_IN,  /* Those that it is the target of, to their sources. */
    RELICS_BOTH /* Both kinds. Only walks accept this. */
} relics_direction;

/* Returns whether `source` has an edge of the relationship to `target`. */
RELICS_API bool relics_has_edge(const relics_world *world, relics_entity source,
                                const relics_type *type, relics_entity target);

/* As relics_get(), but copies the payload of the edge from `source` to `target`. */
RELICS_API relics_status relics_get_edge(relics_world *world, relics_entity source,
                                         const relics_type *type, relics_entity target, void *out);

/* Removes the edge from `source` to `target`. Removing what is absent does nothing, and removing an
 * edge never cascades. */
RELICS_API relics_status relics_remove_edge(relics_world *world, relics_entity source,
                                            const relics_type *type, relics_entity target);

/* Returns the target of the source's first edge of the relationship, or zero. */
RELICS_API relics_entity relics_target(const relics_world *world, relics_entity source,
                                       const relics_type *type);

/* Stores up to `capacity` of an entity's targets (RELICS_OUT) or sources (RELICS_IN) into `out`, in
 * the order they were linked. Returns how many there are, which may be more than `capacity`. */
RELICS_API size_t relics_neighbours(const relics_world *world, relics_entity entity,
                                    const relics_type *type, relics_direction direction,
                                    relics_entity *out, size_t capacity);

/* Sets the cost of an edge that a walk is about to follow. `*cost` starts as 1, or as the edge's
 * weight field; setting it to INFINITY skips the edge. The callback's structural changes are
 * staged. */
typedef relics_status (*relics_weigh_fn)(void *context, relics_entity source, relics_entity target,
                                         double *cost);

/* The options of relics_traverse() and relics_path(). */
typedef struct relics_walk_desc {
    const relics_type *type;    /* The relationship whose edges are followed. */
    relics_direction direction; /* Which way they are followed. Default: RELICS_OUT. */
    bool depth_first;           /* For relics_traverse(): go depth first, not breadth first. */
    /* For relics_traverse(): the most edges from the start. Default: no limit. */
    uint32_t max_depth;
    /* For relics_path(): the numeric payload field that holds an edge's cost. Default: each edge
     * costs 1. */
    const char *weight;
    relics_weigh_fn weigh; /* Changes an edge's cost, or skips the edge. It may be NULL. */
    void *context;         /* Passed to `weigh`. */
} relics_walk_desc;

/* One entity that a walk reached. */
typedef struct relics_step {
    relics_entity entity; /* The entity. */
    uint32_t depth;       /* How many edges the walk followed from the start to reach it. */
} relics_step;

/* What a walk found. The caller frees it with relics_route_free(). A failed walk leaves it
 * empty. */
typedef struct relics_route {
    relics_step *steps; /* The entities, in the order of the traversal or along the path. */
    size_t count;       /* The number of steps. */
    double cost;        /* For relics_path(): the sum of the costs of the path's edges. */
    size_t capacity;    /* The allocated length of `steps`, for relics_route_free(). */
} relics_route;

/* Lists each entity that can be reached from `start`, once, without `start` itself. */
RELICS_API relics_status relics_traverse(relics_world *world, relics_entity start,
                                         const relics_walk_desc *desc, relics_route *out);

/* Finds a cheapest path from `from` to `to`. The route includes both ends, and has no steps if
 * there is no path. A negative or NaN cost is RELICS_ERR_BAD_VALUE. */
RELICS_API relics_status relics_path(relics_world *world, relics_entity from, relics_entity to,
                                     const relics_walk_desc *desc, relics_route *out);

/* Frees the steps of a route that was found in `world`, and zeroes the route. */
RELICS_API void relics_route_free(relics_world *world, relics_route *route);

#ifdef __cplusplus
}
#endif

#endif
