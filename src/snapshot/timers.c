/* Writes and reads the time and the timers. Timers are listed in the order in which they will fire,
 * so a save does not depend on the shape of the heap. Tasks are left out. A part of a world has
 * the timers that its entities own, and a merge sets those again with the time that they had left.
 */
#include "src/snapshot/snapshot.h"

#include <math.h>
#include <stdlib.h>

void rl_save_time(rl_save *save) {
    if (!save->options.hashes && save->world->timers.now != 0) {
        rl_put_f64(&save->out, save->world->timers.now);
    }
}

static int compare_timers(const void *left, const void *right) {
    const rl_timer *const *a = left, *const *b = right;
    return rl_timer_is_earlier(*b, *a) - rl_timer_is_earlier(*a, *b);
}

static void list_timer(rl_save *save, const rl_timer *timer) {
    if (timer->event && rl_save_allocated(save, RL_PUSH(save->out.heap, save->timers, timer))) {
        rl_save_use_type(save, timer->event->type);
    }
}

void rl_save_list_timers(rl_save *save) {
    const rl_timers *timers = &save->world->timers;
    if (!timers->by_id.count) {
        return;
    }
    for (uint32_t i = 0; !save->options.roots && i < timers->queue.count; i++) {
        list_timer(save, timers->queue.items[i]);
    }
    for (uint32_t i = 0; i < save->part.slots.count; i++) {
        for (const rl_timer *timer =
                 rl_map_get_pointer(&timers->by_owner, save->part.slots.items[i]);
             timer; timer = timer->next) {
            list_timer(save, timer);
        }
    }
    if (save->timers.count) {
        qsort((void *)save->timers.items, save->timers.count, sizeof(rl_timer *), compare_timers);
    }
}

void rl_save_timers(rl_save *save) {
    if (!save->world->timers.last_id) {
        return;
    }
    rl_put_u64(&save->out, save->world->timers.last_id);
    rl_put_u32(&save->out, save->timers.count);
    for (uint32_t i = 0; i < save->timers.count; i++) {
        const rl_timer *timer = save->timers.items[i];
        rl_put_u64(&save->out, timer->id);
        rl_put_f64(&save->out, timer->due);
        rl_put_u64(&save->out, timer->owner);
        rl_put_u32(&save->out, save->type_numbers.items[timer->event->type->id]);
        rl_save_box(save, timer->event);
    }
}

static double take_time(rl_reader *in) {
    double time = rl_take_f64(in);
    if (!isfinite(time) || time < 0) {
        rl_damaged(in, "a time is negative or not finite");
    }
    return time;
}

relics_status rl_load_time(rl_load *load) {
    if (load->options.imports) {
        load->timers.now = load->world->timers.now;
    } else if (load->in->at != load->in->end) {
        load->timers.now = take_time(load->in);
    }
    return load->in->status;
}

static relics_status load_timer(rl_load *load) {
    rl_reader *in = load->in;
    rl_timer timer = {.id = rl_take_u64(in)};
    timer.due = take_time(in);
    relics_entity owner = rl_take_u64(in);
    timer.owner = rl_load_entity(load, owner);
    const rl_saved_type *saved = rl_take_type(load);
    if (!saved || saved->role != RL_SAVED_EVENT) {
        return rl_damaged(in, "a timer's value is not an event");
    }
    if (!timer.id || timer.id > load->timers.last_id || rl_map_get(&load->timers.by_id, timer.id)) {
        return rl_damaged(in, "a timer's id comes twice, or has not been given out");
    }
    if (owner && !timer.owner) {
        return rl_damaged(in, "a timer's owner is not alive");
    }
    rl_saved_block block = rl_take_block(load, saved, 1);
    if (in->status != RELICS_OK || !saved->type) {
        return in->status;
    }
    relics_status status = rl_load_box(load, &block, 0, &timer.event);
    if (status != RELICS_OK) {
        rl_box_release(load->world, timer.event);
        return status;
    }
    return rl_load_allocated(load, rl_timer_create(load->world, &load->timers, timer));
}

relics_status rl_load_timers(rl_load *load) {
    rl_reader *in = load->in;
    rl_timers *timers = &load->timers;
    timers->calls = load->world->timers.calls;
    if (in->at == in->end) {
        return RELICS_OK;
    }
    timers->loaded_id = timers->last_id = rl_take_u64(in);
    if (timers->last_id > RL_MAX_TIMER_ID) {
        return rl_damaged(in, "the last id of a timer is too large");
    }
    for (uint32_t left = rl_take_count(in, 28); left; left--) {
        RL_TRY(load_timer(load));
    }
    return in->status;
}

relics_status rl_merge_reserve_timers(rl_load *load) {
    rl_heap *heap = &load->world->heap;
    rl_timers *timers = &load->world->timers;
    uint32_t count = load->timers.queue.count;
    if (count > RL_MAX_TIMER_ID - timers->last_id) {
        return relics_fail(load->world->registry, RELICS_ERR_LIMIT, "there are no timer ids left");
    }
    return rl_load_allocated(load, RL_RESERVE(heap, timers->queue, count) &&
                                       rl_map_reserve(heap, &timers->by_id, count) &&
                                       rl_map_reserve(heap, &timers->by_owner, count));
}

void rl_merge_timers(rl_load *load) {
    rl_timers *timers = &load->world->timers;
    double shift = timers->now - load->timers.now;
    while (load->timers.queue.count) {
        rl_timer *timer = load->timers.queue.items[0];
        rl_timers_remove(&load->timers, timer);
        if (!timer->owner) {
            rl_timer_free(load->world, timer);
            continue;
        }
        timer->id = ++timers->last_id;
        timer->order = ++timers->calls;
        timer->due = fmax(rl_time_after(timer->due, shift), 0);
        rl_timers_add(timers, timer, true);
    }
}
