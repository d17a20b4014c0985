/* Spawning and despawning entities, and reading and writing their components. Every call here but
 * relics_entity_in() sees staged changes. */
#ifndef RELICS_ENTITY_H
#define RELICS_ENTITY_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Spawns an entity from the named `prefab`, which may be NULL, and `count` values, which override
 * the fields that they give. It stores the id in `*out`, unless `out` is NULL. */
RELICS_API relics_status relics_spawn(relics_world *world, const char *prefab,
                                      const relics_value *values, size_t count, relics_entity *out);

/* As relics_spawn(), but spawns `entities` identical entities, all or none. `out` is NULL or has
 * room for their ids. */
RELICS_API relics_status relics_spawn_many(relics_world *world, size_t entities, const char *prefab,
                                           const relics_value *values, size_t count,
                                           relics_entity *out);

/* Spawns a copy of a live entity, with its components, prefab and outgoing edges. `out` may be
 * NULL. */
RELICS_API relics_status relics_clone(relics_world *world, relics_entity entity,
                                      relics_entity *out);

/* Despawns an entity, with its edges and the sources of any RELICS_CASCADE_DELETE edges to it.
 * Despawning a dead entity does nothing. */
RELICS_API relics_status relics_despawn(relics_world *world, relics_entity entity);

/* Returns whether an entity has been spawned and not despawned. */
RELICS_API bool relics_alive(const relics_world *world, relics_entity entity);

/* Returns the name of the prefab that an entity was spawned from, or NULL. */
RELICS_API const char *relics_prefab_of(const relics_world *world, relics_entity entity);

/* Adds or overwrites `count` components and edges, all or none. Fields that a value does not give
 * get their defaults, even if the entity already had the component or edge. */
RELICS_API relics_status relics_set(relics_world *world, relics_entity entity,
                                    const relics_value *values, size_t count);

/* As relics_set(), but where the entity already has the component or edge, fields that are not
 * given keep their values. */
RELICS_API relics_status relics_patch(relics_world *world, relics_entity entity,
                                      const relics_value *values, size_t count);

/* Removes a component, or all edges of a relationship. Removing what is absent does nothing. */
RELICS_API relics_status relics_remove(relics_world *world, relics_entity entity,
                                       const relics_type *type);

/* Returns whether the entity has the component, or any outgoing edge of the relationship. */
RELICS_API bool relics_has(const relics_world *world, relics_entity entity,
                           const relics_type *type);

/* Copies a component, or the payload of a relationship's first edge, into `out`, which is the
 * type's struct. Its strings are borrowed until the world next changes. A despawned entity can be
 * read until its despawn has been committed. It fails with RELICS_ERR_DEAD_ENTITY or
 * RELICS_ERR_MISSING_COMPONENT if there is nothing to copy. */
RELICS_API relics_status relics_get(relics_world *world, relics_entity entity,
                                    const relics_type *type, void *out);

/* As relics_get(), but copies only the field with index `field`. `out` receives a value of the
 * field's kind, or the whole array if the field is one. */
RELICS_API relics_status relics_read(relics_world *world, relics_entity entity,
                                     const relics_type *type, int field, void *out);

/* Overwrites one field of a component or first edge that the entity already has. `value` points to
 * a value of the field's kind, or to a whole array if the field is one. */
RELICS_API relics_status relics_write(relics_world *world, relics_entity entity,
                                      const relics_type *type, int field, const void *value);

/* Stores up to `capacity` of the entity's component and relationship types into `out`, in no
 * promised order. Returns how many the entity has, which may be more than `capacity`. */
RELICS_API size_t relics_types_of(const relics_world *world, relics_entity entity,
                                  const relics_type **out, size_t capacity);

/* Returns an entity's slot. Live entities have distinct, small slots, which suit an array of data
 * about them. A dead entity's slot is reused. */
static inline uint32_t relics_slot_of(relics_entity entity) {
    return (uint32_t)entity;
}

/* Returns the entity in a slot as of the last commit, or zero. */
RELICS_API relics_entity relics_entity_in(const relics_world *world, uint32_t slot);

/* Returns a number that is above the slot of every entity. */
RELICS_API uint32_t relics_slot_limit(const relics_world *world);

#ifdef __cplusplus
}
#endif

#endif
