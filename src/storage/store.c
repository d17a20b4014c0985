/* Creating and freeing a store, and giving out entity ids. An id is a generational index: freed
 * slots form a free list, and each reuse has the next generation, so a stale id never finds the new
 * entity. A slot that has used its last generation is retired. */
#include "src/world/world.h"

relics_status rl_store_init(rl_store *store, relics_world *world) {
    *store = (rl_store){.world = world};
    if (RL_EXTEND(&world->heap, store->records, 1) && RL_EXTEND(&world->heap, store->tables, 1)) {
        return RELICS_OK;
    }
    rl_store_free(store);
    return rl_no_memory(world->registry);
}

void rl_store_free(rl_store *store) {
    relics_world *world = store->world;
    rl_graph_free(world, &store->graph);
    rl_tables_free(store);
    RL_VEC_FREE(&world->heap, store->records);
    RL_VEC_FREE(&world->heap, store->dormant);
    *store = (rl_store){.world = world};
}

relics_status rl_slots_reserve(rl_store *store, size_t count) {
    relics_world *world = store->world;
    if (count > world->max_entities || store->used > world->max_entities - count) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT,
                           "the world is limited to %zu entities", world->max_entities);
    }
    if (store->dormant.count && !rl_slots_wake(store, count)) {
        return rl_no_memory(world->registry);
    }
    size_t fresh = count > store->free_count ? count - store->free_count : 0;
    if (fresh > UINT32_MAX - store->records.count) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "the world has run out of ids");
    }
    return RL_RESERVE(&world->heap, store->records, fresh) ? RELICS_OK
                                                           : rl_no_memory(world->registry);
}

void rl_slot_put_back(rl_store *store, uint32_t slot, bool was_new) {
    rl_entity_record *record = &store->records.items[slot];
    *record = (rl_entity_record){.state = record->state & RL_GENERATION, .row = store->free_slot};
    store->used--;
    if (was_new) {
        store->records.count--;
    } else {
        store->free_slot = slot;
        store->free_count++;
    }
}

uint32_t rl_slot_state(const rl_store *store, uint32_t slot) {
    if (slot < store->records.count) {
        return store->records.items[slot].state;
    }
    const rl_slot_run *run = rl_dormant_run(store, slot);
    return run ? run->generation : 0;
}
