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
static rl_spawn_entry *find_entry(rl_spawn_entry *list, uint32_t length, const relics_type *type,
                                  relics_entity target) {
    for (rl_spawn_entry *entry = list; entry < list + length; entry++) {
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
            if (!find_entry(world->spawn_list.items, world->spawn_list.count, need.type, 0) &&
                !RL_PUSH(&world->heap, world->spawn_list, need)) {
                return false;
            }
        }
    }
    return true;
}

/* Zero if a spawn has nothing to check or add for this entry. */
static uint64_t rules_of(const rl_spawn_entry *entry) {
    return entry->target | entry->type->schema.need_count | entry->type->schema.has_required;
}

relics_status rl_spawn_list_build(relics_world *world, const rl_prefab *prefab,
                                  const relics_value *values, size_t count, bool with_needs) {
    uint32_t length = prefab ? prefab->values.count : 0;
    uint32_t no_override = (uint32_t)count;
    world->spawn_list.count = 0;
    if (!RL_RESERVE(&world->heap, world->spawn_list, length + count)) {
        return rl_no_memory(world->registry);
    }
    rl_spawn_entry *list = world->spawn_list.items;
    uint64_t listed = 0, rules = 0; /* `listed` spares most values the search for their entry. */
    for (uint32_t i = 0; i < length; i++) {
        const rl_prefab_value *base = &prefab->values.items[i];
        list[i] = (rl_spawn_entry){base->box->type, base->target, base, no_override, false};
        listed |= rl_type_bit(list[i].type);
        rules |= rules_of(&list[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_spawn_entry fresh = {values[i].type, values[i].target, NULL, i, false};
        rl_spawn_entry *known = listed & rl_type_bit(fresh.type)
                                    ? find_entry(list, length, fresh.type, fresh.target)
                                    : NULL;
        if (!known) {
            list[length++] = fresh;
            listed |= rl_type_bit(fresh.type);
            rules |= rules_of(&fresh);
        } else if (known->target != fresh.target) {
            *known = fresh;
        } else if (known->first_override == no_override) {
            known->first_override = i;
        } else {
            known->has_more_overrides = true;
        }
    }
    world->spawn_list.count = length;
    world->spawn_list_is_plain = !rules;
    return !rules || !with_needs || add_needs(world, no_override) ? RELICS_OK
                                                                  : rl_no_memory(world->registry);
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
            if (!entry->has_more_overrides) {
                break;
            }
        }
    }
}

rl_box *rl_spawn_list_box(relics_world *world, const rl_spawn_entry *entry,
                          const relics_value *values, size_t count) {
    rl_box *box = rl_spawn_box(
        world, entry->type, entry->first_override < count ? &values[entry->first_override] : NULL,
        entry->base ? entry->base->box : NULL);
    if (RL_UNLIKELY(box && entry->has_more_overrides)) {
        rl_component_ref ref = rl_ref_to_box(box);
        rl_spawn_list_overlay(world, entry, values, count, &ref);
    }
    return box;
}
