/* A bounding volume hierarchy (BVH) over points in three dimensions. In 2D, z is zero.
 *
 * The tree is cheap enough to rebuild whenever most points have moved, so its nodes are never
 * refitted. Between builds, a point that moves leaves a tombstone in its leaf and becomes a *loose*
 * point: one of a list after the leaves, which every search scans.
 *
 * In 2D, a cell list (cells.c) can serve range queries, beside the nodes or in their place.
 *
 * Points can have *extents*, which make them the centres of balls or boxes. Those are in an array
 * of their own, so that a tree without them pays nothing. extents.c builds such a tree. */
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

/* The size of a member that is a ball or a box. At most one of the two is not zero, and no number
 * is negative or NaN. */
typedef struct spatial_extent {
    double half[SPATIAL_AXES]; /* Half of each side of a box. */
    double radius;             /* The radius of a ball. */
} spatial_extent;

/* A member's id and extent, while a build reorders the points. */
typedef struct spatial_stashed {
    spatial_id id;
    spatial_extent extent;
} spatial_stashed;

/* An axis-aligned bounding box. */
typedef struct spatial_aabb {
    double low[SPATIAL_AXES], high[SPATIAL_AXES]; /* Its lowest and highest corners, inclusive. */
} spatial_aabb;

/* A bounding box that encloses nothing. */
#define SPATIAL_NO_BOUNDS                                                                          \
    ((spatial_aabb){{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}})

/* A node of the tree. Nodes are stored in preorder, followed by a sentinel that has only `first`. A
 * branch has two children: the node after it, and that child's `skip`. */
typedef struct spatial_node {
    spatial_aabb bounds; /* Encloses the members of its subtree. */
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
    bool has_extents;              /* It never changes. If it is set, there is never a cell list. */
    ADDON_VEC(spatial_extent) extents; /* If so, the extent of each point. `count` is not used. */
    ADDON_VEC(spatial_stashed) stash;  /* Scratch for a build with extents. */
    ADDON_VEC(spatial_point) spare;    /* Scratch for a build: a copy of the range being sorted. */
    /* Scratch for a build: Morton keys, before and after sorting. */
    ADDON_VEC(uint16_t) keys, sorted_keys;
    ADDON_VEC(uint32_t) histogram; /* Scratch for a build: a counter for each key. */
} spatial_tree;

/* Returns whether any of three coordinates is NaN. */
static inline bool spatial_has_nan(const double *at) {
    return isunordered(at[0], at[1]) || isnan(at[2]);
}

/* Grows `bounds` to enclose the bounding box from `low` to `high`. */
static inline void spatial_enclose(spatial_aabb *bounds, const double *low, const double *high) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bounds->low[axis] = bounds->low[axis] < low[axis] ? bounds->low[axis] : low[axis];
        bounds->high[axis] = bounds->high[axis] > high[axis] ? bounds->high[axis] : high[axis];
    }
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

/* extents.c: the steps that spatial_build() adds for a tree with extents. */

/* Moves the ids and extents to `stash`, and gives each point its place there as its id, so that the
 * points can be reordered alone. Returns false, with nothing changed, if memory runs out. */
bool spatial_stash_extents(spatial_tree *tree, relics_world *world);

/* Moves the members that are far larger than most to the end of a range of stashed points, and
 * returns how many others there are. That is never zero. */
uint32_t spatial_set_aside_large(spatial_tree *tree, uint32_t first, uint32_t count);

/* Undoes spatial_stash_extents(), in the new order of the points. */
void spatial_unstash_extents(spatial_tree *tree);

/* Returns the bounding box of the members from `first` up to `end`. */
spatial_aabb spatial_bounds_of_members(const spatial_tree *tree, uint32_t first, uint32_t end);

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

/* nearest.c */

/* Which entities a search accepts. It runs no script. All zeros accepts every id. */
typedef struct spatial_sieve {
    const relics_world *alive_in; /* Unless it is NULL, they must be alive in this world. */
    relics_query *query;          /* Unless it is NULL, they must match this query. */
    relics_status status;         /* The first failure of that query, which then rejects all. */
} spatial_sieve;

/* Returns whether a sieve can reject anything. */
static inline bool spatial_sieve_is_active(const spatial_sieve *sieve) {
    return sieve->alive_in || sieve->query;
}

/* Returns whether an id passes a sieve. */
static inline bool spatial_sieve_accepts(spatial_sieve *sieve, spatial_id id) {
    bool passes = !sieve->alive_in || relics_alive(sieve->alive_in, id);
    if (passes && sieve->query && sieve->status == RELICS_OK) {
        sieve->status = relics_query_contains(sieve->query, id, &passes);
    }
    return passes && sieve->status == RELICS_OK;
}

/* What a ranked search measures from: a point, or the start of a ray. */
typedef struct spatial_probe {
    double from[SPATIAL_AXES];  /* That point. */
    double along[SPATIAL_AXES]; /* For a ray, the way to its end. */
    double reach; /* The greatest distance of a result. For a ray, that is the fraction 1. */
    bool is_ray;  /* It finds only what the ray hits, and measures in fractions of the way. */
} spatial_probe;

/* One result of spatial_nearest(). */
typedef struct spatial_neighbour {
    double square;   /* The squared distance, which may overflow to infinity; or the fraction. */
    double distance; /* The distance. During the search it is zero unless `square` overflowed. */
    spatial_id id;   /* The member. */
} spatial_neighbour;

/* Returns whether `a` comes before `b` among the results. */
static inline bool spatial_ranks_before(const spatial_neighbour *a, const spatial_neighbour *b) {
    if (a->square != b->square) {
        return a->square < b->square;
    }
    return a->distance != b->distance ? a->distance < b->distance : a->id < b->id;
}

/* Stores up to `count` members that pass the sieve and are nearest to the probe, ordered by
 * distance and then by id, and returns how many it stored. */
size_t spatial_nearest(const spatial_tree *tree, const spatial_probe *probe, spatial_sieve *sieve,
                       spatial_neighbour *out, size_t count);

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

/* Returns how many doubles of scratch space spatial_pairs() needs for so many points. */
static inline size_t spatial_pairs_scratch(size_t points) {
    return SPATIAL_AXES * (points + SPATIAL_LANES);
}

/* Gives `visit` each pair of members at most `radius` apart, once. The tree must have nodes, and no
 * loose points. If `second_root` is not zero, the nodes from there on are a second tree, and each
 * pair has its `a` from the first and its `b` from the second.
 *
 * The search owns no resources, so `visit` may raise a Lua error. There can be
 * billions of pairs, so it stops with RELICS_ERR_LIMIT if the budget of `L` runs out. */
relics_status spatial_pairs(lua_State *L, const spatial_tree *tree, uint32_t second_root,
                            double radius, double *scratch, spatial_pair_fn visit, void *context);

/* sort.c */

/* Sorts distinct ids into ascending order. `spare` is scratch space for `count` ids. */
void spatial_sort(spatial_id *ids, spatial_id *spare, size_t count);

#endif
