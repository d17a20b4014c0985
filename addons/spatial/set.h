/* A set of points that can change and be searched: what an index and a point set have in common. */
#ifndef SPATIAL_SET_H
#define SPATIAL_SET_H

#include "tree.h"

/* Rough costs, where testing one point in a search is 1. */
#define SPATIAL_COST_TO_READ 2
#define SPATIAL_COST_TO_BUILD 20
#define SPATIAL_COST_TO_UPDATE 60

/* The first member of both kinds of userdata. */
typedef struct spatial_set {
    addon_object object;
    int axes;
    spatial_tree tree;
    uint32_t members;
    uint64_t debt;    /* loose and blank points that searches have met since the last build */
    uint64_t served;  /* hits that they have given since then */
    uint64_t edition; /* rises whenever the tree changes */
    bool pristine;    /* the tree is exactly what a build would give */
    bool has_handles; /* the user value SPATIAL_KEPT_HANDLES is that of the last build */
} spatial_set;

enum { SPATIAL_KEPT_HANDLES = ADDON_KEPT_WORLD + 1 }; /* only a set of entities has it */

typedef struct spatial_class {
    addon_class base;
    bool of_entities; /* otherwise ids are the script's own integers */
    /* Readies the tree for a search; with `pristine`, leaves it no loose or blank points. */
    relics_status (*catch_up)(spatial_set *set, bool pristine);
} spatial_class;

static inline const spatial_class *spatial_class_of(const spatial_set *set) {
    return (const spatial_class *)set->object.class;
}

/* Moves the member at `old`, or adds one if that is NULL. It returns one more than the index of its
 * point; or zero, with nothing changed, if memory runs out. */
uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point);
void spatial_set_drop(spatial_set *set, spatial_point *member);

/* Counts one more search, and says whether going without a build has now cost as much as one does.
 * `surcharge` adds to the price of a build, and `alternative` to that of going without. */
bool spatial_set_is_due(spatial_set *set, uint64_t surcharge, uint64_t alternative);

/* Builds the tree over points that have no blank among them. Without the memory, all are loose. */
bool spatial_set_build(spatial_set *set);

#endif
