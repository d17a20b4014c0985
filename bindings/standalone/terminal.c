/* The terminal and the system's time, as far as the command line needs them. Lines are read with
 * libedit if the build has it. */
#include "src/platform/features.h"

#include "bindings/standalone/standalone.h"
#include "src/platform/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <unistd.h>
#endif

#if RLUA_EDITLINE
#include <editline/readline.h>
#include <langinfo.h>
#include <locale.h>
#endif

static int host_is_terminal(lua_State *L) {
    static const char *const streams[] = {"stdin", "stdout", "stderr", NULL};
    int stream = luaL_checkoption(L, 1, NULL, streams);
#ifdef _WIN32
    lua_pushboolean(L, rlua_is_console(stream));
#else
    lua_pushboolean(L, isatty(stream));
#endif
    return 1;
}

static int host_sleep(lua_State *L) {
    double seconds = luaL_checknumber(L, 1);
    luaL_argcheck(L, seconds >= 0 && seconds < 1, 1, "not a fraction of a second");
    rl_sleep((int32_t)(seconds * RL_SECOND));
    return 0;
}

static int read_unedited_line(lua_State *L, const char *prompt) {
    fputs(prompt, stdout);
    fflush(stdout);
#ifdef _WIN32
    if (rlua_is_console(0)) {
        return rlua_console_read_line(L);
    }
#endif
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
static int is_editing(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* libedit drops the characters that the locale lacks. So the user's locale applies while libedit
 * runs, or UTF-8 if that locale is missing or only ASCII, and scripts keep their own. Returns the
 * locale to give to leave_locale(). */
static locale_t enter_locale(void) {
    locale_t user = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    const char *codeset = user ? nl_langinfo_l(CODESET, user) : "ASCII";
    if (strstr(codeset, "ASCII") || !strcmp(codeset, "ANSI_X3.4-1968")) {
        locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", user);
        user = utf8 ? utf8 : user;
    }
    return uselocale(user);
}

static void leave_locale(locale_t previous) {
    locale_t user = uselocale(previous);
    if (user != previous) {
        freelocale(user);
    }
}

static int read_edited_line(lua_State *L, const char *prompt) {
    locale_t previous = enter_locale();
    char *line = readline(prompt);
    leave_locale(previous);
    lua_pushstring(L, line);
    free(line);
    return 1;
}
#endif

static int host_read_line(lua_State *L) {
    const char *prompt = luaL_checkstring(L, 1);
#if RLUA_EDITLINE
    if (is_editing()) {
        return read_edited_line(L, prompt);
    }
#endif
    return read_unedited_line(L, prompt);
}

static int host_save_line(lua_State *L) {
    const char *text = luaL_checkstring(L, 1);
#if RLUA_EDITLINE
    if (*text && is_editing()) {
        locale_t previous = enter_locale();
        add_history(text);
        leave_locale(previous);
    }
#endif
    (void)text;
    return 0;
}

const luaL_Reg rlua_terminal_functions[] = {
    {"isTerminal", host_is_terminal}, {"sleep", host_sleep}, {"readLine", host_read_line},
    {"saveLine", host_save_line},     {NULL, NULL},
};
