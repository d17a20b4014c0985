/* Counted allocation, and the slow paths of growable arrays. All of a heap's blocks pass through
 * rl_realloc(), so its byte count is exact as long as callers give each block's true size. */
#include "src/base/heap.h"

#include <stdlib.h>
#include <string.h>

void *rl_default_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    (void)context;
    (void)old_size;
    if (!new_size) {
        free(block);
        return NULL;
    }
    return realloc(block, new_size);
}

void *rl_realloc(rl_heap *heap, void *block, size_t old_size, size_t new_size) {
    if (new_size > old_size) {
        size_t growth = new_size - old_size;
        bool limited = heap->limit && !heap->limit_bypasses;
        if (new_size > SIZE_MAX / 2 || (limited && heap->bytes + growth > heap->limit)) {
            return NULL;
        }
    }
    void *result = heap->alloc(heap->context, block, old_size, new_size);
    if (result || !new_size) {
        heap->bytes = heap->bytes - old_size + new_size;
    }
    return result;
}

void *rl_alloc(rl_heap *heap, size_t size) {
    return rl_realloc(heap, NULL, 0, size);
}

void *rl_alloc_zeroed(rl_heap *heap, size_t size) {
    void *block = rl_alloc(heap, size);
    return block ? memset(block, 0, size) : NULL;
}

void rl_free(rl_heap *heap, void *block, size_t size) {
    if (block) {
        rl_realloc(heap, block, size, 0);
    }
}

bool rl_set_capacity(rl_heap *heap, void *items, uint32_t *capacity, uint64_t wanted,
                     size_t item_size) {
    if (wanted == *capacity) {
        return true;
    }
    if (wanted > UINT32_MAX || wanted > SIZE_MAX / item_size) {
        return false;
    }
    void *block;
    memcpy((void *)&block, items, sizeof block);
    block = rl_realloc(heap, block, *capacity * item_size, (size_t)wanted * item_size);
    if (!block && wanted) {
        return false;
    }
    memcpy(items, (void *)&block, sizeof block);
    *capacity = (uint32_t)wanted;
    return true;
}

bool rl_grow(rl_heap *heap, void *items, uint32_t *capacity, size_t needed, size_t item_size) {
    uint64_t wanted = *capacity < 4096 ? *capacity * 2U + 4U : (uint64_t)*capacity * 3 / 2;
    return rl_set_capacity(heap, items, capacity,
                           wanted < needed || wanted > UINT32_MAX ? needed : wanted, item_size);
}

bool rl_extend(rl_heap *heap, void *items, uint32_t *count, uint32_t *capacity, size_t needed,
               size_t item_size) {
    if (needed > *capacity && !rl_grow(heap, items, capacity, needed, item_size)) {
        return false;
    }
    unsigned char *block;
    memcpy((void *)&block, items, sizeof block);
    memset(block + *count * item_size, 0, (needed - *count) * item_size);
    *count = (uint32_t)needed;
    return true;
}
