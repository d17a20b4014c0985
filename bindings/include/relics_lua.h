/* Relics in a Lua 5.4 or 5.5 state: opening the library, and passing its objects between C and Lua.
 *
 * Functions that return a status never raise. The others are for use inside a lua_CFunction, and
 * raise as Lua's own do. */
#ifndef RELICS_LUA_H
#define RELICS_LUA_H

#include <relics.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

/* The loader of `require "relics"`. Running it again gives the same module. */
RELICS_API int luaopen_relics(lua_State *L);

/* Opens the library in a host's state, so that `require` finds it and its addons. Scripts share
 * the types of `registry`, which the state retains; with NULL the state gets a registry of its own,
 * on its own allocator. Opening again does nothing. Returns RELICS_ERR_CONFLICT if the state
 * already has another registry, or `registry` is in use by another state. */
RELICS_API relics_status relics_lua_open(lua_State *L, relics_registry *registry);

/* Returns the state's registry, opening the library if need be. The state owns the reference. */
RELICS_API relics_registry *relics_lua_registry(lua_State *L);

/* Pushes a world of the state's registry, always as the same userdata while it is open. A world
 * that the host made stays the host's: scripts cannot close it, and once the host destroys it their
 * calls on it raise `closed`. */
RELICS_API void relics_lua_push_world(lua_State *L, relics_world *world);

/* Returns the world at `index`, or raises if that is not an open world. Anything that lets Lua
 * allocate can run a finalizer that closes the world, after which calls on it fail with
 * RELICS_ERR_CLOSED. */
RELICS_API relics_world *relics_lua_check_world(lua_State *L, int index);

/* Pushes an entity of a world that has been pushed, or nil if the entity is gone or the world is
 * closed. */
RELICS_API void relics_lua_push_entity(lua_State *L, relics_world *world, relics_entity entity);

/* Pushes a list of `count` entities, leaving out those that are gone. Finalizers can run meanwhile,
 * so they must be unable to change or free `entities`. */
RELICS_API void relics_lua_push_entities(lua_State *L, relics_world *world,
                                         const relics_entity *entities, size_t count);

/* Returns the id of the entity at `index`, or zero if it is gone. Raises if the value is not an
 * entity of `world`, or the world is closed. */
RELICS_API relics_entity relics_lua_check_entity(lua_State *L, int index, relics_world *world);

/* Pushes a type of the state's registry, always as the same userdata. */
RELICS_API void relics_lua_push_type(lua_State *L, const relics_type *type);

/* Returns the component, relationship or event type at `index`, or raises if it is none. */
RELICS_API const relics_type *relics_lua_check_type(lua_State *L, int index);

/* Returns the type of the value at `index`, such as `Position { x = 1 }`, or the type that is
 * there. Returns NULL for anything else. */
RELICS_API const relics_type *relics_lua_type_of(lua_State *L, int index);

/* Returns the query at `index`, or raises if it is none. The userdata owns the query, and its
 * `where` and index refinements work only while that userdata is kept alive. */
RELICS_API relics_query *relics_lua_check_query(lua_State *L, int index);

/* Raises unless the value at `index` is nil or a table whose keys are all among `keys`, a list that
 * ends with NULL. `what` names the call in the message. */
RELICS_API void relics_lua_check_options(lua_State *L, int index, const char *what,
                                         const char *const *keys);

/* Raises the failure of a call into the core as a coded error at the script's line, with
 * relics_registry_error() as its message. If a Lua callback caused the failure, the callback's
 * error is raised instead. It does not return. */
RELICS_API int relics_lua_raise(lua_State *L, relics_status status);

/* Raises a coded error at the script's line, with a message in the format of lua_pushfstring(). It
 * does not return. */
RELICS_API int relics_lua_error(lua_State *L, relics_status status, const char *format, ...);

/* Returns RELICS_ERR_LIMIT, with a message in the registry, if the state's instruction budget is
 * used up. A function that can run for long should ask now and then, and give up. It never raises.
 */
RELICS_API relics_status relics_lua_check_budget(lua_State *L);

#ifdef __cplusplus
}
#endif

#include <relics_lua/function.h>

#endif
