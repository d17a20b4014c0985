/* Spawning a group. Start at rl_group_spawn(). The ids of a copy are worked out before any is
 * taken, so a member can refer to a later one, and each then takes the steps of a single spawn
 * (spawn.c). A group that no observer will hear of goes straight into its tables, once all of them
 * have room. Any other is staged with the journal on, so that a failure takes back even the ids. */
#include "src/world/group.h"

static rl_spawn_list list_of(const rl_group *group, const rl_member *member) {
    rl_spawn_entry *entries = group->entries.items;
    return (rl_spawn_list){entries + member->first, entries + member->end, false};
}

bool rl_group_set(relics_world *world, rl_group *group, uint32_t member, uint32_t prefab,
                  rl_spawn_list list) {
    /* One more, so that even an empty list points into an array. */
    size_t length = list.entries ? (size_t)(list.end - list.entries) : 0;
    if (!RL_RESERVE(&world->heap, group->entries, length + 1)) {
        return false;
    }
    rl_member made = {.prefab = prefab, .first = group->entries.count};
    RL_EACH_ENTRY(entry, list) {
        bool is_tree_edge = entry->type->id == RL_CHILD_OF_ID && rl_is_ref(entry->target);
        made.has_checks |= entry->type->schema.has_rules && !is_tree_edge;
        RL_APPEND(group->entries, *entry);
    }
    made.end = group->entries.count;
    group->members.items[member] = made;
    return true;
}

void rl_group_free(relics_world *world, rl_group *group) {
    RL_VEC_FREE(&world->heap, group->members);
    RL_VEC_FREE(&world->heap, group->entries);
    RL_VEC_FREE(&world->heap, group->links);
    RL_VEC_FREE(&world->heap, group->ids);
}

/* Fills `ids` with those that the next calls of rl_slot_take() will give. */
static void foresee_ids(const rl_store *store, rl_entities *ids) {
    uint32_t reused = store->free_slot, fresh = store->records.count;
    for (uint32_t i = 0; i < ids->count; i++) {
        ids->items[i] = reused ? rl_entity_at(store, reused) : fresh++;
        reused = reused ? store->records.items[reused].row : 0;
    }
}

static void write_links(const relics_world *world, const rl_group *group) {
    const relics_entity *ids = group->ids.items;
    for (uint32_t i = 0; i < group->links.count; i++) {
        const rl_link *link = &group->links.items[i];
        rl_component_ref ref;
        if (rl_locate(world, ids[link->from], link->type, rl_spawn_target(link->target, ids),
                      RL_SEE_CURRENT, &ref)) {
            relics_entity held;
            void *cell = rl_ref_cell(&ref, link->column);
            memcpy(&held, cell, sizeof held);
            memcpy(cell, rl_is_ref(held) ? &ids[link->to] : &held, sizeof held);
        }
    }
}

/* Finds each member's table and makes room there; false if the group must be staged. */
static bool reserve_rows(relics_world *world, rl_group *group, size_t copies) {
    uint32_t found = 0;
    for (; found < group->members.count; found++) {
        rl_member *member = &group->members.items[found];
        rl_table *table = rl_spawn_quiet_table(world, list_of(group, member), member->prefab);
        if (!table || (table->capacity - table->count - table->reserved < copies &&
                       !rl_table_reserve(&world->store, table, copies))) {
            break;
        }
        table->reserved += (uint32_t)copies;
        member->table = table;
    }
    for (uint32_t i = 0; i < found; i++) {
        group->members.items[i].table->reserved = 0;
    }
    return found == group->members.count;
}

static void append_copy(relics_world *world, const rl_group *group) {
    world->clock++;
    world->structure++;
    for (uint32_t i = 0; i < group->members.count; i++) {
        const rl_member *member = &group->members.items[i];
        rl_spawn_append(world, list_of(group, member), member->table, group->ids.items);
    }
}

static bool stage_copy(relics_world *world, const rl_group *group) {
    for (uint32_t i = 0; i < group->members.count; i++) {
        const rl_member *member = &group->members.items[i];
        if (!rl_spawn_stage(world, list_of(group, member), member->prefab, group->ids.items)) {
            return false;
        }
        world->stage.entities.items[world->stage.entities.count - 1].joined = i > 0;
    }
    return true;
}

