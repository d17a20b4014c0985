/* The search methods that a spatial index and a point set share, and the native module's entry
 * point.
 *
 * Any Lua allocation can run a finalizer that changes or closes the set, so the receiver is checked
 * again after each one before the tree is read. */
#include "lookups.h"

#include <string.h>

#define STACK_NEIGHBOURS 64

int addon_open_spatial(lua_State *L);

/* Checks and returns the receiver of a method. The method's upvalue is the expected class. */
static spatial_set *check_set(lua_State *L) {
    return addon_check(L, 1, lua_touserdata(L, RELICS_UPVALUE(1)));
}

static spatial_set *check_axes(lua_State *L, int axes) {
    spatial_set *set = check_set(L);
    if (set->axes != axes) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "this %s is %dD: use %s",
                         set->object.class->name, set->axes,
                         axes == 2 ? "sphere or box" : "circle or rect");
    }
    return set;
}

void spatial_check_point(lua_State *L, int first, int axes, double *at) {
    static const char *const names[SPATIAL_AXES] = {"x", "y", "z"};
    for (int axis = 0; axis < axes && axis < SPATIAL_AXES; axis++) {
        at[axis] = addon_check_number(L, first + axis, names[axis]);
    }
}

double spatial_check_distance(lua_State *L, int argument) {
    double radius = addon_check_number(L, argument, "the distance");
    if (isnan(radius)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the distance is NaN");
    }
    return fabs(radius);
}

static int find_ball(lua_State *L, int axes) {
    spatial_set *set = check_axes(L, axes);
    spatial_region ball = {0};
    spatial_check_point(L, 2, axes, ball.bounds.low);
    ball.radius = spatial_check_distance(L, 2 + axes);
    spatial_push_region(L, set, &ball);
    return 1;
}

static int find_box(lua_State *L, int axes) {
    spatial_set *set = check_axes(L, axes);
    spatial_region region = {.radius = -1}; /* A negative radius selects the bounding box. */
    spatial_check_point(L, 2, axes, region.bounds.low);
    spatial_check_point(L, 2 + axes, axes, region.bounds.high);
    spatial_push_region(L, set, &region);
    return 1;
}

static int set_circle(lua_State *L) {
    return find_ball(L, 2);
}
static int set_sphere(lua_State *L) {
    return find_ball(L, 3);
}
static int set_rect(lua_State *L) {
    return find_box(L, 2);
}
static int set_box(lua_State *L) {
    return find_box(L, 3);
}

static size_t check_count(lua_State *L, int argument) {
    double count = addon_check_number(L, argument, "the count");
    if (!(count >= 0) || count != floor(count)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "the count must be a whole number and not negative, got %f", count);
    }
    return count < UINT32_MAX ? (size_t)count : UINT32_MAX;
}

/* set:nearest(x, y, [z], count, [maxDistance]) -> members, distances */
static int set_nearest(lua_State *L) {
    spatial_set *set = check_set(L);
    spatial_region ball = {.radius = INFINITY};
    spatial_check_point(L, 2, set->axes, ball.bounds.low);
    size_t wanted = check_count(L, 2 + set->axes), count;
    if (!lua_isnoneornil(L, 3 + set->axes)) {
        ball.radius = spatial_check_distance(L, 3 + set->axes);
    }

    spatial_neighbour few[STACK_NEIGHBOURS], *found = few;
    spatial_id few_ids[STACK_NEIGHBOURS], *ids = few_ids;
    spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    wanted = wanted < set->members ? wanted : set->members;
    if (wanted > STACK_NEIGHBOURS) {
        found = lua_newuserdatauv(L, wanted * (sizeof *found + sizeof *ids), 0);
        ids = (spatial_id *)(found + wanted);
        spatial_recheck(L, set);
        spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    }
    /* The first search assumes that all members are alive. If it returns a dead one, the search is
     * repeated with a check on each candidate. */
    for (const relics_world *alive_in = NULL;; alive_in = set->object.world) {
        count = spatial_nearest(&set->tree, alive_in, &ball, found, wanted);
        for (size_t i = 0; i < count; i++) {
            ids[i] = found[i].id;
        }
        if (spatial_push_living(L, set, ids, count)) {
            break;
        }
        spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    }
    lua_createtable(L, count < INT32_MAX ? (int)count : 0, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(L, found[i].distance);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 2;
}

/* As check_set(), in a method that is not a host function. */
static spatial_set *check_plain_set(lua_State *L) {
    return addon_check(L, 1, lua_touserdata(L, lua_upvalueindex(1)));
}

static int set_pairs(lua_State *L) {
    check_plain_set(L);
    return spatial_call_pairs(L);
}

/* Custom regions. The region, containsPoint and intersectsBounds are at stack indices 2, 3 and
 * 4. */

/* Calls the method that is on the stack below its arguments, and returns its answer. Raises if the
 * set is no longer at `revision`. */
static bool call_region_method(lua_State *L, int arguments, uint64_t revision) {
    lua_call(L, arguments, 1);
    bool answer = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (check_plain_set(L)->revision != revision) {
        relics_lua_error(L, RELICS_ERR_BUSY, "a region must not change what it searches");
    }
    return answer;
}

static bool custom_region_reaches(lua_State *L, const spatial_set *set, spatial_aabb bounds) {
    uint64_t revision = set->revision;
    if (lua_isnil(L, 4)) {
        return true;
    }
    lua_pushvalue(L, 4);
    lua_pushvalue(L, 2);
    addon_push_numbers(L, bounds.low, set->axes);
    addon_push_numbers(L, bounds.high, set->axes);
    return call_region_method(L, 3, revision);
}

/* Calls containsPoint for points `i` up to `end`, and appends the ids that it accepts to `ids`. */
static void test_points(luaL_Buffer *ids, const spatial_set *set, uint32_t i, uint32_t end) {
    lua_State *L = ids->L;
    for (uint64_t revision = set->revision; i < end; i++) {
        spatial_point point = set->tree.points.items[i];
        if (spatial_has_nan(point.at)) {
            continue;
        }
        char *tail = luaL_prepbuffsize(ids, sizeof point.id);
        lua_pushvalue(L, 3);
        lua_pushvalue(L, 2);
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            lua_pushnumber(L, point.at[axis]);
        }
        if (call_region_method(L, 1 + SPATIAL_AXES, revision)) {
            memcpy(tail, &point.id, sizeof point.id);
            luaL_addsize(ids, sizeof point.id);
        }
    }
}

