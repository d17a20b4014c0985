/* Changes to a tree between builds, and the rule for when to rebuild it: once the time lost to
 * loose points and tombstones exceeds the cost of a build (the ski-rental rule). */
#include "set.h"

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

size_t spatial_set_find(const spatial_set *set, const spatial_region *region, uint32_t *out,
                        size_t capacity) {
    if (region) {
        return spatial_find(&set->tree, region, out, capacity);
    }
    size_t count = 0;
    for (uint32_t i = 0; i < set->tree.points.count && count < capacity; i++) {
        out[count] = i;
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

uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point) {
    spatial_tree *tree = &set->tree;
    uint32_t number = old ? (uint32_t)(old - tree->points.items) + 1 : 0;
    if (old && old->id == point.id && old->at[0] == point.at[0] && old->at[1] == point.at[1] &&
        old->at[2] == point.at[2]) {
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

bool spatial_set_rebuild_due(spatial_set *set, uint64_t extra_build_cost, uint64_t update_cost) {
    const spatial_tree *tree = &set->tree;
    set->scan_cost +=
        (tree->points.count - tree->first_loose) + (tree->points.count - set->members);
    return set->scan_cost + update_cost >
           (uint64_t)set->members * SPATIAL_COST_TO_BUILD + extra_build_cost;
}

bool spatial_set_build(spatial_set *set) {
    spatial_tree *tree = &set->tree;
    mark_changed(set);
    set->members = tree->points.count;
    set->scan_cost = set->hit_count = 0;
    set->has_handle_cache = false;
    set->canonical = spatial_build(tree, set->object.world);
    if (!set->canonical) {
        tree->nodes.count = tree->first_loose = 0;
    }
    return set->canonical;
}
