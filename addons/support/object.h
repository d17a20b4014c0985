/* What the addons' C code shares: userdata that belong to a world, argument checks, and growable
 * arrays in a world's memory.
 *
 * An object retains its world until it is closed, by close(), __close or __gc. Scripts can run in
 * the middle of a method, as finalizers or as callbacks from the core, and can close the object or
 * its world. So a method calls addon_check() again after Lua has allocated, and brackets calls into
 * the core with addon_enter() and addon_leave(). */
#ifndef ADDON_OBJECT_H
#define ADDON_OBJECT_H

#include "compiler.h"

#include <relics_lua.h>

#include <lauxlib.h>

/* Objects */

/* Describes one kind of userdata. Its address identifies the kind, so it must be static. */
typedef struct addon_class {
    const char *name; /* The name of its metatable, which messages also use. */
    size_t size;      /* The size of the struct, which starts with an addon_object. */
    /* Frees what the object owns. It is called at most once, while `world` is still set, and the
     * rest of the struct may still be all zeros. */
    void (*free)(void *object);
} addon_class;

/* The first user value of every object is its world's userdata. */
enum { ADDON_USER_VALUE_WORLD = 1 };

/* The first member of each userdata. */
typedef struct addon_object {
    const addon_class *class; /* The kind of userdata that this is. */
    relics_world *world;      /* The retained world, or NULL once the object is closed. */
    bool busy;                /* True between addon_enter() and addon_leave(). */
    bool close_pending;       /* It was closed while busy, so addon_leave() will free it. */
} addon_object;

/* Creates a metatable for a class, registered as `key`. Pushes its __index: a Lua table of
 * `methods` and `close`. */
void addon_define_as(lua_State *L, const addon_class *class, const char *key,
                     const luaL_Reg *methods);

/* As addon_define_as(), for the metatable that addon_new() gives to objects of the class. */
static inline void addon_define(lua_State *L, const addon_class *class, const luaL_Reg *methods) {
    addon_define_as(L, class, class->name, methods);
}

/* Pushes and returns a zeroed object that belongs to the world at stack index `world`. It has
 * `extras` user values after ADDON_USER_VALUE_WORLD. */
void *addon_new(lua_State *L, const addon_class *class, int world, int extras);

/* Returns the object at `index` if it is of that class, even if it is closed; or else NULL. */
static inline void *addon_test(lua_State *L, int index, const addon_class *class) {
    addon_object *object = lua_touserdata(L, index);
    return object && lua_rawlen(L, index) == class->size && object->class == class ? object : NULL;
}

/* Returns the object at `index`. Raises unless it is of that class, open and not busy, and its
 * world is open. That stays true only until Lua next allocates or runs. */
void *addon_check(lua_State *L, int index, const addon_class *class);

/* As addon_check(), for a kernel's call: returns whether the object can be used. One of another
 * world cannot, because only the kernel's own world is kept from running scripts. */
static inline bool addon_is_usable(const addon_object *object, const relics_call *call) {
    return object->world == call->world && !object->busy;
}

/* Marks the object busy, before work that cannot raise but may run scripts. Until addon_leave(),
 * those scripts can neither use nor free the object. */
static inline void addon_enter(addon_object *object) {
    object->busy = true;
}

/* Ends what addon_enter() began, and frees the object if it or its world was closed meanwhile. Then
 * raises `status` if it is a failure, or else RELICS_ERR_CLOSED if the object is now closed. */
void addon_leave(lua_State *L, addon_object *object, relics_status status);

/* Argument checks. Each raises RELICS_ERR_BAD_ARGUMENT, with `what` describing the value. */

/* Raises unless the value at `index` is a userdata. Call it before a check from relics_lua.h in a
 * function that scripts reach only indirectly: that check's message gives the function's name and
 * an argument number, which would mean nothing to the script. */
void addon_expect(lua_State *L, int index, const char *what);

/* Returns the number at `index`. Unlike luaL_checknumber(), it rejects a numeric string. */
double addon_check_number(lua_State *L, int index, const char *what);

/* Returns the whole number at `index`, which must be from `least` to `most` inclusive. */
lua_Integer addon_check_integer(lua_State *L, int index, const char *what, lua_Integer least,
                                lua_Integer most);

/* Raises unless the value at `index` has the Lua type `type`, such as LUA_TTABLE. */
void addon_check_type(lua_State *L, int index, const char *what, int type);

/* Returns the string at `index`, which must hold no zero byte. Lua owns the text. */
const char *addon_check_name(lua_State *L, int index, const char *what);

/* Results */

/* Pushes a Lua array of `count` floats. */
void addon_push_numbers(lua_State *L, const double *numbers, int count);

/* Growable arrays */

/* An array that grows in a world's memory. All zeros is an empty array. */
#define ADDON_VEC(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

/* Ensures a capacity of at least `wanted` items, zeroing the new ones. It is false, with the array
 * unchanged, if memory runs out. */
#define ADDON_RESERVE(world, vec, wanted)                                                          \
    ((wanted) <= (vec).capacity ||                                                                 \
     addon_grow(world, &(vec).items, &(vec).capacity, wanted, sizeof *(vec).items))

/* Appends an item. It is false, with the array unchanged, if memory runs out. */
#define ADDON_PUSH(world, vec, item)                                                               \
    (ADDON_RESERVE(world, vec, (size_t)(vec).count + 1) &&                                         \
     ((vec).items[(vec).count++] = (item), true))

/* Frees an array's items, without resetting its fields. */
#define ADDON_FREE(world, vec) addon_free(world, (vec).items, (vec).capacity * sizeof *(vec).items)

/* The slow path of ADDON_RESERVE(). `items` is the address of the array's pointer, and `size` is
 * the size of one item. */
bool addon_grow(relics_world *world, void *items, uint32_t *capacity, size_t wanted, size_t size);

/* Frees `size` bytes that came from the world's allocator. `memory` may be NULL. */
void addon_free(relics_world *world, void *memory, size_t size);

/* Sets the registry's error message for a failed allocation, and returns RELICS_ERR_NO_MEMORY. */
relics_status addon_no_memory(relics_world *world);

#endif
