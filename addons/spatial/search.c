/* Searches of the tree: range queries by stackless traversal, unless there is a cell list, and k
 * nearest neighbours by branch and bound with a max-heap. */
#include "distance.h"

/* Leaves that a range query lists and prefetches before it scans them. */
#define LEAF_BATCH 32

static bool overlaps(const spatial_aabb *bounds, const double *low, const double *high) {
    int all = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        all &= (low[axis] <= bounds->high[axis]) & (high[axis] >= bounds->low[axis]);
    }
    return all;
}

/* Regions */

/* Adds to `count` hits those among the points from `i` to `end`, and returns the new count. */
static size_t scan(const spatial_point *points, uint32_t i, uint32_t end, spatial_region region,
                   spatial_hits hits, size_t count) {
    for (; i < end; i++) {
        /* Storing every point, and counting only the hits, avoids an unpredictable branch. */
        if (count < hits.capacity) {
            hits.indices[count] = i;
            hits.ids[count] = points[i].id;
        }
        count += region.radius < 0 ? overlaps(&region.bounds, points[i].at, points[i].at)
                                   : spatial_within(points[i].at, region.bounds.low, region.radius);
    }
    return count;
}

static bool region_reaches(const spatial_region *region, const spatial_aabb *bounds) {
    if (region->radius < 0) {
        return overlaps(&region->bounds, bounds->low, bounds->high);
    }
    return spatial_square_gap(bounds, region->bounds.low, region->bounds.low) <=
           region->radius * region->radius;
}

/* Lists up to LEAF_BATCH more leaves that the region reaches, starting at node `*cursor`, and
 * prefetches their points. Advances the cursor, and returns the number of leaves. */
static int next_leaves(const spatial_tree *tree, const spatial_region *region, uint32_t *cursor,
                       uint32_t *leaves) {
    int count = 0;
    uint32_t i = *cursor;
    while (i < tree->nodes.count && count < LEAF_BATCH) {
        const spatial_node *node = &tree->nodes.items[i];
        if (!region_reaches(region, &node->bounds)) {
            i = node->skip;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            leaves[count++] = i;
            for (uint32_t point = node->first; point < spatial_points_end(tree, i); point += 2) {
                ADDON_PREFETCH(&tree->points.items[point]);
            }
        } else {
            ADDON_PREFETCH(&tree->nodes.items[node[1].skip]);
        }
        i++;
    }
    *cursor = i;
    return count;
}

static size_t find_in_nodes(const spatial_tree *tree, const spatial_region *region,
                            const spatial_hits *hits) {
    size_t found = 0;
    for (uint32_t cursor = 0, leaves[LEAF_BATCH]; cursor < tree->nodes.count;) {
        int count = next_leaves(tree, region, &cursor, leaves);
        for (int i = 0; i < count; i++) {
            found = scan(tree->points.items, tree->nodes.items[leaves[i]].first,
                         spatial_points_end(tree, leaves[i]), *region, *hits, found);
        }
    }
    return found;
}

size_t spatial_find(const spatial_tree *tree, const spatial_region *region,
                    const spatial_hits *hits) {
    if (spatial_has_nan(region->bounds.low)) {
        return 0;
    }
    size_t found = 0;
    uint32_t rest = tree->first_loose;
    if (tree->has_cells && region->radius * region->radius < INFINITY) {
        found = spatial_find_in_cells(tree, region, hits);
    } else if (tree->has_nodes) {
        found = find_in_nodes(tree, region, hits);
    } else {
        rest = 0;
    }
    return rest < tree->points.count
               ? scan(tree->points.items, rest, tree->points.count, *region, *hits, found)
               : found;
}

/* Nearest neighbours */

typedef struct nearest_search {
    const spatial_tree *tree;
    const relics_world *world;
    const double *centre;
    double radius;
    spatial_neighbour *best; /* A max-heap: the worst neighbour so far is at the top. */
    size_t count, capacity;
    double limit; /* A point with a greater squared distance cannot be a result. */
} nearest_search;

static bool ranks_before(const spatial_neighbour *a, const spatial_neighbour *b) {
    if (a->square != b->square) {
        return a->square < b->square;
    }
    return a->distance != b->distance ? a->distance < b->distance : a->id < b->id;
}

