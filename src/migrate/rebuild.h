/* The migration of one world, private to this folder. A rebuild copies the type's tables, and its
 * values in edges, prefabs and prefab backups, with the pending type in place of the migrated one.
 * The world's own data is untouched until nothing more can fail. */
#ifndef RL_MIGRATE_REBUILD_H
#define RL_MIGRATE_REBUILD_H

#include "src/migrate/migrate.h"

/* ---- rebuild.c ---- */

typedef RL_VEC(rl_table *) rl_tables;

/* The converted copy of one world's values. The caller sets the fields up to `originals`, and
 * zeroes the others. */
typedef struct rl_rebuild {
    const rl_migration *migration; /* Values are converted from its `type` to its `pending`. */
    /* For each field of the pending type, the index of the current field that gives it its value,
     * or RL_NO_FIELD. */
    const int *sources;
    bool reverting;      /* The migration is being undone, so no value may be refused. */
    bool lenient;        /* A field that does not fit takes its default, and refuses nothing. */
    relics_world *world; /* The world that is copied. */
    rl_map *originals;   /* Filled when applying and read when reverting; NULL if none are kept. */
    rl_relation edges;   /* The type's edges, if it is a relationship. */
    /* Maps an edge's index to its converted payload, until the edge or a row takes that over. */
    rl_map payloads;
    rl_map dropped;     /* The set of the indices of the edges that reverting drops. */
    rl_tables replaced; /* The world's tables that are copied, or that are empty and go. */
    rl_store store;     /* Has the copies of those tables, and nothing else. */
    rl_tables places;   /* For each copy in loop order, the table whose place it takes. */
    /* The converted values of prefabs and backups, in the order of rl_prefab_or_backup(). After
     * rl_rebuild_apply(), the values that they replaced. */
    rl_prefab_values prefab_values;
    rl_map events; /* Maps a timer's id to its converted event, and later to its old one. */
    rl_map shared; /* Maps a shared box to its conversion, so that its holders still share one. */
    RL_VEC(rl_signature_entry) signature; /* Scratch space for a new table's signature. */
} rl_rebuild;

/* Whether a world has any table, edge, timer, prefab or prefab backup that is laid out for the
 * type. It is also true if there is no memory to find out. */
bool rl_world_holds(relics_world *world, const relics_type *type);

/* Makes the copy, or fails if a value or an edge does not fit the pending type. Call
 * rl_rebuild_free() either way. */
relics_status rl_rebuild_prepare(rl_rebuild *rebuild);

/* Exchanges the copy with the world's own data, which cannot fail. The schemas of the type and the
 * pending type must have been exchanged already. */
void rl_rebuild_apply(rl_rebuild *rebuild);

/* Frees the copy, or after rl_rebuild_apply() what is left of the old data. */
void rl_rebuild_free(rl_rebuild *rebuild);

/* ---- rebuild_edges.c ---- */

/* The first step of rl_rebuild_prepare(): sets `edges`, `payloads` and `dropped`. */
relics_status rl_rebuild_edges(rl_rebuild *rebuild);

/* Takes an edge's converted payload, which the caller then owns; NULL if it has none. */
rl_box *rl_rebuild_take_payload(rl_rebuild *rebuild, uint32_t edge);

/* Gives the sparse edges their new payloads, and frees the dropped edges. */
void rl_rebuild_apply_edges(rl_rebuild *rebuild);

/* ---- rebuild_tables.c ---- */

/* The second step of rl_rebuild_prepare(): sets `replaced`, `store` and `places`. */
relics_status rl_rebuild_tables(rl_rebuild *rebuild);

/* Moves the copies into the world's store, and frees the tables that they replace. */
void rl_rebuild_apply_tables(rl_rebuild *rebuild);

/* ---- rebuild_timers.c ---- */

/* Whether any timer has an event of the type. */
bool rl_timers_hold(const rl_timers *timers, const relics_type *type);

/* The third step of rl_rebuild_prepare(): sets `events`. */
relics_status rl_rebuild_timers(rl_rebuild *rebuild);

/* Exchanges the timers' events with the converted ones. */
void rl_rebuild_apply_timers(rl_rebuild *rebuild);

/* ---- convert_value.c ---- */

/* Releases the boxes that are a map's values, and frees the map. */
void rl_boxes_release(relics_world *world, rl_map *boxes);

/* Sets the type of the boxes that are a map's values, without converting them. */
void rl_boxes_retype(const rl_map *boxes, const relics_type *type);

/* The key of a value among the originals. For a component or an edge, `owner` is the entity, and
 * `target` is zero or the edge's target. copy_prefab_value() makes the keys of prefabs' values. */
static inline uint64_t rl_original_key(uint64_t owner, relics_entity target) {
    return rl_mix(owner) + target;
}

/* Converts the value at `ref` to a box of the pending type, which the caller must release. `key` is
 * from rl_original_key(). `given` is NULL except for a prefab's value, where it says which of the
 * current fields to convert; the others get their defaults, or their originals when reverting. */
relics_status rl_rebuild_value(rl_rebuild *rebuild, const rl_component_ref *ref, uint64_t key,
                               const bool *given, rl_box **out);

#endif
