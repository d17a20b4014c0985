/* Building the tree. One counting sort lays a run of points along a Z-curve over a grid that is
 * fitted to them, and the curve's bits then split it into nodes. A crowded cell gets a grid of its
 * own, so clusters and far-off points cost one more pass over the points concerned. Points that
 * are spread over too many scales for that are split at their median. */
#include "tree.h"

#include <float.h>
#include <string.h>

#define LEAF_POINTS 32
#define MAX_KEY_BITS 16
#define MAX_AXIS_BITS 8
#define SAMPLES 32  /* that tell where most of a run lies */
#define STRAYS 2    /* of them at each end of an axis, which are left out */
#define MAX_GRIDS 5 /* one within another. With halving below them, this bounds the depth */

typedef struct builder {
    spatial_tree *tree;
    relics_world *world;
} builder;

/* A point's key is the sum of one entry of `spread` for each axis. */
typedef struct grid {
    double origin[SPATIAL_AXES], scale[SPATIAL_AXES], last[SPATIAL_AXES];
    uint16_t spread[SPATIAL_AXES][1 << MAX_AXIS_BITS];
    uint32_t cells;
} grid;

static double lesser(double a, double b) {
    return a < b ? a : b;
}
static double greater(double a, double b) {
    return a > b ? a : b;
}

static void enclose(spatial_box *box, const double *low, const double *high) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        box->low[axis] = lesser(box->low[axis], low[axis]);
        box->high[axis] = greater(box->high[axis], high[axis]);
    }
}

static spatial_box bounds_of(const spatial_point *points, uint32_t count) {
    spatial_box box = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (uint32_t i = 0; i < count; i++) {
        enclose(&box, points[i].at, points[i].at);
    }
    return box;
}

static double longest_side(const spatial_box *box, int *axis) {
    double longest = 0;
    for (int other = 0; other < SPATIAL_AXES; other++) {
        if (box->high[other] - box->low[other] > longest) {
            longest = box->high[other] - box->low[other];
            *axis = other;
        }
    }
    return longest;
}

/* The box to fit a grid to. Where a few points lie far from the rest, a grid around them all would
 * have the rest in one cell, so they are left outside, and fall into the cells at its edge. */
static spatial_box core_of(const spatial_point *points, uint32_t count) {
    spatial_box whole = bounds_of(points, count), core;
    if (count < SAMPLES * SAMPLES / 4) {
        return whole;
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double sorted[SAMPLES];
        for (size_t i = 0; i < SAMPLES; i++) {
            double at = points[i * count / SAMPLES].at[axis];
            size_t place = i;
            for (; place && sorted[place - 1] > at; place--) {
                sorted[place] = sorted[place - 1];
            }
            sorted[place] = at;
        }
        core.low[axis] = sorted[STRAYS];
        core.high[axis] = sorted[SAMPLES - 1 - STRAYS];
    }
    int axis;
    double side = longest_side(&core, &axis);
    return side > DBL_MIN * SAMPLES && side * SAMPLES < longest_side(&whole, &axis) ? core : whole;
}

/* Each bit of the key halves the axis along which cells are then longest. Coordinates are halved
 * throughout, so that no extent overflows. */
static void fit_grid(grid *fitted, const spatial_box *box, uint32_t count) {
    double extent[SPATIAL_AXES], side[SPATIAL_AXES];
    int bits[SPATIAL_AXES] = {0}, axis_of[MAX_KEY_BITS], total = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        fitted->origin[axis] = greater(box->low[axis], -DBL_MAX) / 2;
        extent[axis] = lesser(box->high[axis], DBL_MAX) / 2 - fitted->origin[axis];
        side[axis] = extent[axis];
    }
    while (total < MAX_KEY_BITS && count >> total > 1) {
        int longest = side[1] > side[0];
        longest = side[2] > side[longest] ? 2 : longest;
        if (!(side[longest] > DBL_MIN) || bits[longest] == MAX_AXIS_BITS) {
            break;
        }
        side[longest] /= 2;
        bits[longest]++;
        axis_of[total++] = longest;
    }

    uint32_t filled[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        fitted->scale[axis] = bits[axis] ? (1 << bits[axis]) / extent[axis] : 0;
        fitted->last[axis] = (1 << bits[axis]) - 1;
        filled[axis] = 1;
    }
    for (int bit = 0; bit < total; bit++) {
        int axis = axis_of[total - 1 - bit];
        for (uint32_t i = 0; i < filled[axis]; i++) {
            fitted->spread[axis][filled[axis] + i] = fitted->spread[axis][i] | 1 << bit;
        }
        filled[axis] *= 2;
    }
    fitted->cells = 1U << total;
}

static uint16_t key_of(const grid *fitted, const spatial_point *point) {
    unsigned key = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double cell = (point->at[axis] / 2 - fitted->origin[axis]) * fitted->scale[axis];
        key += fitted->spread[axis][(int)lesser(greater(cell, 0), fitted->last[axis])];
    }
    return (uint16_t)key;
}

static void sort_run(spatial_tree *tree, uint32_t first, uint32_t count) {
    spatial_point *points = tree->points.items + first, *spare = tree->spare.items;
    uint16_t *keys = tree->keys.items, *sorted_keys = tree->sorted_keys.items + first;
    uint32_t *cells = tree->cells.items;
    spatial_box box = core_of(points, count);
    grid fitted = {0};
    fit_grid(&fitted, &box, count);

    memset(cells, 0, fitted.cells * sizeof *cells);
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = key_of(&fitted, &points[i]);
        cells[keys[i]]++;
    }
    for (uint32_t cell = 0, start = 0; cell < fitted.cells; cell++) {
        uint32_t size = cells[cell];
        cells[cell] = start;
        start += size;
    }
    memcpy(spare, points, count * sizeof *points);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = cells[keys[i]]++;
        points[place] = spare[i];
        sorted_keys[place] = keys[i];
    }
}

