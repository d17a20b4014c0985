/* The host function behind grid:path(). It gives a flat list of numbers, from which paths.lua makes
 * the points, so that kernels can call it too. */
#include "locator.h"

/* Lists the centres of the tiles on the way to a settled tile, from that tile backwards. */
static relics_status trace(tile_locator *grid, tile_point at) {
    const tile_search *m = &grid->search;
    relics_world *world = grid->object.world;
    for (grid->points.count = 0;;) {
        if (!ADDON_PUSH(world, grid->points, ((double)at.x + 0.5) * grid->tile_size) ||
            !ADDON_PUSH(world, grid->points, ((double)at.y + 0.5) * grid->tile_size)) {
            return addon_no_memory(world);
        }
        uint32_t node = tile_node_of(m->pages.items, m->slots.items, m->slots.count, at);
        int step = m->marks.items[node] - TILE_SETTLED;
        if (step == TILE_SOURCE) {
            return RELICS_OK;
        }
        at = (tile_point){at.x - tile_steps[step].x, at.y - tile_steps[step].y};
    }
}

/* Gives the path and its cost, unless there is none. */
static relics_status give_path(relics_call *call, tile_locator *grid, const tile_request *request) {
    const tile_search *m = &grid->search;
    relics_status status = tile_search_run(grid, request);
    uint32_t goal =
        status ? 0 : tile_node_of(m->pages.items, m->slots.items, m->slots.count, *request->target);
    if (!status && m->marks.items[goal] & TILE_SETTLED) {
        status = trace(grid, *request->target);
        call->out[1].list.items = grid->points.items;
        call->out[1].list.count = grid->points.count;
        call->out[2].number = m->costs.items[goal];
        call->nils = 0;
    }
    tile_search_release(grid->object.world, &grid->search, false);
    return status;
}

/* path(x0, y0, x1, y1, diagonal, limit) -> whether it could answer; the points and the cost, or nil
 */
static relics_status invoke_path(relics_call *call) {
    tile_locator *grid = call->context;
    const relics_datum *in = call->in;
    tile_point target;
    tile_request request = {.target = &target,
                            .diagonal = in[4].boolean,
                            .reach = INFINITY,
                            .limit = (uint64_t)in[5].integer};
    relics_status status = RELICS_OK;
    call->nils = 1 << 1 | 1 << 2;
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
    call->out[0].boolean = status != TILE_OUTDATED;
    return status == TILE_OUTDATED ? RELICS_OK : status;
}

int tile_path_finder(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    lua_settop(L, 1);
    relics_lua_push_function(L, &(relics_function_desc){.name = "path",
                                                        .flags = RELICS_READS_WORLD,
                                                        .context = grid,
                                                        .parameters = "nnnnbi",
                                                        .results = "bNn",
                                                        .invoke = invoke_path,
                                                        .upvalues = 1,
                                                        .world = grid->object.world});
    return 1;
}
