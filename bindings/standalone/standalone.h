/* What the interpreter's C side lends to the command line, which is the Lua module relics.cli.
 * lua/relics/cli.lua describes each function. */
#ifndef RLUA_STANDALONE_STANDALONE_H
#define RLUA_STANDALONE_STANDALONE_H

#include <lauxlib.h>
#include <lua.h>

extern const luaL_Reg rlua_terminal_functions[];
extern const luaL_Reg rlua_interrupt_functions[];

/* Until rlua_interrupt_disarm(), Ctrl-C raises an error in whatever `L` is running. */
void rlua_interrupt_arm(lua_State *L);
void rlua_interrupt_disarm(void);

#endif
