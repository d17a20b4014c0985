/* A world: its store, its stage, and all that is registered with it. */
#ifndef RL_WORLD_WORLD_H
#define RL_WORLD_WORLD_H

#include "relics.h"
#include "src/schedule/schedule.h"
#include "src/storage/store.h"

/* Staged changes and their commit. Every structural change takes this path, except the few in
 * direct.c, which apply when staging could not be told from its absence.
 *
 * A commit runs in rounds. Each finds who dies (cascades too), applies every entity's net change
 * with one row move, tells the observers, and then frees the dead. What the observers stage is the
 * next round. */

/* One component to add or remove, or one edge whose flags say what to do with it. */
typedef struct rl_change {
    const relics_type *type;
    rl_box *box;    /* the value to add; NULL for a type with no fields */
    uint64_t order; /* the clock when it was asked for */
    uint32_t edge;
    uint32_t next; /* of the same entity and list */
    bool adds;
} rl_change;

/* The staged changes of one entity. */
typedef struct rl_staged_entity {
    uint32_t slot;       /* zero once the entity is gone */
    uint32_t prefab;     /* of a staged spawn */
    uint32_t components; /* heads of two lists of changes, newest first */
    uint32_t edges;
    uint64_t first_order, last_order;
    rl_table *destination; /* during a commit, with a row reserved if it is another table */
    bool failed;           /* there was no memory to commit it */
} rl_staged_entity;

typedef struct rl_despawn {
    uint32_t slot;
    uint64_t order;
} rl_despawn;

typedef struct rl_cascade_frame {
    uint32_t slot, adjacency, edge;
} rl_cascade_frame;

/* Pending records and changes are named by their index plus one. */
typedef struct rl_stage {
    RL_VEC(rl_staged_entity) entities;
    RL_VEC(rl_change) changes;
    RL_VEC(rl_despawn) pending_deletes;
    RL_VEC(rl_despawn) dying; /* children before parents */
    RL_VEC(rl_cascade_frame) cascade;
    RL_VEC(rl_signature_entry) signature; /* scratch space for a signature */
    uint64_t round;
    unsigned depth;  /* open scopes of any kind: while there is one, changes are staged */
    unsigned locks;  /* those of them that forbid a commit: loops, observers and other callbacks */
    unsigned defers; /* those of them that relics_defer_begin() opened */
    bool waiting;    /* there are changes or notices to commit */
} rl_stage;

/* Observers, and the queue of notices that waits for them. */

struct relics_observer {
    relics_world *world;
    relics_observer_desc desc; /* without its names */
    relics_string *name;
    uint32_t prefab;
    uint64_t round; /* in which it was registered: it hears only of later ones */
    bool removed;
    bool muted; /* its script is being replaced */
    relics_observer *next_removed;
    relics_tracker *tracker; /* for a query: who may have started or stopped matching */
    RL_VEC(bool) members;    /* by slot */
};

/* The observers of one subject, in the order of their registration. */
typedef struct rl_observer_list {
    RL_VEC(relics_observer *) list;
    unsigned kinds; /* that any of them wants */
} rl_observer_list;

typedef struct rl_queued_event {
    uint64_t order;    /* the clock when its cause was asked for */
    uint32_t sequence; /* breaks ties */
    relics_notice_kind kind;
    const relics_type *type;
    relics_entity entity, target;
    rl_box *box;               /* an event, or a removed value */
    relics_observer *observer; /* the only one to tell, for a query */
    uint32_t prefab;
    uint32_t values; /* where in `bytes` a changed field's two values are */
    int field;
    relics_any attachment; /* what the bindings keep with an event */
    bool despawning;
    bool doubtful; /* a change made after a staged removal, which counts if that is taken back */
} rl_queued_event;

typedef struct rl_event_queue {
    RL_VEC(rl_queued_event) events;
    RL_VEC(uint64_t) bytes; /* counted in words, to keep values aligned */
} rl_event_queue;

typedef struct rl_observers {
    RL_VEC(rl_observer_list) of_types; /* by type id */
    rl_observer_list of_entities;      /* spawns and despawns */
    rl_observer_list of_restores;
    rl_observer_list of_queries;
    rl_event_queue queue;
    rl_event_queue delivering;
    const rl_queued_event *current;
    relics_observer *removed; /* to be freed once no notice can name them */
    relics_string *last_name; /* of the last observer that staged something */
    uint64_t round;
    uint64_t calls[8]; /* by the number of their kind's bit */
    size_t count;
    bool in_delivery;
} rl_observers;

