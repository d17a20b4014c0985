/* What a world holds, and the functions on it that every higher layer may call.
 *
 * A store into a field takes effect at once. A structural change (a spawn, a despawn, or adding or
 * removing a component or edge) is recorded on the stage, a command buffer, and is applied by a
 * commit. Each call ends with a flush, which commits unless a scope is open. A lock is a scope that
 * also forbids explicit commits, so rows never move under a loop or an observer. Calls on one
 * entity see its staged changes; the tables hold only what is committed.
 *
 * The steps of a structural change are declared in change.h, which is for the core alone. */
#ifndef RL_WORLD_WORLD_H
#define RL_WORLD_WORLD_H

#include "relics.h"
#include "src/schedule/schedule.h"
#include "src/storage/cells.h"
#include "src/storage/store.h"
#include "src/world/timers.h"

/* The stage. Its entities and changes are referred to by index plus one, so zero means none. */

/* One staged addition or removal of a component, or one edge whose flags say what to do with it. */
typedef struct rl_change {
    const relics_type *type; /* The component or relationship. */
    rl_box *box;             /* The owned value to add; NULL unless the type needs a box. */
    uint64_t order;          /* The clock when the change was staged. */
    uint32_t edge;           /* The edge's index in the graph, or zero for a component. */
    uint32_t next;           /* The next older change in the same list of the same entity. */
    bool adds;               /* Whether a component is added rather than removed. */
} rl_change;

/* The staged changes of one entity. Its entity record points here through `staged`. */
typedef struct rl_staged_entity {
    uint32_t slot;         /* The entity's slot, or zero once the entity has been freed. */
    uint32_t prefab;       /* The prefab id of a staged spawn, or zero. */
    uint32_t components;   /* The newest change to a component; there is one at most per type. */
    uint32_t edges;        /* The newest change to an outgoing edge. */
    uint64_t first_order;  /* The clock at the first change, which orders a spawn event. */
    uint64_t last_order;   /* The clock at the last change, which orders the events of queries. */
    rl_table *destination; /* In a commit, the table it ends in, with a row reserved if it moves. */
    bool follows;          /* In a commit, whether it makes the same move as the one before it. */
    bool failed;           /* Whether there was no memory to commit these changes. */
    bool spawned;          /* Whether the first change is the entity's spawn. */
    bool joined; /* Whether it is in one tree with the entity before it, and so fails with it. */
} rl_staged_entity;

/* One entity that is pending delete or dying. */
typedef struct rl_despawn {
    uint32_t slot;  /* The entity's slot. */
    uint64_t order; /* The clock when its despawn, or the root of its cascade, was staged. */
} rl_despawn;

/* The command buffer of structural changes, and the scopes that keep it from being committed. */
typedef struct rl_stage {
    RL_VEC(rl_staged_entity) entities;       /* In the order of each entity's first change. */
    RL_VEC(rl_change) changes;               /* The nodes of those entities' lists. */
    RL_VEC(rl_despawn) pending_deletes;      /* The staged despawns, in order. */
    RL_VEC(rl_despawn) dying;                /* This round's despawns, children before parents. */
    RL_VEC(struct rl_cascade_frame) cascade; /* The stack of the search that fills `dying`. */
    RL_VEC(rl_signature_entry) signature;    /* Scratch space for building a signature. */
    uint64_t round;    /* The number of the round that will apply what is staged now, from 1. */
    size_t trimmed_at; /* The size of the heap after the last rl_stage_trim(). */
    unsigned depth;    /* How many scopes of any kind are open. */
    unsigned locks;    /* How many of those are locks: loops, observers and other callbacks. */
    unsigned defers;   /* How many of those relics_defer_begin() opened. */
    bool waiting;      /* Whether there are staged changes or queued events to commit. */
} rl_stage;

/* The undo log of a scalar kernel's row. See journal.h. */
typedef struct rl_journal {
    RL_VEC(struct rl_undo) entries; /* Oldest first. */
    bool on;                        /* Whether changes are being recorded. */
    bool has_refs;                  /* Whether an entry may own a reference. */
} rl_journal;

/* Observers, and the events that are queued for them. */

/* Why an observer is in a list; see matches.c. The first four are a type's lists. With no type,
 * RL_SUBJECT and RL_ANCHORED are those of the observer's prefab or else of all entities, and
 * RL_NAMING is the list of all observers of queries. */
