/* Setting, cancelling and firing timers. Unlike a structural change, setting or cancelling takes
 * effect at once, even in a scope. */
#include "src/world/change.h"

#include <float.h>
#include <math.h>

double relics_world_time(const relics_world *world) {
    return world->timers.now;
}

double rl_time_after(double time, double seconds) {
    double sum = time + seconds;
    return sum < DBL_MAX ? sum : DBL_MAX;
}

relics_status rl_check_wait(const relics_world *world, double seconds, relics_entity owner) {
    if (isnan(seconds)) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the time in seconds must be finite and not negative, got NaN");
    }
    if (isinf(seconds) || seconds < 0) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the time in seconds must be finite and not negative, got %g", seconds);
    }
    return !owner || rl_is_alive(&world->store, owner) ? RELICS_OK : rl_dead(world, owner);
}

bool rl_timer_create(relics_world *world, rl_timers *timers, rl_timer fields) {
    rl_timer *timer = rl_timers_reserve(&world->heap, timers, &fields)
                          ? rl_alloc(&world->heap, sizeof *timer)
                          : NULL;
    if (!timer) {
        rl_box_release(world, fields.event);
        return false;
    }
    *timer = fields;
    timer->order = ++timers->calls;
    rl_timers_add(timers, timer, !timers->firing);
    return true;
}

void rl_timer_free(relics_world *world, rl_timer *timer) {
    rl_box_release(world, timer->event);
    rl_free(&world->heap, timer, sizeof *timer);
}

static void destroy(relics_world *world, rl_timers *timers, rl_timer *timer) {
    rl_timers_remove(timers, timer);
    rl_timer_free(world, timer);
}

relics_status relics_timer_after(relics_world *world, double seconds, const relics_value *event,
                                 relics_entity owner, relics_timer *out) {
    rl_timers *timers = &world->timers;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_wait(world, seconds, owner));
    RL_TRY(rl_check_event(world, event));
    if (timers->last_id == RL_MAX_TIMER_ID) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "there are no timer ids left");
    }
    rl_timer fields = {
        .due = rl_time_after(timers->now, seconds), .id = timers->last_id + 1, .owner = owner};
    fields.event = rl_journal_reserve(world, 1) ? rl_box_of_value(world, event, NULL) : NULL;
    if (!fields.event || !rl_timer_create(world, timers, fields)) {
        return rl_no_memory(world->registry);
    }
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_TIMER, 0);
    }
    timers->last_id = fields.id;
    world->clock++;
    if (out) {
        *out = fields.id;
    }
    return RELICS_OK;
}

/* A timer counts as gone as soon as its owner's despawn is staged. */
static rl_timer *find_waiting(const relics_world *world, relics_timer id) {
    rl_timer *timer = rl_map_get_pointer(&world->timers.by_id, id);
    return timer && (!timer->owner || rl_is_alive(&world->store, timer->owner)) ? timer : NULL;
}

bool relics_timer_cancel(relics_world *world, relics_timer timer) {
    rl_timer *found = find_waiting(world, timer);
    if (found) {
        destroy(world, &world->timers, found);
        world->clock++;
    }
    return found != NULL;
}

bool rl_timer_cancel_undoably(relics_world *world, relics_timer id) {
    rl_timer *timer = find_waiting(world, id);
    if (timer) {
        rl_undo *entry = rl_journal_add(world, RL_UNDO_TIMER_CANCEL, 0);
        entry->timer = timer;
        entry->flag = timer->position < world->timers.admitted;
        world->journal.has_refs = true;
        rl_timers_remove(&world->timers, timer);
        world->clock++;
    }
    return timer != NULL;
}

/* A save cannot name a dead entity, so an event that has been through one must not differ. */
static void clear_dead_entities(const relics_world *world, rl_box *event) {
    const rl_schema *schema = &event->type->schema;
    for (uint32_t i = 0; schema->has_entities && i < schema->column_count; i++) {
        unsigned char *cell = event->data + schema->columns[i].offset;
        relics_entity entity;
        if (schema->columns[i].kind == RELICS_ENTITY) {
            memcpy(&entity, cell, sizeof entity);
            entity = rl_is_alive(&world->store, entity) ? entity : 0;
            memcpy(cell, &entity, sizeof entity);
        }
    }
}

/* The timer stays if there is no memory for its event. The limit is bypassed, since firing frees as
 * much as it takes. */
static relics_status fire(relics_world *world, rl_timer *timer) {
    clear_dead_entities(world, timer->event);
    relics_value event = {.type = timer->event->type, .data = timer->event->data};
    rl_scope_begin(world);
    world->heap.limit_bypasses++;
    relics_status status = relics_emit(world, &event);
    world->heap.limit_bypasses--;
    rl_scope_end(world);
    if (status == RELICS_OK) {
        destroy(world, &world->timers, timer);
        world->clock++;
    }
    return rl_flush_after(world, status);
}

relics_status rl_timers_fire(relics_world *world) {
    rl_timers *timers = &world->timers;
    relics_status status = RELICS_OK;
    timers->firing = true;
    while (status == RELICS_OK && rl_timer_is_due(timers)) {
        rl_timer *first = timers->queue.items[0];
        status = first->event ? fire(world, first) : rl_task_wake((rl_task *)first);
        /* This can commit, so it must not come between choosing an entry and firing it. */
        status = status == RELICS_OK ? rl_world_ready(world) : status;
    }
    timers->firing = false;
    rl_timers_admit_all(timers);
    return status;
}

void rl_timers_owner_died(relics_world *world, uint32_t slot) {
    for (rl_timer *timer; (timer = rl_map_get_pointer(&world->timers.by_owner, slot)) != NULL;) {
        if (timer->event) {
            destroy(world, &world->timers, timer);
        } else {
            rl_task_abandon((rl_task *)timer);
        }
    }
}

static bool is_new_task(const rl_timer *timer, rl_timers_mark mark) {
    const rl_task *task = timer->event ? NULL : (const rl_task *)timer;
    return task && task->born > mark.calls && !task->done;
}

void rl_timers_undo(relics_world *world, rl_timers_mark mark) {
    rl_timers *timers = &world->timers;
    if (timers->calls == mark.calls) {
        return;
    }
    /* What a load has brought since the mark is not the caller's to take back. */
    relics_timer kept = mark.last_id > timers->loaded_id ? mark.last_id : timers->loaded_id;
    for (; timers->last_id > kept; timers->last_id--) {
        rl_timer *timer = rl_map_get_pointer(&timers->by_id, timers->last_id);
        if (timer) {
            destroy(world, timers, timer);
        }
    }
    /* With every entry held back, abandoning a task moves no other. */
    timers->firing = true;
    timers->admitted = 0;
    for (uint32_t i = 0; i < timers->queue.count; i++) {
        if (is_new_task(timers->queue.items[i], mark)) {
            rl_task_abandon((rl_task *)timers->queue.items[i]);
        }
    }
    timers->firing = false;
    rl_timers_admit_all(timers);
    world->clock++;
}

void rl_timers_free(relics_world *world, rl_timers *timers) {
    rl_tasks_release_all(timers);
    while (timers->queue.count) {
        rl_timer_free(world, timers->queue.items[--timers->queue.count]);
    }
    timers->admitted = 0;
    RL_VEC_FREE(&world->heap, timers->queue);
    rl_map_free(&world->heap, &timers->by_id);
    rl_map_free(&world->heap, &timers->by_owner);
}
