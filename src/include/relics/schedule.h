/* Systems, the phases that order them, and the ticks that run them. The built-in phases are
 * "preUpdate", "fixedUpdate", "update", "postUpdate" and "render". */
#ifndef RELICS_SCHEDULE_H
#define RELICS_SCHEDULE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most times that "fixedUpdate" runs in one tick, unless the world has a `max_fixed_steps`. A
 * longer backlog is dropped. */
#define RELICS_MAX_FIXED_STEPS 8

/* A registered system. Its world owns it. */
typedef struct relics_system relics_system;

/* A list of names. */
typedef struct relics_names {
    const char *const *items; /* The names. */
    size_t count;             /* The number of names. */
} relics_names;

/* The options of relics_system_add(). Only `name` and `run` are required. */
typedef struct relics_system_desc {
    const char *name;  /* Identifies the system in its world. It cannot be "*". */
    const char *phase; /* The phase that it runs in. Default: "update". */
    const char *group; /* The group that it is paused or selected with. Default: "default". */
    /* Systems of the phase that it runs after, registered or not; "*" means all others. */
    relics_names after;
    relics_names before; /* Systems of the phase that it runs before, named as in `after`. */
    uint32_t every;  /* If set, run on every n-th tick, with the time since the last run as `dt`. */
    double interval; /* As `every`, but in seconds. At most one of the two is set. */
    bool disabled;   /* The system does not run until relics_system_enable() enables it. */
    /* The query that it loops over, if any, so that saves keep what the query's RELICS_CHANGED
     * terms have seen. */
    relics_query *query;
    /* If set, it is called first, and clears `*runs` to skip the system. A skipped tick does not
     * count towards `every` or `interval`. */
    relics_status (*when)(void *context, relics_world *world, bool *runs);
    /* Does the system's work for `dt` seconds. Its structural changes are committed when it
     * returns. */
    relics_status (*run)(void *context, relics_world *world, double dt);
    void *context;             /* Passed to `when`, `run` and `release`. */
    relics_release_fn release; /* Called when the system is freed. It may be NULL. */
} relics_system_desc;

/* How often a system has run, and how long it took. */
typedef struct relics_system_stats {
    uint64_t runs;        /* The number of runs so far. */
    double seconds;       /* The duration of the last run, with its commit. */
    double total_seconds; /* The duration of all runs together. */
} relics_system_stats;

/* Registers a system, replacing any other of that name. Of the systems whose `after` and `before`
 * rules are met, the earliest registered runs first; rules that contradict each other are
 * RELICS_ERR_CYCLE. `out` may be NULL. The system is valid until it is removed or replaced, or the
 * world is destroyed. If the call fails, `desc->release` is not called. */
RELICS_API relics_status relics_system_add(relics_world *world, const relics_system_desc *desc,
                                           relics_system **out);

/* Unregisters and frees a system. A system may remove itself while it runs. NULL is allowed. */
RELICS_API void relics_system_remove(relics_system *system);

/* Returns the system of that name, or NULL. */
RELICS_API relics_system *relics_system_find(const relics_world *world, const char *name);

/* Returns the `index`-th system in running order, or NULL past the last. */
RELICS_API relics_system *relics_system_at(const relics_world *world, size_t index);

/* Returns a system's name, which lives as long as the system. */
RELICS_API const char *relics_system_name(const relics_system *system);

/* Returns the name of the phase that a system runs in. */
RELICS_API const char *relics_system_phase(const relics_system *system);

/* Returns the name of a system's group. */
RELICS_API const char *relics_system_group(const relics_system *system);

/* Returns a system's run count and timings. */
RELICS_API relics_system_stats relics_system_get_stats(const relics_system *system);

/* Enables or disables a system. A disabled system keeps its place in the order, but is skipped. */
RELICS_API void relics_system_enable(relics_system *system, bool enabled);

/* Returns whether a system is enabled, whether or not its group is paused. */
RELICS_API bool relics_system_enabled(const relics_system *system);

/* Adds a phase just before the phase `before`, or just after the phase `after`, or last if both are
 * NULL. Adding an existing phase again moves it, unless it is built in, which is
 * RELICS_ERR_CONFLICT. */
RELICS_API relics_status relics_phase_add(relics_world *world, const char *name, const char *before,
                                          const char *after);

/* Removes a phase. It is RELICS_ERR_CONFLICT if the phase is built in or still has systems. */
RELICS_API relics_status relics_phase_remove(relics_world *world, const char *name);

/* Returns the name of the `index`-th phase in running order, or NULL past the last. */
RELICS_API const char *relics_phase_at(const relics_world *world, size_t index);

/* Pauses or resumes a group, which need not have systems yet. A paused group's systems are
 * skipped. */
RELICS_API relics_status relics_group_pause(relics_world *world, const char *group, bool paused);

/* Returns whether a group is paused. */
RELICS_API bool relics_group_paused(const relics_world *world, const char *group);

/* The groups of systems that one tick runs. */
typedef struct relics_tick_desc {
    const relics_names *only; /* The groups that may run; NULL for all. */
    relics_names except;      /* The groups that do not run. */
} relics_tick_desc;

/* Adds one to the epoch and `dt` to the time, fires the timers that are due, and runs the phases.
 * `dt` must be finite and not negative. `desc` may be NULL. A failure ends the tick, with the world
 * consistent, unless there is an error handler. It is RELICS_ERR_BUSY inside a system, observer or
 * loop. */
RELICS_API relics_status relics_world_tick(relics_world *world, double dt,
                                           const relics_tick_desc *desc);

/* As relics_world_tick(), but runs only the named phase, once, and leaves the epoch, the time and
 * the fixed-step backlog alone. */
RELICS_API relics_status relics_world_run_phase(relics_world *world, const char *phase, double dt);

/* Returns the epoch: the number of ticks begun so far. It is saved and restored with the world. */
RELICS_API uint64_t relics_world_epoch(const relics_world *world);

/* Returns the time that "fixedUpdate" has yet to consume, as a fraction of the fixed step. It is
 * for interpolating between two steps. */
RELICS_API double relics_world_alpha(const relics_world *world);

/* Queues `call(context, world)` to run once, when the current tick, or else the next, has ended.
 * A tick that fails leaves the call queued. `release` may be NULL; otherwise it is called after
 * `call`, or when the world is destroyed if that comes first. */
RELICS_API relics_status relics_world_after_tick(relics_world *world,
                                                 relics_status (*call)(void *, relics_world *),
                                                 void *context, relics_release_fn release);

/* Receives the failure of the system or observer called `name`. If it returns RELICS_OK the tick
 * goes on, and a failed system is disabled. For a callback of relics_world_after_tick(), `name` is
 * "afterTick". */
typedef relics_status (*relics_error_fn)(void *context, relics_status status, const char *message,
                                         const char *name);

/* Sets the world's error handler, or clears it if `handler` is NULL. */
RELICS_API void relics_world_on_error(relics_world *world, relics_error_fn handler, void *context);

/* Records a request that the host stop after this tick, with an exit code. The world itself keeps
 * working. */
RELICS_API void relics_world_quit(relics_world *world, int code);

/* Returns whether relics_world_quit() has been called, and stores its exit code into `*code` unless
 * `code` is NULL. */
RELICS_API bool relics_world_quitting(const relics_world *world, int *code);

#ifdef __cplusplus
}
#endif

#endif
