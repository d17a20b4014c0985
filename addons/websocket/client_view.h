/* What the two files of a client view share. client_view.c decides which entities to pack, and
 * delta.c packs one and writes how it has changed. */
#ifndef WS_CLIENT_VIEW_H
#define WS_CLIENT_VIEW_H

#include "referrers.h"
#include "sync.h"

/* The flags of a sent_entity. An item of a type with `any` fields is called a Lua item. */
enum {
    REFERS = 1 << 0,        /* A field or an edge refers to an entity in the client view. */
    LISTS_SOURCES = 1 << 1, /* It has a list of sources. */
    NEEDS_SWEEP = 1 << 2,   /* It has Lua items that can change unnoticed. */
    HALF_SWEPT = 1 << 3,    /* The sweep has paused in its Lua items. */
    QUEUED = 1 << 4,        /* It is in `work`. */
    OUTDATED = 1 << 5       /* Its Lua items have to be packed again. */
};

/* The stack indices of update()'s arguments, followed by the catalog's packing function. fill()
 * takes a number of steps instead of `fullScan`, and nothing after that. */
enum {
    AT_CATALOG = 2,
    AT_FILTER,
    AT_FULL_SCAN,
    AT_LOG,
    AT_IS_LATE,
    AT_SPARE,
    AT_PACKER,
    AT_STEPS = AT_FULL_SCAN
};

/* How far the client view has been filled. */
typedef enum fill_state { EMPTY, ADMITTING, PACKING, FULL } fill_state;

/* One entity as the clients have it. */
typedef struct sent_entity {
    relics_entity entity; /* Zero if the clients have no entity from this slot. */
    unsigned char *items; /* Its encoded items and their final zero; NULL until it is packed. */
    size_t size;          /* The length of `items`. */
    uint32_t lua_size;    /* How much of that is Lua items, up to UINT32_MAX. */
    unsigned flags;       /* Those above. */
} sent_entity;

/* The userdata. */
typedef struct client_view {
    ws_object object;                             /* It must come first. */
    net_heap heap;                                /* The allocator of the buffers. */
    net_buffer entities;                          /* A sent_entity for each slot. */
    ws_referrers referrers;                       /* Its referrers come from ws_referrer(). */
    net_buffer items, sources, types, neighbours; /* Scratch space for packing one entity. */
    net_buffer out;      /* The batch records that the running method will return. */
    fill_state state;    /* How far it has been filled. */
    net_buffer to_admit; /* While ADMITTING, the slots that were in use when filling began. */
    size_t filled; /* The next index: in `to_admit` while ADMITTING, in `entities` while PACKING. */
    size_t filter_slot, table_slot; /* The last slots that the two sweeps visited. */
    size_t swept_items;             /* How many Lua items of `table_slot` have been compared. */
    ws_catalog *catalog; /* Set by the first method that is given one, and never changed. */
    /* The fields below belong to the update that is running. */
    net_buffer work;    /* The slots to pack. */
    net_buffer crossed; /* The slots of the entities that have been hidden or revealed. */
    bool filters;       /* There is a filter, so any entity may be hidden later. */
    size_t spare;       /* How many more bytes of Lua items it may pack without a store to them. */
    size_t referrer;    /* The part of an entity that is being packed, or zero. */
    unsigned flags;     /* The flags found so far for that entity. */
    lua_Integer logged; /* The length of the log. */
} client_view;

/* An entity is two referrers, since its Lua items can be kept while the rest is packed again. */
static inline size_t ws_referrer(size_t slot, bool lua_items) {
    return 2 * (slot + 1) + lua_items;
}

/* Returns the slot that ws_referrer() was given. */
static inline uint32_t ws_referrer_slot(size_t referrer) {
    return (uint32_t)(referrer / 2 - 1);
}

/* Whether a referrer stands for an entity's Lua items. */
static inline bool ws_is_lua_referrer(size_t referrer) {
    return referrer & 1;
}

/* Returns what the clients have of an entity, or NULL. */
static inline sent_entity *ws_find_sent(const client_view *self, relics_entity entity) {
    uint32_t slot = relics_slot_of(entity);
    sent_entity *found = slot < WS_COUNT(sent_entity, self->entities)
                             ? WS_ARRAY(sent_entity, self->entities) + slot
                             : NULL;
    return entity && found && found->entity == entity ? found : NULL;
}

/* Reads the next of a sent_entity's items. Returns false after the last. */
static inline bool ws_next_item(const ws_catalog *catalog, ws_reader *in, ws_item *item) {
    item->tag = ws_get(in);
    if (item->tag) {
        ws_get_item(in, WS_ARRAY(ws_type, catalog->types)[ws_position(item->tag)].relationship,
                    item);
    }
    return item->tag;
}

/* A ws_refer_fn for a client view. It returns `entity` if the clients have it, and notes the
 * reference if an entity is being packed. */
relics_entity ws_refer(void *context, relics_entity entity);

/* Packs an entity, writes a batch record if it differs from what was sent, and keeps the new bytes.
 * A new entity gets no batch record during filling, because a snapshot will carry it. */
void ws_publish(lua_State *L, client_view *self, sent_entity *sent);

/* Writes the WS_NEW record of an entity that has been packed. */
void ws_put_new(client_view *self, const sent_entity *sent);

/* Forgets an entity, and writes it as WS_GONE if it has been packed. */
void ws_withdraw(lua_State *L, client_view *self, sent_entity *sent);

#endif
