/* Systems, their order, and the clocks of a tick. */
#ifndef RL_SCHEDULE_SCHEDULE_H
#define RL_SCHEDULE_SCHEDULE_H

#include "relics/schedule.h"
#include "src/base/heap.h"
#include "src/base/registry.h"

typedef RL_VEC(relics_string *) rl_names;

static inline bool rl_names_have(const rl_names *names, const relics_string *name) {
    for (uint32_t i = 0; i < names->count; i++) {
        if (names->items[i] == name) {
            return true;
        }
    }
    return false;
}

/* What a system with `every` or `interval` has waited. It is saved, under the system's name. */
typedef struct rl_system_clock {
    uint32_t ticks;
    double elapsed; /* since its last run */
    double accrued; /* towards its interval */
} rl_system_clock;

typedef struct rl_named_clock {
    relics_string *name;
    rl_system_clock clock;
    uint64_t seen; /* of its query; zero if that has no `changed` term, or has had no loop */
} rl_named_clock;

typedef RL_VEC(rl_named_clock) rl_named_clocks;

/* One system runs before another. Each end has a chain of the rules in which it is that end. */
typedef struct rl_rule {
    relics_system *ends[2];
    struct rl_rule *next[2];
} rl_rule;

/* What ordering works out about a system. */
typedef struct rl_order_node {
    rl_rule *rules[2];
    relics_system *left, *right; /* in the heap of those that are ready */
    uint32_t position, rank, waits;
} rl_order_node;

struct relics_system {
    relics_world *world;
    relics_system_desc desc; /* without its names; it retains a query, but only a `changed` one */
    relics_string *name, *phase, *group;
    rl_names after, before;
    rl_system_clock clock;
    relics_system_stats stats;
    uint64_t pass; /* the last run of a phase in which it had its turn */
    bool running, removed;
    RL_VEC(rl_rule) rules; /* room for one for each name in `after` and `before` */
    rl_order_node node;
};

typedef RL_VEC(relics_system *) rl_systems;

typedef struct rl_phase {
    relics_string *name;
    bool built_in, fixed, has_systems;
    const relics_string *before, *after; /* as it was added; only their addresses are used */
    uint64_t tick;                       /* the last, by `ticks`, that ran it */
} rl_phase;

typedef struct rl_post_tick_callback {
    relics_status (*call)(void *context, relics_world *world);
    void *context;
    relics_release_fn release;
} rl_post_tick_callback;

typedef RL_VEC(rl_post_tick_callback) rl_post_tick_callbacks;

typedef struct rl_schedule {
    RL_VEC(rl_phase) phases;
    rl_systems registered;
    rl_systems order; /* by phase, then by the rules */
    rl_map ordering;  /* name to system, for the phase that is being ordered */
    rl_names paused;
    rl_named_clocks unclaimed;        /* loaded for systems that are not registered yet */
    rl_post_tick_callbacks post_tick; /* for after the tick */
    uint64_t version;                 /* rises when the phases or the order change */
    uint64_t pass, ticks;
    uint64_t epoch;
    double tick_seconds;
    double fixed_step;
    double backlog; /* time that is not yet a whole fixed step */

    int quit_code;
    bool quitting, ticking;
} rl_schedule;

relics_status rl_schedule_init(relics_world *world);
void rl_schedule_free(relics_world *world);
void rl_system_free(relics_system *system);

/* Gives a system the unclaimed clock of its name, if there is one. */
void rl_system_claim_clock(relics_system *system);
void rl_named_clocks_free(relics_world *world, rl_named_clocks *clocks);

/* The count of phases if there is none of that name. */
uint32_t rl_phase_index(const rl_schedule *schedule, const relics_string *name);

/* Finds a phase, or fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_phase_named(const relics_world *world, const char *name, uint32_t *index);

/* Sets aside what one more system needs to be registered and ordered. */
bool rl_systems_make_room(relics_world *world);

/* Puts the registered systems in order; or fails, naming a cycle, and leaves the order unusable. */
relics_status rl_systems_order(relics_world *world);

/* Registers a system at `at`, in another's place or after the last, where there is room for it.
 * If that makes a cycle, it fails and the systems are as they were. */
relics_status rl_system_insert(relics_system *system, uint32_t at);

/* Takes a system out of the schedule but keeps it whole, with its clock, so that a failed reload
 * can put it back. The caller then owns it, and must retain its world. False if it is running. */
bool rl_system_detach(relics_system *system);

/* Registers a detached system again, last. It is freed instead if the world has closed, its name is
 * taken or its phase is gone. After a failure the caller still owns it. */
relics_status rl_system_reattach(relics_system *system);

/* Frees a detached system. The system that has its name now, if any, takes over its clock. */
void rl_system_discard(relics_system *system);

/* Removes every system whose `run` is this function. */
void rl_systems_remove_all(relics_world *world,
                           relics_status (*run)(void *context, relics_world *world, double dt));

/* Releases, without calling them, the waiting post-tick callbacks whose `call` is this function. */
void rl_post_tick_cancel(relics_world *world, relics_status (*call)(void *, relics_world *));

/* How many ticks have begun. Unlike the epoch, a load does not change it. */
uint64_t rl_tick_count(const relics_world *world);

#endif
