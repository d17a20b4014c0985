/* Removing components and edges, and despawning. A single change tries direct.c first; any other is
 * staged and flushed. Removing what is not there does nothing. All of these bypass the memory
 * limit, so that a full world can shrink. */
#include "src/world/change.h"

/* An upper bound on the staged changes that removing one value from an entity takes. */
static size_t max_changes(const rl_graph *graph, relics_entity entity, const relics_value *value) {
    if (value->target || value->type->role == RELICS_COMPONENT) {
        return 1;
    }
    size_t count = 0;
    for (uint32_t at = rl_edge_first(graph, relics_slot_of(entity), value->type, RELICS_OUT); at;
         at = graph->edges.items[at].next[RELICS_OUT]) {
        count++;
    }
    return count;
}

static void stage_removal(relics_world *world, relics_entity entity, const relics_value *value) {
    const rl_graph *graph = &world->store.graph;
    uint32_t slot = relics_slot_of(entity);
    if (value->type->role == RELICS_COMPONENT) {
        if (relics_has(world, entity, value->type) && !rl_stage_cancel(world, slot, value->type)) {
            rl_stage_remove(world, slot, value->type);
        }
    } else if (!value->target) {
        rl_stage_remove_edges(world, slot, value->type);
    } else if (rl_record_find(&world->store, value->target)) {
        uint32_t edge = rl_edge_find(graph, slot, value->type, relics_slot_of(value->target));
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
            changes += max_changes(&world->store.graph, entities[e], &values[i]);
        }
    }
    world->heap.limit_bypasses++;
    bool ok = rl_stage_reserve(world, entity_count, changes);
    world->heap.limit_bypasses--;
    if (!ok || !rl_journal_reserve(world, 2 * changes)) {
        return rl_no_memory(world->registry);
    }
    bool was_flushed = rl_is_flushed(world);
    for (size_t e = 0; e < entity_count; e++) {
        for (size_t i = 0; i < count && relics_alive(world, entities[e]); i++) {
            stage_removal(world, entities[e], &values[i]);
        }
    }
    return rl_flush_after(world, was_flushed && entity_count > 1 ? rl_stage_reserve_rows(world)
                                                                 : RELICS_OK);
}

relics_status relics_remove_edge(relics_world *world, relics_entity source, const relics_type *type,
                                 relics_entity target) {
    return rl_remove_many(world, &source, 1, &(relics_value){.type = type, .target = target}, 1);
}

relics_status relics_remove(relics_world *world, relics_entity entity, const relics_type *type) {
    return relics_remove_edge(world, entity, type, 0);
}

/* Flushes staged despawns. If nothing else was staged and the commit has no memory for its first
 * round, they are cancelled, so that the failed call has changed nothing. */
static relics_status flush_despawns(relics_world *world, bool was_flushed) {
    uint64_t round = world->stage.round;
    relics_status status = rl_flush(world);
    if (was_flushed && status != RELICS_OK && world->stage.round == round) {
        rl_stage_cancel_despawns(world);
        return rl_flush_after(world, status);
    }
    return status;
}

bool rl_despawn_reserve(relics_world *world, size_t count) {
    return RL_RESERVE(&world->heap, world->stage.pending_deletes, count);
}

static bool count_edge(void *count, rl_edge *edge) {
    (void)edge;
    ++*(size_t *)count;
    return true;
}

/* Makes room in the journal for despawning the entities and hiding their edges. */
static bool reserve_journal(relics_world *world, const relics_entity *entities, size_t count) {
    size_t entries = count;
    for (size_t i = 0; world->journal.on && i < count; i++) {
        rl_edges_each(&world->store.graph, relics_slot_of(entities[i]), count_edge, &entries);
    }
    return rl_journal_reserve(world, entries);
}

relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count) {
    bool was_flushed = rl_is_flushed(world);
    world->heap.limit_bypasses++;
    bool ok = rl_despawn_reserve(world, count);
    world->heap.limit_bypasses--;
    if (!ok || !reserve_journal(world, entities, count)) {
        return rl_no_memory(world->registry);
    }
    for (size_t i = 0; i < count; i++) {
        if (relics_alive(world, entities[i])) {
            rl_stage_despawn(world, relics_slot_of(entities[i]));
        }
    }
    return flush_despawns(world, was_flushed);
}

relics_status relics_despawn(relics_world *world, relics_entity entity) {
    RL_TRY(rl_world_ready(world));
    return rl_direct_despawn(world, entity) ? RELICS_OK : rl_despawn_many(world, &entity, 1);
}

relics_status relics_world_clear(relics_world *world) {
    RL_TRY(rl_world_ready(world));
    const rl_store *store = &world->store;
    bool was_flushed = rl_is_flushed(world);
    world->heap.limit_bypasses++;
    bool ok = rl_despawn_reserve(world, store->used);
    world->heap.limit_bypasses--;
    if (!ok || !rl_journal_reserve(world, store->used + 2 * (size_t)store->graph.linked)) {
        return rl_no_memory(world->registry);
    }
    /* Last slot first, so that the next spawns fill the slots in order. */
    for (uint32_t slot = store->records.count - 1; slot; slot--) {
        if (relics_alive(world, rl_entity_at(store, slot))) {
            rl_stage_despawn(world, slot);
        }
    }
    return flush_despawns(world, was_flushed);
}
