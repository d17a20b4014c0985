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

/* systems.c */

/* The module's functions that detach, reattach and discard a system. */
extern const luaL_Reg rlua_detachment_functions[];

#endif
