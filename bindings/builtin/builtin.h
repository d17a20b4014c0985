/* The table of built-in modules. The build generates it (see builtin/generate.c), so that the
 * bindings need not name any Lua module or addon. */
#ifndef RLUA_BUILTIN_BUILTIN_H
#define RLUA_BUILTIN_BUILTIN_H

#include <stdbool.h>
#include <stddef.h>

#include <lua.h>

/* A module written in Lua has `source` and `size`; one written in C has `open`. */
typedef struct rlua_builtin {
    const char *name;
    const char *source;
    size_t size;
    lua_CFunction open;
    bool is_public; /* scripts can require it, and not only other built-in modules */
} rlua_builtin;

/* Ends with an entry whose name is NULL. */
extern const rlua_builtin rlua_builtins[];

/* Pops `relics` and, above it, the table that is to be relics.native. It makes the modules
 * available, and adds the parts of the API that are written in Lua. `open` loads `relics` itself.
 */
void rlua_open_builtins(lua_State *L, lua_CFunction open);

/* Pushes a module, public or not, in a state whose library is open. */
void rlua_push_builtin(lua_State *L, const char *name);

#endif
