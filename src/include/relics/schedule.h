/* Systems, phases and ticks. The built-in phases are "preUpdate", "fixedUpdate", "update",
 * "postUpdate" and "render". */
#ifndef RELICS_SCHEDULE_H
#define RELICS_SCHEDULE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELICS_MAX_FIXED_STEPS 8 /* in one tick; a longer backlog is dropped */

typedef struct relics_system relics_system;

typedef struct relics_names {
    const char *const *items;
    size_t count;
} relics_names;

typedef struct relics_system_desc {
    const char *name;
    const char *phase;  /* default "update" */
    const char *group;  /* default "default" */
    relics_names after; /* systems of the phase, registered or not, or "*" for all others */
    relics_names before;
    uint32_t every;  /* run on every n-th tick, with the time since the last run */
    double interval; /* or every so many seconds */
    bool disabled;
    relics_query *query; /* the one it loops over: saves keep what its `changed` terms have seen */
    relics_status (*when)(void *context, relics_world *world, bool *runs);
    relics_status (*run)(void *context, relics_world *world, double dt);
    void *context;
    relics_release_fn release;
} relics_system_desc;

typedef struct relics_system_stats {
    uint64_t runs;
    double seconds; /* of the last run, with its commit */
    double total_seconds;
} relics_system_stats;

/* Registers a system, in the place of any other of that name. Of the systems whose rules are met,
 * the earliest registered runs first. `out` may be NULL; the system is valid until it is removed
 * or replaced or the world is destroyed. */
RELICS_API relics_status relics_system_add(relics_world *world, const relics_system_desc *desc,
                                           relics_system **out);
RELICS_API void relics_system_remove(relics_system *system);

/* The system of that name, or NULL. */
RELICS_API relics_system *relics_system_find(const relics_world *world, const char *name);

/* The systems in running order; NULL past the last. */
RELICS_API relics_system *relics_system_at(const relics_world *world, size_t index);

RELICS_API const char *relics_system_name(const relics_system *system);
RELICS_API const char *relics_system_phase(const relics_system *system);
RELICS_API const char *relics_system_group(const relics_system *system);
RELICS_API relics_system_stats relics_system_get_stats(const relics_system *system);
RELICS_API void relics_system_enable(relics_system *system, bool enabled);
RELICS_API bool relics_system_enabled(const relics_system *system);

/* Adds a phase just before one, or just after one, or last if both are NULL. Adding a phase of
 * one's own again moves it. */
RELICS_API relics_status relics_phase_add(relics_world *world, const char *name, const char *before,
                                          const char *after);

/* Removes a phase of one's own. It is RELICS_ERR_CONFLICT while the phase has systems. */
RELICS_API relics_status relics_phase_remove(relics_world *world, const char *name);

/* The names of the phases in running order; NULL past the last. */
RELICS_API const char *relics_phase_at(const relics_world *world, size_t index);

RELICS_API relics_status relics_group_pause(relics_world *world, const char *group, bool paused);
RELICS_API bool relics_group_paused(const relics_world *world, const char *group);

typedef struct relics_tick_desc {
    const relics_names *only; /* the groups that may run; NULL for all */
    relics_names except;
} relics_tick_desc;

/* Adds one to the epoch and runs the phases. `desc` may be NULL. A failure ends the tick, with the
 * world consistent, unless there is an error handler. */
RELICS_API relics_status relics_world_tick(relics_world *world, double dt,
                                           const relics_tick_desc *desc);
RELICS_API relics_status relics_world_run_phase(relics_world *world, const char *phase, double dt);
RELICS_API uint64_t relics_world_epoch(const relics_world *world);

/* The fraction of a fixed step that is left over. */
RELICS_API double relics_world_alpha(const relics_world *world);

/* Runs `call` once the current tick, or else the next, has ended. */
RELICS_API relics_status relics_world_after_tick(relics_world *world,
                                                 relics_status (*call)(void *, relics_world *),
                                                 void *context, relics_release_fn release);

/* Receives the failure of the named system or observer. If it returns RELICS_OK the tick goes on,
 * and a failed system is disabled. */
typedef relics_status (*relics_error_fn)(void *context, relics_status status, const char *message,
                                         const char *name);

/* Sets the error handler, or clears it with NULL. */
RELICS_API void relics_world_on_error(relics_world *world, relics_error_fn handler, void *context);

/* Asks the host to stop after this tick; the host asks with relics_world_quitting(). `code` may
 * be NULL there. */
RELICS_API void relics_world_quit(relics_world *world, int code);
RELICS_API bool relics_world_quitting(const relics_world *world, int *code);

#ifdef __cplusplus
}
#endif

#endif
