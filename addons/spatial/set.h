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
    uint64_t edition; /* rises whenever the tree changes */
    bool pristine;    /* the tree is exactly what a build would give */
} spatial_set;

typedef struct spatial_class {
    addon_class base;
    bool of_entities; /* otherwise ids are the script's own integers */
    /* Readies the tree for a search; with `pristine`, leaves it no loose or blank points. */
    relics_status (*catch_up)(spatial_set *set, bool pristine);
} spatial_class;

/* Moves the member at `old`, or adds one if that is NULL. It returns one more than the index of its
 * point; or zero, with nothing changed, if memory runs out. */
uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point);
void spatial_set_drop(spatial_set *set, spatial_point *member);

/* Counts one more search, and says whether going without a build has now cost as much as one does.
 * `surcharge` adds to the price of a build, and `alternative` to that of going without. */
bool spatial_set_is_due(spatial_set *set, uint64_t surcharge, uint64_t alternative);

/* Builds the tree over points that have no blank among them. If it fails, they are all loose. */
relics_status spatial_set_build(spatial_set *set);

/* For Lua, in lookups.c. */

/* As addon_define(), with the searches and `count` besides `methods`. It pushes nothing. */
void spatial_define(lua_State *L, const spatial_class *class, const luaL_Reg *methods);

/* Catches up, raising on failure. The set is sound until Lua next allocates or runs. */
void spatial_catch_up(lua_State *L, spatial_set *set, bool pristine);

/* Pushes the array of all members. */
int spatial_push_members(lua_State *L, spatial_set *set);

void spatial_check_point(lua_State *L, int first, int axes, double *at);
double spatial_check_distance(lua_State *L, int argument);

/* The constructors, in methods.c and points.c. */
void spatial_push_new_index(lua_State *L);
void spatial_push_new_points(lua_State *L);

#endif
