/* The Lua module relics.addons.inspector.scan: the inspector's searches and samples of a whole
 * world. In Lua they would be too slow, and would make a handle for every entity. scan.lua
 * describes each function, and search.c has the search. */
#include "../support/number.h"
#include "inspector.h"

#include <string.h>

enum { MAX_PAGE = 1000, MAX_TYPES = 256, MAX_TITLE = 120, SAMPLED_SLOTS = 1024 };

int addon_open_scan(lua_State *L);

static int scan_title(lua_State *L) {
    relics_world *world = relics_lua_check_world(L, 1);
    relics_entity entity = relics_lua_check_entity(L, 2, world);
    const relics_type *types[MAX_TYPES];
    size_t count = relics_types_of(world, entity, types, MAX_TYPES);
    relics_string *title = NULL, *text;
    for (size_t i = 0; i < count && i < MAX_TYPES; i++) {
        bool is_component = relics_type_role(types[i]) == RELICS_COMPONENT;
        for (int at = 0; is_component && (size_t)at < relics_type_field_count(types[i]); at++) {
            const relics_field *field = relics_type_field(types[i], at);
            if (field->kind == RELICS_STRING && (!title || !strcmp(field->name, "name")) &&
                relics_read(world, entity, types[i], at, &text) == RELICS_OK &&
                relics_string_length(text)) {
                title = text;
            }
        }
    }
    if (!title) {
        return 0;
    }
    size_t length = relics_string_length(title);
    lua_pushlstring(L, relics_string_text(title), length <= MAX_TITLE ? length : MAX_TITLE + 1);
    return 1;
}

/* Copies a page of neighbours, and returns how many there are on it. `*rank` becomes the index of
 * `sought` if it is before the page's end. The list up to there can be long, so it is kept out of
 * Lua's heap, where it would set off the collector. */
static size_t copy_neighbours(lua_State *L, size_t offset, size_t end, relics_entity *page,
                              relics_entity sought, lua_Integer *rank) {
    relics_world *world = relics_lua_check_world(L, 1);
    relics_entity entity = relics_lua_check_entity(L, 2, world);
    const relics_type *type = relics_lua_check_type(L, 3);
    relics_direction direction = lua_toboolean(L, 4) ? RELICS_IN : RELICS_OUT;
    size_t total = relics_neighbours(world, entity, type, direction, NULL, 0);
    end = end < total ? end : total;
    if (!end) {
        return total;
    }
    relics_entity *found = relics_world_realloc(world, NULL, 0, end * sizeof *found);
    if (!found) {
        return (size_t)relics_lua_error(L, RELICS_ERR_NO_MEMORY, "no memory to list edges");
    }
    relics_neighbours(world, entity, type, direction, found, end);
    for (size_t i = 0; i < end; i++) {
        if (i >= offset) {
            page[i - offset] = found[i];
        }
        *rank = found[i] == sought ? (lua_Integer)i : *rank;
    }
    relics_world_realloc(world, found, end * sizeof *found, 0);
    return total;
}

static int scan_neighbours(lua_State *L) {
    size_t offset = net_check_size(L, 5, INT32_MAX), limit = net_check_size(L, 6, MAX_PAGE);
    relics_entity page[MAX_PAGE];
    lua_Integer rank = 0;
    size_t total = copy_neighbours(L, offset, offset + limit, page, 0, &rank);
    size_t left = total > offset ? total - offset : 0;
    relics_lua_push_entities(L, relics_lua_check_world(L, 1), page, left < limit ? left : limit);
    lua_pushinteger(L, (lua_Integer)total);
    return 2;
}

static int scan_rank(lua_State *L) {
    relics_entity sought = relics_lua_check_entity(L, 5, relics_lua_check_world(L, 1)), none;
    lua_Integer rank = 0;
    copy_neighbours(L, SIZE_MAX, SIZE_MAX, &none, sought, &rank);
    lua_pushinteger(L, rank);
    return 1;
}

/* The number that one axis of the plot shows: a field, or an element of an array field. */
typedef struct axis {
    int field;
    uint32_t element;
    relics_kind kind;
} axis;

static axis check_axis(lua_State *L, const relics_type *type, int index) {
    axis found = {relics_type_field_index(type, net_check_text(L, index, NULL)),
                  (uint32_t)net_check_size(L, index + 1, RELICS_MAX_ELEMENTS), RELICS_F64};
    const relics_field *field = found.field >= 0 ? relics_type_field(type, found.field) : NULL;
    if (field && field->kind <= RELICS_U32 && found.element < (field->count ? field->count : 1)) {
        found.kind = field->kind;
    } else {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s has no such number to plot",
                         relics_type_name(type));
    }
    return found;
}

static double read_axis(relics_world *world, relics_entity entity, const relics_type *type,
                        axis along) {
    addon_numbers numbers;
    return relics_read(world, entity, type, along.field, &numbers) == RELICS_OK
               ? addon_number(&numbers, along.kind, along.element)
               : 0;
}

/* Picks one of each `stride` entities. Its place among them varies, since a game that spawns its
 * kinds in turn would otherwise be plotted as only one kind. */
static bool is_sampled(size_t index, size_t stride) {
    uint32_t scrambled = (uint32_t)(index / stride) * 2654435761U;
    return index % stride == (size_t)((uint64_t)scrambled * stride >> 32);
}

static int scan_points(lua_State *L) {
    relics_world *world = relics_lua_check_world(L, 1);
    const relics_type *type = relics_lua_check_type(L, 2);
    axis x = check_axis(L, type, 3), y = check_axis(L, type, 5);
    size_t stride = net_check_size(L, 7, INT32_MAX), seen = net_check_size(L, 9, INT32_MAX);
    uint32_t slot = (uint32_t)net_check_size(L, 8, UINT32_MAX), end = relics_slot_limit(world);
    double points[3 * SAMPLED_SLOTS], *next = points;
    stride = stride ? stride : 1;
    for (int i = 0; i < SAMPLED_SLOTS && slot < end; i++) {
        relics_entity entity = relics_entity_in(world, slot++);
        if (entity && relics_has(world, entity, type) && is_sampled(seen++, stride)) {
            *next++ = (double)entity;
            *next++ = read_axis(world, entity, type, x);
            *next++ = read_axis(world, entity, type, y);
        }
    }
    lua_pushlstring(L, (const char *)points, (size_t)(next - points) * sizeof *points);
    lua_pushinteger(L, (lua_Integer)seen);
    if (slot >= end) {
        return 2;
    }
    lua_pushinteger(L, slot);
    return 3;
}

int addon_open_scan(lua_State *L) {
    static const luaL_Reg functions[] = {{"search", inspector_search},
                                         {"advance", inspector_advance},
                                         {"title", scan_title},
                                         {"neighbours", scan_neighbours},
                                         {"rank", scan_rank},
                                         {"points", scan_points},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
