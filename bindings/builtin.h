/* The table of built-in modules. The build generates it (see builtin/generate.c), so that the
 * bindings need not name any Lua module or addon. */
#ifndef RLUA_BUILTIN_H
#define RLUA_BUILTIN_H

#include <stddef.h>

#include <lua.h>

/* A module written in Lua has `source` and `size`; one written in C has `open`. */
typedef struct rlua_builtin {
    const char *name;
    const char *source;
    size_t size;
    lua_CFunction open;
} rlua_builtin;

/* Ends with an entry whose name is NULL. */
extern const rlua_builtin rlua_builtins[];

#endif
