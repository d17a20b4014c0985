/* The Lua face of a spatial index. Whenever Lua allocates, a finalizer can change the tree, so
 * results are copied to the C stack or to a userdata before any is pushed. */
#include "index.h"

#include <math.h>
#include <string.h>

#define STACK_HITS 512
#define STACK_NEIGHBOURS 64
#define MAX_WATCHES 32

enum { KEPT_WORLD = 1, KEPT_QUERY, KEPT_FIELDS };

int addon_open_spatial(lua_State *L);

static const addon_class index_class = {"spatial index", sizeof(spatial_index), spatial_index_free};

static spatial_index *check_index(lua_State *L) {
    return addon_check(L, 1, &index_class);
}

static spatial_index *catch_up(lua_State *L, spatial_index *index, bool pristine) {
    addon_enter(&index->object);
    addon_leave(L, &index->object, spatial_catch_up(index, pristine));
    return index;
}

static spatial_index *check_current(lua_State *L) {
    return catch_up(L, check_index(L), false);
}

static spatial_index *check_axes(lua_State *L, int axes) {
    spatial_index *index = check_index(L);
    if (index->axes != axes) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "this index is %dD: use %s", index->axes,
                         axes == 2 ? "sphere or box" : "circle or rect");
    }
    return index;
}

static void check_point(lua_State *L, int first, int axes, double *at) {
    static const char *const names[SPATIAL_AXES] = {"x", "y", "z"};
    for (int axis = 0; axis < axes && axis < SPATIAL_AXES; axis++) {
        at[axis] = addon_check_number(L, first + axis, names[axis]);
    }
}

static double check_radius(lua_State *L, int argument) {
    double radius = addon_check_number(L, argument, "the distance");
    if (isnan(radius)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the distance is NaN");
    }
    return fabs(radius);
}

/* Pushes those of the entities that are alive, by id. `ids` has room for twice their number. */
static int push_sorted(lua_State *L, relics_world *world, relics_entity *ids, size_t count) {
    size_t alive = 0;
    for (size_t i = 0; i < count; i++) {
        ids[alive] = ids[i];
        alive += relics_alive(world, ids[i]);
    }
    spatial_sort(ids, ids + alive, alive);
    relics_lua_push_entities(L, world, ids, alive);
    return 1;
}

static size_t list_members(const spatial_index *index, relics_entity *out, size_t capacity) {
    size_t count = 0;
    for (uint32_t i = 0; i < index->tree.points.count && count < capacity; i++) {
        out[count] = index->tree.points.items[i].entity;
        count += out[count] != 0;
    }
    return index->members;
}

/* Pushes the members in a region, or all of them if it is NULL. */
static int push_region(lua_State *L, spatial_index *index, const spatial_region *region) {
    relics_entity few[2 * STACK_HITS], *ids = few;
    for (size_t capacity = STACK_HITS;; index = check_index(L)) {
        catch_up(L, index, false);
        size_t count = region ? spatial_find(&index->tree, region, ids, capacity)
                              : list_members(index, ids, capacity);
        if (count <= capacity) {
            return push_sorted(L, index->object.world, ids, count);
        }
        capacity = count + count / 8;
        lua_settop(L, 1);
        ids = lua_newuserdatauv(L, 2 * capacity * sizeof *ids, 0);
    }
}

static int find_ball(lua_State *L, int axes) {
    spatial_index *index = check_axes(L, axes);
    spatial_region ball = {0};
    check_point(L, 2, axes, ball.box.low);
    ball.radius = check_radius(L, 2 + axes);
    return push_region(L, index, &ball);
}

static int find_box(lua_State *L, int axes) {
    spatial_index *index = check_axes(L, axes);
    spatial_region box = {.radius = -1};
    check_point(L, 2, axes, box.box.low);
    check_point(L, 2 + axes, axes, box.box.high);
    return push_region(L, index, &box);
}

static int index_circle(lua_State *L) {
    return find_ball(L, 2);
}
static int index_sphere(lua_State *L) {
    return find_ball(L, 3);
}
static int index_rect(lua_State *L) {
    return find_box(L, 2);
}
static int index_box(lua_State *L) {
    return find_box(L, 3);
}
static int index_entities(lua_State *L) {
    return push_region(L, check_index(L), NULL);
}

