/* The lifetime of the addons' userdata, argument checks, and growable arrays; see object.h.
 *
 * An object is freed at most once, and never while it is busy: a close that comes then is put off
 * until addon_leave(). */
#include "object.h"

#include <string.h>

/* Returns the object at `index`, open or closed, or raises. The size is compared first, so that a
 * foreign userdata is never read past its end. */
static addon_object *check_class(lua_State *L, int index, const addon_class *class) {
    addon_object *object = addon_test(L, index, class);
    if (!object) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "expected a %s, got %s (call methods with a colon)", class->name,
                         luaL_typename(L, index));
    }
    return object;
}

/* Frees what the object owns and releases its world, or defers that if the object is busy. */
static void close_object(addon_object *object) {
    if (object->busy) {
        object->close_pending = true;
    } else if (object->world) {
        object->class->free(object);
        relics_world_release(object->world);
        object->world = NULL;
    }
}

/* object:close(), which is also __gc and __close. Its upvalue is the class. */
static int object_close(lua_State *L) {
    close_object(check_class(L, 1, lua_touserdata(L, lua_upvalueindex(1))));
    return 0;
}

void addon_define_as(lua_State *L, const addon_class *class, const char *key,
                     const luaL_Reg *methods) {
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_pushlightuserdata(L, (void *)class);
    lua_pushcclosure(L, object_close, 1);
    lua_setfield(L, -2, "close");

    luaL_newmetatable(L, key);
    lua_pushstring(L, class->name);
    lua_setfield(L, -2, "__name");
    lua_getfield(L, -2, "close");
    lua_setfield(L, -2, "__gc");
    lua_getfield(L, -2, "close");
    lua_setfield(L, -2, "__close");
    lua_pushvalue(L, -2);
    lua_setfield(L, -2, "__index");
    lua_pushstring(L, class->name);
    lua_setfield(L, -2, "__metatable");
    lua_pop(L, 1);
}

void *addon_new(lua_State *L, const addon_class *class, int world, int extras) {
    addon_expect(L, world, "a world");
    addon_object *object = lua_newuserdatauv(L, class->size, 1 + extras);
    memset(object, 0, class->size);
    object->class = class;
    luaL_setmetatable(L, class->name);
    lua_pushvalue(L, world);
    lua_setiuservalue(L, -2, ADDON_USER_VALUE_WORLD);

    /* The world is fetched last: allocating can run a finalizer that closes it. */
    object->world = relics_lua_check_world(L, world);
    relics_world_retain(object->world);
    return object;
}

static void check_open(lua_State *L, const addon_object *object) {
    if (!object->world) {
        relics_lua_error(L, RELICS_ERR_CLOSED, "the %s is closed", object->class->name);
    }
}

void *addon_check(lua_State *L, int index, const addon_class *class) {
    addon_object *object = check_class(L, index, class);
    lua_getiuservalue(L, index, ADDON_USER_VALUE_WORLD);
    relics_lua_check_world(L, lua_gettop(L));
    lua_pop(L, 1);
    check_open(L, object);
    if (object->busy) {
        relics_lua_error(L, RELICS_ERR_BUSY, "the %s cannot be used while it is catching up",
                         class->name);
    }
    return object;
}

void addon_leave(lua_State *L, addon_object *object, relics_status status) {
    object->busy = false;
    if (object->close_pending || relics_world_closed(object->world)) {
        close_object(object);
    }
    if (status != RELICS_OK) {
        relics_lua_raise(L, status);
    }
    check_open(L, object);
}

void addon_expect(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TUSERDATA) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "expected %s, got %s", what,
                         luaL_typename(L, index));
    }
}

void addon_check_type(lua_State *L, int index, const char *what, int type) {
    if (lua_type(L, index) != type) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s must be a %s, got %s", what,
                         lua_typename(L, type), luaL_typename(L, index));
    }
}

double addon_check_number(lua_State *L, int index, const char *what) {
    addon_check_type(L, index, what, LUA_TNUMBER);
    return lua_tonumber(L, index);
}

lua_Integer addon_check_integer(lua_State *L, int index, const char *what, lua_Integer least,
                                lua_Integer most) {
    int is_number = lua_type(L, index) == LUA_TNUMBER, is_whole = 0;
    lua_Integer integer = is_number ? lua_tointegerx(L, index, &is_whole) : 0;
    if (!is_whole || integer < least || integer > most) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                         "%s must be a whole number from %I to %I, got %s", what, least, most,
                         is_number ? luaL_tolstring(L, index, NULL) : luaL_typename(L, index));
    }
    return integer;
}

const char *addon_check_name(lua_State *L, int index, const char *what) {
    addon_check_type(L, index, what, LUA_TSTRING);
    const char *name = lua_tostring(L, index);
    if (strlen(name) != lua_rawlen(L, index)) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s holds a zero byte", what);
    }
    return name;
}

void addon_push_numbers(lua_State *L, const double *numbers, int count) {
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushnumber(L, numbers[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

bool addon_grow(relics_world *world, void *items, uint32_t *capacity, size_t wanted, size_t size) {
    size_t grown = (size_t)*capacity + *capacity / 2 + 8;
    grown = grown < wanted ? wanted : grown;
    if (grown > UINT32_MAX || grown > SIZE_MAX / size) {
        return false;
    }
    unsigned char *memory;
    memcpy(&memory, items, sizeof memory);
    memory = relics_world_realloc(world, memory, *capacity * size, grown * size);
    if (!memory) {
        return false;
    }
    memset(memory + *capacity * size, 0, (grown - *capacity) * size);
    memcpy(items, &memory, sizeof memory);
    *capacity = (uint32_t)grown;
    return true;
}

void addon_free(relics_world *world, void *memory, size_t size) {
    if (memory) {
        relics_world_realloc(world, memory, size, 0);
    }
}

relics_status addon_no_memory(relics_world *world) {
    return relics_fail(relics_world_registry(world), RELICS_ERR_NO_MEMORY,
                       "the world has no memory left for an addon's data");
}
