/* Creating and destroying worlds, staging their changes, and defining their prefabs. */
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

/* The options of relics_world_create(). */
typedef struct relics_world_desc {
    uint64_t seed;    /* Seeds the world's random generator. */
    unsigned threads; /* How many threads may share one compiled system, at most 256. Default: 1. */
    relics_jobs_fn jobs; /* The host's job system. Default: a thread pool of the world's own. */
    void *jobs_context;  /* Passed to `jobs`. */
    double fixed_step;   /* The `dt` of the "fixedUpdate" phase, in seconds. Default: 1/60. */
    size_t max_entities; /* The most entities at one time. Default: as many as ids allow. */
    size_t memory_limit; /* The most bytes that the world may allocate. Default: no limit. */
    /* The most times that "fixedUpdate" runs in one tick, at most 100,000. Default: 8. */
    unsigned max_fixed_steps;
} relics_world_desc;

/* A world's size and activity. */
typedef struct relics_world_stats {
    size_t entities;   /* Live entities, as of the last commit. */
    size_t archetypes; /* Archetype tables, including empty ones that are kept for reuse. */
    size_t edges;      /* Edges, as of the last commit. */
    size_t bytes;      /* Memory that the world has allocated, without its registry's. */
    size_t systems;    /* Registered systems. */
    size_t observers;  /* Registered observers. */
    /* Calls of observers so far. Entry n counts the relics_notice_kind 1 << n. */
    uint64_t notices[8];
    size_t waiting_notices; /* Notices that are queued for the next commit. */
    double tick_seconds;    /* The duration of the last tick. */
    double dropped_seconds; /* The time that "fixedUpdate" has lost to `max_fixed_steps`. */
    size_t timers, tasks; /* Timers that wait, and scripts' tasks that have not been cleaned up. */
} relics_world_stats;

/* Creates an empty world that uses the types of `registry`. `desc` may be NULL. The caller destroys
 * `*out` with relics_world_destroy(). */
RELICS_API relics_status relics_world_create(relics_registry *registry,
                                             const relics_world_desc *desc, relics_world **out);

/* Frees all that the world holds, without notifying observers, and releases the creator's
 * reference. It is RELICS_ERR_BUSY inside a system, observer or loop. NULL is allowed.
 *
 * No C++ exception may leave a callback. One that does leaves the world busy for good, but this
 * still frees the world if the library was built with GCC or Clang. */
RELICS_API relics_status relics_world_destroy(relics_world *world);

/* Adds a reference to a world. A retained world stays a valid argument after it is destroyed: calls
 * on it are then RELICS_ERR_CLOSED, or find nothing. */
RELICS_API void relics_world_retain(relics_world *world);

/* Drops a reference that relics_world_retain() added. Dropping the last reference frees the world.
 * NULL is allowed. */
RELICS_API void relics_world_release(relics_world *world);

/* Returns whether a world has been destroyed. */
RELICS_API bool relics_world_closed(const relics_world *world);

/* Returns the registry that a world was created with, without adding a reference. */
RELICS_API relics_registry *relics_world_registry(const relics_world *world);

/* Returns a world's current statistics. */
RELICS_API relics_world_stats relics_world_get_stats(const relics_world *world);

/* Returns how many entities are alive, as of the last commit. */
RELICS_API size_t relics_world_count(const relics_world *world);

/* Despawns every entity, notifying observers as relics_despawn() does. Systems, observers and
 * prefabs stay. */
RELICS_API relics_status relics_world_clear(relics_world *world);

/* Gives back the memory that a world keeps for entities it no longer has, even at its memory limit.
 * For a world with scripts it also runs Lua's collector. Entities, their ids and the order of loops
 * stay. Later spawns take the lowest free slots, so their ids and the world's hash differ from what
 * they would have been. It takes time in proportion to the most entities that the world has had,
 * and is RELICS_ERR_BUSY inside a system, observer, loop or scope. */
RELICS_API relics_status relics_world_compact(relics_world *world);

/* Returns the next 64 bits from the world's random generator, whose state is saved with the
 * world. */
RELICS_API uint64_t relics_world_random(relics_world *world);

/* Allocates, resizes or frees a block as a relics_alloc_fn does, for an addon's data. The block
 * counts towards the world's bytes and memory limit. The world must be retained until the block is
 * freed. */
RELICS_API void *relics_world_realloc(relics_world *world, void *block, size_t old_size,
                                      size_t new_size);

/* Checks the world's internal invariants, for tests. The message of RELICS_ERR_CONFLICT names the
 * first that is broken. */
RELICS_API relics_status relics_world_validate(relics_world *world);

/* Opens a scope. Scopes nest, and every loop, system and observer runs inside one. While a scope is
 * open, structural changes are staged: calls on an entity see them at once, but queries, cascades
 * and observers see them only when they are committed. */
RELICS_API relics_status relics_defer_begin(relics_world *world);

/* Closes the scope of the last relics_defer_begin(), and commits if no other scope is open. If
 * memory runs out during that commit, the entities that it ran out for lose their staged
 * changes. */
RELICS_API relics_status relics_defer_end(relics_world *world);

/* Returns whether any despawn is staged or being committed. While none is, each entity that a query
 * or relics_entity_in() gives is alive, so a caller need not ask relics_alive() of each. */
RELICS_API bool relics_world_despawning(const relics_world *world);

/* Commits the staged changes now, and leaves any scopes open. It is RELICS_ERR_BUSY inside a loop
 * or an observer. */
RELICS_API relics_status relics_world_commit(relics_world *world);

/* Defines or replaces a prefab: a named list of values to spawn entities from. It starts from the
 * prefab `base`, which may be NULL, and `values` override the fields that they give. Entities
 * already spawned stay as they are. */
RELICS_API relics_status relics_prefab_define(relics_world *world, const char *name,
                                              const char *base, const relics_value *values,
                                              size_t count);

/* Removes a prefab's definition, if it has one. relics_prefab_of() still gives its name for the
 * entities that were spawned from it. */
RELICS_API void relics_prefab_remove(relics_world *world, const char *name);

/* Returns the name of the `index`-th prefab in the order of first definition, or NULL past the
 * last. */
RELICS_API const char *relics_prefab_at(const relics_world *world, size_t index);

#ifdef __cplusplus
}
#endif

#endif
