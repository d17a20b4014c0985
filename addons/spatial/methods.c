/* The Lua constructor of a spatial index, and the methods that it does not share with a point set.
 * lookups.c has the shared ones. */
#include "index.h"
#include "lookups.h"

#include <string.h>

#define MAX_WATCHES 32

/* An index's further user values: its Lua query, then the names of its `fields`, and then those of
 * its `sizes`. */
enum {
    USER_VALUE_QUERY = SPATIAL_USER_VALUE_HANDLES + 1,
    USER_VALUE_NAMES,
    USER_VALUE_SIZES = USER_VALUE_NAMES + SPATIAL_AXES,
    USER_VALUE_END = USER_VALUE_SIZES + 2 * SPATIAL_AXES
};

const spatial_class spatial_index_class = {
    {"spatial index", sizeof(spatial_index), spatial_index_free}, true, spatial_index_catch_up};

static spatial_index *check_index(lua_State *L) {
    return addon_check(L, 1, &spatial_index_class.base);
}

static bool is_member(const spatial_index *index, relics_entity entity) {
    const spatial_point *point = spatial_point_in(index, relics_slot_of(entity));
    return point && point->id == entity;
}

static relics_status invoke_contains(relics_call *call) {
    spatial_index *index = (spatial_index *)spatial_receiver(call);
    relics_status status =
        index ? spatial_index_catch_up(&index->set, SPATIAL_NEED_RANGES) : RELICS_ERR_CLOSED;
    if (status == RELICS_OK) {
        status = spatial_fill_slot_map(index);
    }
    call->out[0].boolean = status == RELICS_OK && is_member(index, call->in[1].entity);
    return status;
}

static int index_contains(lua_State *L) {
    spatial_index *index = check_index(L);
    spatial_catch_up(L, &index->set, SPATIAL_NEED_RANGES);
    relics_entity entity = relics_lua_check_entity(L, 2, index->set.object.world);
    relics_status status = spatial_fill_slot_map(index);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    lua_pushboolean(L, is_member(index, entity));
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

/* Reads a field's name from key `first` of the Lua table at stack index `list`, and its optional
 * element from the next key. Pushes the name, because `field->name` is valid only while Lua holds
 * it. */
static void check_field(lua_State *L, int list, int first, spatial_field *field) {
    if (lua_rawgeti(L, list, first + 1) != LUA_TNIL) {
        field->element = (uint32_t)addon_check_integer(L, -1, "an element", 1, RELICS_MAX_ELEMENTS);
    }
    lua_pop(L, 1);
    lua_rawgeti(L, list, first);
    field->name = addon_check_name(L, -1, "a field's name");
}

/* Reads one key and value of gather's `sums` from the top of the stack. It leaves the names on the
 * stack to keep them alive, and a copy of the key on top for lua_next(). */
static void check_sum(lua_State *L, spatial_sum *sum) {
    int source = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    sum->to.name = addon_check_name(L, source - 1, "a field's name");
    if (lua_istable(L, source)) {
        lua_rawgeti(L, source, 1);
        sum->from.type = check_component(L, source + 1);
        check_field(L, source, 2, &sum->from);
    } else if (lua_type(L, source) != LUA_TSTRING ||
               strcmp(lua_tostring(L, source), "count") != 0) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "'%s' must be \"count\" or { Component, \"field\" }", sum->to.name);
    }
    lua_pushvalue(L, source - 1);
}

/* index:gather(distance, Component, { field = "count" | { Source, "field", [element] } }) */
static int index_gather(lua_State *L) {
    check_index(L);
    double radius = spatial_check_distance(L, 2);
    const relics_type *target = relics_lua_check_type(L, 3);
    addon_check_type(L, 4, "gather's sums", LUA_TTABLE);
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
    addon_enter(&index->set.object);
    addon_leave(L, &index->set.object, spatial_gather(L, index, radius, sums, count));
    return 0;
}

/* The stack indices of newIndex's arguments, and of the new spatial index after them. */
enum { WORLD = 1, AXES, COMPONENT, FIELDS, QUERY, WATCHES, SIZE_COMPONENT, SIZE_FIELDS, INDEX };

