/* Flow fields. A field is a copy of the pages of a search that spread from the goal, in one
 * userdata. It refers to neither its grid nor a world, and never changes, so its methods are pure
 * host functions. */
#include "locator.h"

#define FLOW_FIELD "flow field"

/* The userdata. The arrays follow it, and are as in tile_search. */
typedef struct flow_field {
    double tile_size;
    tile_axis axis;
    uint32_t slot_count;
    const tile_page *pages;
    const uint32_t *slots;
    const uint8_t *marks;
    double costs[];
} flow_field;

/* Finds the node at the call's position. If the field does not reach it, the results are nil and
 * the node is TILE_NO_NODE. The call's context is the registry. */
static ADDON_INLINE relics_status find_node(relics_call *call, uint32_t *out) {
    const flow_field *field = call->in[0].object;
    double x = call->in[1].number, y = call->in[2].number;
    uint32_t node = TILE_NO_NODE;
    tile_point tile;
    *out = TILE_NO_NODE;
    if (tile_point_at(&field->axis, field->tile_size, x, y, &tile)) {
        node = tile_node_of(field->pages, field->slots, field->slot_count, tile);
    } else if (!isfinite(x) || !isfinite(y)) {
        return relics_fail(call->context, RELICS_ERR_BAD_ARGUMENT, "%s must be finite",
                           isfinite(x) ? "y" : "x");
    }
    if (node != TILE_NO_NODE && field->marks[node] & TILE_SETTLED) {
        *out = node;
    } else {
        call->nils = 1 << 0 | 1 << 1;
    }
    return RELICS_OK;
}

/* field:distance(x, y) -> the cost of the way to the goal, or nil */
static relics_status invoke_distance(relics_call *call) {
    uint32_t node;
    relics_status status = find_node(call, &node);
    if (node != TILE_NO_NODE) {
        call->out[0].number = ((const flow_field *)call->in[0].object)->costs[node];
    }
    return status;
}

/* field:direction(x, y) -> the unit vector of the next step, zero at the goal; or nil */
static relics_status invoke_direction(relics_call *call) {
    uint32_t node;
    relics_status status = find_node(call, &node);
    if (node != TILE_NO_NODE) {
        int step = ((const flow_field *)call->in[0].object)->marks[node] - TILE_SETTLED;
        double scale = step < TILE_STRAIGHT ? 1 : TILE_SQRT2 / 2;
        call->out[0].number = step == TILE_SOURCE ? 0 : -tile_steps[step].x * scale;
        call->out[1].number = step == TILE_SOURCE ? 0 : -tile_steps[step].y * scale;
    }
    return status;
}

static size_t size_of_field(const tile_search *m) {
    size_t page = sizeof(tile_page) + TILE_PAGE_AREA * (sizeof(double) + sizeof(uint8_t));
    return sizeof(flow_field) + m->pages.count * page + m->slots.count * sizeof(uint32_t);
}

/* Copies `size` bytes to `*at`, which it moves past them. Returns the copy. */
static const void *append(unsigned char **at, const void *bytes, size_t size) {
    *at += size;
    return memcpy(*at - size, bytes, size);
}

static void fill_field(flow_field *field, const tile_locator *grid) {
    const tile_search *m = &grid->search;
    size_t nodes = (size_t)m->pages.count * TILE_PAGE_AREA;
    unsigned char *at = (unsigned char *)field->costs;
    field->tile_size = grid->tile_size;
    field->axis = grid->axes[0];
    field->slot_count = m->slots.count;
    append(&at, m->costs.items, nodes * sizeof(double));
    field->pages = append(&at, m->pages.items, m->pages.count * sizeof(tile_page));
    field->slots = append(&at, m->slots.items, m->slots.count * sizeof(uint32_t));
    field->marks = append(&at, m->marks.items, nodes);
}

int tile_flow_field(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    tile_request request = {.diagonal = true, .limit = UINT64_MAX};
    double x = addon_check_number(L, 2, "x"), y = addon_check_number(L, 3, "y");
    request.reach = addon_check_number(L, 4, "reach");
    if (!tile_point_at(&grid->axes[0], grid->tile_size, x, y, &request.source)) {
        request.source.x = (int64_t)grid->axes[0].high; /* No chunk can be there either. */
    }
    relics_status status = tile_is_ready(grid) ? tile_search_run(grid, &request) : TILE_OUTDATED;
    if (status != RELICS_OK) {
        tile_search_release(grid->object.world, &grid->search, false);
        return status == TILE_OUTDATED ? 0 : relics_lua_raise(L, status);
    }
    uint64_t serial = grid->search_count;
    flow_field *field = lua_newuserdatauv(L, size_of_field(&grid->search), 0);
    /* A finalizer may have closed the grid, or run another search. */
    if (tile_check_locator(L)->search_count != serial) {
        return 0;
    }
    fill_field(field, grid);
    tile_search_release(grid->object.world, &grid->search, false);
    luaL_setmetatable(L, FLOW_FIELD);
    return 1;
}

static void add_method(lua_State *L, const char *name, const char *results,
                       relics_status (*invoke)(relics_call *call)) {
    relics_lua_push_function(L, &(relics_function_desc){.name = name,
                                                        .flags = RELICS_PURE,
                                                        .context = relics_lua_registry(L),
                                                        .parameters = "onn",
                                                        .results = results,
                                                        .invoke = invoke,
                                                        .class_name = FLOW_FIELD});
    lua_setfield(L, -2, name);
}

void tile_define_flow_field(lua_State *L) {
    luaL_newmetatable(L, FLOW_FIELD);
    lua_pushliteral(L, FLOW_FIELD);
    lua_setfield(L, -2, "__metatable");
    lua_newtable(L);
    add_method(L, "direction", "nn", invoke_direction);
    add_method(L, "distance", "n", invoke_distance);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
