/* The hash map: open addressing with linear probing, at most half full. */
#include "src/base/heap.h"

/* Moves the keys to the fewest buckets that are at least `needed`. */
static bool rehash(rl_heap *heap, rl_map *map, size_t needed) {
    size_t addressable = SIZE_MAX / 2 / sizeof(rl_map_entry);
    if (needed > (size_t)1 << 31 || needed > addressable) {
        return false;
    }
    rl_map grown = {.count = map->count, .capacity = 8};
    while (grown.capacity < needed) {
        grown.capacity *= 2;
    }
    grown.entries = rl_alloc_zeroed(heap, grown.capacity * sizeof(rl_map_entry));
    if (!grown.entries) {
        return false;
    }
    for (uint32_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].value) {
            *rl_map_probe(&grown, map->entries[i].key) = map->entries[i];
        }
    }
    rl_map_free(heap, map);
    *map = grown;
    return true;
}

bool rl_map_reserve(rl_heap *heap, rl_map *map, size_t extra) {
    size_t needed = (map->count + extra) * 2;
    return needed <= map->capacity || rehash(heap, map, needed);
}

void rl_map_shrink(rl_heap *heap, rl_map *map) {
    if (map->count < map->capacity / 8) {
        rehash(heap, map, (size_t)map->count * 2);
    }
}

/* Backward-shift deletion: moves back the entries that probed past the hole, so that the map needs
 * no tombstones. */
static void close_hole(rl_map *map, uint32_t hole) {
    uint32_t mask = map->capacity - 1;
    for (uint32_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        uint32_t home = (uint32_t)rl_mix(map->entries[at].key) & mask;
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

void rl_map_set(rl_map *map, uint64_t key, uint64_t value) {
    if (!value && !map->count) {
        return;
    }
    rl_map_entry *entry = rl_map_probe(map, key);
    if (value) {
        map->count += !entry->value;
        *entry = (rl_map_entry){key, value};
    } else if (entry->value) {
        close_hole(map, (uint32_t)(entry - map->entries));
    }
}

bool rl_map_put(rl_heap *heap, rl_map *map, uint64_t key, uint64_t value) {
    if (!rl_map_reserve(heap, map, 1)) {
        return false;
    }
    rl_map_set(map, key, value);
    return true;
}

void rl_map_free(rl_heap *heap, rl_map *map) {
    rl_free(heap, map->entries, map->capacity * sizeof(rl_map_entry));
    *map = (rl_map){0};
}
