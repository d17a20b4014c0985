/* The commit, which applies the stage in rounds. Start at rl_commit(). A round has four steps:
 * 1. Prepare: find the dying entities, reserve a row in each other entity's destination table, and
 *    queue the events. This can run out of memory, and can be undone.
 * 2. Apply: move each entity at most once, for all of its changes together. Neighbours on the
 *    stage that make the same move go as a batch, column by column. This cannot fail.
 * 3. Deliver the events. What the observers stage is the next round.
 * 4. Free the dying entities, which the observers could still read.
 *
 * The first two steps are a two-phase commit. An entity's changes are applied all together or, if
 * memory is short, discarded all together, while those of other entities go ahead. */
#include "src/world/change.h"

static rl_entity_record *record_of(relics_world *world, const rl_staged_entity *staged) {
    return &world->store.records.items[staged->slot];
}

/* Whether the entity is despawned in this round, or already freed, so that its changes are void. */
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

static bool edge_is_added(const rl_edge *edge) {
    return (edge->flags & RL_EDGE_ADDED) && !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_DYING));
}

static bool edge_is_removed(const rl_edge *edge) {
    return (edge->flags & RL_EDGE_REMOVED) && rl_edge_committed(edge);
}

/* Whether an entry of the entity's present signature survives its staged changes. */
static bool entry_stays(relics_world *world, const rl_staged_entity *staged,
                        const rl_signature_entry *entry) {
    if (!entry->target) {
        return !rl_change_find(&world->stage, record_of(world, staged), entry->type);
    }
    const rl_graph *graph = &world->store.graph;
    uint32_t edge = rl_edge_find(graph, staged->slot, entry->type, relics_slot_of(entry->target));
    return !(graph->edges.items[edge].flags & (RL_EDGE_REMOVED | RL_EDGE_DYING));
}

/* Lists the entity's new signature, unsorted, in the stage's scratch space. `from` is its present
 * table, or NULL for a spawn. */
static bool build_signature(relics_world *world, const rl_staged_entity *staged,
                            const rl_table *from) {
    bool ok = true;
    world->stage.signature.count = 0;
    for (uint32_t i = 0; ok && from && i < from->signature_length; i++) {
        const rl_signature_entry *entry = &from->signature[i];
        ok = !entry_stays(world, staged, entry) ||
             rl_signature_push(world, entry->type, entry->target);
    }
    EACH_CHANGE(change, staged->components) {
        ok = ok && (!change->adds || rl_signature_push(world, change->type, 0));
    }
    EACH_CHANGE(change, staged->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (ok && edge_is_added(edge) && !rl_type_is(edge->type, RELICS_SPARSE)) {
            ok = rl_signature_push(world, edge->type,
                                   rl_entity_at(&world->store, edge->ends[RELICS_IN]));
        }
    }
    return ok;
}

/* Whether an entity leaves `table` too, by the same changes of components as `leader` and with no
 * edges involved, and so has the same destination. */
static RL_INLINE bool makes_same_move(relics_world *world, const rl_staged_entity *staged,
                                      const rl_staged_entity *leader, uint32_t table) {
    if (staged->edges || staged->prefab != leader->prefab || is_pending_delete(world, staged) ||
        record_of(world, staged)->table != table) {
        return false;
    }
    const rl_change *changes = world->stage.changes.items;
    size_t a = leader->components, b = staged->components;
    while (a && b && changes[a - 1].type == changes[b - 1].type) {
        a = changes[a - 1].next;
        b = changes[b - 1].next;
    }
    return !a && !b;
}

static rl_table *find_destination(relics_world *world, const rl_staged_entity *staged,
                                  const rl_table *from) {
    const rl_change *change = change_at(world, staged->components);
    if (from && change && !change->next && !staged->edges && !from->has_targets) {
        rl_table *neighbour = rl_table_after_move(world, from, change->type, change->adds);
        if (neighbour) {
            return neighbour;
        }
    }
    return build_signature(world, staged, from)
               ? rl_table_for_signature(world, from ? from->prefab : staged->prefab)
               : NULL;
}

static bool has_room(const rl_table *table) {
    return table->capacity - table->count > table->reserved;
}

static bool reserve_destination(relics_world *world, rl_staged_entity *staged,
                                const rl_table *from) {
    rl_table *to = staged->follows ? staged[-1].destination : find_destination(world, staged, from);
    if (!to || (to != from && !has_room(to) && !rl_table_reserve(&world->store, to, 1))) {
        return false;
    }
    to->reserved += to != from;
    staged->destination = to;
    return true;
}

