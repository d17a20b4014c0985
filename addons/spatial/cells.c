/* A cell list over a tree's points in 2D: a uniform grid, whose grid cells list their points one
 * after another, row by row. A range query then scans one run of that list for each row it crosses.
 *
 * Where points are spread evenly, this is cheaper than the nodes both to build and to search. Where
 * they are not, the grid cells are crowded, and it is not built. */
#include "tree.h"

#include <float.h>
#include <string.h>

/* Each row costs a search a mispredicted branch, so grid cells are taller than they are wide. */
#define ROW_HEIGHT 1.6 /* In mean distances between points. */
#define CELLS_PER_POINT 1.25
#define SAMPLES 256 /* About this many points give the grid its bounds. */
#define BLOCK 16    /* How many indices a search copies at once. `order` has that many to spare. */
#define MAX_POINTS (1 << 28) /* This keeps the number of grid cells within an int. */
/* The most points that the grid cell of an average point may hold. */
#define MAX_CROWDING 12

/* Returns the column or row of a coordinate. It never falls as the coordinate rises, and the grid
 * cells at the edge take all that is outside. NaN gives zero. */
static inline int place_of(const spatial_cells *cells, int axis, double at) {
    double place = (at - cells->origin[axis]) * cells->scale[axis];
    place = place > 0 ? place : 0;
    return (int)(place < cells->last[axis] ? place : cells->last[axis]);
}

/* Fits the grid to `count` points, and returns its number of grid cells, or zero if none fits. */
static uint32_t fit_cells(spatial_cells *cells, const spatial_point *points, uint32_t count) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    /* An odd step is less likely to keep to one column of a lattice. */
    for (uint32_t i = 0, step = count / SAMPLES | 1; i < count; i += step) {
        for (int axis = 0; axis < 2; axis++) { /* A NaN is ignored. */
            low[axis] = points[i].at[axis] < low[axis] ? points[i].at[axis] : low[axis];
            high[axis] = points[i].at[axis] > high[axis] ? points[i].at[axis] : high[axis];
        }
    }
    double extent[2] = {high[0] - low[0], high[1] - low[1]};
    if (!(extent[0] >= 0 && extent[1] >= 0 && extent[0] + extent[1] < DBL_MAX)) {
        return 0;
    }
    double rows = sqrt(count * (extent[1] / extent[0])) / ROW_HEIGHT;
    int sizes[2] = {0, rows > 1 ? (int)(rows < count ? rows : count) : 1};
    sizes[0] = (int)(count * CELLS_PER_POINT / sizes[1]);
    for (int axis = 0; axis < 2; axis++) {
        cells->origin[axis] = low[axis];
        cells->scale[axis] = extent[axis] > sizes[axis] * DBL_MIN ? sizes[axis] / extent[axis] : 1;
        cells->last[axis] = sizes[axis] - 1;
    }
    cells->columns = (uint32_t)sizes[0];
    return cells->columns * (uint32_t)sizes[1];
}

/* Stores each point's grid cell in `keys`, and the size of grid cell i in `starts[i + 2]`. Returns
 * whether the grid cells are too crowded. */
static bool count_points(spatial_cells *cells, const spatial_point *points, uint32_t count) {
    const spatial_cells fitted = *cells;
    uint32_t *keys = cells->keys.items, *sizes = cells->starts.items + 2;
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = (uint32_t)place_of(&fitted, 1, points[i].at[1]) * fitted.columns +
                  (uint32_t)place_of(&fitted, 0, points[i].at[0]);
    }
    uint64_t cellmates = 0; /* The pairs of points that share a grid cell. */
    for (uint32_t i = 0; i < count; i++) {
        cellmates += sizes[keys[i]]++;
    }
    return 2 * cellmates + count > (uint64_t)count * MAX_CROWDING;
}

