/* Keeps an index's tree in step with its world. A tracker reports the slots that may have changed,
 * and each search first either updates those points or rebuilds the tree, whichever is cheaper.
 *
 * After a failure the tracker is reset, so that the next search rebuilds from scratch. But a kernel
 * fails whenever it meets a query's filter, so then the interpreter goes on from that slot. */
#include "index.h"
#include "../support/number.h"

#include <string.h>

relics_status spatial_field_find(relics_world *world, spatial_field *field) {
    relics_registry *registry = relics_world_registry(world);
    const char *type = relics_type_name(field->type);
    if (relics_type_role(field->type) != RELICS_COMPONENT) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "%s is not a component", type);
    }
    field->index = relics_type_field_index(field->type, field->name);
    if (field->index < 0) {
        return relics_fail(registry, RELICS_ERR_UNKNOWN_FIELD, "%s has no field '%s'", type,
                           field->name);
    }
    const relics_field *found = relics_type_field(field->type, field->index);
    const char *problem = found->kind > RELICS_U32          ? "is not a number"
                          : field->element > found->count   ? "has no such element"
                          : found->count && !field->element ? "is an array, not a single number"
                                                            : NULL;
    if (problem) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "%s.%s %s", type, field->name,
                           problem);
    }
    field->kind = found->kind;
    return RELICS_OK;
}

relics_status spatial_field_read(relics_world *world, relics_entity entity,
                                 const spatial_field *field, double *out) {
    addon_numbers buffer; /* relics_read() copies the whole of an array field. */
    size_t element = field->element ? field->element - 1 : 0;
    relics_status status = relics_read(world, entity, field->type, field->index, &buffer);
    *out = status == RELICS_OK ? addon_number(&buffer, field->kind, element) : 0;
    return status;
}

relics_status spatial_query_of(relics_world *world, relics_term term, bool disabled,
                               relics_query **out) {
    relics_query_desc desc = {.terms = &term, .term_count = 1, .include_disabled = disabled};
    return relics_query_create(world, &desc, out);
}

static relics_status find_fields(spatial_index *index) {
    relics_status status = RELICS_OK;
    for (int axis = 0; axis < index->set.axes && status == RELICS_OK; axis++) {
        status = spatial_field_find(index->set.object.world, &index->fields[axis]);
    }
    index->type_version = relics_type_version(index->fields[0].type);
    return status;
}

relics_status spatial_index_start(spatial_index *index, const relics_type *const *watches,
                                  size_t count) {
    relics_world *world = index->set.object.world;
    relics_term term = {.type = index->fields[0].type};
    relics_status status = find_fields(index);
    if (status == RELICS_OK) {
        status = spatial_query_of(world, term, index->member_query != NULL, &index->positions);
    }
    if (status == RELICS_OK && index->sizes.count) {
        status = spatial_sizes_start(index);
    }
    if (status == RELICS_OK) {
        status = relics_tracker_create(world, index->member_query, watches, count, &index->tracker);
    }
    return status;
}

void spatial_index_free(void *object) {
    spatial_index *index = object;
    relics_world *world = index->set.object.world;
    if (index->tracker) {
        relics_tracker_destroy(index->tracker);
    }
    relics_query_release(index->positions);
    relics_query_release(index->sizes.query);
    relics_query_release(index->member_query);
    spatial_set_free(&index->set);
    ADDON_FREE(world, index->slot_map);
    ADDON_FREE(world, index->scratch);
}

static void clear_slot_map(spatial_index *index) {
    if (index->slot_map.items) {
        memset(index->slot_map.items, 0, index->slot_map.capacity * sizeof *index->slot_map.items);
    }
}

static inline bool map_slot(spatial_index *index, relics_entity entity, uint32_t number) {
    uint32_t slot = relics_slot_of(entity);
    if (!ADDON_RESERVE(index->set.object.world, index->slot_map, (size_t)slot + 1)) {
        return false;
    }
    index->slot_map.items[slot] = number;
    return true;
}