/* Gives up the reserved rows. The tables keep the capacity that they gained. */
static void release_destinations(relics_world *world) {
    for (uint32_t i = 0; i < world->stage.entities.count; i++) {
        rl_staged_entity *staged = &world->stage.entities.items[i];
        if (staged->destination) {
            staged->destination->reserved = 0;
            staged->destination = NULL;
        }
    }
}

/* Queues the events of one entity's changes. It runs before the row moves, while removed values can
 * still be copied. */
static bool queue_events(relics_world *world, const rl_staged_entity *staged) {
    const rl_store *store = &world->store;
    relics_entity entity = rl_entity_at(store, staged->slot);
    bool ok = true;
    rl_component_ref ref;
    if (!record_of(world, staged)->table &&
        rl_entity_observed(&world->observers, staged->prefab, RELICS_ON_SPAWN)) {
        ok = rl_queue_event(world, (rl_queued_event){.kind = RELICS_ON_SPAWN,
                                                     .order = staged->first_order,
                                                     .entity = entity,
                                                     .prefab = staged->prefab});
    }
    EACH_CHANGE(change, staged->components) {
        if (ok && change->adds) {
            ok = rl_queue_addition(world, change->type, entity, 0, change->order);
        } else if (ok && rl_observed(&world->observers, change->type, RELICS_ON_REMOVE) &&
                   rl_locate(world, entity, change->type, 0, RL_SEE_PENDING_REMOVE, &ref)) {
            ok = rl_queue_removal(world, &ref, change->order, false);
        }
    }
    EACH_CHANGE(change, staged->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (ok && edge_is_added(edge)) {
            ok = rl_queue_addition(world, change->type, entity,
                                   rl_entity_at(store, edge->ends[RELICS_IN]), change->order);
        } else if (ok && edge_is_removed(edge) && rl_edge_ref(store, edge, &ref)) {
            ok = rl_queue_removal(world, &ref, change->order, false);
        }
    }
    return ok;
}

static bool only_removes(relics_world *world, const rl_staged_entity *staged) {
    bool removes = record_of(world, staged)->table != 0;
    EACH_CHANGE(change, staged->components) {
        removes = removes && !change->adds;
    }
    EACH_CHANGE(change, staged->edges) {
        removes = removes && !edge_is_added(edge_of(world, change));
    }
    return removes;
}

/* Reserves an entity's row and, if `with_events`, queues its events; or marks it as failed. Returns
 * whether that succeeded and gave no event. */
static RL_NOINLINE bool prepare_entity(relics_world *world, rl_staged_entity *staged,
                                       const rl_table *from, bool with_events) {
    uint32_t queued = world->observers.queue.events.count;
    /* Removals bypass the memory limit, so that a full world can shrink. */
    bool bypassed = world->heap.limit && only_removes(world, staged);
    world->heap.limit_bypasses += bypassed;
    staged->failed =
        !reserve_destination(world, staged, from) || (with_events && !queue_events(world, staged));
    world->heap.limit_bypasses -= bypassed;
    return !staged->failed && queued == world->observers.queue.events.count;
}

/* Prepares each staged entity. It returns false if it has marked any as failed. */
static bool prepare_entities(relics_world *world, bool with_events) {
    bool ok = true;
    rl_staged_entity *entities = world->stage.entities.items;
    for (size_t i = 0, count = world->stage.entities.count; i < count;) {
        rl_staged_entity *leader = &entities[i++];
        leader->follows = false;
        if (is_pending_delete(world, leader)) {
            continue;
        }
        uint32_t table = record_of(world, leader)->table;
        const rl_table *from = world->store.tables.items[table];
        bool quiet = prepare_entity(world, leader, from, with_events);
        ok &= !leader->failed;
        rl_table *to = leader->edges || (from && from->has_targets) ? NULL : leader->destination;
        /* A loop tends to make the same change to one entity after another. */
        for (; to && i < count && makes_same_move(world, &entities[i], leader, table); i++) {
            rl_staged_entity *staged = &entities[i];
            staged->follows = true;
            if (RL_LIKELY(quiet && to != from && has_room(to))) {
                to->reserved++;
                staged->destination = to;
                staged->failed = false;
            } else {
                quiet = prepare_entity(world, staged, from, with_events);
                ok &= !staged->failed;
                to = staged->destination;
            }
        }
    }
    return ok;
}

/* Makes each new tree fail whole, if any entity of it has failed. */
static void fail_trees(rl_stage *stage) {
    rl_staged_entity *entities = stage->entities.items;
    for (uint32_t i = stage->entities.count; i-- > 1;) {
        entities[i - 1].failed |= entities[i].joined && entities[i].failed;
    }
    for (uint32_t i = 1; i < stage->entities.count; i++) {
        entities[i].failed |= entities[i].joined && entities[i - 1].failed;
    }
}