/* How many of these sorted keys lack the highest bit in which they differ. */
static uint32_t count_lower(const uint16_t *keys, uint32_t count) {
    unsigned below = keys[0] ^ keys[count - 1];
    for (int shift = 1; shift < MAX_KEY_BITS; shift *= 2) {
        below |= below >> shift;
    }
    unsigned upper = keys[count - 1] & ~(below >> 1);
    uint32_t last = 0;
    for (; count > 1; count -= count / 2) {
        last += keys[last + count / 2] < upper ? count / 2 : 0;
    }
    return last + 1;
}

/* Puts the lower half of the points, along their longest axis, before the upper half. */
static void split_at_median(spatial_point *points, uint32_t count) {
    spatial_box box = bounds_of(points, count);
    int axis = 0;
    double longest = longest_side(&box, &axis);
    uint64_t dice = count;
    for (int64_t first = 0, last = count - 1, middle = count / 2; longest > 0 && first < last;) {
        dice = dice * 6364136223846793005U + 1;
        double pivot = points[first + (int64_t)(dice >> 33) % (last - first + 1)].at[axis];
        int64_t up = first, down = last;
        while (up <= down) {
            if (points[up].at[axis] < pivot) {
                up++;
            } else if (points[down].at[axis] > pivot) {
                down--;
            } else {
                spatial_point swapped = points[up];
                points[up++] = points[down];
                points[down--] = swapped;
            }
        }
        first = middle > down ? up : first;
        last = middle < up ? down : last;
    }
}

/* Orders a run for splitting, and returns the size of its first part. */
static uint32_t split_run(spatial_tree *tree, uint32_t first, uint32_t count, int *grids) {
    const uint16_t *keys = tree->sorted_keys.items + first;
    if (keys[0] == keys[count - 1] && *grids < MAX_GRIDS) {
        sort_run(tree, first, count);
        *grids = keys[0] == keys[count - 1] ? MAX_GRIDS : *grids + 1;
    }
    if (keys[0] != keys[count - 1]) {
        return count_lower(keys, count);
    }
    split_at_median(tree->points.items + first, count);
    return count / 2;
}

static void fill_leaf(spatial_node *leaf, const spatial_point *points, uint32_t count) {
    leaf->box = bounds_of(points, count);
    leaf->least = points[0].id;
    for (uint32_t i = 1; i < count; i++) {
        leaf->least = points[i].id < leaf->least ? points[i].id : leaf->least;
    }
}

static void fill_branch(spatial_node *branch, const spatial_node *a, const spatial_node *b) {
    branch->box = a->box;
    enclose(&branch->box, b->box.low, b->box.high);
    branch->least = a->least < b->least ? a->least : b->least;
}

static bool add_node(const builder *build, uint32_t first, uint32_t count, int grids) {
    spatial_tree *tree = build->tree;
    if (!ADDON_RESERVE(build->world, tree->nodes, (size_t)tree->nodes.count + 2)) {
        return false;
    }
    uint32_t node = tree->nodes.count++;
    if (count <= LEAF_POINTS) {
        fill_leaf(&tree->nodes.items[node], tree->points.items + first, count);
    } else {
        uint32_t lower = split_run(tree, first, count, &grids);
        if (!add_node(build, first, lower, grids) ||
            !add_node(build, first + lower, count - lower, grids)) {
            return false;
        }
        spatial_node *nodes = tree->nodes.items;
        fill_branch(&nodes[node], &nodes[node + 1], &nodes[nodes[node + 1].next]);
    }
    tree->nodes.items[node].first = first;
    tree->nodes.items[node].next = tree->nodes.count;
    return true;
}

/* Moves the points with a NaN to the end, and returns how many others there are. */
static uint32_t set_aside_nans(spatial_point *points, uint32_t count) {
    for (uint32_t i = 0; i < count;) {
        spatial_point point = points[i];
        if (spatial_has_nan(point.at)) {
            points[i] = points[--count];
            points[count] = point;
        } else {
            i++;
        }
    }
    return count;
}

bool spatial_build(spatial_tree *tree, relics_world *world) {
    uint32_t count = set_aside_nans(tree->points.items, tree->points.count);
    uint32_t cells = count < 1U << MAX_KEY_BITS ? count : 1U << MAX_KEY_BITS;
    tree->loose = tree->points.count;
    tree->nodes.count = 0;
    if (count == 0) {
        return true;
    }
    if (!ADDON_RESERVE(world, tree->spare, count) || !ADDON_RESERVE(world, tree->keys, count) ||
        !ADDON_RESERVE(world, tree->sorted_keys, count) ||
        !ADDON_RESERVE(world, tree->cells, cells)) {
        return false;
    }
    tree->sorted_keys.items[0] = tree->sorted_keys.items[count - 1] = 0; /* as if in one cell */
    if (!add_node(&(builder){tree, world}, 0, count, 0)) {
        return false;
    }
    tree->nodes.items[tree->nodes.count].first = count;
    return true;
}

void spatial_tree_free(spatial_tree *tree, relics_world *world) {
    ADDON_FREE(world, tree->points);
    ADDON_FREE(world, tree->nodes);
    ADDON_FREE(world, tree->spare);
    ADDON_FREE(world, tree->keys);
    ADDON_FREE(world, tree->sorted_keys);
    ADDON_FREE(world, tree->cells);
}
