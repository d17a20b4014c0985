/* What the Lua faces of an index and a point set share. Their receiver is at 1 on the stack. */
#ifndef SPATIAL_LOOKUPS_H
#define SPATIAL_LOOKUPS_H

#include "set.h"

/* As addon_define(), with the searches and `count` besides `methods`. It pushes nothing. */
void spatial_define(lua_State *L, const spatial_class *class, const luaL_Reg *methods);

void spatial_check_point(lua_State *L, int first, int axes, double *at);
double spatial_check_distance(lua_State *L, int argument);

/* Checks the receiver again, once Lua has allocated or run. */
static inline void spatial_recheck(lua_State *L, const spatial_set *set) {
    addon_check(L, 1, set->object.class);
}

/* Catches up, raising on failure. The set is sound until Lua next allocates or runs. */
static inline void spatial_catch_up(lua_State *L, spatial_set *set, bool pristine) {
    addon_enter(&set->object);
    addon_leave(L, &set->object, spatial_class_of(set)->catch_up(set, pristine));
}

/* Pushes an array of members, or nothing and false if one of them is dead. */
bool spatial_push_living(lua_State *L, const spatial_set *set, const spatial_id *ids, size_t count);

/* Pushes an array of those that are alive, by id. `ids` has room for twice their number. */
void spatial_push_sorted(lua_State *L, const spatial_set *set, spatial_id *ids, size_t count);

/* Catches up, and pushes an array of the members in a region, or of all if it is NULL, by id. */
void spatial_push_region(lua_State *L, spatial_set *set, const spatial_region *region);

/* Each defines a class, and pushes its constructor. */
void spatial_open_index(lua_State *L);
void spatial_open_points(lua_State *L);

#endif
