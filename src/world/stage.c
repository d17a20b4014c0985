/* Recording staged changes, and taking them back. */
#include "src/world/change.h"

enum { KEPT_SCRATCH = 1 << 20 }; /* bytes that one scratch array keeps between commits */

rl_change *rl_change_find(const rl_stage *stage, const rl_slot *slot, const relics_type *type) {
    const rl_pending *pending = rl_pending_of(stage, slot);
    for (uint32_t at = pending ? pending->components : 0; at;) {
        rl_change *change = &stage->changes.items[at - 1];
        if (change->type == type) {
            return change;
        }
        at = change->next;
    }
    return NULL;
}

bool rl_stage_reserve(relics_world *world, size_t entities, size_t changes) {
    return RL_RESERVE(&world->heap, world->stage.pending, entities) &&
           RL_RESERVE(&world->heap, world->stage.changes, changes);
}

static void disturb(relics_world *world, const rl_slot *slot) {
    rl_table *table = rl_table_of(&world->store, slot);
    if (table) {
        table->staged = world->stage.round;
    }
    world->stage.waiting = true;
    world->clock++;
}

rl_pending *rl_stage_entity(relics_world *world, uint32_t slot) {
    rl_stage *stage = &world->stage;
    rl_slot *entry = &world->store.slots.items[slot];
    disturb(world, entry);
    if (!entry->pending) {
        RL_APPEND(stage->pending, (rl_pending){.slot = slot, .first_order = world->clock});
        entry->pending = stage->pending.count;
    }
    rl_pending *pending = rl_pending_of(stage, entry);
    pending->last_order = world->clock;
    return pending;
}

static void record(relics_world *world, uint32_t slot, rl_change change) {
    rl_pending *pending = rl_stage_entity(world, slot);
    uint32_t *head = change.edge ? &pending->edges : &pending->components;
    change.order = world->clock;
    change.next = *head;
    RL_APPEND(world->stage.changes, change);
    *head = world->stage.changes.count;
}

void rl_stage_add(relics_world *world, uint32_t slot, const relics_type *type, rl_box *box) {
    record(world, slot, (rl_change){.type = type, .box = box, .adds = true});
}

void rl_stage_remove(relics_world *world, uint32_t slot, const relics_type *type) {
    record(world, slot, (rl_change){.type = type});
}

bool rl_stage_cancel(relics_world *world, uint32_t slot, const relics_type *type) {
    rl_stage *stage = &world->stage;
    rl_pending *pending = rl_pending_of(stage, &world->store.slots.items[slot]);
    if (!pending) {
        return false;
    }
    for (uint32_t *link = &pending->components; *link;) {
        rl_change *change = &stage->changes.items[*link - 1];
        if (change->type == type) {
            *link = change->next;
            rl_box_release(world, change->box);
            world->clock++;
            return true;
        }
        link = &change->next;
    }
    return false;
}

void rl_stage_link(relics_world *world, uint32_t source, const relics_type *type, uint32_t target,
                   rl_box *payload) {
    uint32_t edge = rl_edge_link(&world->store.graph, source, type, target, payload,
                                 RL_EDGE_STAGED | RL_EDGE_LISTED);
    record(world, source, (rl_change){.type = type, .edge = edge});
}

void rl_stage_drop(relics_world *world, uint32_t edge) {
    rl_graph *graph = &world->store.graph;
    rl_edge *entry = &graph->edges.items[edge];
    world->clock++;
    if (entry->flags & RL_EDGE_STAGED) {
        rl_edge_unlink(graph, edge);
        return;
    }
    if (!(entry->flags & RL_EDGE_LISTED)) {
        record(world, entry->ends[RELICS_OUT], (rl_change){.type = entry->type, .edge = edge});
    }
    rl_edge_set_flags(graph, entry, entry->flags | RL_EDGE_DROPPED | RL_EDGE_LISTED);
}

