/* The spawn list: the components and edges of a new entity or prefab, with one entry for each. It
 * merges a prefab's values, the caller's values over them, and the components that those need.
 * Later values win, field by field, and a new target replaces the old one in an exclusive
 * relationship.
 *
 * The list is scratch space in the world, and points into the prefab and the caller's values. Any
 * callback can overwrite it. What every spawn does is inline here; the rest is in spawn_list.c. */
#ifndef RL_WORLD_SPAWN_LIST_H
#define RL_WORLD_SPAWN_LIST_H

#include "src/world/change.h"

/* A view of the world's spawn list. */
typedef struct rl_spawn_list {
    rl_spawn_entry *entries, *end; /* Its first entry, and the place after its last. */
    /* Whether it has only components that need no others, have no required field and are overridden
     * once at most, so that a spawn has nothing to add or check. */
    bool is_plain;
} rl_spawn_list;

/* Loops over the entries of an rl_spawn_list. */
#define RL_EACH_ENTRY(entry, list)                                                                 \
    for (rl_spawn_entry *entry = (list).entries; (entry) != (list).end; (entry)++)

/* The entry that a value of this type and target would override or replace, or NULL. */
static inline rl_spawn_entry *rl_spawn_list_find(rl_spawn_list list, const relics_type *type,
                                                 relics_entity target) {
    RL_EACH_ENTRY(entry, list) {
        if (entry->type == type &&
            (entry->target == target || rl_type_is(type, RELICS_EXCLUSIVE))) {
            return entry;
        }
    }
    return NULL;
}

/* Fills the spawn list from a prefab, which may be NULL, and values that override it. */
static RL_INLINE bool rl_spawn_list_build(relics_world *world, const rl_prefab *prefab,
                                          const relics_value *values, size_t count,
                                          rl_spawn_list *out) {
    size_t inherited = prefab ? prefab->values.count : 0;
    if (!RL_EXTEND(&world->heap, world->spawn_list, inherited + count)) {
        return false;
    }
    rl_spawn_list list = {world->spawn_list.items, world->spawn_list.items, true};
    uint64_t listed = 0; /* This spares most values the search for their entry. */
    bool has_rules = false;
    for (size_t i = 0; i < inherited; i++) {
        const rl_prefab_value *base = &prefab->values.items[i];
        const relics_type *type = base->box->type;
        rl_spawn_entry *entry = list.end++;
        entry->type = type;
        entry->target = base->target;
        entry->base = base;
        entry->first = entry->last = NULL;
        listed |= rl_type_bit(type);
        has_rules |= type->schema.has_rules;
    }
    for (const relics_value *value = values; count; count--, value++) {
        const relics_type *type = value->type;
        rl_spawn_entry *entry =
            listed & rl_type_bit(type) ? rl_spawn_list_find(list, type, value->target) : NULL;
        if (entry && entry->target == value->target) {
            has_rules |= entry->first != NULL;
            entry->first = entry->first ? entry->first : value;
        } else {
            entry = entry ? entry : list.end++;
            entry->type = type;
            entry->target = value->target;
            entry->base = NULL;
            entry->first = value;
            listed |= rl_type_bit(type);
            has_rules |= type->schema.has_rules;
        }
        entry->last = value;
    }
    list.is_plain = !has_rules;
    *out = list;
    return true;
}

/* Appends the components that the entries need, transitively. */
bool rl_spawn_list_add_needs(relics_world *world, rl_spawn_list *list);

/* Whether the prefab or the values give one field of an entry. */
bool rl_spawn_entry_gives(const rl_spawn_entry *entry, uint32_t field);

/* Writes the values that override an entry, after its first, over the value at `ref`. */
void rl_spawn_entry_overlay(relics_world *world, const rl_spawn_entry *entry,
                            const rl_component_ref *ref);

/* Returns an owned reference to a box with an entry's value, or NULL if out of memory. A shared
 * component that nothing overrides gets the prefab's box. */
static RL_INLINE rl_box *rl_spawn_entry_box(relics_world *world, const rl_spawn_entry *entry) {
    rl_box *base = entry->base ? entry->base->box : NULL;
    if (!entry->first) {
        return base && rl_type_is(entry->type, RELICS_SHARED)
                   ? rl_box_retain(base)
                   : rl_box_create(world, entry->type, base ? base->data : NULL);
    }
    rl_box *box = rl_box_of_value(world, entry->first, base ? base->data : NULL);
    if (RL_UNLIKELY(entry->last != entry->first && box)) {
        rl_component_ref ref = rl_ref_to_box(box);
        rl_spawn_entry_overlay(world, entry, &ref);
    }
    return box;
}

#endif
