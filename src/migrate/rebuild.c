/* Converts one world's values of a type beside the originals, and then exchanges the two. It takes
 * the edges (rebuild_edges.c), the tables (rebuild_tables.c), and here the values of prefabs and
 * their backups. What does not have the type is not touched.
 *
 * The copies are built with the pending type. Once the schemas are exchanged, rl_rebuild_apply()
 * points them at the real type, and the old data at the pending one, so that each is freed with the
 * schema it was made for. */
#include "src/migrate/rebuild.h"

#include "src/type/type.h"
#include "src/world/prefab.h"

bool rl_world_holds(relics_world *world, const relics_type *type) {
    if (rl_tables_with(&world->store, type) || rl_timers_hold(&world->timers, type)) {
        return true;
    }
    if (type->role == RELICS_RELATIONSHIP && world->store.graph.linked) {
        const rl_relation *relation = rl_relation_of(world, type);
        if (!relation || relation->count) {
            return true;
        }
    }
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        const rl_prefab_values *values = &prefab->values;
        for (uint32_t j = 0; j < values->count; j++) {
            if (values->items[j].box->type == type) {
                return true;
            }
        }
    }
    return false;
}

/* Whether a prefab counts as giving field `index` of its converted value, `box`. A field that
 * reverting brings back counts if it is required or differs from its default. */
static bool is_given(const rl_rebuild *rebuild, const rl_prefab_value *old, const rl_box *box,
                     uint32_t index) {
    const rl_schema *schema = &box->type->schema;
    const rl_field *field = &schema->fields[index];
    if (rebuild->sources[index] != RL_NO_FIELD) {
        return old->given[rebuild->sources[index]];
    }
    return rebuild->reverting &&
           (field->info.required ||
            memcmp(box->data + field->info.offset, schema->defaults + field->info.offset,
                   (size_t)field->column_count * field->size) != 0);
}

static relics_status copy_prefab_value(rl_rebuild *rebuild, const rl_prefab *prefab,
                                       uint32_t index) {
    const rl_prefab_value *old = &prefab->values.items[index];
    relics_world *world = rebuild->world;
    uint32_t fields = rebuild->migration->pending->schema.field_count;
    if (!RL_RESERVE(&world->heap, rebuild->prefab_values, 1)) {
        return rl_no_memory(world->registry);
    }
    rl_prefab_value value = {.target = old->target, .inherited = old->inherited};
    rl_component_ref ref = rl_ref_to_box(old->box);
    /* A prefab keeps the fields that it gave, and all of a shared value, which entities may have
     * written. A backup is never `defined`. It keeps all that fit, for tuning to compare with, but
     * cannot refuse a migration. If the script fails, its originals return. */
    const relics_type *type = old->box->type;
    bool kept[RELICS_MAX_FIELDS];
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        kept[i] = prefab->defined ? old->given[i] || rl_type_is(type, RELICS_SHARED)
                                  : !rebuild->reverting;
    }
    rebuild->lenient = !prefab->defined;
    /* The complement keeps these keys apart from entities' ids, and the checkpoint's number keeps a
     * backup apart from its prefab. A backup never changes, so a position identifies its value. */
    uint64_t owner = ~(prefab->checkpoint << 32 | prefab->id);
    uint64_t key =
        rl_original_key(owner, prefab->defined && !prefab->is_tree ? old->target : index);
    RL_TRY(rl_rebuild_value(rebuild, &ref, key, kept, &value.box));
    value.given = fields ? rl_alloc(&world->heap, fields * sizeof(bool)) : NULL;
    if (fields && !value.given) {
        rl_box_release(world, value.box);
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < fields; i++) {
        value.given[i] = is_given(rebuild, old, value.box, i);
        int source = rebuild->sources[i];
        rl_field_inherit(&value, i,
                         source == RL_NO_FIELD ? prefab->base && !value.given[i]
                                               : rl_field_is_inherited(old, (uint32_t)source));
    }
    RL_APPEND(rebuild->prefab_values, value);
    return RELICS_OK;
}

