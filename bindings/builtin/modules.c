/* Loads the built-in modules. They have globals and a `require` of their own, so that no script can
 * reach the private modules, or break the library by assigning to a global such as `pairs`. */
#include "bindings/builtin/builtin.h"
#include "bindings/runtime/state.h"

/* The key of that `require` in the Lua registry. Tests fetch it through the debug library. */
#define REQUIRE_KEY "relics.require"

enum { LOADED = 1, GLOBALS, OUTER_REQUIRE }; /* The upvalues of library_require(). */

static const rlua_builtin *find_module(const char *name) {
    const rlua_builtin *module = rlua_builtins;
    while (module->name && strcmp(module->name, name) != 0) {
        module++;
    }
    return module->name ? module : NULL;
}

static void push_loader(lua_State *L, const rlua_builtin *module) {
    if (module->open) {
        lua_pushcfunction(L, module->open);
        return;
    }
    const char *chunk = lua_pushfstring(L, "=[relics] %s", module->name);
    if (luaL_loadbufferx(L, module->source, module->size, chunk, "t") != LUA_OK) {
        lua_error(L);
    }
    lua_pushvalue(L, lua_upvalueindex(GLOBALS));
    lua_setupvalue(L, -2, 1);
}

/* The `require` of built-in modules. Other libraries, such as lua-cjson, come from the `require`
 * that the state had when the library was opened. */
static int library_require(lua_State *L) {
    static const char prefix[] = "relics.";
    const char *name = luaL_checkstring(L, 1);
    if (lua_getfield(L, lua_upvalueindex(LOADED), name) != LUA_TNIL) {
        return 1;
    }
    const rlua_builtin *module = find_module(name);
    if (module && module->is_text) {
        lua_pushlstring(L, module->source, module->size);
        return 1;
    }
    if (module) {
        push_loader(L, module);
    } else if (strncmp(name, prefix, strlen(prefix)) != 0 &&
               lua_isfunction(L, lua_upvalueindex(OUTER_REQUIRE))) {
        lua_pushvalue(L, lua_upvalueindex(OUTER_REQUIRE));
    } else {
        rlua_error(L, RELICS_ERR_UNKNOWN_NAME, "module '%s' is not available", name);
    }
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, lua_upvalueindex(LOADED), name);
    return 1;
}

void rlua_push_builtin(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

/* Pushes the globals of built-in modules: a copy of the state's global C functions and libraries.
 * Anything that a host adds later is found through __index, in the state's own globals. */
static void push_library_globals(lua_State *L) {
    int copy = lua_gettop(L) + 1, globals = copy + 1, libraries = copy + 2, key = copy + 3;
    lua_newtable(L);
    lua_pushglobaltable(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    for (lua_pushnil(L); lua_next(L, globals); lua_settop(L, key)) {
        lua_pushvalue(L, key);
        lua_rawget(L, libraries);
        if (lua_iscfunction(L, -2) || lua_rawequal(L, -1, -2)) {
            lua_copy(L, key, -1);
            lua_insert(L, -2);
            lua_rawset(L, copy);
        }
    }
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, globals);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, copy);
    lua_settop(L, copy);
}

static void make_require(lua_State *L, int relics, int native) {
    lua_newtable(L);
    lua_pushvalue(L, relics);
    lua_setfield(L, -2, "relics");
    lua_pushvalue(L, native);
    lua_setfield(L, -2, "relics.native");
    push_library_globals(L);
    lua_pushglobaltable(L);
    lua_pushliteral(L, "require");
    lua_rawget(L, -2);
    lua_remove(L, -2);
    lua_pushvalue(L, -2);
    lua_insert(L, -4);
    lua_pushcclosure(L, library_require, OUTER_REQUIRE);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
    lua_setfield(L, -2, "require");
    lua_pop(L, 1);
}

/* The loader of a public module in package.preload. Its upvalue is the module's name. */
static int load_public(lua_State *L) {
    rlua_push_builtin(L, lua_tostring(L, lua_upvalueindex(1)));
    return 1;
}

/* Fills package.preload, and pushes a Lua table that maps each module's name to `is_public`. */
static void list_modules(lua_State *L, lua_CFunction open) {
    lua_newtable(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, open);
    lua_setfield(L, -2, "relics");
    for (const rlua_builtin *module = rlua_builtins; module->name; module++) {
        lua_pushboolean(L, module->is_public);
        lua_setfield(L, -3, module->name);
        if (module->is_public) {
            lua_pushstring(L, module->name);
            lua_pushcclosure(L, load_public, 1);
            lua_setfield(L, -2, module->name);
        }
    }
    lua_pop(L, 1);
}

/* Lua registers the metatable of its large buffers before it fills it in. If memory ran out between
 * the two, no long string could be built again, and so nothing could be saved. This makes that
 * metatable early, after discarding any half-made one. */
static void prepare_buffers(lua_State *L) {
    static const char name[] = "_UBOX*";
    int top = lua_gettop(L);
    if (luaL_getmetatable(L, name) == LUA_TTABLE && lua_getfield(L, -1, "__close") == LUA_TNIL) {
        lua_pushnil(L);
        lua_setfield(L, LUA_REGISTRYINDEX, name);
    }
    luaL_Buffer buffer;
    luaL_buffinitsize(L, &buffer, 2 * (size_t)LUAL_BUFFERSIZE);
    luaL_pushresult(&buffer);
    lua_settop(L, top);
}

void rlua_open_builtins(lua_State *L, lua_CFunction open) {
    prepare_buffers(L);
    int native = lua_gettop(L);
    make_require(L, native - 1, native);
    list_modules(L, open);
    lua_setfield(L, native, "builtins");
    rlua_push_builtin(L, "relics.extend");
    lua_insert(L, -3);
    lua_call(L, 2, 0);
}