typedef enum rl_listing {
    RL_SUBJECT,   /* It observes the type itself or, with no type, spawns and despawns. */
    RL_NAMING,    /* Its query has a term with the type, other than an optional one. */
    RL_ANCHORED,  /* The type is its anchor. */
    RL_FOLLOWING, /* The type is a relationship in its query, or is reached through one. */
    RL_RESTORES   /* It observes loads. */
} rl_listing;

/* An observer's place in one list. */
typedef struct rl_observer_link {
    relics_observer *observer;                /* The link's owner. */
    struct rl_observer_link *previous, *next; /* Its neighbours in the list, or NULL. */
    const relics_type *type;                  /* The type that has the list, or NULL. */
    rl_listing listing;                       /* Which list it is. */
} rl_observer_link;

/* A registered observer. Its world owns it. */
struct relics_observer {
    relics_world *world;            /* The world that it observes. */
    relics_observer_desc desc;      /* A copy of its descriptor, with `name` and `prefab` NULL. */
    relics_string *name;            /* Its name in error messages, or NULL. */
    uint32_t prefab;                /* The id of the only prefab that it observes, or zero. */
    uint64_t number;                /* Its rank in the order of registration. */
    uint64_t registered_in;         /* It skips this delivery: the last begun before it existed. */
    bool removed;                   /* Whether it has been removed and only waits to be freed. */
    bool muted;                     /* Whether it is skipped while its script is being replaced. */
    relics_observer *next_removed;  /* The next observer in the list rl_observers.removed. */
    RL_VEC(rl_observer_link) links; /* Its places in lists. They never move once it is in them. */
    RL_VEC(bool) members;           /* For a query, whether each slot matched when last tested. */
    uint64_t searched;              /* For a query, the last search that has dealt with it. */
    relics_observer *next_woken;    /* The next observer that the same search has woken. */
};

/* How many bits relics_notice_kind has room for. */
enum { RL_NOTICE_KINDS = 8 };

/* A doubly linked list of observers, in the order of their registration. */
typedef struct rl_observer_list {
    unsigned kinds;                    /* The union of the kinds of event that they want. */
    uint32_t count;                    /* Its length. */
    rl_observer_link *first, *last;    /* Its ends; NULL if it is empty. */
    uint32_t wanting[RL_NOTICE_KINDS]; /* How many of them want each bit of `kinds`. */
} rl_observer_list;

/* The observers that one type or prefab concerns. */
typedef struct rl_type_observers {
    rl_observer_list lists[RL_FOLLOWING + 1]; /* By rl_listing. */
    uint64_t searched;                        /* The last search that has woken its followers. */
} rl_type_observers;

/* Something that happened, waiting for a commit to deliver it to observers as a relics_notice. It
 * owns its box, its attachment and the references in its changed values. */
typedef struct rl_queued_event {
    uint64_t order;            /* The clock at the call that caused it: the key of delivery. */
    uint32_t sequence;         /* Its position when queued, which breaks ties of `order`. */
    relics_notice_kind kind;   /* What happened. */
    const relics_type *type;   /* Its component, relationship or event type, or NULL. */
    relics_entity entity;      /* The entity, or the edge's source; zero if there is none. */
    relics_entity target;      /* The edge's target, or zero. */
    rl_box *box;               /* The value that was emitted or removed, or NULL. */
    relics_observer *observer; /* For a change in a query's matches, its only recipient. */
    uint32_t prefab;           /* For a spawn or despawn, the entity's prefab id. */
    uint32_t first_word;       /* For a change, where its two values are in the queue's `words`. */
    int field;                 /* For a change, the index of the field. */
    relics_any attachment;     /* A value that the bindings keep with an emitted event, or zero. */
    bool despawning;           /* Whether the entity is dying. */
    bool target_died; /* Whether this is a change to an entity field because its target is dying. */
    /* Whether this is a change to a component whose removal was already staged. It is delivered
     * only if that removal is cancelled. */
    bool after_removal;
} rl_queued_event;

/* A list of events, with the field values that its change events refer to. */
typedef struct rl_event_queue {
    RL_VEC(rl_queued_event) events; /* In the order of queueing, until a delivery sorts them. */
    RL_VEC(uint64_t) words;         /* Each change's old value, then its new one, both aligned. */
} rl_event_queue;

