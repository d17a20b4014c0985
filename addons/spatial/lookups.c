/* The search methods that a spatial index and a point set share, and the native module's entry
 * point.
 *
 * Any Lua allocation can run a finalizer that changes or closes the set, so the receiver is checked
 * again after each one before the tree is read. */
#include "lookups.h"

int addon_open_spatial(lua_State *L);

/* Checks and returns the receiver of a method. The method's upvalue is the expected class. */
static spatial_set *check_set(lua_State *L) {
    return spatial_check_set(L, RELICS_UPVALUE(1));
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
    spatial_push_region(L, set, &ball, 3 + axes);
    return 1;
}

static int find_box(lua_State *L, int axes) {
    spatial_set *set = check_axes(L, axes);
    spatial_region region = {.radius = -1}; /* A negative radius selects the bounding box. */
    spatial_check_point(L, 2, axes, region.bounds.low);
    spatial_check_point(L, 2 + axes, axes, region.bounds.high);
    spatial_push_region(L, set, &region, 2 + 2 * axes);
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

static int set_members(lua_State *L) {
    spatial_push_region(L, check_set(L), NULL, 2);
    return 1;
}

static int set_count(lua_State *L) {
    spatial_set *set = check_set(L);
    if (spatial_has_filter(L, 2)) {
        spatial_push_region(L, set, NULL, 2);
        lua_pushinteger(L, (lua_Integer)lua_rawlen(L, -1));
        return 1;
    }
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

/* Returns the name under which the metatable for a class and a number of axes is registered. */
static const char *metatable_key(const spatial_class *class, int axes) {
    return axes == 2 ? class->base.name : class->of_entities ? "3D spatial index" : "3D point set";
}

spatial_set *spatial_new(lua_State *L, const spatial_class *class, int axes, int extras) {
    spatial_set *set = addon_new(L, &class->base, 1, extras);
    set->axes = axes;
    luaL_setmetatable(L, metatable_key(class, axes));
    return set;
}

void spatial_define(lua_State *L, const spatial_class *class, int axes, const luaL_Reg *methods,
                    const spatial_method *lookups) {
    static const luaL_Reg with_callbacks[] = {{"region", spatial_call_region},
                                              {"pairs", spatial_call_pairs},
                                              {"overlaps", spatial_call_overlaps},
                                              {"pairsWith", spatial_call_pairs_with},
                                              {NULL, NULL}};
    bool entities = class->of_entities;
    const char *key = metatable_key(class, axes), *list = entities ? "E" : "I";
    const spatial_method searches[] = {
        {"circle", "onnn|q", list, spatial_invoke_circle, set_circle},
        {"sphere", "onnnn|q", list, spatial_invoke_sphere, set_sphere},
        {"rect", "onnnn|q", list, spatial_invoke_rect, set_rect},
        {"box", "onnnnnn|q", list, spatial_invoke_box, set_box},
        {"nearest", axes == 2 ? "onnn|nq" : "onnnn|nq", entities ? "EN" : "IN",
         spatial_invoke_nearest, spatial_call_nearest},
        {"raycast", axes == 2 ? "onnnn|q" : "onnnnnn|q", entities ? "en" : "in",
         spatial_invoke_raycast, spatial_call_raycast},
        {entities ? "entities" : "ids", "o|q", list, spatial_invoke_members, set_members},
        {"count", "o|q", "i", spatial_invoke_count, set_count},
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
