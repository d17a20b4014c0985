/* Deaths in a commit: the cascade, its notices, and freeing the dead afterwards. */
#include "src/world/change.h"

static rl_slot *slot_at(relics_world *world, uint32_t slot) {
    return &world->store.slots.items[slot];
}

static bool enter(relics_world *world, uint32_t slot) {
    rl_cascade_frame frame = {slot, rl_first_port(&world->store.graph, slot), 0};
    if (!RL_PUSH(&world->heap, world->stage.frames, frame)) {
        return false;
    }
    slot_at(world, slot)->state |= RL_SLOT_DOOMED | RL_SLOT_DYING;
    return true;
}

/* The next source that dies with the frame's entity, or zero. */
static uint32_t next_victim(relics_world *world, rl_cascade_frame *frame) {
    const rl_graph *graph = &world->store.graph;
    while (frame->edge || frame->port) {
        if (!frame->edge) {
            const rl_port *port = &graph->ports.items[frame->port];
            if (rl_type_is(world->registry->types.items[port->type_id], RELICS_CASCADE_DELETE)) {
                frame->edge = port->first[RELICS_IN];
            }
            frame->port = port->next;
            continue;
        }
        const rl_edge *edge = &graph->edges.items[frame->edge];
        uint32_t source = edge->ends[RELICS_OUT];
        frame->edge = edge->next[RELICS_IN];
        if (!(edge->flags & RL_EDGE_DROPPED) && !(slot_at(world, source)->state & RL_SLOT_DYING)) {
            return source;
        }
    }
    return 0;
}

/* Lists a doomed entity and all that die with it, children first. */
static bool cascade(relics_world *world, rl_death root) {
    rl_stage *stage = &world->stage;
    bool room = enter(world, root.slot);
    while (room && stage->frames.count) {
        rl_cascade_frame *frame = &stage->frames.items[stage->frames.count - 1];
        uint32_t victim = next_victim(world, frame);
        if (victim) {
            room = enter(world, victim);
        } else {
            room = RL_PUSH(&world->heap, stage->dying, (rl_death){frame->slot, root.order});
            stage->frames.count -= room;
        }
    }
    return room;
}

typedef struct ending {
    relics_world *world;
    uint64_t order;
} ending;

static bool end_edge(void *context, rl_edge *edge) {
    const ending *end = context;
    relics_world *world = end->world;
    bool committed = rl_edge_committed(edge);
    rl_edge_set_flags(&world->store.graph, edge, edge->flags | RL_EDGE_ENDED);
    if (!committed) {
        return true;
    }
    uint32_t source = edge->ends[RELICS_OUT];
    bool despawning = (slot_at(world, source)->state & RL_SLOT_DYING) != 0;
    rl_track_entity(world, source);
    rl_track_entity(world, edge->ends[RELICS_IN]);
    if (!despawning && !rl_type_is(edge->type, RELICS_SPARSE)) {
        if (!rl_stage_reserve(world, 1, 0)) {
            return false;
        }
        rl_stage_entity(world, source); /* it has to leave its table */
    }
    rl_place place;
    return !rl_observed(&world->observers, edge->type, RELICS_ON_REMOVE) ||
           !rl_edge_place(&world->store, edge, &place) ||
           rl_notice_removal(world, &place, end->order, despawning);
}

static bool announce(relics_world *world, const rl_death *death) {
    const rl_slot *slot = slot_at(world, death->slot);
    const rl_table *table = rl_table_of(&world->store, slot);
    ending end = {world, death->order};
    if (!rl_notice_unmatched(world, death) ||
        !rl_edges_each(&world->store.graph, death->slot, end_edge, &end)) {
        return false;
    }
    if (!table || !world->observers.count) {
        return true; /* no one has heard of an entity that never reached a table */
    }
    for (uint32_t i = 0; i < table->part_count; i++) {
        rl_place place = rl_place_in(table, &table->parts[i], slot->row);
        if (!place.target && !rl_notice_removal(world, &place, death->order, true)) {
            return false;
        }
    }
    return !(world->observers.of_entities.kinds & RELICS_ON_DESPAWN) ||
           rl_notice_post(world, (rl_notice){.kind = RELICS_ON_DESPAWN,
                                             .order = death->order,
                                             .entity = table->entities[slot->row],
                                             .prefab = table->prefab,
                                             .despawning = true});
}

bool rl_deaths_begin(relics_world *world) {
    rl_stage *stage = &world->stage;
    bool room = true;
    world->heap.waivers++;
    for (uint32_t i = 0; room && i < stage->doomed.count; i++) {
        rl_death root = stage->doomed.items[i];
        room = (slot_at(world, root.slot)->state & RL_SLOT_DYING) || cascade(world, root);
    }
    for (uint32_t i = 0; room && i < stage->dying.count; i++) {
        room = announce(world, &stage->dying.items[i]);
    }
    world->heap.waivers--;
    return room;
}

static bool revive_edge(void *graph, rl_edge *edge) {
    rl_edge_set_flags(graph, edge, edge->flags & ~(uint32_t)RL_EDGE_ENDED);
    return true;
}

static void revive(relics_world *world, uint32_t slot) {
    slot_at(world, slot)->state &= ~(uint32_t)(RL_SLOT_DOOMED | RL_SLOT_DYING);
    rl_edges_each(&world->store.graph, slot, revive_edge, &world->store.graph);
}

void rl_deaths_undo(relics_world *world) {
    rl_stage *stage = &world->stage;
    while (stage->frames.count) {
        revive(world, stage->frames.items[--stage->frames.count].slot);
    }
    while (stage->dying.count) {
        revive(world, stage->dying.items[--stage->dying.count].slot);
    }
    for (uint32_t i = 0; i < stage->doomed.count; i++) {
        slot_at(world, stage->doomed.items[i].slot)->state |= RL_SLOT_DOOMED;
    }
}

void rl_deaths_confirm(relics_world *world) {
    rl_stage *stage = &world->stage;
    stage->doomed.count = 0;
    for (uint32_t i = 0; i < stage->dying.count; i++) {
        uint32_t slot = stage->dying.items[i].slot;
        rl_table *table = rl_table_of(&world->store, slot_at(world, slot));
        if (table) {
            table->dying++;
            world->store.live--;
            rl_track_entity(world, slot);
        }
    }
}

void rl_entity_release(relics_world *world, uint32_t slot) {
    if ((slot_at(world, slot)->state & RL_SLOT_HANDLE) && world->binding.died) {
        world->binding.died(world->binding.context, slot);
    }
    rl_slot_release(&world->store, slot);
}

static void reap(relics_world *world, uint32_t index) {
    rl_graph *graph = &world->store.graph;
    rl_slot *slot = slot_at(world, index);
    rl_pending *pending = rl_pending_of(&world->stage, slot);
    if (pending) {
        rl_stage_discard(world, pending);
        pending->slot = 0;
    }
    for (uint32_t at; (at = rl_first_port(graph, index)) != 0;) {
        const rl_port *port = &graph->ports.items[at];
        uint32_t edge = port->first[RELICS_OUT];
        rl_edge_free(world, graph, edge ? edge : port->first[RELICS_IN]);
    }
    if (slot->table) {
        rl_table_of(&world->store, slot)->dying--;
        rl_row_remove(&world->store, slot);
    }
    rl_entity_release(world, index);
}

void rl_deaths_end(relics_world *world) {
    rl_stage *stage = &world->stage;
    for (uint32_t i = 0; i < stage->dying.count; i++) {
        reap(world, stage->dying.items[i].slot);
    }
    world->structure += stage->dying.count != 0;
    stage->dying.count = 0;
}
