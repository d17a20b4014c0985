/* A bounding volume hierarchy (BVH) over points in three dimensions. In 2D, z is zero.
 *
 * The tree is cheap enough to rebuild whenever most points have moved, so its nodes are never
 * refitted. Between builds, a point that moves leaves a tombstone in its leaf and becomes a *loose*
 * point: one of a list after the leaves, which every search scans.
 *
 * In 2D, a cell list (cells.c) can serve range queries, beside the nodes or in their place. */
#ifndef SPATIAL_TREE_H
#define SPATIAL_TREE_H

#include "../support/object.h"

#include <math.h>

#define SPATIAL_AXES 3
#define SPATIAL_LEAF_POINTS 32 /* The most points in a leaf. */
#define SPATIAL_LANES 8        /* The most points that a search tests at once. */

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

/* A cell list over the points that are not loose. */
typedef struct spatial_cells {
    double origin[2], scale[2]; /* The grid's lowest corner, and its grid cells per unit. */
    double last[2];             /* Its last column and row. */
    uint32_t columns;           /* The grid cells in a row. */
    ADDON_VEC(uint32_t) order;  /* The indices of the points, by grid cell. */
    ADDON_VEC(uint32_t)
    starts;                   /* Where each grid cell starts in `order`, and where the last ends. */
    ADDON_VEC(uint32_t) keys; /* Scratch for a build: each point's grid cell. */
} spatial_cells;

/* The points, and the nodes over them. All zeros is an empty tree. */
typedef struct spatial_tree {
    /* The points in leaves, then those that had a NaN at the last build, then the loose ones. */
    ADDON_VEC(spatial_point) points;
    uint32_t first_loose;          /* The index of the first loose point. */
    ADDON_VEC(spatial_node) nodes; /* The root is first. `count` leaves out the sentinel. */
    bool has_nodes;                /* If not, there are none, and only range queries can be made. */
    bool has_cells;                /* `cells` is up to date. */
    spatial_cells cells;           /* The cell list. */
    ADDON_VEC(spatial_point) spare; /* Scratch for a build: a copy of the range being sorted. */
    /* Scratch for a build: Morton keys, before and after sorting. */
    ADDON_VEC(uint16_t) keys, sorted_keys;
    ADDON_VEC(uint32_t) histogram; /* Scratch for a build: a counter for each key. */
} spatial_tree;

/* Returns whether any of three coordinates is NaN. */
static inline bool spatial_has_nan(const double *at) {
    return isunordered(at[0], at[1]) || isnan(at[2]);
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

/* Where a range query stores the points that it finds. */
typedef struct spatial_hits {
    uint32_t *indices; /* Their indices. */
    spatial_id *ids;   /* Their ids. */
    size_t capacity;   /* The length of both arrays. */
} spatial_hits;

/* Stores the points in a region, and returns their number. A result beyond `capacity` only says
 * how much room to try next. */
size_t spatial_find(const spatial_tree *tree, const spatial_region *region,
                    const spatial_hits *hits);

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

/* cells.c */

/* Builds the cell list of a 2D tree, without moving a point. Returns false if it would be crowded,
 * or memory runs out. */
bool spatial_build_cells(spatial_tree *tree, relics_world *world);

/* As spatial_find(), without the loose points. The square of a ball's radius must be finite. */
size_t spatial_find_in_cells(const spatial_tree *tree, const spatial_region *region,
                             const spatial_hits *hits);

/* close_pairs.c */

/* The indices of two points. */
typedef struct spatial_pair {
    uint32_t a, b;
} spatial_pair;

/* The most pairs that two leaves can have. */
enum { SPATIAL_PAIRS_AT_MOST = SPATIAL_LEAF_POINTS * SPATIAL_LEAF_POINTS };

/* Receives up to SPATIAL_PAIRS_AT_MOST of the pairs, in order. */
typedef void (*spatial_pair_fn)(void *context, const spatial_pair *pairs, size_t count);

/* Returns how many doubles of scratch space spatial_pairs() needs. */
static inline size_t spatial_pairs_scratch(const spatial_tree *tree) {
    return SPATIAL_AXES * ((size_t)tree->points.count + SPATIAL_LANES);
}

/* Gives `visit` each pair of points at most `radius` apart, once. The tree must have nodes, and no
 * loose points. The search owns no resources, so `visit` may raise a Lua error. There can be
 * billions of pairs, so it stops with RELICS_ERR_LIMIT if the budget of `L` runs out. */
relics_status spatial_pairs(lua_State *L, const spatial_tree *tree, double radius, double *scratch,
                            spatial_pair_fn visit, void *context);

/* sort.c */

/* Sorts distinct ids into ascending order. `spare` is scratch space for `count` ids. */
void spatial_sort(spatial_id *ids, spatial_id *spare, size_t count);

#endif