relics_status spatial_fill_slot_map(spatial_index *index) {
    if (!index->has_slot_map) {
        clear_slot_map(index);
        for (uint32_t i = 0; i < index->set.tree.points.count; i++) {
            if (!map_slot(index, index->set.tree.points.items[i].id, i + 1)) {
                return addon_no_memory(index->set.object.world);
            }
        }
        index->has_slot_map = true;
    }
    return RELICS_OK;
}

/* Flags the slots that `member_query` matches. The flags overwrite the slot map, which a rebuild
 * invalidates anyway. */
static relics_status flag_matches(spatial_index *index) {
    bool ok = true;
    clear_slot_map(index);
    relics_iter it;
    relics_iter_begin_committed(index->member_query, &it);
    while (ok && relics_iter_next(&it)) {
        for (const relics_entity *at = it.entities, *end = at + it.count; ok && at < end; at++) {
            ok = map_slot(index, *at, 1);
        }
    }
    relics_status status = relics_iter_end(&it);
    return status != RELICS_OK || ok ? status : addon_no_memory(index->set.object.world);
}

/* Stores a point for each member among the iterator's current rows, and returns their number. With
 * `doubles`, every coordinate is an f64. */
static inline uint32_t read_rows(const spatial_index *index, const relics_iter *it,
                                 spatial_point *points, int axes, bool doubles) {
    const void *columns[SPATIAL_AXES] = {0};
    relics_kind kinds[SPATIAL_AXES] = {0};
    for (int axis = 0; axis < axes; axis++) {
        columns[axis] = spatial_field_column(&index->fields[axis], it);
        kinds[axis] = doubles ? RELICS_F64 : index->fields[axis].kind;
    }
    const relics_entity *entities = it->entities;
    const uint32_t *flags = index->slot_map.items, flag_count = index->slot_map.capacity;
    bool all = !index->member_query;
    spatial_point *point = points;
    for (size_t row = 0, count = it->count; row < count; row++) {
        uint32_t slot = relics_slot_of(entities[row]);
        if (all || (slot < flag_count && flags[slot])) {
            for (int axis = 0; axis < SPATIAL_AXES; axis++) {
                point->at[axis] = axis < axes ? addon_number(columns[axis], kinds[axis], row) : 0;
            }
            point++->id = entities[row];
        }
    }
    return (uint32_t)(point - points);
}

/* Appends a point for each member among the iterator's current rows. Room must be reserved. */
static void append_points(spatial_index *index, const relics_iter *it) {
    spatial_tree *tree = &index->set.tree;
    spatial_point *end = tree->points.items + tree->points.count;
    bool doubles = index->fields[0].kind == RELICS_F64 && index->fields[1].kind == RELICS_F64;
    if (index->set.axes != 2) {
        tree->points.count += read_rows(index, it, end, SPATIAL_AXES, false);
    } else if (doubles) {
        tree->points.count += read_rows(index, it, end, 2, true);
    } else {
        tree->points.count += read_rows(index, it, end, 2, false);
    }
    index->scanned += (uint32_t)it->count;
}

static relics_status rebuild(spatial_index *index, spatial_need need) {
    relics_world *world = index->set.object.world;
    spatial_tree *tree = &index->set.tree;
    index->has_slot_map = false;
    index->set.revision++;
    relics_status status = index->member_query ? flag_matches(index) : RELICS_OK;
    if (status == RELICS_OK) {
        status = find_fields(index);
    }
    if (status != RELICS_OK) {
        return status;
    }

    bool ok = true;
    tree->points.count = index->scanned = 0;
    relics_iter it;
    relics_iter_begin_committed(index->positions, &it);
    while (ok && relics_iter_next(&it)) {
        ok = ADDON_RESERVE(world, tree->points, tree->points.count + it.count);
        if (ok) {
            append_points(index, &it);
        }
    }
    status = relics_iter_end(&it);
    if (status == RELICS_OK && ok && tree->has_extents) {
        status = spatial_read_sizes(index);
    }
    if (status != RELICS_OK) {
        return status;
    }
    return ok && spatial_set_build(&index->set, need) ? RELICS_OK : addon_no_memory(world);
}

/* Reads the position of the entity in a slot. Sets `point->id` to zero if the slot holds no member.
 * As in a rebuild, the members are those of the last commit, so that they do not depend on when the
 * index has caught up. A position whose removal is staged cannot be read in this way. */
