/* The host function behind grid:lineOfSight(). It walks the tiles that a segment crosses, in order.
 *
 * Like the functions of cells.c it gives one number, so that vector kernels can call it: 1 for a
 * clear line, 0 for a blocked one, and NaN if only the general method can answer. */
#include "cursor.h"

/* A walk along a line. */
typedef struct walker {
    tile_cursor cursor;
    bool out_of_budget;
} walker;

static ADDON_INLINE bool is_open(walker *w, int64_t x, int64_t y) {
    return tile_factor_at(&w->cursor, x, y) > 0;
}

/* Whether all the tiles from `at` to `end` are open. `from` and `to` are the segment's ends, in
 * tiles, and it does not run towards lower x. */
static bool is_clear(walker *w, const double *from, const double *to, tile_point at,
                     tile_point end) {
    double width = to[0] - from[0], height = fabs(to[1] - from[1]);
    int up = end.y > at.y, dy = up ? 1 : -1;
    while (is_open(w, at.x, at.y) && !w->out_of_budget) {
        w->out_of_budget = tile_count_work(w->cursor.grid) != RELICS_OK;
        if (at.x == end.x && at.y == end.y) {
            return true;
        }
        /* How far along the segment the next column and the next row start, on one scale. */
        double column = ((double)(at.x + 1) - from[0]) * height;
        double row = fabs((double)(at.y + up) - from[1]) * width;
        bool across = at.y == end.y || (at.x != end.x && column <= row);
        bool along = at.x == end.x || (at.y != end.y && row <= column);
        if (across && along && !(is_open(w, at.x + 1, at.y) && is_open(w, at.x, at.y + dy))) {
            break; /* It passes exactly through the corner of a closed tile. */
        }
        at.x += across;
        at.y += along ? dy : 0;
    }
    return false;
}

static double see(void *context, const double *in) {
    tile_locator *grid = context;
    if (!isfinite(in[0]) || !isfinite(in[1]) || !isfinite(in[2]) || !isfinite(in[3]) ||
        !tile_is_ready(grid)) {
        return NAN;
    }
    /* Starting from the same end either way round makes sight mutual, however numbers round. */
    const double *a = in[0] < in[2] || (in[0] <= in[2] && in[1] < in[3]) ? in : in + 2;
    const double *b = a == in ? in + 2 : in;
    double size = grid->tile_size;
    double from[] = {a[0] / size, a[1] / size}, to[] = {b[0] / size, b[1] / size};
    tile_point first, last;
    if (!tile_point_at(&grid->axes[0], size, a[0], a[1], &first) ||
        !tile_point_at(&grid->axes[0], size, b[0], b[1], &last)) {
        return 0;
    }
    walker w = {tile_cursor_at(grid, first), false};
    bool clear = is_clear(&w, from, to, first, last);
    return w.cursor.failed || w.out_of_budget ? NAN : (double)clear;
}

static bool reads(void *context, const relics_type *type) {
    return tile_depends_on(context, type);
}

static bool is_affected(void *context, relics_entity entity) {
    return tile_is_affected(context, entity);
}

/* The upvalues of the function. */
enum { UP_LOCATOR = 1, UP_WORLD };

static int interpret(lua_State *L) {
    double in[4];
    for (int i = 0; i < 4; i++) {
        in[i] = lua_type(L, i + 1) == LUA_TNUMBER ? lua_tonumber(L, i + 1) : NAN;
    }
    relics_lua_check_world(L, RELICS_UPVALUE(UP_WORLD));
    double answer = see(lua_touserdata(L, RELICS_UPVALUE(UP_LOCATOR)), in);
    if (isnan(answer) && relics_lua_check_budget(L) != RELICS_OK) {
        return relics_lua_raise(L, RELICS_ERR_LIMIT);
    }
    lua_pushnumber(L, answer);
    return 1;
}

int tile_sight_reader(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    lua_settop(L, 1);
    lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
    relics_lua_push_function(L, &(relics_function_desc){.name = "lineOfSight",
                                                        .flags = RELICS_READS_WORLD,
                                                        .context = grid,
                                                        .inputs = 4,
                                                        .call = see,
                                                        .interpret = interpret,
                                                        .upvalues = UP_WORLD,
                                                        .world = grid->object.world,
                                                        .reads = reads,
                                                        .is_affected = is_affected});
    return 1;
}
