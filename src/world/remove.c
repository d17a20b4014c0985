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

/* Stages the removal of a component from a live entity, or cancels its staged addition. */
static RL_INLINE void remove_component(relics_world *world, const rl_entity_record *record,
                                       uint32_t slot, const relics_type *type) {
    const rl_change *change = rl_change_find(&world->stage, record, type);
    if (change && change->adds) {
        rl_stage_cancel(world, slot, type);
    } else if (!change && record->table &&
               rl_signature_find(rl_table_of(&world->store, record), type, 0)) {
        rl_stage_remove(world, slot, type);
    }
}

static void stage_removal(relics_world *world, relics_entity entity, const relics_value *value) {
    const rl_graph *graph = &world->store.graph;
    uint32_t slot = relics_slot_of(entity);
    if (value->type->role == RELICS_COMPONENT) {
        remove_component(world, &world->store.records.items[slot], slot, value->type);
    } else if (!value->target) {
        rl_stage_remove_edges(world, slot, value->type);
    } else if (rl_record_find(&world->store, value->target)) {
        uint32_t edge = rl_edge_find(graph, slot, value->type, relics_slot_of(value->target));
        if (edge && !(graph->edges.items[edge].flags & (RL_EDGE_REMOVED | RL_EDGE_DYING))) {
            rl_stage_remove_edge(world, edge);
        }
    }
}

static inline bool reserve_removals(relics_world *world, size_t entities, size_t changes) {
    world->heap.limit_bypasses++;
    bool ok = rl_stage_reserve(world, entities, changes);
    world->heap.limit_bypasses--;
    return ok && rl_journal_reserve(world, 2 * changes);
}

static RL_NOINLINE relics_status remove_values(relics_world *world, const relics_entity *entities,
                                               size_t entity_count, const relics_value *values,
                                               size_t count) {
    for (size_t i = 0; i < count; i++) {
        RL_TRY(rl_check_type(world, values[i].type));
    }
    if (entity_count == 1 && count == 1 && !rl_record_find(&world->store, *entities)) {
        return RELICS_OK;
    }
    size_t changes = 0;
    for (size_t e = 0; e < entity_count; e++) {
        for (size_t i = 0; i < count; i++) {
            changes += max_changes(&world->store.graph, entities[e], &values[i]);
        }
    }
    if (!reserve_removals(world, entity_count, changes)) {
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

/* Removes one component from one entity, in a world that is ready. */
static relics_status remove_one(relics_world *world, relics_entity entity,
                                const relics_type *type) {
    rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record) {
        return RELICS_OK;
    }
    if (rl_is_flushed(world) && rl_direct_remove(world, entity, record, type)) {
        return rl_flush(world);
    }
    if (!reserve_removals(world, 1, 1)) {
        return rl_no_memory(world->registry);
    }
    if (!(record->state & RL_RECORD_PENDING_DELETE)) {
        remove_component(world, record, relics_slot_of(entity), type);
    }
    return rl_flush(world);
}

relics_status rl_remove_many(relics_world *world, const relics_entity *entities,
                             size_t entity_count, const relics_value *values, size_t count) {
    RL_TRY(rl_world_ready(world));
    return entity_count == 1 && count == 1 && rl_is_component(world, values->type)
               ? remove_one(world, *entities, values->type)
               : remove_values(world, entities, entity_count, values, count);
}

RL_NOINLINE relics_status relics_remove_edge(relics_world *world, relics_entity source,
                                             const relics_type *type, relics_entity target) {
    return rl_remove_many(world, &source, 1, &(relics_value){.type = type, .target = target}, 1);
}

relics_status relics_remove(relics_world *world, relics_entity entity, const relics_type *type) {
    return rl_world_is_ready(world) && rl_is_component(world, type)
               ? remove_one(world, entity, type)
               : relics_remove_edge(world, entity, type, 0);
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

/* Makes room to despawn the entities, and for the journal to record them and their edges. */
static inline bool reserve_despawns(relics_world *world, const relics_entity *entities,
                                    size_t count) {
    rl_graph *graph = &world->store.graph;
    size_t entries = count;
    for (size_t i = 0; world->journal.on && i < count; i++) {
        if (rl_first_adjacency(graph, relics_slot_of(entities[i]))) {
            rl_edges_each(graph, relics_slot_of(entities[i]), count_edge, &entries);
        }
    }
    world->heap.limit_bypasses++;
    bool ok = rl_despawn_reserve(world, count);
    world->heap.limit_bypasses--;
    return ok && rl_journal_reserve(world, entries);
}

static inline relics_status despawn_staged(relics_world *world, const relics_entity *entities,
                                           size_t count) {
    bool was_flushed = rl_is_flushed(world);
    if (!reserve_despawns(world, entities, count)) {
        return rl_no_memory(world->registry);
    }
    for (size_t i = 0; i < count; i++) {
        const rl_entity_record *record = rl_record_find(&world->store, entities[i]);
        if (record && !(record->state & RL_RECORD_PENDING_DELETE)) {
            rl_stage_despawn(world, relics_slot_of(entities[i]));
        }
    }
    return rl_scope_depth(world) ? RELICS_OK : flush_despawns(world, was_flushed);
}

relics_status rl_despawn_many(relics_world *world, const relics_entity *entities, size_t count) {
    return despawn_staged(world, entities, count);
}

relics_status relics_despawn(relics_world *world, relics_entity entity) {
    RL_TRY(rl_world_ready(world));
    return rl_is_flushed(world) && rl_direct_despawn(world, entity)
               ? RELICS_OK
               : despawn_staged(world, &entity, 1);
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
