/* The Lua methods of worlds, entities, systems and observers. Each checks its arguments, calls the
 * core and pushes the results. This header has what they share with each other and with higher
 * layers. */
#ifndef RLUA_API_API_H
#define RLUA_API_API_H

#include "bindings/compiler/driver/driver.h"

/* world.c */

/* Detaches a world's userdata from its core, if it still has one. A script's world is closed. A
 * host-owned world lives on, without the systems, callbacks and observers of this Lua state. */
void rlua_world_finalize(rlua_world *world);

/* Defines the world class and relics.newWorld() as the library opens. */
void rlua_open_worlds(lua_State *L, rlua_state *state);

/* entity.c */

/* Defines the entity class, and adds the world's methods that take an entity. */
void rlua_open_entities(lua_State *L, rlua_state *state);

/* spawn.c */

/* Adds world:spawn() and world:spawnMany(). */
void rlua_open_spawning(lua_State *L, rlua_state *state);

/* spawn_group.c */

/* Adds world:spawnGroup(). */
void rlua_open_groups(lua_State *L, rlua_state *state);

/* clone.c */

/* Adds entity:clone(). */
void rlua_open_clones(lua_State *L, rlua_state *state);

/* prefab.c */

/* Defines the classes of children and refs, and adds the methods for prefabs and entity:child(). */
void rlua_open_prefabs(lua_State *L, rlua_state *state);

/* edges.c */

/* Pushes a userdata that holds the entities at the other ends of an entity's edges of one
 * relationship. Returns that array, a copy, and stores its length in `*count`. */
const relics_entity *rlua_push_neighbours(lua_State *L, const rlua_entity *entity,
                                          const relics_type *type, relics_direction direction,
                                          size_t *count);

/* Adds the methods that read an entity's edges. */
void rlua_open_edges(lua_State *L, rlua_state *state);

/* Adds entity:disable(), enable() and enabled(), and the tags of disabled entities. */
void rlua_open_disabling(lua_State *L, rlua_state *state);

/* walks.c */

/* Adds world:traverse() and world:path(). */
void rlua_open_walks(lua_State *L, rlua_state *state);

/* reports.c */

/* Pushes a userdata that holds an entity's component and relationship types, sorted by name.
 * Returns that array, and stores its length in `*count`. */
const relics_type **rlua_push_types_of(lua_State *L, const rlua_entity *entity, size_t *count);

/* Adds the methods that describe a world or an entity. */
void rlua_open_reports(lua_State *L, rlua_state *state);

/* system.c */

/* Removes all systems written in Lua, from a world that outlives the Lua state. */
void rlua_systems_unregister(relics_world *core);

/* Defines the system class, and adds world:system() and world:systems(). */
void rlua_open_systems(lua_State *L, rlua_state *state);

/* tick.c */

/* Removes the post-tick callbacks and the error handler that are written in Lua, from a world that
 * outlives the Lua state. */
void rlua_ticks_unregister(relics_world *core);

/* Adds the methods for ticks, phases and groups. */
void rlua_open_ticks(lua_State *L, rlua_state *state);

/* timers.c */

/* Returns the id of the live entity of `world` at `index`, or zero for nil. Otherwise it raises. */
relics_entity rlua_owner_id(lua_State *L, int index, const rlua_world *world);

/* Adds the methods for the time and timers. */
void rlua_open_timers(lua_State *L, rlua_state *state);

/* tasks.c */

/* Defines the task class, and adds world:start(), relics.wait() and relics.waitFor(). */
void rlua_open_tasks(lua_State *L, rlua_state *state);

/* observer.c */

/* Returns the type of the event at `index`, which is a value or a type. Otherwise it raises. */
const rlua_type *rlua_check_event(lua_State *L, int index);

/* Pushes the value of the event that is being delivered. Its entity fields have the handles that it
 * was emitted with, dead or not. */
void rlua_push_event(lua_State *L, rlua_world *world, const relics_notice *notice);

/* Returns the core's observer for the userdata at `index`, or NULL once it has been removed. Raises
 * if the value is not an observer. */
relics_observer *rlua_check_observer(lua_State *L, int index);

/* Removes all observers written in Lua, from a world that outlives the Lua state. */
void rlua_observers_unregister(rlua_world *world);

/* Defines the observer class, and adds world:observe() and world:emit(). */
void rlua_open_observers(lua_State *L, rlua_state *state);

#endif
