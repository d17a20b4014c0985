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
    return addon_check(L, 1, lua_touserdata(L, lua_upvalueindex(1)));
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
    spatial_catch_up(L, set, false);
    wanted = wanted < set->members ? wanted : set->members;
    if (wanted > STACK_NEIGHBOURS) {
        found = lua_newuserdatauv(L, wanted * (sizeof *found + sizeof *ids), 0);
        ids = (spatial_id *)(found + wanted);
        spatial_recheck(L, set);
        spatial_catch_up(L, set, false);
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
        spatial_catch_up(L, set, false);
    }
    lua_createtable(L, count < INT32_MAX ? (int)count : 0, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(L, found[i].distance);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 2;
}

/* Pairs. The set, the distance and the callback are at stack indices 1, 2 and 3. */

typedef struct pair_call {
    lua_State *L;
    relics_world *world; /* NULL unless the ids are entities. */
    const spatial_point *points;
} pair_call;

static void call_with_pair(void *context, uint32_t first, uint32_t second) {
    const pair_call *call = context;
    const spatial_point *a = &call->points[first], *b = &call->points[second];
    spatial_id ids[2] = {a->id < b->id ? a->id : b->id, a->id < b->id ? b->id : a->id};
    lua_State *L = call->L;
    lua_pushvalue(L, 3);
    for (int i = 0; i < 2; i++) {
        if (call->world) {
            relics_lua_push_entity(L, call->world, ids[i]);
        } else {
            lua_pushinteger(L, (lua_Integer)ids[i]);
        }
    }
    if (call->world && !(relics_alive(call->world, a->id) && relics_alive(call->world, b->id))) {
        lua_pop(L, 3);
        return;
    }
    lua_pushnumber(L, spatial_distance(a->at, b->at));
    lua_call(L, 3, 0);
}

/* The body of set:pairs(). It runs under world:defer(), which keeps the world open, and walks a
 * copy of the tree, so that the callback can move members and search. */
static int visit_pairs(lua_State *L) {
    lua_settop(L, 0);
    for (int i = 1; i <= 3; i++) {
        lua_pushvalue(L, lua_upvalueindex(i));
    }
    spatial_set *set = lua_touserdata(L, 1);
    size_t point_bytes, node_bytes, capacity = 0;
    unsigned char *buffer = NULL;
    for (;;) {
        spatial_recheck(L, set);
        spatial_catch_up(L, set, true);
        if (set->tree.nodes.count == 0) {
            return 0;
        }
        point_bytes = set->tree.points.count * sizeof(spatial_point);
        node_bytes = ((size_t)set->tree.nodes.count + 1) * sizeof(spatial_node);
        if (buffer && point_bytes + node_bytes <= capacity) {
            break;
        }
        capacity = point_bytes + node_bytes + node_bytes / 4;
        lua_settop(L, 3);
        buffer = lua_newuserdatauv(L, capacity, 0);
    }
    spatial_tree copy = {.nodes.count = set->tree.nodes.count};
    copy.points.items = memcpy(buffer, set->tree.points.items, point_bytes);
    copy.nodes.items = memcpy(buffer + point_bytes, set->tree.nodes.items, node_bytes);
    pair_call call = {L, spatial_class_of(set)->of_entities ? set->object.world : NULL,
                      copy.points.items};
    relics_status status = spatial_pairs(L, &copy, fabs(lua_tonumber(L, 2)), call_with_pair, &call);
    return status == RELICS_OK ? 0 : relics_lua_raise(L, status);
}

/* set:pairs(distance, fn) */
static int set_pairs(lua_State *L) {
    check_set(L);
    spatial_check_distance(L, 2);
    addon_check_type(L, 3, "the visitor of pairs", LUA_TFUNCTION);
    lua_settop(L, 3);
    lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
    lua_getfield(L, -1, "defer");
    lua_insert(L, 1);
    lua_insert(L, 2);
    lua_pushcclosure(L, visit_pairs, 3);
    lua_call(L, 2, 0);
    return 0;
}

/* Custom regions. The region, containsPoint and intersectsBounds are at stack indices 2, 3 and
 * 4. */

/* Calls the method that is on the stack below its arguments, and returns its answer. Raises if the
 * set is no longer at `revision`. */
static bool call_region_method(lua_State *L, int arguments, uint64_t revision) {
    lua_call(L, arguments, 1);
    bool answer = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (check_set(L)->revision != revision) {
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
    spatial_set *set = check_set(L);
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
    spatial_catch_up(L, set, false);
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

static int set_count(lua_State *L) {
    spatial_set *set = check_set(L);
    if (spatial_class_of(set)->of_entities) {
        spatial_catch_up(L, set, false);
    }
    lua_pushinteger(L, set->members);
    return 1;
}

void spatial_define(lua_State *L, const spatial_class *class, const luaL_Reg *methods) {
    static const luaL_Reg searches[] = {
        {"circle", set_circle}, {"sphere", set_sphere}, {"rect", set_rect},
        {"box", set_box},       {"region", set_region}, {"nearest", set_nearest},
        {"pairs", set_pairs},   {"count", set_count},   {NULL, NULL}};
    addon_define(L, &class->base, methods);
    lua_pushlightuserdata(L, (void *)class);
    luaL_setfuncs(L, searches, 1);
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