/* All of a world's observers, by subject, and their double-buffered queue. */
typedef struct rl_observers {
    RL_VEC(rl_type_observers) of_types; /* By type id; it may be shorter than the list of types. */
    RL_VEC(rl_type_observers) of_prefabs; /* The same, by prefab id. */
    rl_observer_list of_entities;         /* The observers of all spawns and despawns. */
    rl_observer_list of_restores;         /* The observers of loads. */
    rl_observer_list of_queries;          /* The observers of a query's matches. */
    rl_observer_list unanchored; /* Those of them that an entity with no types could match. */
    size_t relational;           /* How many of them have a query that depends on edges. */
    relics_tracker *touched; /* While there are any such, the entities that a round has touched. */
    uint64_t searches;       /* How many searches for changed matches have begun. */
    bool retests_all;        /* Whether the next round must test every slot against every query. */
    rl_event_queue queue;    /* The events for the next delivery. */
    rl_event_queue delivering;      /* The events of the delivery in progress. */
    const rl_queued_event *current; /* The event that is being delivered, or NULL. */
    struct rl_delivery *delivery;   /* The state of that delivery, or NULL. */
    relics_observer *removed;       /* Those that wait for rl_observers_sweep(). */
    /* The name of the last observer that changed the world, for the error about a runaway. */
    relics_string *last_name;
    uint64_t registrations; /* How many observers there have been. */
    uint64_t deliveries;    /* How many deliveries have begun. */
    /* The work of all costly events and registrations so far, beyond one for each event. */
    uint64_t extra_work;
    uint64_t calls[RL_NOTICE_KINDS]; /* How many calls observers have had, by the kind's bit. */
    size_t count;                    /* How many observers are registered and not removed. */
    bool in_delivery;                /* Whether a delivery is in progress. */
} rl_observers;

/* One entry in the list of the entities whose fields may name a target. */
typedef struct rl_referrer {
    uint32_t slot; /* The entity that has the field. */
    uint32_t next; /* One plus the index of the target's next entry, or zero. */
} rl_referrer;

/* What finds the watched entity fields that turn nil when an entity dies. See referrers.c. */
typedef struct rl_referrers {
    uint32_t watch_version;  /* The registry's, when `needed` was worked out. */
    bool needed;             /* Whether any type with entity fields has watchers. */
    bool in_edges;           /* Whether one of those types is a sparse relationship. */
    unsigned searches;       /* How many there have been since the index was last dropped. */
    relics_tracker *tracker; /* The changes that the index lacks; NULL if there is no index. */
    rl_u32s first;           /* By target's slot, one plus the index of its first entry, or zero. */
    RL_VEC(rl_referrer) entries; /* The entries of all the lists. */
    size_t max_entries;          /* With more entries than this, the index is dropped. */
    rl_u32s found;               /* The slots that the current search has found. */
    uint32_t deletes_tracked; /* How many of the stage's pending deletes trackers have heard of. */
} rl_referrers;

/* Prefabs. */

/* One component or edge of a prefab. */
typedef struct rl_prefab_value {
    rl_box *box;          /* The whole value, which also gives the type. It is never NULL. */
    relics_entity target; /* The edge's target, or zero for a component. */
    /* By field, whether the prefab or its base gave a value. NULL means that all fields are given,
     * as in a clone, or that there are none. */
    bool *given;
    uint32_t depth;  /* Zero, unless it starts a child of that depth. See prefab.h. */
    uint32_t prefab; /* If it starts a child, the id of the child's prefab, or zero. */
    /* In a variant, a bit for each field that it leaves to its base, and whether it leaves all of
     * the value or child. */
    uint32_t inherited_fields[RELICS_MAX_FIELDS / 32];
    bool inherited;
} rl_prefab_value;

typedef RL_VEC(rl_prefab_value) rl_prefab_values;

/* A named list of values. A name keeps its id for the world's life, defined or not. */
typedef struct rl_prefab {
    relics_string *name;     /* Its interned name; NULL in a backup. */
    uint32_t id;             /* Its index in the world's `prefabs`, plus one. */
    bool defined;            /* Whether entities can be spawned from it. */
    bool predates_saves;     /* Defined before the first save or load, so loads keep it. */
    uint64_t checkpoint;     /* In a backup, the number of the checkpoint that made it; else 0. */
    rl_prefab_values values; /* Its components and edges, those of its base included. */
    uint32_t base;           /* The id of the prefab that it follows in a reload, or zero. */
    bool is_tree;            /* Whether it has a child or a ref. */
    bool is_contained;       /* Whether it has ever been the prefab of a child. */
    uint64_t version;        /* The world's `prefab_edits` when it last changed. */
    struct rl_tree *tree;    /* Its expansion, which a spawn has cached; or NULL. */
} rl_prefab;

/* The world. */