/* set:region(region) -> members */
static int set_region(lua_State *L) {
    spatial_set *set = check_plain_set(L);
    bool is_indexable = lua_istable(L, 2) || luaL_getmetafield(L, 2, "__index") != LUA_TNIL;
    lua_settop(L, 2);
    if (!is_indexable || lua_getfield(L, 2, "containsPoint") != LUA_TFUNCTION) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                                "a region needs the method containsPoint(x, y, z)");
    }
    if (lua_getfield(L, 2, "intersectsBounds") != LUA_TNIL) {
        addon_check_type(L, 4, "a region's intersectsBounds", LUA_TFUNCTION);
    }
    luaL_Buffer ids;
    luaL_buffinit(L, &ids);

    spatial_recheck(L, set);
    spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    const spatial_tree *tree = &set->tree;
    for (uint32_t i = 0; i < tree->nodes.count;) {
        if (!custom_region_reaches(L, set, tree->nodes.items[i].bounds)) {
            i = tree->nodes.items[i].skip;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            test_points(&ids, set, tree->nodes.items[i].first, spatial_points_end(tree, i));
        }
        i++;
    }
    test_points(&ids, set, tree->first_loose, tree->points.count);

    size_t bytes = luaL_bufflen(&ids);
    spatial_id *found = memcpy(lua_newuserdatauv(L, 2 * bytes, 0), luaL_buffaddr(&ids), bytes);
    spatial_recheck(L, set);
    spatial_push_sorted(L, set, found, bytes / sizeof *found);
    return 1;
}

static int set_members(lua_State *L) {
    spatial_push_region(L, check_set(L), NULL);
    return 1;
}

static int set_count(lua_State *L) {
    spatial_set *set = check_set(L);
    if (spatial_class_of(set)->of_entities) {
        spatial_catch_up(L, set, SPATIAL_NEED_RANGES);
    }
    lua_pushinteger(L, set->members);
    return 1;
}

/* Adds host functions to the Lua table on top of the stack. */
static void add_methods(lua_State *L, const spatial_class *class, const char *key,
                        const spatial_method *method) {
    for (; method->name; method++) {
        lua_pushlightuserdata(L, (void *)class);
        relics_lua_push_function(L, &(relics_function_desc){.name = method->name,
                                                            .flags = RELICS_READS_WORLD,
                                                            .parameters = method->parameters,
                                                            .results = method->results,
                                                            .invoke = method->invoke,
                                                            .class_name = key,
                                                            .interpret = method->interpret,
                                                            .upvalues = 1});
        lua_setfield(L, -2, method->name);
    }
}

void spatial_define(lua_State *L, const spatial_class *class, const char *key,
                    const luaL_Reg *methods, const spatial_method *lookups) {
    static const luaL_Reg with_callbacks[] = {
        {"region", set_region}, {"pairs", set_pairs}, {NULL, NULL}};
    const char *list = class->of_entities ? "E" : "I";
    const spatial_method searches[] = {
        {"circle", "onnn", list, spatial_invoke_circle, set_circle},
        {"sphere", "onnnn", list, spatial_invoke_sphere, set_sphere},
        {"rect", "onnnn", list, spatial_invoke_rect, set_rect},
        {"box", "onnnnnn", list, spatial_invoke_box, set_box},
        {"nearest", "onnn|nn", class->of_entities ? "EN" : "IN", spatial_invoke_nearest,
         set_nearest},
        {class->of_entities ? "entities" : "ids", "o", list, spatial_invoke_members, set_members},
        {"count", "o", "i", spatial_invoke_count, set_count},
        {0}};
    addon_define_as(L, &class->base, key, methods);
    add_methods(L, class, key, searches);
    add_methods(L, class, key, lookups);
    lua_pushlightuserdata(L, (void *)class);
    luaL_setfuncs(L, with_callbacks, 1);
    lua_pop(L, 1);
}

int addon_open_spatial(lua_State *L) {
    lua_newtable(L);
    spatial_open_index(L);
    lua_setfield(L, -2, "newIndex");
    spatial_open_points(L);
    lua_setfield(L, -2, "newPoints");
    return 1;
}