/* Converts the migrated type's values in a prefab or a backup. */
static relics_status copy_prefab(rl_rebuild *rebuild, const rl_prefab *prefab) {
    const relics_type *type = rebuild->migration->type;
    uint32_t found = 0;
    for (uint32_t i = 0; i < prefab->values.count; i++) {
        found = prefab->values.items[i].depth ? 0 : found; /* Each child has edges of its own. */
        if (prefab->values.items[i].box->type != type) {
            continue;
        }
        if (found++ && prefab->defined &&
            rl_type_is(rebuild->migration->pending, RELICS_EXCLUSIVE)) {
            return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                               "%s cannot become exclusive: prefab '%s' has several targets",
                               type->name->text, prefab->name->text);
        }
        RL_TRY(copy_prefab_value(rebuild, prefab, i));
    }
    return RELICS_OK;
}

relics_status rl_rebuild_prepare(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    /* The copy and the originals are temporary, so the memory limit is raised to make room for
     * them. Reverting has no limit at all. */
    size_t limit = world->heap.limit;
    world->heap.limit = limit && !rebuild->reverting ? limit + 3 * world->heap.bytes : 0;
    world->clock++;
    relics_status status = rl_rebuild_edges(rebuild);
    status = status == RELICS_OK ? rl_rebuild_tables(rebuild) : status;
    status = status == RELICS_OK ? rl_rebuild_timers(rebuild) : status;
    /* A shared box is converted once, for its first holder. Backups, which may lose fields, come
     * last, so they cannot reset a value that an entity or a prefab shares. */
    const rl_prefab *prefab;
    for (uint32_t i = 0; status == RELICS_OK && (prefab = rl_prefab_or_backup(world, i)) != NULL;
         i++) {
        status = copy_prefab(rebuild, prefab);
    }
    rl_boxes_release(world, &rebuild->shared);
    RL_VEC_FREE(&world->heap, rebuild->signature);
    world->heap.limit = limit;
    return status;
}

static void exchange_prefab_values(rl_rebuild *rebuild) {
    const relics_world *world = rebuild->world;
    rl_prefab_value *copy = rebuild->prefab_values.items;
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        for (uint32_t j = 0; j < prefab->values.count; j++) {
            rl_prefab_value old = prefab->values.items[j];
            if (old.box->type == rebuild->migration->type) {
                prefab->values.items[j] = *copy;
                *copy++ = old;
            }
        }
    }
}

static void retype_values(const rl_prefab_values *values, const relics_type *from,
                          const relics_type *to) {
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->items[i].box->type == from) {
            values->items[i].box->type = to;
        }
    }
}

void rl_rebuild_apply(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type;
    const relics_type *pending = rebuild->migration->pending;
    exchange_prefab_values(rebuild);
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        retype_values(&prefab->values, pending, type);
    }
    retype_values(&rebuild->prefab_values, type, pending);
    rl_rebuild_apply_edges(rebuild);
    rl_rebuild_apply_tables(rebuild);
    rl_rebuild_apply_timers(rebuild);
    if (rebuild->dropped.count) {
        rl_world_store_changed(world); /* Any entity's matches may have changed. */
    }
    world->clock++;
    world->structure++;
}

void rl_rebuild_free(rl_rebuild *rebuild) {
    if (rebuild->store.world) {
        rl_store_free(&rebuild->store);
    }
    rl_prefab_values_free(rebuild->world, &rebuild->prefab_values);
    rl_boxes_release(rebuild->world, &rebuild->payloads);
    rl_boxes_release(rebuild->world, &rebuild->events);
    rl_map_free(&rebuild->world->heap, &rebuild->dropped);
    RL_VEC_FREE(&rebuild->world->heap, rebuild->replaced);
    RL_VEC_FREE(&rebuild->world->heap, rebuild->places);
}
