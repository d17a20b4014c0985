/* Worlds, staging and prefabs. */
#ifndef RELICS_WORLD_H
#define RELICS_WORLD_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Calls `job(argument, i)` once for each i below `count`, on any threads, and returns when all
 * the calls have. */
typedef void (*relics_jobs_fn)(void *context, void (*job)(void *argument, unsigned index),
                               void *argument, unsigned count);

typedef struct relics_world_desc {
    uint64_t seed;
    unsigned threads;    /* how many may share a kernel; default 1 */
    relics_jobs_fn jobs; /* the host's job system; default: a pool of the world's own */
    void *jobs_context;
    double fixed_step;   /* default 1/60 */
    size_t max_entities; /* default: as many as ids allow */
    size_t memory_limit; /* in bytes; default: none */
} relics_world_desc;

typedef struct relics_world_stats {
    size_t entities;
    size_t archetypes;
    size_t edges;
    size_t bytes;
    size_t systems;
    size_t observers;
    uint64_t notices[8]; /* calls of observers so far, by the number of their kind's bit */
    size_t waiting_notices;
    double tick_seconds; /* of the last tick */
} relics_world_stats;

/* `desc` may be NULL. */
RELICS_API relics_status relics_world_create(relics_registry *registry,
                                             const relics_world_desc *desc, relics_world **out);

/* Frees all that the world holds, without telling observers, and releases the creator's
 * reference. It is RELICS_ERR_BUSY inside a system, observer or loop. */
RELICS_API relics_status relics_world_destroy(relics_world *world);

/* A retained world stays a valid argument after it is destroyed: calls on it are then
 * RELICS_ERR_CLOSED, or find nothing. */
RELICS_API void relics_world_retain(relics_world *world);
RELICS_API void relics_world_release(relics_world *world);
RELICS_API bool relics_world_closed(const relics_world *world);

RELICS_API relics_registry *relics_world_registry(const relics_world *world);
RELICS_API relics_world_stats relics_world_get_stats(const relics_world *world);

/* How many entities live, as of the last commit. */
RELICS_API size_t relics_world_count(const relics_world *world);

/* Despawns every entity. */
RELICS_API relics_status relics_world_clear(relics_world *world);

/* The next 64 bits from the world's generator, whose state is saved with it. */
RELICS_API uint64_t relics_world_random(relics_world *world);

/* The world's allocator, for an addon's data: it counts towards the world's bytes and limit.
 * The world must be retained until the block is freed. */
RELICS_API void *relics_world_realloc(relics_world *world, void *block, size_t old_size,
                                      size_t new_size);

/* Cross-checks the whole store; RELICS_ERR_CONFLICT names the first fault. For tests. */
RELICS_API relics_status relics_world_validate(relics_world *world);

/* Between these calls, as inside loops, systems and observers, structural changes are staged:
 * calls on an entity see them at once; queries, cascades and observers when the outermost scope
 * ends. If memory runs out then, the entities that it ran out for lose their staged changes. */
RELICS_API relics_status relics_defer_begin(relics_world *world);
RELICS_API relics_status relics_defer_end(relics_world *world);

/* Whether a despawn is staged or under way. While none is, each entity that a query or
 * relics_entity_in() gives is alive, and a caller with many of them need not ask. */
RELICS_API bool relics_world_despawning(const relics_world *world);

/* Commits early. It is RELICS_ERR_BUSY inside a loop or an observer. */
RELICS_API relics_status relics_world_commit(relics_world *world);

/* Defines or replaces a prefab. `values` override the fields that they give in `base`, which may
 * be NULL. Entities already spawned stay as they are. */
RELICS_API relics_status relics_prefab_define(relics_world *world, const char *name,
                                              const char *base, const relics_value *values,
                                              size_t count);

/* Forgets a prefab's values. Its entities keep its name. */
RELICS_API void relics_prefab_remove(relics_world *world, const char *name);

/* The names of the prefabs in the order of their first definition; NULL past the last. */
RELICS_API const char *relics_prefab_at(const relics_world *world, size_t index);

#ifdef __cplusplus
}
#endif

#endif
