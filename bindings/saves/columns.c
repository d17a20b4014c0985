/* Converts the columns of a binary image to Lua lists, and back. JSON and SQLite saves are
 * translated in Lua, and these are the loops that run for every field of every entity. */
#include "bindings/saves/saves.h"
#include "src/type/number.h"

#include <float.h>
#include <math.h>

/* Returns the kind in which an image stores the kind at `index`. Strings, `any` values and entities
 * are stored as integers. */
static relics_kind check_kind(lua_State *L, int index) {
    lua_Integer kind = luaL_checkinteger(L, index);
    luaL_argcheck(L, kind >= 0 && kind <= RELICS_ANY, index, "not a kind");
    if (kind == RELICS_STRING || kind == RELICS_ANY) {
        return RELICS_U32;
    }
    return kind == RELICS_ENTITY ? RELICS_I64 : (relics_kind)kind;
}

static int check_count(lua_State *L, int index) {
    lua_Integer count = luaL_checkinteger(L, index);
    luaL_argcheck(L, count >= 0 && count < INT32_MAX, index, "not a count");
    return (int)count;
}

/* Aligned storage for one cell of any kind. */
typedef union cell {
    uint64_t integer;
    double number;
} cell;

int rlua_saves_read_column(lua_State *L) {
    size_t length;
    const char *bytes = luaL_checklstring(L, 1, &length);
    size_t offset = (size_t)luaL_checkinteger(L, 2) - 1;
    relics_kind kind = check_kind(L, 3);
    int count = check_count(L, 4);
    size_t size = rl_saved_size(kind);
    luaL_argcheck(L, offset <= length && (size_t)count <= (length - offset) / size, 4, "too many");
    bool finite = true;
    lua_createtable(L, count, 0);
    for (int i = 1; i <= count; i++, offset += size) {
        cell value = {0};
        rl_copy_little(&value, bytes + offset, size, 1);
        if (rl_kind_is_float(kind)) {
            lua_pushnumber(L, rl_load_float(kind, &value));
            finite = finite && isfinite(lua_tonumber(L, -1));
        } else if (kind == RELICS_BOOL) {
            lua_pushboolean(L, value.integer != 0);
        } else {
            lua_pushinteger(L, rl_load_integer(kind, &value));
        }
        lua_rawseti(L, -2, i);
    }
    lua_pushinteger(L, (lua_Integer)offset + 1);
    lua_pushboolean(L, finite);
    return 3;
}

/* Stores the value on top of the stack if it fits the kind as it is. Otherwise returns false, so
 * that Lua can convert the value or refuse it with a reason. */
static bool to_cell(lua_State *L, relics_kind kind, cell *out) {
    if (kind == RELICS_BOOL) {
        return lua_isboolean(L, -1) && rlua_to_scalar(L, -1, kind, out);
    }
    if (!rl_kind_is_float(kind)) {
        return lua_isinteger(L, -1) && rl_store_integer(kind, out, lua_tointeger(L, -1));
    }
    double number = lua_tonumber(L, -1);
    return lua_type(L, -1) == LUA_TNUMBER && !lua_isinteger(L, -1) &&
           (kind == RELICS_F64 || !isfinite(number) || fabs(number) <= FLT_MAX) &&
           rl_store_float(kind, out, number);
}

int rlua_saves_pack_column(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    relics_kind kind = check_kind(L, 2);
    int count = check_count(L, 3);
    size_t size = rl_saved_size(kind);
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, size * (size_t)count);
    for (int i = 0; i < count; i++) {
        cell value = {0};
        lua_rawgeti(L, 1, i + 1);
        if (!to_cell(L, kind, &value)) {
            return 0;
        }
        lua_pop(L, 1);
        rl_copy_little(bytes + size * (size_t)i, &value, size, 1);
    }
    luaL_pushresultsize(&buffer, size * (size_t)count);
    return 1;
}

/* Whether the value on top of the stack is a Lua table whose keys are all in the set at `keys`. */
static bool has_only(lua_State *L, int keys) {
    int object = lua_gettop(L);
    bool known = lua_istable(L, object);
    for (lua_pushnil(L); known && lua_next(L, object); lua_settop(L, object + 1)) {
        lua_copy(L, -2, -1);
        known = lua_rawget(L, keys) != LUA_TNIL;
    }
    lua_settop(L, object);
    return known;
}

int rlua_saves_find_invalid(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    for (lua_Integer i = 1; lua_rawgeti(L, 1, i) != LUA_TNIL; i++) {
        if (!has_only(L, 2)) {
            lua_pushinteger(L, i);
            return 1;
        }
        lua_pop(L, 1);
    }
    return 0;
}
