/* The commit. A round first gets all the memory that it needs, and then applies changes that can
 * no longer fail. */
#include "src/world/change.h"

static rl_entity_record *record_of(relics_world *world, const rl_staged_entity *staged) {
    return &world->store.records.items[staged->slot];
}

static bool is_pending_delete(relics_world *world, const rl_staged_entity *staged) {
    return !staged->slot || (record_of(world, staged)->state & RL_RECORD_PENDING_DELETE);
}

static const rl_change *change_at(const relics_world *world, uint32_t at) {
    return at ? &world->stage.changes.items[at - 1] : NULL;
}

#define EACH_CHANGE(change, head)                                                                  \
    for (const rl_change *change = change_at(world, head); (change);                               \
         (change) = change_at(world, (change)->next))

static rl_edge *edge_of(relics_world *world, const rl_change *change) {
    return &world->store.graph.edges.items[change->edge];
}

static bool edge_arrives(const rl_edge *edge) {
    return (edge->flags & RL_EDGE_ADDED) && !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_DYING));
}

static bool edge_leaves(const rl_edge *edge) {
    return (edge->flags & RL_EDGE_REMOVED) && rl_edge_committed(edge);
}

static bool part_stays(relics_world *world, const rl_staged_entity *staged,
                       const rl_signature_entry *entry) {
    if (!entry->target) {
        return !rl_change_find(&world->stage, record_of(world, staged), entry->type);
    }
    const rl_graph *graph = &world->store.graph;
    uint32_t edge = rl_edge_find(graph, staged->slot, entry->type, relics_slot_of(entry->target));
    return !(graph->edges.items[edge].flags & (RL_EDGE_REMOVED | RL_EDGE_DYING));
}

static bool add_part(relics_world *world, const relics_type *type, relics_entity target) {
    return RL_PUSH(&world->heap, world->stage.signature,
                   (rl_signature_entry){type, target, type->id, 0});
}

static bool list_parts(relics_world *world, const rl_staged_entity *staged, const rl_table *from) {
    bool room = true;
    world->stage.signature.count = 0;
    for (uint32_t i = 0; room && from && i < from->signature_length; i++) {
        const rl_signature_entry *entry = &from->signature[i];
        room = !part_stays(world, staged, entry) || add_part(world, entry->type, entry->target);
    }
    EACH_CHANGE(change, staged->components) {
        room = room && (!change->adds || add_part(world, change->type, 0));
    }
    EACH_CHANGE(change, staged->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (room && edge_arrives(edge) && !rl_type_is(edge->type, RELICS_SPARSE)) {
            room = add_part(world, edge->type, rl_entity_at(&world->store, edge->ends[RELICS_IN]));
        }
    }
    return room;
}

/* Whether two entities leave the same table by the same changes of components, and no others. */
static bool travel_together(relics_world *world, const rl_staged_entity *a,
                            const rl_staged_entity *b) {
    const rl_table *from = rl_table_of(&world->store, record_of(world, a));
    if (record_of(world, a)->table != record_of(world, b)->table || a->prefab != b->prefab ||
        a->edges || b->edges || (from && from->has_targets)) {
        return false;
    }
    const rl_change *other = change_at(world, b->components);
    EACH_CHANGE(change, a->components) {
        if (!other || other->type != change->type) {
            return false;
        }
        other = change_at(world, other->next);
    }
    return !other;
}

static rl_table *find_destination(relics_world *world, const rl_staged_entity *staged,
                                  const rl_table *from) {
    rl_stage *stage = &world->stage;
    /* A loop tends to do the same to one entity after another. */
    if (staged != stage->entities.items && staged[-1].destination &&
        travel_together(world, staged, staged - 1)) {
        return staged[-1].destination;
    }
    if (!list_parts(world, staged, from)) {
        return NULL;
    }
    rl_signature_sort(stage->signature.items, stage->signature.count);
    return rl_table_get(&world->store, from ? from->prefab : staged->prefab, stage->signature.items,
                        stage->signature.count);
}

static bool reserve_destination(relics_world *world, rl_staged_entity *staged) {
    const rl_table *from = rl_table_of(&world->store, record_of(world, staged));
    rl_table *to = find_destination(world, staged, from);
    if (!to || (to != from && !rl_table_reserve(&world->store, to, 1))) {
        return false;
    }
    to->reserved += to != from;
    staged->destination = to;
    return true;
}

