/* Reads the extents of an index's members from their component. As with positions, whether a member
 * has that component is decided as of the last commit. */
#include "../support/number.h"
#include "index.h"

#include <string.h>

/* Resolves the fields, if a reload has changed their component since that was last done. */
static relics_status find_size_fields(spatial_index *index) {
    spatial_sizes *sizes = &index->sizes;
    uint32_t version = relics_type_version(sizes->fields[0].type);
    if (sizes->query && sizes->type_version == version) {
        return RELICS_OK;
    }
    relics_status status = RELICS_OK;
    for (int i = 0; i < sizes->count && status == RELICS_OK; i++) {
        status = spatial_field_find(index->set.object.world, &sizes->fields[i]);
    }
    sizes->type_version = status == RELICS_OK ? version : sizes->type_version;
    return status;
}

relics_status spatial_sizes_start(spatial_index *index) {
    relics_status status = find_size_fields(index);
    relics_term term = {.type = index->sizes.fields[0].type};
    return status == RELICS_OK
               ? spatial_query_of(index->set.object.world, term, true, &index->sizes.query)
               : status;
}

/* Applies the value of field `i` of the index's `sizes`. A NaN hides the member from searches. */
static void apply_size(const spatial_index *index, int i, double value, spatial_point *point,
                       spatial_extent *extent) {
    if (isnan(value)) {
        point->at[0] = NAN;
    } else if (index->sizes.count == 1) {
        extent->radius = fabs(value);
    } else if (i < index->set.axes) {
        extent->half[i] = fabs(value);
    } else {
        point->at[i - index->set.axes] += value;
    }
}

relics_status spatial_read_size(spatial_index *index, spatial_point *point,
                                spatial_extent *extent) {
    bool has_size = false;
    relics_status status = find_size_fields(index);
    if (status == RELICS_OK) {
        status = relics_query_contains(index->sizes.query, point->id, &has_size);
    }
    for (int i = 0; has_size && status == RELICS_OK && i < index->sizes.count; i++) {
        double value;
        status =
            spatial_field_read(index->set.object.world, point->id, &index->sizes.fields[i], &value);
        apply_size(index, i, value, point, extent);
    }
    return status;
}

static void read_size_rows(spatial_index *index, const relics_iter *it) {
    spatial_tree *tree = &index->set.tree;
    for (int i = 0; i < index->sizes.count; i++) {
        const spatial_field *field = &index->sizes.fields[i];
        const void *column = spatial_field_column(field, it);
        for (size_t row = 0; row < it->count; row++) {
            spatial_point *point = spatial_point_in(index, relics_slot_of(it->entities[row]));
            if (point) {
                apply_size(index, i, addon_number(column, field->kind, row), point,
                           &tree->extents.items[point - tree->points.items]);
            }
        }
    }
}

relics_status spatial_read_sizes(spatial_index *index) {
    spatial_tree *tree = &index->set.tree;
    if (!ADDON_RESERVE(index->set.object.world, tree->extents, (size_t)tree->points.count + 1)) {
        return addon_no_memory(index->set.object.world);
    }
    memset(tree->extents.items, 0, tree->points.count * sizeof *tree->extents.items);
    relics_status status = find_size_fields(index);
    if (status == RELICS_OK) {
        status = spatial_fill_slot_map(index);
    }
    if (status != RELICS_OK) {
        return status;
    }
    relics_iter it;
    relics_iter_begin_committed(index->sizes.query, &it);
    while (relics_iter_next(&it)) {
        read_size_rows(index, &it);
    }
    index->has_slot_map = false; /* The build that follows renumbers the points. */
    return relics_iter_end(&it);
}
