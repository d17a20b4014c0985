/* Staged changes and their commit. Every structural change takes this path, except the few in
 * direct.c, which apply when staging could not be told from its absence.
 *
 * A commit runs in rounds. Each finds who dies (cascades too), applies every entity's net change
 * with one row move, tells the observers, and then frees the dead. What the observers stage is the
 * next round. */
#ifndef RL_STAGE_H
#define RL_STAGE_H

#include "storage/value.h"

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
typedef struct rl_pending {
    uint32_t slot;       /* zero once the entity is gone */
    uint32_t prefab;     /* of a staged spawn */
    uint32_t components; /* heads of two lists of changes, newest first */
    uint32_t edges;
    uint64_t first_order, last_order;
    rl_table *destination; /* during a commit, with a row reserved if it is another table */
    bool failed;           /* there was no memory to commit it */
} rl_pending;

typedef struct rl_death {
    uint32_t slot;
    uint64_t order;
} rl_death;

typedef struct rl_cascade_frame {
    uint32_t slot, port, edge;
} rl_cascade_frame;

/* Pending records and changes are named by their index plus one. */
typedef struct rl_stage {
    RL_VEC(rl_pending) pending;
    RL_VEC(rl_change) changes;
    RL_VEC(rl_death) doomed;
    RL_VEC(rl_death) dying; /* children before parents */
    RL_VEC(rl_cascade_frame) frames;
    RL_VEC(rl_part) parts; /* scratch space for a signature */
    uint64_t round;
    unsigned depth;  /* open scopes of any kind: while there is one, changes are staged */
    unsigned pins;   /* those of them that forbid a commit: loops, observers and other callbacks */
    unsigned defers; /* those of them that relics_defer_begin() opened */
    bool waiting;    /* there are changes or notices to commit */
} rl_stage;

static inline rl_pending *rl_pending_of(const rl_stage *stage, const rl_slot *slot) {
    return slot->pending ? &stage->pending.items[slot->pending - 1] : NULL;
}

/* The staged change to one of an entity's components, or NULL. */
rl_change *rl_change_find(const rl_stage *stage, const rl_slot *slot, const relics_type *type);

/* Makes room to stage `changes` changes to `entities` entities. The calls below need it. */
bool rl_stage_reserve(relics_world *world, size_t entities, size_t changes);

rl_pending *rl_stage_entity(relics_world *world, uint32_t slot);

/* Stages the addition of a component that the entity lacks, taking over `box`. */
void rl_stage_add(relics_world *world, uint32_t slot, const relics_type *type, rl_box *box);
void rl_stage_remove(relics_world *world, uint32_t slot, const relics_type *type);

/* Takes back the staged change to a component; false if there is none. */
bool rl_stage_cancel(relics_world *world, uint32_t slot, const relics_type *type);

/* Stages a new edge, taking over `payload`. It needs rl_graph_reserve() too. */
void rl_stage_link(relics_world *world, uint32_t source, const relics_type *type, uint32_t target,
                   rl_box *payload);

/* Stages the removal of a linked edge, or takes that back. */
void rl_stage_drop(relics_world *world, uint32_t edge);
void rl_stage_undrop(relics_world *world, uint32_t edge);

/* Stages the removal of all of a source's edges of one relationship. */
void rl_stage_drop_all(relics_world *world, uint32_t source, const relics_type *type);

/* Stages a despawn. It needs room in `doomed`. */
void rl_stage_doom(relics_world *world, uint32_t slot);

/* Takes back every staged despawn. None may be of a staged spawn. */
void rl_stage_spare(relics_world *world);

/* Takes back an entity's staged changes, leaving its record empty. */
void rl_stage_discard(relics_world *world, rl_pending *pending);

/* Frees the scratch space that one large change left behind, or all of it. */
void rl_stage_trim(relics_world *world);
void rl_stage_free(relics_world *world);

/* Makes room in the tables for all that is staged, or else takes all of it back. A call outside
 * any scope uses it to be all or nothing. */
relics_status rl_stage_secure(relics_world *world);

/* The steps of a round that concern the dead. The first marks them and queues their notices; until
 * it is confirmed it can be undone, and must be if it fails for lack of memory. */
bool rl_deaths_begin(relics_world *world);
void rl_deaths_undo(relics_world *world);
void rl_deaths_confirm(relics_world *world);
void rl_deaths_end(relics_world *world);

/* Frees the slot of an entity that has left its table and has no edges. */
void rl_entity_release(relics_world *world, uint32_t slot);

/* Runs rounds until nothing is left, and returns the first failure. */
relics_status rl_commit(relics_world *world);

#endif