static relics_status read_point(spatial_index *index, uint32_t slot, spatial_point *point) {
    relics_world *world = index->set.object.world;
    relics_entity entity = relics_entity_in(world, slot);
    bool member = false;
    relics_status status =
        entity ? relics_query_contains(index->positions, entity, &member) : RELICS_OK;
    if (member && index->member_query) {
        status = relics_query_contains(index->member_query, entity, &member);
    }
    if (status == RELICS_OK && index->type_version != relics_type_version(index->fields[0].type)) {
        status = find_fields(index);
    }
    for (int axis = 0; member && status == RELICS_OK && axis < index->set.axes; axis++) {
        status = spatial_field_read(world, entity, &index->fields[axis], &point->at[axis]);
    }
    point->id = member ? entity : 0;
    return status;
}

static relics_status update_slot(spatial_index *index, uint32_t slot) {
    spatial_point point = {0}, *old = spatial_point_in(index, slot);
    relics_status status = read_point(index, slot, &point);
    spatial_extent extent = {0};
    if (status == RELICS_OK && point.id && index->sizes.count) {
        status = spatial_read_size(index, &point, &extent);
    }
    if (status == RELICS_OK && point.id) {
        uint32_t number = spatial_set_put(&index->set, old, point, &extent);
        if (!number || !map_slot(index, point.id, number)) {
            return addon_no_memory(index->set.object.world);
        }
    } else if (status == RELICS_OK && old) {
        spatial_set_remove(&index->set, old);
        index->slot_map.items[slot] = 0;
    }
    return status;
}

/* Updates the slots in `unread`. A failure leaves the rest there, from the one that failed. */
static relics_status update_unread(spatial_index *index) {
    relics_changes *unread = &index->unread;
    /* A change of table alters the order in which a rebuild would read the entities, so the tree
     * stops being canonical even if no point has moved. */
    index->set.canonical = false;
    relics_status status = spatial_fill_slot_map(index);
    while (status == RELICS_OK && unread->count) {
        status = update_slot(index, *unread->slots);
        unread->slots += status == RELICS_OK;
        unread->count -= status == RELICS_OK;
    }
    return status;
}

/* Builds the nodes of a tree that has only a cell list, without reading the world again. */
static relics_status add_nodes(spatial_index *index) {
    index->has_slot_map = false;
    spatial_set_compact(&index->set);
    bool ok = spatial_set_build(&index->set, SPATIAL_NEED_NODES);
    index->set.canonical = false; /* The points may not be in the world's order. */
    return ok ? RELICS_OK : addon_no_memory(index->set.object.world);
}

static relics_status update_or_rebuild(spatial_index *index, spatial_need need) {
    relics_status status = update_unread(index);
    if (status != RELICS_ERR_MISSING_COMPONENT) {
        return status;
    }
    index->unread.count = 0;
    return rebuild(index, need);
}

relics_status spatial_index_catch_up(spatial_set *set, spatial_need need) {
    spatial_index *index = (spatial_index *)set;
    relics_status status = index->unread.count ? update_or_rebuild(index, need) : RELICS_OK;
    if (status == RELICS_OK) {
        relics_changes changes = relics_tracker_poll(index->tracker);
        bool must_rebuild =
            changes.everything ||
            (need == SPATIAL_NEED_CANONICAL && (changes.count || !set->canonical)) ||
            spatial_set_rebuild_due(set, (uint64_t)index->scanned * SPATIAL_COST_TO_READ,
                                    (uint64_t)changes.count * SPATIAL_COST_TO_UPDATE);
        if (must_rebuild) {
            status = rebuild(index, need);
        } else if (changes.count) {
            index->unread = changes;
            status = update_or_rebuild(index, need);
        }
    }
    if (status == RELICS_OK && need == SPATIAL_NEED_NODES && !set->tree.has_nodes) {
        status = add_nodes(index);
    }
    if (status != RELICS_OK && !(status == RELICS_ERR_BUSY && index->unread.count)) {
        index->unread.count = 0;
        relics_tracker_reset(index->tracker);
    }
    return status;
}