static size_t check_count(lua_State *L, int argument) {
    double count = addon_check_number(L, argument, "the count");
    if (!(count >= 0) || count != floor(count)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "the count must be a whole number and not negative, got %f", count);
    }
    return count < UINT32_MAX ? (size_t)count : UINT32_MAX;
}

/* Few are ever dead, and asking after each candidate would cost a cache miss. */
static size_t find_nearest(const spatial_index *index, const spatial_region *ball,
                           spatial_neighbour *found, size_t wanted) {
    size_t count = spatial_nearest(&index->tree, NULL, ball, found, wanted);
    for (size_t i = 0; i < count; i++) {
        if (!relics_alive(index->object.world, found[i].entity)) {
            return spatial_nearest(&index->tree, index->object.world, ball, found, wanted);
        }
    }
    return count;
}

/* index:nearest(x, y, [z], count, [maxDistance]) -> entities, distances */
static int index_nearest(lua_State *L) {
    spatial_index *index = check_index(L);
    spatial_region ball = {0};
    check_point(L, 2, index->axes, ball.box.low);
    size_t count = check_count(L, 2 + index->axes);
    ball.radius = lua_isnoneornil(L, 3 + index->axes) ? INFINITY : check_radius(L, 3 + index->axes);

    spatial_neighbour few[STACK_NEIGHBOURS], *found = few;
    relics_entity few_ids[STACK_NEIGHBOURS], *ids = few_ids;
    catch_up(L, index, false);
    count = count < index->members ? count : index->members;
    if (count > STACK_NEIGHBOURS) {
        found = lua_newuserdatauv(L, count * (sizeof *found + sizeof *ids), 0);
        ids = (relics_entity *)(found + count);
        index = check_current(L);
    }
    count = find_nearest(index, &ball, found, count);
    for (size_t i = 0; i < count; i++) {
        ids[i] = found[i].entity;
    }
    relics_lua_push_entities(L, index->object.world, ids, count);
    if (lua_rawlen(L, -1) != count) {
        lua_pop(L, 1);
        return index_nearest(L); /* a finalizer has despawned one of them */
    }
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushnumber(L, found[i].distance);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 2;
}

typedef struct pair_call {
    lua_State *L;
    relics_world *world;
    const spatial_point *points;
} pair_call;

static void call_with_pair(void *context, uint32_t first, uint32_t second) {
    const pair_call *call = context;
    const spatial_point *a = &call->points[first], *b = &call->points[second];
    if (relics_alive(call->world, a->entity) && relics_alive(call->world, b->entity)) {
        bool ordered = a->entity < b->entity;
        lua_pushvalue(call->L, 3);
        relics_lua_push_entity(call->L, call->world, ordered ? a->entity : b->entity);
        relics_lua_push_entity(call->L, call->world, ordered ? b->entity : a->entity);
        lua_pushnumber(call->L, spatial_distance(a->at, b->at));
        lua_call(call->L, 3, 0);
    }
}

/* Runs under world:defer(), which keeps the world open. It walks a copy of the tree, so that the
 * script's function can move entities and search the index. */
static int visit_pairs(lua_State *L) {
    for (int i = 1; i <= 3; i++) {
        lua_pushvalue(L, lua_upvalueindex(i));
        lua_insert(L, i);
    }
    const spatial_index *index;
    size_t point_bytes, node_bytes, room = 0;
    unsigned char *block = NULL;
    for (;;) {
        index = catch_up(L, check_index(L), true);
        if (index->tree.nodes.count == 0) {
            return 0;
        }
        point_bytes = index->tree.points.count * sizeof(spatial_point);
        node_bytes = ((size_t)index->tree.nodes.count + 1) * sizeof(spatial_node);
        if (block && point_bytes + node_bytes <= room) {
            break;
        }
        room = point_bytes + node_bytes + node_bytes / 4;
        lua_settop(L, 3);
        block = lua_newuserdatauv(L, room, 0);
    }
    spatial_tree copy = {.nodes.count = index->tree.nodes.count};
    copy.points.items = memcpy(block, index->tree.points.items, point_bytes);
    copy.nodes.items = memcpy(block + point_bytes, index->tree.nodes.items, node_bytes);
    pair_call call = {L, index->object.world, copy.points.items};
    spatial_pairs(&copy, fabs(lua_tonumber(L, 2)), call_with_pair, &call);
    return 0;
}

