/* What a build does for members with extents. build.c sorts the centres as it does any points, and
 * the nodes are then fitted to the whole members.
 *
 * A huge member would stretch its leaf and every node above it, so that each search had to visit
 * them all. The members that are far larger than most therefore get a subtree of their own. */
#include "bodies.h"

#define SIZE_SAMPLES 31 /* Members sampled to estimate the median size. */
#define LARGE 8         /* A member is large if it is over this many times the median size. */

bool spatial_stash_extents(spatial_tree *tree, relics_world *world) {
    if (!ADDON_RESERVE(world, tree->stash, tree->points.count)) {
        return false;
    }
    for (uint32_t i = 0; i < tree->points.count; i++) {
        tree->stash.items[i] = (spatial_stashed){tree->points.items[i].id, tree->extents.items[i]};
        tree->points.items[i].id = i;
    }
    return true;
}

void spatial_unstash_extents(spatial_tree *tree) {
    for (uint32_t i = 0; i < tree->points.count; i++) {
        const spatial_stashed *stashed = &tree->stash.items[tree->points.items[i].id];
        tree->points.items[i].id = stashed->id;
        tree->extents.items[i] = stashed->extent;
    }
}

static double stashed_size(const spatial_tree *tree, const spatial_point *point) {
    const spatial_extent *extent = &tree->stash.items[point->id].extent;
    return extent->radius + extent->half[0] + extent->half[1] + extent->half[2];
}

uint32_t spatial_set_aside_large(spatial_tree *tree, uint32_t first, uint32_t count) {
    spatial_point *points = tree->points.items + first;
    double sorted[SIZE_SAMPLES];
    for (uint64_t i = 0; i < SIZE_SAMPLES; i++) {
        double size = stashed_size(tree, &points[i * count / SIZE_SAMPLES]);
        uint64_t hole = i;
        for (; hole && sorted[hole - 1] > size; hole--) {
            sorted[hole] = sorted[hole - 1];
        }
        sorted[hole] = size;
    }
    double limit = sorted[SIZE_SAMPLES / 2] * LARGE;
    for (uint32_t i = 0; i < count;) {
        if (stashed_size(tree, &points[i]) > limit) {
            spatial_point point = points[i];
            points[i] = points[--count];
            points[count] = point;
        } else {
            i++;
        }
    }
    return count;
}

spatial_aabb spatial_bounds_of_members(const spatial_tree *tree, uint32_t first, uint32_t end) {
    spatial_aabb bounds = SPATIAL_NO_BOUNDS;
    for (uint32_t i = first; i < end; i++) {
        spatial_body body;
        if (spatial_body_of(tree, i, &body)) {
            spatial_enclose(&bounds, body.bounds.low, body.bounds.high);
        }
    }
    return bounds;
}
