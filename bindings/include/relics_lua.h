/* Relics in a Lua 5.4 state: opening the library, and passing its objects between C and Lua.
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
 * the types of `registry`, which serves one state at a time; with NULL the state gets a registry of
 * its own, on its own allocator. Opening again does nothing, unless the registry is another, which
 * is RELICS_ERR_CONFLICT. */
RELICS_API relics_status relics_lua_open(lua_State *L, relics_registry *registry);

/* The registry of the state, in which it opens the library if need be. */
RELICS_API relics_registry *relics_lua_registry(lua_State *L);

/* Pushes a world of the state's registry, always as the same userdata. A world that the host made
 * is lent: scripts cannot close it, and when the host destroys it their handles turn `closed`. */
RELICS_API void relics_lua_push_world(lua_State *L, relics_world *world);

/* The open world at `index`. Anything that lets Lua allocate can run a finalizer that closes it,
 * after which calls on it fail with RELICS_ERR_CLOSED. */
RELICS_API relics_world *relics_lua_check_world(lua_State *L, int index);

/* Pushes an entity of a world that has been pushed, or nil if it is gone. */
RELICS_API void relics_lua_push_entity(lua_State *L, relics_world *world, relics_entity entity);

/* Pushes an array of those of the entities that are not gone. Finalizers can run meanwhile, so the
 * list must be out of their reach. */
RELICS_API void relics_lua_push_entities(lua_State *L, relics_world *world,
                                         const relics_entity *entities, size_t count);

/* The entity of `world` at `index`; zero if it is gone. */
RELICS_API relics_entity relics_lua_check_entity(lua_State *L, int index, relics_world *world);

RELICS_API void relics_lua_push_type(lua_State *L, const relics_type *type);
RELICS_API const relics_type *relics_lua_check_type(lua_State *L, int index);

/* The query at `index`. Its `where` and index refinements are its filter, and need the userdata
 * to be kept alive. */
RELICS_API relics_query *relics_lua_check_query(lua_State *L, int index);

/* Checks that the value at `index` is nil or a table with only these keys, the last being NULL.
 * `what` names the call in the message. */
RELICS_API void relics_lua_check_options(lua_State *L, int index, const char *what,
                                         const char *const *keys);

/* Raises the failure of a call into the core as a coded error at the script's line. */
RELICS_API int relics_lua_raise(lua_State *L, relics_status status);

/* Raises a coded error with a message in the format of lua_pushfstring(). */
RELICS_API int relics_lua_error(lua_State *L, relics_status status, const char *format, ...);

#ifdef __cplusplus
}
#endif

#endif
