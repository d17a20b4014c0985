/* Running scripts from a C host: making a state, giving it files, and using and reloading scripts.
 *
 * Nothing here raises. After a failure relics_registry_error() has the message, with its file and
 * line. An error of the script's own is RELICS_ERR_CALLBACK; a coded one has its status. */
#ifndef RELICS_LUA_HOST_H
#define RELICS_LUA_HOST_H

#include <relics_lua.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct relics_lua_desc {
    /* The types to share with scripts. Default: a new registry; see relics_lua_registry(). */
    relics_registry *registry;
    relics_alloc_fn alloc; /* for the state, and for a new registry; default: realloc and free */
    void *alloc_context;
    /* In bytes; default: none. It covers a new registry and its worlds too. A given registry may
     * grow by as much again, and its worlds have limits of their own. */
    size_t memory_limit;
    /* Lua instructions for each tick of a host's world, and each call below; default: no limit. */
    uint64_t instruction_budget;
    /* Scripts get no io, os, debug or bytecode, make no worlds, touch no files, and can require
     * only `relics`, the addons listed, and the modules in their own folders. */
    bool sandbox;
    relics_names addons; /* such as "spatial" */
} relics_lua_desc;

/* Makes a state with Lua's libraries and Relics open. `desc` may be NULL. lua_close() frees it,
 * before or after its worlds are destroyed. */
RELICS_API relics_status relics_lua_create(const relics_lua_desc *desc, lua_State **out);

/* Renews the instruction budget of such a state, for a host that calls into it between ticks. */
RELICS_API void relics_lua_renew_budget(lua_State *L);

/* Whether the state is a sandbox, for a function of the host's that touches files or sockets. */
RELICS_API bool relics_lua_sandboxed(lua_State *L);

/* The calls below work in any state, and open the library in it if need be. */

typedef struct relics_lua_files {
    /* Lends a file's bytes until `release`, which may be NULL. False if there is no such file. */
    bool (*read)(void *context, const char *path, const void **bytes, size_t *size);
    void (*release)(void *context, const void *bytes, size_t size);
    /* Replaces a file, whole or not at all. If it is NULL, saving is RELICS_ERR_IO. */
    bool (*write)(void *context, const char *path, const void *bytes, size_t size);
    void *context;
} relics_lua_files;

/* Makes scripts, modules and saves go through the host instead of the disk; NULL ends that. */
RELICS_API relics_status relics_lua_set_files(lua_State *L, const relics_lua_files *files);

/* Copies `text` as the script or module at `path`, ahead of any file; NULL `text` withdraws it. */
RELICS_API relics_status relics_lua_provide(lua_State *L, const char *path, const char *text,
                                            size_t size);

/* As world:use(path) and world:unuse(path). */
RELICS_API relics_status relics_lua_use(lua_State *L, relics_world *world, const char *path);
RELICS_API relics_status relics_lua_unuse(lua_State *L, relics_world *world, const char *path);

/* Reloads that script, or with NULL all that have changed. `count` may be NULL. After a failure
 * the old code runs on. */
RELICS_API relics_status relics_lua_reload(lua_State *L, relics_world *world, const char *path,
                                           size_t *count);

/* Call it between ticks to reload scripts soon after they are saved. It returns NULL, or a text on
 * what was reloaded or why not, which is valid until the next call. */
RELICS_API const char *relics_lua_watch(lua_State *L, relics_world *world);

#ifdef __cplusplus
}
#endif

#endif
