/* Running scripts from a C host: making a state, giving it files, and using and reloading scripts.
 *
 * Nothing here raises. After a failure relics_registry_error() has the message, with its file and
 * line. A script's own error is RELICS_ERR_CALLBACK; a `relics[code]` error has that status. */
#ifndef RELICS_LUA_HOST_H
#define RELICS_LUA_HOST_H

#include <relics_lua.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The options of relics_lua_create(). A field that is zero takes its default. */
typedef struct relics_lua_desc {
    /* The types to share with scripts. Default: a new registry; see relics_lua_registry(). */
    relics_registry *registry;
    /* The allocator of the state, and of a new registry. Default: realloc and free. */
    relics_alloc_fn alloc;
    void *alloc_context; /* Passed to `alloc` as its context. */
    /* The most bytes that the state may use, counting a new registry and its worlds. A registry
     * that the host gives may grow by as much again, and its worlds have limits of their own. Once
     * it is full, loading a script can take an eighth more. Default: no limit. */
    size_t memory_limit;
    /* The most Lua instructions for each tick of a world that the host made, and for each call that
     * this header declares on scripts. Work in C is limited with them, to 60 ns of processor time
     * for each, and at least 0.6 s; a load has 2 s more. Default: no limit. */
    uint64_t instruction_budget;
    /* Scripts get no io, os, debug or bytecode, make no worlds, touch no files, and can require
     * only `relics`, `relics.json`, the addons listed, and the modules in their own folders. */
    bool sandbox;
    relics_names addons; /* The addons that a sandbox allows, such as "spatial". */
} relics_lua_desc;

/* Makes a state with Lua's libraries and Relics open, and stores it in `*out` on success. `desc`
 * may be NULL. Free the state with lua_close(), before or after its worlds are destroyed. */
RELICS_API relics_status relics_lua_create(const relics_lua_desc *desc, lua_State **out);

/* Renews the instruction budget of a state from relics_lua_create(), for a host that calls into Lua
 * between ticks. It does nothing in a state that has no budget. */
RELICS_API void relics_lua_renew_budget(lua_State *L);

/* Whether the state is a sandbox. A host function that touches files or sockets should ask. */
RELICS_API bool relics_lua_sandboxed(lua_State *L);

/* The calls below work in any state, and open the library in it if need be. */

/* The host's replacement for the file system. */
typedef struct relics_lua_files {
    /* Gives a file's bytes, which must stay valid until `release`. Returns false if there is no
     * such file. */
    bool (*read)(void *context, const char *path, const void **bytes, size_t *size);
    /* Called once after each successful `read`, when the bytes have been copied. It may be NULL. */
    void (*release)(void *context, const void *bytes, size_t size);
    /* Replaces a file, completely or not at all, and returns whether it did. If it is NULL, saving
     * fails with RELICS_ERR_IO. */
    bool (*write)(void *context, const char *path, const void *bytes, size_t size);
    void *context; /* Passed to each of the functions above. */
} relics_lua_files;

/* Makes scripts, modules and saves go through `files`, which is copied, instead of the disk. NULL
 * goes back to the disk. */
RELICS_API relics_status relics_lua_set_files(lua_State *L, const relics_lua_files *files);

/* Copies `size` bytes of `text` as the script or module at `path`, which then takes precedence over
 * any file there. A NULL `text` removes the copy. */
RELICS_API relics_status relics_lua_provide(lua_State *L, const char *path, const char *text,
                                            size_t size);

/* Loads the script at `path` into a world, as world:use(path) does. */
RELICS_API relics_status relics_lua_use(lua_State *L, relics_world *world, const char *path);

/* Unloads the script at `path` from a world, as world:unuse(path) does. */
RELICS_API relics_status relics_lua_unuse(lua_State *L, relics_world *world, const char *path);

/* Reloads the script at `path`, or with NULL every script that has changed. Unless `count` is NULL,
 * it receives the number reloaded. After a failure the old code keeps running. */
RELICS_API relics_status relics_lua_reload(lua_State *L, relics_world *world, const char *path,
                                           size_t *count);

/* Reloads scripts soon after they are saved; call it between ticks. Returns NULL if nothing
 * happened, or a message that says what was reloaded or what failed, valid until the next call. */
RELICS_API const char *relics_lua_watch(lua_State *L, relics_world *world);

#ifdef __cplusplus
}
#endif

#endif
