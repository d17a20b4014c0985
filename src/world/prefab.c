/* A world's prefabs: their names and ids, and the paths of their refs. prefab_define.c builds their
 * definitions. Tables, observers and queries refer to a prefab by id, so a name keeps its id even
 * while it is undefined. */
#include "src/world/prefab.h"

#include "src/world/change.h"

rl_prefab *rl_prefab_find(const relics_world *world, const char *name) {
    uint64_t id = rl_map_get(&world->prefab_ids, (uintptr_t)rl_name_find(world->registry, name));
    return id ? &world->prefabs.items[id - 1] : NULL;
}

relics_status rl_prefab_id(relics_world *world, const char *name, uint32_t *out) {
    const rl_prefab *known = rl_prefab_find(world, name);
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
    *out = rl_prefab_find(world, name);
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

bool rl_prefab_descends_from(const relics_world *world, uint32_t id, uint32_t ancestor) {
    while (id && id != ancestor) {
        id = world->prefabs.items[id - 1].base;
    }
    return id != 0;
}

void rl_prefab_exchange(relics_world *world, rl_prefab *prefab, rl_prefab_values *values) {
    rl_prefab_values old = prefab->values;
    prefab->values = *values;
    *values = old;
    rl_tree_forget(world, prefab);
    prefab->version = ++world->prefab_edits;
    prefab->is_tree = rl_prefab_is_tree(&prefab->values);
    for (uint32_t i = 0; i < prefab->values.count; i++) {
        if (prefab->values.items[i].prefab) {
            world->prefabs.items[prefab->values.items[i].prefab - 1].is_contained = true;
        }
    }
}

void rl_prefab_install(relics_world *world, uint32_t id, rl_prefab_values values) {
    rl_prefab *prefab = &world->prefabs.items[id - 1];
    rl_prefab_exchange(world, prefab, &values);
    rl_prefab_values_free(world, &values);
    if (!prefab->defined) {
        prefab->defined = true;
        RL_APPEND(world->prefab_order, id);
    }
}

void rl_prefab_clear(relics_world *world, rl_prefab *prefab) {
    rl_prefab_values values = {0};
    rl_prefab_exchange(world, prefab, &values);
    rl_prefab_values_free(world, &values);
    prefab->defined = false;
    prefab->base = 0;
}

void relics_prefab_remove(relics_world *world, const char *name) {
    rl_prefab *prefab = rl_prefab_find(world, name);
    if (prefab) {
        rl_prefab_clear(world, prefab);
        RL_VEC_REMOVE(world->prefab_order, prefab->id);
    }
}

/* Refs. */

relics_status relics_ref(relics_world *world, const char *path, relics_entity *out) {
    if (world->closed) {
        return rl_world_ready(world);
    }
    if (!path) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "a ref needs a path");
    }
    uint64_t number =
        rl_map_get(&world->ref_numbers, (uintptr_t)rl_name_find(world->registry, path));
    if (*path && !number) {
        relics_string *interned;
        if (!RL_RESERVE(&world->heap, world->ref_paths, 1) ||
            !rl_map_reserve(&world->heap, &world->ref_numbers, 1)) {
            return rl_no_memory(world->registry);
        }
        RL_TRY(rl_name_create(world->registry, path, &interned));
        RL_APPEND(world->ref_paths, interned);
        number = world->ref_paths.count;
        rl_map_set(&world->ref_numbers, (uintptr_t)interned, number);
    }
    *out = (relics_entity)RL_PATH_REF << 32 | number;
    return RELICS_OK;
}

const char *rl_ref_path(const relics_world *world, relics_entity id) {
    uint32_t number = relics_slot_of(id);
    if (id >> 32 != RL_PATH_REF || number > world->ref_paths.count) {
        return NULL;
    }
    return number ? world->ref_paths.items[number - 1]->text : "";
}

relics_status rl_check_value_or_ref(const relics_world *world, const relics_value *value) {
    bool has_ref =
        rl_is_ref(value->target) && value->type && value->type->role == RELICS_RELATIONSHIP;
    return has_ref ? rl_check_type(world, value->type) : rl_check_values(world, value, 1);
}

void rl_prefabs_free(relics_world *world) {
    for (uint32_t i = 0; i < world->prefabs.count; i++) {
        relics_string_release(world->registry, world->prefabs.items[i].name);
        rl_tree_forget(world, &world->prefabs.items[i]);
    }
    for (uint32_t i = 0; i < world->ref_paths.count; i++) {
        relics_string_release(world->registry, world->ref_paths.items[i]);
    }
    RL_VEC_FREE(&world->heap, world->ref_paths);
    rl_map_free(&world->heap, &world->ref_numbers);
    RL_VEC_FREE(&world->heap, world->prefabs);
    RL_VEC_FREE(&world->heap, world->prefab_order);
    rl_map_free(&world->heap, &world->prefab_ids);
}