/* Replaces the top of the heap with `candidate`, and restores the heap order. */
static void replace_worst(spatial_neighbour *heap, size_t count, spatial_neighbour candidate) {
    size_t hole = 0;
    for (size_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += child + 1 < count && ranks_before(&heap[child], &heap[child + 1]);
        if (!ranks_before(&candidate, &heap[child])) {
            break;
        }
        heap[hole] = heap[child];
    }
    heap[hole] = candidate;
}

/* Adds a point to the heap if it is alive, in range and among the best so far. */
static void offer_point(nearest_search *search, const spatial_point *point, double square) {
    spatial_neighbour *heap = search->best, candidate = {square, 0, point->id};
    if (isinf(square)) {
        candidate.distance = spatial_distance(point->at, search->centre);
    }
    bool full = search->count == search->capacity;
    if (candidate.distance > search->radius || (full && !ranks_before(&candidate, heap)) ||
        (search->world && !relics_alive(search->world, point->id))) {
        return;
    }
    if (full) {
        replace_worst(heap, search->count, candidate);
    } else {
        size_t hole = search->count++;
        for (; hole && ranks_before(&heap[(hole - 1) / 2], &candidate); hole = (hole - 1) / 2) {
            heap[hole] = heap[(hole - 1) / 2];
        }
        heap[hole] = candidate;
    }
    if (search->count == search->capacity) {
        search->limit = heap[0].square;
    }
}

static void search_points(nearest_search *search, uint32_t first, uint32_t end) {
    const spatial_point *points = search->tree->points.items;
    for (uint32_t i = first; i < end; i++) {
        double square = spatial_square_between(points[i].at, search->centre);
        if (square <= search->limit) {
            offer_point(search, &points[i], square);
        }
    }
}

/* Returns whether a node at squared distance `gap` can improve the result. At a tie with the worst
 * neighbour only a lower id can, unless the squares have overflowed. */
static bool may_hold_candidate(const nearest_search *search, const spatial_node *node, double gap) {
    if (gap != search->limit) {
        return gap < search->limit;
    }
    return search->count < search->capacity || isinf(gap) || node->min_id < search->best[0].id;
}

/* Searches a subtree, the nearer child first. */
static void search_node(nearest_search *search, uint32_t node) {
    const spatial_node *nodes = search->tree->nodes.items;
    if (spatial_is_leaf(search->tree, node)) {
        search_points(search, nodes[node].first, spatial_points_end(search->tree, node));
        return;
    }
    uint32_t children[2] = {node + 1, nodes[node + 1].skip};
    const spatial_node *a = &nodes[children[0]], *b = &nodes[children[1]];
    ADDON_PREFETCH(&a[1].skip);
    ADDON_PREFETCH(&b[1].skip);
    double gaps[2] = {spatial_square_gap(&a->bounds, search->centre, search->centre),
                      spatial_square_gap(&b->bounds, search->centre, search->centre)};
    int nearer = gaps[0] == gaps[1] ? b->min_id < a->min_id : gaps[1] < gaps[0];
    for (int i = 0; i < 2; i++) {
        int side = nearer ^ i;
        if (may_hold_candidate(search, &nodes[children[side]], gaps[side])) {
            search_node(search, children[side]);
        }
    }
}

size_t spatial_nearest(const spatial_tree *tree, const relics_world *world,
                       const spatial_region *ball, spatial_neighbour *out, size_t count) {
    double radius = ball->radius;
    nearest_search search = {tree, world, ball->bounds.low, radius, out, 0, count, radius * radius};
    if (count == 0 || spatial_has_nan(search.centre)) {
        return 0;
    }
    if (tree->nodes.count) {
        search_node(&search, 0);
    }
    search_points(&search, tree->first_loose, tree->points.count);

    /* Heapsort leaves the nearest first. */
    for (size_t left = search.count; left-- > 0;) {
        spatial_neighbour worst = out[0];
        replace_worst(out, left, out[left]);
        worst.distance = isinf(worst.square) ? worst.distance : sqrt(worst.square);
        out[left] = worst;
    }
    return search.count;
}
