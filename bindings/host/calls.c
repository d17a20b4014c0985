/* The host's calls that load, reload and watch scripts, and supply their files. Each runs a
 * function of the Lua module relics.host in a protected call, so no Lua error reaches the host. */
#include "bindings/host/host.h"

/* A call of relics.host[name]([world], path, ...), and its result. */
typedef struct host_call host_call;
struct host_call {
    const char *name;
    void (*push)(lua_State *L, const host_call *); /* Pushes further arguments; may be NULL. */
    relics_world *world;                           /* NULL if the function takes none. */
    const char *path;
    const void *data; /* For `push`, with `size`. */
    size_t size;
    bool frees_scripts;        /* It unloads scripts, even if they have not filled the memory. */
    bool polls;                /* It has done nothing if it has no result. */
    relics_registry *registry; /* Gets the error's message; NULL until it is known. */
    lua_Integer count;         /* The result, if it is a number. */
    const char *text;          /* The result, if it is a string. The Lua function keeps it alive. */
};

relics_status rlua_host_failure(lua_State *L, relics_registry *registry, int result) {
    const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "a script failed";
    const char *text;
    relics_status status =
        result == LUA_ERRMEM ? RELICS_ERR_NO_MEMORY : rlua_status_in(message, &text);
    return registry ? relics_fail(registry, status, "%s", message) : status;
}

static int call_protected(lua_State *L) {
    host_call *call = lua_touserdata(L, 1);
    relics_registry *registry = relics_lua_registry(L);
    call->registry = call->registry ? call->registry : registry;
    rlua_push_builtin(L, "relics.host");
    lua_getfield(L, -1, call->name);
    int function = lua_gettop(L);
    if (call->world) {
        relics_lua_push_world(L, call->world);
    }
    lua_pushstring(L, call->path);
    if (call->push) {
        call->push(L, call);
    }
    lua_call(L, lua_gettop(L) - function, 1);
    call->text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    call->count = lua_tointeger(L, -1);
    return 0;
}

/* Frees what the scripts that are gone held. Lua would not always do so in time: the collection
 * that follows a failed allocation frees nothing that a finalizer can reach, and none follows the
 * failures of the core or of a string buffer. */
static void collect_scripts(lua_State *L, rlua_limits *limits) {
    for (int index = RLUA_STATE_ERROR; index <= RLUA_STATE_TRACEBACK; index++) {
        lua_pushnil(limits->state->ref_stack);
        lua_replace(limits->state->ref_stack, index);
    }
    lua_gc(L, LUA_GCCOLLECT);
    lua_gc(L, LUA_GCCOLLECT); /* The first only runs the finalizers. */
    limits->reserve_open |= limits->was_full;
    limits->was_full = false;
}

/* Runs the call protected, and returns its status. */
static relics_status run_call(lua_State *L, host_call *call) {
    if (call->world) {
        RL_TRY(relics_lua_open(L, call->registry));
    }
    if (!lua_checkstack(L, 2)) {
        return call->registry ? rl_no_memory(call->registry) : RELICS_ERR_NO_MEMORY;
    }
    lua_pushcfunction(L, call_protected);
    lua_pushlightuserdata(L, call);
    int result = rlua_pcall_limited(L, 1, 0, 0, false);
    if (result == LUA_OK) {
        return RELICS_OK;
    }
    relics_status status = rlua_host_failure(L, call->registry, result);
    lua_pop(L, 1);
    return status;
}

/* Raises a heap's limit for a load, and returns the limit to put back. */
static size_t make_room(rl_heap *heap) {
    size_t limit = heap->limit;
    heap->limit = rlua_load_limit(limit, heap->bytes);
    return limit;
}

/* The state's limits are bypassed except while a script's own code runs, and that code has room
 * even if the memory is full. So a host can always unload or replace the script that filled it. */
