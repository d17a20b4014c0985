/* Changing a tree between builds, and knowing when to build it again. */
#include "set.h"

static void touch(spatial_set *set) {
    set->pristine = false;
    set->edition++;
}

void spatial_set_drop(spatial_set *set, spatial_point *member) {
    *member = (spatial_point){{NAN, NAN, NAN}, 0};
    set->members--;
    touch(set);
}

uint32_t spatial_set_put(spatial_set *set, spatial_point *old, spatial_point point) {
    spatial_tree *tree = &set->tree;
    uint32_t place = old ? (uint32_t)(old - tree->points.items) + 1 : 0;
    if (old && old->id == point.id && old->at[0] == point.at[0] && old->at[1] == point.at[1] &&
        old->at[2] == point.at[2]) {
        return place;
    }
    touch(set);
    if (place > tree->loose) {
        *old = point;
        return place;
    }
    if (!ADDON_PUSH(set->object.world, tree->points, point)) {
        return 0;
    }
    set->members++;
    if (place) {
        spatial_set_drop(set, &tree->points.items[place - 1]);
    }
    return tree->points.count;
}

bool spatial_set_is_due(spatial_set *set, uint64_t surcharge, uint64_t alternative) {
    const spatial_tree *tree = &set->tree;
    set->debt += (tree->points.count - tree->loose) + (tree->points.count - set->members);
    return set->debt + alternative > (uint64_t)set->members * SPATIAL_COST_TO_BUILD + surcharge;
}

bool spatial_set_build(spatial_set *set) {
    spatial_tree *tree = &set->tree;
    touch(set);
    set->members = tree->points.count;
    set->debt = set->served = 0;
    set->has_handles = false;
    set->pristine = spatial_build(tree, set->object.world);
    if (!set->pristine) {
        tree->nodes.count = tree->loose = 0;
    }
    return set->pristine;
}
