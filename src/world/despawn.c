/* The despawns of a commit: the cascade, its events, and freeing the entities afterwards.
 *
 * The cascade is a depth-first search, with an explicit stack, along the incoming edges of
 * relationships that have RELICS_CASCADE_DELETE. It lists entities in post-order, so children come
 * before their parents. A dying entity keeps its row and edges until the round's observers have
 * run. The memory limit is bypassed, so that a full world can shrink. */
#include "src/world/change.h"

static rl_entity_record *record_at(relics_world *world, uint32_t slot) {
    return &world->store.records.items[slot];
}

/* Marks an entity as dying, and starts to search its incoming edges. */
static bool push_frame(relics_world *world, uint32_t slot) {
    rl_cascade_frame frame = {slot, rl_first_adjacency(&world->store.graph, slot), 0};
    if (!RL_PUSH(&world->heap, world->stage.cascade, frame)) {
        return false;
    }
    record_at(world, slot)->state |= RL_RECORD_PENDING_DELETE | RL_RECORD_DYING;
    return true;
}

/* The slot of the next source that is despawned with the frame's entity, or zero. */
static uint32_t next_child(relics_world *world, rl_cascade_frame *frame) {
    const rl_graph *graph = &world->store.graph;
    while (frame->edge || frame->adjacency) {
        if (!frame->edge) {
            const rl_adjacency *adjacency = &graph->adjacencies.items[frame->adjacency];
            if (rl_type_is(world->registry->types.items[adjacency->type_id],
                           RELICS_CASCADE_DELETE)) {
                frame->edge = adjacency->first[RELICS_IN];
            }
            frame->adjacency = adjacency->next;
            continue;
        }
        const rl_edge *edge = &graph->edges.items[frame->edge];
        uint32_t source = edge->ends[RELICS_OUT];
        frame->edge = edge->next[RELICS_IN];
        if (!(edge->flags & RL_EDGE_REMOVED) &&
            !(record_at(world, source)->state & RL_RECORD_DYING)) {
            return source;
        }
    }
    return 0;
}

/* Appends to `dying` all that a pending delete cascades to, and then the entity itself. */
static bool cascade(relics_world *world, rl_despawn root) {
    rl_stage *stage = &world->stage;
    if (!rl_first_adjacency(&world->store.graph, root.slot)) {
        bool listed = RL_PUSH(&world->heap, stage->dying, root);
        record_at(world, root.slot)->state |= listed ? RL_RECORD_DYING : 0;
        return listed;
    }
    bool ok = push_frame(world, root.slot);
    while (ok && stage->cascade.count) {
        rl_cascade_frame *frame = &stage->cascade.items[stage->cascade.count - 1];
        uint32_t child = next_child(world, frame);
        if (child) {
            ok = push_frame(world, child);
        } else {
            ok = RL_PUSH(&world->heap, stage->dying, (rl_despawn){frame->slot, root.order});
            stage->cascade.count -= ok;
        }
    }
    return ok;
}

typedef struct edge_context {
    relics_world *world;
    uint64_t order;
} edge_context;

/* Marks one edge of a dying entity, and queues its removal event. */
static bool mark_edge_dying(void *opaque, rl_edge *edge) {
    const edge_context *context = opaque;
    relics_world *world = context->world;
    bool committed = rl_edge_committed(edge);
    rl_edge_set_flags(&world->store.graph, edge, edge->flags | RL_EDGE_DYING);
    if (!committed) {
        return true;
    }
    uint32_t source = edge->ends[RELICS_OUT];
    bool despawning = (record_at(world, source)->state & RL_RECORD_DYING) != 0;
    rl_track_entity(world, source);
    rl_track_entity(world, edge->ends[RELICS_IN]);
    if (!despawning && !rl_type_is(edge->type, RELICS_SPARSE)) {
        if (!rl_stage_reserve(world, 1, 0)) {
            return false;
        }
        rl_stage_entity(world, source); /* Losing a dense edge moves it to another table. */
    }
    rl_component_ref ref;
    return !rl_observed(&world->observers, edge->type, RELICS_ON_REMOVE) ||
           !rl_edge_ref(&world->store, edge, &ref) ||
           rl_queue_removal(world, &ref, context->order, despawning);
}

/* Marks a dying entity's edges, and queues its events: for the queries that it matched, its edges,
 * its components, and last the despawn. */
static bool queue_despawn_events(relics_world *world, const rl_despawn *despawn) {
    const rl_entity_record *record = record_at(world, despawn->slot);
    const rl_table *table = rl_table_of(&world->store, record);
    edge_context context = {world, despawn->order};
    if ((world->observers.of_queries.count && !rl_queue_unmatched(world, despawn)) ||
        (rl_first_adjacency(&world->store.graph, despawn->slot) &&
         !rl_edges_each(&world->store.graph, despawn->slot, mark_edge_dying, &context))) {
        return false;
    }
    if (!table || !world->observers.count) {
        return true; /* An entity that never reached a table had no spawn event either. */
    }
    for (uint32_t i = 0; i < table->signature_length; i++) {
        rl_component_ref ref = rl_ref_in_table(table, &table->signature[i], record->row);
        if (!ref.target && !rl_queue_removal(world, &ref, despawn->order, true)) {
            return false;
        }
    }
    return !rl_entity_observed(&world->observers, table->prefab, RELICS_ON_DESPAWN) ||
           rl_queue_event(world, (rl_queued_event){.kind = RELICS_ON_DESPAWN,
                                                   .order = despawn->order,
                                                   .entity = table->entities[record->row],
                                                   .prefab = table->prefab,
                                                   .despawning = true});
}

