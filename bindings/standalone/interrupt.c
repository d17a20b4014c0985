/* Handles Ctrl-C. It normally raises an error in the running script, as in lua5.4, and a second one
 * kills the process.
 *
 * After catchStop(), which a game loop calls, the first SIGINT or SIGTERM only asks the loop to
 * stop after its tick. If the tick has not ended a second later, a message says so, and the next
 * signal raises the error. */
#include "bindings/standalone/standalone.h"

#include <signal.h>

/* Signal handlers are global to the process, so these two variables must be too. */
static lua_State *volatile running;
static volatile sig_atomic_t stop_signal;

static void raise_interrupted(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted!");
}

/* Setting a hook is the one call that Lua allows in a signal handler. */
static void interrupt_script(int number) {
    rlua_set_handler(number, NULL, false);
    lua_sethook(running, raise_interrupted,
                LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
}

static void explain_wait(int number) {
    (void)number;
    rlua_set_handler(RLUA_INTERRUPT, interrupt_script, false);
    rlua_set_handler(RLUA_TERMINATE, interrupt_script, false);
    rlua_say_in_handler("\nrelics-lua: waiting for the tick to end; Ctrl-C abandons it\n");
}

static void request_stop(int number) {
    /* timeout(1) and similar tools signal both a process and its group. So repeated signals are
     * ignored until explain_wait() has run. */
    if (!stop_signal) {
        stop_signal = number;
        rlua_set_alarm(1);
    }
}

void rlua_interrupt_arm(lua_State *L) {
    running = L;
    rlua_set_handler(RLUA_INTERRUPT, interrupt_script, false);
}

void rlua_interrupt_disarm(void) {
    rlua_set_alarm(0);
    rlua_set_handler(RLUA_INTERRUPT, NULL, false);
    rlua_set_handler(RLUA_TERMINATE, NULL, false);
    if (lua_gethook(running) == raise_interrupted) {
        lua_sethook(running, NULL, 0, 0);
    }
}

static int host_catch_stop(lua_State *L) {
    (void)L;
    rlua_set_handler(RLUA_ALARM, explain_wait, true);
    rlua_set_handler(RLUA_INTERRUPT, request_stop, true);
    rlua_set_handler(RLUA_TERMINATE, request_stop, true);
    return 0;
}

static int host_stop_signal(lua_State *L) {
    if (!stop_signal) {
        return 0;
    }
    rlua_set_alarm(0);
    lua_pushinteger(L, stop_signal);
    return 1;
}

const luaL_Reg rlua_interrupt_functions[] = {
    {"catchStop", host_catch_stop},
    {"stopSignal", host_stop_signal},
    {NULL, NULL},
};
