/* The commit. A round first gets all the memory that it needs, and then applies changes that can
 * no longer fail. */
#include "src/world/change.h"

static rl_slot *slot_of(relics_world *world, const rl_pending *pending) {
    return &world->store.slots.items[pending->slot];
}

static bool is_doomed(relics_world *world, const rl_pending *pending) {
    return !pending->slot || (slot_of(world, pending)->state & RL_SLOT_DOOMED);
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
    return (edge->flags & RL_EDGE_STAGED) && !(edge->flags & (RL_EDGE_DROPPED | RL_EDGE_ENDED));
}

static bool edge_leaves(const rl_edge *edge) {
    return (edge->flags & RL_EDGE_DROPPED) && rl_edge_committed(edge);
}

static bool part_stays(relics_world *world, const rl_pending *pending, const rl_part *part) {
    if (!part->target) {
        return !rl_change_find(&world->stage, slot_of(world, pending), part->type);
    }
    const rl_graph *graph = &world->store.graph;
    uint32_t edge = rl_edge_find(graph, pending->slot, part->type, rl_index(part->target));
    return !(graph->edges.items[edge].flags & (RL_EDGE_DROPPED | RL_EDGE_ENDED));
}

static bool add_part(relics_world *world, const relics_type *type, relics_entity target) {
    return RL_PUSH(&world->heap, world->stage.parts, (rl_part){type, target, type->id, 0});
}

static bool list_parts(relics_world *world, const rl_pending *pending, const rl_table *from) {
    bool room = true;
    world->stage.parts.count = 0;
    for (uint32_t i = 0; room && from && i < from->part_count; i++) {
        const rl_part *part = &from->parts[i];
        room = !part_stays(world, pending, part) || add_part(world, part->type, part->target);
    }
    EACH_CHANGE(change, pending->components) {
        room = room && (!change->adds || add_part(world, change->type, 0));
    }
    EACH_CHANGE(change, pending->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (room && edge_arrives(edge) && !rl_type_is(edge->type, RELICS_SPARSE)) {
            room = add_part(world, edge->type, rl_entity_at(&world->store, edge->ends[RELICS_IN]));
        }
    }
    return room;
}

