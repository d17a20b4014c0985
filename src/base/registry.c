/* The registry's life, and the pools of `any` references. */
#include "storage/type.h"

#include <stdlib.h>

void *rl_default_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    (void)context;
    (void)old_size;
    if (!new_size) {
        free(block);
        return NULL;
    }
    return realloc(block, new_size);
}

relics_status relics_registry_create(const relics_registry_desc *desc, relics_registry **out) {
    relics_registry_desc options = desc ? *desc : (relics_registry_desc){0};
    rl_heap heap = {.alloc = options.alloc ? options.alloc : rl_default_alloc,
                    .context = options.alloc_context};
    relics_registry *registry = rl_alloc_zeroed(&heap, sizeof *registry);
    if (!registry) {
        return RELICS_ERR_NO_MEMORY;
    }
    registry->heap = heap;
    registry->refs = 1;
    registry->log = options.log;
    registry->log_context = options.log_context;

    const relics_type_desc child_of = {
        .name = "ChildOf",
        .role = RELICS_RELATIONSHIP,
        .flags = RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX | RELICS_CASCADE_DELETE | RELICS_SPARSE |
                 RELICS_ACYCLIC,
    };
    const relics_type *type;
    relics_status status = relics_type_declare(registry, &child_of, &type);
    if (status != RELICS_OK) {
        relics_registry_release(registry);
        return status;
    }
    *out = registry;
    return RELICS_OK;
}

void relics_registry_retain(relics_registry *registry) {
    registry->refs++;
}

void relics_registry_release(relics_registry *registry) {
    if (!registry || --registry->refs) {
        return;
    }
    rl_heap *heap = &registry->heap;
    for (uint32_t i = 0; i < registry->types.count; i++) {
        rl_type_free(registry->types.items[i]);
    }
    RL_VEC_FREE(heap, registry->types);
    rl_map_free(heap, &registry->type_names);
    RL_VEC_FREE(heap, registry->anys.counts);
    rl_strings_free(registry);
    rl_heap last = *heap;
    rl_free(&last, registry, sizeof *registry);
}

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
    if (pool->forget) {
        pool->forget(pool->context, index);
    }
}
