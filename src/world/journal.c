/* Rolling the journal back, and releasing what it has kept alive.
 *
 * Entries are undone newest first, so each finds the world exactly as its change left it, and what
 * it appended is still the last item of its array. Cells do not move, since the world is locked.
 *
 * The count of references to a shared box decides whether a `set` copies it and whether a clone
 * shares it. So the journal never adds to that count, and only puts off freeing a box. */
#include "src/world/change.h"

static rl_entity_record *record_of(relics_world *world, const rl_undo *entry) {
    return &world->store.records.items[entry->slot];
}

static void undo_cell(relics_world *world, const rl_undo *entry) {
    rl_cell_release(world, entry->cell_kind, entry->cell);
    rl_cell_copy(entry->cell, &entry->old, entry->size);
}

/* Takes the stage's newest change, which is one of `staged`, off the stage. */
static void pop_change(relics_world *world, rl_staged_entity *staged) {
    rl_graph *graph = &world->store.graph;
    const rl_change *change = &world->stage.changes.items[--world->stage.changes.count];
    *(change->edge ? &staged->edges : &staged->components) = change->next;
    rl_box_release(world, change->box);
    if (change->edge && (graph->edges.items[change->edge].flags & RL_EDGE_ADDED)) {
        rl_track_uncommitted(world, graph->edges.items[change->edge].ends[RELICS_IN], false);
        rl_edge_free(world, graph, change->edge);
    }
}

static void undo_change(relics_world *world, const rl_undo *entry) {
    rl_staged_entity *staged = rl_staged_of(&world->stage, record_of(world, entry));
    pop_change(world, staged);
    staged->last_order = entry->old;
    if (!entry->old) {
        world->stage.entities.count--;
        record_of(world, entry)->staged = 0;
    }
}

static void undo_spawn(relics_world *world, const rl_undo *entry) {
    rl_staged_entity *staged = &world->stage.entities.items[--world->stage.entities.count];
    while (staged->components || staged->edges) {
        pop_change(world, staged);
    }
    rl_entity_drop_handle(world, entry->slot);
    rl_slot_put_back(&world->store, entry->slot, entry->flag);
}

static void undo_despawn(relics_world *world, const rl_undo *entry) {
    rl_referrers_untrack_last(world);
    world->stage.pending_deletes.count--;
    record_of(world, entry)->state &= ~(uint32_t)RL_RECORD_PENDING_DELETE;
}

static void undo_cancel(relics_world *world, const rl_undo *entry) {
    rl_change *changes = world->stage.changes.items;
    rl_staged_entity *staged = rl_staged_of(&world->stage, record_of(world, entry));
    *(entry->other ? &changes[entry->other - 1].next : &staged->components) = entry->index;
    if (changes[entry->index - 1].box && !entry->flag) {
        rl_box_retain(changes[entry->index - 1].box);
    }
}

static void undo_unshare(relics_world *world, const rl_undo *entry) {
    rl_box **holder = rl_shared_holder(world, entry->slot, entry->box->type);
    rl_box_release(world, *holder);
    *holder = rl_box_retain(entry->box);
}

static void undo_edge(relics_world *world, const rl_undo *entry) {
    rl_graph *graph = &world->store.graph;
    rl_edge_put_back(graph, entry->index, entry->previous, entry->other);
    rl_track_uncommitted(world, graph->edges.items[entry->index].ends[RELICS_IN], false);
}

static void undo_event(relics_world *world, const rl_undo *entry) {
    rl_event_queue *queue = &world->observers.queue;
    const rl_queued_event *last = &queue->events.items[queue->events.count - 1];
    if (last->kind == RELICS_ON_CHANGE) {
        queue->words.count = last->first_word;
    }
    rl_events_truncate(world, queue->events.count - 1);
    world->observers.extra_work = entry->old;
}

static void undo_timer(relics_world *world, const rl_undo *entry) {
    (void)entry;
    rl_timer *timer = rl_map_get_pointer(&world->timers.by_id, world->timers.last_id--);
    rl_timers_remove(&world->timers, timer);
    rl_timer_free(world, timer);
}

static void undo_timer_cancel(relics_world *world, const rl_undo *entry) {
    rl_timers_add(&world->timers, entry->timer, entry->flag);
}

void rl_journal_rollback(relics_world *world, uint32_t mark) {
    static void (*const undo[])(relics_world *, const rl_undo *) = {
        [RL_UNDO_CELL] = undo_cell,       [RL_UNDO_SPAWN] = undo_spawn,
        [RL_UNDO_DESPAWN] = undo_despawn, [RL_UNDO_CHANGE] = undo_change,
        [RL_UNDO_CANCEL] = undo_cancel,   [RL_UNDO_UNSHARE] = undo_unshare,
        [RL_UNDO_EDGE] = undo_edge,       [RL_UNDO_EVENT] = undo_event,
        [RL_UNDO_TIMER] = undo_timer,     [RL_UNDO_TIMER_CANCEL] = undo_timer_cancel,
    };
    rl_journal *journal = &world->journal;
    if (journal->entries.count <= mark) {
        return;
    }
    while (journal->entries.count > mark) {
        const rl_undo *entry = &journal->entries.items[--journal->entries.count];
        undo[entry->kind](world, entry);
        if (entry->slot) {
            rl_track_uncommitted(world, entry->slot, entry->kind == RL_UNDO_CELL && entry->flag);
        }
    }
    world->stage.waiting = rl_has_staged_entities(world) || world->observers.queue.events.count;
    world->clock++;
}

void rl_journal_release(relics_world *world) {
    world->journal.has_refs = false;
    for (uint32_t i = 0; i < world->journal.entries.count; i++) {
        const rl_undo *entry = &world->journal.entries.items[i];
        if (entry->kind == RL_UNDO_CELL) {
            rl_cell_release(world, entry->cell_kind, &entry->old);
        } else if (entry->kind == RL_UNDO_CANCEL && entry->flag) {
            rl_box_release(world, world->stage.changes.items[entry->index - 1].box);
        } else if (entry->kind == RL_UNDO_TIMER_CANCEL) {
            rl_timer_free(world, entry->timer);
        }
    }
}
