/* The C side of replication. A catalog packs the components of a world and learns which entities
 * have changed. A view remembers what its clients were last told, and makes batches of the
 * difference. A replica applies batches. native.lua describes their methods. */
#ifndef WS_SYNC_H
#define WS_SYNC_H

#include "../net/checks.h"
#include "wire.h"

#define WS_CATALOG "relics.addons.websocket.Catalog"

/* The first member of each object. Scripts can run while one is at work, so it is marked busy:
 * they cannot use it then, and closing it waits for the end of the work. */
typedef struct ws_object {
    void (*free)(void *object); /* NULL once it is closed */
    bool busy;
    bool close_pending; /* it was closed while busy */
} ws_object;

typedef struct ws_type {
    const relics_type *type;
    uint32_t version;
    bool relationship;
    bool has_any_fields; /* it has `any` fields, so Lua packs it */
    bool granted;        /* in a replica: the client may write it */
    size_t first_field, field_count;
} ws_type;

typedef struct ws_field {
    relics_kind kind;
    uint32_t offset, size;
    int index; /* in a replica, of the local field; -1 if there is none */
} ws_field;

/* Its user value is the function that packs a scripted type. */
typedef struct ws_catalog {
    ws_object object;
    net_heap heap;
    relics_world *world; /* retained */
    relics_tracker *tracker;
    net_buffer types, fields;
    net_buffer addresses; /* the types' addresses in order, each with its position */
    net_buffer ordered;   /* the positions of relationships whose sources keep their order */
    net_buffer changed;   /* slots, as of the last poll */
    net_buffer value;     /* room for the struct of any of the types */
    net_buffer packed;
} ws_catalog;

/* Gives the id under which an entity is sent, or zero. */
typedef relics_entity (*ws_refer_fn)(void *context, relics_entity entity);

/* A buffer as an array. */
#define WS_ARRAY(type, buffer) ((type *)(void *)(buffer).data)
#define WS_COUNT(type, buffer) ((buffer).size / sizeof(type))

/* The position of a type in the catalog, or -1. */
int ws_catalog_find(const ws_catalog *catalog, const relics_type *type);

/* Gives `part` the bytes of a component, or of the edge to its target; false if that is absent.
 * They last until the next call. `packer` is the stack index of the catalog's user value. */
bool ws_pack(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
             relics_entity entity, ws_refer_fn refer, void *context, ws_item *item);

/* Replaces `slots` with those of all the world's entities. */
void ws_list_slots(const net_heap *heap, const relics_world *world, net_buffer *slots);

/* These fill `out` and return how many there are; none if memory runs out. */
size_t ws_list_types(const net_heap *heap, const relics_world *world, relics_entity entity,
                     net_buffer *out);
size_t ws_list_neighbours(const net_heap *heap, const relics_world *world, relics_entity entity,
                          const relics_type *type, relics_direction direction, net_buffer *out);

/* Raises if a script has declared the type anew since `entry` was made. */
void ws_check_version(lua_State *L, const ws_type *entry);
void ws_check_memory(lua_State *L, bool failed);

/* Pushes a zeroed object with `methods` and `close`. */
void *ws_new_object(lua_State *L, size_t size, const char *name, const luaL_Reg *methods,
                    void (*free)(void *object));

/* The object at `index`, which must be open and idle. */
void *ws_check_object(lua_State *L, int index, const char *name);

/* Calls `work` with the caller's arguments and returns its results, with one or two objects busy.
 * An error leaves them half changed, so it closes them. */
int ws_run(lua_State *L, lua_CFunction work, ws_object *first, ws_object *second);

int ws_new_catalog(lua_State *L);
int ws_new_client_view(lua_State *L);
int ws_new_replica(lua_State *L);

#endif