static relics_status call_host(lua_State *L, host_call *call) {
    rlua_limits *limits = rlua_limits_of(L);
    relics_world *world = call->world;
    call->registry = world ? relics_world_registry(world) : NULL;
    /* Only a call from outside Lua gets more; otherwise a script could renew its own budget. */
    lua_Debug caller;
    if (!limits || lua_getstack(L, 0, &caller)) {
        return run_call(L, call);
    }
    relics_lua_renew_budget(L);
    if (!world) {
        return run_call(L, call);
    }
    rlua_add_load_time(limits);
    relics_world_retain(world);
    size_t world_limit = make_room(&world->heap);
    size_t registry_limit = make_room(&call->registry->heap);
    limits->host_limit = rlua_load_limit(limits->memory_limit, limits->bytes);
    limits->limit_bypass = rlua_callback_level(limits);
    relics_status status = run_call(L, call);
    bool idle = call->polls && status == RELICS_OK && !call->text && !call->count;
    if (limits->memory_limit && (call->frees_scripts || (limits->was_full && !idle))) {
        collect_scripts(L, limits);
    }
    relics_lua_renew_budget(L); /* What follows must not inherit the load's time. */
    limits->limit_bypass = 0;
    limits->host_limit = 0;
    call->registry->heap.limit = registry_limit;
    world->heap.limit = world_limit;
    relics_world_release(world);
    return status;
}

/* A file's bytes, which belong to the host. They are copied in a protected call, so that they are
 * released even if Lua runs out of memory. */
typedef struct file_contents {
    const void *bytes;
    size_t size;
} file_contents;

static void push_contents(lua_State *L, void *argument) {
    const file_contents *contents = argument;
    lua_pushlstring(L, contents->bytes, contents->size);
}

static int return_file_error(lua_State *L, const char *verb, const char *path) {
    lua_pushnil(L);
    lua_pushfstring(L, "the host cannot %s '%s'", verb, path);
    return 2;
}

/* read(path) -> bytes | nil, message */
static int files_read(lua_State *L) {
    const relics_lua_files *files = lua_touserdata(L, lua_upvalueindex(1));
    const char *path = rlua_check_name(L, 1);
    file_contents contents = {0};
    if (!files->read || !files->read(files->context, path, &contents.bytes, &contents.size)) {
        return return_file_error(L, "read", path);
    }
    int result = rlua_protect(L, push_contents, &contents, 0);
    if (files->release) {
        files->release(files->context, contents.bytes, contents.size);
    }
    return result == LUA_OK ? 1 : lua_error(L);
}

/* write(path, bytes) -> true | nil, message */
static int files_write(lua_State *L) {
    const relics_lua_files *files = lua_touserdata(L, lua_upvalueindex(1));
    const char *path = rlua_check_name(L, 1);
    size_t size = 0;
    const char *bytes = luaL_checklstring(L, 2, &size);
    if (!files->write || !files->write(files->context, path, bytes, size)) {
        return return_file_error(L, "write", path);
    }
    lua_pushboolean(L, true);
    return 1;
}

static void push_files(lua_State *L, const host_call *call) {
    static const luaL_Reg functions[] = {
        {"read", files_read}, {"write", files_write}, {NULL, NULL}};
    luaL_newlibtable(L, functions);
    memcpy(lua_newuserdatauv(L, sizeof(relics_lua_files), 0), call->data, sizeof(relics_lua_files));
    luaL_setfuncs(L, functions, 1);
}

relics_status relics_lua_set_files(lua_State *L, const relics_lua_files *files) {
    return call_host(
        L, &(host_call){.name = "setFiles", .push = files ? push_files : NULL, .data = files});
}

static void push_text(lua_State *L, const host_call *call) {
    lua_pushlstring(L, call->data, call->size);
}

relics_status relics_lua_provide(lua_State *L, const char *path, const char *text, size_t size) {
    host_call call = {.name = "provide", .path = path, .data = text, .size = size};
    call.push = text ? push_text : NULL;
    return call_host(L, &call);
}

relics_status relics_lua_use(lua_State *L, relics_world *world, const char *path) {
    return call_host(L, &(host_call){.name = "use", .world = world, .path = path});
}

relics_status relics_lua_unuse(lua_State *L, relics_world *world, const char *path) {
    host_call call = {.name = "unuse", .world = world, .path = path, .frees_scripts = true};
    return call_host(L, &call);
}

relics_status relics_lua_reload(lua_State *L, relics_world *world, const char *path,
                                size_t *count) {
    host_call call = {.name = "reload", .world = world, .path = path, .polls = true};
    relics_status status = call_host(L, &call);
    if (count) {
        *count = (size_t)call.count;
    }
    return status;
}

const char *relics_lua_watch(lua_State *L, relics_world *world) {
    host_call call = {.name = "watch", .world = world, .polls = true};
    return call_host(L, &call) == RELICS_OK ? call.text
                                            : relics_registry_error(relics_world_registry(world));
}
