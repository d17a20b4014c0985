/* The conversion of one stored value in a migration, forward or back. */
#include "src/migrate/rebuild.h"
#include "src/type/type.h"

void rl_boxes_release(relics_world *world, rl_map *boxes) {
    for (uint32_t i = 0; i < boxes->capacity; i++) {
        rl_box_release(world, rl_map_pointer(&boxes->entries[i]));
    }
    rl_map_free(&world->heap, boxes);
}

void rl_boxes_retype(const rl_map *boxes, const relics_type *type) {
    for (uint32_t i = 0; i < boxes->capacity; i++) {
        rl_box *box = rl_map_pointer(&boxes->entries[i]);
        if (box) {
            box->type = type;
        }
    }
}

static void *lane_in(rl_box *box, const rl_field *field, uint32_t element) {
    return box->data + field->info.offset + (size_t)element * field->size;
}

static bool convert_lane(const rl_rebuild *rebuild, relics_kind kind, void *to,
                         relics_kind old_kind, const void *from) {
    const rl_migration *migration = rebuild->migration;
    if (rl_lane_convert(kind, to, old_kind, from)) {
        return true;
    }
    return migration->recast && (kind == RELICS_ANY || old_kind == RELICS_ANY) &&
           migration->recast(migration->context, rebuild->world, kind, to, old_kind, from);
}

static relics_status carry_forward(const rl_rebuild *rebuild, rl_box *box, const rl_field *field,
                                   const rl_place *place, const rl_field *source) {
    RL_TRY(rl_check_length(box->type, field, source->info.count));
    for (uint32_t i = 0; i < source->lanes; i++) {
        const void *from = rl_place_lane(place, source->lane + i);
        uint64_t lane = 0;
        if (!convert_lane(rebuild, field->info.kind, &lane, source->info.kind, from)) {
            return rl_refuse_lane(box->type, field, source->info.kind, from);
        }
        rl_lane_assign(rebuild->world, field->info.kind, lane_in(box, field, i), &lane);
    }
    return RELICS_OK;
}

/* The box starts as the original, and takes only the lanes that were written since. */
static void carry_back(const rl_rebuild *rebuild, rl_box *box, const rl_field *field,
                       const rl_place *place, const rl_field *source) {
    for (uint32_t i = 0; i < source->lanes && i < field->lanes; i++) {
        const void *from = rl_place_lane(place, source->lane + i);
        void *original = lane_in(box, field, i);
        uint64_t lane = 0;
        bool unwritten =
            convert_lane(rebuild, source->info.kind, &lane, field->info.kind, original) &&
            memcmp(&lane, from, source->size) == 0;
        if (!unwritten && convert_lane(rebuild, field->info.kind, &lane, source->info.kind, from)) {
            rl_lane_assign(rebuild->world, field->info.kind, original, &lane);
        }
    }
}

static relics_status fill(const rl_rebuild *rebuild, rl_box *box, const rl_place *place,
                          const bool *given) {
    const rl_schema *schema = &box->type->schema;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const rl_field *field = &schema->fields[i];
        int source = rebuild->sources[i];
        if (source == RL_NO_FIELD) {
            if (field->info.required && !given && !rebuild->reverting) {
                return relics_fail(box->type->registry, RELICS_ERR_CONFLICT,
                                   "the new field %s.%s is required, so existing entities have no "
                                   "value for it; give it a default",
                                   box->type->name->text, field->info.name);
            }
        } else if (given && !given[source]) {
            continue; /* What a prefab leaves out follows the default. */
        } else if (rebuild->reverting) {
            carry_back(rebuild, box, field, place, &place->type->schema.fields[source]);
        } else {
            RL_TRY(carry_forward(rebuild, box, field, place, &place->type->schema.fields[source]));
        }
    }
    return RELICS_OK;
}

static bool keep_original(const rl_rebuild *rebuild, const rl_place *place, uint64_t key) {
    relics_world *world = rebuild->world;
    if (rebuild->reverting || !rebuild->originals || rl_map_get(rebuild->originals, key)) {
        return true;
    }
    if (!rl_map_reserve(&world->heap, rebuild->originals, 1)) {
        return false;
    }
    rl_box *box = place->box;
    if (box) {
        rl_box_retain(box);
    } else {
        box = rl_box_copy(world, place);
    }
    rl_map_set(rebuild->originals, key, (uintptr_t)box);
    return box != NULL;
}

static relics_status convert(const rl_rebuild *rebuild, const rl_place *place, uint64_t key,
                             const bool *given, rl_box **out) {
    relics_world *world = rebuild->world;
    rl_box *original = rebuild->reverting && rebuild->originals
                           ? rl_map_get_pointer(rebuild->originals, key)
                           : NULL;
    rl_box *box = rl_box_create(world, rebuild->migration->draft, original ? original->data : NULL);
    if (!box) {
        return rl_no_memory(world->registry);
    }
    relics_status status = fill(rebuild, box, place, given);
    if (status != RELICS_OK) {
        rl_box_release(world, box);
        return status;
    }
    /* Going back to the original box itself lets those who shared it share it again. */
    if (original && memcmp(original->data, box->data, box->type->schema.size) == 0) {
        rl_box_release(world, box);
        box = original;
        rl_box_retain(box);
    }
    *out = box;
    return RELICS_OK;
}

relics_status rl_rebuild_value(rl_rebuild *rebuild, const rl_place *place, uint64_t key,
                               const bool *given, rl_box **out) {
    relics_world *world = rebuild->world;
    if (!keep_original(rebuild, place, key)) {
        return rl_no_memory(world->registry);
    }
    if (!rl_type_is(place->type, RELICS_SHARED)) {
        return convert(rebuild, place, key, given, out);
    }
    rl_box *box = rl_map_get_pointer(&rebuild->shared, (uintptr_t)place->box);
    if (!box) {
        if (!rl_map_reserve(&world->heap, &rebuild->shared, 1)) {
            return rl_no_memory(world->registry);
        }
        RL_TRY(convert(rebuild, place, key, given, &box));
        rl_map_set(&rebuild->shared, (uintptr_t)place->box, (uintptr_t)box);
    }
    rl_box_retain(box);
    *out = box;
    return RELICS_OK;
}