static inline bool rl_observed(const rl_observers *observers, const relics_type *type,
                               unsigned kinds) {
    return type->id < observers->of_types.count &&
           (observers->of_types.items[type->id].kinds & kinds);
}

typedef struct rl_prefab_value {
    rl_box *box;
    relics_entity target;
    bool *given; /* by field: whether the prefab or its base gave it; NULL if there are no fields */
} rl_prefab_value;

typedef RL_VEC(rl_prefab_value) rl_prefab_values;

/* A prefab's name keeps its id for the world's life, whether or not it is defined. */
typedef struct rl_prefab {
    relics_string *name;
    uint32_t id; /* its index plus one */
    bool defined;
    bool predates_saves; /* it was defined before the world's first save or load */
    uint64_t
        checkpoint; /* In a backup, the number of the checkpoint that made it; otherwise zero. */
    rl_prefab_values values;
} rl_prefab;

/* One component or edge of an entity that is about to be spawned. */
typedef struct rl_spawn_entry {
    const relics_type *type;
    relics_entity target;
    const rl_prefab_value *base; /* NULL for the defaults */
    uint32_t first;              /* the first value that overrides it, or their count */
} rl_spawn_entry;

/* One value for one entity, with the box that it needs made ahead, so that a change cannot fail
 * half-way. */
typedef struct rl_set_step {
    relics_entity entity;
    const relics_type *type;
    const relics_value *value; /* NULL for a component that another needs */
    rl_box *box;
    bool adds;
} rl_set_step;

/* How the bindings hear from the core. */
typedef struct rl_binding {
    void *context;
    /* An entity with RL_RECORD_HAS_HANDLE is gone. It never calls back and never fails. */
    void (*died)(void *context, uint32_t slot);
    /* Called at the start of each call while `loose_loops` is not zero, to close the scopes of
     * loops whose coroutines have stopped. */
    relics_status (*suspend_loops)(void *context);
    void (*closed)(void *context);
    /* These stand in for the public calls. Without `out`, only the hash is wanted. */
    relics_status (*snapshot)(void *context, relics_snapshot *out, uint64_t *hash);
    relics_status (*restore)(void *context, const void *bytes, size_t size,
                             const relics_restore_desc *desc);
    unsigned coroutine_loops;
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
    rl_u32s prefab_order;             /* ids of those that are defined */
    rl_map prefab_ids;                /* by interned name */
    RL_VEC(rl_prefab) prefab_backups; /* Nameless, undefined copies that checkpoints have made. */
    uint64_t checkpoint_count; /* How many checkpoints have been taken, which numbers them. */
    RL_VEC(rl_spawn_entry) spawn_list;
    RL_VEC(rl_set_step) set_steps;
    rl_map plans; /* hash to query plan */
    RL_VEC(relics_tracker *) trackers;
    rl_observers observers;
    rl_schedule schedule;
    relics_error_fn on_error;
    void *error_context;
    uint64_t random[4]; /* xoshiro256** */
    size_t max_entities;
    unsigned threads;
    relics_jobs_fn jobs;
    void *jobs_context;
    void *kernels; /* the executor's scratch space and threads */
    void (*free_kernels)(relics_world *world);
};

relics_status rl_world_ready_slow(relics_world *world);

