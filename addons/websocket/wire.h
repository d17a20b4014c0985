/* The records of a batch, as docs/websocket-protocol.md defines them. */
#ifndef WS_WIRE_H
#define WS_WIRE_H

#include "../net/buffer.h"

#include <relics.h>

typedef enum ws_record_kind {
    WS_PATCH,    /* some parts; one without bytes has been removed */
    WS_RESHAPED, /* every part; one without bytes is as it was */
    WS_NEW,      /* every part, with its bytes */
    WS_GONE
} ws_record_kind;

enum { WS_MAX_VARINT = 10, WS_KIND_BITS = 2 };

typedef struct ws_reader {
    const unsigned char *at, *end;
    bool failed;
} ws_reader;

typedef struct ws_item {
    uint64_t tag;
    relics_entity target;
    const unsigned char *bytes; /* NULL if it has none */
    size_t size;
} ws_item;

static inline uint64_t ws_tag(size_t position, bool sources) {
    return (position + 1) * 2 + sources;
}

static inline uint64_t ws_position(uint64_t tag) {
    return tag / 2 - 1;
}

static inline bool ws_lists_sources(uint64_t tag) {
    return tag & 1;
}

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

static inline void ws_put_id(const net_heap *heap, net_buffer *out, relics_entity id) {
    ws_put(heap, out, (uint32_t)id);
    ws_put(heap, out, id >> 32);
}

static inline void ws_put_record(const net_heap *heap, net_buffer *out, relics_entity id,
                                 ws_record_kind kind) {
    ws_put(heap, out, (uint32_t)id);
    ws_put(heap, out, (id >> 32) << WS_KIND_BITS | kind);
}

static inline void ws_put_text(const net_heap *heap, net_buffer *out, const char *text,
                               size_t length) {
    ws_put(heap, out, length);
    net_append(heap, out, text, length);
}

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

static inline ws_reader ws_read(const void *bytes, size_t size) {
    return (ws_reader){bytes, (const unsigned char *)bytes + size, false};
}

/* Reading past the end gives zeros and NULL, and fails the reader. */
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

static inline const unsigned char *ws_get_bytes(ws_reader *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->at)) {
        in->failed = true;
        return NULL;
    }
    in->at += size;
    return in->at - size;
}

static inline relics_entity ws_get_id(ws_reader *in) {
    uint32_t low = (uint32_t)ws_get(in);
    return ws_get(in) << 32 | low;
}

/* Reads what follows a part's tag. */
static inline void ws_get_item(ws_reader *in, bool of_relationship, ws_item *item) {
    item->target = of_relationship && !ws_lists_sources(item->tag) ? ws_get_id(in) : 0;
    uint64_t length = ws_get(in);
    item->bytes = length ? ws_get_bytes(in, length - 1) : NULL;
    item->size = item->bytes ? (size_t)length - 1 : 0;
}

#endif
