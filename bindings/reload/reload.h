/* The module relics.scripts.core: what the reloading of scripts cannot do through the public API.
 */
#ifndef RLUA_RELOAD_RELOAD_H
#define RLUA_RELOAD_RELOAD_H

#include "bindings/value/types.h"

int rlua_open_scripts(lua_State *L);

extern const luaL_Reg rlua_checkpoint_functions[];
extern const luaL_Reg rlua_detachment_functions[];

#endif
