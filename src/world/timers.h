/* A world's time, and all that waits for it: timers, which emit an event, and tasks, which run the
 * bindings' coroutines. Both are in one queue, so they share one order and one kind of owner. */
#ifndef RL_WORLD_TIMERS_H
#define RL_WORLD_TIMERS_H

#include "relics/observe.h"
#include "relics/timer.h"
#include "src/base/heap.h"
#include "src/storage/store.h"

/* Times closer than this many seconds are equal, so that ten ticks of 0.1 make a second. */
#define RL_TIME_TOLERANCE 1e-9

/* The most seconds by which the sum of a world's ticks is taken to have drifted. */
#define RL_MAX_TIME_DRIFT 1e-4

/* The highest id of a timer. JSON can hold every integer up to it. */
#define RL_MAX_TIMER_ID (UINT64_C(1) << 53)

/* One entry of the queue: a timer, or the first member of a task. */
typedef struct rl_timer {
    double due;                       /* The time that it waits for, or infinity for none. */
    uint64_t order;                   /* The rank of the call that set `due`, which breaks ties. */
    relics_timer id;                  /* Zero for a task. */
    rl_box *event;                    /* The owned value to emit; NULL for a task. */
    relics_entity owner;              /* The entity that it ends with, or zero. */
    struct rl_timer *previous, *next; /* Its neighbours among the entries of that owner. */
    uint32_t position;                /* Its index in the queue. */
} rl_timer;

/* The time and the queue. A load builds a second set and exchanges it for the first. */
typedef struct rl_timers {
    double now; /* The sum of all ticks' `dt`. */
    /* A binary heap of the `admitted` entries, earliest first, and then those that are held back
     * until the next tick. */
    RL_VEC(rl_timer *) queue;
    uint32_t admitted;
    bool firing;            /* Whether a tick is firing timers, so that new ones are held back. */
    rl_map by_id;           /* Maps an id to its timer. */
    rl_map by_owner;        /* Maps a slot to the first of the entries that its entity owns. */
    uint64_t calls;         /* The last `order` that was given out. */
    relics_timer last_id;   /* The last id that was given out. */
    relics_timer loaded_id; /* What `last_id` was after the last load. */
} rl_timers;

typedef struct rl_task rl_task;

/* What the bindings do for a task. */
typedef struct rl_task_hooks {
    /* Runs the task until it waits again, or sets `done` if it ends. `event` is NULL unless that is
     * what it waits for. If `done` is set already, it only cleans up. */
    relics_status (*resume)(rl_task *task, const relics_notice *event);
    /* Reports that the world has let go of the task. It must not run a script. */
    void (*release)(rl_task *task);
} rl_task_hooks;

/* A task. The bindings own its memory. It is in the queue from its start until it is released. */
struct rl_task {
    rl_timer timer;             /* Its entry in the queue. */
    relics_world *world;        /* NULL once it is released. */
    const rl_task_hooks *hooks; /* What runs it. */
    relics_string *name;        /* Its name in error messages. */
    uint64_t born;              /* The `order` that it began with. */
    double base;                /* The time from which its next wait counts. */
    const relics_type *awaited; /* The type of event that it waits for, or NULL. */
    rl_task *previous, *next;   /* Its neighbours in its ring of that type's listeners. */
    uint64_t since;             /* It hears only events that were emitted after this clock. */
    uint32_t catch_ups;         /* How many more times it may resume in this tick. */
    bool is_late;               /* Its ring is `late`, and not `ready`. */
    bool is_timed;              /* It waits for a time of its own, and not just for a tick. */
    bool running;               /* Its `resume` is in progress. */
    bool muted;                 /* It hears no events, while its script is being replaced. */
    bool done;                  /* It has ended or been cancelled. */
};

/* The tasks that wait for one type of event, in two rings. Each is in the order of `since`, so a
 * delivery never has to pass over a task that began to wait after its event was emitted. */
typedef struct rl_listeners {
    rl_task *ready; /* Those that will hear the next event to be delivered. */
    rl_task *late;  /* Those that may have begun to wait after it was emitted. */
} rl_listeners;

/* A world's tasks. */
typedef struct rl_tasks {
    RL_VEC(rl_listeners) rings; /* By type id. */
    size_t count;               /* How many tasks have not been released. */
    size_t listeners;           /* How many of them wait for an event, or are hearing one. */
} rl_tasks;

/* timer_queue.c: the order of the entries, and their owners. */

/* Makes room for one more entry; false if there is no memory. */
bool rl_timers_reserve(rl_heap *heap, rl_timers *timers, const rl_timer *timer);

/* Adds an entry, for which there is room. Unless `admitted`, it is held back. */
void rl_timers_add(rl_timers *timers, rl_timer *timer, bool admitted);

