/* Memory for the whole core: a heap that counts bytes against a limit and allocates through the
 * host's hook, and the two containers built on it, a growable array and a hash map.
 *
 * Every allocation can fail, and a failure leaves the container's contents as they were. Reserving
 * is separate from storing, so that a change can get all of its memory first and then cannot
 * fail. */
#ifndef RL_BASE_HEAP_H
#define RL_BASE_HEAP_H

#include "src/platform/compiler.h"

/* The number of items in a C array. */
#define RL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns the status of `call` from the enclosing function, unless it is RELICS_OK. */
#define RL_TRY(call)                                                                               \
    do {                                                                                           \
        relics_status rl_tried = (call);                                                           \
        if (RL_UNLIKELY(rl_tried != RELICS_OK)) {                                                  \
            return rl_tried;                                                                       \
        }                                                                                          \
    } while (0)

/* heap.c: allocation and growable arrays. */

/* An allocator with a byte count. The registry has one, and so has each world. */
typedef struct rl_heap {
    relics_alloc_fn alloc; /* The host's hook, or rl_default_alloc(). */
    void *context;         /* Passed to `alloc`. */
    size_t bytes;          /* The total size of the blocks that are allocated now. */
    size_t limit;          /* The most that `bytes` may grow to; zero for no limit. */
    /* While this is not zero the limit is ignored, so that a full world can still despawn and
     * shrink. */
    unsigned limit_bypasses;
} rl_heap;

/* The allocator that is used when the host gives none: realloc() and free(). */
void *rl_default_alloc(void *context, void *block, size_t old_size, size_t new_size);

/* Resizes a block, or frees it if `new_size` is zero. Returns NULL, leaving the block as it was, if
 * there is no memory or the limit would be passed. */
void *rl_realloc(rl_heap *heap, void *block, size_t old_size, size_t new_size);

/* Allocates an uninitialised block; NULL if there is no memory. */
void *rl_alloc(rl_heap *heap, size_t size);

/* Allocates a block of zeros; NULL if there is no memory. */
void *rl_alloc_zeroed(rl_heap *heap, size_t size);

/* Frees a block, given the size that it was allocated with. NULL is allowed. */
void rl_free(rl_heap *heap, void *block, size_t size);

/* A growable array. All zeros is an empty one. */
#define RL_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

/* A growable array of 32-bit numbers. */
typedef RL_VEC(uint32_t) rl_u32s;

/* A growable array of entity ids. */
typedef RL_VEC(relics_entity) rl_entities;

/* Gives an array room for exactly `wanted` items. `items` is the address of the array's pointer.
 * Returns false if there is no memory. */
bool rl_set_capacity(rl_heap *heap, void *items, uint32_t *capacity, uint64_t wanted,
                     size_t item_size);

/* Frees an array's spare capacity, if the allocator can. */
#define RL_SHRINK(heap, vec)                                                                       \
    rl_set_capacity(heap, (void *)&(vec).items, &(vec).capacity, (vec).count,                      \
                    sizeof((vec).items[0]))

/* The slow path of RL_RESERVE(): grows an array's capacity geometrically, to at least `needed`.
 * `items` is as for rl_set_capacity(). Returns false if there is no memory. */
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

/* Frees an array's memory, and leaves the array empty. */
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

/* The slow path of RL_EXTEND(), with `items` as for rl_grow(). `needed` exceeds `*count`. */
bool rl_extend(rl_heap *heap, void *items, uint32_t *count, uint32_t *capacity, size_t needed,
               size_t item_size);

/* Lengthens an array to at least `needed` items, zeroing the new ones; false if there is no
 * memory. */
#define RL_EXTEND(heap, vec, needed)                                                               \
    ((size_t)(needed) <= (vec).count ||                                                            \
     rl_extend(heap, (void *)&(vec).items, &(vec).count, &(vec).capacity, needed,                  \
               sizeof((vec).items[0])))

/* map.c: the hash map. */

/* One bucket of an rl_map. */
typedef struct rl_map_entry {
    uint64_t key, value; /* A zero `value` marks the bucket as empty. */
} rl_map_entry;

/* A hash map from 64-bit keys to non-zero 64-bit values. All zeros is an empty map. */
typedef struct rl_map {
    rl_map_entry *entries;    /* The buckets. */
    uint32_t count, capacity; /* Keys stored, and buckets allocated (zero or a power of two). */
} rl_map;

/* Hashes 64 bits, with the finaliser of SplitMix64. */
static inline uint64_t rl_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* Returns the entry that has `key`, or the empty entry where it would go. The map's capacity must
 * not be zero. */
static inline rl_map_entry *rl_map_probe(const rl_map *map, uint64_t key) {
    uint32_t mask = map->capacity - 1;
    uint32_t at = (uint32_t)rl_mix(key) & mask;
    while (map->entries[at].value && map->entries[at].key != key) {
        at = (at + 1) & mask;
    }
    return &map->entries[at];
}

/* Returns the value of a key, or zero if the key is absent. */
static inline uint64_t rl_map_get(const rl_map *map, uint64_t key) {
    return map->count ? rl_map_probe(map, key)->value : 0;
}

/* Returns an entry's value as the pointer that was stored in it. */
static inline void *rl_map_pointer(const rl_map_entry *entry) {
    return (void *)(uintptr_t)entry->value; // NOLINT(performance-no-int-to-ptr)
}

/* As rl_map_get(), for a map whose values are pointers. */
static inline void *rl_map_get_pointer(const rl_map *map, uint64_t key) {
    return map->count ? rl_map_pointer(rl_map_probe(map, key)) : NULL;
}

/* Makes room for `extra` more keys; false if there is no memory. */
bool rl_map_reserve(rl_heap *heap, rl_map *map, size_t extra);

/* Stores into a map that has the key or room for it. A zero value removes the key. */
void rl_map_set(rl_map *map, uint64_t key, uint64_t value);

/* Reserves room for one key, then does rl_map_set(); false if there is no memory. */
bool rl_map_put(rl_heap *heap, rl_map *map, uint64_t key, uint64_t value);

/* Frees a map's spare buckets, if there is memory to move the others. */
void rl_map_shrink(rl_heap *heap, rl_map *map);

/* Frees a map's memory, and leaves the map empty. */
void rl_map_free(rl_heap *heap, rl_map *map);

#endif
