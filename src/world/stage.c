/* The stage: a command buffer that records structural changes until the next commit.
 *
 * It holds net changes. An entity has at most one change for each component, so a removal cancels a
 * staged addition, and the reverse. An added component waits in a box, where it can be read and
 * written. Edges are changed in the graph at once, under flags, and the stage lists which edges the
 * commit must look at. A despawn only marks its entity as pending delete. */
#include "src/world/change.h"

enum { KEPT_SCRATCH = 1 << 20 }; /* The bytes that a scratch array may keep between commits. */

bool rl_stage_cancel(relics_world *world, uint32_t slot, const relics_type *type) {
    rl_stage *stage = &world->stage;
    rl_staged_entity *staged = rl_staged_of(stage, &world->store.records.items[slot]);
    if (!staged) {
        return false;
    }
    for (uint32_t at = staged->components, before = 0; at;) {
        const rl_change *change = &stage->changes.items[at - 1];
        if (change->type == type) {
            *(before ? &stage->changes.items[before - 1].next : &staged->components) = change->next;
            bool kept = world->journal.on && change->box && change->box->refs == 1;
            if (world->journal.on) {
                rl_undo *entry = rl_journal_add(world, RL_UNDO_CANCEL, slot);
                entry->flag = kept;
                entry->index = at;
                entry->other = before;
            }
            world->journal.has_refs |= kept;
            rl_box_release(world, kept ? NULL : change->box);
            world->clock++;
            return true;
        }
        before = at;
        at = change->next;
    }
    return false;
}

void rl_stage_add_edge(relics_world *world, uint32_t source, const relics_type *type,
                       uint32_t target, rl_box *payload) {
    uint32_t edge = rl_edge_link(&world->store.graph, source, type, target, payload,
                                 RL_EDGE_ADDED | RL_EDGE_LISTED);
    rl_stage_change(world, source, (rl_change){.type = type, .edge = edge});
}

/* Records a linked edge's flags and positions in the journal, before they change. */
static void record_edge(relics_world *world, const rl_edge *edge) {
    if (world->journal.on) {
        rl_undo *entry = rl_journal_add(world, RL_UNDO_EDGE, edge->ends[RELICS_OUT]);
        entry->index = (uint32_t)(edge - world->store.graph.edges.items);
        entry->other = edge->flags;
        memcpy(entry->previous, edge->previous, sizeof entry->previous);
    }
}

void rl_stage_remove_edge(relics_world *world, uint32_t edge) {
    rl_graph *graph = &world->store.graph;
    rl_edge *entry = &graph->edges.items[edge];
    world->clock++;
    record_edge(world, entry);
    if (entry->flags & RL_EDGE_ADDED) {
        rl_edge_unlink(graph, edge); /* A change still lists it, so the commit frees it. */
        return;
    }
    if (!(entry->flags & RL_EDGE_LISTED)) {
        rl_stage_change(world, entry->ends[RELICS_OUT],
                        (rl_change){.type = entry->type, .edge = edge});
    }
    rl_edge_set_flags(graph, entry, entry->flags | RL_EDGE_REMOVED | RL_EDGE_LISTED);
}

void rl_stage_remove_edges(relics_world *world, uint32_t source, const relics_type *type) {
    const rl_graph *graph = &world->store.graph;
    for (uint32_t at = rl_edge_first(graph, source, type, RELICS_OUT), next; at; at = next) {
        next = graph->edges.items[at].next[RELICS_OUT];
        /* An edge whose target is pending delete goes too, so the cascade spares its source. */
        if (!(graph->edges.items[at].flags & (RL_EDGE_REMOVED | RL_EDGE_DYING))) {
            rl_stage_remove_edge(world, at);
        }
    }
}

void rl_stage_restore_edge(relics_world *world, uint32_t edge) {
    rl_graph *graph = &world->store.graph;
    rl_edge *entry = &graph->edges.items[edge];
    world->clock++;
    record_edge(world, entry);
    rl_edge_set_flags(graph, entry, entry->flags & ~(uint32_t)RL_EDGE_REMOVED);
    /* The edge ends up where it would if the removal and the addition had each been committed. */
    rl_edge_move_last(graph, edge, RELICS_OUT);
    rl_edge_move_last(graph, edge, RELICS_IN);
}

static bool hide_edge(void *context, rl_edge *edge) {
    relics_world *world = context;
    record_edge(world, edge);
    rl_edge_set_flags(&world->store.graph, edge, edge->flags | RL_EDGE_PENDING_DELETE);
    return true;
}

