/* Changes to a tree between builds, and the rule for when to rebuild it: once the time lost to
 * loose points and tombstones exceeds the cost of a build (the ski-rental rule). */
#include "set.h"

/* A cell list costs about as much to build as it saves in one range query for so many points. */
#define POINTS_PER_SEARCH 32
#define CROWDED_BUILDS 15 /* How many builds skip the cell list after one has failed. */

void spatial_set_free(spatial_set *set) {
    relics_world *world = set->object.world;
    spatial_tree_free(&set->tree, world);
    for (int list = 0; list < SPATIAL_LISTS; list++) {
        ADDON_FREE(world, set->lists[list]);
    }
    ADDON_FREE(world, set->distances);
    ADDON_FREE(world, set->hits);
    ADDON_FREE(world, set->neighbours);
}

static bool try_cells(spatial_set *set) {
    if (set->axes == 2 && !set->crowded_builds && !set->tree.has_extents) {
        set->tree.has_cells = spatial_build_cells(&set->tree, set->object.world);
        set->crowded_builds = set->tree.has_cells ? 0 : CROWDED_BUILDS;
    }
    return set->tree.has_cells;
}

size_t spatial_set_find(spatial_set *set, const spatial_region *region, const spatial_hits *hits) {
    if (region) {
        if (!set->tree.has_cells &&
            set->node_searches++ == set->tree.first_loose / POINTS_PER_SEARCH) {
            try_cells(set);
        }
        return spatial_find(&set->tree, region, hits);
    }
    size_t count = 0;
    for (uint32_t i = 0; i < set->tree.points.count && count < hits->capacity; i++) {
        hits->indices[count] = i;
        hits->ids[count] = set->tree.points.items[i].id;
        count += set->tree.points.items[i].id != 0;
    }
    return set->members;
}

static void mark_changed(spatial_set *set) {
    set->canonical = false;
    set->revision++;
}

void spatial_set_remove(spatial_set *set, spatial_point *member) {
    *member = (spatial_point){{NAN, NAN, NAN}, 0};
    set->members--;
    mark_changed(set);
}

/* Does all of spatial_set_put() but store the extent. */
static inline uint32_t put_point(spatial_set *set, spatial_point *old, spatial_point point,
                                 bool resized) {
    spatial_tree *tree = &set->tree;
    uint32_t number = old ? (uint32_t)(old - tree->points.items) + 1 : 0;
    if (old && !resized && old->id == point.id && old->at[0] == point.at[0] &&
        old->at[1] == point.at[1] && old->at[2] == point.at[2]) {
        return number;
    }
    mark_changed(set);
    if (number > tree->first_loose) { /* A loose point is in no leaf, so it can move freely. */
        *old = point;
        return number;
    }
    if (!ADDON_PUSH(set->object.world, tree->points, point)) {
        return 0;
    }
    set->members++;
    if (number) {
        spatial_set_remove(set, &tree->points.items[number - 1]);
    }
    return tree->points.count;
}

static bool same_extent(const spatial_extent *a, const spatial_extent *b) {
    return a->radius == b->radius && a->half[0] == b->half[0] && a->half[1] == b->half[1] &&
           a->half[2] == b->half[2];
}

uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point,
                         const spatial_extent *extent) {
    spatial_tree *tree = &set->tree;
    if (!tree->has_extents) {
        return put_point(set, old, point, false);
    }
    if (!ADDON_RESERVE(set->object.world, tree->extents, (size_t)tree->points.count + 1)) {
        return 0;
    }
    bool resized = old && !same_extent(&tree->extents.items[old - tree->points.items], extent);
    uint32_t number = put_point(set, old, point, resized);
    if (number) {
        tree->extents.items[number - 1] = *extent;
    }
    return number;
}

bool spatial_set_rebuild_due(spatial_set *set, uint64_t extra_build_cost, uint64_t update_cost) {
    const spatial_tree *tree = &set->tree;
    set->scan_cost +=
        (tree->points.count - tree->first_loose) + (tree->points.count - set->members);
    return set->scan_cost + update_cost >
           (uint64_t)set->members * SPATIAL_COST_TO_BUILD + extra_build_cost;
}

void spatial_set_compact(spatial_set *set) {
    spatial_tree *tree = &set->tree;
    for (uint32_t i = 0, kept = 0; tree->has_extents && i < tree->points.count; i++) {
        tree->extents.items[kept] = tree->extents.items[i];
        kept += tree->points.items[i].id != 0;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tree->points.count; i++) {
        tree->points.items[kept] = tree->points.items[i];
        kept += tree->points.items[i].id != 0;
    }
    tree->points.count = kept;
}

bool spatial_set_build(spatial_set *set, spatial_need need) {
    spatial_tree *tree = &set->tree;
    mark_changed(set);
    set->members = tree->first_loose = tree->points.count;
    set->scan_cost = set->hit_count = set->node_searches = 0;
    set->crowded_builds -= set->crowded_builds > 0;
    set->has_handle_cache = tree->has_cells = false;
    tree->nodes.count = 0;
    tree->has_nodes = !(need == SPATIAL_NEED_RANGES && try_cells(set));
    if (!tree->has_nodes) {
        return true;
    }
    set->canonical = spatial_build(tree, set->object.world);
    if (!set->canonical) {
        tree->nodes.count = tree->first_loose = 0;
    }
    return set->canonical;
}
