/* The C side of replication, which has four kinds of userdata. A catalog packs a world's
 * components and tracks which entities have changed. A client view, on the server, keeps what its
 * clients were last sent and encodes the differences as batches. A replica, on a client, applies
 * batches to a world. A walk packs or compares a Lua value. native.lua describes their methods. */
#ifndef WS_SYNC_H
#define WS_SYNC_H

#include "../net/checks.h"
#include "wire.h"

/* The name of a catalog's metatable. */
#define WS_CATALOG "relics.addons.websocket.Catalog"

/* A net_buffer as an array of `type`, and that array's length. */
#define WS_ARRAY(type, buffer) ((type *)(void *)(buffer).data)
#define WS_COUNT(type, buffer) ((buffer).size / sizeof(type))

/* Tables that pack to at most this many bytes are packed again whenever their entity changes. */
enum { WS_SHORT_VALUE = 1024 };

/* The first member of each kind of userdata. Their methods can run scripts, through
 * hooks and finalizers, so this protects them from being re-entered or freed meanwhile. */
typedef struct ws_object {
    void (*free)(void *object); /* Frees what the object owns. It is NULL once that is done. */
    bool busy;                  /* ws_run() is using the object, so ws_check_object() refuses it. */
    bool close_pending;         /* It was closed while busy, and is freed when ws_run() ends. */
} ws_object;

/* A replicated component or relationship, in a catalog or a replica. */
typedef struct ws_type {
    const relics_type *type; /* The local type. In a replica it is NULL if there is none. */
    uint32_t version;        /* The type's version when this entry was made. */
    bool relationship;       /* It is a relationship, not a component. */
    bool has_any_fields;     /* It has fields of the kind `any`, so Lua packs and unpacks it. */
    bool needs_sweep;        /* In a catalog, those fields can change unnoticed by its tracker. */
    bool granted;            /* In a replica, the client may write this component. */
    size_t first_field, field_count; /* Its range in the owner's `fields`. */
} ws_type;

/* One field of a ws_type. In a replica it is a field of the server's type. */
typedef struct ws_field {
    relics_kind kind;      /* The kind of the field, or of each element of an array. */
    uint32_t offset, size; /* Its offset in the local type's struct and its size, in bytes. */
    int index;             /* Its index in the local type, or -1 if no local field matches. */
} ws_field;

/* The replicated types of a world, with a tracker of their changes. A type's position is its index
 * in `types`. The userdata's user value is the Lua function that packs types with `any` fields. */
typedef struct ws_catalog {
    ws_object object;         /* It must come first. */
    net_heap heap;            /* The allocator of the buffers. */
    relics_world *world;      /* The world, which the catalog retains. */
    relics_tracker *tracker;  /* Watches all of `types`. The catalog owns it. */
    net_buffer types, fields; /* Arrays of ws_type and ws_field. */
    net_buffer addresses;     /* Each type's address and position, sorted for ws_catalog_find(). */
    /* The positions (size_t, ascending) of the relationships whose order of sources is sent. */
    net_buffer ordered;
    net_buffer changed; /* The slots (uint32_t) of the entities that the last poll reported. */
    /* Watches only the types with `any` fields, or is NULL if there are none. */
    relics_tracker *any_tracker;
    net_buffer stored_slots; /* The slots (uint32_t) that its last poll reported. */
    net_buffer stored;       /* By slot, a byte that says whether it is one of those. */
    bool all_stored;         /* That poll counts for every slot. */
    net_buffer value;        /* Scratch space that fits the struct of any of the types. */
    net_buffer packed;       /* The bytes from the last ws_pack(). */
} ws_catalog;

/* Returns the id to send for a reference to `entity`, or zero to send it as none. */
typedef relics_entity (*ws_refer_fn)(void *context, relics_entity entity);

/* native.c */

/* Replaces the contents of `slots` with the slot (uint32_t) of every entity, in ascending order. */
void ws_list_slots(const net_heap *heap, const relics_world *world, net_buffer *slots);