bool rl_despawns_begin(relics_world *world) {
    rl_stage *stage = &world->stage;
    bool ok = true;
    world->heap.limit_bypasses++;
    for (uint32_t i = 0; ok && i < stage->pending_deletes.count; i++) {
        rl_despawn root = stage->pending_deletes.items[i];
        ok = (record_at(world, root.slot)->state & RL_RECORD_DYING) || cascade(world, root);
    }
    /* If one entity of a table gives no event, then only their edges can give any for the others,
     * unless a query is observed. */
    uint32_t quiet_table = UINT32_MAX;
    for (uint32_t i = 0; ok && i < stage->dying.count; i++) {
        uint32_t slot = stage->dying.items[i].slot, table = record_at(world, slot)->table;
        if (table != quiet_table || rl_first_adjacency(&world->store.graph, slot)) {
            uint32_t queued = world->observers.queue.events.count;
            ok = queue_despawn_events(world, &stage->dying.items[i]);
            if (queued == world->observers.queue.events.count &&
                !world->observers.of_queries.count) {
                quiet_table = table;
            }
        }
    }
    world->heap.limit_bypasses--;
    return ok && rl_referrers_report_dying(world);
}

static bool unmark_edge(void *graph, rl_edge *edge) {
    rl_edge_set_flags(graph, edge, edge->flags & ~(uint32_t)RL_EDGE_DYING);
    return true;
}

static void unmark_dying(relics_world *world, uint32_t slot) {
    record_at(world, slot)->state &= ~(uint32_t)(RL_RECORD_PENDING_DELETE | RL_RECORD_DYING);
    rl_edges_each(&world->store.graph, slot, unmark_edge, &world->store.graph);
}

void rl_despawns_undo(relics_world *world) {
    rl_stage *stage = &world->stage;
    while (stage->cascade.count) {
        unmark_dying(world, stage->cascade.items[--stage->cascade.count].slot);
    }
    while (stage->dying.count) {
        unmark_dying(world, stage->dying.items[--stage->dying.count].slot);
    }
    for (uint32_t i = 0; i < stage->pending_deletes.count; i++) {
        record_at(world, stage->pending_deletes.items[i].slot)->state |= RL_RECORD_PENDING_DELETE;
    }
}

void rl_despawns_confirm(relics_world *world) {
    rl_stage *stage = &world->stage;
    stage->pending_deletes.count = 0;
    for (uint32_t i = 0; i < stage->dying.count; i++) {
        uint32_t slot = stage->dying.items[i].slot;
        rl_table *table = rl_table_of(&world->store, record_at(world, slot));
        if (table) {
            table->dying++;
            world->store.live--;
            rl_track_entity(world, slot);
        }
    }
}

void rl_entity_release(relics_world *world, uint32_t slot) {
    if (RL_UNLIKELY(world->timers.by_owner.count)) {
        rl_timers_owner_died(world, slot);
    }
    rl_entity_drop_handle(world, slot);
    rl_slot_release(&world->store, slot);
}

void rl_batch_release(relics_world *world, const uint32_t *slots, uint32_t count) {
    uint32_t with_handles[RL_BATCH], handles = 0;
    for (uint32_t i = 0; world->timers.by_owner.count && i < count; i++) {
        rl_timers_owner_died(world, slots[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (record_at(world, slots[i])->state & RL_RECORD_HAS_HANDLE) {
            with_handles[handles++] = slots[i];
        }
        rl_slot_release(&world->store, slots[i]);
    }
    if (handles && world->binding.died) {
        world->binding.died(world->binding.context, with_handles, handles);
    }
}

/* Frees what a dying entity has besides its row and its slot. */
static void detach_entity(relics_world *world, uint32_t slot) {
    rl_graph *graph = &world->store.graph;
    rl_entity_record *record = record_at(world, slot);
    rl_staged_entity *staged = rl_staged_of(&world->stage, record);
    /* Observers may have staged changes for the dying entity. */
    if (staged) {
        rl_stage_discard(world, staged);
        staged->slot = 0;
    }
    for (uint32_t at; (at = rl_first_adjacency(graph, slot)) != 0;) {
        const rl_adjacency *adjacency = &graph->adjacencies.items[at];
        uint32_t edge = adjacency->first[RELICS_OUT];
        rl_edge_free(world, graph, edge ? edge : adjacency->first[RELICS_IN]);
    }
    if (world->referrers.first.count) {
        rl_referrers_forget(world, slot);
    }
}

void rl_despawns_end(relics_world *world) {
    rl_stage *stage = &world->stage;
    for (uint32_t i = 0, count; i < stage->dying.count; i += count) {
        const rl_despawn *dying = &stage->dying.items[i];
        uint32_t most = stage->dying.count - i < RL_BATCH ? stage->dying.count - i : RL_BATCH;
        uint32_t index = record_at(world, dying->slot)->table, slots[RL_BATCH];
        for (count = 0; count < most && record_at(world, dying[count].slot)->table == index;
             count++) {
            slots[count] = dying[count].slot;
            detach_entity(world, slots[count]);
        }
        rl_table *table = world->store.tables.items[index];
        if (table) {
            table->dying -= count;
            rl_batch_remove(&world->store, table, slots, count);
        }
        rl_batch_release(world, slots, count);
    }
    world->structure += stage->dying.count != 0;
    stage->dying.count = 0;
}
