/* A point set: a spatial set that a script fills itself, with positive integers of its choice as
 * ids. A hash table with linear probing finds a point by id, and always has an empty entry. */
#include "lookups.h"

#include <string.h>

#define FIRST_MAP_SIZE 16
/* Tombstones allowed beyond one for each member, before a rebuild clears them. */
#define SPARE_TOMBSTONES 64

typedef struct point_set {
    spatial_set set;
    /* The hash table from id to point number, with zero in an empty entry. The entry of a tombstone
     * stays, and matches no id. `count` is a power of two. */
    ADDON_VEC(uint32_t) id_map;
    bool has_id_map; /* False after a build, until the hash table is next needed. */
    /* How many numbers `set` takes after the coordinates: none, a radius, or a half of each side.
     */
    int sizes;
} point_set;

static void free_points(void *object) {
    point_set *points = object;
    spatial_set_free(&points->set);
    ADDON_FREE(points->set.object.world, points->id_map);
}

/* Drops the tombstones and builds the tree. If memory runs out, every point is left loose, which
 * only slows searches. It always builds the nodes: that reorders the points, on which the order of
 * later pairs depends. */
static void rebuild(point_set *points) {
    spatial_set_compact(&points->set);
    points->has_id_map = false;
    spatial_set_build(&points->set, SPATIAL_NEED_NODES);
}

static relics_status catch_up(spatial_set *set, spatial_need need) {
    bool canonical = need == SPATIAL_NEED_CANONICAL;
    if (spatial_set_rebuild_due(set, 0, 0) || (canonical && !set->canonical)) {
        rebuild((point_set *)set);
    }
    return canonical && !set->canonical ? addon_no_memory(set->object.world) : RELICS_OK;
}

const spatial_class spatial_points_class = {
    {"point set", sizeof(point_set), free_points}, false, catch_up};

/* Returns the hash table's entry for an id, or the empty entry where the id would go. */
static uint32_t *entry_of(const point_set *points, spatial_id id) {
    uint64_t hash = (id ^ id >> 32) * 0x9e3779b97f4a7c15U;
    for (uint32_t at = (uint32_t)(hash >> 32);; at++) {
        uint32_t *entry = &points->id_map.items[at & (points->id_map.count - 1)];
        if (!*entry || points->set.tree.points.items[*entry - 1].id == id) {
            return entry;
        }
    }
}

/* Refills the hash table if it is out of date. If it is half full, and memory allows, it is doubled
 * first. Returns false if one more point would leave no entry empty. */
static bool fill_id_map(point_set *points) {
    const spatial_tree *tree = &points->set.tree;
    size_t count = points->id_map.count ? 2 * (size_t)points->id_map.count : FIRST_MAP_SIZE;
    if (tree->points.count >= points->id_map.count / 2 &&
        ADDON_RESERVE(points->set.object.world, points->id_map, count)) {
        points->id_map.count = (uint32_t)count;
        points->has_id_map = false;
    }
    if (!points->has_id_map && points->id_map.count) {
        memset(points->id_map.items, 0, points->id_map.count * sizeof *points->id_map.items);
        for (uint32_t i = 0; i < tree->points.count; i++) {
            if (tree->points.items[i].id) {
                *entry_of(points, tree->points.items[i].id) = i + 1;
            }
        }
        points->has_id_map = true;
    }
    return (size_t)tree->points.count + 1 < points->id_map.count;
}

typedef struct id_lookup {
    point_set *points;
    spatial_id id;
    bool can_add;         /* The hash table can take one more point. */
    uint32_t *entry;      /* The result of entry_of(), or NULL if there is no hash table yet. */
    spatial_point *point; /* The id's point, or NULL if the id is not a member. */
} id_lookup;

static id_lookup find_id(point_set *points, spatial_id id) {
    id_lookup found = {.points = points, .id = id};
    const spatial_set *set = &points->set;
    /* Without this, a set that is changed and never searched would grow for ever. */
    if (set->tree.points.count - set->members > (size_t)set->members + SPARE_TOMBSTONES) {
        rebuild(found.points);
    }
    found.can_add = fill_id_map(found.points);
    if (found.points->has_id_map) {
        found.entry = entry_of(found.points, found.id);
        found.point = *found.entry ? &set->tree.points.items[*found.entry - 1] : NULL;
    }
    return found;
}

