/* Shallow copies of scripts' objects, by which a reload sees what a load has changed and takes that
 * back. An object is a Lua table, whose entries are its fields and its metatable, or a Lua
 * function, whose entries are its upvalues by number. Nothing here runs a metamethod. */
#include "bindings/reload/reload.h"
#include "bindings/runtime/instances.h"

/* The key under which a copy has its table's metatable. */
static void push_metatable_key(lua_State *L) {
    static const char key = 0;
    lua_pushlightuserdata(L, (void *)&key);
}

/* Pushes the metatable of the Lua table at `object`, or nil. */
static void push_metatable(lua_State *L, int object) {
    if (!lua_getmetatable(L, object)) {
        lua_pushnil(L);
    }
}

static bool is_metatable_key(lua_State *L, int index) {
    push_metatable_key(L);
    bool same = lua_rawequal(L, index, -1);
    lua_pop(L, 1);
    return same;
}

/* Pushes the entry of the object at `object` whose key is at `key`. Both indices are absolute. */
static void push_entry(lua_State *L, int object, int key) {
    if (!lua_istable(L, object)) {
        if (!lua_getupvalue(L, object, (int)lua_tointeger(L, key))) {
            lua_pushnil(L);
        }
    } else if (lua_islightuserdata(L, key) && is_metatable_key(L, key)) {
        push_metatable(L, object);
    } else {
        lua_pushvalue(L, key);
        lua_rawget(L, object);
    }
}

void rlua_replace_metatable(lua_State *L, int index) {
    lua_pushvalue(L, index);
    lua_insert(L, -2);
    if (lua_isnil(L, -1)) {
        lua_setmetatable(L, -2);
    } else {
        rlua_set_class(L);
    }
    lua_pop(L, 1);
}

/* As push_entry(), but pops a value and stores it. */
static void set_entry(lua_State *L, int object, int key) {
    if (!lua_istable(L, object)) {
        if (!lua_setupvalue(L, object, (int)lua_tointeger(L, key))) {
            lua_pop(L, 1);
        }
    } else if (lua_islightuserdata(L, key) && is_metatable_key(L, key)) {
        rlua_replace_metatable(L, object);
    } else {
        lua_pushvalue(L, key);
        lua_insert(L, -2);
        lua_rawset(L, object);
    }
}

