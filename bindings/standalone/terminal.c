/* The terminal and the system's time, as far as the command line needs them. Lines are read with
 * libedit if the build has it. */
#include "bindings/standalone/standalone.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#if RLUA_EDITLINE
#include <editline/readline.h>
#endif

static int host_is_terminal(lua_State *L) {
    static const char *const streams[] = {"stdin", "stdout", "stderr", NULL};
    lua_pushboolean(L, isatty(luaL_checkoption(L, 1, NULL, streams)));
    return 1;
}

static int host_now(lua_State *L) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    lua_pushnumber(L, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
    return 1;
}

static int host_sleep(lua_State *L) {
    double seconds = luaL_checknumber(L, 1);
    luaL_argcheck(L, seconds >= 0 && seconds < 1, 1, "not a fraction of a second");
    struct timespec span = {.tv_nsec = (long)(seconds * 1e9)};
    nanosleep(&span, NULL);
    return 0;
}

static int read_unedited_line(lua_State *L, const char *prompt) {
    fputs(prompt, stdout);
    fflush(stdout);
    int byte = getchar();
    if (byte == EOF) {
        return 0;
    }
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (; byte != EOF && byte != '\n'; byte = getchar()) {
        luaL_addchar(&line, (char)byte);
    }
    luaL_pushresult(&line);
    return 1;
}

#if RLUA_EDITLINE
static int read_edited_line(lua_State *L, const char *prompt) {
    /* libedit drops characters outside ASCII unless the locale allows them. So the user's locale
     * applies during this call, and scripts keep their own. */
    locale_t user = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    locale_t previous = uselocale(user);
    char *line = readline(prompt);
    if (line && *line) {
        add_history(line);
    }
    uselocale(previous);
    if (user) {
        freelocale(user);
    }
    lua_pushstring(L, line);
    free(line);
    return 1;
}
#endif

static int host_read_line(lua_State *L) {
    const char *prompt = luaL_checkstring(L, 1);
#if RLUA_EDITLINE
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
        return read_edited_line(L, prompt);
    }
#endif
    return read_unedited_line(L, prompt);
}

const luaL_Reg rlua_terminal_functions[] = {
    {"isTerminal", host_is_terminal}, {"now", host_now}, {"sleep", host_sleep},
    {"readLine", host_read_line},     {NULL, NULL},
};
