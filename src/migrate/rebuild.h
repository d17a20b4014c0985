/* One world's part in a migration. It copies the store and the prefabs' values, with the draft
 * standing in for the type, so that the world is untouched until nothing more can fail. */
#ifndef RL_MIGRATE_REBUILD_H
#define RL_MIGRATE_REBUILD_H

#include "src/migrate/migrate.h"

typedef struct rl_rebuild {
    const rl_migration *migration;
    const int *sources; /* by field of the draft: the type's field that it continues */
    bool reverting;
    relics_world *world;
    rl_map *originals; /* filled on the way forward and read on the way back; may be NULL */
    rl_store store;
    rl_prefab_values prefab_values; /* in the order of those that they replace */
    rl_map shared;                  /* a shared box to its conversion */
    RL_VEC(rl_signature_entry) signature;
} rl_rebuild;

/* Whether a world has any table, edge or prefab that is laid out for the type. */
bool rl_world_holds(const relics_world *world, const relics_type *type);

/* Needs rl_rebuild_free() whether or not it works. */
relics_status rl_rebuild_prepare(rl_rebuild *rebuild);

/* Puts the copies into the world and takes the old ones. The schemas are exchanged already. */
void rl_rebuild_apply(rl_rebuild *rebuild);

void rl_rebuild_free(rl_rebuild *rebuild);

/* Releases the boxes that are a map's values, and empties it. */
void rl_boxes_release(relics_world *world, rl_map *boxes);

/* Makes the boxes that are a map's values belong to `type`. */
void rl_boxes_retype(const rl_map *boxes, const relics_type *type);

/* What an original is kept under. For a prefab's value, `owner` is the complement of its id. */
static inline uint64_t rl_original_key(uint64_t owner, relics_entity target) {
    return rl_mix(owner) + target;
}

/* Converts the value in `place` to a box of the draft, for the caller to release. `given` is NULL
 * except for a prefab's value. */
relics_status rl_rebuild_value(rl_rebuild *rebuild, const rl_component_ref *ref, uint64_t key,
                               const bool *given, rl_box **out);

#endif
