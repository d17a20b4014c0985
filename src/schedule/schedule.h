/* The schedule: a world's phases, its systems and their order, and the state of a tick.
 *
 * Systems may change the schedule while it runs. Names are interned, so they compare by address. A
 * "system clock" is a system's own timer, and has nothing to do with the world's clock. */
#ifndef RL_SCHEDULE_SCHEDULE_H
#define RL_SCHEDULE_SCHEDULE_H

#include "relics/schedule.h"
#include "src/base/heap.h"
#include "src/base/registry.h"
#include "src/query/changed.h"

/* A list of interned names, which holds a reference to each. */
typedef RL_VEC(relics_string *) rl_names;

/* Whether the list contains an interned name. */
static inline bool rl_names_have(const rl_names *names, const relics_string *name) {
    for (uint32_t i = 0; i < names->count; i++) {
        if (names->items[i] == name) {
            return true;
        }
    }
    return false;
}

/* How long a system with `every` or `interval` has waited. Saves keep it by the system's name. */
typedef struct rl_system_clock {
    uint32_t ticks; /* For `every`, how many passes it has skipped since its last run. */
    double elapsed; /* The seconds since its last run, which become the `dt` of its next. */
    double accrued; /* For `interval`, the seconds towards its next run. */
} rl_system_clock;

/* What a save keeps of one system. */
typedef struct rl_named_clock {
    relics_string *name;   /* The system's name. */
    rl_system_clock clock; /* The system's clock. */
    rl_seen seen; /* What its `changed` query has seen. A save borrows this; others own it. */
    const relics_query *query; /* In a save, that query; NULL if the system is not registered. */
} rl_named_clock;

typedef RL_VEC(rl_named_clock) rl_named_clocks;

/* The two lists of names in a system's rules. */
typedef enum rl_side { RL_AFTER, RL_BEFORE } rl_side;

/* One name in a system's `after` or `before`. While order.c sorts, it is an edge of the ordering
 * graph: one system must run before another. */
typedef struct rl_rule {
    relics_system *owner;          /* The system that has it. */
    struct rl_rule *older, *newer; /* Its neighbours among the rules with its name and side. */
    relics_system *ends[2];  /* The system that runs first, then the one that runs after it. */
    struct rl_rule *next[2]; /* For each end, the next rule that has that system at that end. */
} rl_rule;

/* A system's part in one way of the search for a loop. See register.c. */
typedef struct rl_reached {
    uint64_t by;         /* The last search that reached it. */
    relics_system *next; /* The system below it on that search's stack. */
} rl_reached;

/* A system's node in the ordering graph. It is scratch space, valid only while order.c sorts. */
typedef struct rl_order_node {
    rl_rule *rules[2];           /* The lists of rules to its successors and from predecessors. */
    relics_system *left, *right; /* Its children in the heap of systems that are ready. */
    uint32_t position;           /* Its position in its phase, by order of registration. */
    uint32_t rank;               /* Early, ordinary or late, as the name "*" asks. */
    uint32_t in_degree;          /* How many of its predecessors are not in the order yet. */
} rl_order_node;

/* A system. The schedule owns it, unless it is detached. */
struct relics_system {
    relics_world *world; /* The world that it runs in. */
    /* A copy of its descriptor, without the names. `query` is retained if it has a `changed` term,
     * and is NULL otherwise. */
    relics_system_desc desc;
    relics_string *name, *phase, *group; /* Its own name, and those of its phase and group. */
    rl_names after, before;              /* The systems that it runs after and before, or "*". */
    rl_system_clock clock;               /* Its progress towards `every` or `interval`. */
    relics_system_stats stats;           /* How often it has run, and for how long. */
    relics_string *failure;              /* The error of its last run, or NULL. */
    uint64_t pass;                       /* The last pass that reached it, whether or not it ran. */
    bool running;                   /* Whether run_system() is using it, so it cannot be freed. */
    bool removed;                   /* Whether it has been removed, replaced or detached. */
    RL_VEC(rl_rule) rules;          /* Storage for one rule per name in `after`, `before`. */
    rl_order_node node;             /* Its node in the ordering graph. */
    rl_reached reached[2];          /* Its marks in the search for a loop, by rl_side. */
    relics_system *previous, *next; /* Its neighbours in the order of registration. */
    uint32_t place; /* Its index in the schedule's `order`, if the last sort had it. */
};

