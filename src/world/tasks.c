/* When tasks run. The bindings supply the coroutines.
 *
 * A task runs as a system does: in a scope that is flushed when it waits, with its failure going to
 * the error handler. It waits in the queue of timers, at an infinite time if it waits for an event.
 * It is then also among the listeners of that event's type, which come after its observers. */
#include "src/world/change.h"

#include <math.h>

/* The most times that a task resumes in one tick, when its waits are shorter than the tick. */
enum { MAX_RESUMES = 1000 };

static rl_task **ring_of(const rl_task *task) {
    rl_listeners *rings = &task->world->tasks.rings.items[task->awaited->id];
    return task->is_late ? &rings->late : &rings->ready;
}

/* Puts a task last in a ring of a type's listeners. */
static void start_listening(rl_task *task, const relics_type *type, bool is_late) {
    task->awaited = type;
    task->is_late = is_late;
    rl_task **first = ring_of(task);
    task->next = *first ? *first : task;
    task->previous = *first ? (*first)->previous : task;
    task->previous->next = task->next->previous = task;
    *first = task->next;
    task->world->tasks.listeners++;
}

static void stop_listening(rl_task *task) {
    if (!task->awaited) {
        return;
    }
    rl_task **first = ring_of(task);
    if (*first == task) {
        *first = task->next == task ? NULL : task->next;
    }
    task->previous->next = task->next;
    task->next->previous = task->previous;
    task->awaited = NULL;
    task->world->tasks.listeners--;
}

/* Makes ready the late listeners of a type that began to wait before the clock `order`. */
static void admit_listeners(rl_tasks *tasks, const relics_type *type, uint64_t order) {
    for (rl_task *task; (task = tasks->rings.items[type->id].late) && task->since < order;) {
        stop_listening(task);
        start_listening(task, type, false);
    }
}

/* The caller has taken the task out of the queue. */
static void release(rl_task *task) {
    stop_listening(task);
    relics_string_release(task->world->registry, task->name);
    task->world->tasks.count--;
    task->world = NULL;
    task->done = true;
    task->hooks->release(task);
}

/* Calls a task's `resume`, flushes, and reports a failure. The task may be gone afterwards. */
static relics_status run(rl_task *task, const relics_notice *event) {
    relics_world *world = task->world;
    relics_string *name = task->name;
    relics_status status;
    relics_string_retain(name);
    task->running = true;
    rl_scope_begin(world);
    RL_CALL_HOST(world, status = task->hooks->resume(task, event));
    task->running = false;
    if (status != RELICS_OK || task->done) {
        rl_timers_remove(&world->timers, &task->timer);
        release(task);
    }
    rl_scope_end(world);
    if (status == RELICS_OK) {
        /* Suspend the loops that the task is waiting in; their locks block a flush. */
        status = rl_flush_after(world, rl_world_ready(world));
    } else {
        status = rl_report_failure(world, rl_flush_after(world, status), "task", name);
    }
    relics_string_release(world->registry, name);
    return status;
}

static relics_status add(relics_world *world, rl_task *task, const char *name) {
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_wait(world, 0, task->timer.owner));
    if (!rl_timers_reserve(&world->heap, &world->timers, &task->timer)) {
        return rl_no_memory(world->registry);
    }
    RL_TRY(rl_name_create(world->registry, name, &task->name));
    task->world = world;
    task->born = task->timer.order = ++world->timers.calls;
    task->base = world->timers.now;
    rl_timers_add(&world->timers, &task->timer, true);
    world->tasks.count++;
    return RELICS_OK;
}

relics_status rl_task_start(relics_world *world, rl_task *task, const rl_task_hooks *hooks,
                            const char *name, relics_entity owner) {
    task->hooks = hooks;
    task->timer = (rl_timer){.due = INFINITY, .owner = owner};
    relics_status status = add(world, task, name);
    if (status != RELICS_OK) {
        task->done = true;
        hooks->release(task);
        return status;
    }
    return run(task, NULL);
}

void rl_task_wait(rl_task *task, double seconds) {
    rl_timers *timers = &task->world->timers;
    task->is_timed = seconds > 0;
    double due = task->is_timed ? rl_time_after(task->base, seconds) : timers->now;
    /* Only a task that this tick has woken, and that is still behind, may resume in it again. */
    bool catches_up = task->is_timed && task->catch_ups && rl_time_has_come(timers, due);
    task->catch_ups = catches_up ? task->catch_ups : 0;
    rl_timers_move(timers, &task->timer, due, catches_up || !timers->firing);
}

bool rl_task_wait_for(rl_task *task, const relics_type *type) {
    relics_world *world = task->world;
    if (!RL_EXTEND(&world->heap, world->tasks.rings, type->id + 1)) {
        return false;
    }
    /* A task that an event has resumed listens on from that event, and so misses none that are
     * queued. Any other has no `since` yet. */
    bool is_late = !task->since;
    if (is_late) {
        task->since = world->clock;
    } else {
        admit_listeners(&world->tasks, type, task->since);
    }
    start_listening(task, type, is_late);
    task->catch_ups = 0;
    return true;
}

bool rl_task_is_done(const rl_task *task) {
    return task->done ||
           (task->timer.owner && !rl_is_alive(&task->world->store, task->timer.owner));
}

relics_status rl_task_cancel(rl_task *task) {
    task->done = true;
    return task->world && !task->running ? run(task, NULL) : RELICS_OK;
}

void rl_task_abandon(rl_task *task) {
    task->done = true;
    if (task->world) {
        rl_timers *timers = &task->world->timers;
        stop_listening(task);
        rl_timers_disown(timers, &task->timer);
        rl_timers_move(timers, &task->timer, 0, !timers->firing);
    }
}

relics_status rl_task_wake(rl_task *task) {
    rl_timers *timers = &task->world->timers;
    /* Counting the next wait from the time that was due keeps what this tick has overshot. */
    task->base = task->is_timed ? task->timer.due : timers->now;
    task->catch_ups = (task->catch_ups ? task->catch_ups : MAX_RESUMES) - 1;
    task->since = 0;
    rl_timers_move(timers, &task->timer, INFINITY, false);
    return run(task, NULL);
}

rl_task *rl_next_listener(rl_tasks *tasks, const relics_type *type, uint64_t order) {
    if (!rl_has_listeners(tasks, type)) {
        return NULL;
    }
    admit_listeners(tasks, type, order);
    rl_task *task = tasks->rings.items[type->id].ready;
    return task && task->since < order ? task : NULL;
}

relics_status rl_task_offer(rl_task *task, const relics_notice *event, uint64_t order) {
    relics_world *world = task->world;
    stop_listening(task);
    task->since = order;
    if (rl_task_is_done(task)) {
        rl_task_abandon(task);
        return RELICS_OK;
    }
    if (task->muted || task->running) {
        start_listening(task, event->type, false);
        return RELICS_OK;
    }
    task->base = world->timers.now;
    world->tasks.listeners++; /* So those that it emits itself are queued too. */
    relics_status status = run(task, event);
    world->tasks.listeners--;
    return status;
}

void rl_tasks_release_all(rl_timers *timers) {
    /* With every entry held back, removing one moves only the last. */
    timers->admitted = 0;
    for (uint32_t i = timers->queue.count; i--;) {
        rl_timer *timer = timers->queue.items[i];
        if (!timer->event) {
            rl_timers_remove(timers, timer);
            release((rl_task *)timer);
        }
    }
    rl_timers_admit_all(timers);
}
