/* Checkpoints: what a reload needs to put a world's prefabs and callbacks, and the order of its
 * systems and phases, back as they were before a script ran. Checkpoints nest.
 *
 * The copies of the prefabs are in the world's `prefab_backups`, so that a migration converts them
 * as it does the prefabs. All memory is taken at the start, and restoring allocates nothing. */
#include "src/migrate/migrate.h"

#include "src/world/prefab.h"

#include <string.h>

static bool remember_order(rl_checkpoint *point) {
    const rl_schedule *schedule = &point->world->schedule;
    if (!RL_RESERVE(&point->world->heap, point->systems, schedule->registered.count) ||
        !RL_RESERVE(&point->world->heap, point->phases, schedule->phases.count)) {
        return false;
    }
    for (const relics_system *system = schedule->registered.first; system; system = system->next) {
        RL_APPEND(point->systems, system->name);
        relics_string_retain(system->name);
    }
    for (uint32_t i = 0; i < schedule->phases.count; i++) {
        RL_APPEND(point->phases, schedule->phases.items[i]);
        relics_string_retain(point->phases.items[i].name);
    }
    return true;
}

static bool back_up_prefabs(const rl_checkpoint *point) {
    relics_world *world = point->world;
    bool ok = RL_RESERVE(&world->heap, world->prefab_backups, world->prefab_order.count);
    for (uint32_t i = 0; ok && i < world->prefab_order.count; i++) {
        const rl_prefab *prefab = &world->prefabs.items[world->prefab_order.items[i] - 1];
        rl_prefab backup = {.id = prefab->id,
                            .checkpoint = point->number,
                            .base = prefab->base,
                            .version = prefab->version};
        for (uint32_t at = 0; ok && at < prefab->values.count; at++) {
            ok = rl_prefab_values_push(world, &backup.values, &prefab->values.items[at]);
        }
        RL_APPEND(world->prefab_backups, backup);
    }
    return ok;
}

relics_status rl_checkpoint_begin(rl_checkpoint *point, relics_world *world) {
    *point = (rl_checkpoint){.world = world, .number = ++world->checkpoint_count};
    point->post_ticks = world->schedule.post_tick.count;
    point->on_error = world->on_error;
    point->error_context = world->error_context;
    point->prefab_edits = world->prefab_edits;
    point->timers = (rl_timers_mark){world->timers.calls, world->timers.last_id};
    relics_world_retain(world);
    world->heap.limit_bypasses++; /* A script must be replaceable in a world that it has filled. */
    bool ok = remember_order(point) && back_up_prefabs(point);
    world->heap.limit_bypasses--;
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

/* Moves the item at `from` to the earlier position `to`, keeping the order of the others. An item
 * is no larger than an rl_phase. */
static void move_earlier(void *items, size_t size, uint32_t to, uint32_t from) {
    unsigned char *bytes = items;
    unsigned char item[sizeof(rl_phase)];
    memcpy(item, bytes + from * size, size);
    memmove(bytes + (to + 1) * size, bytes + to * size, (from - to) * size);
    memcpy(bytes + to * size, item, size);
}

/* Puts the systems whose names the checkpoint has in their old order, ahead of the new ones. */
static relics_status restore_system_order(const rl_checkpoint *point) {
    for (uint32_t i = point->systems.count; i--;) {
        relics_system *system = rl_system_named(&point->world->schedule, point->systems.items[i]);
        if (system) {
            rl_system_move_first(system);
        }
    }
    return rl_systems_sort(point->world);
}

/* Gives the old phases their old settings and order, and removes the new ones. */
static void restore_phases(const rl_checkpoint *point) {
    rl_schedule *schedule = &point->world->schedule;
    uint32_t placed = 0;
    for (uint32_t i = 0; i < point->phases.count; i++) {
        for (uint32_t at = placed; at < schedule->phases.count; at++) {
            if (schedule->phases.items[at].name == point->phases.items[i].name) {
                schedule->phases.items[at] = point->phases.items[i];
                move_earlier(schedule->phases.items, sizeof(rl_phase), placed++, at);
                break;
            }
        }
    }
    /* Removing a phase fails, and so leaves it, if the host has put a system in it. */
    for (uint32_t at = schedule->phases.count; at > placed; at--) {
        relics_phase_remove(point->world, schedule->phases.items[at - 1].name->text);
    }
}

relics_status rl_checkpoint_keep(const rl_checkpoint *point) {
    relics_world *world = point->world;
    rl_u32s *order = &world->prefab_order;
    for (uint32_t i = 0, placed = 0; i < world->prefab_backups.count; i++) {
        const rl_prefab *backup = &world->prefab_backups.items[i];
        for (uint32_t at = placed; backup->checkpoint == point->number && at < order->count; at++) {
            if (order->items[at] == backup->id) {
                move_earlier(order->items, sizeof order->items[0], placed++, at);
                break;
            }
        }
    }
    return restore_system_order(point);
}

void rl_checkpoint_clear_prefabs(const rl_checkpoint *point) {
    for (size_t count = point->world->prefab_order.count; count; count--) {
        relics_prefab_remove(point->world, relics_prefab_at(point->world, count - 1));
    }
}

/* Takes back the script's error handler and post-tick callbacks. */
static void restore_callbacks(const rl_checkpoint *point) {
    rl_post_tick_callbacks *waiting = &point->world->schedule.post_tick;
    relics_world_on_error(point->world, point->on_error, point->error_context);
    while (waiting->count > point->post_ticks) {
        rl_post_tick_callback callback = waiting->items[--waiting->count];
        if (callback.release) {
            callback.release(callback.context);
        }
    }
}

relics_status rl_checkpoint_restore(const rl_checkpoint *point) {
    relics_world *world = point->world;
    for (uint32_t i = 0; i < world->prefab_backups.count; i++) {
        rl_prefab *backup = &world->prefab_backups.items[i];
        if (backup->checkpoint == point->number) {
            rl_prefab_install(world, backup->id, backup->values);
            world->prefabs.items[backup->id - 1].base = backup->base;
            world->prefabs.items[backup->id - 1].version = backup->version;
            backup->values = (rl_prefab_values){0};
        }
    }
    rl_timers_undo(world, point->timers);
    restore_callbacks(point);
    restore_phases(point);
    return restore_system_order(point);
}

static void free_backups(const rl_checkpoint *point) {
    relics_world *world = point->world;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < world->prefab_backups.count; i++) {
        rl_prefab *backup = &world->prefab_backups.items[i];
        if (backup->checkpoint == point->number) {
            rl_prefab_values_free(world, &backup->values);
        } else {
            world->prefab_backups.items[kept++] = *backup;
        }
    }
    world->prefab_backups.count = kept;
    if (!kept) {
        RL_VEC_FREE(&world->heap, world->prefab_backups);
    }
}

void rl_checkpoint_free(rl_checkpoint *point) {
    relics_world *world = point->world;
    if (!world) {
        return;
    }
    free_backups(point);
    for (uint32_t i = 0; i < point->systems.count; i++) {
        relics_string_release(world->registry, point->systems.items[i]);
    }
    for (uint32_t i = 0; i < point->phases.count; i++) {
        relics_string_release(world->registry, point->phases.items[i].name);
    }
    RL_VEC_FREE(&world->heap, point->systems);
    RL_VEC_FREE(&world->heap, point->phases);
    point->world = NULL;
    relics_world_release(world);
}