/* The first step of a public call. It can run observers, so fetch pointers after it. */
static inline relics_status rl_world_ready(relics_world *world) {
    return RL_UNLIKELY(world->closed || world->binding.coroutine_loops) ? rl_world_ready_slow(world)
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

/* Runs rounds until nothing is left, and returns the first failure. */
relics_status rl_commit(relics_world *world);

/* Opens a scope: structural changes are staged until the last scope ends and someone flushes. */
static inline void rl_scope_begin(relics_world *world) {
    world->stage.depth++;
}

/* Closes a scope without committing. */
static inline void rl_scope_end(relics_world *world) {
    world->stage.depth--;
}

/* How many scopes are open, locked ones included. */
static inline unsigned rl_scope_depth(const relics_world *world) {
    return world->stage.depth;
}

/* Whether a tick or a single phase is running. */
static inline bool rl_is_ticking(const relics_world *world) {
    return world->schedule.ticking;
}

/* Whether a tick is running or a scope is open, so that the world cannot be saved or closed. */
static inline bool rl_is_busy(const relics_world *world) {
    return rl_scope_depth(world) || rl_is_ticking(world);
}

/* Whether any entity has a staged change or despawn. */
static inline bool rl_has_staged_entities(const relics_world *world) {
    return world->stage.entities.count || world->stage.pending_deletes.count;
}

/* Whether some row of a table may have a staged change. */
static inline bool rl_table_has_staged(const relics_world *world, const rl_table *table) {
    return world->stage.waiting && table->staged_round == world->stage.round;
}

/* The world's clock. While it stays the same, nothing in the world has changed. */
static inline uint64_t rl_clock(const relics_world *world) {
    return world->clock;
}

/* The last step of a change: commits it unless a scope is open. */
static inline relics_status rl_flush(relics_world *world) {
    return world->stage.waiting && !world->stage.depth ? rl_commit(world) : RELICS_OK;
}

/* A pinned scope stages changes and forbids commits, so tables stay where they are. */
static inline void rl_lock(relics_world *world) {
    rl_scope_begin(world);
    world->stage.locks++;
}

/* Closes a pinned scope without committing. */
static inline void rl_unlock(relics_world *world) {
    rl_scope_end(world);
    world->stage.locks--;
}

/* Settles after work that ended in `status`, which outranks a failure of the commit. */
relics_status rl_flush_after(relics_world *world, relics_status status);

/* Unpins, then does the same. */
relics_status rl_unlock_and_flush(relics_world *world, relics_status status);

void rl_random_seed(relics_world *world, uint64_t value);
double rl_random_float(relics_world *world);                               /* in [0, 1) */
int64_t rl_random_between(relics_world *world, int64_t low, int64_t high); /* both included */

/* The `index`-th of all that hold prefab values: the prefabs by id, then their backups. NULL past
 * the last. */
static inline rl_prefab *rl_prefab_or_backup(const relics_world *world, uint32_t index) {
    if (index < world->prefabs.count) {
        return &world->prefabs.items[index];
    }
    index -= world->prefabs.count;
    return index < world->prefab_backups.count ? &world->prefab_backups.items[index] : NULL;
}

/* The id of a prefab's name, which need not be defined. */
relics_status rl_prefab_id(relics_world *world, const char *name, uint32_t *out);

/* Finds a defined prefab, or fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_prefab_named(const relics_world *world, const char *name, const rl_prefab **out);

/* The prefab id of an entity that exists; zero for none. */
uint32_t rl_prefab_of(const relics_world *world, const rl_entity_record *record);

/* Defines a prefab, taking over `values`. It cannot fail: rl_prefab_id() made the room. */
void rl_prefab_install(relics_world *world, uint32_t id, rl_prefab_values values);

void rl_prefab_values_free(relics_world *world, rl_prefab_values *values);
void rl_prefabs_free(relics_world *world);

/* Finding and writing one entity's components and edges, through its staged changes. */

typedef enum rl_visibility {
    RL_SEE_CURRENT,        /* what `get` and `has` see: staged changes, and nothing of the doomed */
    RL_SEE_PENDING_DELETE, /* what `read` and a held view see: the doomed too */
    RL_SEE_PENDING_REMOVE  /* what a cursor sees: even what is staged for removal */
} rl_visibility;

/* Whether `get` and `has` still answer for an entity: it is alive, or dying. */
static inline bool rl_record_is_readable(const rl_entity_record *record) {
    return (record->state & (RL_RECORD_PENDING_DELETE | RL_RECORD_DYING)) !=
           RL_RECORD_PENDING_DELETE;
}

/* Whether an edge shows when asked of the entity in `slot`, one of its ends. */
static inline bool rl_edge_shows(const rl_edge *edge, const rl_entity_record *record) {
    return record->state & RL_RECORD_DYING ? !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_ADDED))
                                           : rl_edge_visible(edge);
}

bool rl_locate_slow(const relics_world *world, relics_entity entity, const relics_type *type,
                    relics_entity target, rl_visibility visibility, rl_component_ref *out);

/* Whether an entity's table alone says if it has the type. */
static inline bool rl_table_tells(const rl_entity_record *record, const relics_type *type) {
    return !record->staged && !(record->state & RL_RECORD_PENDING_DELETE) &&
           type->role == RELICS_COMPONENT;
}

