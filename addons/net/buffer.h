/* Growable byte buffers that use a Lua state's allocator. No function here raises, so they are safe
 * inside another library's callback. A buffer that fails to grow sets its `failed` flag, which the
 * caller can check once after many appends. */
#ifndef NET_BUFFER_H
#define NET_BUFFER_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A queue or a peer's `incoming` whose capacity is beyond this is freed when it is next empty. */
enum { NET_KEPT_BYTES = 1024 * 1024 };

/* A Lua state's allocator, usable where there is no lua_State. */
typedef struct net_heap {
    lua_Alloc alloc; /* The allocation function. */
    void *context;   /* Its first argument. */
} net_heap;

/* A growable array of bytes. A zeroed buffer is empty. */
typedef struct net_buffer {
    unsigned char *data;   /* The bytes, or NULL while nothing is allocated. */
    size_t size, capacity; /* The bytes in use, and the bytes allocated. */
    bool failed;           /* An allocation has failed since the buffer was last cleared. */
} net_buffer;

/* Returns the allocator of a Lua state. */
static inline net_heap net_heap_of(lua_State *L) {
    net_heap heap;
    heap.alloc = lua_getallocf(L, &heap.context);
    return heap;
}

/* Allocates, resizes or frees a block, as a lua_Alloc does. On failure it returns NULL and leaves
 * the block as it was. */
static inline void *net_resize(const net_heap *heap, void *block, size_t old_size, size_t size) {
    return block || size ? heap->alloc(heap->context, block, old_size, size) : NULL;
}

/* Makes room for `extra` more bytes and returns where they go, without changing `size`. On failure
 * it sets `failed` and returns NULL. */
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

/* Appends `size` bytes. On failure it appends nothing and sets `failed`. */
static inline void net_append(const net_heap *heap, net_buffer *buffer, const void *bytes,
                              size_t size) {
    unsigned char *to = size ? net_reserve(heap, buffer, size) : NULL;
    if (to) {
        memcpy(to, bytes, size);
        buffer->size += size;
    }
}

/* Appends zeros until the buffer has at least `size` bytes. Returns false if memory runs out. */
static inline bool net_extend(const net_heap *heap, net_buffer *buffer, size_t size) {
    if (size <= buffer->size) {
        return true;
    }
    unsigned char *fresh = net_reserve(heap, buffer, size - buffer->size);
    if (fresh) {
        memset(fresh, 0, size - buffer->size);
        buffer->size = size;
    }
    return fresh;
}

/* Empties the buffer and resets `failed`, keeping its memory. */
static inline void net_clear(net_buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

/* Frees the buffer's memory. The buffer is left empty and can be used again. */
static inline void net_free(const net_heap *heap, net_buffer *buffer) {
    net_resize(heap, buffer->data, buffer->capacity, 0);
    *buffer = (net_buffer){0};
}

/* Drops the first `*start` bytes of a queue, which have been read, and resets `*start`. It waits
 * until they are at least half of the queue, so the copying takes amortised constant time. */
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
