/* The modules that are compiled into the library. The build generates their table from sources.txt,
 * so that the bindings need not name any addon. */
#ifndef RLUA_BUILTIN_BUILTIN_H
#define RLUA_BUILTIN_BUILTIN_H

#include <stdbool.h>
#include <stddef.h>

#include <lua.h>

/* One built-in module, written in either Lua or C. */
typedef struct rlua_builtin {
    const char *name;   /* The name that `require` takes. */
    const char *source; /* Its Lua source, with no terminating zero; NULL for a C module. */
    size_t size;        /* The length of `source`, in bytes. */
    lua_CFunction open; /* The loader of a C module; NULL for a Lua module. */
    bool is_public;     /* Scripts can require it. Otherwise only built-in modules can. */
    bool is_text;       /* `source` is not Lua, but the string that the module returns. */
} rlua_builtin;

/* An entry of the table, for each kind of module in sources.txt. `bytes` is an array. */
#define RLUA_PUBLIC_MODULE(name, bytes)                                                            \
    {name, (const char *)(bytes), sizeof(bytes), NULL, true, false},
#define RLUA_LUA_MODULE(name, bytes)                                                               \
    {name, (const char *)(bytes), sizeof(bytes), NULL, false, false},
#define RLUA_TEXT_MODULE(name, bytes)                                                              \
    {name, (const char *)(bytes), sizeof(bytes), NULL, false, true},
#define RLUA_C_MODULE(name, open) {name, NULL, 0, open, false, false},

/* Every built-in module. The list ends with a NULL name. */
extern const rlua_builtin rlua_builtins[];

/* Makes the built-in modules available, and adds the parts of the API that are written in Lua. It
 * pops two Lua tables: the `relics` module and, above that, `relics.native`. `open` becomes the
 * loader of `relics` in package.preload. */
void rlua_open_builtins(lua_State *L, lua_CFunction open);

/* Pushes a module, public or not, loading it if need be. The library must be open. */
void rlua_push_builtin(lua_State *L, const char *name);

#endif
