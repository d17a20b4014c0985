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

/* As addon_define(), but pushes nothing, and adds `lookups`, the searches and `count`. Signatures
 * depend on the number of axes, so a class has a metatable for each. */
void spatial_define(lua_State *L, const spatial_class *class, int axes, const luaL_Reg *methods,
                    const spatial_method *lookups);

/* As addon_new(), for a set of the world at stack index 1. */
spatial_set *spatial_new(lua_State *L, const spatial_class *class, int axes, int extras);

/* Checks and returns the receiver of a method, whose class is in the upvalue at that pseudo-index.
 */
static inline spatial_set *spatial_check_set(lua_State *L, int upvalue) {
    return addon_check(L, 1, lua_touserdata(L, upvalue));
}

/* Reads `axes` coordinates from stack index `first` on; z is zero in 2D. Raises on a non-number. */
static inline void spatial_check_point(lua_State *L, int first, int axes, double *at) {
    at[0] = addon_check_number(L, first, "x");
    at[1] = addon_check_number(L, first + 1, "y");
    at[2] = axes == 2 ? 0 : addon_check_number(L, first + 2, "z");
}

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
relics_status spatial_invoke_raycast(relics_call *call);
relics_status spatial_invoke_members(relics_call *call);
relics_status spatial_invoke_count(relics_call *call);

/* filters.c */

/* The last argument of a search, as the interpreter applies it. */
typedef struct spatial_filter {
    int argument; /* Its stack index, or zero if there is none. */
    int owner;    /* The stack index of the set whose members it tests. */
    /* It is a function, or a query with callbacks. A script can change the tree, so such a filter
     * is applied only to a copy of the candidates. */
    bool runs_scripts;
    spatial_sieve sieve; /* Has the query, if that has no callbacks. */
} spatial_filter;

/* Returns whether an argument is meant as a filter. A number or a boolean is not: it is ignored, as
 * a surplus result of the call that gave the arguments before it. */
static inline bool spatial_has_filter(lua_State *L, int argument) {
    int type = lua_type(L, argument);
    return type > LUA_TNIL && type != LUA_TNUMBER && type != LUA_TBOOLEAN;
}

/* The slow path of spatial_check_filter(). */
void spatial_read_filter(lua_State *L, const spatial_set *set, int argument, spatial_filter *out);

/* Returns the optional filter in an argument, which must stay on the stack. */
static inline spatial_filter spatial_check_filter(lua_State *L, const spatial_set *set,
                                                  int argument) {
    spatial_filter filter = {0};
    if (spatial_has_filter(L, argument)) {
        spatial_read_filter(L, set, argument, &filter);
    }
    return filter;
}

/* Fetches the query of a filter's sieve again, which a finalizer may have released if Lua has
 * allocated or run since spatial_check_filter(). */
static inline void spatial_renew_sieve(lua_State *L, const spatial_set *set,
                                       spatial_filter *filter) {
    if (filter->sieve.query) {
        filter->sieve.query = relics_lua_check_query(L, filter->argument);
        addon_check(L, filter->owner, set->object.class);
    }
}

/* Raises if the query of a filter's sieve has failed. */
static inline void spatial_check_sieve(lua_State *L, const spatial_filter *filter) {
    if (filter->sieve.status != RELICS_OK) {
        relics_lua_raise(L, filter->sieve.status);
    }
}

/* Returns whether a member is alive and passes a filter. Raises if the filter does, or if it closes
 * the set. */
bool spatial_passes(lua_State *L, const spatial_set *set, spatial_filter *filter, spatial_id id);

/* Moves the ids that spatial_passes() accepts to the front, testing them in order, and returns
 * their number. A script must be unable to change or free `ids`. */
size_t spatial_keep_passing(lua_State *L, const spatial_set *set, spatial_filter *filter,
                            spatial_id *ids, size_t count);

/* pairs.c: methods whose first upvalue is the class. */

int spatial_call_pairs(lua_State *L);      /* set:pairs(distance, fn, [filter]) */
int spatial_call_overlaps(lua_State *L);   /* set:overlaps(fn, [filter]) */
int spatial_call_pairs_with(lua_State *L); /* set:pairsWith(other, distance, fn, [filter]) */

/* ranked.c: the `interpret` of two host functions. */

int spatial_call_nearest(lua_State *L); /* set:nearest(x, y, [z], count, [max], [filter]) */
int spatial_call_raycast(lua_State *L); /* set:raycast(x0, y0, [z0], x1, y1, [z1], [filter]) */

/* Aims a ray whose `from` is set at a point. Returns false if its length is infinite. */
bool spatial_aim_ray(spatial_probe *ray, const double *to);

/* region.c */

/* set:region(region, [filter]), whose first upvalue is the class. */
int spatial_call_region(lua_State *L);

/* results.c */

/* Pushes a member: an entity, or nil if that is gone, or a point set's id. */
void spatial_push_member(lua_State *L, const spatial_set *set, spatial_id id);

/* Pushes an array of the members in `ids`, in that order. If any is a dead entity, it pushes
 * nothing and returns false. */
bool spatial_push_living(lua_State *L, const spatial_set *set, const spatial_id *ids, size_t count);

/* Pushes an array of the living members in `ids` that pass a filter, which may be NULL, sorted by
 * id. It overwrites `ids`, which must have room for 2 * `count`. */
void spatial_push_sorted(lua_State *L, const spatial_set *set, spatial_filter *filter,
                         spatial_id *ids, size_t count);

/* Catches up, and pushes an array of the members in `region`, or of all members if it is NULL,
 * sorted by id. The optional filter is in the argument `filter`. */
void spatial_push_region(lua_State *L, spatial_set *set, const spatial_region *region, int filter);

/* methods.c */

extern const spatial_class spatial_index_class;

/* Defines the class of spatial indexes, and pushes its constructor. */
void spatial_open_index(lua_State *L);

/* points.c */

extern const spatial_class spatial_points_class;

/* Defines the class of point sets, and pushes its constructor. */
void spatial_open_points(lua_State *L);

#endif
