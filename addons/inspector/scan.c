/* The Lua module relics.addons.inspector.scan: the inspector's searches and samples of a whole
 * world. In Lua they would be too slow, and would make a handle for every entity. scan.lua
 * describes each function. */
#include "../net/checks.h"
#include "../support/number.h"

#include <string.h>

enum { MAX_PAGE = 1000, MAX_TYPES = 256, MAX_POINTS = 100000 };

int addon_open_scan(lua_State *L);

static int lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Whether `text` contains `word`, ignoring the case of ASCII letters. */
static bool contains(const char *text, size_t length, const char *word) {
    size_t size = strlen(word);
    for (size_t start = 0; start + size <= length; start++) {
        size_t same = 0;
        while (same < size && lower(text[start + same]) == lower(word[same])) {
            same++;
        }
        if (same == size) {
            return true;
        }
    }
    return false;
}

static bool has_text(relics_world *world, relics_entity entity, const relics_type *type,
                     const char *word) {
    for (int i = 0; (size_t)i < relics_type_field_count(type); i++) {
        relics_string *string;
        if (relics_type_field(type, i)->kind == RELICS_STRING &&
            relics_read(world, entity, type, i, &string) == RELICS_OK &&
            contains(relics_string_text(string), relics_string_length(string), word)) {
            return true;
        }
    }
    return false;
}

/* Whether `word` is in the name of an entity's prefab or of one of its types, or in a string field
 * of one of its components. */
static bool mentions(relics_world *world, relics_entity entity, const char *word) {
    const char *prefab = relics_prefab_of(world, entity);
    if (prefab && contains(prefab, strlen(prefab), word)) {
        return true;
    }
    const relics_type *types[MAX_TYPES];
    size_t count = relics_types_of(world, entity, types, MAX_TYPES);
    for (size_t i = 0; i < count && i < MAX_TYPES; i++) {
        const char *name = relics_type_name(types[i]);
        if (contains(name, strlen(name), word) || (relics_type_role(types[i]) == RELICS_COMPONENT &&
                                                   has_text(world, entity, types[i], word))) {
            return true;
        }
    }
    return false;
}

static int scan_find(lua_State *L) {
    const char *word = net_check_text(L, 2, NULL);
    bool roots = lua_toboolean(L, 3);
    size_t offset = net_check_size(L, 4, UINT32_MAX), limit = net_check_size(L, 5, MAX_PAGE);
    int is_number;
    relics_entity id = (relics_entity)lua_tointegerx(L, 2, &is_number);
    relics_entity *page = lua_newuserdatauv(L, limit * sizeof *page, 0);
    relics_world *world = relics_lua_check_world(L, 1);
    const relics_type *child_of = relics_child_of(relics_world_registry(world));

    size_t left = relics_world_count(world), found = 0, count = 0;
    for (uint32_t slot = 0; left && slot < UINT32_MAX; slot++) {
        if (!*word && !roots && count == limit) {
            found += left; /* With no filter, all that remain match. */
            break;
        }
        relics_entity entity = relics_entity_in(world, slot);
        left -= entity != 0;
        if (entity && !(roots && relics_has(world, entity, child_of)) &&
            (!*word || (is_number && entity == id) || mentions(world, entity, word)) &&
            found++ >= offset && count < limit) {
            page[count++] = entity;
        }
    }
    relics_lua_push_entities(L, world, page, count);
    lua_pushinteger(L, (lua_Integer)found);
    return 2;
}

static int scan_neighbours(lua_State *L) {
    const relics_type *type = relics_lua_check_type(L, 3);
    relics_direction direction = lua_toboolean(L, 4) ? RELICS_IN : RELICS_OUT;
    size_t offset = net_check_size(L, 5, UINT32_MAX), limit = net_check_size(L, 6, MAX_PAGE);
    relics_world *world = relics_lua_check_world(L, 1);
    relics_entity entity = relics_lua_check_entity(L, 2, world);
    size_t total = relics_neighbours(world, entity, type, direction, NULL, 0);
    size_t capacity = offset + limit < total ? offset + limit : total;
    relics_entity *found = lua_newuserdatauv(L, capacity * sizeof *found, 0);
    total = relics_neighbours(world, entity, type, direction, found, capacity);
    capacity = capacity < total ? capacity : total;
    offset = offset < capacity ? offset : capacity;
    relics_lua_push_entities(L, world, found + offset, capacity - offset);
    lua_pushinteger(L, (lua_Integer)total);
    return 2;
}

/* The number that one axis of the plot shows: a field, or an element of an array field. */
typedef struct axis {
    int field;
    uint32_t element;
    relics_kind kind;
} axis;

static axis check_axis(lua_State *L, const relics_type *type, int index) {
    axis found = {relics_type_field_index(type, lua_tostring(L, index)),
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

static int scan_points(lua_State *L) {
    relics_term term = {.type = relics_lua_check_type(L, 2)};
    size_t limit = net_check_size(L, 7, MAX_POINTS), total = 0, count = 0;
    net_check_text(L, 3, NULL);
    net_check_text(L, 5, NULL);
    double *points = lua_newuserdatauv(L, limit * 3 * sizeof *points, 0);
    axis x = check_axis(L, term.type, 3), y = check_axis(L, term.type, 5);
    relics_query *query;
    relics_status status =
        relics_query_create(relics_lua_check_world(L, 1),
                            &(relics_query_desc){.terms = &term, .term_count = 1}, &query);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    relics_query_count(query, &total);
    size_t stride = limit && total > limit ? (total + limit - 1) / limit : 1, row = 0;
    /* Every `stride`-th row is sampled. `row` carries over from one span to the next. */
    relics_iter it;
    relics_iter_begin(query, &it);
    for (; relics_iter_next(&it); row -= it.count) {
        const void *xs = relics_iter_element(&it, 0, x.field, x.element);
        const void *ys = relics_iter_element(&it, 0, y.field, y.element);
        for (; row < it.count; row += stride) {
            if (count < limit) {
                points[3 * count] = (double)it.entities[row];
                points[3 * count + 1] = addon_number(xs, x.kind, row);
                points[3 * count++ + 2] = addon_number(ys, y.kind, row);
            }
        }
    }
    status = relics_iter_end(&it);
    relics_query_release(query);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    lua_pushlstring(L, (const char *)points, count * 3 * sizeof *points);
    lua_pushinteger(L, (lua_Integer)total);
    return 2;
}

int addon_open_scan(lua_State *L) {
    static const luaL_Reg functions[] = {{"find", scan_find},
                                         {"neighbours", scan_neighbours},
                                         {"points", scan_points},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
