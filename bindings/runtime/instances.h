/* The classes of relics.class(), and their instances: Lua tables whose metatable is such a class.
 *
 * Built-in Lua modules have the same look-ups, as `native.className(metatable)` and
 * `native.classNamed(name)`, which give nil if there is no such class. */
#ifndef RLUA_RUNTIME_INSTANCES_H
#define RLUA_RUNTIME_INSTANCES_H

#include "bindings/runtime/state.h"

/* Returns the name of the class at `index`, or NULL if the value is not a class. The name lasts as
 * long as the Lua state. It needs two free stack slots. */
const char *rlua_name_of_class(lua_State *L, int index);

/* Returns the name of the class that the value at `index` is an instance of, or NULL. A class is
 * not an instance. It needs three free stack slots. */
const char *rlua_class_of_instance(lua_State *L, int index);

/* Pushes the class of that name and returns true, or else pushes nil. */
bool rlua_push_class_named(lua_State *L, const char *name);

/* Pops a class, and makes the Lua table below it an instance. A sandbox allows no finalizers, so
 * there the class's __gc is not armed. It needs three free stack slots. */
void rlua_set_class(lua_State *L);

/* Adds relics.class() and the look-ups for built-in modules. */
void rlua_open_instances(lua_State *L, rlua_state *state);

#endif
