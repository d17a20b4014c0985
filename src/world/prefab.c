/* Prefabs: named lists of components and edges to spawn entities from.
 *
 * A prefab is flattened when it is defined: it holds its base's values too, and a later change to
 * the base does not reach it. Tables, observers and queries refer to a prefab by id, so a name
 * keeps its id even while it is undefined. */
#include "src/world/spawn_list.h"

static rl_prefab *find_prefab(const relics_world *world, const char *name) {
    uint64_t id = rl_map_get(&world->prefab_ids, (uintptr_t)rl_name_find(world->registry, name));
    return id ? &world->prefabs.items[id - 1] : NULL;
}

relics_status rl_prefab_id(relics_world *world, const char *name, uint32_t *out) {
    const rl_prefab *known = find_prefab(world, name);
    if (known) {
        *out = known->id;
        return RELICS_OK;
    }
    if (!name || !*name) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "a prefab needs a name");
    }
    rl_prefab prefab = {.id = world->prefabs.count + 1};
    /* `prefab_order` has room for every id, so that rl_prefab_install() cannot fail. */
    if (!RL_RESERVE(&world->heap, world->prefabs, 1) ||
        !RL_RESERVE(&world->heap, world->prefab_order, prefab.id - world->prefab_order.count) ||
        !rl_map_reserve(&world->heap, &world->prefab_ids, 1)) {
        return rl_no_memory(world->registry);
    }
    RL_TRY(rl_name_create(world->registry, name, &prefab.name));
    rl_map_set(&world->prefab_ids, (uintptr_t)prefab.name, prefab.id);
    RL_APPEND(world->prefabs, prefab);
    *out = prefab.id;
    return RELICS_OK;
}

relics_status rl_prefab_named(const relics_world *world, const char *name, const rl_prefab **out) {
    *out = find_prefab(world, name);
    if (*out && (*out)->defined) {
        return RELICS_OK;
    }
    rl_nearest nearest = {.wrong = name};
    for (size_t i = 0; i < world->prefab_order.count; i++) {
        rl_nearest_offer(&nearest, relics_prefab_at(world, i));
    }
    rl_fail_unknown(world->registry, RELICS_ERR_UNKNOWN_NAME, "prefab", NULL, &nearest);
    return RELICS_ERR_UNKNOWN_NAME;
}

uint32_t rl_prefab_of(const relics_world *world, const rl_entity_record *record) {
    const rl_staged_entity *staged = rl_staged_of(&world->stage, record);
    if (record->table) {
        return rl_table_of(&world->store, record)->prefab;
    }
    return staged ? staged->prefab : 0;
}

const char *relics_prefab_of(const relics_world *world, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    uint32_t id = record ? rl_prefab_of(world, record) : 0;
    return id ? world->prefabs.items[id - 1].name->text : NULL;
}

const char *relics_prefab_at(const relics_world *world, size_t index) {
    if (index >= world->prefab_order.count) {
        return NULL;
    }
    return world->prefabs.items[world->prefab_order.items[index] - 1].name->text;
}

void rl_prefab_values_free(relics_world *world, rl_prefab_values *values) {
    for (uint32_t i = 0; i < values->count; i++) {
        const rl_prefab_value *value = &values->items[i];
        rl_free(&world->heap, value->given, value->box->type->schema.field_count * sizeof(bool));
        rl_box_release(world, value->box);
    }
    RL_VEC_FREE(&world->heap, *values);
}

void rl_prefab_install(relics_world *world, uint32_t id, rl_prefab_values values) {
    rl_prefab *prefab = &world->prefabs.items[id - 1];
    rl_prefab_values_free(world, &prefab->values);
    prefab->values = values;
    if (!prefab->defined) {
        prefab->defined = true;
        RL_APPEND(world->prefab_order, id);
    }
}

static bool add_value(relics_world *world, rl_prefab_values *list, const rl_spawn_entry *entry) {
    rl_prefab_value value = {.target = entry->target};
    if (!RL_RESERVE(&world->heap, *list, 1)) {
        return false;
    }
    value.box = rl_spawn_entry_box(world, entry);
    if (!value.box) {
        return false;
    }
    uint32_t fields = entry->type->schema.field_count;
    value.given = fields ? rl_alloc(&world->heap, fields * sizeof(bool)) : NULL;
    for (uint32_t i = 0; value.given && i < fields; i++) {
        value.given[i] = rl_spawn_entry_gives(entry, i);
    }
    RL_APPEND(*list, value);
    return value.given || !fields;
}

/* Finds a box with the same type and content as `fresh` in prefab `id` or its backups, or NULL. */
static rl_box *former_box(const relics_world *world, uint32_t id, const rl_box *fresh) {
    const rl_prefab *prefab;
    for (uint32_t at = 0; (prefab = rl_prefab_or_backup(world, at)) != NULL; at++) {
        for (uint32_t i = 0; prefab->id == id && i < prefab->values.count; i++) {
            const rl_prefab_value *old = &prefab->values.items[i];
            if (old->box->type == fresh->type &&
                !memcmp(old->box->data, fresh->data, fresh->size)) {
                return old->box;
            }
        }
    }
    return NULL;
}

/* When a prefab is defined again, as in a reload, a shared value that has not changed keeps its old
 * box. Old and new entities then go on sharing one value. */
static void keep_sharing(relics_world *world, uint32_t id, rl_prefab_value *value) {
    bool own = rl_type_is(value->box->type, RELICS_SHARED) && value->box->refs == 1;
    rl_box *kept = own ? former_box(world, id, value->box) : NULL;
    if (kept) {
        rl_box_retain(kept);
        rl_box_release(world, value->box);
        value->box = kept;
    }
}

relics_status relics_prefab_define(relics_world *world, const char *name, const char *base,
                                   const relics_value *values, size_t count) {
    const rl_prefab *parent = NULL;
    uint32_t id = 0;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_values(world, values, count));
    RL_TRY(rl_prefab_id(world, name, &id));
    if (base) {
        RL_TRY(rl_prefab_named(world, base, &parent));
    }
    rl_spawn_list merged;
    if (!rl_spawn_list_build(world, parent, values, count, &merged)) {
        return rl_no_memory(world->registry);
    }
    rl_prefab_values list = {0};
    RL_EACH_ENTRY(entry, merged) {
        if (!add_value(world, &list, entry)) {
            rl_prefab_values_free(world, &list);
            return rl_no_memory(world->registry);
        }
        keep_sharing(world, id, &list.items[list.count - 1]);
    }
    rl_prefab_install(world, id, list);
    return RELICS_OK;
}

void relics_prefab_remove(relics_world *world, const char *name) {
    rl_prefab *prefab = find_prefab(world, name);
    if (prefab) {
        rl_prefab_values_free(world, &prefab->values);
        prefab->defined = false;
        RL_VEC_REMOVE(world->prefab_order, prefab->id);
    }
}

void rl_prefabs_free(relics_world *world) {
    for (uint32_t i = 0; i < world->prefabs.count; i++) {
        relics_string_release(world->registry, world->prefabs.items[i].name);
    }
    RL_VEC_FREE(&world->heap, world->prefabs);
    RL_VEC_FREE(&world->heap, world->prefab_order);
    rl_map_free(&world->heap, &world->prefab_ids);
}
