/* Writing and reading the binary batches that docs/websocket-protocol.md defines. A batch is a list
 * of batch records, one for each entity that it changes. A batch record is a list of items:
 * components, edges, and lists of the entity's sources. Integers are varints (unsigned LEB128).
 * Writers report failure through the buffer's `failed`, and readers through the reader's. */
#ifndef WS_WIRE_H
#define WS_WIRE_H

#include "../net/buffer.h"

#include <relics.h>

/* What a batch record says about its entity. The values are part of the protocol. */
typedef enum ws_record_kind {
    WS_PATCH,    /* It has the items that changed. An item without bytes has been removed. */
    WS_RESHAPED, /* It has every item. An item without bytes is unchanged. */
    WS_NEW,      /* It has the prefab's name, and every item with its bytes. */
    WS_GONE      /* The entity has been despawned or hidden. There are no items. */
} ws_record_kind;

/* The most bytes in a varint, and the bits that a batch record's header gives to its kind. */
enum { WS_MAX_VARINT = 10, WS_KIND_BITS = 2 };

/* How deep the tables in a value may be nested. */
enum { WS_MAX_DEPTH = 100 };

/* A float in a value. */
typedef union ws_float {
    double number; /* The float. */
    uint64_t bits; /* What is sent for it. */
} ws_float;

/* A bounds-checked reader of bytes that it does not own. */
typedef struct ws_reader {
    const unsigned char *at, *end; /* The next byte, and the end of the input. */
    bool failed;                   /* Some read has found malformed or missing input. */
} ws_reader;

/* One component, edge or list of sources in a batch record. */
typedef struct ws_item {
    uint64_t tag;               /* Names the type; see ws_tag(). Zero ends a list of items. */
    relics_entity target;       /* The server's id of an edge's target; otherwise zero. */
    const unsigned char *bytes; /* The packed value, not owned. For NULL, see ws_record_kind. */
    size_t size;                /* The length of `bytes`. */
} ws_item;

/* Returns the item tag for the type at `position` in the schema, counted from zero. With `sources`
 * it is the tag of that relationship's list of sources. */
static inline uint64_t ws_tag(size_t position, bool sources) {
    return (position + 1) * 2 + sources;
}

/* Returns the position in the schema of a tag's type. */
static inline uint64_t ws_position(uint64_t tag) {
    return tag / 2 - 1;
}

/* Whether a tag is that of a list of sources, not of a component or an edge. */
static inline bool ws_lists_sources(uint64_t tag) {
    return tag & 1;
}

/* Writes a varint. */
static inline void ws_put(const net_heap *heap, net_buffer *out, uint64_t value) {
    unsigned char *to = net_reserve(heap, out, WS_MAX_VARINT);
    if (to) {
        for (; value >= 0x80; value >>= 7) {
            *to++ = (unsigned char)(value | 0x80);
        }
        *to++ = (unsigned char)value;
        out->size = (size_t)(to - out->data);
    }
}

/* Writes an entity's id as two varints: its low and its high 32 bits. */
static inline void ws_put_id(const net_heap *heap, net_buffer *out, relics_entity id) {
    ws_put(heap, out, (uint32_t)id);
    ws_put(heap, out, id >> 32);
}

/* Writes the header of a batch record: the entity's id, combined with the kind. */
static inline void ws_put_record(const net_heap *heap, net_buffer *out, relics_entity id,
                                 ws_record_kind kind) {
    ws_put(heap, out, (uint32_t)id);
    ws_put(heap, out, (id >> 32) << WS_KIND_BITS | kind);
}

/* Writes a string as its length and its bytes. */
static inline void ws_put_text(const net_heap *heap, net_buffer *out, const char *text,
                               size_t length) {
    ws_put(heap, out, length);
    net_append(heap, out, text, length);
}

/* Writes an item: its tag, its target if it has one, and its length and bytes. */
static inline void ws_put_item(const net_heap *heap, net_buffer *out, const ws_item *item) {
    ws_put(heap, out, item->tag);
    if (item->target) {
        ws_put_id(heap, out, item->target);
    }
    ws_put(heap, out, item->bytes ? item->size + 1 : 0);
    if (item->bytes) {
        net_append(heap, out, item->bytes, item->size);
    }
}

/* Returns a reader at the start of `bytes`, which it does not copy. */
static inline ws_reader ws_read(const void *bytes, size_t size) {
    return (ws_reader){bytes, (const unsigned char *)bytes + size, false};
}

/* Reads a varint. If it is cut short or too long, this sets `failed` and returns zero. */
static inline uint64_t ws_get(ws_reader *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        unsigned char byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    in->failed = true;
    return 0;
}

/* Returns the next `size` bytes and skips them. If fewer remain, it sets `failed` and returns
 * NULL. */
static inline const unsigned char *ws_get_bytes(ws_reader *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->at)) {
        in->failed = true;
        return NULL;
    }
    in->at += size;
    return in->at - size;
}

/* Reads an id that ws_put_id() wrote. */
static inline relics_entity ws_get_id(ws_reader *in) {
    uint32_t low = (uint32_t)ws_get(in);
    return ws_get(in) << 32 | low;
}

/* Reads the rest of an item whose tag the caller has already read into `item->tag`. The item's
 * bytes point into the reader's input. */
static inline void ws_get_item(ws_reader *in, bool of_relationship, ws_item *item) {
    item->target = of_relationship && !ws_lists_sources(item->tag) ? ws_get_id(in) : 0;
    uint64_t length = ws_get(in);
    item->bytes = length ? ws_get_bytes(in, length - 1) : NULL;
    item->size = item->bytes ? (size_t)length - 1 : 0;
}

#endif
