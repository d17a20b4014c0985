/* Removing components and edges, and despawning. The memory limit never stands in their way. */
#include "src/world/change.h"

/* At most how many changes it takes to remove one type from an entity. */
static size_t changes_for(const rl_graph *graph, relics_entity entity, const relics_value *what) {
    if (what->target || what->type->role == RELICS_COMPONENT) {
        return 1;
    }
    size_t count = 0;
    for (uint32_t at = rl_edge_first(graph, relics_slot_of(entity), what->type, RELICS_OUT); at;
         at = graph->edges.items[at].next[RELICS_OUT]) {
        count++;
    }
    return count;
}

static void stage_removal(relics_world *world, relics_entity entity, const relics_value *what) {
    const rl_graph *graph = &world->store.graph;
    uint32_t slot = relics_slot_of(entity);
    if (what->type->role == RELICS_COMPONENT) {
        if (relics_has(world, entity, what->type) && !rl_stage_cancel(world, slot, what->type)) {
            rl_stage_remove(world, slot, what->type);
        }
    } else if (!what->target) {
        rl_stage_remove_edges(world, slot, what->type);
    } else if (rl_record_find(&world->store, what->target)) {
        uint32_t edge = rl_edge_find(graph, slot, what->type, relics_slot_of(what->target));
        if (edge && !(graph->edges.items[edge].flags & (RL_EDGE_REMOVED | RL_EDGE_DYING))) {
            rl_stage_remove_edge(world, edge);
        }
    }
}

relics_status rl_remove_many(relics_world *world, const relics_entity *entities,
                             size_t entity_count, const relics_value *values, size_t count) {
    RL_TRY(rl_world_ready(world));
    for (size_t i = 0; i < count; i++) {
        RL_TRY(rl_check_type(world, values[i].type));
    }
    if (entity_count == 1 && count == 1) {
        rl_entity_record *record = rl_record_find(&world->store, *entities);
        if (!record || rl_direct_remove(world, record, values->type)) {
            return RELICS_OK;
        }
    }
    size_t changes = 0;
    for (size_t e = 0; e < entity_count; e++) {
        for (size_t i = 0; i < count; i++) {
            changes += changes_for(&world->store.graph, entities[e], &values[i]);
        }
    }
    world->heap.limit_bypasses++;
    bool room = rl_stage_reserve(world, entity_count, changes);
    world->heap.limit_bypasses--;
    if (!room) {
        return rl_no_memory(world->registry);
    }
    bool alone = rl_is_flushed(world);
    for (size_t e = 0; e < entity_count; e++) {
        for (size_t i = 0; i < count && relics_alive(world, entities[e]); i++) {
            stage_removal(world, entities[e], &values[i]);
        }
    }
    return rl_flush_after(world,
                          alone && entity_count > 1 ? rl_stage_reserve_rows(world) : RELICS_OK);
}

relics_status relics_remove_edge(relics_world *world, relics_entity source, const relics_type *type,
                                 relics_entity target) {
    return rl_remove_many(world, &source, 1, &(relics_value){.type = type, .target = target}, 1);
}

relics_status relics_remove(relics_world *world, relics_entity entity, const relics_type *type) {
    return relics_remove_edge(world, entity, type, 0);
}

/* Commits despawns. If they are all that is staged and there is no memory to begin, they are taken
 * back, so that the call has changed nothing. */
static relics_status flush_despawns(relics_world *world, bool alone) {
    uint64_t round = world->stage.round;
    relics_status status = rl_flush(world);
    if (alone && status != RELICS_OK && world->stage.round == round) {
        rl_stage_cancel_despawns(world);
        return rl_flush_after(world, status);
    }
    return status;
}

bool rl_despawn_reserve(relics_world *world, size_t count) {
    return RL_RESERVE(&world->heap, world->stage.pending_deletes, count);
}

relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count) {
    bool alone = rl_is_flushed(world);
    world->heap.limit_bypasses++;
    bool room = rl_despawn_reserve(world, count);
    world->heap.limit_bypasses--;
    if (!room) {
        return rl_no_memory(world->registry);
    }
    for (size_t i = 0; i < count; i++) {
        if (relics_alive(world, entities[i])) {
            rl_stage_despawn(world, relics_slot_of(entities[i]));
        }
    }
    return flush_despawns(world, alone);
}

relics_status relics_despawn(relics_world *world, relics_entity entity) {
    RL_TRY(rl_world_ready(world));
    return rl_direct_despawn(world, entity) ? RELICS_OK : rl_despawn_many(world, &entity, 1);
}

relics_status relics_world_clear(relics_world *world) {
    RL_TRY(rl_world_ready(world));
    const rl_store *store = &world->store;
    bool alone = rl_is_flushed(world);
    world->heap.limit_bypasses++;
    bool room = rl_despawn_reserve(world, store->used);
    world->heap.limit_bypasses--;
    if (!room) {
        return rl_no_memory(world->registry);
    }
    /* Last slot first, so that the next spawns fill the slots in order. */
    for (uint32_t slot = store->records.count - 1; slot; slot--) {
        if (relics_alive(world, rl_entity_at(store, slot))) {
            rl_stage_despawn(world, slot);
        }
    }
    return flush_despawns(world, alone);
}
