/* What a reload needs of the core. A migration changes the declaration of a type that worlds
 * already hold values of. A checkpoint lets a failed script's prefabs and order of systems be
 * undone. */
#ifndef RL_MIGRATE_MIGRATE_H
#define RL_MIGRATE_MIGRATE_H

#include "src/world/world.h"

/* ---- migrate.c ---- */

/* Converts a cell to or from an `any`, which only the bindings can do. A reference written to `to`
 * is borrowed: the core retains it. Returning false refuses the migration. The function must not
 * change any world. */
typedef bool (*rl_convert_any_fn)(void *context, relics_world *world, relics_kind kind, void *to,
                                  relics_kind old_kind, const void *from);

/* One world's values of a type from before a migration, kept so that it can be reverted. */
typedef struct rl_originals {
    relics_world *world; /* Retained. */
    rl_map boxes;        /* Maps rl_original_key() to a box, and owns a reference to each. */
} rl_originals;

/* One change of a type's declaration. The caller sets all but `originals`, which starts empty. */
typedef struct rl_migration {
    relics_type *type; /* The type to change. It keeps its address and its id. */
    /* A pending type with the new schema and name, or with the old ones once the migration is
     * applied. The caller owns it, and it must outlast the migration. */
    relics_type *pending;
    bool reversible;                /* Keep the original values, for rl_migration_revert(). */
    rl_convert_any_fn convert_any;  /* If NULL, only the core's conversions are tried. */
    void *context;                  /* The first argument of `convert_any`. */
    RL_VEC(rl_originals) originals; /* If `reversible`, one for each world that held the type. */
} rl_migration;

/* Exchanges the schemas and names of `type` and `pending`, and converts the values in every world
 * of the registry. A failure converts none. It fails if any world is busy. */
relics_status rl_migration_apply(rl_migration *migration);

/* Undoes a reversible migration and ends it. Later migrations must be reverted first. Values that
 * were dropped or rounded return, and those written since stay if the old declaration can hold
 * them. */
relics_status rl_migration_revert(rl_migration *migration);

/* Frees the originals that a reversible migration has kept. Calling it again does nothing. */
void rl_migration_end(rl_migration *migration);

/* ---- checkpoint.c ---- */

/* A world's prefabs, and the order of its systems and phases, from before a script ran. The world
 * must be open for every call but rl_checkpoint_free(). */
typedef struct rl_checkpoint {
    relics_world *world;      /* Retained; NULL once the checkpoint is freed. */
    uint64_t number;          /* Marks its own entries in the world's `prefab_backups`. */
    uint64_t prefab_edits;    /* The world's, when it was taken. */
    rl_names systems;         /* The names of the systems, in the order of their registration. */
    RL_VEC(rl_phase) phases;  /* Copies of the phases, each with a reference to its name. */
    rl_timers_mark timers;    /* Tells the timers and tasks of the script from the older ones. */
    uint32_t post_ticks;      /* How many post-tick callbacks were waiting. */
    relics_error_fn on_error; /* The world's error handler, with its context. */
    void *error_context;
} rl_checkpoint;

/* Takes a checkpoint, even at the memory limit. Call rl_checkpoint_free() even if this fails. */
relics_status rl_checkpoint_begin(rl_checkpoint *point, relics_world *world);

/* After a script has succeeded, moves the prefabs and systems that it registered again back to
 * their old positions, ahead of the new ones. */
relics_status rl_checkpoint_keep(const rl_checkpoint *point);

/* The first step after a script has failed: undefines every prefab, since the new ones may hold
 * values that the types' old declarations cannot. */
void rl_checkpoint_clear_prefabs(const rl_checkpoint *point);

/* The last step after a script has failed, once the types and systems are back: restores the
 * prefabs, the phases and the order of the systems. Call it at most once, since it empties the
 * backups. */
relics_status rl_checkpoint_restore(const rl_checkpoint *point);

/* Whether two `any` references have equal values. It must not change the world. */
typedef bool rl_same_any(void *context, relics_any a, relics_any b);

/* Gives living entities the edits to their prefabs since the checkpoint, in the fields that still
 * have the old value, and flushes. It is in tune.c. */
relics_status rl_checkpoint_tune(const rl_checkpoint *point, rl_same_any *same_any, void *context);

/* Frees a checkpoint and its backups. It does nothing to one that is freed already, or all
 * zeros. */
void rl_checkpoint_free(rl_checkpoint *point);

#endif
