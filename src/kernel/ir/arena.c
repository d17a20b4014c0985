/* A bump allocator over chunks. A large piece gets a chunk of its own. A growing array doubles when
 * its count reaches a power of two, and abandons its old copy. */
#include "src/kernel/ir/arena.h"

#include <string.h>

enum { CHUNK = 4096, CACHE_LINE = 64, FIRST_CAPACITY = 8 };

void *rl_arena_take(rl_arena *arena, size_t size) {
    size_t alignment = size >= CACHE_LINE ? CACHE_LINE : sizeof(uint64_t);
    size_t padded = size + alignment;
    char *start = arena->next;
    if (padded > CHUNK / 2) {
        start = arena->allocate(arena->context, padded);
    } else {
        if (padded > arena->left) {
            start = arena->allocate(arena->context, CHUNK);
            arena->left = CHUNK;
        }
        arena->next = start + padded;
        arena->left -= padded;
    }
    start += (alignment - (uintptr_t)start % alignment) % alignment;
    return memset(start, 0, size);
}

void *rl_arena_copy(rl_arena *arena, const void *bytes, size_t size) {
    void *copy = rl_arena_take(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *rl_arena_extend(rl_arena *arena, void *items, size_t count, size_t size) {
    if (count == 0) {
        return rl_arena_take(arena, FIRST_CAPACITY * size);
    }
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0) {
        return items;
    }
    return memcpy(rl_arena_take(arena, 2 * count * size), items, count * size);
}
