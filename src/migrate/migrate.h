/* Changing the declaration of a type that worlds already hold values of. */
#ifndef RL_MIGRATE_MIGRATE_H
#define RL_MIGRATE_MIGRATE_H

#include "src/world/world.h"

/* Converts a lane to or from an `any`, which only the bindings can. `to` borrows its reference.
 * Returning false refuses the migration. It must not change any world. */
typedef bool (*rl_recast_fn)(void *context, relics_world *world, relics_kind kind, void *to,
                             relics_kind old_kind, const void *from);

/* One world's values from before a migration. */
typedef struct rl_originals {
    relics_world *world; /* retained */
    rl_map boxes;        /* by a hash of their owner and target */
} rl_originals;

typedef struct rl_migration {
    relics_type *type;
    relics_type *draft; /* the caller's; it must outlast the migration */
    bool reversible;
    rl_recast_fn recast; /* may be NULL */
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

#endif
