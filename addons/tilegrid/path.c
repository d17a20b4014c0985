/* The host function behind grid:path(). It gives lists of numbers, from which paths.lua makes the
 * points, so that kernels can call it too.
 *
 * Often nothing is in the way, so it first tries a *direct* path, each of whose steps costs only
 * what A*'s heuristic allows for it. No path can be cheaper, and finding one needs no search. */
#include "cursor.h"

#include <stdlib.h>

/* The most tiles in a direct path. Longer ones are left to the search, which has the limits. */
enum { MAX_DIRECT = 1 << 14 };

/* The results of the host function. */
enum { OUT_ANSWERED, OUT_XS, OUT_YS, OUT_COST };

/* Makes room for a path of `count` points in `grid->points`: all the x, and then all the y. */
static bool reserve_points(tile_locator *grid, uint32_t count) {
    return ADDON_RESERVE(grid->object.world, grid->points, 2 * (size_t)count);
}

static void set_point(tile_locator *grid, uint32_t count, uint32_t index, tile_point tile) {
    grid->points.items[index] = ((double)tile.x + 0.5) * grid->tile_size;
    grid->points.items[count + index] = ((double)tile.y + 0.5) * grid->tile_size;
}

static void give_points(relics_call *call, const tile_locator *grid, uint32_t count, double cost) {
    call->out[OUT_XS].list.items = grid->points.items;
    call->out[OUT_YS].list.items = grid->points.items + count;
    call->out[OUT_XS].list.count = call->out[OUT_YS].list.count = count;
    call->out[OUT_COST].number = cost;
    call->nils = 0;
}

/* Takes a step of a direct path, onto a tile with the factor `peak`. Returns the step's length, or
 * zero if there is no such step. */
static double step_directly(tile_cursor *cursor, const tile_request *request, double peak,
                            tile_point *at) {
    int64_t dx = request->target->x - at->x, dy = request->target->y - at->y;
    int64_t x = at->x + (dx < 0 ? -1 : 1), y = at->y + (dy < 0 ? -1 : 1);
    bool diagonal = request->diagonal;
    if (diagonal && dx && dy && tile_factor_at(cursor, x, at->y) > 0 &&
        tile_factor_at(cursor, at->x, y) > 0 && tile_factor_at(cursor, x, y) >= peak) {
        *at = (tile_point){x, y};
        return TILE_SQRT2;
    }
    if (llabs(dy) > (diagonal ? llabs(dx) : 0) && tile_factor_at(cursor, at->x, y) >= peak) {
        at->y = y;
        return 1;
    }
    if (llabs(dx) > (diagonal ? llabs(dy) : 0) && tile_factor_at(cursor, x, at->y) >= peak) {
        at->x = x;
        return 1;
    }
    return 0;
}

/* Gives a direct path and its cost, if it finds one. */
static relics_status give_direct_path(relics_call *call, tile_locator *grid,
                                      const tile_request *request) {
    tile_point at = request->source;
    int64_t width = llabs(request->target->x - at.x), height = llabs(request->target->y - at.y);
    int64_t steps = !request->diagonal ? width + height : width > height ? width : height;
    tile_cursor cursor = tile_cursor_at(grid, at);
    if (steps >= MAX_DIRECT || (uint64_t)steps >= request->limit ||
        !(tile_factor_at(&cursor, at.x, at.y) > 0)) {
        return RELICS_OK;
    }
    uint32_t count = (uint32_t)steps + 1;
    if (!reserve_points(grid, count)) {
        return addon_no_memory(grid->object.world);
    }
    double peak = tile_peak(grid), cost = 0;
    set_point(grid, count, 0, at);
    for (uint32_t index = 1; index < count; index++) {
        double length = step_directly(&cursor, request, peak, &at);
        relics_status status = cursor.failed ? TILE_OUTDATED : tile_count_work(grid);
        if (status || !(length > 0)) {
            return status;
        }
        cost += length / peak;
        set_point(grid, count, index, at);
    }
    give_points(call, grid, count, cost);
    return RELICS_OK;
}

