/* The module relics.scripts.core: what the reloading of scripts cannot do through the public API.
 */
#ifndef RLUA_SCRIPTS_H
#define RLUA_SCRIPTS_H

#include "world.h"

int rlua_open_scripts(lua_State *L);

extern const luaL_Reg rlua_checkpoint_functions[];
extern const luaL_Reg rlua_parking_functions[];
extern const luaL_Reg rlua_redeclaration_functions[];

/* Pushes a zeroed userdata, with one user value, whose `finalize` runs when it is closed or
 * collected. */
void *rlua_new_record(lua_State *L, const char *name, size_t size, lua_CFunction finalize);

#endif
