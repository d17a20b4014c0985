/* The C functions that the interpreter gives to its command line, the Lua module relics.cli.
 * lua/relics/cli.lua describes each one. */
#ifndef RLUA_STANDALONE_STANDALONE_H
#define RLUA_STANDALONE_STANDALONE_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>

/* console.c, on Windows alone. The streams are 0, 1 and 2: input, output and errors. */

/* Sets the console up for the rest of the process. */
void rlua_console_prepare(void);

/* Whether a stream is the console. */
bool rlua_is_console(int stream);

/* Pushes a line from the console and returns 1, or returns 0 at the end of the input. */
int rlua_console_read_line(lua_State *L);

/* terminal.c */

/* isTerminal(), sleep(), readLine() and saveLine(). */
extern const luaL_Reg rlua_terminal_functions[];

/* signals.c */

/* SIGINT, SIGALRM and SIGTERM. On Windows the first is Ctrl-C, and the last is Ctrl-Break or the
 * closing of the console. */
enum { RLUA_INTERRUPT = 2, RLUA_ALARM = 14, RLUA_TERMINATE = 15, RLUA_SIGNAL_COUNT };

/* A signal's handler. It may make only the calls that are safe in one, such as the three below. */
typedef void rlua_handler(int number);

/* Sets a signal's handler, or with NULL its default action. With `restarts`, a system call that the
 * signal interrupts goes on afterwards. */
void rlua_set_handler(int number, rlua_handler *handler, bool restarts);

/* Sends RLUA_ALARM after that many seconds, or with zero cancels it. */
void rlua_set_alarm(unsigned seconds);

/* Writes to the standard error, without its buffer or its lock. */
void rlua_say_in_handler(const char *text);

/* interrupt.c */

/* catchStop() and stopSignal(). */
extern const luaL_Reg rlua_interrupt_functions[];

/* Until rlua_interrupt_disarm(), Ctrl-C raises an error in whatever `L` is running. */
void rlua_interrupt_arm(lua_State *L);

/* Restores the default actions of SIGINT and SIGTERM, and cancels an error not yet raised. */
void rlua_interrupt_disarm(void);

#endif