/* Takes an entry out, which leaves room to add it again. */
void rl_timers_remove(rl_timers *timers, rl_timer *timer);

/* Gives an entry a new time, and the last place among those with that time. */
void rl_timers_move(rl_timers *timers, rl_timer *timer, double due, bool admitted);

/* Makes an entry independent of its owner, if it has one. */
void rl_timers_disown(rl_timers *timers, rl_timer *timer);

/* Admits the entries that were held back. */
void rl_timers_admit_all(rl_timers *timers);

/* Whether `a` fires before `b`. */
static inline bool rl_timer_is_earlier(const rl_timer *a, const rl_timer *b) {
    return a->due < b->due || (a->due == b->due && a->order < b->order);
}

/* Whether the time has reached `due`. Each tick rounds the sum by up to 2^-53 of it, so the drift
 * grows with the square of the time. The factor allows for 900 ticks a second. */
static inline bool rl_time_has_come(const rl_timers *timers, double due) {
    double drift = 1e-13 * timers->now * timers->now;
    return due - timers->now <=
           RL_TIME_TOLERANCE + (drift < RL_MAX_TIME_DRIFT ? drift : RL_MAX_TIME_DRIFT);
}

/* Whether the time of the earliest admitted entry has come. */
static inline bool rl_timer_is_due(const rl_timers *timers) {
    return timers->admitted && rl_time_has_come(timers, timers->queue.items[0]->due);
}

/* timers.c */

/* Fails unless a delay is finite and not negative, and `owner` is zero or alive. */
relics_status rl_check_wait(const relics_world *world, double seconds, relics_entity owner);

/* Returns `time + seconds`, or the greatest finite number if that overflows. */
double rl_time_after(double time, double seconds);

/* Adds a timer like `fields` to a set, and takes over its event; false if there is no memory, and
 * the event is then released. */
bool rl_timer_create(relics_world *world, rl_timers *timers, rl_timer fields);

/* Frees a timer that is in no queue. */
void rl_timer_free(relics_world *world, rl_timer *timer);

/* As relics_timer_cancel(), while the journal is on and has room for one entry. */
bool rl_timer_cancel_undoably(relics_world *world, relics_timer id);

/* Fires the timers and resumes the tasks that are due. A failure leaves the rest for later. */
relics_status rl_timers_fire(relics_world *world);

/* Cancels what the entity in a slot owns, as that entity is freed. */
void rl_timers_owner_died(relics_world *world, uint32_t slot);

/* The counters of a world's timers at some moment. */
typedef struct rl_timers_mark {
    uint64_t calls;
    relics_timer last_id;
} rl_timers_mark;

/* Takes back the timers that were set, and cancels the tasks that were started, since `mark`. No
 * tick may be running. */
void rl_timers_undo(relics_world *world, rl_timers_mark mark);

/* Frees a set's timers and memory, and releases its tasks without running them. */
void rl_timers_free(relics_world *world, rl_timers *timers);

/* tasks.c */

/* Adds a zeroed task to a world, and runs it until it first waits. The task is released even if it
 * could not be added. */
relics_status rl_task_start(relics_world *world, rl_task *task, const rl_task_hooks *hooks,
                            const char *name, relics_entity owner);

/* Makes a running task wait so many seconds or, for zero, until the next tick. */
void rl_task_wait(rl_task *task, double seconds);

/* Makes a running task wait for an event of a type; false if there is no memory. */
bool rl_task_wait_for(rl_task *task, const relics_type *type);

/* Whether a task will never go on. */
bool rl_task_is_done(const rl_task *task);

/* Ends a task, and has it clean up now or, if it is running, when it next waits. */
relics_status rl_task_cancel(rl_task *task);

/* Ends a task where no script may run. It cleans up at the start of the next tick. */
void rl_task_abandon(rl_task *task);

/* Resumes a task whose time has come. */
relics_status rl_task_wake(rl_task *task);

/* Returns the next task that has yet to be offered the event of a type that was emitted at the
 * clock `order`, or NULL. Events must be asked about in the order of their clocks. */
rl_task *rl_next_listener(rl_tasks *tasks, const relics_type *type, uint64_t order);

/* Offers that event to that task. */
relics_status rl_task_offer(rl_task *task, const relics_notice *event, uint64_t order);

/* Whether any task waits for an event of a type. */
static inline bool rl_has_listeners(const rl_tasks *tasks, const relics_type *type) {
    return type->id < tasks->rings.count &&
           (tasks->rings.items[type->id].ready || tasks->rings.items[type->id].late);
}

/* Releases every task in a set of timers, without running it. */
void rl_tasks_release_all(rl_timers *timers);

#endif