typedef RL_VEC(relics_system *) rl_systems;

/* A doubly linked list of systems. */
typedef struct rl_system_list {
    relics_system *first, *last; /* Its ends; NULL if it is empty. */
    uint32_t count;              /* Its length. */
} rl_system_list;

/* A named division of a tick, in which systems run. */
typedef struct rl_phase {
    relics_string *name; /* Its name, to which it holds a reference. */
    bool built_in;       /* Whether it is one of the five that cannot be moved or removed. */
    bool fixed;          /* Whether it runs once per fixed step, rather than once per tick. */
    bool has_systems;    /* Whether it had any system when the systems were last ordered. */
    /* The phases that it was added before and after, or NULL. They are not retained, so only their
     * addresses may be used. */
    const relics_string *before, *after;
    uint64_t tick; /* The schedule's `ticks` in the last tick that reached this phase. */
} rl_phase;

/* A function that relics_world_after_tick() has queued, to be called once. */
typedef struct rl_post_tick_callback {
    relics_status (*call)(void *context, relics_world *world); /* The function. */
    void *context;                                             /* Its first argument. */
    relics_release_fn release; /* Releases `context`, whether or not `call` ran; may be NULL. */
} rl_post_tick_callback;

typedef RL_VEC(rl_post_tick_callback) rl_post_tick_callbacks;

/* Tells a tool of the error that has ended a tick. */
typedef void (*rl_failed_tick_fn)(void *context, const char *message);

/* The most that a world's `max_fixed_steps` can be. */
enum { RL_FIXED_STEPS_LIMIT = 100000 };

/* A world's schedule. Whatever reads `order` or `has_systems` calls rl_systems_order() first. */
typedef struct rl_schedule {
    RL_VEC(rl_phase) phases;   /* The phases, in running order. */
    rl_system_list registered; /* The systems, in order of registration. */
    /* The systems as last sorted: by phase, then by the rules. Those that have left since are NULL.
     */
    rl_systems order;
    rl_map named;          /* Maps a name to the registered system that has it. */
    rl_map mentions[2];    /* By rl_side, maps a name to the newest of their rules that has it. */
    uint64_t searches;     /* How many searches for a loop there have been. */
    rl_names paused;       /* The groups that are paused. */
    rl_names only, except; /* The groups that ticks have named so, and no system was in. */
    rl_named_clocks unclaimed; /* Clocks from a load, for systems that are not registered yet. */
    rl_post_tick_callbacks post_tick; /* The callbacks that wait for the end of a tick. */
    uint64_t version;         /* Rises when a running pass or tick must find its place again. */
    uint64_t pass;            /* How many passes have begun. A pass runs one phase once. */
    uint64_t ticks;           /* How many ticks have begun. A load does not change it. */
    uint64_t epoch;           /* The public count of ticks, which a load restores. */
    double tick_seconds;      /* How long the systems of the last tick took. */
    double fixed_step;        /* The `dt` of the fixed phase, in seconds. */
    double backlog;           /* The seconds that do not yet make a whole fixed step. */
    double dropped_seconds;   /* The time of all the fixed steps that were past the cap. */
    unsigned max_fixed_steps; /* The most fixed steps in one tick. */
    int quit_code;            /* The code that relics_world_quit() was given. */
    bool is_ordered;          /* Whether `order` is up to date. */
    bool quitting;            /* Whether relics_world_quit() has been called. */
    bool ticking;             /* Whether a tick or a single phase is running. */
    rl_failed_tick_fn on_failed_tick; /* Follows a failed tick in place of `post_tick`, or NULL. */
    void *failed_tick_context;        /* Its first argument. */
} rl_schedule;

