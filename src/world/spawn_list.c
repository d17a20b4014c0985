/* The parts of the spawn list that only some spawns need: components that need others, required
 * fields, and entries that several values override. See spawn_list.h. */
#include "src/world/spawn_list.h"

static bool overrides(const relics_value *value, const rl_spawn_entry *entry) {
    return value->type == entry->type && value->target == entry->target;
}

/* The list is its own worklist. */
bool rl_spawn_list_add_needs(relics_world *world, rl_spawn_list *list) {
    for (ptrdiff_t at = 0; at < list->end - list->entries; at++) {
        const rl_schema *schema = &list->entries[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count; i++) {
            if (rl_spawn_list_find(*list, schema->needs[i], 0)) {
                continue;
            }
            size_t length = (size_t)(list->end - list->entries);
            if (!RL_EXTEND(&world->heap, world->spawn_list, length + 1)) {
                return false;
            }
            list->entries = world->spawn_list.items;
            list->end = list->entries + length + 1;
            list->entries[length] = (rl_spawn_entry){.type = schema->needs[i]};
        }
    }
    return true;
}

bool rl_spawn_entry_gives(const rl_spawn_entry *entry, uint32_t field) {
    const rl_prefab_value *base = entry->base;
    bool given = base && (!base->given || base->given[field]);
    for (const relics_value *value = entry->first; !given && value && value <= entry->last;
         value++) {
        given = overrides(value, entry) && rl_value_gives(value, field);
    }
    return given;
}

void rl_spawn_entry_overlay(relics_world *world, const rl_spawn_entry *entry,
                            const rl_component_ref *ref) {
    for (const relics_value *value = entry->first + 1; value <= entry->last; value++) {
        if (overrides(value, entry)) {
            rl_ref_overlay(world, ref, value);
        }
    }
}
