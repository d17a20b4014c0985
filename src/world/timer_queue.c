/* The queue of timers and tasks: a binary heap, with indexes by id and by owner. Each entry knows
 * its position, so any can be removed in logarithmic time.
 *
 * Entries that are held back follow the heap in the same array, in no order. That is how a tick
 * passes over those that were set while it was firing, however early their times are. */
#include "src/world/timers.h"

static void place(rl_timers *timers, rl_timer *timer, uint32_t position) {
    timers->queue.items[position] = timer;
    timer->position = position;
}

/* Fills the hole at `at` in the heap with `timer`, and sifts that up or down. */
static void sift(rl_timers *timers, rl_timer *timer, uint32_t at) {
    rl_timer *const *heap = timers->queue.items;
    for (; at && rl_timer_is_earlier(timer, heap[(at - 1) / 2]); at = (at - 1) / 2) {
        place(timers, heap[(at - 1) / 2], at);
    }
    while (at < timers->admitted / 2) {
        uint32_t child = 2 * at + 1;
        child += child + 1 < timers->admitted && rl_timer_is_earlier(heap[child + 1], heap[child]);
        if (!rl_timer_is_earlier(heap[child], timer)) {
            break;
        }
        place(timers, heap[child], at);
        at = child;
    }
    place(timers, timer, at);
}

static void admit(rl_timers *timers, rl_timer *timer) {
    place(timers, timers->queue.items[timers->admitted], timer->position);
    sift(timers, timer, timers->admitted++);
}

/* Moves an entry from the heap, if it is there, to those that are held back. */
static void hold_back(rl_timers *timers, rl_timer *timer) {
    if (timer->position < timers->admitted) {
        rl_timer *last = timers->queue.items[--timers->admitted];
        if (last != timer) {
            sift(timers, last, timer->position);
        }
        place(timers, timer, timers->admitted);
    }
}

bool rl_timers_reserve(rl_heap *heap, rl_timers *timers, const rl_timer *timer) {
    return RL_RESERVE(heap, timers->queue, 1) &&
           rl_map_reserve(heap, &timers->by_id, timer->id != 0) &&
           rl_map_reserve(heap, &timers->by_owner, timer->owner != 0);
}

void rl_timers_add(rl_timers *timers, rl_timer *timer, bool admitted) {
    place(timers, timer, timers->queue.count++);
    if (admitted) {
        admit(timers, timer);
    }
    if (timer->id) {
        rl_map_set(&timers->by_id, timer->id, (uintptr_t)timer);
    }
    if (timer->owner) {
        timer->previous = NULL;
        timer->next = rl_map_get_pointer(&timers->by_owner, relics_slot_of(timer->owner));
        if (timer->next) {
            timer->next->previous = timer;
        }
        rl_map_set(&timers->by_owner, relics_slot_of(timer->owner), (uintptr_t)timer);
    }
}

static void unlink_from_owner(rl_timers *timers, const rl_timer *timer) {
    if (!timer->owner) {
        return;
    }
    if (timer->next) {
        timer->next->previous = timer->previous;
    }
    if (timer->previous) {
        timer->previous->next = timer->next;
    } else {
        rl_map_set(&timers->by_owner, relics_slot_of(timer->owner), (uintptr_t)timer->next);
    }
}

void rl_timers_remove(rl_timers *timers, rl_timer *timer) {
    hold_back(timers, timer);
    place(timers, timers->queue.items[--timers->queue.count], timer->position);
    if (timer->id) {
        rl_map_set(&timers->by_id, timer->id, 0);
    }
    unlink_from_owner(timers, timer);
}

void rl_timers_move(rl_timers *timers, rl_timer *timer, double due, bool admitted) {
    hold_back(timers, timer);
    timer->due = due;
    timer->order = ++timers->calls;
    if (admitted) {
        admit(timers, timer);
    }
}

void rl_timers_disown(rl_timers *timers, rl_timer *timer) {
    unlink_from_owner(timers, timer);
    timer->owner = 0;
}

void rl_timers_admit_all(rl_timers *timers) {
    while (timers->admitted < timers->queue.count) {
        admit(timers, timers->queue.items[timers->admitted]);
    }
}
