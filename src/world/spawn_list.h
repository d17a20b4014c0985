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
#include "src/world/prefab.h"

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

/* Fills the spawn list from `inherited` values of a prefab, and values that override them. */
static RL_INLINE bool rl_spawn_list_merge(relics_world *world, const rl_prefab_value *bases,
                                          size_t inherited, const relics_value *values,
                                          size_t count, rl_spawn_list *out) {
    if (!RL_EXTEND(&world->heap, world->spawn_list, inherited + count)) {
        return false;
    }
    rl_spawn_list list = {world->spawn_list.items, world->spawn_list.items, true};
    uint64_t listed = 0; /* This spares most values the search for their entry. */
    bool has_rules = false;
    for (size_t i = 0; i < inherited; i++) {
        const rl_prefab_value *base = &bases[i];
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

/* Spawns one entity with exactly these values, and does not flush. It is in spawn.c. */
relics_status rl_spawn_copy(relics_world *world, uint32_t prefab, const rl_prefab_values *values,
                            relics_entity *out);

/* The steps of a spawn, for groups (spawn.c, spawn_finish.c). In their lists an edge's target may
 * be a ref to a member, whose id is in `ids`. The caller reserves the slots and the graph. */

/* The entity that an entry's target names. */
static inline relics_entity rl_spawn_target(relics_entity target, const relics_entity *ids) {
    return ids && rl_is_ref(target) ? ids[relics_slot_of(target)] : target;
}

/* Checks a list's required fields and targets, and sets `*validates` if an edge has a validator. */
relics_status rl_spawn_check(relics_world *world, rl_spawn_list list, bool *validates);

/* The table that an entity can go straight into, with no event, if rl_may_skip_stage(); or NULL. */
rl_table *rl_spawn_quiet_table(relics_world *world, rl_spawn_list list, uint32_t prefab);

/* Makes an entity in that table, which has room. */
void rl_spawn_append(relics_world *world, rl_spawn_list list, rl_table *table,
                     const relics_entity *ids);

/* Stages an entity; false if there is no memory. */
bool rl_spawn_stage(relics_world *world, rl_spawn_list list, uint32_t prefab,
                    const relics_entity *ids);

/* The stage as it was before one call's spawns. */
typedef struct rl_spawn_mark {
    uint32_t entities, changes; /* The lengths of its lists. */
    bool was_flushed;           /* Whether the world was flushed. */
    /* After a validator's refusal, one plus the place in the call of the edge's later end. */
    uint32_t culprit;
} rl_spawn_mark;

static inline rl_spawn_mark rl_spawns_begin(const relics_world *world) {
    const rl_stage *stage = &world->stage;
    return (rl_spawn_mark){stage->entities.count, stage->changes.count, rl_is_flushed(world), 0};
}

/* Validates the edges that have been staged since the mark and, outside a scope, reserves the rows.
 * A failure despawns all of those entities, for which the caller has reserved room. */
relics_status rl_spawns_finish(relics_world *world, rl_spawn_mark *mark);

#endif
