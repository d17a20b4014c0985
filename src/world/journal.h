/* The journal: an undo log of the changes made inside a lock, so that a scalar kernel can take back
 * a row that it cannot finish.
 *
 * While the journal is on, spawning, cloning, setting, patching, removing, despawning, emitting,
 * setting a timer, rl_timer_cancel_undoably() and rl_write_cells() record how to undo themselves.
 * They reserve room for that with the rest of their memory, so a call that fails has changed
 * nothing that a rollback would not restore. A call that would run a validator or a query's filter
 * fails with RELICS_ERR_BUSY instead. Nothing else is recorded: not random draws,
 * rl_write_unwatched(), rl_write_rows() or what a `changed` query has seen. */
#ifndef RL_WORLD_JOURNAL_H
#define RL_WORLD_JOURNAL_H

#include "src/world/world.h"

/* What an entry undoes. Each kind names the fields that it uses, besides `slot`. */
typedef enum rl_undo_kind {
    /* A store into `cell`, of `size` bytes and `cell_kind`. The entry owns the `old` value. */
    RL_UNDO_CELL,
    RL_UNDO_SPAWN,   /* A staged spawn, with its changes. `flag`: the slot had never been used. */
    RL_UNDO_DESPAWN, /* The newest pending delete. */
    /* The newest staged change. `old` was the entity's `last_order`, or zero if it had none. */
    RL_UNDO_CHANGE,
    /* The cancelling of change number `index`, which followed number `other` or headed its list.
     * `flag`: the entry owns the last reference to the change's box. */
    RL_UNDO_CANCEL,
    /* The replacing of the shared `box` by a copy, in the entity's table or on the stage. */
    RL_UNDO_UNSHARE,
    /* A change to the edge `index`, whose flags were `other` and which followed `previous`. */
    RL_UNDO_EDGE,
    RL_UNDO_EVENT, /* The newest queued event. `old` was the observers' `extra_work`. */
    RL_UNDO_TIMER, /* The setting of the newest timer. */
    /* The cancelling of `timer`, which the entry owns. `flag`: it had been admitted. */
    RL_UNDO_TIMER_CANCEL
} rl_undo_kind;

/* One entry of the journal. */
typedef struct rl_undo {
    uint8_t kind;            /* An rl_undo_kind, which says what the other fields mean. */
    uint8_t cell_kind, size; /* The relics_kind and the size of a cell. */
    bool flag;               /* For a cell, whether other entities share it. */
    uint32_t slot;           /* The entity that trackers must hear of again, or zero. */
    union {
        void *cell;
        rl_box *box;
        rl_timer *timer;
        struct {
            uint32_t index, other;
        };
    };
    union {
        uint64_t old;
        uint32_t previous[2];
    };
} rl_undo;

/* The most entries that the journal keeps room for while it is off. */
enum { RL_JOURNAL_KEPT = 2048 };

/* Turns the journal on. The world must stay locked until rl_journal_end(). */
static inline void rl_journal_begin(relics_world *world) {
    world->journal.on = true;
}

/* The number of entries, as a mark to roll back to. */
static inline uint32_t rl_journal_mark(const relics_world *world) {
    return world->journal.entries.count;
}

/* Undoes the changes made since `mark`, newest first. It cannot fail. Later calls then give the
 * ids, orders, events and saves that they would have given without those changes. Trackers hear
 * again of whatever it restores, and the clock advances. */
void rl_journal_rollback(relics_world *world, uint32_t mark);

/* The slow path of rl_journal_accept(): releases what the entries keep alive. */
void rl_journal_release(relics_world *world);

/* Makes the recorded changes final, and empties the journal. Until then the journal keeps alive
 * every box, string and `any` value that has been overwritten or dropped. */
static inline void rl_journal_accept(relics_world *world) {
    if (RL_UNLIKELY(world->journal.has_refs)) {
        rl_journal_release(world);
    }
    world->journal.entries.count = 0;
}

/* Turns an empty journal off. */
static inline void rl_journal_end(relics_world *world) {
    world->journal.on = false;
    if (RL_UNLIKELY(world->journal.entries.capacity > RL_JOURNAL_KEPT)) {
        RL_VEC_FREE(&world->heap, world->journal.entries);
    }
}

/* The rest is for the calls that record. */

/* Makes room for `count` entries if the journal is on; false if there is no memory. */
static inline bool rl_journal_reserve(relics_world *world, size_t count) {
    return !world->journal.on || RL_RESERVE(&world->heap, world->journal.entries, count);
}

/* Appends an entry to a journal that is on and has room. The caller fills in the fields that the
 * kind uses. */
static inline rl_undo *rl_journal_add(relics_world *world, rl_undo_kind kind, uint32_t slot) {
    rl_undo *entry = &world->journal.entries.items[world->journal.entries.count++];
    entry->kind = (uint8_t)kind;
    entry->slot = slot;
    return entry;
}

/* The most entries that writing every field of one value takes: each cell, and for each field a
 * stamp and an event. */
static inline size_t rl_journal_entries_for(const relics_type *type) {
    return type->schema.column_count + 2 * (size_t)type->schema.field_count;
}

/* Fails with RELICS_ERR_BUSY if the journal is on, because a callback cannot be undone. */
static inline relics_status rl_journal_forbid_callback(const relics_world *world) {
    return world->journal.on ? relics_fail(world->registry, RELICS_ERR_BUSY,
                                           "a kernel cannot run a validator or a filter")
                             : RELICS_OK;
}

#endif
