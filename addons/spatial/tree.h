/* A bounding volume hierarchy (BVH) over points in three dimensions. In 2D, z is zero.
 *
 * The tree is cheap enough to rebuild whenever most points have moved, so its nodes are never
 * refitted. Between builds, a point that moves leaves a tombstone in its leaf and becomes a *loose*
 * point: one of a list after the leaves, which every search scans. */
#ifndef SPATIAL_TREE_H
#define SPATIAL_TREE_H

#include "../support/object.h"

#include <math.h>

#define SPATIAL_AXES 3

/* A member's id: an entity, or in a point set an integer that the script chose. Never zero. */
typedef relics_entity spatial_id;

/* A member's position, or a tombstone. A *point number* is a point's index in the tree plus one, so
 * that zero can mean none. */
typedef struct spatial_point {
    double at[SPATIAL_AXES]; /* The coordinates; NaN in a tombstone, so that no search finds it. */
    spatial_id id;           /* The member, or zero in a tombstone. */
} spatial_point;

/* An axis-aligned bounding box. */
typedef struct spatial_aabb {
    double low[SPATIAL_AXES], high[SPATIAL_AXES]; /* Its lowest and highest corners, inclusive. */
} spatial_aabb;

/* A node of the tree. Nodes are stored in preorder, followed by a sentinel that has only `first`. A
 * branch has two children: the node after it, and that child's `skip`. */
typedef struct spatial_node {
    spatial_aabb bounds; /* Encloses the points of its subtree. */
    spatial_id min_id;   /* The subtree's lowest id, which prunes ties among coincident points. */
    uint32_t first;      /* The index of its first point. They end at the `first` of `skip`. */
    uint32_t skip;       /* The index of the node after its subtree. */
} spatial_node;

/* The points, and the nodes over them. All zeros is an empty tree. */
typedef struct spatial_tree {
    /* The points in leaves, then those that had a NaN at the last build, then the loose ones. */
    ADDON_VEC(spatial_point) points;
    uint32_t first_loose;           /* The index of the first loose point. */
    ADDON_VEC(spatial_node) nodes;  /* The root is first. `count` leaves out the sentinel. */
    ADDON_VEC(spatial_point) spare; /* Scratch for a build: a copy of the range being sorted. */
    /* Scratch for a build: Morton keys, before and after sorting. */
    ADDON_VEC(uint16_t) keys, sorted_keys;
    ADDON_VEC(uint32_t) histogram; /* Scratch for a build: a counter for each key. */
} spatial_tree;

/* Returns whether any of three coordinates is NaN. */
static inline bool spatial_has_nan(const double *at) {
    return isnan(at[0]) || isnan(at[1]) || isnan(at[2]);
}

/* Returns whether a node has no children. */
static inline bool spatial_is_leaf(const spatial_tree *tree, uint32_t node) {
    return tree->nodes.items[node].skip == node + 1;
}

/* Returns the index after the last point of a node's subtree. */
static inline uint32_t spatial_points_end(const spatial_tree *tree, uint32_t node) {
    return tree->nodes.items[tree->nodes.items[node].skip].first;
}

/* build.c */

/* Reorders `points` and builds the nodes over them, leaving none loose. Returns false if memory
 * runs out, which keeps every point but leaves the nodes unusable. */
bool spatial_build(spatial_tree *tree, relics_world *world);

/* Frees the tree's arrays, which are in the memory of `world`. */
void spatial_tree_free(spatial_tree *tree, relics_world *world);

/* search.c */

/* The area to search: a ball or a bounding box. Its border is included. */
typedef struct spatial_region {
    spatial_aabb bounds; /* The bounding box. For a ball, `low` is the centre. */
    double radius;       /* The ball's radius, or negative for a bounding box. */
} spatial_region;

/* Stores the indices of up to `capacity` of the points in a region. Returns how many the region
 * holds, which may be more than were stored. */
size_t spatial_find(const spatial_tree *tree, const spatial_region *region, uint32_t *out,
                    size_t capacity);

/* One result of spatial_nearest(). */
typedef struct spatial_neighbour {
    double square;   /* The squared distance, which may overflow to infinity. */
    double distance; /* The distance. During the search it is zero unless `square` overflowed. */
    spatial_id id;   /* The member. */
} spatial_neighbour;

/* Stores up to `count` points that are within a ball and nearest to its centre, ordered by distance
 * and then by id, and returns how many it stored. Unless `world` is NULL, it skips entities that
 * are not alive in that world. */
size_t spatial_nearest(const spatial_tree *tree, const relics_world *world,
                       const spatial_region *ball, spatial_neighbour *out, size_t count);

/* Receives the indices of two points. */
typedef void (*spatial_pair_fn)(void *context, uint32_t a, uint32_t b);

/* Calls `visit` once for each pair of points at most `radius` apart. The tree must have no loose
 * points. The search owns no resources, so `visit` may raise a Lua error. There can be billions of
 * pairs, so it stops with RELICS_ERR_LIMIT if the budget of `L` runs out. */
relics_status spatial_pairs(lua_State *L, const spatial_tree *tree, double radius,
                            spatial_pair_fn visit, void *context);

/* Returns the Euclidean distance between two points, even if its square overflows. */
double spatial_distance(const double *a, const double *b);

/* sort.c */

/* Sorts distinct ids into ascending order. `spare` is scratch space for `count` ids. */
void spatial_sort(spatial_id *ids, spatial_id *spare, size_t count);

#endif
