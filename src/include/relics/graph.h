/* Edges and walks over them. relics_set() makes an edge from a value with a target. Every call
 * here sees staged changes. */
#ifndef RELICS_GRAPH_H
#define RELICS_GRAPH_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum relics_direction { RELICS_OUT, RELICS_IN, RELICS_BOTH } relics_direction;

RELICS_API bool relics_has_edge(const relics_world *world, relics_entity source,
                                const relics_type *type, relics_entity target);

/* Copies an edge's payload, as relics_get() does a component. */
RELICS_API relics_status relics_get_edge(relics_world *world, relics_entity source,
                                         const relics_type *type, relics_entity target, void *out);

/* Removing what is absent does nothing, and removing an edge never cascades. */
RELICS_API relics_status relics_remove_edge(relics_world *world, relics_entity source,
                                            const relics_type *type, relics_entity target);

/* The target of the first edge, or zero. */
RELICS_API relics_entity relics_target(const relics_world *world, relics_entity source,
                                       const relics_type *type);

/* Stores up to `capacity` of an entity's targets (RELICS_OUT) or sources (RELICS_IN) in the order
 * they were linked, and returns how many it has. */
RELICS_API size_t relics_neighbours(const relics_world *world, relics_entity entity,
                                    const relics_type *type, relics_direction direction,
                                    relics_entity *out, size_t capacity);

/* Prices an edge that a walk is about to follow. `*cost` comes as 1 or the weight field; setting
 * it to INFINITY skips the edge. Structural changes that it makes are staged. */
typedef relics_status (*relics_weigh_fn)(void *context, relics_entity source, relics_entity target,
                                         double *cost);

typedef struct relics_walk_desc {
    const relics_type *type;
    relics_direction direction;
    bool depth_first;   /* relics_traverse() only */
    uint32_t max_depth; /* relics_traverse() only; default: none */
    const char *weight; /* relics_path() only: the numeric payload field that is an edge's cost */
    relics_weigh_fn weigh;
    void *context;
} relics_walk_desc;

typedef struct relics_step {
    relics_entity entity;
    uint32_t depth; /* edges from the start */
} relics_step;

/* What a walk found. The caller frees it with relics_route_free(). */
typedef struct relics_route {
    relics_step *steps;
    size_t count;
    double cost;
    size_t capacity;
} relics_route;

/* Finds each entity that can be reached from `start`, once, without `start` itself. */
RELICS_API relics_status relics_traverse(relics_world *world, relics_entity start,
                                         const relics_walk_desc *desc, relics_route *out);

/* Finds a cheapest path, with both of its ends; it has no steps if there is none. A negative or
 * NaN cost is RELICS_ERR_BAD_VALUE. */
RELICS_API relics_status relics_path(relics_world *world, relics_entity from, relics_entity to,
                                     const relics_walk_desc *desc, relics_route *out);

RELICS_API void relics_route_free(relics_world *world, relics_route *route);

#ifdef __cplusplus
}
#endif

#endif
