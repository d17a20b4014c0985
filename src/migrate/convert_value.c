/* Converts one value for a migration, field by field. Applying fails if a cell does not fit its new
 * kind, and can keep the original. Reverting refuses nothing: it starts from the original, and
 * takes over the cells that were written since and that fit. */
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

static void *cell_in(rl_box *box, const rl_field *field, uint32_t element) {
    return box->data + field->info.offset + (size_t)element * field->size;
}

static bool convert_cell(const rl_rebuild *rebuild, relics_kind kind, void *to,
                         relics_kind old_kind, const void *from) {
    const rl_migration *migration = rebuild->migration;
    if (rl_cell_convert(kind, to, old_kind, from)) {
        return true;
    }
    return migration->convert_any && (kind == RELICS_ANY || old_kind == RELICS_ANY) &&
           migration->convert_any(migration->context, rebuild->world, kind, to, old_kind, from);
}

static relics_status convert_field(const rl_rebuild *rebuild, rl_box *box, const rl_field *field,
                                   const rl_component_ref *ref, const rl_field *source) {
    RL_TRY(rl_check_length(box->type, field, source->info.count));
    for (uint32_t i = 0; i < source->column_count; i++) {
        const void *from = rl_ref_cell(ref, source->column + i);
        uint64_t cell = 0;
        if (!convert_cell(rebuild, field->info.kind, &cell, source->info.kind, from)) {
            return rl_refuse_cell(box->type, field, source->info.kind, from);
        }
        rl_cell_assign(rebuild->world, field->info.kind, cell_in(box, field, i), &cell);
    }
    return RELICS_OK;
}

/* `box` starts as the original. A cell counts as written since the migration if it differs from
 * what converting the original gives, and only such cells are converted back. */
static void revert_field(const rl_rebuild *rebuild, rl_box *box, const rl_field *field,
                         const rl_component_ref *ref, const rl_field *source) {
    for (uint32_t i = 0; i < source->column_count && i < field->column_count; i++) {
        const void *from = rl_ref_cell(ref, source->column + i);
        void *original = cell_in(box, field, i);
        uint64_t cell = 0;
        bool unwritten =
            convert_cell(rebuild, source->info.kind, &cell, field->info.kind, original) &&
            memcmp(&cell, from, source->size) == 0;
        if (!unwritten && convert_cell(rebuild, field->info.kind, &cell, source->info.kind, from)) {
            rl_cell_assign(rebuild->world, field->info.kind, original, &cell);
        }
    }
}

static relics_status convert_fields(const rl_rebuild *rebuild, rl_box *box,
                                    const rl_component_ref *ref, const bool *given) {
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
            continue; /* A field that the prefab does not give follows the default. */
        } else if (rebuild->reverting) {
            revert_field(rebuild, box, field, ref, &ref->type->schema.fields[source]);
        } else {
            relics_status status =
                convert_field(rebuild, box, field, ref, &ref->type->schema.fields[source]);
            RL_TRY(rebuild->lenient ? RELICS_OK : status);
        }
    }
    return RELICS_OK;
}

/* Keeps the value under `key` if the migration is reversible; false if there is no memory. */
static bool keep_original(const rl_rebuild *rebuild, const rl_component_ref *ref, uint64_t key) {
    relics_world *world = rebuild->world;
    if (rebuild->reverting || !rebuild->originals || rl_map_get(rebuild->originals, key)) {
        return true;
    }
    if (!rl_map_reserve(&world->heap, rebuild->originals, 1)) {
        return false;
    }
    rl_box *box = ref->box;
    if (box) {
        rl_box_retain(box);
    } else {
        box = rl_box_copy(world, ref);
    }
    rl_map_set(rebuild->originals, key, (uintptr_t)box);
    return box != NULL;
}

static relics_status convert_to_box(const rl_rebuild *rebuild, const rl_component_ref *ref,
                                    uint64_t key, const bool *given, rl_box **out) {
    relics_world *world = rebuild->world;
    rl_box *original = rebuild->reverting && rebuild->originals
                           ? rl_map_get_pointer(rebuild->originals, key)
                           : NULL;
    rl_box *box =
        rl_box_create(world, rebuild->migration->pending, original ? original->data : NULL);
    if (!box) {
        return rl_no_memory(world->registry);
    }
    relics_status status = convert_fields(rebuild, box, ref, given);
    if (status != RELICS_OK) {
        rl_box_release(world, box);
        return status;
    }
    /* An unchanged value reverts to the original box itself, so that the holders that shared it
     * share it again. */
    if (original && memcmp(original->data, box->data, box->type->schema.size) == 0) {
        rl_box_release(world, box);
        box = original;
        rl_box_retain(box);
    }
    *out = box;
    return RELICS_OK;
}

relics_status rl_rebuild_value(rl_rebuild *rebuild, const rl_component_ref *ref, uint64_t key,
                               const bool *given, rl_box **out) {
    relics_world *world = rebuild->world;
    if (!keep_original(rebuild, ref, key)) {
        return rl_no_memory(world->registry);
    }
    if (!rl_type_is(ref->type, RELICS_SHARED)) {
        return convert_to_box(rebuild, ref, key, given, out);
    }
    rl_box *box = rl_map_get_pointer(&rebuild->shared, (uintptr_t)ref->box);
    if (!box) {
        if (!rl_map_reserve(&world->heap, &rebuild->shared, 1)) {
            return rl_no_memory(world->registry);
        }
        RL_TRY(convert_to_box(rebuild, ref, key, given, &box));
        rl_map_set(&rebuild->shared, (uintptr_t)ref->box, (uintptr_t)box);
    }
    rl_box_retain(box);
    *out = box;
    return RELICS_OK;
}
