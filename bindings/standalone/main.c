/* relics-lua, the interpreter.
 *
 * The command line is the Lua module relics.cli. It runs in a coroutine, and yields each piece of
 * the user's code to be called here, on the main thread. So a script sees the same stack, hooks and
 * tracebacks as it does in lua5.4. */
#include "bindings/builtin/builtin.h"
#include "bindings/standalone/standalone.h"

#include <stdio.h>
#include <stdlib.h>

#include <lualib.h>
#include <relics_lua.h>

/* Turns any error value into a message, with a traceback unless the value describes itself. */
static int describe_error(lua_State *L) {
    const char *message = lua_tostring(L, 1);
    if (!message) {
        if (luaL_callmeta(L, 1, "__tostring") && lua_type(L, -1) == LUA_TSTRING) {
            return 1;
        }
        message = lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1));
    }
    luaL_traceback(L, L, message, 1);
    return 1;
}

static void move_values(lua_State *L, lua_State *from, lua_State *to, int count) {
    if (!lua_checkstack(to, count + LUA_MINSTACK)) {
        luaL_error(L, "too many values");
    }
    lua_xmove(from, to, count);
}

/* Calls the function and arguments that `cli` has yielded, `count` values in all. Pushes onto `cli`
 * what pcall would return, and returns how many values that is. */
static int call_for_cli(lua_State *L, lua_State *cli, int count) {
    lua_pushcfunction(L, describe_error);
    int handler = lua_gettop(L);
    move_values(L, cli, L, count);
    rlua_interrupt_arm(L);
    int status = lua_pcall(L, count - 1, LUA_MULTRET, handler);
    rlua_interrupt_disarm();

    int results = lua_gettop(L) - handler;
    lua_pushboolean(cli, status == LUA_OK);
    move_values(L, L, cli, results);
    lua_pop(L, 1);
    return results + 1;
}

static int host_ignore_environment(lua_State *L) {
    /* The package library reads this flag and its paths only as it opens, so open it again and copy
     * the paths from there. That replaces the global `require`, which is put back. */
    lua_pushboolean(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
    lua_pushcfunction(L, luaopen_package);
    lua_getglobal(L, "require");
    lua_insert(L, -2);
    lua_call(L, 0, 1);
    lua_insert(L, -2);
    lua_setglobal(L, "require");

    lua_getglobal(L, LUA_LOADLIBNAME);
    lua_getfield(L, -2, "path");
    lua_setfield(L, -2, "path");
    lua_getfield(L, -2, "cpath");
    lua_setfield(L, -2, "cpath");
    return 0;
}

/* Pushes the table of C functions that relics.cli is given. */
static void push_host(lua_State *L) {
    lua_newtable(L);
    luaL_setfuncs(L, rlua_terminal_functions, 0);
    luaL_setfuncs(L, rlua_interrupt_functions, 0);
    lua_pushcfunction(L, host_ignore_environment);
    lua_setfield(L, -2, "ignoreEnvironment");
    lua_pushliteral(L, "relics-lua " RLUA_VERSION ", on " LUA_COPYRIGHT);
    lua_setfield(L, -2, "version");
}

/* Takes argv and returns the exit status. */
static int protected_main(lua_State *L) {
    char **argv = lua_touserdata(L, 1);
    luaL_checkversion(L);
    /* Lua 5.5 starts with warnings on, and its own interpreter turns them off. */
    lua_warning(L, "@off", 0);
    luaL_openlibs(L);
    luaL_requiref(L, "relics", luaopen_relics, 0);
    lua_gc(L, LUA_GCGEN, 0, 0);

    lua_State *cli = lua_newthread(L);
    rlua_push_builtin(L, "relics.cli");
    push_host(L);
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_xmove(L, cli, 3);

    int count = 2;
    int status;
    while ((status = lua_resume(cli, L, count, &count)) == LUA_YIELD) {
        count = call_for_cli(L, cli, count);
    }
    lua_xmove(cli, L, 1);
    return status == LUA_OK ? 1 : lua_error(L);
}

int main(int argc, char **argv) {
    const char *program = argc > 0 && *argv[0] ? argv[0] : "relics-lua";
#ifdef _WIN32
    rlua_console_prepare();
#endif
    lua_State *L = luaL_newstate();
    if (!L) {
        fprintf(stderr, "%s: not enough memory\n", program);
        return EXIT_FAILURE;
    }
    lua_pushcfunction(L, protected_main);
    lua_pushlightuserdata(L, argv);
    int code = EXIT_FAILURE;
    if (lua_pcall(L, 1, 1, 0) == LUA_OK) {
        code = (int)lua_tointeger(L, -1);
    } else {
        const char *message = lua_tostring(L, -1);
        fprintf(stderr, "%s: %s\n", program, message ? message : "unknown error");
    }
    lua_close(L);
    return code;
}