/* Phases (phases.c). */

/* Adds the built-in phases to a new world. */
relics_status rl_schedule_init(relics_world *world);

/* The index of the phase with an interned name, or the count of phases if there is none. */
uint32_t rl_phase_index(const rl_schedule *schedule, const relics_string *name);

/* Finds a phase, or fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_phase_named(const relics_world *world, const char *name, uint32_t *index);

/* The registered systems (register.c). */

/* The registered system with an interned name, or NULL. */
static inline relics_system *rl_system_named(const rl_schedule *schedule,
                                             const relics_string *name) {
    return rl_map_get_pointer(&schedule->named, (uintptr_t)name);
}

/* Reserves what a system needs to be registered and ordered; false if out of memory. */
bool rl_system_reserve(const relics_system *system);

/* Registers a system in the place of `old`, which has its name, or last if that is NULL. It needs
 * rl_system_reserve(). If it makes a cycle, it fails and changes nothing. */
relics_status rl_system_register(relics_system *system, relics_system *old);

/* Takes a system out of the schedule, and leaves it to the caller. */
void rl_system_unregister(relics_system *system);

/* Makes a system count as the first that was registered. */
void rl_system_move_first(relics_system *system);

/* Ordering (order.c). */

/* Sorts the registered systems into `order`, without allocating. If the rules have a cycle, it
 * fails with RELICS_ERR_CYCLE and leaves `order` empty. */
relics_status rl_systems_sort(relics_world *world);

/* Brings `order` up to date. The registered systems have no cycle, so it cannot fail. */
void rl_systems_order(relics_world *world);

/* Systems (systems.c). */

/* Frees the systems, phases and waiting post-tick callbacks of a world that is closing. */
void rl_schedule_free(relics_world *world);

/* Frees a system that is neither registered nor running, and releases its context. */
void rl_system_free(relics_system *system);

/* Gives a system the unclaimed clock of its name, if there is one. */
void rl_system_claim_clock(relics_system *system);

/* Frees what a list of clocks holds, and leaves the list empty. */
void rl_named_clocks_free(relics_world *world, rl_named_clocks *clocks);

/* Takes a system out of the schedule without freeing it or its clock, so that a failed reload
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

/* Names that match nothing (unmatched.c). */

/* The ways to name a system or a group that need not exist. */
typedef enum rl_naming {
    RL_NAMED_AFTER,
    RL_NAMED_BEFORE,
    RL_NAMED_PAUSE,
    RL_NAMED_ONLY,
    RL_NAMED_EXCEPT,
    RL_NAMINGS
} rl_naming;

/* A search for unmatched names, and the last that it found. It starts zeroed. Its strings are not
 * retained, but the schedule may change between two steps. */
typedef struct rl_unmatched {
    rl_naming naming;           /* How the name was given. */
    uint32_t system_index, at;  /* The system and the index in its list at which to go on. */
    relics_string *name;        /* The name that matches nothing. */
    relics_string *system;      /* For `after` and `before`, the system with the rule; else NULL. */
    relics_string *other_phase; /* The phase of the named system, if there is one; else NULL. */
} rl_unmatched;

/* Finds the next name that matches nothing, or returns false. */
bool rl_next_unmatched(const relics_world *world, rl_unmatched *search);

/* Remembers the first few groups that ticks choose or leave out, and that have no system. */
void rl_note_tick_groups(relics_world *world, const relics_tick_desc *desc);

/* Ticks (tick.c). */

/* Releases, without calling them, the waiting post-tick callbacks whose `call` is this function. */
void rl_post_tick_cancel(relics_world *world, relics_status (*call)(void *, relics_world *));

/* Sets the function that follows a failed tick; NULL for none. Returns the last one's context. */
void *rl_on_failed_tick(relics_world *world, rl_failed_tick_fn call, void *context);

/* How many ticks have begun. Unlike the epoch, a load does not change it. */
uint64_t rl_tick_count(const relics_world *world);

#endif