/* Checks the point set in argument 1 and the id in argument 2, and looks the id up. */
static id_lookup check_id(lua_State *L) {
    point_set *points = addon_check(L, 1, &spatial_points_class.base);
    return find_id(points, (spatial_id)addon_check_integer(L, 2, "an id", 1, LUA_MAXINTEGER));
}

/* As check_id(), for a kernel's call. If that is not valid, the result has no `points`. */
static id_lookup called_id(relics_call *call) {
    point_set *points = (point_set *)spatial_receiver(call);
    int64_t id = call->in[1].integer;
    return points && id > 0 ? find_id(points, (spatial_id)id) : (id_lookup){0};
}

/* Reads the sizes that follow the coordinates in a call of `set`. Each is zero by default. */
static void check_extent(lua_State *L, const point_set *points, spatial_extent *extent) {
    double *sizes = points->sizes == 1 ? &extent->radius : extent->half;
    *extent = (spatial_extent){0};
    for (int i = 0; i < points->sizes; i++) {
        int argument = 3 + points->set.axes + i;
        sizes[i] = lua_isnoneornil(L, argument) ? 0 : spatial_check_distance(L, argument);
    }
}

/* points:set(id, x, y, [z], [sizes...]) */
static int points_set(lua_State *L) {
    id_lookup found = check_id(L);
    spatial_set *set = &found.points->set;
    spatial_point point = {.id = found.id};
    spatial_check_point(L, 3, set->axes, point.at);
    spatial_extent extent;
    if (found.points->sizes) {
        check_extent(L, found.points, &extent);
    }
    uint32_t number = found.can_add ? spatial_set_put(set, found.point, point, &extent) : 0;
    if (!number) {
        return relics_lua_raise(L, addon_no_memory(set->object.world));
    }
    *found.entry = number;
    return 0;
}

/* points:remove(id) -> whether the id was a member */
static int points_remove(lua_State *L) {
    id_lookup found = check_id(L);
    if (found.point) {
        spatial_set_remove(&found.points->set, found.point);
    }
    lua_pushboolean(L, found.point != NULL);
    return 1;
}

static int points_contains(lua_State *L) {
    lua_pushboolean(L, check_id(L).point != NULL);
    return 1;
}

/* points:position(id) -> x, y, [z]; or nil */
static int points_position(lua_State *L) {
    id_lookup found = check_id(L);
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

static relics_status invoke_contains(relics_call *call) {
    id_lookup found = called_id(call);
    call->out[0].boolean = found.point != NULL;
    return found.points ? RELICS_OK : RELICS_ERR_BAD_ARGUMENT;
}

/* A missing point gives one result, which the signature cannot say, so it is the interpreter's. */
static relics_status invoke_position(relics_call *call) {
    id_lookup found = called_id(call);
    for (int axis = 0; found.point && axis < found.points->set.axes; axis++) {
        call->out[axis].number = found.point->at[axis];
    }
    return found.point ? RELICS_OK : RELICS_ERR_BAD_ARGUMENT;
}

static int points_clear(lua_State *L) {
    point_set *points = addon_check(L, 1, &spatial_points_class.base);
    points->set.tree.points.count = 0;
    rebuild(points);
    return 0;
}

/* newPoints(world, axes, sizes) -> point set */
static int points_new(lua_State *L) {
    int axes = (int)addon_check_integer(L, 2, "the number of axes", 2, SPATIAL_AXES);
    int sizes = (int)addon_check_integer(L, 3, "the number of sizes", 0, axes);
    point_set *points = (point_set *)spatial_new(L, &spatial_points_class, axes, 1);
    points->sizes = sizes;
    points->set.tree.has_extents = sizes > 0;
    return 1;
}

void spatial_open_points(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"set", points_set}, {"remove", points_remove}, {"clear", points_clear}, {NULL, NULL}};
    for (int axes = 2; axes <= SPATIAL_AXES; axes++) {
        const spatial_method lookups[] = {
            {"contains", "oi", "b", invoke_contains, points_contains},
            {"position", "oi", axes == 2 ? "nn" : "nnn", invoke_position, points_position},
            {0}};
        spatial_define(L, &spatial_points_class, axes, methods, lookups);
    }
    lua_pushcfunction(L, points_new);
}