static void release_destinations(relics_world *world) {
    for (uint32_t i = 0; i < world->stage.entities.count; i++) {
        rl_staged_entity *staged = &world->stage.entities.items[i];
        if (staged->destination) {
            staged->destination->reserved = 0;
            staged->destination = NULL;
        }
    }
}

static bool announce_addition(relics_world *world, const rl_change *change, relics_entity entity,
                              relics_entity target) {
    return !rl_observed(&world->observers, change->type, RELICS_ON_ADD) ||
           rl_queue_event(world, (rl_queued_event){.kind = RELICS_ON_ADD,
                                                   .order = change->order,
                                                   .type = change->type,
                                                   .entity = entity,
                                                   .target = target});
}

static bool announce(relics_world *world, const rl_staged_entity *staged) {
    const rl_store *store = &world->store;
    relics_entity entity = rl_entity_at(store, staged->slot);
    bool room = true;
    rl_component_ref ref;
    if (!record_of(world, staged)->table &&
        (world->observers.of_entities.kinds & RELICS_ON_SPAWN)) {
        room = rl_queue_event(world, (rl_queued_event){.kind = RELICS_ON_SPAWN,
                                                       .order = staged->first_order,
                                                       .entity = entity,
                                                       .prefab = staged->prefab});
    }
    EACH_CHANGE(change, staged->components) {
        if (room && change->adds) {
            room = announce_addition(world, change, entity, 0);
        } else if (room && rl_locate(world, entity, change->type, 0, RL_SEE_PENDING_REMOVE, &ref)) {
            room = rl_queue_removal(world, &ref, change->order, false);
        }
    }
    EACH_CHANGE(change, staged->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (room && edge_arrives(edge)) {
            room = announce_addition(world, change, entity,
                                     rl_entity_at(store, edge->ends[RELICS_IN]));
        } else if (room && edge_leaves(edge) && rl_edge_ref(store, edge, &ref)) {
            room = rl_queue_removal(world, &ref, change->order, false);
        }
    }
    return room;
}

static bool only_shrinks(relics_world *world, const rl_staged_entity *staged) {
    bool shrinks = record_of(world, staged)->table != 0;
    EACH_CHANGE(change, staged->components) {
        shrinks = shrinks && !change->adds;
    }
    EACH_CHANGE(change, staged->edges) {
        shrinks = shrinks && !edge_arrives(edge_of(world, change));
    }
    return shrinks;
}

/* Reserves rows, and with `notices` queues them too. It marks the entities that it fails for. */
static bool prepare(relics_world *world, bool notices) {
    bool all = true;
    for (uint32_t i = 0; i < world->stage.entities.count; i++) {
        rl_staged_entity *staged = &world->stage.entities.items[i];
        if (is_pending_delete(world, staged)) {
            continue;
        }
        bool bypassed = world->heap.limit && only_shrinks(world, staged);
        world->heap.limit_bypasses += bypassed;
        staged->failed =
            !reserve_destination(world, staged) || (notices && !announce(world, staged));
        world->heap.limit_bypasses -= bypassed;
        all = all && !staged->failed;
    }
    return all;
}

/* Takes back the changes of the entities that failed, or of all. False if that changes nothing. */
static bool abandon(relics_world *world, bool all) {
    bool progress = false;
    world->heap.limit_bypasses++;
    for (uint32_t i = 0; i < world->stage.entities.count; i++) {
        rl_staged_entity *staged = &world->stage.entities.items[i];
        if (is_pending_delete(world, staged) || !(all || staged->failed)) {
            continue;
        }
        if (record_of(world, staged)->table) {
            progress |= staged->components || staged->edges;
            rl_stage_discard(world, staged);
        } else if (rl_despawn_reserve(world, 1)) {
            progress = true;
            rl_stage_despawn(world, staged->slot);
        }
    }
    world->heap.limit_bypasses--;
    return progress;
}

relics_status rl_stage_reserve_rows(relics_world *world) {
    bool room = prepare(world, false);
    release_destinations(world);
    if (room) {
        return RELICS_OK;
    }
    abandon(world, true);
    return rl_no_memory(world->registry);
}

/* Moves a staged value, and the box's reference, into the entity's row. */
static void install(relics_world *world, const rl_entity_record *record, const relics_type *type,
                    relics_entity target, rl_box *box) {
    const rl_table *table = rl_table_of(&world->store, record);
    const rl_column *columns = table->columns + rl_signature_find(table, type, target)->column;
    rl_unbox(world, type, columns, record->row, box);
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamps(columns, type)[record->row] = world->clock;
    }
}

