/* An arena: memory that is given out piece by piece, and never freed by its users. Whoever
 * supplies its chunks releases them all at once. */
#ifndef RL_KERNEL_IR_ARENA_H
#define RL_KERNEL_IR_ARENA_H

#include <stddef.h>
#include <stdint.h>

/* To make an arena, set the first two fields and zero the rest. */
typedef struct rl_arena {
    /* Allocates `size` bytes that outlive the arena's users. On failure it must not return, but may
     * leave by a long jump, since code that builds a kernel holds no other resource. */
    void *(*allocate)(void *context, size_t size);
    void *context; /* The first argument of that function. */
    char *next;    /* The start of the unused part of the current chunk. */
    size_t left;   /* The bytes in that part. */
    size_t taken;  /* The bytes given out so far. */
} rl_arena;

/* Returns `size` zeroed bytes, aligned to 8, or to a cache line if there are 64 or more. */
void *rl_arena_take(rl_arena *arena, size_t size);

/* Returns a copy of `size` bytes, aligned to 8. */
void *rl_arena_copy(rl_arena *arena, const void *bytes, size_t size);

/* Returns `items`, an array of `count` elements of `size` bytes, or a copy, with room for one more,
 * which is not zeroed. The array must have grown through this call alone, since its capacity
 * follows from its count. */
void *rl_arena_extend(rl_arena *arena, void *items, size_t count, size_t size);

/* Returns a zeroed array of `count` elements of `type`. */
#define RL_TAKE(arena, type, count) ((type *)rl_arena_take(arena, sizeof(type) * (size_t)(count)))

/* Appends an element to an array, updating `items` and `count`, and returns its address. The caller
 * must fill it in. */
#define RL_ADD(arena, items, count)                                                                \
    ((items) = rl_arena_extend(arena, items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

#endif
