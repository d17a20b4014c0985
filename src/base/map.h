/* A hash map from 64-bit keys to non-zero 64-bit values. All zeros is an empty map. */
#ifndef RL_MAP_H
#define RL_MAP_H

#include "base/heap.h"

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