static void apply_edge(relics_world *world, const rl_entity_record *record,
                       const rl_change *change) {
    rl_graph *graph = &world->store.graph;
    rl_edge *edge = edge_of(world, change);
    uint32_t target = edge->ends[RELICS_IN];
    if (edge->flags & RL_EDGE_DYING) {
        return; /* it goes with its dying target */
    }
    rl_track_entity(world, target);
    if (edge->flags & RL_EDGE_REMOVED) {
        rl_edge_free(world, graph, change->edge);
        return;
    }
    if ((edge->flags & RL_EDGE_ADDED) && !rl_type_is(edge->type, RELICS_SPARSE)) {
        install(world, record, edge->type, rl_entity_at(&world->store, target), edge->payload);
        edge->payload = NULL;
    }
    rl_edge_set_flags(graph, edge, 0);
}

static void apply(relics_world *world, const rl_staged_entity *staged) {
    rl_store *store = &world->store;
    rl_entity_record *record = record_of(world, staged);
    rl_table *to = staged->destination;
    if (record->table != to->index) {
        to->reserved--;
        if (record->table) {
            rl_row_move(store, record, to);
        } else {
            rl_row_append(store, to, rl_entity_at(store, staged->slot));
            store->live++;
        }
    }
    EACH_CHANGE(change, staged->components) {
        if (change->adds) {
            install(world, record, change->type, 0, change->box);
        }
    }
    EACH_CHANGE(change, staged->edges) {
        apply_edge(world, record, change);
    }
    rl_track_entity(world, staged->slot);
}

/* False if memory is too short even for the deaths and removals, which then stay staged. */
static bool prepare_round(relics_world *world, rl_failure *failure) {
    uint32_t queued = world->observers.queue.events.count;
    for (;;) {
        bool begun = rl_despawns_begin(world);
        if (begun && prepare(world, world->observers.count != 0)) {
            return true;
        }
        release_destinations(world);
        rl_events_truncate(world, queued);
        rl_despawns_undo(world);
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
        if (!begun || !abandon(world, false)) {
            return false;
        }
    }
}

static void apply_round(relics_world *world, rl_failure *failure) {
    rl_stage *stage = &world->stage;
    world->clock++;
    world->structure += stage->entities.count || stage->dying.count;
    rl_despawns_confirm(world);
    for (uint32_t i = 0; i < stage->entities.count; i++) {
        rl_staged_entity *staged = &stage->entities.items[i];
        if (is_pending_delete(world, staged)) {
            rl_stage_discard(world, staged);
        } else {
            apply(world, staged);
        }
    }
    if (world->observers.of_queries.list.count && !rl_queue_match_changes(world)) {
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
    }
    for (uint32_t i = 0; i < stage->entities.count; i++) {
        record_of(world, &stage->entities.items[i])->staged = 0;
    }
    stage->entities.count = stage->changes.count = 0;
    stage->round++;
    stage->waiting = false;
}

static relics_status endless(relics_world *world) {
    relics_fail(world->registry, RELICS_ERR_LIMIT,
                "observers were still making changes after %d rounds", RELICS_MAX_ROUNDS);
    rl_lock(world);
    relics_status status =
        rl_report_failure(world, RELICS_ERR_LIMIT, "observer", world->observers.last_name);
    rl_unlock(world);
    return status;
}

relics_status rl_commit(relics_world *world) {
    rl_failure failure = {0};
    for (uint32_t round = 0; world->stage.waiting && prepare_round(world, &failure); round++) {
        apply_round(world, &failure);
        bool heard = world->observers.queue.events.count != 0;
        if (heard && round <= RELICS_MAX_ROUNDS) {
            rl_events_deliver(world, &failure);
        } else if (heard) {
            /* The changes stand, but no one hears of them, which ends the chain. */
            rl_events_truncate(world, 0);
            if (round == RELICS_MAX_ROUNDS + 1) {
                rl_failure_keep(world, &failure, endless(world));
            }
        }
        rl_despawns_end(world);
        rl_tables_sweep(&world->store);
    }
    if (!world->stage.waiting) {
        rl_stage_trim(world);
    }
    return rl_failure_raise(world, &failure);
}
