/* Entities and their components. Every call here sees staged changes. */
#ifndef RELICS_ENTITY_H
#define RELICS_ENTITY_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Spawns an entity from `prefab`, which may be NULL, and `values`, which override the fields that
 * they give. `out` may be NULL. */
RELICS_API relics_status relics_spawn(relics_world *world, const char *prefab,
                                      const relics_value *values, size_t count, relics_entity *out);

/* Spawns `entities` alike, all or none. `out` is NULL or has room for their ids. */
RELICS_API relics_status relics_spawn_many(relics_world *world, size_t entities, const char *prefab,
                                           const relics_value *values, size_t count,
                                           relics_entity *out);

/* Spawns a copy of an entity, with its outgoing edges. */
RELICS_API relics_status relics_clone(relics_world *world, relics_entity entity,
                                      relics_entity *out);

/* Despawning the dead does nothing. */
RELICS_API relics_status relics_despawn(relics_world *world, relics_entity entity);

RELICS_API bool relics_alive(const relics_world *world, relics_entity entity);

/* The name of the prefab that an entity came from, or NULL. */
RELICS_API const char *relics_prefab_of(const relics_world *world, relics_entity entity);

/* Adds components and edges. Where one is present, relics_set() returns the fields that are not
 * given to their defaults and relics_patch() leaves them. */
RELICS_API relics_status relics_set(relics_world *world, relics_entity entity,
                                    const relics_value *values, size_t count);
RELICS_API relics_status relics_patch(relics_world *world, relics_entity entity,
                                      const relics_value *values, size_t count);

/* Removes a component, or all edges of a relationship. Removing what is absent does nothing. */
RELICS_API relics_status relics_remove(relics_world *world, relics_entity entity,
                                       const relics_type *type);

/* Whether the entity has the component, or any edge of the relationship. */
RELICS_API bool relics_has(const relics_world *world, relics_entity entity,
                           const relics_type *type);

/* Copies a component, or the payload of the first edge, into the type's struct. Its strings are
 * borrowed until the world next changes. */
RELICS_API relics_status relics_get(relics_world *world, relics_entity entity,
                                    const relics_type *type, void *out);

/* Copy one field, a whole array if it is one, in the field's own kind. */
RELICS_API relics_status relics_read(relics_world *world, relics_entity entity,
                                     const relics_type *type, int field, void *out);
RELICS_API relics_status relics_write(relics_world *world, relics_entity entity,
                                      const relics_type *type, int field, const void *value);

/* Stores up to `capacity` of the entity's component and relationship types, in no promised
 * order, and returns how many it has. */
RELICS_API size_t relics_types_of(const relics_world *world, relics_entity entity,
                                  const relics_type **out, size_t capacity);

/* Live entities have distinct, small slot numbers, which suit an array of data about them. */
static inline uint32_t relics_slot_of(relics_entity entity) {
    return (uint32_t)entity;
}

/* The entity in a slot as of the last commit, or zero. */
RELICS_API relics_entity relics_entity_in(const relics_world *world, uint32_t slot);

#ifdef __cplusplus
}
#endif

#endif
