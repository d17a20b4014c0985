/* Reference counts for the values of `any` fields, in an array whose unused entries form a free
 * list. Index zero is never given out, because it means nil. */
#include "src/base/registry.h"

uint32_t rl_any_pool_take(rl_heap *heap, rl_any_pool *pool) {
    uint32_t index = pool->free;
    if (index) {
        pool->free = pool->counts.items[index];
    } else {
        index = pool->counts.count ? pool->counts.count : 1;
        if (index > RL_ANY_INDEX || !RL_EXTEND(heap, pool->counts, index + 1)) {
            return 0;
        }
    }
    pool->counts.items[index] = 1;
    return index;
}

void rl_any_pool_release(rl_any_pool *pool, uint32_t index) {
    if (--pool->counts.items[index]) {
        return;
    }
    pool->counts.items[index] = pool->free;
    pool->free = index;
    if (pool->on_free) {
        pool->on_free(pool->context, index);
    }
}

void rl_any_pool_compact(rl_heap *heap, rl_any_pool *pool) {
    uint32_t *counts = pool->counts.items;
    while (pool->free) {
        uint32_t next = counts[pool->free];
        counts[pool->free] = 0;
        pool->free = next;
    }
    while (pool->counts.count && !counts[pool->counts.count - 1]) {
        pool->counts.count--;
    }
    for (uint32_t index = pool->counts.count; index-- > 1;) {
        if (!counts[index]) {
            counts[index] = pool->free;
            pool->free = index;
        }
    }
    RL_SHRINK(heap, pool->counts);
}
