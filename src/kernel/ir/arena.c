/* A bump allocator over chunks. A large piece gets a chunk of its own. A growing array doubles when
 * its count reaches a power of two, and abandons its old copy. */
#include "src/kernel/ir/arena.h"

#include <string.h>

enum { FIRST_CHUNK = 4096, MAX_CHUNK = 32768, CACHE_LINE = 64, WORD = 8, FIRST_CAPACITY = 8 };

static size_t padding(const char *start, size_t alignment) {
    return (0 - (uintptr_t)start) & (alignment - 1);
}

/* Returns `size` bytes that are not zeroed. */
static void *take(rl_arena *arena, size_t size, size_t alignment) {
    arena->taken += size;
    if (padding(arena->next, alignment) + size >= arena->left) {
        size_t chunk = arena->taken < 8 * (size_t)MAX_CHUNK ? FIRST_CHUNK : MAX_CHUNK;
        if (size + alignment > chunk / 2) {
            char *own = arena->allocate(arena->context, size + alignment);
            return own + padding(own, alignment);
        }
        arena->next = arena->allocate(arena->context, chunk);
        arena->left = chunk;
    }
    char *start = arena->next + padding(arena->next, alignment);
    arena->left -= (size_t)(start + size - arena->next);
    arena->next = start + size;
    return start;
}

void *rl_arena_take(rl_arena *arena, size_t size) {
    return memset(take(arena, size, size >= CACHE_LINE ? CACHE_LINE : WORD), 0, size);
}

void *rl_arena_copy(rl_arena *arena, const void *bytes, size_t size) {
    void *copy = take(arena, size, WORD);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *rl_arena_extend(rl_arena *arena, void *items, size_t count, size_t size) {
    if (count == 0) {
        return take(arena, FIRST_CAPACITY * size, WORD);
    }
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0) {
        return items;
    }
    return memcpy(take(arena, 2 * count * size, WORD), items, count * size);
}