/* A move between two tables that differ by one component. Only a migration passes an activation on
 * to another table, so until the next one this holds for as long as both keep theirs. */
typedef struct rl_known_move {
    uint64_t from, to;       /* The activations of the two tables; zero if there is no move. */
    uint32_t type_id;        /* The component that comes or goes. */
    uint32_t table;          /* The index of the second table. */
    uint32_t schema_version; /* The registry's, when the move was found. */
} rl_known_move;

/* The hooks through which the core calls the bindings. All are zero in a world without bindings. */
typedef struct rl_binding {
    void *context; /* The first argument of every hook. */
    /* Reports that up to RL_BATCH entities with RL_RECORD_HAS_HANDLE are being freed. It must not
     * call back into the world, and cannot fail. */
    void (*died)(void *context, const uint32_t *slots, uint32_t count);
    /* Releases the locks of loops whose coroutines have stopped, and flushes. rl_world_ready()
     * calls it while `coroutine_loops` is not zero. */
    relics_status (*suspend_loops)(void *context);
    /* Reports that the world is closing, before anything in it is freed. */
    void (*closed)(void *context);
    /* Replaces the core's own snapshot and hash. If `out` is NULL, only the hash is wanted. */
    relics_status (*snapshot)(void *context, const relics_snapshot_desc *desc, relics_snapshot *out,
                              uint64_t *hash);
    /* Replaces the core's own restore. */
    relics_status (*restore)(void *context, const void *bytes, size_t size,
                             const relics_restore_desc *desc);
    /* Gives back the bindings' memory, ahead of the core's. It can run scripts. */
    relics_status (*compact)(void *context);
    /* How many loops hold a lock from a coroutine, plus one while an abandoned loop's changes wait
     * for a flush. */
    unsigned coroutine_loops;
    /* An observer for which the bindings keep state from one call to the next, or NULL. They set
     * it during that observer's `notify`. */
    relics_observer *open_observer;
    /* Ends that state. A delivery clears `open_observer` and calls this before it makes any other
     * callback, and before it ends. It is never called from inside a `notify`. It must leave the
     * registry's error as it is. */
    void (*close_observer)(void *context);
} rl_binding;

/* A world is reference-counted. Closing it frees its contents, and the struct stays until the last
 * reference goes, so that whatever still points at it gets RELICS_ERR_CLOSED. */
struct relics_world {
    rl_store store;     /* The entity records, tables and edges. */
    rl_stage stage;     /* The changes that are not committed yet. */
    rl_journal journal; /* How to undo the latest changes, while a kernel needs that. */
    rl_binding binding; /* The hooks of the bindings. */
    bool closed;        /* Whether rl_world_close() has been called. */
    bool has_history;   /* Whether the world has been saved or loaded. */
    bool unwound; /* Whether an exception has left a callback, and so skipped the core's code. */
    unsigned host_calls; /* How many callbacks of the host are running. See RL_CALL_HOST(). */
    /* The change counter. It rises with every store and structural change, staged or not, but not
     * with the stores of a kernel. */
    uint64_t clock;
    uint64_t structure;        /* Rises whenever rows or committed edges have changed. */
    uint64_t activations;      /* How often a table has become non-empty, in this or past stores. */
    uint64_t table_moves;      /* Rises whenever a table joins or leaves the active list. */
    rl_heap heap;              /* Counts and limits all of the world's memory. */
    relics_registry *registry; /* The types and strings. The world holds a reference to it. */
    size_t refs;               /* How many references keep this struct allocated. */
    relics_world *previous, *next;     /* Links in the registry's list of open worlds. */
    rl_box_pool boxes;                 /* Freed boxes, kept for reuse. */
    rl_any_pool anys;                  /* The reference counts of the values in `any` fields. */
    RL_VEC(rl_prefab) prefabs;         /* Every prefab name that has been used, by id minus one. */
    rl_u32s prefab_order;              /* The ids of the defined prefabs, in order of definition. */
    rl_map prefab_ids;                 /* Maps an interned name to its prefab id. */
    RL_VEC(rl_prefab) prefab_backups;  /* Copies that a reload's checkpoints can restore. */
    uint64_t prefab_edits;             /* How many times a prefab has been defined or removed. */
    RL_VEC(relics_string *) ref_paths; /* The paths that relics_ref() has been given. */
    rl_map ref_numbers;                /* Maps each of those to one plus its index. */
    uint64_t checkpoint_count; /* How many checkpoints have been taken, which numbers them. */
    RL_VEC(struct rl_spawn_entry) spawn_list; /* Scratch space of a spawn or prefab definition. */
    rl_known_move moves[8]; /* Recent moves, by a hash of their component and first table. */
    uint32_t last_table;    /* The index of the table that rl_table_guess() last gave. */
    uint32_t last_prefab;   /* The id of the prefab that a spawn last named, or zero. */
    RL_VEC(struct rl_set_step) set_steps; /* Scratch space of a `set`. */
    rl_map plans;                         /* Maps the hash of a query's terms to its plan. */
    relics_query *queries;                /* The newest of its queries, which are a linked list. */
    RL_VEC(relics_tracker *) trackers;    /* Every tracker. Their creators own them. */
    rl_referrers referrers;               /* Which watched entity fields name which entities. */
    rl_observers observers;               /* The observers and their queued events. */
    rl_schedule schedule;                 /* The systems and phases. */
    rl_timers timers;                     /* The time, and the timers and tasks that wait. */
    rl_tasks tasks;                       /* The tasks that wait for events. */
    relics_error_fn on_error;             /* The handler of failed callbacks, or NULL. */
    void *error_context;                  /* The first argument of `on_error`. */
    uint64_t random[4];                   /* The state of the xoshiro256** generator. */
    size_t max_entities;                  /* The most entities that may exist at once. */
    unsigned threads;                     /* How many threads a kernel may use; at least 1. */
    relics_jobs_fn jobs; /* The host's job system, or NULL to use the world's own threads. */
    void *jobs_context;  /* The context of `jobs`. */
    void *kernels;       /* The kernel executor's scratch space and threads; NULL until needed. */
    void (*free_kernels)(relics_world *world); /* Frees `kernels`, which a higher layer made. */
};

