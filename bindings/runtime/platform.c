/* The private module relics.platform, which gives src/platform/ to the built-in Lua modules and to
 * the addons. lua/relics/platform.lua describes each function. */
#include "bindings/runtime/state.h"

#include "src/platform/clock.h"
#include "src/platform/files.h"
#include "src/platform/system.h"

#include <errno.h>
#include <time.h>

enum { TOKEN_SIZE = 16 };

/* Pushes a function's results for `error`, which is zero, an errno or RL_NOT_A_FILE. */
static int push_outcome(lua_State *L, int error) {
    if (!error) {
        lua_pushboolean(L, true);
        return 1;
    }
    lua_pushnil(L);
    lua_pushstring(L, error == RL_NOT_A_FILE ? "it is not a regular file" : strerror(error));
    lua_pushboolean(L, error == ENOENT);
    return 3;
}

static void close_stream(void *block) {
    if (*(FILE **)block) {
        fclose(*(FILE **)block);
    }
}

/* Pushes a guard for a stream that has yet to be opened. */
static FILE **guard_stream(lua_State *L) {
    return rlua_guard(L, rlua_state_of(L), sizeof(FILE *), close_stream);
}

/* Closes a stream, and returns the bytes in `buffer` or else the failure. */
static int end_read(lua_State *L, FILE **stream, luaL_Buffer *buffer) {
    int error = ferror(*stream) ? (errno ? errno : EIO) : 0;
    rlua_guard_end((void *)stream);
    luaL_pushresult(buffer);
    return error ? push_outcome(L, error) : 1;
}

static int platform_read(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    lua_Integer wanted = luaL_optinteger(L, 2, LUA_MAXINTEGER);
    FILE **file = guard_stream(L);
    int64_t size = 0;
    int error = rl_file_open(path, file, &size);
    int64_t start = wanted < 0 && size + wanted > 0 ? size + wanted : 0;
    uint64_t count = (uint64_t)((wanted >= 0 && wanted < size ? wanted : size) - start);
    error = error ? error : count > SIZE_MAX / 2 ? EFBIG : rl_file_seek(*file, start);
    if (error) {
        rlua_guard_end((void *)file);
        return push_outcome(L, error);
    }
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, (size_t)count);
    luaL_addsize(&buffer, fread(bytes, 1, (size_t)count, *file));
    return end_read(L, file, &buffer);
}

static int platform_read_stream(lua_State *L) {
    const char *path = rlua_check_name(L, 1);
    size_t limit = (size_t)luaL_checkinteger(L, 2);
    FILE **stream = guard_stream(L);
    int error = rl_stream_open(path, stream);
    if (error) {
        return push_outcome(L, error);
    }
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    for (size_t got = LUAL_BUFFERSIZE; got == LUAL_BUFFERSIZE && luaL_bufflen(&buffer) <= limit;) {
        got = fread(luaL_prepbuffer(&buffer), 1, LUAL_BUFFERSIZE, *stream);
        luaL_addsize(&buffer, got);
    }
    return end_read(L, stream, &buffer);
}

static int platform_write(lua_State *L) {
    size_t size;
    const char *bytes = luaL_optlstring(L, 2, NULL, &size);
    return push_outcome(L, rl_file_replace(luaL_checkstring(L, 1), bytes, size));
}

static int platform_is_regular(lua_State *L) {
    int error = rl_file_inspect(luaL_checkstring(L, 1), &(bool){false});
    lua_pushboolean(L, false);
    return error == RL_NOT_A_FILE ? 1 : push_outcome(L, error);
}

static int platform_has_hard_links(lua_State *L) {
    bool linked;
    rl_file_inspect(luaL_checkstring(L, 1), &linked);
    lua_pushboolean(L, linked);
    return 1;
}

static int platform_follow_links(lua_State *L) {
    char path[RL_PATH_SIZE];
    int error = rl_follow_links(luaL_checkstring(L, 1), path);
    lua_pushstring(L, error ? NULL : path);
    return error ? push_outcome(L, error) : 1;
}

static int platform_remove(lua_State *L) {
    return push_outcome(L, rl_file_remove(luaL_checkstring(L, 1)));
}

static int platform_make_folder(lua_State *L) {
    return push_outcome(L, rl_folder_make(luaL_checkstring(L, 1)));
}

/* A folder's names on their way into the Lua table on top of the stack. */
typedef struct folder_listing {
    lua_State *L;
    const char *name;
    lua_Integer count;
    int result; /* Lua's status. After an error, that has taken the table's place. */
} folder_listing;

static void append_name(lua_State *L, void *argument) {
    folder_listing *listing = argument;
    lua_pushstring(L, listing->name);
    lua_rawseti(L, -2, ++listing->count);
}

/* No error may be raised while the folder is open. */
static bool visit_name(void *context, const char *name) {
    folder_listing *listing = context;
    listing->name = name;
    listing->result = rlua_protect(listing->L, append_name, listing, 1);
    return listing->result == LUA_OK;
}

static int platform_list(lua_State *L) {
    const char *path = rlua_check_name(L, 1);
    folder_listing listing = {.L = L, .result = LUA_OK};
    lua_newtable(L);
    int error = rl_folder_list(path, visit_name, &listing);
    return listing.result != LUA_OK ? lua_error(L) : error ? push_outcome(L, error) : 1;
}

static int platform_date(lua_State *L) {
    struct tm parts = {0};
    char text[64];
    int microseconds = rl_utc_time(&parts);
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(text + length, sizeof text - length, ".%06d+00:00", microseconds);
    lua_pushstring(L, text);
    return 1;
}

static int platform_seconds(lua_State *L) {
    lua_pushnumber(L, rl_steady_seconds());
    return 1;
}

static int platform_token(lua_State *L) {
    unsigned char bytes[TOKEN_SIZE];
    char text[2 * TOKEN_SIZE + 1];
    if (!rl_system_random(bytes, sizeof bytes)) {
        rlua_error(L, RELICS_ERR_IO, "the system gives no random bytes");
    }
    for (size_t i = 0; i < TOKEN_SIZE; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    }
    lua_pushstring(L, text);
    return 1;
}

int rlua_open_platform(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"date", platform_date},
        {"followLinks", platform_follow_links},
        {"hasHardLinks", platform_has_hard_links},
        {"isRegular", platform_is_regular},
        {"list", platform_list},
        {"makeFolder", platform_make_folder},
        {"read", platform_read},
        {"readStream", platform_read_stream},
        {"remove", platform_remove},
        {"seconds", platform_seconds},
        {"token", platform_token},
        {"write", platform_write},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    lua_pushliteral(L, RL_SEPARATORS);
    lua_setfield(L, -2, "separators");
    return 1;
}
