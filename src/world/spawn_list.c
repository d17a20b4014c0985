/* The spawn list: the components and edges of a new entity or prefab, with one entry for each. It
 * merges a prefab's values, the caller's values over them, and the components that those need.
 * Later values win, field by field, and a new target replaces the old one in an exclusive
 * relationship.
 *
 * The list is scratch space in the world, and points into the prefab. Any callback can overwrite
 * it. */
#include "src/world/change.h"

static bool overrides(const relics_value *value, const rl_spawn_entry *entry) {
    return value->type == entry->type && value->target == entry->target;
}

/* The entry that a value of this type and target would override or replace, or NULL. */
static rl_spawn_entry *find_entry(relics_world *world, const relics_type *type,
                                  relics_entity target) {
    for (uint32_t i = 0; i < world->spawn_list.count; i++) {
        rl_spawn_entry *entry = &world->spawn_list.items[i];
        if (entry->type == type &&
            (entry->target == target || rl_type_is(type, RELICS_EXCLUSIVE))) {
            return entry;
        }
    }
    return NULL;
}

/* Appends the components that the entries need, transitively. The list is its own worklist. */
static bool add_needs(relics_world *world, uint32_t no_override) {
    for (uint32_t at = 0; at < world->spawn_list.count; at++) {
        const rl_schema *schema = &world->spawn_list.items[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count; i++) {
            rl_spawn_entry need = {.type = schema->needs[i], .first_override = no_override};
            if (!find_entry(world, need.type, 0) &&
                !RL_PUSH(&world->heap, world->spawn_list, need)) {
                return false;
            }
        }
    }
    return true;
}

relics_status rl_spawn_list_build(relics_world *world, const rl_prefab *prefab,
                                  const relics_value *values, size_t count, bool with_needs) {
    uint32_t inherited = prefab ? prefab->values.count : 0;
    uint32_t no_override = (uint32_t)count;
    world->spawn_list.count = 0;
    if (!RL_RESERVE(&world->heap, world->spawn_list, inherited + count)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < inherited; i++) {
        const rl_prefab_value *base = &prefab->values.items[i];
        RL_APPEND(world->spawn_list,
                  (rl_spawn_entry){base->box->type, base->target, base, no_override});
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_spawn_entry fresh = {values[i].type, values[i].target, NULL, i};
        rl_spawn_entry *known = find_entry(world, fresh.type, fresh.target);
        if (!known) {
            RL_APPEND(world->spawn_list, fresh);
        } else if (known->target != fresh.target) {
            *known = fresh;
        } else if (known->first_override == no_override) {
            known->first_override = i;
        }
    }
    return !with_needs || add_needs(world, no_override) ? RELICS_OK : rl_no_memory(world->registry);
}

bool rl_spawn_list_gives(const rl_spawn_entry *entry, const relics_value *values, size_t count,
                         uint32_t field) {
    const rl_prefab_value *base = entry->base;
    bool given = base && (!base->given || base->given[field]);
    for (size_t i = entry->first_override; !given && i < count; i++) {
        given = overrides(&values[i], entry) && rl_value_gives(&values[i], field);
    }
    return given;
}

void rl_spawn_list_overlay(relics_world *world, const rl_spawn_entry *entry,
                           const relics_value *values, size_t count, const rl_component_ref *ref) {
    for (size_t i = entry->first_override; i < count; i++) {
        if (overrides(&values[i], entry)) {
            rl_ref_overlay(world, ref, &values[i]);
        }
    }
}

rl_box *rl_spawn_list_box(relics_world *world, const rl_spawn_entry *entry,
                          const relics_value *values, size_t count) {
    rl_box *base = entry->base ? entry->base->box : NULL;
    if (base && entry->first_override == count && rl_type_is(entry->type, RELICS_SHARED)) {
        rl_box_retain(base);
        return base;
    }
    rl_box *box = rl_box_create(world, entry->type, base ? base->data : NULL);
    if (box) {
        rl_component_ref ref = rl_ref_to_box(box);
        rl_spawn_list_overlay(world, entry, values, count, &ref);
    }
    return box;
}
