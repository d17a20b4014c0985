/* Counted allocation through the host's hook, and growable arrays on top of it. */
#ifndef RL_BASE_HEAP_H
#define RL_BASE_HEAP_H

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
    size_t limit;            /* zero for none */
    unsigned limit_bypasses; /* while there are any the limit is waived, so that a full world can
                                shrink */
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

/* A hash map from 64-bit keys to non-zero 64-bit values. All zeros is an empty map. */

typedef struct rl_map_entry {
    uint64_t key, value;
} rl_map_entry;

typedef struct rl_map {
    rl_map_entry *entries;
    uint32_t count, capacity;
} rl_map;

static inline uint64_t rl_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* The entry that has `key`, or the empty one where it would go. The map has a capacity. */
static inline rl_map_entry *rl_map_probe(const rl_map *map, uint64_t key) {
    uint32_t mask = map->capacity - 1;
    uint32_t at = (uint32_t)rl_mix(key) & mask;
    while (map->entries[at].value && map->entries[at].key != key) {
        at = (at + 1) & mask;
    }
    return &map->entries[at];
}

/* Zero if the key is absent. */
static inline uint64_t rl_map_get(const rl_map *map, uint64_t key) {
    return map->count ? rl_map_probe(map, key)->value : 0;
}

static inline void *rl_map_pointer(const rl_map_entry *entry) {
    return (void *)(uintptr_t)entry->value; // NOLINT(performance-no-int-to-ptr)
}

static inline void *rl_map_get_pointer(const rl_map *map, uint64_t key) {
    return map->count ? rl_map_pointer(rl_map_probe(map, key)) : NULL;
}

bool rl_map_reserve(rl_heap *heap, rl_map *map, size_t extra);

/* Stores into a map that has the key or room for it. A zero value removes the key. */
void rl_map_set(rl_map *map, uint64_t key, uint64_t value);

/* Reserves, then stores; false if there is no memory. */
bool rl_map_put(rl_heap *heap, rl_map *map, uint64_t key, uint64_t value);

void rl_map_free(rl_heap *heap, rl_map *map);

#endif