/* State and lifetime (world.c). */

/* The slow path of rl_world_ready(), for a world that is closed or has loops in coroutines. */
relics_status rl_world_ready_slow(relics_world *world);

/* Whether rl_world_ready() has nothing to do. */
static inline bool rl_world_is_ready(const relics_world *world) {
    return !world->closed && !world->binding.coroutine_loops;
}

/* The first step of a public call. It fails if the world is closed, and suspends the loops of
 * stopped coroutines. That can commit and run observers, so fetch pointers after it. */
static inline relics_status rl_world_ready(relics_world *world) {
    return RL_LIKELY(rl_world_is_ready(world)) ? RELICS_OK : rl_world_ready_slow(world);
}

/* As rl_world_ready(), but fails with RELICS_ERR_BUSY ("cannot `what` inside...") if rl_is_busy().
 * It then flushes, so success leaves nothing staged. */
relics_status rl_world_require_idle(relics_world *world, const char *what);

/* Frees the world's contents, even if it is busy. Closing it again does nothing. */
void rl_world_close(relics_world *world);

/* Makes queries, trackers and observers of queries start afresh, after an idle world's store has
 * been replaced or rearranged. */
void rl_world_store_changed(relics_world *world);

/* Swaps an idle world's store with `*store`. The caller must bring the handles up to date. */
void rl_world_exchange_store(relics_world *world, rl_store *store);

/* The state of one RL_CALL_HOST(). */
typedef struct rl_host_call {
    relics_world *world; /* The world that is calling. */
    bool returned;       /* Whether the callback has returned in the normal way. */
} rl_host_call;

/* Ends an RL_CALL_HOST(), whether by a return or by an exception. */
static inline void rl_host_call_end(const rl_host_call *call) {
    call->world->host_calls--;
    if (!call->returned) {
        call->world->unwound = true;
    }
}

/* Runs a statement that calls the host while the world is busy. A C++ exception out of it leaves
 * the world busy for good. Where the compiler can, this notes that, so that the world can still be
 * destroyed. */
#ifdef RL_CLEANUP
#define RL_CALL_HOST(owner, ...)                                                                   \
    do {                                                                                           \
        rl_host_call rl_call RL_CLEANUP(rl_host_call_end) = {owner, false};                        \
        rl_call.world->host_calls++;                                                               \
        __VA_ARGS__;                                                                               \
        rl_call.returned = true;                                                                   \
    } while (0)
#else
#define RL_CALL_HOST(owner, ...) (__VA_ARGS__)
#endif

/* Whether a tick or a single phase is running. */
static inline bool rl_is_ticking(const relics_world *world) {
    return world->schedule.ticking;
}

/* The world's clock. While it stays the same, nothing in the world has changed. */
static inline uint64_t rl_clock(const relics_world *world) {
    return world->clock;
}

