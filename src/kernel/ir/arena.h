/* Zeroed memory that is given out piecemeal and released all at once, by whoever supplied it. */
#ifndef RL_KERNEL_IR_ARENA_H
#define RL_KERNEL_IR_ARENA_H

#include <stddef.h>
#include <stdint.h>

typedef struct rl_arena {
    /* Supplies `size` bytes that outlive the arena's users. It must not return on failure: nothing
     * that builds a kernel holds any other resource, so it may be left by a long jump. */
    void *(*supply)(void *context, size_t size);
    void *context;
    char *next;
    size_t left;
} rl_arena;

/* Pieces of 64 bytes or more start on a cache line. */
void *rl_arena_take(rl_arena *arena, size_t size);
void *rl_arena_copy(rl_arena *arena, const void *bytes, size_t size);

/* Returns `items`, or a copy of it with room for one more. Only valid for arrays that have grown
 * through this call alone, since their capacity follows from their count. */
void *rl_arena_extend(rl_arena *arena, void *items, size_t count, size_t size);

#define RL_TAKE(arena, type, count) ((type *)rl_arena_take(arena, sizeof(type) * (size_t)(count)))
#define RL_ADD(arena, items, count)                                                                \
    ((items) = rl_arena_extend(arena, items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

#endif