/* index:pairs(distance, fn) */
static int index_pairs(lua_State *L) {
    check_index(L);
    check_radius(L, 2);
    if (!lua_isfunction(L, 3)) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "pairs needs a function, got %s",
                                luaL_typename(L, 3));
    }
    lua_settop(L, 3);
    lua_getiuservalue(L, 1, KEPT_WORLD);
    lua_getfield(L, -1, "defer");
    lua_insert(L, 1);
    lua_insert(L, 2);
    lua_pushcclosure(L, visit_pairs, 3);
    lua_call(L, 2, 0);
    return 0;
}

/* Custom regions. The region and its two methods are at 2, 3 and 4 on the stack. */

static void push_corner(lua_State *L, const double *at, int axes) {
    lua_createtable(L, axes, 0);
    for (int axis = 0; axis < axes; axis++) {
        lua_pushnumber(L, at[axis]);
        lua_rawseti(L, -2, axis + 1);
    }
}

static bool ask_region(lua_State *L, int arguments, uint64_t edition) {
    lua_call(L, arguments, 1);
    bool answer = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (check_index(L)->edition != edition) {
        relics_lua_error(L, RELICS_ERR_BUSY, "the index changed while it was testing a region");
    }
    return answer;
}

static bool region_reaches(lua_State *L, const spatial_index *index, spatial_box box) {
    uint64_t edition = index->edition;
    if (lua_isnil(L, 4)) {
        return true;
    }
    lua_pushvalue(L, 4);
    lua_pushvalue(L, 2);
    push_corner(L, box.low, index->axes);
    push_corner(L, box.high, index->axes);
    return ask_region(L, 3, edition);
}

/* Appends the ids that the region contains to a buffer. */
static void test_points(luaL_Buffer *ids, const spatial_index *index, uint32_t i, uint32_t end) {
    lua_State *L = ids->L;
    for (uint64_t edition = index->edition; i < end; i++) {
        spatial_point point = index->tree.points.items[i];
        if (spatial_has_nan(point.at)) {
            continue;
        }
        char *room = luaL_prepbuffsize(ids, sizeof point.entity);
        lua_pushvalue(L, 3);
        lua_pushvalue(L, 2);
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            lua_pushnumber(L, point.at[axis]);
        }
        if (ask_region(L, 1 + SPATIAL_AXES, edition)) {
            memcpy(room, &point.entity, sizeof point.entity);
            luaL_addsize(ids, sizeof point.entity);
        }
    }
}

/* index:region(region) -> entities */
static int index_region(lua_State *L) {
    check_index(L);
    lua_settop(L, 2);
    if (!(lua_istable(L, 2) || lua_isuserdata(L, 2)) ||
        lua_getfield(L, 2, "containsPoint") != LUA_TFUNCTION) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                                "a region needs the method containsPoint(x, y, z)");
    }
    lua_getfield(L, 2, "intersectsBounds");
    luaL_Buffer ids;
    luaL_buffinit(L, &ids);

    const spatial_index *index = check_current(L);
    const spatial_tree *tree = &index->tree;
    for (uint32_t i = 0; i < tree->nodes.count;) {
        if (!region_reaches(L, index, tree->nodes.items[i].box)) {
            i = tree->nodes.items[i].next;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            test_points(&ids, index, tree->nodes.items[i].first, spatial_end(tree, i));
        }
        i++;
    }
    test_points(&ids, index, tree->loose, tree->points.count);

    size_t bytes = luaL_bufflen(&ids);
    relics_entity *found = memcpy(lua_newuserdatauv(L, 2 * bytes, 0), luaL_buffaddr(&ids), bytes);
    return push_sorted(L, check_index(L)->object.world, found, bytes / sizeof *found);
}

static int index_count(lua_State *L) {
    lua_pushinteger(L, check_current(L)->members);
    return 1;
}

static int index_contains(lua_State *L) {
    spatial_index *index = check_current(L);
    relics_entity entity = relics_lua_check_entity(L, 2, index->object.world);
    relics_status status = spatial_fill_places(index);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    const spatial_point *point = spatial_point_in(index, relics_slot_of(entity));
    lua_pushboolean(L, point && point->entity == entity);
    return 1;
}

static int index_invalidate(lua_State *L) {
    relics_tracker_reset(check_index(L)->tracker);
    return 0;
}

static const relics_type *check_component(lua_State *L, int argument) {
    addon_expect(L, argument, "a component");
    return relics_lua_check_type(L, argument);
}