/* Scopes and commits (world.c, commit.c). */

/* Opens a scope. Structural changes stay staged until the last scope has ended and is flushed. */
static inline void rl_scope_begin(relics_world *world) {
    world->stage.depth++;
}

/* Closes a scope without committing. */
static inline void rl_scope_end(relics_world *world) {
    world->stage.depth--;
}

/* How many scopes are open, locks included. */
static inline unsigned rl_scope_depth(const relics_world *world) {
    return world->stage.depth;
}

/* Opens a lock: a scope in which relics_world_commit() fails, so rows stay where they are. */
static inline void rl_lock(relics_world *world) {
    rl_scope_begin(world);
    world->stage.locks++;
}

/* Closes a lock without committing. */
static inline void rl_unlock(relics_world *world) {
    rl_scope_end(world);
    world->stage.locks--;
}

/* Whether a tick is running or a scope is open, so that the world cannot be saved or closed. */
static inline bool rl_is_busy(const relics_world *world) {
    return rl_scope_depth(world) || rl_is_ticking(world);
}

/* Whether no scope is open and nothing is staged, so that a call will commit only its own work. */
static inline bool rl_is_flushed(const relics_world *world) {
    return !world->stage.depth && !world->stage.waiting;
}

/* Whether a spawn or despawn may skip the stage: the world is flushed, and no observer may want to
 * hear of every entity. The caller checks for observers of its prefab and types. */
static inline bool rl_may_skip_stage(const relics_world *world) {
    const rl_observers *all = &world->observers;
    return rl_is_flushed(world) &&
           !(all->count && (all->of_entities.kinds || all->unanchored.count || all->retests_all));
}

/* Whether any entity has a staged change or despawn. */
static inline bool rl_has_staged_entities(const relics_world *world) {
    return world->stage.entities.count || world->stage.pending_deletes.count;
}

/* Whether some row of a table may have a staged change or despawn. */
static inline bool rl_table_has_staged(const relics_world *world, const rl_table *table) {
    return world->stage.waiting && table->staged_round == world->stage.round;
}

/* Applies the stage and runs observers, in rounds until nothing is left, and returns the first
 * failure. No lock may be open. */
relics_status rl_commit(relics_world *world);

/* The last step of a change: commits unless a scope is open. */
static inline relics_status rl_flush(relics_world *world) {
    return world->stage.waiting && !world->stage.depth ? rl_commit(world) : RELICS_OK;
}

/* Flushes after work that ended in `status`. If that is a failure, it is returned with its message
 * in preference to any failure of the commit. */
relics_status rl_flush_after(relics_world *world, relics_status status);

/* Calls rl_unlock(), then rl_flush_after(). */
relics_status rl_unlock_and_flush(relics_world *world, relics_status status);

/* Makes room in the tables for all that is staged. If there is no memory, it discards the staged
 * changes and despawns the staged spawns. A call outside any scope uses it to be all or nothing. */
relics_status rl_stage_reserve_rows(relics_world *world);

/* Changing many entities at once (set.c, remove.c). Each _many function ends with a flush. */

/* As relics_set(), or relics_patch() if `patch`, on all of the entities or none. */
relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch);

/* Removes the types and targets that `values` name, from all of the entities or none. A
 * relationship with no target loses all of its edges. */
relics_status rl_remove_many(relics_world *world, const relics_entity *entities,
                             size_t entity_count, const relics_value *values, size_t count);

/* Despawns those of the entities that are alive. The caller has called rl_world_ready(). */
relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count);

/* Makes room to stage `count` despawns, so that staging cannot fail; false if out of memory. */
bool rl_despawn_reserve(relics_world *world, size_t count);

/* Finding one entity's components and edges, through its staged changes (access.c). */

/* What a look-up can see. Each level sees staged additions, and all that the one before it sees. */
typedef enum rl_visibility {
    RL_SEE_CURRENT,        /* For `has` and Lua's `get`: nothing of a pending delete. */
    RL_SEE_PENDING_DELETE, /* For `read`, views and relics_get(): pending deletes too. */
    RL_SEE_PENDING_REMOVE  /* For cursors: even components and edges whose removal is staged. */
} rl_visibility;

/* Whether RL_SEE_CURRENT sees an entity: it is alive, or dying. */
static inline bool rl_record_is_readable(const rl_entity_record *record) {
    return (record->state & (RL_RECORD_PENDING_DELETE | RL_RECORD_DYING)) !=
           RL_RECORD_PENDING_DELETE;
}

