/* A store's life, and its entity slots. */
#include "src/world/world.h"

relics_status rl_store_init(rl_store *store, relics_world *world) {
    *store = (rl_store){.world = world};
    if (RL_EXTEND(&world->heap, store->slots, 1) && RL_EXTEND(&world->heap, store->tables, 1)) {
        return RELICS_OK;
    }
    rl_store_free(store);
    return rl_no_memory(world->registry);
}

void rl_store_free(rl_store *store) {
    relics_world *world = store->world;
    rl_graph_free(world, &store->graph);
    rl_tables_free(store);
    RL_VEC_FREE(&world->heap, store->slots);
    *store = (rl_store){.world = world};
}

relics_status rl_slots_reserve(rl_store *store, size_t count) {
    relics_world *world = store->world;
    size_t fresh = count > store->free_count ? count - store->free_count : 0;
    if (count > world->max_entities || store->used > world->max_entities - count) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT,
                           "the world is limited to %zu entities", world->max_entities);
    }
    if (fresh > UINT32_MAX - store->slots.count) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "the world has run out of ids");
    }
    return RL_RESERVE(&world->heap, store->slots, fresh) ? RELICS_OK
                                                         : rl_no_memory(world->registry);
}

relics_entity rl_slot_take(rl_store *store) {
    uint32_t index = store->free_slot;
    uint32_t generation = 0;
    if (index) {
        generation = store->slots.items[index].state;
        store->free_slot = store->slots.items[index].row;
        store->free_count--;
    } else {
        index = store->slots.count++;
    }
    store->slots.items[index] = (rl_slot){.state = generation | RL_SLOT_USED};
    store->used++;
    return (uint64_t)generation << 32 | index;
}

void rl_slot_release(rl_store *store, uint32_t index) {
    rl_slot *slot = &store->slots.items[index];
    uint32_t generation = slot->state & RL_GENERATION;
    store->used--;
    if (generation == RL_GENERATION) {
        *slot = (rl_slot){.state = generation};
        return;
    }
    *slot = (rl_slot){.state = generation + 1, .row = store->free_slot};
    store->free_slot = index;
    store->free_count++;
}
