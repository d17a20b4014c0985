/* What the Lua methods of a spatial index and of a point set share. A function here that takes a
 * set expects that set's userdata, the method's receiver, at stack index 1. */
#ifndef SPATIAL_LOOKUPS_H
#define SPATIAL_LOOKUPS_H

#include "set.h"

/* lookups.c */

/* A method that kernels can call: a host function whose first parameter is the set. */
typedef struct spatial_method {
    const char *name;                           /* NULL ends a list of methods. */
    const char *parameters, *results;           /* Its signature. */
    relics_status (*invoke)(relics_call *call); /* What kernels call. */
    lua_CFunction interpret;                    /* What the interpreter calls. */
} spatial_method;

/* As addon_define_as(), but pushes nothing, and adds `lookups`, the searches and `count`. */
void spatial_define(lua_State *L, const spatial_class *class, const char *key,
                    const luaL_Reg *methods, const spatial_method *lookups);

/* Reads `axes` coordinates into `at`, starting at stack index `first`. Raises on a non-number. */
void spatial_check_point(lua_State *L, int first, int axes, double *at);

/* Returns the absolute value of the number in an argument. Raises on NaN or a non-number. */
double spatial_check_distance(lua_State *L, int argument);

/* Raises if the receiver or its world has been closed. Call it after Lua has allocated or run. */
static inline void spatial_recheck(lua_State *L, const spatial_set *set) {
    addon_check(L, 1, set->object.class);
}

/* Calls the class's `catch_up`, and raises on failure. The set then stays open and up to date until
 * Lua next allocates or runs. */
static inline void spatial_catch_up(lua_State *L, spatial_set *set, spatial_need need) {
    addon_enter(&set->object);
    addon_leave(L, &set->object, spatial_class_of(set)->catch_up(set, need));
}

/* compiled.c */

/* Returns the set that a kernel's call is on, or NULL if it cannot be used. */
spatial_set *spatial_receiver(relics_call *call);

/* The `invoke` of each shared method. `members` is an index's `entities` and a point set's `ids`.
 */
relics_status spatial_invoke_circle(relics_call *call);
relics_status spatial_invoke_sphere(relics_call *call);
relics_status spatial_invoke_rect(relics_call *call);
relics_status spatial_invoke_box(relics_call *call);
relics_status spatial_invoke_nearest(relics_call *call);
relics_status spatial_invoke_members(relics_call *call);
relics_status spatial_invoke_count(relics_call *call);

/* pairs.c */

/* set:pairs(distance, fn), once the receiver has been checked. */
int spatial_call_pairs(lua_State *L);

/* results.c */

/* Pushes an array of the members in `ids`, in that order. If any is a dead entity, it pushes
 * nothing and returns false. */
bool spatial_push_living(lua_State *L, const spatial_set *set, const spatial_id *ids, size_t count);

/* Pushes an array of the living members in `ids`, sorted by id. It overwrites `ids`, which must
 * have room for 2 * `count`. */
void spatial_push_sorted(lua_State *L, const spatial_set *set, spatial_id *ids, size_t count);

/* Catches up, and pushes an array of the members in `region`, or of all members if it is NULL,
 * sorted by id. It may replace whatever is on the stack above the receiver. */
void spatial_push_region(lua_State *L, spatial_set *set, const spatial_region *region);

/* methods.c */

/* Defines the class of spatial indexes, and pushes its constructor. */
void spatial_open_index(lua_State *L);

/* points.c */

/* Defines the class of point sets, and pushes its constructor. */
void spatial_open_points(lua_State *L);

#endif