/* Discards the changes of the entities that failed, or of all. A staged spawn is despawned instead,
 * since its id has been given out. It returns false if there was nothing to discard. */
static bool discard_changes(relics_world *world, bool all) {
    bool progress = false;
    fail_trees(&world->stage);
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
    bool ok = prepare_entities(world, false);
    release_destinations(world);
    if (ok) {
        return RELICS_OK;
    }
    discard_changes(world, true);
    return rl_no_memory(world->registry);
}

/* Moves staged values into `count` adjacent rows from `first` on, taking over the boxes. */
static RL_INLINE void install_values(relics_world *world, const rl_table *table, uint32_t first,
                                     const relics_type *type, relics_entity target,
                                     rl_box *const *boxes, uint32_t count) {
    const rl_column *columns = table->columns + rl_signature_find(table, type, target)->column;
    if (count == 1) {
        rl_unbox(world, type, columns, first, *boxes);
    } else {
        rl_unbox_rows(world, type, columns, first, boxes, count);
    }
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamp_rows(columns, type, first, count, world->clock);
    }
}

static void apply_edge(relics_world *world, const rl_entity_record *record,
                       const rl_change *change) {
    rl_graph *graph = &world->store.graph;
    rl_edge *edge = edge_of(world, change);
    uint32_t target = edge->ends[RELICS_IN];
    if (edge->flags & RL_EDGE_DYING) {
        return; /* The edge is freed with its dying target. */
    }
    rl_track_entity(world, target);
    if (edge->flags & RL_EDGE_REMOVED) {
        rl_edge_free(world, graph, change->edge);
        return;
    }
    if ((edge->flags & RL_EDGE_ADDED) && !rl_type_is(edge->type, RELICS_SPARSE)) {
        install_values(world, rl_table_of(&world->store, record), record->row, edge->type,
                       rl_entity_at(&world->store, target), &edge->payload, 1);
        edge->payload = NULL;
    }
    rl_edge_set_flags(graph, edge, 0);
}

/* Applies the changes of a batch of entities, each of which follows the one before it. They end in
 * adjacent rows. */
static RL_INLINE void apply_batch(relics_world *world, const rl_staged_entity *batch,
                                  uint32_t count) {
    rl_store *store = &world->store;
    const rl_entity_record *first = record_of(world, batch);
    rl_table *from = rl_table_of(store, first), *to = batch->destination;
    uint32_t slots[RL_BATCH], cursors[RL_BATCH];
    for (uint32_t i = 0; i < count; i++) {
        slots[i] = batch[i].slot;
        cursors[i] = batch[i].components;
    }
    to->reserved -= from != to ? count : 0;
    if (!from) {
        for (uint32_t i = 0; i < count; i++) {
            rl_row_append(store, to, rl_entity_at(store, slots[i]));
        }
        store->live += count;
    } else if (from != to && count == 1) {
        rl_row_move(store, record_of(world, batch), to);
    } else if (from != to) {
        rl_batch_move(store, from, slots, count, to);
    }
    const rl_change *changes = world->stage.changes.items;
    EACH_CHANGE(change, batch->components) {
        rl_box *boxes[RL_BATCH];
        for (uint32_t i = 0; i < count; i++) {
            boxes[i] = changes[cursors[i] - 1].box;
            cursors[i] = changes[cursors[i] - 1].next;
        }
        if (change->adds && rl_table_columns_for(change->type)) {
            install_values(world, to, first->row, change->type, 0, boxes, count);
        }
    }
    EACH_CHANGE(change, batch->edges) {
        apply_edge(world, first, change);
    }
    if (world->trackers.count) {
        rl_trackers_mark(world, slots, count);
    }
}

static void apply_entities(relics_world *world) {
    rl_stage *stage = &world->stage;
    for (uint32_t i = 0, count; i < stage->entities.count; i += count) {
        rl_staged_entity *staged = &stage->entities.items[i];
        uint32_t most = stage->entities.count - i < RL_BATCH ? stage->entities.count - i : RL_BATCH;
        for (count = 1; count < most && staged[count].follows;) {
            count++;
        }
        if (count > 1) {
            apply_batch(world, staged, count);
        } else if (is_pending_delete(world, staged)) {
            rl_stage_discard(world, staged);
        } else {
            apply_batch(world, staged, 1);
        }
    }
}

/* Prepares a round. If some entities fail for lack of memory, it undoes the attempt, discards their
 * changes and tries again. It returns false if memory is too short even for the despawns and their
 * consequences, which then stay staged. */
