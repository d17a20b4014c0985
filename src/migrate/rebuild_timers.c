/* Converts the events of a world's timers, when an event type is migrated. */
#include "src/migrate/rebuild.h"

bool rl_timers_hold(const rl_timers *timers, const relics_type *type) {
    for (uint32_t i = 0; type->role == RELICS_EVENT && i < timers->queue.count; i++) {
        const rl_box *event = timers->queue.items[i]->event;
        if (event && event->type == type) {
            return true;
        }
    }
    return false;
}

relics_status rl_rebuild_timers(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type;
    for (uint32_t i = 0; type->role == RELICS_EVENT && i < world->timers.queue.count; i++) {
        const rl_timer *timer = world->timers.queue.items[i];
        if (!timer->event || timer->event->type != type) {
            continue;
        }
        if (!rl_map_reserve(&world->heap, &rebuild->events, 1)) {
            return rl_no_memory(world->registry);
        }
        rl_component_ref ref = rl_ref_to_box(timer->event);
        rl_box *converted;
        RL_TRY(rl_rebuild_value(rebuild, &ref, rl_original_key(timer->id, 0), NULL, &converted));
        rl_map_set(&rebuild->events, timer->id, (uintptr_t)converted);
    }
    return RELICS_OK;
}

void rl_rebuild_apply_timers(rl_rebuild *rebuild) {
    for (uint32_t i = 0; i < rebuild->events.capacity; i++) {
        rl_map_entry *entry = &rebuild->events.entries[i];
        if (entry->value) {
            rl_timer *timer = rl_map_get_pointer(&rebuild->world->timers.by_id, entry->key);
            rl_box *old = timer->event;
            timer->event = rl_map_pointer(entry);
            timer->event->type = rebuild->migration->type;
            old->type = rebuild->migration->pending;
            entry->value = (uintptr_t)old;
        }
    }
}
