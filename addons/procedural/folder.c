/* The module relics.addons.procedural.folder: one function that lists a folder, which Lua's own
 * library cannot do. A to-be-closed userdata holds the stream, so an error cannot leak it. */
#define _POSIX_C_SOURCE 200809L

#include "../support/object.h"

#include <dirent.h>
#include <errno.h>

int addon_open_folder(lua_State *L);

static const char stream_name[] = "folder stream";

static int close_stream(lua_State *L) {
    DIR **stream = luaL_checkudata(L, 1, stream_name);
    if (*stream) {
        closedir(*stream);
        *stream = NULL;
    }
    return 0;
}

/* list(path) -> names; or nil, message, whether the folder is missing */
static int list_folder(lua_State *L) {
    const char *path = addon_check_name(L, 1, "the folder");
    DIR **stream = lua_newuserdatauv(L, sizeof *stream, 0);
    *stream = NULL;
    luaL_setmetatable(L, stream_name);
    lua_toclose(L, -1);
    lua_newtable(L);

    *stream = opendir(path);
    for (lua_Integer count = 1; *stream; count++) {
        errno = 0;
        const struct dirent *entry = readdir(*stream);
        if (!entry) {
            break;
        }
        lua_pushstring(L, entry->d_name);
        lua_rawseti(L, -2, count);
    }
    if (*stream && errno == 0) {
        return 1;
    }
    int missing = errno == ENOENT;
    luaL_fileresult(L, 0, path);
    lua_pop(L, 1);
    lua_pushboolean(L, missing);
    return 3;
}

int addon_open_folder(lua_State *L) {
    luaL_newmetatable(L, stream_name);
    lua_pushcfunction(L, close_stream);
    lua_setfield(L, -2, "__close");
    lua_pushcfunction(L, list_folder);
    return 1;
}
