/* The rules of adding and removing, shared by single, staged and bulk changes. */
#ifndef RL_CHANGE_H
#define RL_CHANGE_H

#include "storage/access.h"

/* Checks that a type is one of the world's components or relationships. */
relics_status rl_check_type(const relics_world *world, const relics_type *type);

/* Checks the types, references and targets of values. */
relics_status rl_check_values(const relics_world *world, const relics_value *values, size_t count);

/* Fails because a field with no default was not given. */
relics_status rl_not_given(const relics_type *type, uint32_t field);

/* Checks that `value`, which may be NULL, gives every such field. */
relics_status rl_check_required(const relics_type *type, const relics_value *value);

/* Asks a relationship's validator about the edge that `payload` is the whole value of. The world
 * must be pinned. */
relics_status rl_validate_edge(relics_world *world, relics_entity source, relics_entity target,
                               const rl_box *payload);

/* Releases the boxes that world->steps still hold, and empties it. */
void rl_steps_clear(relics_world *world);

/* Sets or patches `values` on each of the entities, all or none. */
relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch);

/* Removes from each of the entities, all or none, the types and targets that `values` name. */
relics_status rl_remove_many(relics_world *world, const relics_entity *entities,
                             size_t entity_count, const relics_value *values, size_t count);

relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count);

/* Resolves a prefab, values over it, and the components that those need, into world->recipe: one
 * ingredient for each component or edge. `prefab` may be NULL. */
relics_status rl_recipe_build(relics_world *world, const rl_prefab *prefab,
                              const relics_value *values, size_t count, bool with_needs);

/* Whether the prefab or the values give one field of an ingredient. */
bool rl_recipe_gives(const rl_ingredient *ingredient, const relics_value *values, size_t count,
                     uint32_t field);

/* Writes the values that override an ingredient into a place that holds its base. */
void rl_recipe_overlay(relics_world *world, const rl_ingredient *ingredient,
                       const relics_value *values, size_t count, const rl_place *place);

/* A reference to the box that one entity gets for an ingredient; NULL if there is no memory. */
rl_box *rl_recipe_box(relics_world *world, const rl_ingredient *ingredient,
                      const relics_value *values, size_t count);

/* Whether a value of this type needs a box while it is staged. */
static inline bool rl_needs_box(const relics_type *type) {
    return type->schema.lane_count || rl_type_is(type, RELICS_SHARED);
}

/* Whether no scope is open and nothing is staged, so that the next commit is one call's own. */
static inline bool rl_is_settled(const relics_world *world) {
    return !world->stage.depth && !world->stage.waiting;
}

/* Whether a change may skip the stage: nothing is open or waiting, and no observer of entities or
 * queries could tell. The caller checks the observers of the types involved. */
static inline bool rl_may_skip_stage(const relics_world *world) {
    return rl_is_settled(world) && !world->observers.of_entities.kinds &&
           !world->observers.of_queries.list.count;
}

/* Each of these returns false, having changed nothing, if the change must be staged after all. */
bool rl_direct_spawn(relics_world *world, uint32_t prefab, size_t entities,
                     const relics_value *values, size_t count, relics_entity *out);
bool rl_direct_add(relics_world *world, rl_slot *slot, const relics_value *value);
bool rl_direct_remove(relics_world *world, rl_slot *slot, const relics_type *type);
bool rl_direct_despawn(relics_world *world, relics_entity entity);

/* Whether the type lets a component be added or removed directly now. */
bool rl_direct_can_add(const relics_world *world, const relics_type *type);
bool rl_direct_can_remove(const relics_world *world, const relics_type *type);

/* Add such a component to all the rows of a table that lacks it, or remove it from all of one that
 * has it. The first call gets the memory, which lasts until the caller sweeps the tables. */
bool rl_direct_prepare_shift(relics_world *world, const rl_table *from, const relics_type *type,
                             bool adds);
void rl_direct_shift(relics_world *world, rl_table *from, const relics_value *value, bool adds);

/* Whether rl_direct_clear() may despawn a whole table. */
bool rl_direct_can_clear(const relics_world *world, const rl_table *table);
void rl_direct_clear(relics_world *world, rl_table *table);

#endif