/* Writes an entity's types to `out->data` and returns their number. It does not use
 * `out->size`. If memory runs out, it sets `out->failed` and returns zero. */
size_t ws_list_types(const net_heap *heap, const relics_world *world, relics_entity entity,
                     net_buffer *out);

/* As ws_list_types(), but lists an entity's targets or sources in one relationship. */
size_t ws_list_neighbours(const net_heap *heap, const relics_world *world, relics_entity entity,
                          const relics_type *type, relics_direction direction, net_buffer *out);

/* Raises if a script has declared the type anew since `entry` was made. */
void ws_check_version(lua_State *L, const ws_type *entry);

/* Raises no_memory if `failed` is true. */
void ws_check_memory(lua_State *L, bool failed);

/* Pushes and returns a zeroed userdata that starts with a ws_object and has four user values. Its
 * metatable, registered as `name`, has `methods` and `close`. Closing or collecting it calls
 * `free`, once. */
void *ws_new_object(lua_State *L, size_t size, const char *name, const luaL_Reg *methods,
                    void (*free)(void *object));

/* Frees what an object owns: at once, or when ws_run() ends if the object is busy. */
void ws_close(ws_object *object);

/* Returns the object at stack index `index`. Raises if it is no `name`, or is closed or busy. */
void *ws_check_object(lua_State *L, int index, const char *name);

/* Calls `work` with the caller's arguments and returns the number of its results. The objects are
 * busy meanwhile; `second` may be NULL. An error could leave them half changed, so they are closed
 * before it is raised again. */
int ws_run(lua_State *L, lua_CFunction work, ws_object *first, ws_object *second);

/* catalog.c */

/* Implements native.catalog(world, types, [pack], [skip]). */
int ws_new_catalog(lua_State *L);

/* Returns the position of a type in the catalog, or -1 if it is not replicated. */
int ws_catalog_find(const ws_catalog *catalog, const relics_type *type);

/* Whether the last poll found that a slot's entity may have gained, lost or had a store to a type
 * with `any` fields. */
static inline bool ws_catalog_stored(const ws_catalog *catalog, uint32_t slot) {
    return catalog->all_stored || (slot < catalog->stored.size && catalog->stored.data[slot]);
}

/* Packs an entity's component, or its edge to `item->target` if that is not zero, and points `item`
 * at the bytes, which last until the next call. Returns false if the entity has no such value.
 * `refer` translates entity fields. A type with `any` fields is instead packed by the catalog's
 * user value, which must be at stack index `packer`. It can run scripts and raise. */
bool ws_pack(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
             relics_entity entity, ws_refer_fn refer, void *context, ws_item *item);

/* As ws_pack() for a type with `any` fields, but pushes a walk of the value. */
bool ws_push_walk(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
                  relics_entity entity, relics_entity target);

/* walk.c */

/* What a comparison has found so far. */
typedef enum ws_verdict { WS_SAME, WS_DIFFERENT, WS_PAUSED } ws_verdict;

/* Implements native.walk(other, isList, value). */
int ws_new_walk(lua_State *L);

/* Returns what the function at stack index `is_late` says: whether the time is up. */
bool ws_is_late(lua_State *L, int is_late);

/* Goes on comparing the walk at stack index `index` with the start of `bytes`, and closes it unless
 * it pauses. It does some work even if it is late. It can run scripts and raise. */
ws_verdict ws_compare(lua_State *L, int index, int is_late, ws_reader bytes);

/* unpack.c */

/* Implements native.unpack(bytes, at, maxCollisions, find, null, markList). */
int ws_unpack(lua_State *L);

/* client_view.c */

/* Implements native.clientView(). */
int ws_new_client_view(lua_State *L);

/* replica.c */

/* Implements native.replica(world, types). */
int ws_new_replica(lua_State *L);

#endif