void rl_stage_despawn(relics_world *world, uint32_t slot) {
    rl_entity_record *record = &world->store.records.items[slot];
    record->state |= RL_RECORD_PENDING_DELETE;
    rl_stage_mark(world, record);
    RL_APPEND(world->stage.pending_deletes, (rl_despawn){slot, world->clock});
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_DESPAWN, slot);
    }
    if (rl_first_adjacency(&world->store.graph, slot)) {
        rl_edges_each(&world->store.graph, slot, hide_edge, world);
    }
}

static bool show_edge(void *graph, rl_edge *edge) {
    rl_edge_set_flags(graph, edge, edge->flags & ~(uint32_t)RL_EDGE_PENDING_DELETE);
    return true;
}

void rl_stage_cancel_despawns(relics_world *world) {
    world->referrers.deletes_tracked = 0;
    while (world->stage.pending_deletes.count) {
        uint32_t slot =
            world->stage.pending_deletes.items[--world->stage.pending_deletes.count].slot;
        world->store.records.items[slot].state &= ~(uint32_t)RL_RECORD_PENDING_DELETE;
        rl_edges_each(&world->store.graph, slot, show_edge, &world->store.graph);
    }
}

void rl_stage_discard(relics_world *world, rl_staged_entity *staged) {
    rl_graph *graph = &world->store.graph;
    const rl_change *changes = world->stage.changes.items;
    for (uint32_t at = staged->components; at; at = changes[at - 1].next) {
        rl_box_release(world, changes[at - 1].box);
    }
    for (uint32_t at = staged->edges; at; at = changes[at - 1].next) {
        rl_edge *edge = &graph->edges.items[changes[at - 1].edge];
        if (edge->flags & RL_EDGE_ADDED) {
            rl_edge_free(world, graph, changes[at - 1].edge);
        } else if (!(edge->flags & RL_EDGE_DYING)) {
            rl_edge_set_flags(graph, edge, edge->flags & RL_EDGE_PENDING_DELETE);
        }
    }
    staged->components = staged->edges = 0;
}

rl_table *rl_table_for_signature(relics_world *world, uint32_t prefab) {
    rl_signature_entry *entries = world->stage.signature.items;
    uint32_t length = world->stage.signature.count;
    uint64_t hash = prefab;
    for (uint32_t i = 0; i < length; i++) {
        hash += rl_entry_hash(entries[i].type_id, entries[i].target);
    }
    rl_table *table = rl_table_guess(world, hash, prefab, length);
    for (uint32_t i = 0; table && i < length; i++) {
        table = rl_signature_find(table, entries[i].type, entries[i].target) ? table : NULL;
    }
    if (table) {
        return table;
    }
    rl_signature_sort(entries, length);
    return rl_table_get(&world->store, prefab, entries, length);
}

#define TRIM(vec)                                                                                  \
    if ((vec).capacity * sizeof((vec).items[0]) > kept) {                                          \
        RL_VEC_FREE(&world->heap, vec);                                                            \
    }

/* Frees each scratch array that is larger than `kept` bytes, and limits the pool of boxes to that.
 */
static void trim(relics_world *world, size_t kept) {
    TRIM(world->stage.entities)
    TRIM(world->stage.changes)
    TRIM(world->stage.pending_deletes)
    TRIM(world->stage.dying)
    TRIM(world->stage.cascade)
    TRIM(world->stage.signature)
    TRIM(world->set_steps)
    TRIM(world->journal.entries)
    TRIM(world->observers.queue.events)
    TRIM(world->observers.queue.words)
    TRIM(world->observers.delivering.events)
    TRIM(world->observers.delivering.words)
    rl_box_pool_limit(world, kept);
}

void rl_stage_trim(relics_world *world) {
    /* Under a memory limit, no array keeps more than a small share of it. */
    size_t share = world->heap.limit / 64;
    trim(world, share && share < KEPT_SCRATCH ? share : KEPT_SCRATCH);
    world->stage.trimmed_at = world->heap.bytes;
}

void rl_stage_free(relics_world *world) {
    rl_journal_accept(world);
    for (uint32_t i = 0; i < world->stage.entities.count; i++) {
        rl_stage_discard(world, &world->stage.entities.items[i]);
    }
    rl_events_free(world);
    trim(world, 0);
    world->stage.waiting = false;
}
