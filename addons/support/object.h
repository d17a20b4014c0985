/* What the addons' userdata have in common: a world, memory from it, and a safe end. */
#ifndef ADDON_OBJECT_H
#define ADDON_OBJECT_H

#include <relics_lua.h>

#include <lauxlib.h>

#if defined(__GNUC__)
#define ADDON_PREFETCH(address) __builtin_prefetch(address)
#else
#define ADDON_PREFETCH(address) ((void)(address))
#endif

typedef struct addon_class {
    const char *name; /* of its metatable, and in messages */
    size_t size;
    void (*free)(void *object); /* called once, perhaps on an object that is still all zeros */
} addon_class;

enum { ADDON_KEPT_WORLD = 1 }; /* the first user value of each userdata */

/* The first member of each userdata. */
typedef struct addon_object {
    const addon_class *class;
    relics_world *world; /* retained; NULL once the object is closed */
    bool busy;           /* the core is working for it, and may be running scripts */
    bool doomed;         /* it was closed while busy */
} addon_object;

/* Pushes a table of `methods` and `close`, and makes it the __index of the class. */
void addon_define(lua_State *L, const addon_class *class, const luaL_Reg *methods);

/* Pushes a zeroed object of the world at `world`, with room for `extras` more user values. */
void *addon_new(lua_State *L, const addon_class *class, int world, int extras);

/* The object at `index`, which must be open, idle and of an open world. That holds until Lua next
 * allocates or runs. */
void *addon_check(lua_State *L, int index, const addon_class *class);

/* Bracket work that cannot raise but may run scripts, which then cannot use or free the object.
 * Leaving raises `status` if it is a failure, or if the object or its world has been closed. */
static inline void addon_enter(addon_object *object) {
    object->busy = true;
}
void addon_leave(lua_State *L, addon_object *object, relics_status status);

/* Raises unless the value at `index` is a userdata. It goes before a check of relics_lua.h in a
 * function that scripts reach indirectly, whose name and argument numbers would mean nothing. */
void addon_expect(lua_State *L, int index, const char *what);

/* The number at `index`. Unlike Lua's own check, it refuses a string. */
double addon_check_number(lua_State *L, int index, const char *what);

/* The whole number at `index`, from `least` to `most`. */
lua_Integer addon_check_integer(lua_State *L, int index, const char *what, lua_Integer least,
                                lua_Integer most);

/* Raises unless the value at `index` is of that LUA_T type. */
void addon_check_type(lua_State *L, int index, const char *what, int type);

/* The string at `index`, which must have no zero byte. */
const char *addon_check_name(lua_State *L, int index, const char *what);

/* An array that grows in a world's memory. */
#define ADDON_VEC(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

/* Makes room for `wanted` items in all. New room is zeroed. */
#define ADDON_RESERVE(world, vec, wanted)                                                          \
    ((wanted) <= (vec).capacity ||                                                                 \
     addon_grow(world, &(vec).items, &(vec).capacity, wanted, sizeof *(vec).items))

#define ADDON_PUSH(world, vec, item)                                                               \
    (ADDON_RESERVE(world, vec, (size_t)(vec).count + 1) &&                                         \
     ((vec).items[(vec).count++] = (item), true))

#define ADDON_FREE(world, vec) addon_free(world, (vec).items, (vec).capacity * sizeof *(vec).items)

bool addon_grow(relics_world *world, void *items, uint32_t *capacity, size_t wanted, size_t size);
void addon_free(relics_world *world, void *block, size_t size);

/* Records that a world has no more memory for an addon. */
relics_status addon_no_memory(relics_world *world);

#endif