/* A settled tile, and its node. */
typedef struct trail {
    tile_point tile;
    uint32_t node;
} trail;

/* Goes back to the tile from which the search reached this one. Returns false at the source. */
static ADDON_INLINE bool step_back(const tile_search *m, trail *at) {
    int step = m->marks.items[at->node] - TILE_SETTLED;
    if (step == TILE_SOURCE) {
        return false;
    }
    tile_point from = {at->tile.x - tile_steps[step].x, at->tile.y - tile_steps[step].y};
    bool same_page = (uint64_t)((from.x ^ at->tile.x) | (from.y ^ at->tile.y)) < TILE_PAGE_SIDE;
    at->node = same_page ? tile_node_in(at->node / TILE_PAGE_AREA, from)
                         : tile_node_of(m->pages.items, m->slots.items, m->slots.count, from);
    at->tile = from;
    return true;
}

/* Gives the way that the last search found to a tile, and its cost, if it found one. */
static relics_status give_found_path(relics_call *call, tile_locator *grid, tile_point target) {
    const tile_search *m = &grid->search;
    trail end = {target, tile_node_of(m->pages.items, m->slots.items, m->slots.count, target)};
    if (!(m->marks.items[end.node] & TILE_SETTLED)) {
        return RELICS_OK;
    }
    uint32_t count = 1;
    for (trail at = end; step_back(m, &at);) {
        count++;
    }
    if (!reserve_points(grid, count)) {
        return addon_no_memory(grid->object.world);
    }
    trail at = end;
    for (uint32_t index = count; index--; step_back(m, &at)) {
        set_point(grid, count, index, at.tile);
    }
    give_points(call, grid, count, m->costs.items[end.node]);
    return RELICS_OK;
}

/* Gives the path and its cost, unless there is none. */
static relics_status give_path(relics_call *call, tile_locator *grid, const tile_request *request) {
    relics_status status = give_direct_path(call, grid, request);
    if (status || !call->nils) {
        return status;
    }
    status = tile_search_run(grid, request);
    status = status ? status : give_found_path(call, grid, *request->target);
    tile_search_release(grid->object.world, &grid->search, false);
    return status;
}

/* path(x0, y0, x1, y1, diagonal, limit) -> whether it could answer; xs, ys and the cost, or nil */
static relics_status invoke_path(relics_call *call) {
    tile_locator *grid = call->context;
    const relics_datum *in = call->in;
    tile_point target;
    tile_request request = {.target = &target,
                            .diagonal = in[4].boolean,
                            .reach = INFINITY,
                            .limit = (uint64_t)in[5].integer};
    relics_status status = RELICS_OK;
    call->nils = 1 << OUT_XS | 1 << OUT_YS | 1 << OUT_COST;
    if (!isfinite(in[0].number) || !isfinite(in[1].number) || !isfinite(in[2].number) ||
        !isfinite(in[3].number) || !tile_is_ready(grid) ||
        relics_world_closed(grid->object.world)) {
        status = TILE_OUTDATED;
    } else if (tile_point_at(&grid->axes[0], grid->tile_size, in[0].number, in[1].number,
                             &request.source) &&
               tile_point_at(&grid->axes[0], grid->tile_size, in[2].number, in[3].number,
                             &target)) {
        status = give_path(call, grid, &request);
    }
    call->out[OUT_ANSWERED].boolean = status != TILE_OUTDATED;
    return status == TILE_OUTDATED ? RELICS_OK : status;
}

int tile_path_finder(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    lua_settop(L, 1);
    relics_lua_push_function(L, &(relics_function_desc){.name = "path",
                                                        .flags = RELICS_READS_WORLD,
                                                        .context = grid,
                                                        .parameters = "nnnnbi",
                                                        .results = "bNNn",
                                                        .invoke = invoke_path,
                                                        .upvalues = 1,
                                                        .world = grid->object.world});
    return 1;
}
