/* Snapshots: all of a world's state in the binary format of docs/formats.md. Each of these calls is
 * RELICS_ERR_BUSY inside a system, observer or loop. For a world that has been pushed into a Lua
 * state they do what its methods of the same names do, and so cover resources and `any` fields. */
#ifndef RELICS_SNAPSHOT_H
#define RELICS_SNAPSHOT_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct relics_snapshot {
    void *bytes;
    size_t size;
} relics_snapshot;

/* Saves entities, edges, prefabs, clocks, the random state and the id allocator, without what is
 * transient. Equal worlds give equal bytes on every machine. The caller frees `*out` with
 * relics_snapshot_free(), before or after the world is destroyed. */
RELICS_API relics_status relics_world_snapshot(relics_world *world, relics_snapshot *out);

/* Frees a snapshot of one of the registry's worlds, and zeroes it. */
RELICS_API void relics_snapshot_free(relics_registry *registry, relics_snapshot *snapshot);

typedef struct relics_restore_desc {
    bool skip_unknown; /* leave out undeclared types, which are otherwise RELICS_ERR_UNKNOWN_NAME */
    bool notify;       /* tell observers of every entity that goes and comes */
    /* Told each type that was left out, once the restore has worked. It must not use the world. */
    void (*skipped)(void *context, const char *name);
    void *context;
} relics_restore_desc;

/* Replaces the world's state, matching types and fields by name, and then sends RELICS_ON_RESTORE.
 * Any bytes are safe: damaged ones are RELICS_ERR_BAD_FILE, and values that no longer fit their
 * declaration RELICS_ERR_CONFLICT. `desc` may be NULL. */
RELICS_API relics_status relics_world_restore(relics_world *world, const void *bytes, size_t size,
                                              const relics_restore_desc *desc);

/* A digest of all that a snapshot holds: its checksum. */
RELICS_API relics_status relics_world_hash(relics_world *world, uint64_t *out);

#ifdef __cplusplus
}
#endif

#endif
