/* Builds the tree top-down, as a linear BVH. A counting sort puts a range of points in Morton order
 * (Z-order) over a grid that is fitted to them, and the highest bit in which their keys differ then
 * splits the range between two children.
 *
 * A crowded grid cell gets a grid of its own, so clusters and outliers cost one more pass over the
 * points concerned. Points that are spread over too many scales for that are split at their
 * median. */
#include "tree.h"

#include <float.h>
#include <string.h>

#define MAX_KEY_BITS 16
#define MAX_AXIS_BITS 8
#define SAMPLES 32 /* Points sampled to estimate where most of a range lies. */
#define OUTLIERS 2 /* Samples that are ignored at each end of an axis. */
/* The most grids that can nest. Median splits take over below that, which bounds the tree's
 * depth. */
#define MAX_GRIDS 5
#define MAX_LAYERS 8 /* The most subtrees that members are divided among by their size. */

/* A uniform grid over a range of points. A point's Morton key is the sum of one entry of `spread`
 * for each axis. */
typedef struct grid {
    double origin[SPATIAL_AXES]; /* The grid's lowest corner, halved. */
    double scale[SPATIAL_AXES];  /* Grid cells per unit of a halved coordinate. */
    /* The lowest and highest grid coordinates. Against a constant zero, GCC would branch. */
    double first[SPATIAL_AXES], last[SPATIAL_AXES];
    /* For each grid coordinate, its bits moved to their positions in the key. */
    uint16_t spread[SPATIAL_AXES][1 << MAX_AXIS_BITS];
    uint32_t key_count; /* The number of grid cells, a power of two. */
} grid;

static double min_of(double a, double b) {
    return a < b ? a : b;
}
static double max_of(double a, double b) {
    return a > b ? a : b;
}

static spatial_aabb bounds_of(const spatial_point *points, uint32_t count) {
    spatial_aabb bounds = SPATIAL_NO_BOUNDS;
    for (uint32_t i = 0; i < count; i++) {
        spatial_enclose(&bounds, points[i].at, points[i].at);
    }
    return bounds;
}

/* Returns the length of the longest side and stores its axis, unless every side is zero. */
static double longest_side(const spatial_aabb *bounds, int *axis) {
    double longest = 0;
    for (int other = 0; other < SPATIAL_AXES; other++) {
        if (bounds->high[other] - bounds->low[other] > longest) {
            longest = bounds->high[other] - bounds->low[other];
            *axis = other;
        }
    }
    return longest;
}

/* Returns the bounds to fit a grid to. If a few points lie far from the rest, a grid around them
 * all would put the rest in one grid cell. Such outliers are left outside the bounds, and fall into
 * the grid cells at the edge. */
static spatial_aabb trimmed_bounds(const spatial_point *points, uint32_t count) {
    spatial_aabb all = bounds_of(points, count), trimmed;
    if (count < SAMPLES * SAMPLES / 4) {
        return all;
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double sorted[SAMPLES];
        for (size_t i = 0; i < SAMPLES; i++) {
            double at = points[i * count / SAMPLES].at[axis];
            size_t hole = i;
            for (; hole && sorted[hole - 1] > at; hole--) {
                sorted[hole] = sorted[hole - 1];
            }
            sorted[hole] = at;
        }
        trimmed.low[axis] = sorted[OUTLIERS];
        trimmed.high[axis] = sorted[SAMPLES - 1 - OUTLIERS];
    }
    int axis;
    double side = longest_side(&trimmed, &axis);
    return side > DBL_MIN * SAMPLES && side * SAMPLES < longest_side(&all, &axis) ? trimmed : all;
}

/* Fits a zeroed grid of at most `count` grid cells to `bounds`. Each bit of the key, from the
 * highest down, halves the axis along which grid cells are then longest. Coordinates are halved
 * throughout, so that no extent overflows. */
static void fit_grid(grid *fitted, const spatial_aabb *bounds, uint32_t count) {
    double extent[SPATIAL_AXES], side[SPATIAL_AXES];
    int bits[SPATIAL_AXES] = {0}, axis_of[MAX_KEY_BITS], total = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        fitted->origin[axis] = max_of(bounds->low[axis], -DBL_MAX) / 2;
        extent[axis] = min_of(bounds->high[axis], DBL_MAX) / 2 - fitted->origin[axis];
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
    fitted->key_count = 1U << total;
}

