/* Growing runs of bytes on a Lua state's allocator. Appending never raises, so it is safe inside
 * another library's callback: a buffer that could not grow remembers it. */
#ifndef NET_BUFFER_H
#define NET_BUFFER_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A buffer that has held a burst larger than this is given back when it is next empty. */
enum { NET_KEPT_BYTES = 1024 * 1024 };

typedef struct net_heap {
    lua_Alloc alloc;
    void *context;
} net_heap;

typedef struct net_buffer {
    unsigned char *data;
    size_t size, capacity;
    bool failed;
} net_buffer;

static inline net_heap net_heap_of(lua_State *L) {
    net_heap heap;
    heap.alloc = lua_getallocf(L, &heap.context);
    return heap;
}

static inline void *net_resize(const net_heap *heap, void *block, size_t old_size, size_t size) {
    return block || size ? heap->alloc(heap->context, block, old_size, size) : NULL;
}

/* Makes room for `extra` more bytes and returns where they go, or NULL. */
static inline unsigned char *net_reserve(const net_heap *heap, net_buffer *buffer, size_t extra) {
    if (!buffer->data || extra > buffer->capacity - buffer->size) {
        size_t capacity = buffer->size + extra + buffer->size / 2 + 64;
        void *data = net_resize(heap, buffer->data, buffer->capacity, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

static inline void net_append(const net_heap *heap, net_buffer *buffer, const void *bytes,
                              size_t size) {
    unsigned char *to = size ? net_reserve(heap, buffer, size) : NULL;
    if (to) {
        memcpy(to, bytes, size);
        buffer->size += size;
    }
}

static inline void net_clear(net_buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

static inline void net_free(const net_heap *heap, net_buffer *buffer) {
    net_resize(heap, buffer->data, buffer->capacity, 0);
    *buffer = (net_buffer){0};
}

/* For a queue that is read from `*start`: drops what has been read, once that is at least half. */
static inline void net_compact(const net_heap *heap, net_buffer *queue, size_t *start) {
    size_t left = queue->size - *start;
    if (!left && queue->capacity > NET_KEPT_BYTES) {
        net_free(heap, queue);
        *start = 0;
    } else if (*start && left <= *start) {
        memmove(queue->data, queue->data + *start, left);
        queue->size = left;
        *start = 0;
    }
}

#endif
