/* Snapshots: all of a world's state in the binary format of docs/formats.md. Each call that takes a
 * world is RELICS_ERR_BUSY inside a system, observer or loop. For a world that has been pushed into
 * a Lua state, the calls do what its Lua methods of the same names do, and so cover resources and
 * `any` fields. */
#ifndef RELICS_SNAPSHOT_H
#define RELICS_SNAPSHOT_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A saved world, in memory that comes from its registry. */
typedef struct relics_snapshot {
    void *bytes; /* The snapshot, ready to be written to a file or restored. */
    size_t size; /* Its length in bytes. */
} relics_snapshot;

/* Saves entities, edges, prefabs, clocks, the random state and the id allocator, without what is
 * transient. Equal worlds give equal bytes on every machine. The caller frees `*out` with
 * relics_snapshot_free(), before or after the world is destroyed. */
RELICS_API relics_status relics_world_snapshot(relics_world *world, relics_snapshot *out);

/* The options of relics_world_snapshot_with(). */
typedef struct relics_snapshot_desc {
    /* If set, only its matches and their descendants are saved, with their prefabs and timers.
     * Edges and entity fields that lead to other entities are left out. */
    relics_query *query;
    /* Keep transient components and edges, and the order of loops that they cause. */
    bool transient;
} relics_snapshot_desc;

/* As relics_world_snapshot(), with options. `desc` may be NULL. A query of another world is
 * RELICS_ERR_BAD_ARGUMENT. */
RELICS_API relics_status relics_world_snapshot_with(relics_world *world,
                                                    const relics_snapshot_desc *desc,
                                                    relics_snapshot *out);

/* Frees a snapshot of one of the registry's worlds, and zeroes it. */
RELICS_API void relics_snapshot_free(relics_registry *registry, relics_snapshot *snapshot);

/* The options of relics_world_restore(). */
typedef struct relics_restore_desc {
    /* Leave out undeclared types, which are otherwise RELICS_ERR_UNKNOWN_NAME. */
    bool skip_unknown;
    /* Notify observers as if each old entity were despawned, and each restored one spawned. */
    bool notify;
    /* If set, it is called with the name of each type that was left out, once the restore has
     * succeeded. It must not use the world. */
    void (*skipped)(void *context, const char *name);
    void *context; /* Passed to `skipped` and `merged`. */
    /* Add the snapshot's entities to the world's, under new ids, all or none. Observers hear them
     * spawn, and RELICS_ON_RESTORE is not sent. */
    bool merge;
    /* If set, a merge that has succeeded calls it for each entity, in no particular order, with its
     * id in the snapshot and its new id. It must not use the world. In a world that has a Lua
     * state, an observer's failure leaves this and `skipped` uncalled. */
    void (*merged)(void *context, relics_entity saved, relics_entity entity);
} relics_restore_desc;

/* Replaces the world's state with a snapshot's, matching types and fields by name, and then sends
 * RELICS_ON_RESTORE. `desc` may be NULL. Any bytes are safe: damaged ones are RELICS_ERR_BAD_FILE,
 * and values that no longer fit their declaration are RELICS_ERR_CONFLICT. Unless the snapshot
 * kept them, transient components come back only where they are required, with their prefab's
 * values or their defaults, and entities that differed only in them come next to each other. */
RELICS_API relics_status relics_world_restore(relics_world *world, const void *bytes, size_t size,
                                              const relics_restore_desc *desc);

/* Stores into `*out` a digest of all that a snapshot would hold but the world's time. */
RELICS_API relics_status relics_world_hash(relics_world *world, uint64_t *out);

#ifdef __cplusplus
}
#endif

#endif