/* Pushes a copy of the object at the absolute index `object`. */
static void push_copy(lua_State *L, int object) {
    if (!lua_istable(L, object)) {
        lua_newtable(L);
        for (int i = 1; lua_getupvalue(L, object, i); i++) {
            lua_rawseti(L, -2, i);
        }
        return;
    }
    int count = 0, listed = 0;
    for (lua_pushnil(L); lua_next(L, object); lua_pop(L, 1), count++) {
        listed += lua_isinteger(L, -2) && lua_tointeger(L, -2) == listed + 1;
    }
    lua_createtable(L, listed, count - listed);
    for (lua_pushnil(L); lua_next(L, object);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
    if (lua_getmetatable(L, object)) {
        push_metatable_key(L);
        lua_insert(L, -2);
        lua_rawset(L, -3);
    }
}

/* Pops two values, and says whether they are the same. NaN is NaN here, and 1 is not 1.0. */
static bool pop_same(lua_State *L) {
    bool same = lua_rawequal(L, -1, -2);
    if (lua_type(L, -1) == LUA_TNUMBER && lua_type(L, -2) == LUA_TNUMBER) {
        same = same ? lua_isinteger(L, -1) == lua_isinteger(L, -2)
                    : !lua_rawequal(L, -1, -1) && !lua_rawequal(L, -2, -2);
    }
    lua_pop(L, 2);
    return same;
}

/* Deals with an entry that differs from the copy's. Its key is on top of the stack, and stays. */
typedef void change_visit(lua_State *L, int object, int copy);

/* Visits the keys that the copy lacks, and then those whose values differ from the copy's. Returns
 * how many entries it has looked at. */
static uint64_t each_change(lua_State *L, int object, int copy, change_visit *visit) {
    int key = lua_gettop(L) + 1;
    uint64_t count = 0;
    bool is_table = lua_istable(L, object);
    for (int i = 1; !is_table && lua_getupvalue(L, object, i); i++, count++) {
        lua_rawgeti(L, copy, i);
        if (!pop_same(L)) {
            lua_pushinteger(L, i);
            visit(L, object, copy);
            lua_pop(L, 1);
        }
    }
    if (!is_table) {
        return count;
    }
    push_metatable_key(L);
    push_metatable(L, object);
    lua_pushvalue(L, key);
    uint64_t shared = lua_rawget(L, copy) != LUA_TNIL;
    if (!pop_same(L)) {
        visit(L, object, copy);
    }
    lua_pop(L, 1);
    for (lua_pushnil(L); lua_next(L, object); count++) {
        lua_pushvalue(L, key);
        shared += lua_rawget(L, copy) != LUA_TNIL;
        if (!pop_same(L)) {
            visit(L, object, copy);
        }
    }
    /* Only if the copy has keys that the table has lost does it need searching for them. */
    uint64_t copied = 0;
    for (lua_pushnil(L); lua_next(L, copy); lua_pop(L, 1)) {
        copied++;
    }
    for (lua_pushnil(L); copied != shared && lua_next(L, copy); lua_settop(L, key)) {
        push_entry(L, object, key);
        if (lua_isnil(L, -1) && !is_metatable_key(L, key)) {
            lua_settop(L, key);
            visit(L, object, copy);
        }
    }
    lua_settop(L, key - 1);
    return count + copied;
}

static void check_object(lua_State *L, int index) {
    luaL_argcheck(L, lua_istable(L, index) || rlua_is_lua_function(L, index), index, "no object");
}

/* copy(object) -> copy */
static int copies_copy(lua_State *L) {
    check_object(L, 1);
    push_copy(L, 1);
    return 1;
}

/* get(object, key) -> value */
static int copies_get(lua_State *L) {
    check_object(L, 1);
    lua_settop(L, 2);
    push_entry(L, 1, 2);
    return 1;
}

/* set(object, key, value) */
static int copies_set(lua_State *L) {
    check_object(L, 1);
    lua_settop(L, 3);
    luaL_argcheck(L, !is_metatable_key(L, 2) || lua_isnil(L, 3) || lua_istable(L, 3), 3,
                  "no table");
    set_entry(L, 1, 2);
    return 0;
}

/* The list is in the slot above the copy, and is made when it is first needed. */
static void list_key(lua_State *L, int object, int copy) {
    (void)object;
    if (lua_isnil(L, copy + 1)) {
        lua_newtable(L);
        lua_replace(L, copy + 1);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, copy + 1, (lua_Integer)lua_rawlen(L, copy + 1) + 1);
}

/* changes(object, copy) -> the keys whose entries differ, or nil; how many entries were compared */
static int copies_changes(lua_State *L) {
    check_object(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    lua_pushnil(L);
    lua_pushinteger(L, (lua_Integer)each_change(L, 1, 2, list_key));
    return 2;
}

static void restore_entry(lua_State *L, int object, int copy) {
    lua_pushvalue(L, -1);
    lua_rawget(L, copy);
    set_entry(L, object, lua_gettop(L) - 1);
}

/* restore(copies). It needs memory only to put back a key that a table has lost. */
static int copies_restore(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        if (lua_istable(L, 3)) {
            each_change(L, 2, 3, restore_entry);
        }
    }
    return 0;
}

/* The stack indices in copies_capture(). */
enum { COPIES = 1, ROOTS, FILES, KNOWN, WORKLIST, OBJECT, COPY };

/* Whether the object at OBJECT is a script's to copy. A table with a finalizer or a protected
 * metatable stands for something else, as an addon's handle does. */
static bool is_open(lua_State *L) {
    bool open;
    if (lua_istable(L, OBJECT)) {
        open = luaL_getmetafield(L, OBJECT, "__metatable") == LUA_TNIL &&
               luaL_getmetafield(L, OBJECT, "__gc") == LUA_TNIL;
    } else {
        lua_Debug info;
        lua_pushvalue(L, OBJECT);
        lua_getinfo(L, ">S", &info);
        open = *info.source == '@' && lua_getfield(L, FILES, info.source + 1) != LUA_TNIL;
    }
    lua_settop(L, OBJECT);
    return open;
}

static bool is_in(lua_State *L, int set, int index) {
    lua_pushvalue(L, index);
    bool found = lua_rawget(L, set) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

/* Adds to the worklist the objects among the keys and values of the Lua table at `from`, and
 * returns how many entries it has. */
static lua_Integer add_objects(lua_State *L, int from, lua_Integer *count) {
    int key = lua_gettop(L) + 1;
    lua_Integer entries = 0;
    for (lua_pushnil(L); lua_next(L, from); lua_pop(L, 1), entries++) {
        for (int index = key; index <= key + 1; index++) {
            if ((lua_istable(L, index) || rlua_is_lua_function(L, index)) &&
                !is_in(L, COPIES, index) && !(lua_istable(L, KNOWN) && is_in(L, KNOWN, index))) {
                lua_pushvalue(L, index);
                lua_pushboolean(L, false);
                lua_rawset(L, COPIES);
                lua_pushvalue(L, index);
                lua_rawseti(L, WORKLIST, ++*count);
            }
        }
    }
    return entries;
}

/* capture(copies, roots, files, [known]) -> copies, how many entries it copied. It adds every
 * object that the keys and values of `roots` lead to, without passing through those that are keys
 * of `copies` or of `known`. Each gets its copy, or false if it is not open. A function is open if
 * its path is a key of `files`. */
static int copies_capture(lua_State *L) {
    for (int index = COPIES; index <= FILES; index++) {
        luaL_checktype(L, index, LUA_TTABLE);
    }
    lua_settop(L, KNOWN);
    lua_newtable(L);
    lua_Integer count = 0, entries = 0;
    for (add_objects(L, ROOTS, &count); count; lua_settop(L, WORKLIST)) {
        lua_rawgeti(L, WORKLIST, count--);
        if (is_open(L)) {
            push_copy(L, OBJECT);
            entries += add_objects(L, COPY, &count);
            lua_rawset(L, COPIES);
        }
    }
    lua_settop(L, COPIES);
    lua_pushinteger(L, entries);
    return 2;
}

/* metatableKey() -> the key that stands for a table's metatable */
static int copies_metatable_key(lua_State *L) {
    push_metatable_key(L);
    return 1;
}

const luaL_Reg rlua_copy_functions[] = {
    {"capture", copies_capture},
    {"changes", copies_changes},
    {"copy", copies_copy},
    {"get", copies_get},
    {"set", copies_set},
    {"metatableKey", copies_metatable_key},
    {"restoreCopies", copies_restore},
    {NULL, NULL},
};
