/* The C functions that the interpreter gives to its command line, the Lua module relics.cli.
 * lua/relics/cli.lua describes each one. */
#ifndef RLUA_STANDALONE_STANDALONE_H
#define RLUA_STANDALONE_STANDALONE_H

#include <lauxlib.h>
#include <lua.h>

/* terminal.c */

/* isTerminal(), now(), sleep(), readLine() and saveLine(). */
extern const luaL_Reg rlua_terminal_functions[];

/* interrupt.c */

/* catchStop() and stopSignal(). */
extern const luaL_Reg rlua_interrupt_functions[];

/* Until rlua_interrupt_disarm(), Ctrl-C raises an error in whatever `L` is running. */
void rlua_interrupt_arm(lua_State *L);

/* Restores the default actions of SIGINT and SIGTERM, and cancels an error not yet raised. */
void rlua_interrupt_disarm(void);

#endif