/* Whether an edge is visible from the end whose record is given. A dying entity still sees its
 * committed edges, so that its observers can read them. */
static inline bool rl_edge_visible_from(const rl_edge *edge, const rl_entity_record *record) {
    return record->state & RL_RECORD_DYING ? !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_ADDED))
                                           : rl_edge_visible(edge);
}

/* Whether the signature of an entity's table is enough to say if the entity has the type: the type
 * is a component, and nothing is staged for the entity. */
static inline bool rl_signature_suffices(const rl_entity_record *record, const relics_type *type) {
    return !record->staged && !(record->state & RL_RECORD_PENDING_DELETE) &&
           type->role == RELICS_COMPONENT;
}

/* The slow path of rl_locate(), for edges and for entities with staged changes. */
bool rl_locate_slow(const relics_world *world, relics_entity entity, const relics_type *type,
                    relics_entity target, rl_visibility visibility, rl_component_ref *out);

/* Finds a component, or the edge to `target`, or with a zero `target` the first edge. It returns
 * false if there is none, and sets no error. */
static inline bool rl_locate(const relics_world *world, relics_entity entity,
                             const relics_type *type, relics_entity target,
                             rl_visibility visibility, rl_component_ref *out) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record) {
        return false;
    }
    if (!rl_signature_suffices(record, type)) {
        return rl_locate_slow(world, entity, type, target, visibility, out);
    }
    const rl_table *table = rl_table_of(&world->store, record);
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    if (entry) {
        *out = rl_ref_in_table(table, entry, record->row);
    }
    return entry != NULL;
}

/* Finds a linked edge's payload; false if the payload has already left its source's table. */
bool rl_edge_ref(const rl_store *store, const rl_edge *edge, rl_component_ref *out);

/* Fails with RELICS_ERR_DEAD_ENTITY, naming the entity unless it is zero. */
relics_status rl_dead(const relics_world *world, relics_entity entity);

/* Fails with the reason why rl_locate() found nothing: a dead entity, or a missing component. */
relics_status rl_missing(const relics_world *world, relics_entity entity, const relics_type *type);

/* Writing fields (write.c). A store must reach the clock, the stamps, the observers and the
 * trackers. An rl_write function stores and reports; an rl_touch function only reports. */

/* The slow path of rl_write_reserve(). */
relics_status rl_write_reserve_slow(relics_world *world, const relics_type *type, size_t count);

/* Makes room for the change events and journal entries of overwriting `count` values of this type.
 * Reservations do not add up. */
static inline relics_status rl_write_reserve(relics_world *world, const relics_type *type,
                                             size_t count) {
    return world->journal.on || rl_type_is(type, RELICS_MONITORED)
               ? rl_write_reserve_slow(world, type, count)
               : RELICS_OK;
}

/* Whether a store into a type needs no journal entry, stamp, event or mark in a tracker. */
static inline bool rl_is_unwatched(const relics_world *world, const relics_type *type) {
    return !type->watchers && !world->journal.on;
}

/* Stores `count` elements of one field, from element `first` on. It needs rl_write_reserve()
 * before, and rl_flush() after. */
void rl_write_cells(relics_world *world, const rl_component_ref *ref, const rl_field *field,
                    uint32_t first, uint32_t count, const void *from);

/* As rl_write_cells(), for the fields that `value` gives. The others get their defaults, unless
 * this is a `patch`. */
void rl_write_value(relics_world *world, const rl_component_ref *ref, const relics_value *value,
                    bool patch);

/* Stores one number or bool into a type that has no watchers, which needs no stamp or event. */
static inline void rl_write_unwatched(relics_world *world, void *cell, const void *from,
                                      uint32_t size) {
    rl_cell_copy(cell, from, size);
    world->clock++;
}

/* Stores one element of a field into `count` adjacent rows from `first` on. `stride` is the size of
 * an element, or zero to repeat one value. `whole_table` is their table if they are all of its
 * rows, or else NULL. It needs rl_write_reserve() before, and rl_flush() after. */
void rl_write_rows(relics_world *world, const rl_component_ref *first, const rl_table *whole_table,
                   const rl_field *field, uint32_t element, uint32_t count,
                   const unsigned char *values, size_t stride);

/* Advances the clock before a kernel runs, since the kernel's own stores do not. */
static inline void rl_touch_world(relics_world *world) {
    world->clock++;
}

/* Reports to the trackers that any row of a table may have had a store into `type`. */
void rl_touch_table(relics_world *world, const rl_table *table, const relics_type *type);