void rl_stage_drop_all(relics_world *world, uint32_t source, const relics_type *type) {
    const rl_graph *graph = &world->store.graph;
    for (uint32_t at = rl_edge_first(graph, source, type, RELICS_OUT), next; at; at = next) {
        next = graph->edges.items[at].next[RELICS_OUT];
        /* An edge to a doomed target goes too, which saves its source from the cascade. */
        if (!(graph->edges.items[at].flags & (RL_EDGE_DROPPED | RL_EDGE_ENDED))) {
            rl_stage_drop(world, at);
        }
    }
}

void rl_stage_undrop(relics_world *world, uint32_t edge) {
    rl_graph *graph = &world->store.graph;
    rl_edge *entry = &graph->edges.items[edge];
    world->clock++;
    rl_edge_set_flags(graph, entry, entry->flags & ~(uint32_t)RL_EDGE_DROPPED);
    /* It ends where it would had the removal and the addition each been committed. */
    rl_edge_move_last(graph, edge, RELICS_OUT);
    rl_edge_move_last(graph, edge, RELICS_IN);
}

static bool hide(void *graph, rl_edge *edge) {
    rl_edge_set_flags(graph, edge, edge->flags | RL_EDGE_HIDDEN);
    return true;
}

void rl_stage_doom(relics_world *world, uint32_t slot) {
    rl_slot *entry = &world->store.slots.items[slot];
    entry->state |= RL_SLOT_DOOMED;
    disturb(world, entry);
    RL_APPEND(world->stage.doomed, (rl_death){slot, world->clock});
    rl_edges_each(&world->store.graph, slot, hide, &world->store.graph);
}

static bool show(void *context, rl_edge *edge) {
    rl_edge_set_flags(context, edge, edge->flags & ~(uint32_t)RL_EDGE_HIDDEN);
    return true;
}

void rl_stage_spare(relics_world *world) {
    while (world->stage.doomed.count) {
        uint32_t slot = world->stage.doomed.items[--world->stage.doomed.count].slot;
        world->store.slots.items[slot].state &= ~(uint32_t)RL_SLOT_DOOMED;
        rl_edges_each(&world->store.graph, slot, show, &world->store.graph);
    }
}

static void discard_edge(relics_world *world, uint32_t edge) {
    rl_graph *graph = &world->store.graph;
    rl_edge *entry = &graph->edges.items[edge];
    if (entry->flags & RL_EDGE_STAGED) {
        rl_edge_free(world, graph, edge);
    } else if (!(entry->flags & RL_EDGE_ENDED)) {
        rl_edge_set_flags(graph, entry, entry->flags & RL_EDGE_HIDDEN);
    }
}

void rl_stage_discard(relics_world *world, rl_pending *pending) {
    const rl_change *changes = world->stage.changes.items;
    for (uint32_t at = pending->components; at; at = changes[at - 1].next) {
        rl_box_release(world, changes[at - 1].box);
    }
    for (uint32_t at = pending->edges; at; at = changes[at - 1].next) {
        discard_edge(world, changes[at - 1].edge);
    }
    pending->components = pending->edges = 0;
}

#define TRIM(vec)                                                                                  \
    if ((vec).capacity * sizeof((vec).items[0]) > kept) {                                          \
        RL_VEC_FREE(&world->heap, vec);                                                            \
    }

static void trim(relics_world *world, size_t kept) {
    TRIM(world->stage.pending)
    TRIM(world->stage.changes)
    TRIM(world->stage.doomed)
    TRIM(world->stage.dying)
    TRIM(world->stage.frames)
    TRIM(world->stage.parts)
    TRIM(world->steps)
    TRIM(world->observers.queue.notices)
    TRIM(world->observers.queue.bytes)
    TRIM(world->observers.delivering.notices)
    TRIM(world->observers.delivering.bytes)
}

void rl_stage_trim(relics_world *world) {
    size_t share = world->heap.limit / 64;
    trim(world, share && share < KEPT_SCRATCH ? share : KEPT_SCRATCH);
}

void rl_stage_free(relics_world *world) {
    for (uint32_t i = 0; i < world->stage.pending.count; i++) {
        rl_stage_discard(world, &world->stage.pending.items[i]);
    }
    rl_notices_truncate(world, 0);
    trim(world, 0);
    world->stage.waiting = false;
}
