/* A point set: a tree that a script fills itself, with integers of its own as ids. */
#include "lookups.h"

#include <string.h>

#define FIRST_PLACES 16
#define SPARE_BLANKS 64 /* beyond one for each member, before they are cleared away */

typedef struct point_set {
    spatial_set set;
    /* A hash table by id, with linear probing, of one more than the index of each point. The entry
     * of a blank stays, and matches no id. `count` is a power of two. */
    ADDON_VEC(uint32_t) places;
    bool has_places; /* they are filled in when first needed after a build */
} point_set;

static void free_points(void *object) {
    point_set *points = object;
    spatial_tree_free(&points->set.tree, points->set.object.world);
    ADDON_FREE(points->set.object.world, points->places);
}

/* If memory runs out, every point is left loose, which costs only time. */
static void rebuild(point_set *points) {
    spatial_tree *tree = &points->set.tree;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tree->points.count; i++) {
        tree->points.items[kept] = tree->points.items[i];
        kept += tree->points.items[i].id != 0;
    }
    tree->points.count = kept;
    points->has_places = false;
    spatial_set_build(&points->set);
}

static relics_status catch_up(spatial_set *set, bool pristine) {
    if (spatial_set_is_due(set, 0, 0) || (pristine && !set->pristine)) {
        rebuild((point_set *)set);
    }
    return pristine && !set->pristine ? addon_no_memory(set->object.world) : RELICS_OK;
}

static const spatial_class points_class = {
    {"point set", sizeof(point_set), free_points}, false, catch_up};

/* The entry of an id, or the empty one where it would go. */
static uint32_t *entry_of(const point_set *points, spatial_id id) {
    uint64_t hash = (id ^ id >> 32) * 0x9e3779b97f4a7c15U;
    for (uint32_t at = (uint32_t)(hash >> 32);; at++) {
        uint32_t *entry = &points->places.items[at & (points->places.count - 1)];
        if (!*entry || points->set.tree.points.items[*entry - 1].id == id) {
            return entry;
        }
    }
}

/* Fills the table, and makes it larger if it is half full and there is the memory. It is false if
 * one more point would leave no entry empty. */
static bool fill_places(point_set *points) {
    const spatial_tree *tree = &points->set.tree;
    size_t count = points->places.count ? 2 * (size_t)points->places.count : FIRST_PLACES;
    if (tree->points.count >= points->places.count / 2 &&
        ADDON_RESERVE(points->set.object.world, points->places, count)) {
        points->places.count = (uint32_t)count;
        points->has_places = false;
    }
    if (!points->has_places && points->places.count) {
        memset(points->places.items, 0, points->places.count * sizeof *points->places.items);
        for (uint32_t i = 0; i < tree->points.count; i++) {
            if (tree->points.items[i].id) {
                *entry_of(points, tree->points.items[i].id) = i + 1;
            }
        }
        points->has_places = true;
    }
    return (size_t)tree->points.count + 1 < points->places.count;
}

typedef struct member {
    point_set *points;
    spatial_id id;
    bool has_room;        /* for one more point */
    uint32_t *entry;      /* NULL if there is no table yet */
    spatial_point *point; /* NULL if the set lacks the id */
} member;

/* Checks a set and the id after it, and looks that up. */
static member check_member(lua_State *L) {
    member found = {.points = addon_check(L, 1, &points_class.base)};
    spatial_set *set = &found.points->set;
    found.id = (spatial_id)addon_check_integer(L, 2, "an id", 1, LUA_MAXINTEGER);
    /* Without this, a set that is changed and never searched would grow for ever. */
    if (set->tree.points.count - set->members > (size_t)set->members + SPARE_BLANKS) {
        rebuild(found.points);
    }
    found.has_room = fill_places(found.points);
    if (found.points->has_places) {
        found.entry = entry_of(found.points, found.id);
        found.point = *found.entry ? &set->tree.points.items[*found.entry - 1] : NULL;
    }
    return found;
}

/* points:set(id, x, y, [z]) */
static int points_set(lua_State *L) {
    member found = check_member(L);
    spatial_set *set = &found.points->set;
    spatial_point point = {.id = found.id};
    spatial_check_point(L, 3, set->axes, point.at);
    uint32_t place = found.has_room ? spatial_set_put(set, found.point, point) : 0;
    if (!place) {
        return relics_lua_raise(L, addon_no_memory(set->object.world));
    }
    *found.entry = place;
    return 0;
}

/* points:remove(id) -> whether it was there */
static int points_remove(lua_State *L) {
    member found = check_member(L);
    if (found.point) {
        spatial_set_drop(&found.points->set, found.point);
    }
    lua_pushboolean(L, found.point != NULL);
    return 1;
}

static int points_contains(lua_State *L) {
    lua_pushboolean(L, check_member(L).point != NULL);
    return 1;
}

/* points:position(id) -> x, y, [z]; or nil */
static int points_position(lua_State *L) {
    member found = check_member(L);
    if (!found.point) {
        lua_pushnil(L);
        return 1;
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        lua_pushnumber(L, found.point->at[axis]);
    }
    lua_pop(L, SPATIAL_AXES - found.points->set.axes);
    return found.points->set.axes;
}

static int points_ids(lua_State *L) {
    spatial_push_region(L, addon_check(L, 1, &points_class.base), NULL);
    return 1;
}

static int points_clear(lua_State *L) {
    point_set *points = addon_check(L, 1, &points_class.base);
    points->set.tree.points.count = 0;
    rebuild(points);
    return 0;
}

/* newPoints(world, axes) -> point set */
static int points_new(lua_State *L) {
    int axes = (int)addon_check_integer(L, 2, "the number of axes", 2, SPATIAL_AXES);
    spatial_set *set = addon_new(L, &points_class.base, 1, 0);
    set->axes = axes;
    return 1;
}

void spatial_open_points(lua_State *L) {
    static const luaL_Reg methods[] = {{"set", points_set},
                                       {"remove", points_remove},
                                       {"contains", points_contains},
                                       {"position", points_position},
                                       {"ids", points_ids},
                                       {"clear", points_clear},
                                       {NULL, NULL}};
    spatial_define(L, &points_class, methods);
    lua_pushcfunction(L, points_new);
}