static inline uint16_t morton_key(const grid *fitted, const spatial_point *point, int axes) {
    unsigned key = 0;
    for (int axis = 0; axis < axes; axis++) {
        double coordinate = (point->at[axis] / 2 - fitted->origin[axis]) * fitted->scale[axis];
        key += fitted->spread[axis][(int)min_of(max_of(coordinate, fitted->first[axis]),
                                                fitted->last[axis])];
    }
    return (uint16_t)key;
}

/* Counting-sorts a range of points by their keys in a new grid, and fills the same range of
 * `sorted_keys`. */
static void morton_sort(spatial_tree *tree, uint32_t first, uint32_t count) {
    spatial_point *points = tree->points.items + first, *spare = tree->spare.items;
    uint16_t *keys = tree->keys.items, *sorted_keys = tree->sorted_keys.items + first;
    uint32_t *histogram = tree->histogram.items;
    spatial_aabb bounds = trimmed_bounds(points, count);
    grid fitted = {0};
    fit_grid(&fitted, &bounds, count);

    memset(histogram, 0, fitted.key_count * sizeof *histogram);
    for (uint32_t i = 0; fitted.last[2] == 0 && i < count; i++) {
        histogram[keys[i] = morton_key(&fitted, &points[i], 2)]++;
    }
    for (uint32_t i = 0; fitted.last[2] != 0 && i < count; i++) {
        histogram[keys[i] = morton_key(&fitted, &points[i], SPATIAL_AXES)]++;
    }
    for (uint32_t key = 0, start = 0; key < fitted.key_count; key++) {
        uint32_t size = histogram[key];
        histogram[key] = start;
        start += size;
    }
    memcpy(spare, points, count * sizeof *points);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t to = histogram[keys[i]]++;
        points[to] = spare[i];
        sorted_keys[to] = keys[i];
    }
}

/* Returns how many of the sorted keys lack the highest bit in which they differ, by binary search.
 * The keys must not all be equal. */
