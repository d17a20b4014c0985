/* Changing the declaration of a type that worlds already hold values of. */
#ifndef RL_MIGRATE_MIGRATE_H
#define RL_MIGRATE_MIGRATE_H

#include "src/world/world.h"

/* Converts a lane to or from an `any`, which only the bindings can. `to` borrows its reference.
 * Returning false refuses the migration. It must not change any world. */
typedef bool (*rl_convert_any_fn)(void *context, relics_world *world, relics_kind kind, void *to,
                                  relics_kind old_kind, const void *from);

/* One world's values from before a migration. */
typedef struct rl_originals {
    relics_world *world; /* retained */
    rl_map boxes;        /* by a hash of their owner and target */
} rl_originals;

typedef struct rl_migration {
    relics_type *type;
    relics_type *pending; /* the caller's; it must outlast the migration */
    bool reversible;
    rl_convert_any_fn convert_any; /* may be NULL */
    void *context;
    RL_VEC(rl_originals) originals;
} rl_migration;

/* Gives `type` the schema and name of `draft`, which gets the old ones, and converts the values in
 * every world of the registry, or in none. The worlds must be idle. */
relics_status rl_migration_apply(rl_migration *migration);

/* Takes back a reversible migration, after any later ones. Dropped and rounded values return.
 * What was written since stands, where the old declaration can hold it. */
relics_status rl_migration_revert(rl_migration *migration);

/* Frees what a reversible migration has kept. */
void rl_migration_end(rl_migration *migration);

/* A world's prefabs, and the order of its systems and phases, from before a script ran. */
typedef struct rl_checkpoint {
    relics_world *world;     /* Retained; NULL once the checkpoint is freed. */
    uint64_t number;         /* Marks its own entries in the world's `prefab_backups`. */
    rl_names systems;        /* The names of the systems, in the order of their registration. */
    RL_VEC(rl_phase) phases; /* Copies of the phases, each with a reference to its name. */
} rl_checkpoint;

/* Takes a checkpoint, even at the memory limit. It needs rl_checkpoint_free() even if this fails.
 * The three calls that follow need the world to be open. */
relics_status rl_checkpoint_begin(rl_checkpoint *point, relics_world *world);

/* After a script has worked: the prefabs and systems that it registered again go back to their old
 * positions, ahead of the new ones. */
relics_status rl_checkpoint_keep(const rl_checkpoint *point);

/* The first step after a script has failed: undefines every prefab, since the new ones may hold
 * values that the types' old declarations cannot. */
void rl_checkpoint_clear_prefabs(const rl_checkpoint *point);

/* The last step, once the types and the systems are back: restores the prefabs and the order. */
relics_status rl_checkpoint_restore(const rl_checkpoint *point);

/* Freeing a checkpoint again, or one that is all zeros, does nothing. */
void rl_checkpoint_free(rl_checkpoint *point);

#endif