/* Whether two entities leave the same table by the same changes of components, and no others. */
static bool travel_together(relics_world *world, const rl_pending *a, const rl_pending *b) {
    const rl_table *from = rl_table_of(&world->store, slot_of(world, a));
    if (slot_of(world, a)->table != slot_of(world, b)->table || a->prefab != b->prefab ||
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

static rl_table *find_destination(relics_world *world, const rl_pending *pending,
                                  const rl_table *from) {
    rl_stage *stage = &world->stage;
    /* A loop tends to do the same to one entity after another. */
    if (pending != stage->pending.items && pending[-1].destination &&
        travel_together(world, pending, pending - 1)) {
        return pending[-1].destination;
    }
    if (!list_parts(world, pending, from)) {
        return NULL;
    }
    rl_parts_sort(stage->parts.items, stage->parts.count);
    return rl_table_get(&world->store, from ? from->prefab : pending->prefab, stage->parts.items,
                        stage->parts.count);
}

static bool reserve_destination(relics_world *world, rl_pending *pending) {
    const rl_table *from = rl_table_of(&world->store, slot_of(world, pending));
    rl_table *to = find_destination(world, pending, from);
    if (!to || (to != from && !rl_table_reserve(&world->store, to, 1))) {
        return false;
    }
    to->reserved += to != from;
    pending->destination = to;
    return true;
}

static void release_destinations(relics_world *world) {
    for (uint32_t i = 0; i < world->stage.pending.count; i++) {
        rl_pending *pending = &world->stage.pending.items[i];
        if (pending->destination) {
            pending->destination->reserved = 0;
            pending->destination = NULL;
        }
    }
}

static bool announce_addition(relics_world *world, const rl_change *change, relics_entity entity,
                              relics_entity target) {
    return !rl_observed(&world->observers, change->type, RELICS_ON_ADD) ||
           rl_notice_post(world, (rl_notice){.kind = RELICS_ON_ADD,
                                             .order = change->order,
                                             .type = change->type,
                                             .entity = entity,
                                             .target = target});
}

static bool announce(relics_world *world, const rl_pending *pending) {
    const rl_store *store = &world->store;
    relics_entity entity = rl_entity_at(store, pending->slot);
    bool room = true;
    rl_place place;
    if (!slot_of(world, pending)->table && (world->observers.of_entities.kinds & RELICS_ON_SPAWN)) {
        room = rl_notice_post(world, (rl_notice){.kind = RELICS_ON_SPAWN,
                                                 .order = pending->first_order,
                                                 .entity = entity,
                                                 .prefab = pending->prefab});
    }
    EACH_CHANGE(change, pending->components) {
        if (room && change->adds) {
            room = announce_addition(world, change, entity, 0);
        } else if (room && rl_locate(world, entity, change->type, 0, RL_SEE_LINGERING, &place)) {
            room = rl_notice_removal(world, &place, change->order, false);
        }
    }
    EACH_CHANGE(change, pending->edges) {
        const rl_edge *edge = edge_of(world, change);
        if (room && edge_arrives(edge)) {
            room = announce_addition(world, change, entity,
                                     rl_entity_at(store, edge->ends[RELICS_IN]));
        } else if (room && edge_leaves(edge) && rl_edge_place(store, edge, &place)) {
            room = rl_notice_removal(world, &place, change->order, false);
        }
    }
    return room;
}

static bool only_shrinks(relics_world *world, const rl_pending *pending) {
    bool shrinks = slot_of(world, pending)->table != 0;
    EACH_CHANGE(change, pending->components) {
        shrinks = shrinks && !change->adds;
    }
    EACH_CHANGE(change, pending->edges) {
        shrinks = shrinks && !edge_arrives(edge_of(world, change));
    }
    return shrinks;
}

/* Reserves rows, and with `notices` queues them too. It marks the entities that it fails for. */
static bool prepare(relics_world *world, bool notices) {
    bool all = true;
    for (uint32_t i = 0; i < world->stage.pending.count; i++) {
        rl_pending *pending = &world->stage.pending.items[i];
        if (is_doomed(world, pending)) {
            continue;
        }
        bool waived = world->heap.limit && only_shrinks(world, pending);
        world->heap.waivers += waived;
        pending->failed =
            !reserve_destination(world, pending) || (notices && !announce(world, pending));
        world->heap.waivers -= waived;
        all = all && !pending->failed;
    }
    return all;
}

/* Takes back the changes of the entities that failed, or of all. False if that changes nothing. */
static bool abandon(relics_world *world, bool all) {
    bool progress = false;
    world->heap.waivers++;
    for (uint32_t i = 0; i < world->stage.pending.count; i++) {
        rl_pending *pending = &world->stage.pending.items[i];
        if (is_doomed(world, pending) || !(all || pending->failed)) {
            continue;
        }
        if (slot_of(world, pending)->table) {
            progress |= pending->components || pending->edges;
            rl_stage_discard(world, pending);
        } else if (rl_despawn_reserve(world, 1)) {
            progress = true;
            rl_stage_doom(world, pending->slot);
        }
    }
    world->heap.waivers--;
    return progress;
}

relics_status rl_stage_secure(relics_world *world) {
    bool room = prepare(world, false);
    release_destinations(world);
    if (room) {
        return RELICS_OK;
    }
    abandon(world, true);
    return rl_no_memory(world->registry);
}

/* Moves a staged value, and the box's reference, into the entity's row. */
static void install(relics_world *world, const rl_slot *slot, const relics_type *type,
                    relics_entity target, rl_box *box) {
    const rl_table *table = rl_table_of(&world->store, slot);
    const rl_lane *lanes = table->lanes + rl_part_find(table, type, target)->lane;
    rl_unbox(world, type, lanes, slot->row, box);
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamps(lanes, type)[slot->row] = world->clock;
    }
}

static void apply_edge(relics_world *world, const rl_slot *slot, const rl_change *change) {
    rl_graph *graph = &world->store.graph;
    rl_edge *edge = edge_of(world, change);
    uint32_t target = edge->ends[RELICS_IN];
    if (edge->flags & RL_EDGE_ENDED) {
        return; /* it goes with its dying target */
    }
    rl_track_entity(world, target);
    if (edge->flags & RL_EDGE_DROPPED) {
        rl_edge_free(world, graph, change->edge);
        return;
    }
    if ((edge->flags & RL_EDGE_STAGED) && !rl_type_is(edge->type, RELICS_SPARSE)) {
        install(world, slot, edge->type, rl_entity_at(&world->store, target), edge->payload);
        edge->payload = NULL;
    }
    rl_edge_set_flags(graph, edge, 0);
}

static void apply(relics_world *world, const rl_pending *pending) {
    rl_store *store = &world->store;
    rl_slot *slot = slot_of(world, pending);
    rl_table *to = pending->destination;
    if (slot->table != to->index) {
        to->reserved--;
        if (slot->table) {
            rl_row_move(store, slot, to);
        } else {
            rl_row_append(store, to, rl_entity_at(store, pending->slot));
            store->live++;
        }
    }
    EACH_CHANGE(change, pending->components) {
        if (change->adds) {
            install(world, slot, change->type, 0, change->box);
        }
    }
    EACH_CHANGE(change, pending->edges) {
        apply_edge(world, slot, change);
    }
    rl_track_entity(world, pending->slot);
}

/* False if memory is too short even for the deaths and removals, which then stay staged. */
static bool prepare_round(relics_world *world, rl_failure *failure) {
    uint32_t queued = world->observers.queue.notices.count;
    for (;;) {
        bool begun = rl_deaths_begin(world);
        if (begun && prepare(world, world->observers.count != 0)) {
            return true;
        }
        release_destinations(world);
        rl_notices_truncate(world, queued);
        rl_deaths_undo(world);
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
        if (!begun || !abandon(world, false)) {
            return false;
        }
    }
}

static void apply_round(relics_world *world, rl_failure *failure) {
    rl_stage *stage = &world->stage;
    world->clock++;
    world->structure += stage->pending.count || stage->dying.count;
    rl_deaths_confirm(world);
    for (uint32_t i = 0; i < stage->pending.count; i++) {
        rl_pending *pending = &stage->pending.items[i];
        if (is_doomed(world, pending)) {
            rl_stage_discard(world, pending);
        } else {
            apply(world, pending);
        }
    }
    if (world->observers.of_queries.list.count && !rl_notice_matches(world)) {
        rl_failure_keep(world, failure, rl_no_memory(world->registry));
    }
    for (uint32_t i = 0; i < stage->pending.count; i++) {
        slot_of(world, &stage->pending.items[i])->pending = 0;
    }
    stage->pending.count = stage->changes.count = 0;
    stage->round++;
    stage->waiting = false;
}

static relics_status endless(relics_world *world) {
    relics_fail(world->registry, RELICS_ERR_LIMIT,
                "observers were still making changes after %d rounds", RELICS_MAX_ROUNDS);
    rl_pin(world);
    relics_status status =
        rl_blame(world, RELICS_ERR_LIMIT, "observer", world->observers.last_name);
    rl_unpin(world);
    return status;
}

relics_status rl_commit(relics_world *world) {
    rl_failure failure = {0};
    for (uint32_t round = 0; world->stage.waiting && prepare_round(world, &failure); round++) {
        apply_round(world, &failure);
        bool heard = world->observers.queue.notices.count != 0;
        if (heard && round <= RELICS_MAX_ROUNDS) {
            rl_notices_deliver(world, &failure);
        } else if (heard) {
            /* The changes stand, but no one hears of them, which ends the chain. */
            rl_notices_truncate(world, 0);
            if (round == RELICS_MAX_ROUNDS + 1) {
                rl_failure_keep(world, &failure, endless(world));
            }
        }
        rl_deaths_end(world);
        rl_tables_sweep(&world->store);
    }
    if (!world->stage.waiting) {
        rl_stage_trim(world);
    }
    return rl_failure_raise(world, &failure);
}