static uint32_t find_split(const uint16_t *keys, uint32_t count) {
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

/* Puts the lower half of the points, along their longest axis, before the upper half. This is
 * quickselect, with pivots from a fixed pseudo-random sequence so that builds are repeatable. */
static void split_at_median(spatial_point *points, uint32_t count) {
    spatial_aabb bounds = bounds_of(points, count);
    int axis = 0;
    double longest = longest_side(&bounds, &axis);
    uint64_t random_state = count;
    for (int64_t first = 0, last = count - 1, middle = count / 2; longest > 0 && first < last;) {
        random_state = random_state * 6364136223846793005U + 1;
        double pivot = points[first + (int64_t)(random_state >> 33) % (last - first + 1)].at[axis];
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

/* Reorders a range for splitting, and returns how many points go to the first child. `*grids`
 * counts the grids that the range is nested in, and rises if this adds one. */
static uint32_t split_range(spatial_tree *tree, uint32_t first, uint32_t count, int *grids) {
    const uint16_t *keys = tree->sorted_keys.items + first;
    if (keys[0] == keys[count - 1] && *grids < MAX_GRIDS) {
        morton_sort(tree, first, count);
        *grids = keys[0] == keys[count - 1] ? MAX_GRIDS : *grids + 1;
    }
    if (keys[0] != keys[count - 1]) {
        return find_split(keys, count);
    }
    split_at_median(tree->points.items + first, count);
    return count / 2;
}

static void fill_leaf(spatial_node *leaf, const spatial_point *points, uint32_t count,
                      spatial_aabb bounds) {
    leaf->bounds = bounds;
    leaf->min_id = points[0].id;
    for (uint32_t i = 1; i < count; i++) {
        leaf->min_id = points[i].id < leaf->min_id ? points[i].id : leaf->min_id;
    }
}

static void fill_branch(spatial_node *branch, const spatial_node *a, const spatial_node *b) {
    branch->bounds = a->bounds;
    spatial_enclose(&branch->bounds, b->bounds.low, b->bounds.high);
    branch->min_id = a->min_id < b->min_id ? a->min_id : b->min_id;
}

/* Appends the nodes for a range of points, in preorder. Returns false if memory runs out. */
static bool build_subtree(spatial_tree *tree, relics_world *world, uint32_t first, uint32_t count,
                          int grids) {
    if (!ADDON_RESERVE(world, tree->nodes, (size_t)tree->nodes.count + 2)) {
        return false;
    }
    uint32_t node = tree->nodes.count++;
    if (count <= SPATIAL_LEAF_POINTS) {
        const spatial_point *points = tree->points.items + first;
        fill_leaf(&tree->nodes.items[node], points, count, bounds_of(points, count));
    } else {
        uint32_t lower = split_range(tree, first, count, &grids);
        if (!build_subtree(tree, world, first, lower, grids) ||
            !build_subtree(tree, world, first + lower, count - lower, grids)) {
            return false;
        }
        spatial_node *nodes = tree->nodes.items;
        fill_branch(&nodes[node], &nodes[node + 1], &nodes[nodes[node + 1].skip]);
    }
    tree->nodes.items[node].first = first;
    tree->nodes.items[node].skip = tree->nodes.count;
    return true;
}

/* As build_subtree(), for a range that no grid has sorted. It puts members of very different sizes
 * in different subtrees, of which there are at most `layers`. */
static bool build_layers(spatial_tree *tree, relics_world *world, uint32_t first, uint32_t count,
                         int layers) {
    bool divides = layers > 1 && count > SPATIAL_LEAF_POINTS;
    uint32_t small = divides ? spatial_set_aside_large(tree, first, count) : count;
    if (small == count) {
        /* Equal first and last keys make split_range() fit the first grid. */
        tree->sorted_keys.items[first] = tree->sorted_keys.items[first + count - 1] = 0;
        return build_subtree(tree, world, first, count, 0);
    }
    uint32_t node = tree->nodes.count;
    if (!ADDON_PUSH(world, tree->nodes, (spatial_node){.first = first}) ||
        !build_layers(tree, world, first, small, 1) ||
        !build_layers(tree, world, first + small, count - small, layers - 1)) {
        return false;
    }
    tree->nodes.items[node].skip = tree->nodes.count; /* refit() fills in the rest. */
    return true;
}

/* Fits every node to the extents and the ids of its members, children first. */
static void refit(spatial_tree *tree) {
    spatial_node *nodes = tree->nodes.items;
    for (uint32_t node = tree->nodes.count; node-- > 0;) {
        if (spatial_is_leaf(tree, node)) {
            uint32_t first = nodes[node].first, end = spatial_points_end(tree, node);
            fill_leaf(&nodes[node], tree->points.items + first, end - first,
                      spatial_bounds_of_members(tree, first, end));
        } else {
            fill_branch(&nodes[node], &nodes[node + 1], &nodes[nodes[node + 1].skip]);
        }
    }
}

/* Moves the points with a NaN to the end, and returns how many others there are. */
static uint32_t set_aside_nans(spatial_point *points, uint32_t count) {
    for (uint32_t i = 0; i < count;) {
        if (spatial_has_nan(points[i].at)) {
            spatial_point point = points[i];
            points[i] = points[--count];
            points[count] = point;
        } else {
            i++;
        }
    }
    return count;
}

static bool build_nodes(spatial_tree *tree, relics_world *world, int layers) {
    uint32_t count = set_aside_nans(tree->points.items, tree->points.count);
    uint32_t key_count = count < 1U << MAX_KEY_BITS ? count : 1U << MAX_KEY_BITS;
    tree->first_loose = tree->points.count;
    tree->nodes.count = 0;
    if (count == 0) {
        return true;
    }
    if (!ADDON_RESERVE(world, tree->spare, count) || !ADDON_RESERVE(world, tree->keys, count) ||
        !ADDON_RESERVE(world, tree->sorted_keys, count) ||
        !ADDON_RESERVE(world, tree->histogram, key_count)) {
        return false;
    }
    if (!build_layers(tree, world, 0, count, layers)) {
        return false;
    }
    tree->nodes.items[tree->nodes.count].first = count;
    return true;
}

bool spatial_build(spatial_tree *tree, relics_world *world) {
    if (!tree->has_extents) {
        return build_nodes(tree, world, 1);
    }
    if (!spatial_stash_extents(tree, world)) {
        return false;
    }
    bool built = build_nodes(tree, world, MAX_LAYERS);
    spatial_unstash_extents(tree);
    if (built) {
        refit(tree);
    }
    return built;
}

void spatial_tree_free(spatial_tree *tree, relics_world *world) {
    ADDON_FREE(world, tree->points);
    ADDON_FREE(world, tree->nodes);
    ADDON_FREE(world, tree->cells.order);
    ADDON_FREE(world, tree->cells.starts);
    ADDON_FREE(world, tree->cells.keys);
    ADDON_FREE(world, tree->extents);
    ADDON_FREE(world, tree->stash);
    ADDON_FREE(world, tree->spare);
    ADDON_FREE(world, tree->keys);
    ADDON_FREE(world, tree->sorted_keys);
    ADDON_FREE(world, tree->histogram);
}
