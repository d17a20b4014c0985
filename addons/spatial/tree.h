/* A tree of bounding boxes over points in three dimensions; a 2D index has z = 0.
 *
 * It is cheap enough to build afresh whenever most points have moved. Between builds, a point that
 * moves is blanked in its leaf and joins a loose tail that every search scans. */
#ifndef SPATIAL_TREE_H
#define SPATIAL_TREE_H

#include "../support/object.h"

#include <math.h>

#define SPATIAL_AXES 3

/* An entity, or in a point set an integer of the script's. It is never zero. */
typedef relics_entity spatial_id;

/* A blank has no id, and NaN coordinates so that no search finds it. */
typedef struct spatial_point {
    double at[SPATIAL_AXES];
    spatial_id id;
} spatial_point;

typedef struct spatial_box {
    double low[SPATIAL_AXES], high[SPATIAL_AXES];
} spatial_box;

/* Nodes lie in depth-first order, followed by one that marks the end. A branch has two children:
 * the node after it, and that one's `next`. */
typedef struct spatial_node {
    spatial_box box;
    spatial_id least; /* the lowest id below it, which prunes ties among coincident points */
    uint32_t first;   /* its points run from here to the first of `next` */
    uint32_t next;    /* the node after its subtree */
} spatial_node;

typedef struct spatial_tree {
    ADDON_VEC(spatial_point) points; /* those in leaves, those with a NaN, then the loose ones */
    uint32_t loose;                  /* where the loose ones start */
    ADDON_VEC(spatial_node) nodes;   /* `count` leaves out the end marker */
    ADDON_VEC(spatial_point) spare;  /* this and the rest are scratch for building */
    ADDON_VEC(uint16_t) keys, sorted_keys;
    ADDON_VEC(uint32_t) cells;
} spatial_tree;

static inline bool spatial_has_nan(const double *at) {
    return isnan(at[0]) || isnan(at[1]) || isnan(at[2]);
}

static inline bool spatial_is_leaf(const spatial_tree *tree, uint32_t node) {
    return tree->nodes.items[node].next == node + 1;
}

/* Where a node's points end. */
static inline uint32_t spatial_end(const spatial_tree *tree, uint32_t node) {
    return tree->nodes.items[tree->nodes.items[node].next].first;
}

/* Reorders `points` and builds the nodes over them. It is false if memory runs out. */
bool spatial_build(spatial_tree *tree, relics_world *world);
void spatial_tree_free(spatial_tree *tree, relics_world *world);

/* A ball around `box.low` if it has a radius that is not negative, or else the box. */
typedef struct spatial_region {
    spatial_box box;
    double radius;
} spatial_region;

/* Stores the indices of up to `capacity` of the points in a region, and returns how many there
 * are. */
size_t spatial_find(const spatial_tree *tree, const spatial_region *region, uint32_t *out,
                    size_t capacity);

typedef struct spatial_neighbour {
    double square;   /* of the distance */
    double distance; /* during the search, set only where the square has overflowed */
    spatial_id id;
} spatial_neighbour;

/* Stores the `count` points nearest to a ball's centre and within it, nearest first and then by
 * id, and returns how many it found. Unless `world` is NULL, it passes over the dead. */
size_t spatial_nearest(const spatial_tree *tree, const relics_world *world,
                       const spatial_region *ball, spatial_neighbour *out, size_t count);

/* Visits each pair of points at most `radius` apart, once, in a tree with no loose points. It holds
 * nothing, so `visit` may raise. */
typedef void (*spatial_pair_fn)(void *context, uint32_t a, uint32_t b);
void spatial_pairs(const spatial_tree *tree, double radius, spatial_pair_fn visit, void *context);

double spatial_distance(const double *a, const double *b);

/* Sorts distinct ids, with as much room again in `spare`. */
void spatial_sort(spatial_id *ids, spatial_id *spare, size_t count);

#endif