/* Reports to the trackers that the caller has stored into one component or edge payload. */
void rl_touch_ref(relics_world *world, const rl_component_ref *ref);

/* Observers and events (observers.c, event_queue.c). */

/* Whether any observer of `type` wants one of the `kinds` of event. */
static inline bool rl_observed(const rl_observers *observers, const relics_type *type,
                               unsigned kinds) {
    return type->id < observers->of_types.count &&
           (observers->of_types.items[type->id].lists[RL_SUBJECT].kinds & kinds);
}

/* Whether an emitted event must be queued. A task that waits for any event may go on to wait for
 * this one before it is delivered. */
static inline bool rl_event_is_wanted(const relics_world *world, const relics_type *type) {
    return rl_observed(&world->observers, type, RELICS_ON_EVENT) || world->tasks.listeners;
}

/* One of a prefab's lists, which is empty for prefab zero. */
static inline const rl_observer_list *rl_prefab_observers(const rl_observers *observers,
                                                          uint32_t prefab, rl_listing listing) {
    static const rl_observer_list none;
    return prefab < observers->of_prefabs.count
               ? &observers->of_prefabs.items[prefab].lists[listing]
               : &none;
}

/* Whether any observer wants the spawn or despawn, as `kind` says, of an entity from this prefab.
 */
static inline bool rl_entity_observed(const rl_observers *observers, uint32_t prefab,
                                      relics_notice_kind kind) {
    return (observers->of_entities.kinds |
            rl_prefab_observers(observers, prefab, RL_SUBJECT)->kinds) &
           kind;
}

/* Whether a spawn or despawn may concern an observer because of its prefab. */
static inline bool rl_prefab_has_audience(const rl_observers *observers, uint32_t prefab) {
    return prefab && (rl_prefab_observers(observers, prefab, RL_SUBJECT)->count ||
                      rl_prefab_observers(observers, prefab, RL_ANCHORED)->count);
}

/* Whether gaining or losing `type` can change the matches of an observed query. */
static inline bool rl_is_queried(const rl_observers *observers, const relics_type *type) {
    return type->id < observers->of_types.count &&
           observers->of_types.items[type->id].lists[RL_NAMING].count;
}

/* Whether the addition or removal of `type`, as `kind` says, may give any observer an event. */
static inline bool rl_has_audience(const rl_observers *observers, const relics_type *type,
                                   relics_notice_kind kind) {
    return rl_observed(observers, type, kind) || rl_is_queried(observers, type);
}

/* Mutes or unmutes an observer. A muted observer keeps its position, but is not called. */
void rl_observer_mute(relics_observer *observer, bool muted);

/* Removes every observer with that `notify` function, or with any if it is NULL. */
void rl_observers_remove_all(relics_world *world,
                             relics_status (*notify)(void *context, relics_world *world,
                                                     const relics_notice *notice));

/* As relics_emit(), but the queued event also retains `attachment` for the bindings. */
relics_status rl_emit(relics_world *world, const relics_value *event, relics_any attachment);

/* Prefabs (prefab.c). */

/* Enumerates all holders of prefab values: the prefabs by id, then their backups. It returns NULL
 * past the last. */
static inline rl_prefab *rl_prefab_or_backup(const relics_world *world, uint32_t index) {
    if (index < world->prefabs.count) {
        return &world->prefabs.items[index];
    }
    index -= world->prefabs.count;
    return index < world->prefab_backups.count ? &world->prefab_backups.items[index] : NULL;
}

/* Finds the id of a prefab's name. A new name gets an id, and stays undefined. */
relics_status rl_prefab_id(relics_world *world, const char *name, uint32_t *out);

/* Finds a defined prefab, or fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_prefab_named(const relics_world *world, const char *name, const rl_prefab **out);

/* The prefab id of an entity, even one whose spawn is staged; zero if it has no prefab. */
uint32_t rl_prefab_of(const relics_world *world, const rl_entity_record *record);

/* Defines a prefab, taking over `values`. It cannot fail: rl_prefab_id() reserved the memory. */
void rl_prefab_install(relics_world *world, uint32_t id, rl_prefab_values values);

/* Releases a list of values, and leaves it empty. */
void rl_prefab_values_free(relics_world *world, rl_prefab_values *values);

/* Random numbers (random.c). */

/* Draws a number in [0, 1). */
double rl_random_float(relics_world *world);

/* Draws an integer from `low` to `high`, both included. `low` must not exceed `high`. */
int64_t rl_random_between(relics_world *world, int64_t low, int64_t high);

#endif
