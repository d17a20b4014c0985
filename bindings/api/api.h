/* What the methods of worlds, entities, edges, systems and observers offer other folders. */
#ifndef RLUA_API_API_H
#define RLUA_API_API_H

#include "bindings/compiler/driver/driver.h"

/* Lets go of a world's core, closing it unless it is lent. */
void rlua_world_finalize(rlua_world *world);

/* The core's observer for the userdata at `index`; NULL once it is removed. */
relics_observer *rlua_check_observer(lua_State *L, int index);

/* Take a script's systems, tick callbacks and observers out of a world that outlives the state. */
void rlua_systems_unregister(relics_world *core);

void rlua_ticks_unregister(relics_world *core);

void rlua_observers_unregister(rlua_world *world);

/* Push a block with an entity's types, in the order of their names, or its neighbours. */
const relics_type **rlua_push_types_of(lua_State *L, const rlua_entity *entity, size_t *count);

const relics_entity *rlua_push_neighbours(lua_State *L, const rlua_entity *entity,
                                          const relics_type *type, relics_direction direction,
                                          size_t *count);

/* Each file's part of opening the library. */
void rlua_open_worlds(lua_State *L, rlua_state *state);
void rlua_open_reports(lua_State *L, rlua_state *state);
void rlua_open_entities(lua_State *L, rlua_state *state);
void rlua_open_spawning(lua_State *L, rlua_state *state);
void rlua_open_edges(lua_State *L, rlua_state *state);
void rlua_open_walks(lua_State *L, rlua_state *state);
void rlua_open_systems(lua_State *L, rlua_state *state);
void rlua_open_ticks(lua_State *L, rlua_state *state);
void rlua_open_observers(lua_State *L, rlua_state *state);

#endif