/* The name stays valid while the stack, or something on it, holds the string. */
static const char *check_name(lua_State *L, int argument) {
    if (lua_type(L, argument) != LUA_TSTRING) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "a field's name must be a string, got %s",
                         luaL_typename(L, argument));
    }
    return lua_tostring(L, argument);
}

/* Reads a key and value of gather's table from the top of the stack, and leaves the names there
 * with the key on top. */
static void check_sum(lua_State *L, spatial_sum *sum) {
    int source = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    sum->to.name = check_name(L, source - 1);
    if (lua_istable(L, source)) {
        lua_rawgeti(L, source, 1);
        sum->from.type = check_component(L, source + 1);
        lua_rawgeti(L, source, 2);
        sum->from.name = check_name(L, source + 2);
    } else if (lua_type(L, source) != LUA_TSTRING ||
               strcmp(lua_tostring(L, source), "count") != 0) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "'%s' must be \"count\" or { Component, \"field\" }", sum->to.name);
    }
    lua_pushvalue(L, source - 1);
}

/* index:gather(distance, Component, { field = "count" | { Source, "field" } }) */
static int index_gather(lua_State *L) {
    check_index(L);
    double radius = check_radius(L, 2);
    const relics_type *target = relics_lua_check_type(L, 3);
    if (!lua_istable(L, 4)) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "gather needs a table of sums, got %s",
                                luaL_typename(L, 4));
    }
    spatial_sum sums[SPATIAL_MAX_SUMS];
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, 4); count++) {
        if (count == SPATIAL_MAX_SUMS) {
            return relics_lua_error(L, RELICS_ERR_LIMIT, "gather takes at most %d sums",
                                    SPATIAL_MAX_SUMS);
        }
        sums[count] = (spatial_sum){.to.type = target};
        check_sum(L, &sums[count]);
    }
    spatial_index *index = check_index(L);
    addon_enter(&index->object);
    addon_leave(L, &index->object, spatial_gather(index, radius, sums, count));
    return 0;
}

/* new(world, component, fields, query, watches...) -> index. It keeps `fields` for itself. */
static int index_new(lua_State *L) {
    int watch_count = lua_gettop(L) - 4;
    if (watch_count > MAX_WATCHES) {
        return relics_lua_error(L, RELICS_ERR_LIMIT, "an index watches at most %d components",
                                MAX_WATCHES);
    }
    const relics_type *watches[1 + MAX_WATCHES] = {check_component(L, 2)};
    for (int i = 1; i <= watch_count; i++) {
        watches[i] = check_component(L, 4 + i);
    }
    luaL_checktype(L, 3, LUA_TTABLE);
    spatial_index *index = addon_new(L, &index_class, 1, 2);
    index->axes = lua_rawlen(L, 3) == 2 ? 2 : 3;
    for (int axis = 0; axis < index->axes; axis++) {
        lua_rawgeti(L, 3, axis + 1);
        index->fields[axis] = (spatial_field){.type = watches[0], .name = check_name(L, -1)};
        lua_pop(L, 1);
    }
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, -2, KEPT_FIELDS);
    if (!lua_isnil(L, 4)) {
        addon_expect(L, 4, "a query");
        index->narrowing = relics_lua_check_query(L, 4);
        relics_query_retain(index->narrowing);
        lua_pushvalue(L, 4);
        lua_setiuservalue(L, -2, KEPT_QUERY);
        if (relics_query_world(index->narrowing) != index->object.world) {
            return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query is of another world");
        }
    }
    addon_enter(&index->object);
    addon_leave(L, &index->object, spatial_index_start(index, watches, 1 + (size_t)watch_count));
    return 1;
}

int addon_open_spatial(lua_State *L) {
    static const luaL_Reg methods[] = {{"circle", index_circle},
                                       {"sphere", index_sphere},
                                       {"rect", index_rect},
                                       {"box", index_box},
                                       {"region", index_region},
                                       {"nearest", index_nearest},
                                       {"pairs", index_pairs},
                                       {"gather", index_gather},
                                       {"count", index_count},
                                       {"contains", index_contains},
                                       {"entities", index_entities},
                                       {"invalidate", index_invalidate},
                                       {NULL, NULL}};
    addon_define(L, &index_class, methods);
    lua_pushcfunction(L, index_new);
    return 1;
}
