/* Range queries on the tree, by stackless traversal unless there is a cell list. */
#include "bodies.h"

/* Leaves that a range query lists and prefetches before it scans them. */
#define LEAF_BATCH 32

static inline bool region_reaches(const spatial_region *region, const spatial_aabb *bounds) {
    if (region->radius < 0) {
        return spatial_boxes_overlap(&region->bounds, bounds->low, bounds->high);
    }
    return spatial_square_gap(bounds, region->bounds.low, region->bounds.low) <=
           region->radius * region->radius;
}

/* As scan(), in a tree with extents. */
static size_t scan_bodies(const spatial_tree *tree, uint32_t i, uint32_t end,
                          const spatial_region *region, const spatial_hits *hits, size_t count) {
    const double *low = region->bounds.low, *high = region->radius < 0 ? region->bounds.high : low;
    if (!(low[0] <= high[0] && low[1] <= high[1] && low[2] <= high[2])) {
        return count; /* A member could span a box that is inside out. */
    }
    spatial_body area = spatial_box_body(low, high), body;
    for (double reach = region->radius < 0 ? 0 : region->radius; i < end; i++) {
        if (spatial_body_of(tree, i, &body) && region_reaches(region, &body.bounds) &&
            spatial_bodies_within(&body, &area, reach)) {
            if (count < hits->capacity) {
                hits->indices[count] = i;
                hits->ids[count] = tree->points.items[i].id;
            }
            count++;
        }
    }
    return count;
}

/* Adds to `count` hits those among the points from `i` to `end`, and returns the new count. */
static size_t scan(const spatial_point *points, uint32_t i, uint32_t end, spatial_region region,
                   spatial_hits hits, size_t count) {
    for (; i < end; i++) {
        /* Storing every point, and counting only the hits, avoids an unpredictable branch. */
        if (count < hits.capacity) {
            hits.indices[count] = i;
            hits.ids[count] = points[i].id;
        }
        count += region.radius < 0
                     ? spatial_boxes_overlap(&region.bounds, points[i].at, points[i].at)
                     : spatial_within(points[i].at, region.bounds.low, region.radius);
    }
    return count;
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

static ADDON_INLINE size_t find_in_nodes(const spatial_tree *tree, const spatial_region *region,
                                         const spatial_hits *hits, bool has_extents) {
    size_t found = 0;
    for (uint32_t cursor = 0, leaves[LEAF_BATCH]; cursor < tree->nodes.count;) {
        int count = next_leaves(tree, region, &cursor, leaves);
        for (int i = 0; i < count; i++) {
            uint32_t first = tree->nodes.items[leaves[i]].first;
            uint32_t end = spatial_points_end(tree, leaves[i]);
            found = has_extents ? scan_bodies(tree, first, end, region, hits, found)
                                : scan(tree->points.items, first, end, *region, *hits, found);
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
    } else if (tree->has_extents) {
        found = find_in_nodes(tree, region, hits, true);
        return scan_bodies(tree, rest, tree->points.count, region, hits, found);
    } else if (tree->has_nodes) {
        found = find_in_nodes(tree, region, hits, false);
    } else {
        rest = 0;
    }
    return rest < tree->points.count
               ? scan(tree->points.items, rest, tree->points.count, *region, *hits, found)
               : found;
}
