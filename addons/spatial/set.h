/* A spatial set: a tree whose members can be added, moved and removed between searches. It is the
 * common base of a spatial index (index.h) and a point set (points.c). */
#ifndef SPATIAL_SET_H
#define SPATIAL_SET_H

#include "tree.h"

/* Rough costs for each point, where testing one point in a search costs 1. */
#define SPATIAL_COST_TO_READ 2    /* Reading its position from a column. */
#define SPATIAL_COST_TO_BUILD 20  /* Its share of a build. */
#define SPATIAL_COST_TO_UPDATE 60 /* Reading and moving it on its own. */

/* What a search needs of the tree. Each includes those before it. */
typedef enum spatial_need {
    SPATIAL_NEED_RANGES,   /* The members, and range queries. A cell list is enough. */
    SPATIAL_NEED_NODES,    /* The nodes. */
    SPATIAL_NEED_CANONICAL /* A canonical tree. */
} spatial_need;

/* The searches that give a kernel a list of ids. */
typedef enum spatial_list {
    SPATIAL_LIST_BALL,
    SPATIAL_LIST_BOX,
    SPATIAL_LIST_NEAREST,
    SPATIAL_LIST_ALL,
    SPATIAL_LIST_COUNT, /* Only its length is given. */
    SPATIAL_LISTS
} spatial_list;

/* The first member of both kinds of userdata. */
typedef struct spatial_set {
    addon_object object; /* Its class is the `base` of a spatial_class. */
    int axes;            /* The number of dimensions: 2 or 3. */
    spatial_tree tree;   /* Holds one point for each member, and the tombstones. */
    uint32_t members;    /* The number of points that are not tombstones. */
    uint64_t scan_cost;  /* Loose points and tombstones charged to searches since the last build. */
    uint64_t hit_count;  /* Results since the last build that a handle cache could have served. */
    uint64_t node_searches;  /* Range queries that the nodes have served since the last build. */
    uint32_t crowded_builds; /* How many more builds skip the cell list, as it was crowded. */
    uint64_t revision;       /* Rises whenever the tree changes. */
    /* The tree is exactly what a build would give now, so it has no loose points or tombstones. */
    bool canonical;
    bool has_handle_cache; /* SPATIAL_USER_VALUE_HANDLES was made since the last build. */

    ADDON_VEC(spatial_id) lists[SPATIAL_LISTS]; /* What each search last gave a kernel. */
    ADDON_VEC(double) distances;                /* The second list that `nearest` last gave. */
    ADDON_VEC(uint32_t) hits;                   /* Scratch for a kernel's range search. */
    ADDON_VEC(spatial_neighbour) neighbours;    /* Scratch for a kernel's `nearest`. */
} spatial_set;

/* The user values of a set. */
enum {
    SPATIAL_USER_VALUE_PAIRS = ADDON_USER_VALUE_WORLD + 1, /* The buffer of pairs.c, while idle. */
    SPATIAL_USER_VALUE_HANDLES /* The handle cache (see results.c). Only an index has it. */
};

/* What differs between a spatial index and a point set. */
typedef struct spatial_class {
    addon_class base; /* It comes first, so that spatial_class_of() can cast. */
    bool of_entities; /* Ids are entities, rather than integers that the script chose. */
    /* Readies the tree for a search. */
    relics_status (*catch_up)(spatial_set *set, spatial_need need);
} spatial_class;

/* Returns the class of a set. */
static inline const spatial_class *spatial_class_of(const spatial_set *set) {
    return (const spatial_class *)set->object.class;
}

/* Whether an id is that of an entity whose despawn is staged, or has happened since the search. */
static inline bool spatial_is_dead(const spatial_set *set, spatial_id id) {
    return spatial_class_of(set)->of_entities && !relics_alive(set->object.world, id);
}

/* Returns the world in which to ask whether the members of a set that has caught up are alive, or
 * NULL if they all are. */
static inline const relics_world *spatial_world_with_dead(const spatial_set *set) {
    bool any = spatial_class_of(set)->of_entities && relics_world_despawning(set->object.world);
    return any ? set->object.world : NULL;
}

/* Frees the set's arrays. */
void spatial_set_free(spatial_set *set);

/* As spatial_find(), but a NULL region finds every member. It may build a cell list. */
size_t spatial_set_find(spatial_set *set, const spatial_region *region, const spatial_hits *hits);

/* Replaces the member at `old` with `point`, or adds a member if `old` is NULL. `extent` is read
 * only if the tree has extents. Returns its point number, or zero, with the points unchanged, if
 * memory runs out. Pointers to points may dangle afterwards. */
uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point,
                         const spatial_extent *extent);

/* Removes a member, by turning its point into a tombstone. */
void spatial_set_remove(spatial_set *set, spatial_point *member);

/* Adds one more search to `scan_cost`, and returns whether not rebuilding has now cost more than a
 * build does. `extra_build_cost` is added to the cost of a build, and `update_cost` to the cost of
 * not rebuilding. */
bool spatial_set_rebuild_due(spatial_set *set, uint64_t extra_build_cost, uint64_t update_cost);

/* Drops the tombstones, which renumbers the points. A build must follow. */
void spatial_set_compact(spatial_set *set);

/* Builds what is needed over the points, among which there must be no tombstone. If memory runs out
 * it returns false and leaves every point loose, which range and nearest searches still handle. */
bool spatial_set_build(spatial_set *set, spatial_need need);

#endif