static bool prepare_round(relics_world *world, rl_failure *failure) {
    uint32_t queued = world->observers.queue.events.count;
    if (world->observers.touched) {
        rl_tracker_take(world->observers.touched); /* Only this round's marks may order events. */
    }
    for (;;) {
        bool begun = !world->stage.pending_deletes.count || rl_despawns_begin(world);
        bool prepared = begun && prepare_entities(world, world->observers.count != 0);
        /* This comes second, because the first table of disabled entities may be a destination. */
        rl_settling tags = begun && rl_uses_disabling(&world->store) ? rl_disabling_settle(world)
                                                                     : RL_NO_TAGS_STAGED;
        if (prepared && tags <= RL_TAGS_SETTLED) {
            return true;
        }
        release_destinations(world);
        rl_events_truncate(world, queued);
        rl_despawns_undo(world);
        if (prepared && tags == RL_TAGS_RESTAGED) {
            continue;
        }
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
        /* A subtree must not be left half disabled, so such a round is discarded whole. */
        if (!begun || !discard_changes(world, tags != RL_NO_TAGS_STAGED)) {
            return false;
        }
    }
}

/* Applies a prepared round, and empties the stage. Changes in the matches of observed queries are
 * found here, because they depend on where the rows have moved. */
static void apply_round(relics_world *world, rl_failure *failure) {
    rl_stage *stage = &world->stage;
    world->clock++;
    world->structure += stage->entities.count || stage->dying.count;
    if (stage->dying.count) {
        rl_despawns_confirm(world);
    }
    apply_entities(world);
    if (world->observers.of_queries.count && !rl_queue_match_changes(world)) {
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
    }
    for (uint32_t i = 0; i < stage->entities.count; i++) {
        record_of(world, &stage->entities.items[i])->staged = 0;
    }
    stage->entities.count = stage->changes.count = 0;
}

/* Steps 1 and 2 of a round; false if it could not be prepared. */
static RL_NOINLINE bool change_entities(relics_world *world, rl_failure *failure) {
    if (!prepare_round(world, failure)) {
        return false;
    }
    apply_round(world, failure);
    return true;
}

/* Reports that the observers were stopped, with the name of the last that changed the world. */
static relics_status fail_runaway(relics_world *world, const rl_commit_progress *commit) {
    if (commit->round > RELICS_MAX_ROUNDS) {
        relics_fail(world->registry, RELICS_ERR_LIMIT,
                    "observers were still making changes after %d rounds", RELICS_MAX_ROUNDS);
    } else {
        relics_fail(world->registry, RELICS_ERR_LIMIT,
                    "observers were still making changes after more than %d calls, events and "
                    "changes in one commit; the remaining events were dropped",
                    RELICS_MAX_COMMIT_WORK);
    }
    rl_lock(world);
    relics_status status =
        rl_report_failure(world, RELICS_ERR_LIMIT, "observer", world->observers.last_name);
    rl_unlock(world);
    return status;
}

relics_status rl_commit(relics_world *world) {
    rl_commit_progress commit = {0};
    bool stopped = false;
    for (; world->stage.waiting; commit.round++) {
        /* A round may have only events, as after an emit or a direct change. */
        bool changes = rl_has_staged_entities(world) || world->observers.retests_all;
        if (changes && !change_entities(world, &commit.failure)) {
            break;
        }
        world->stage.round++;
        world->stage.waiting = false;
        commit.entities = commit.round ? commit.entities : world->store.live;
        if (world->observers.queue.events.count) {
            bool delivers = !stopped && commit.round <= RELICS_MAX_ROUNDS;
            if (delivers) {
                rl_events_deliver(world, &commit);
            } else {
                /* Changes are still applied, but their events are dropped, so the commit ends. */
                rl_events_truncate(world, 0);
            }
            if (!stopped && (!delivers || rl_commit_is_overworked(&commit))) {
                stopped = true;
                rl_failure_keep(world, &commit.failure, fail_runaway(world, &commit));
            }
        }
        if (world->stage.dying.count) {
            rl_despawns_end(world);
        }
        if (changes) {
            rl_tables_sweep(&world->store);
        }
    }
    /* No scratch array has grown unless the heap has. A pool with no limit yet may be due one. */
    if (!world->stage.waiting &&
        (world->heap.bytes != world->stage.trimmed_at || !world->boxes.limit)) {
        rl_stage_trim(world);
    }
    return commit.failure.status == RELICS_OK ? RELICS_OK
                                              : rl_failure_raise(world, &commit.failure);
}