bool spatial_build_cells(spatial_tree *tree, relics_world *world) {
    spatial_cells *cells = &tree->cells;
    uint32_t count = tree->first_loose;
    uint32_t total = count && count < MAX_POINTS ? fit_cells(cells, tree->points.items, count) : 0;
    if (!total || !ADDON_RESERVE(world, cells->starts, (size_t)total + 2) ||
        !ADDON_RESERVE(world, cells->order, (size_t)count + BLOCK) ||
        !ADDON_RESERVE(world, cells->keys, count)) {
        return false;
    }
    uint32_t *starts = cells->starts.items, *order = cells->order.items;
    memset(starts, 0, ((size_t)total + 2) * sizeof *starts);
    if (count_points(cells, tree->points.items, count)) {
        return false;
    }
    /* A counting sort. Filling a grid cell moves `starts[key + 1]` from its start to its end. */
    for (uint32_t i = 2, sum = 0; i <= total; i++) {
        sum += starts[i];
        starts[i] = sum;
    }
    const uint32_t *keys = cells->keys.items;
    for (uint32_t i = 0; i < count; i++) {
        order[starts[keys[i] + 1]++] = i;
    }
    return true;
}

/* Lists the points in the grid cells that a box touches, and returns how many there are. It stores
 * them if they leave BLOCK to spare. Copying whole blocks makes most rows take the same branches.
 */
static size_t list_candidates(const spatial_cells *cells, const double *low, const double *high,
                              uint32_t *out, size_t capacity) {
    const uint32_t *order = cells->order.items;
    size_t left = (size_t)place_of(cells, 0, low[0]), right = (size_t)place_of(cells, 0, high[0]);
    size_t row = (size_t)place_of(cells, 1, low[1]), last = (size_t)place_of(cells, 1, high[1]);
    size_t count = 0, columns = cells->columns;
    for (const uint32_t *starts = cells->starts.items; row <= last && left <= right; row++) {
        size_t first = starts[row * columns + left],
               size = starts[row * columns + right + 1] - first;
        if (count + size + BLOCK <= capacity) {
            memcpy(out + count, order + first, BLOCK * sizeof *out);
            if (size > BLOCK) {
                memcpy(out + count, order + first, size * sizeof *out);
            }
        }
        count += size;
    }
    return count;
}

/* Keeps the candidates that are in a ball, or else in a box. Storing every one, and counting only
 * the hits, avoids an unpredictable branch. */
static inline size_t keep_hits(const spatial_point *points, spatial_region region, bool ball,
                               spatial_hits hits, size_t candidates) {
    const double *low = region.bounds.low, *high = region.bounds.high;
    size_t count = 0;
    for (size_t i = 0; i < candidates; i++) {
        uint32_t index = hits.indices[i];
        double x = points[index].at[0], y = points[index].at[1];
        hits.indices[count] = index;
        hits.ids[count] = points[index].id;
        if (ball) {
            count += (x - low[0]) * (x - low[0]) + (y - low[1]) * (y - low[1]) <=
                     region.radius * region.radius;
        } else {
            count += (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1]);
        }
    }
    return count;
}

size_t spatial_find_in_cells(const spatial_tree *tree, const spatial_region *region,
                             const spatial_hits *hits) {
    bool ball = region->radius >= 0;
    /* Rounding, or a square that underflows, can put a point in a ball from just outside it. */
    double reach = ball ? region->radius * (1 + 1e-9) + 1e-150 : 0;
    const double *from = region->bounds.low, *to = ball ? from : region->bounds.high;
    const double low[2] = {from[0] - reach, from[1] - reach},
                 high[2] = {to[0] + reach, to[1] + reach};
    size_t count = list_candidates(&tree->cells, low, high, hits->indices, hits->capacity);
    if (count + BLOCK > hits->capacity) {
        return count + BLOCK;
    }
    return ball ? keep_hits(tree->points.items, *region, true, *hits, count)
                : keep_hits(tree->points.items, *region, false, *hits, count);
}
