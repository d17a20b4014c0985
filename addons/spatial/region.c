/* set:region(), which searches a shape that a script describes with methods. */
#include "bodies.h"
#include "lookups.h"

#include <string.h>

/* The stack indices of the arguments, and of the region's methods after them. */
enum { REGION = 2, REGION_FILTER, CONTAINS_POINT, INTERSECTS_BOUNDS, INTERSECTS_BALL };

/* Raises unless the set is open and still at `revision`. */
static void check_unchanged(lua_State *L, const spatial_set *set, uint64_t revision) {
    spatial_recheck(L, set);
    if (set->revision != revision) {
        relics_lua_error(L, RELICS_ERR_BUSY, "a region must not change what it searches");
    }
}

static void begin_method(lua_State *L, int method) {
    lua_pushvalue(L, method);
    lua_pushvalue(L, REGION);
}

/* Calls the method that begin_method() pushed, and returns its answer. Raises if the set is no
 * longer at `revision`. */
static bool call_method(lua_State *L, const spatial_set *set, int arguments, uint64_t revision) {
    lua_call(L, 1 + arguments, 1);
    bool answer = lua_toboolean(L, -1);
    lua_pop(L, 1);
    check_unchanged(L, set, revision);
    return answer;
}

static bool reaches_bounds(lua_State *L, const spatial_set *set, spatial_aabb bounds,
                           uint64_t revision) {
    if (lua_isnil(L, INTERSECTS_BOUNDS)) {
        return true;
    }
    begin_method(L, INTERSECTS_BOUNDS);
    addon_push_numbers(L, bounds.low, set->axes);
    addon_push_numbers(L, bounds.high, set->axes);
    return call_method(L, set, 2, revision);
}

/* Tests a member, with the most exact method that the region has for its shape. `body` is NULL if
 * the member is a point. */
static bool holds_member(lua_State *L, const spatial_set *set, spatial_point point,
                         const spatial_body *body, uint64_t revision) {
    bool is_ball = body && body->radius > 0 && !lua_isnil(L, INTERSECTS_BALL);
    if (body && !is_ball && !lua_isnil(L, INTERSECTS_BOUNDS)) {
        return reaches_bounds(L, set, body->bounds, revision);
    }
    begin_method(L, is_ball ? INTERSECTS_BALL : CONTAINS_POINT);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        lua_pushnumber(L, point.at[axis]);
    }
    if (is_ball) {
        lua_pushnumber(L, body->radius);
    }
    return call_method(L, set, SPATIAL_AXES + is_ball, revision);
}

/* Appends to `ids` the members from `i` up to `end` that the region holds. */
static void test_members(luaL_Buffer *ids, const spatial_set *set, uint32_t i, uint32_t end) {
    const spatial_tree *tree = &set->tree;
    for (uint64_t revision = set->revision; i < end; i++) {
        spatial_point point = tree->points.items[i];
        spatial_body body;
        if (tree->has_extents ? !spatial_body_of(tree, i, &body) : spatial_has_nan(point.at)) {
            continue;
        }
        bool has_size =
            tree->has_extents && spatial_square_between(body.bounds.low, body.bounds.high) > 0;
        char *tail = luaL_prepbuffsize(ids, sizeof point.id);
        if (holds_member(ids->L, set, point, has_size ? &body : NULL, revision)) {
            memcpy(tail, &point.id, sizeof point.id);
            luaL_addsize(ids, sizeof point.id);
        }
    }
}

static void push_region_methods(lua_State *L, bool has_extents) {
    bool is_indexable =
        lua_istable(L, REGION) || luaL_getmetafield(L, REGION, "__index") != LUA_TNIL;
    lua_settop(L, REGION_FILTER);
    if (!is_indexable || lua_getfield(L, REGION, "containsPoint") != LUA_TFUNCTION) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "a region needs the method containsPoint(x, y, z)");
    }
    if (lua_getfield(L, REGION, "intersectsBounds") != LUA_TNIL) {
        addon_check_type(L, INTERSECTS_BOUNDS, "a region's intersectsBounds", LUA_TFUNCTION);
    }
    if (!has_extents) {
        lua_pushnil(L);
    } else if (lua_getfield(L, REGION, "intersectsBall") != LUA_TNIL) {
        addon_check_type(L, INTERSECTS_BALL, "a region's intersectsBall", LUA_TFUNCTION);
    }
}

int spatial_call_region(lua_State *L) {
    spatial_set *set = spatial_check_set(L, lua_upvalueindex(1));
    spatial_filter filter = spatial_check_filter(L, set, REGION_FILTER);
    push_region_methods(L, set->tree.has_extents);
    luaL_Buffer ids;
    luaL_buffinit(L, &ids);

    spatial_recheck(L, set);
    spatial_catch_up(L, set, SPATIAL_NEED_NODES);
    const spatial_tree *tree = &set->tree;
    for (uint32_t i = 0; i < tree->nodes.count;) {
        if (!reaches_bounds(L, set, tree->nodes.items[i].bounds, set->revision)) {
            i = tree->nodes.items[i].skip;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            test_members(&ids, set, tree->nodes.items[i].first, spatial_points_end(tree, i));
        }
        i++;
    }
    test_members(&ids, set, tree->first_loose, tree->points.count);

    size_t bytes = luaL_bufflen(&ids);
    spatial_id *found = memcpy(lua_newuserdatauv(L, 2 * bytes, 0), luaL_buffaddr(&ids), bytes);
    spatial_recheck(L, set);
    spatial_push_sorted(L, set, &filter, found, bytes / sizeof *found);
    return 1;
}
