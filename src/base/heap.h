/* Counted allocation through the host's hook, and growable arrays on top of it. */
#ifndef RL_HEAP_H
#define RL_HEAP_H

#include "relics/base.h"

#if defined(__GNUC__)
#define RL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define RL_NOINLINE __attribute__((noinline))
#else
#define RL_LIKELY(condition) (condition)
#define RL_UNLIKELY(condition) (condition)
#define RL_NOINLINE
#endif

#define RL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the enclosing function if `call` fails. */
#define RL_TRY(call)                                                                               \
    do {                                                                                           \
        relics_status rl_tried = (call);                                                           \
        if (RL_UNLIKELY(rl_tried != RELICS_OK)) {                                                  \
            return rl_tried;                                                                       \
        }                                                                                          \
    } while (0)

typedef struct rl_heap {
    relics_alloc_fn alloc;
    void *context;
    size_t bytes;
    size_t limit;     /* zero for none */
    unsigned waivers; /* while there are any the limit is waived, so that a full world can shrink */
} rl_heap;

/* The allocator of a host that gives none: realloc and free. */
void *rl_default_alloc(void *context, void *block, size_t old_size, size_t new_size);

void *rl_realloc(rl_heap *heap, void *block, size_t old_size, size_t new_size);
void *rl_alloc(rl_heap *heap, size_t size);
void *rl_alloc_zeroed(rl_heap *heap, size_t size);
void rl_free(rl_heap *heap, void *block, size_t size);

/* A growable array. All zeros is an empty one. */
#define RL_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

typedef RL_VEC(uint32_t) rl_u32s;
typedef RL_VEC(relics_entity) rl_entities;

/* `items` is the address of the array's pointer. */
bool rl_grow(rl_heap *heap, void *items, uint32_t *capacity, size_t needed, size_t item_size);

/* Makes room for `extra` more items; false if there is no memory. */
#define RL_RESERVE(heap, vec, extra)                                                               \
    ((size_t)(vec).count + (extra) <= (vec).capacity ||                                            \
     rl_grow(heap, (void *)&(vec).items, &(vec).capacity, (size_t)(vec).count + (extra),           \
             sizeof((vec).items[0])))

/* Appends to an array that has room. */
#define RL_APPEND(vec, ...) ((vec).items[(vec).count++] = (__VA_ARGS__))

/* Appends; false if there is no memory. */
#define RL_PUSH(heap, vec, ...) (RL_RESERVE(heap, vec, 1) && (RL_APPEND(vec, __VA_ARGS__), true))

#define RL_VEC_FREE(heap, vec)                                                                     \
    (rl_free(heap, (void *)(vec).items, (vec).capacity * sizeof((vec).items[0])),                  \
     (vec).items = NULL, (vec).count = (vec).capacity = 0)

/* Removes the first item equal to `value`, keeping the order of the others. */
#define RL_VEC_REMOVE(vec, value)                                                                  \
    do {                                                                                           \
        uint32_t rl_kept = 0;                                                                      \
        for (uint32_t rl_at = 0; rl_at < (vec).count; rl_at++) {                                   \
            if ((vec).items[rl_at] != (value) || rl_kept != rl_at) {                               \
                (vec).items[rl_kept++] = (vec).items[rl_at];                                       \
            }                                                                                      \
        }                                                                                          \
        (vec).count = rl_kept;                                                                     \
    } while (0)

/* Lengthens an array to at least `count` items, the new ones zeroed. */
bool rl_extend(rl_heap *heap, void *items, uint32_t *count, uint32_t *capacity, size_t needed,
               size_t item_size);
#define RL_EXTEND(heap, vec, needed)                                                               \
    ((size_t)(needed) <= (vec).count ||                                                            \
     rl_extend(heap, (void *)&(vec).items, &(vec).count, &(vec).capacity, needed,                  \
               sizeof((vec).items[0])))

#endif
