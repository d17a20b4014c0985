/* set:nearest() and set:raycast() in the interpreter.
 *
 * A filter that runs scripts cannot be called while the tree is being walked. So the best few
 * candidates are copied out and tested in order, and if too few pass, the search is repeated for
 * several times as many. */
#include "lookups.h"

#define STACK_NEIGHBOURS 64
#define GROWTH 4 /* How many times as many candidates each further search takes. */

/* An array of results, on the C stack while it is short. */
typedef struct ranking {
    spatial_neighbour *items; /* `few`, or the block of a userdata on the Lua stack. */
    spatial_id *ids;          /* Room for as many ids. */
    spatial_neighbour few[STACK_NEIGHBOURS];
    spatial_id few_ids[STACK_NEIGHBOURS];
} ranking;

/* Makes room for `count` results. It may push a userdata, after which it catches up again. */
static inline void make_room(lua_State *L, spatial_set *set, ranking *results, size_t count) {
    results->items = results->few;
    results->ids = results->few_ids;
    if (count > STACK_NEIGHBOURS) {
        results->items =
            lua_newuserdatauv(L, count * (sizeof *results->items + sizeof *results->ids), 0);
        results->ids = (spatial_id *)(results->items + count);
        spatial_recheck(L, set);
        spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    }
}

/* As rank(), for a filter that runs scripts. */
static size_t rank_by_script(lua_State *L, spatial_set *set, const spatial_probe *probe,
                             spatial_filter *filter, spatial_neighbour *out, size_t wanted) {
    size_t count = 0, members = set->members;
    spatial_neighbour last = {.square = -1}; /* The last candidate that was tested. */
    int top = lua_gettop(L);
    for (size_t taken = wanted;; taken = taken < members / GROWTH ? taken * GROWTH : members) {
        ranking candidates;
        lua_settop(L, top);
        spatial_catch_up(L, set, SPATIAL_NEED_NODES);
        make_room(L, set, &candidates, taken);
        size_t found = spatial_nearest(&set->tree, probe, &filter->sieve, candidates.items, taken);
        for (size_t i = 0; i < found && count < wanted; i++) {
            if (spatial_ranks_before(&last, &candidates.items[i])) {
                out[count] = last = candidates.items[i];
                count += spatial_passes(L, set, filter, last.id);
            }
        }
        if (count == wanted || found < taken || taken >= members) {
            lua_settop(L, top);
            return count;
        }
    }
}

/* Stores the best `wanted` members that pass a filter, and returns their number. The set must have
 * caught up. */
static inline size_t rank(lua_State *L, spatial_set *set, const spatial_probe *probe,
                          spatial_filter *filter, spatial_neighbour *out, size_t wanted) {
    if (filter->runs_scripts) {
        return rank_by_script(L, set, probe, filter, out, wanted);
    }
    spatial_renew_sieve(L, set, filter);
    filter->sieve.alive_in = spatial_world_with_dead(set);
    size_t count = spatial_nearest(&set->tree, probe, &filter->sieve, out, wanted);
    spatial_check_sieve(L, filter);
    return count;
}

static size_t check_count(lua_State *L, int argument) {
    double count = addon_check_number(L, argument, "the count");
    if (!(count >= 0) || count != floor(count)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "the count must be a whole number and not negative, got %f", count);
    }
    return count < UINT32_MAX ? (size_t)count : UINT32_MAX;
}

/* Pushes the arrays of members and distances. It leaves out those that a filter or a finalizer has
 * despawned since they were found. */
static void push_ranking(lua_State *L, const spatial_set *set, ranking *results, size_t count) {
    spatial_neighbour *items = results->items;
    for (size_t i = 0; i < count; i++) {
        results->ids[i] = items[i].id;
    }
    while (!spatial_push_living(L, set, results->ids, count)) {
        size_t alive = 0;
        for (size_t i = 0; i < count; i++) {
            items[alive] = items[i];
            results->ids[alive] = items[i].id;
            alive += relics_alive(set->object.world, items[i].id);
        }
        count = alive;
    }
    lua_createtable(L, count < INT32_MAX ? (int)count : 0, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(L, items[i].distance);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

int spatial_call_nearest(lua_State *L) {
    spatial_set *set = spatial_check_set(L, RELICS_UPVALUE(1));
    spatial_probe probe = {.reach = INFINITY};
    spatial_check_point(L, 2, set->axes, probe.from);
    size_t wanted = check_count(L, 2 + set->axes);
    int max = 3 + set->axes, type = lua_type(L, max);
    bool filter_is_early =
        (type == LUA_TFUNCTION || type == LUA_TUSERDATA) && lua_isnoneornil(L, max + 1);
    if (type > LUA_TNIL && !filter_is_early) {
        probe.reach = spatial_check_distance(L, max);
    }
    spatial_filter filter = spatial_check_filter(L, set, filter_is_early ? max : max + 1);

    ranking results;
    spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    wanted = wanted < set->members ? wanted : set->members;
    make_room(L, set, &results, wanted);
    push_ranking(L, set, &results, rank(L, set, &probe, &filter, results.items, wanted));
    return 2;
}

bool spatial_aim_ray(spatial_probe *ray, const double *to) {
    bool finite = true;
    ray->is_ray = true;
    ray->reach = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        ray->along[axis] = to[axis] - ray->from[axis];
        finite &= !isinf(ray->along[axis]) && !isinf(to[axis]);
    }
    return finite;
}

int spatial_call_raycast(lua_State *L) {
    spatial_set *set = spatial_check_set(L, RELICS_UPVALUE(1));
    spatial_probe ray = {0};
    double to[SPATIAL_AXES] = {0};
    spatial_check_point(L, 2, set->axes, ray.from);
    spatial_check_point(L, 2 + set->axes, set->axes, to);
    if (!spatial_aim_ray(&ray, to)) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "a ray must have a finite length");
    }
    spatial_filter filter = spatial_check_filter(L, set, 2 + 2 * set->axes);

    spatial_neighbour hit;
    spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    /* The filter may despawn the member that it accepts. */
    if (rank(L, set, &ray, &filter, &hit, 1) && !spatial_is_dead(set, hit.id)) {
        spatial_push_member(L, set, hit.id);
        lua_pushnumber(L, hit.distance);
    } else {
        lua_pushnil(L);
        lua_pushnil(L);
    }
    return 2;
}
