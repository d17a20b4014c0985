/* The module relics.scripts.core: what the reloading of scripts cannot do through the public API.
 */
#ifndef RLUA_SCRIPTS_H
#define RLUA_SCRIPTS_H

#include "storage/convert.h"
#include "world.h"

int rlua_open_scripts(lua_State *L);

extern const luaL_Reg rlua_checkpoint_functions[];
extern const luaL_Reg rlua_parking_functions[];
extern const luaL_Reg rlua_redeclaration_functions[];

/* Pushes a zeroed userdata, with one user value, whose `finalize` runs when it is closed or
 * collected. */
void *rlua_new_record(lua_State *L, const char *name, size_t size, lua_CFunction finalize);

/* Migrates the number at `index`, which an `any` field held. Unlike a store, it refuses to lose an
 * integer's digits or to overflow. */
static inline bool rlua_convert_number(lua_State *L, int index, relics_kind kind, void *lane) {
    return lua_isinteger(L, index)
               ? rl_lane_convert(kind, lane, RELICS_I64, &(int64_t){lua_tointeger(L, index)})
               : rl_lane_convert(kind, lane, RELICS_F64, &(double){lua_tonumber(L, index)});
}

#endif
