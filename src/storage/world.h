/* A world: its store, its stage, and all that is registered with it. */
#ifndef RL_WORLD_H
#define RL_WORLD_H

#include "relics.h"
#include "schedule/observers.h"
#include "schedule/schedule.h"
#include "storage/stage.h"

typedef struct rl_prefab_value {
    rl_box *box;
    relics_entity target;
    bool *given; /* by field: whether the prefab or its base gave it; NULL if there are no fields */
    uint32_t owner; /* on a shelf, the id of the prefab that it was set aside from */
} rl_prefab_value;

typedef RL_VEC(rl_prefab_value) rl_prefab_values;

/* A prefab's name keeps its id for the world's life, whether or not it is defined. */
typedef struct rl_prefab {
    relics_string *name;
    uint32_t id; /* its index plus one */
    bool defined;
    bool shelf;    /* it is undefined, and holds the values that a reload has set aside */
    bool standing; /* it was defined before the world's first save or load */
    rl_prefab_values values;
} rl_prefab;

/* One component or edge of an entity that is about to be spawned. */
typedef struct rl_ingredient {
    const relics_type *type;
    relics_entity target;
    const rl_prefab_value *base; /* NULL for the defaults */
    uint32_t first;              /* the first value that overrides it, or their count */
} rl_ingredient;

/* One value for one entity, with the box that it needs made ahead, so that a change cannot fail
 * half-way. */
typedef struct rl_step {
    relics_entity entity;
    const relics_type *type;
    const relics_value *value; /* NULL for a component that another needs */
    rl_box *box;
    bool adds;
} rl_step;

/* How the bindings hear from the core. */
typedef struct rl_binding {
    void *context;
    /* An entity with RL_SLOT_HANDLE is gone. It never calls back and never fails. */
    void (*died)(void *context, uint32_t slot);
    /* Called at the start of each call while `loose_loops` is not zero, to close the scopes of
     * loops whose coroutines have stopped. */
    relics_status (*review)(void *context);
    void (*closed)(void *context);
    /* These stand in for the public calls. Without `out`, only the hash is wanted. */
    relics_status (*snapshot)(void *context, relics_snapshot *out, uint64_t *hash);
    relics_status (*restore)(void *context, const void *bytes, size_t size,
                             const relics_restore_desc *desc);
    unsigned loose_loops;
} rl_binding;

struct relics_world {
    rl_store store;
    rl_stage stage;
    rl_binding binding;
    bool closed;
    bool has_history;     /* it has been saved or loaded */
    uint64_t clock;       /* rises with every store and change, except those of kernels */
    uint64_t structure;   /* rises whenever rows or committed edges have changed */
    uint64_t activations; /* of tables, in any store that the world has had */
    uint64_t table_moves; /* rises whenever a table joins or leaves the active list */
    rl_heap heap;
    relics_registry *registry;
    size_t refs;
    relics_world *previous, *next; /* in the registry */
    rl_any_pool anys;
    RL_VEC(rl_prefab) prefabs;
    rl_u32s prefab_order; /* ids of those that are defined */
    rl_map prefab_ids;    /* by interned name */
    RL_VEC(rl_ingredient) recipe;
    RL_VEC(rl_step) steps;
    rl_map plans; /* hash to query plan */
    RL_VEC(relics_tracker *) trackers;
    rl_observers observers;
    rl_schedule schedule;
    uint64_t random[4]; /* xoshiro256** */
    size_t max_entities;
    unsigned threads;
    relics_jobs_fn jobs;
    void *jobs_context;
    void *kernels; /* the executor's scratch space and threads */
    void (*free_kernels)(relics_world *world);
};

relics_status rl_world_attend(relics_world *world);

/* The first step of a public call. It can run observers, so fetch pointers after it. */
static inline relics_status rl_world_ready(relics_world *world) {
    return RL_UNLIKELY(world->closed || world->binding.loose_loops) ? rl_world_attend(world)
                                                                    : RELICS_OK;
}

/* The first step of a call that is busy inside a system, observer or loop. `what` names it. It
 * leaves nothing staged. */
relics_status rl_world_idle(relics_world *world, const char *what);

/* Frees all that the world holds, busy or not. The world stays until its last reference goes. */
void rl_world_close(relics_world *world);

/* Exchanges an idle world's store for another, which gets the old one, and makes queries, trackers
 * and observers of queries start afresh. Handles are the caller's matter. */
void rl_world_exchange_store(relics_world *world, rl_store *store);

/* The last step of a change: commits it unless a scope is open. */
static inline relics_status rl_settle(relics_world *world) {
    return world->stage.waiting && !world->stage.depth ? rl_commit(world) : RELICS_OK;
}

/* A pinned scope stages changes and forbids commits, so tables stay where they are. */
static inline void rl_pin(relics_world *world) {
    world->stage.depth++;
    world->stage.pins++;
}

/* Closes a pinned scope without committing. */
static inline void rl_unpin(relics_world *world) {
    world->stage.depth--;
    world->stage.pins--;
}

/* Settles after work that ended in `status`, which outranks a failure of the commit. */
relics_status rl_settle_after(relics_world *world, relics_status status);

/* Unpins, then does the same. */
relics_status rl_unpin_after(relics_world *world, relics_status status);

void rl_random_seed(relics_world *world, uint64_t value);
double rl_random_float(relics_world *world);                               /* in [0, 1) */
int64_t rl_random_between(relics_world *world, int64_t low, int64_t high); /* both included */

/* The id of a prefab's name, which need not be defined. */
relics_status rl_prefab_id(relics_world *world, const char *name, uint32_t *out);

/* Finds a defined prefab, or fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_prefab_named(const relics_world *world, const char *name, const rl_prefab **out);

/* The prefab id of an entity that exists; zero for none. */
uint32_t rl_prefab_of(const relics_world *world, const rl_slot *slot);

/* Defines a prefab, taking over `values`. It cannot fail: rl_prefab_id() made the room. */
void rl_prefab_install(relics_world *world, uint32_t id, rl_prefab_values values);

void rl_prefab_values_free(relics_world *world, rl_prefab_values *values);
void rl_prefabs_free(relics_world *world);

#endif
