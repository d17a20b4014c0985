/* The private module relics.scripts.core: the parts of loading and reloading scripts that Lua
 * cannot do through the public API. The reload itself is in lua/relics/scripts.lua. */
#ifndef RLUA_RELOAD_RELOAD_H
#define RLUA_RELOAD_RELOAD_H

#include "bindings/value/types.h"

/* module.c */

/* Pushes the module, with the functions below and rlua_redeclaration_functions. */
int rlua_open_scripts(lua_State *L);

/* checkpoint.c */

/* The module's functions that take, keep and restore a checkpoint. */
extern const luaL_Reg rlua_checkpoint_functions[];

/* copies.c */

/* The module's functions that copy, compare and restore scripts' tables and upvalues. */
extern const luaL_Reg rlua_copy_functions[];

/* Pops a metatable or nil, and gives it to the Lua table at the absolute `index`. In a sandbox that
 * arms no finalizer. */
void rlua_replace_metatable(lua_State *L, int index);

/* Whether the value at `index` is a function that is written in Lua. */
static inline bool rlua_is_lua_function(lua_State *L, int index) {
    return lua_isfunction(L, index) && !lua_iscfunction(L, index);
}

/* redirect.c */

/* The module's functions that look inside closures, and replace the references to old ones. */
extern const luaL_Reg rlua_redirection_functions[];

/* systems.c */

/* The module's functions that detach, reattach and discard a system. */
extern const luaL_Reg rlua_detachment_functions[];

#endif