/* Reads `count` fields of `type` from the Lua list at stack index `list`. The index keeps their
 * names in its user values from `names` on. */
static void set_fields(lua_State *L, int list, int count, const relics_type *type,
                       spatial_field *fields, int names) {
    if (!lua_istable(L, list) || lua_rawlen(L, list) != (lua_Unsigned)count) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "fields must be a list of %d names", count);
    }
    for (int i = 0; i < count; i++) {
        fields[i].type = type;
        if (lua_rawgeti(L, list, i + 1) == LUA_TTABLE) {
            check_field(L, INDEX + 1, 1, &fields[i]);
        } else {
            fields[i].name = addon_check_name(L, -1, "a field's name");
        }
        lua_setiuservalue(L, INDEX, names + i);
        lua_settop(L, INDEX);
    }
}

static void set_sizes(lua_State *L, spatial_index *index, const relics_type *type) {
    lua_Unsigned given = lua_rawlen(L, SIZE_FIELDS);
    int axes = index->set.axes;
    index->sizes.count = given == 1 ? 1 : given == (lua_Unsigned)axes ? axes : 2 * axes;
    index->set.tree.has_extents = true;
    set_fields(L, SIZE_FIELDS, index->sizes.count, type, index->sizes.fields, USER_VALUE_SIZES);
}

static void set_member_query(lua_State *L, spatial_index *index) {
    addon_expect(L, QUERY, "a query");
    index->member_query = relics_lua_check_query(L, QUERY);
    relics_query_retain(index->member_query);
    lua_pushvalue(L, QUERY);
    lua_setiuservalue(L, INDEX, USER_VALUE_QUERY);
    if (relics_query_world(index->member_query) != index->set.object.world) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query is of another world");
    }
}

/* Stores the components of the `watches` argument in `watches`, and returns their number. */
static size_t check_watches(lua_State *L, const relics_type **watches) {
    addon_check_type(L, WATCHES, "watches", LUA_TTABLE);
    size_t count = lua_rawlen(L, WATCHES);
    if (count > MAX_WATCHES) {
        relics_lua_error(L, RELICS_ERR_LIMIT, "an index watches at most %d components",
                         MAX_WATCHES);
    }
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, WATCHES, (lua_Integer)i + 1);
        watches[i] = check_component(L, lua_gettop(L));
        lua_pop(L, 1);
    }
    return count;
}

/* newIndex(world, axes, component, fields, query, watches, sizeComponent, sizeFields) -> index */
static int index_new(lua_State *L) {
    lua_settop(L, SIZE_FIELDS);
    int axes = (int)addon_check_integer(L, AXES, "the number of axes", 2, SPATIAL_AXES);
    const relics_type *watches[2 + MAX_WATCHES] = {check_component(L, COMPONENT)};
    size_t count = 1 + check_watches(L, watches + 1);
    spatial_index *index = (spatial_index *)spatial_new(L, &spatial_index_class, axes,
                                                        USER_VALUE_END - SPATIAL_USER_VALUE_PAIRS);
    set_fields(L, FIELDS, axes, watches[0], index->fields, USER_VALUE_NAMES);
    if (!lua_isnil(L, SIZE_FIELDS)) {
        watches[count] = check_component(L, SIZE_COMPONENT);
        set_sizes(L, index, watches[count++]);
    }
    if (!lua_isnil(L, QUERY)) {
        set_member_query(L, index);
    }
    addon_enter(&index->set.object);
    addon_leave(L, &index->set.object, spatial_index_start(index, watches, count));
    return 1;
}

void spatial_open_index(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"gather", index_gather}, {"invalidate", index_invalidate}, {NULL, NULL}};
    static const spatial_method lookups[] = {
        {"contains", "oe", "b", invoke_contains, index_contains}, {0}};
    for (int axes = 2; axes <= SPATIAL_AXES; axes++) {
        spatial_define(L, &spatial_index_class, axes, methods, lookups);
    }
    lua_pushcfunction(L, index_new);
}