/* Finds a component, or the edge to `target`, or with a zero `target` the first edge. */
static inline bool rl_locate(const relics_world *world, relics_entity entity,
                             const relics_type *type, relics_entity target,
                             rl_visibility visibility, rl_component_ref *out) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record) {
        return false;
    }
    if (!rl_table_tells(record, type)) {
        return rl_locate_slow(world, entity, type, target, visibility, out);
    }
    const rl_table *table = rl_table_of(&world->store, record);
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    if (entry) {
        *out = rl_ref_in_table(table, entry, record->row);
    }
    return entry != NULL;
}

/* The place of a linked edge's payload; false if it has already left its source's table. */
bool rl_edge_ref(const rl_store *store, const rl_edge *edge, rl_component_ref *out);

/* Fails with RELICS_ERR_DEAD_ENTITY. */
relics_status rl_dead(const relics_world *world, relics_entity entity);

/* Says why rl_locate() found nothing: a dead entity, or a missing component. */
relics_status rl_missing(const relics_world *world, relics_entity entity, const relics_type *type);

/* Makes room for the notices that overwriting `count` places of this type can raise. */
relics_status rl_write_reserve(relics_world *world, const relics_type *type, size_t count);

/* Stores `count` lanes of one field, from its `first` element on, and tells whoever watches. It
 * needs rl_write_reserve() before, and rl_flush() after. */
void rl_write_cells(relics_world *world, const rl_component_ref *ref, const rl_field *field,
                    uint32_t first, uint32_t count, const void *from);

/* Stores one number or bool into a type that has no watchers, which needs no stamp or event. */
static inline void rl_write_unwatched(relics_world *world, void *cell, const void *from,
                                      uint32_t size) {
    rl_cell_copy(cell, from, size);
    world->clock++;
}

/* Stores one element of a field into `count` adjacent rows from `first` on. The values are `stride`
 * bytes apart, so zero repeats one. `whole` is the rows' table if they are all of it, or else NULL.
 * It needs rl_write_reserve() before, and rl_flush() after. */
void rl_write_rows(relics_world *world, const rl_component_ref *first, const rl_table *whole,
                   const rl_field *field, uint32_t element, uint32_t count,
                   const unsigned char *values, size_t stride);

/* Reports that a kernel is about to store into rows, which it does without moving the clock. */
static inline void rl_touch_world(relics_world *world) {
    world->clock++;
}

/* Reports that any row of a table may have had a store into `type`, as after a kernel. */
void rl_touch_table(relics_world *world, const rl_table *table, const relics_type *type);

/* Reports a store into one place by code that wrote its lanes itself. */
void rl_touch_ref(relics_world *world, const rl_component_ref *ref);

/* The change stamps of a monitored part, given its first lane. A changed row gets the clock. */
static inline uint64_t *rl_stamps(const rl_column *columns, const relics_type *type) {
    return (uint64_t *)(void *)columns[type->schema.column_count].data;
}

/* Makes room in the tables for all that is staged, or else takes all of it back. A call outside
 * any scope uses it to be all or nothing. */
relics_status rl_stage_reserve_rows(relics_world *world);

/* A muted observer stays registered, in its place, but hears nothing. */
void rl_observer_mute(relics_observer *observer, bool muted);

/* As relics_emit(), with a reference that the notice holds for the bindings. */
relics_status rl_emit(relics_world *world, const relics_value *event, relics_any attachment);

/* Sets or patches `values` on each of the entities, all or none. */
relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch);

/* Removes from each of the entities, all or none, the types and targets that `values` name. */
relics_status rl_remove_many(relics_world *world, const relics_entity *entities,
                             size_t entity_count, const relics_value *values, size_t count);

/* Makes room to stage `count` despawns, so that they cannot fail; false if there is no memory. */
bool rl_despawn_reserve(relics_world *world, size_t count);

relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count);

/* Whether no scope is open and nothing is staged, so that the next commit is one call's own. */
static inline bool rl_is_flushed(const relics_world *world) {
    return !world->stage.depth && !world->stage.waiting;
}

/* Whether a change may skip the stage: nothing is open or waiting, and no observer of entities or
 * queries could tell. The caller checks the observers of the types involved. */
static inline bool rl_may_skip_stage(const relics_world *world) {
    return rl_is_flushed(world) && !world->observers.of_entities.kinds &&
           !world->observers.of_queries.list.count;
}

#endif
