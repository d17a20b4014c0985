/* Writes and reads the time and the timers. Timers are listed in the order in which they will fire,
 * so a save does not depend on the shape of the heap. Tasks are left out. */
#include "src/snapshot/snapshot.h"

#include <math.h>
#include <stdlib.h>

void rl_save_time(rl_save *save) {
    if (!save->options.hashes && save->world->timers.now != 0) {
        rl_put_f64(&save->out, save->world->timers.now);
    }
}

void rl_save_timer_types(rl_save *save) {
    const rl_timers *timers = &save->world->timers;
    for (uint32_t i = 0; timers->by_id.count && i < timers->queue.count; i++) {
        const rl_box *event = timers->queue.items[i]->event;
        rl_save_use_type(save, event ? event->type : NULL);
    }
}

static int compare_timers(const void *left, const void *right) {
    const rl_timer *const *a = left, *const *b = right;
    return rl_timer_is_earlier(*b, *a) - rl_timer_is_earlier(*a, *b);
}

void rl_save_timers(rl_save *save) {
    const rl_timers *timers = &save->world->timers;
    RL_VEC(const rl_timer *) sorted = {0};
    if (!timers->last_id ||
        !rl_save_allocated(save, RL_RESERVE(save->out.heap, sorted, timers->by_id.count + 1))) {
        return;
    }
    for (uint32_t i = 0; i < timers->queue.count; i++) {
        if (timers->queue.items[i]->event) {
            RL_APPEND(sorted, timers->queue.items[i]);
        }
    }
    qsort((void *)sorted.items, sorted.count, sizeof(rl_timer *), compare_timers);
    rl_put_u64(&save->out, timers->last_id);
    rl_put_u32(&save->out, sorted.count);
    for (uint32_t i = 0; i < sorted.count; i++) {
        const rl_timer *timer = sorted.items[i];
        rl_put_u64(&save->out, timer->id);
        rl_put_f64(&save->out, timer->due);
        rl_put_u64(&save->out, timer->owner);
        rl_put_u32(&save->out, save->type_numbers.items[timer->event->type->id]);
        rl_save_box(save, timer->event);
    }
    RL_VEC_FREE(save->out.heap, sorted);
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
    timer.owner = rl_take_u64(in);
    const rl_saved_type *saved = rl_take_type(load);
    if (!saved || saved->role != RL_SAVED_EVENT) {
        return rl_damaged(in, "a timer's value is not an event");
    }
    if (!timer.id || timer.id > load->timers.last_id || rl_map_get(&load->timers.by_id, timer.id)) {
        return rl_damaged(in, "a timer's id comes twice, or has not been given out");
    }
    if (timer.owner && !rl_record_find(&load->store, timer.owner)) {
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