/* Whether an edge of a member could close a loop. No older entity has an edge into the group, so a
 * loop has only members, and one of its edges does not lead to an earlier member. */
static bool may_close_loop(const rl_spawn_entry *entry, uint32_t member) {
    return rl_is_ref(entry->target) && relics_slot_of(entry->target) >= member &&
           rl_type_is(entry->type, RELICS_ACYCLIC);
}

static relics_status check_loops(relics_world *world, rl_group *group) {
    const relics_entity *ids = group->ids.items;
    for (uint32_t i = 0; i < group->members.count; i++) {
        group->culprit = i + 1;
        RL_EACH_ENTRY(entry, list_of(group, &group->members.items[i])) {
            if (may_close_loop(entry, i)) {
                RL_TRY(rl_check_acyclic(world, ids[i], entry->type,
                                        rl_spawn_target(entry->target, ids)));
            }
        }
    }
    group->culprit = 0;
    return RELICS_OK;
}

static relics_status spawn_copies(relics_world *world, rl_group *group, size_t copies, bool direct,
                                  relics_entity *out) {
    for (size_t i = 0; i < copies; i++) {
        foresee_ids(&world->store, &group->ids);
        if (direct) {
            append_copy(world, group);
        } else if (!stage_copy(world, group)) {
            return rl_no_memory(world->registry);
        } else if (!i) {
            RL_TRY(check_loops(world, group));
        }
        write_links(world, group);
        if (out) {
            out[i] = group->ids.items[0];
        }
    }
    return RELICS_OK;
}

static relics_status stage_copies(relics_world *world, rl_group *group, size_t copies,
                                  relics_entity *out) {
    bool was_on = world->journal.on;
    uint32_t mark = rl_journal_mark(world);
    rl_journal_begin(world);
    relics_status status = spawn_copies(world, group, copies, false, out);
    if (status != RELICS_OK) {
        rl_journal_rollback(world, mark);
    }
    if (!was_on) {
        rl_journal_accept(world);
        rl_journal_end(world);
    }
    if (status != RELICS_OK && rl_is_flushed(world)) {
        rl_stage_trim(world);
    }
    return status;
}

relics_status rl_group_spawn(relics_world *world, rl_group *group, size_t copies,
                             relics_entity *out) {
    uint32_t size = group->members.count;
    bool direct = rl_may_skip_stage(world), validates = false;
    for (uint32_t i = 0; i < size; i++) {
        const rl_member *member = &group->members.items[i];
        if (member->has_checks) {
            group->culprit = i + 1;
            RL_TRY(rl_spawn_check(world, list_of(group, member), &validates));
            RL_EACH_ENTRY(entry, list_of(group, member)) {
                /* Only the stage can take a loop back, or disable a member's descendants. */
                direct &= !may_close_loop(entry, i) && !rl_is_disabling_tag(entry->type);
            }
        }
    }
    group->culprit = 0;
    if (!size || !copies) {
        return RELICS_OK;
    }
    size_t total = copies <= SIZE_MAX / size ? copies * size : SIZE_MAX, edges = 0;
    RL_TRY(rl_slots_reserve(&world->store, total));
    for (uint32_t i = 0; i < group->entries.count; i++) {
        edges += group->entries.items[i].target != 0;
    }
    if (edges > SIZE_MAX / copies || !RL_EXTEND(&world->heap, group->ids, size) ||
        !rl_graph_reserve(&world->heap, &world->store.graph, edges * copies,
                          rl_slots_after(&world->store, total))) {
        return rl_no_memory(world->registry);
    }
    if (direct && reserve_rows(world, group, copies)) {
        return spawn_copies(world, group, copies, true, out);
    }
    /* After this, a spawn is undone by a despawn, which must not fail too. */
    if ((validates || rl_is_flushed(world)) && !rl_despawn_reserve(world, total)) {
        return rl_no_memory(world->registry);
    }
    return stage_copies(world, group, copies, out);
}
