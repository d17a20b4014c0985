/* Chooses what a save of part of a world holds: some entities, their descendants, and the edges
 * between them. The entities keep their ids and their loop order. Every list here has the size of
 * the part, so that the cost does not depend on the rest of the world. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"
#include "src/world/disable.h"

#include <stdlib.h>

/* The values of a part's `members`. See rl_row_run for ENABLED. */
enum { MEMBER = 1, ENABLED };

relics_status rl_part_collect(relics_world *world, relics_query *query, rl_entities *roots) {
    if (query->world != world) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the query belongs to another world");
    }
    rl_lock(world);
    RL_TRY(rl_unlock_and_flush(world, rl_query_collect(query, false, roots)));
    return rl_world_require_idle(world, "take a snapshot");
}

static uint32_t first_edge(const rl_save *save, uint32_t slot, relics_direction side) {
    return rl_edge_first(&save->world->store.graph, slot, relics_child_of(save->world->registry),
                         side);
}

static bool add_member(rl_save *save, uint32_t slot) {
    rl_part *part = &save->part;
    return rl_map_get(&part->members, slot) ||
           (RL_PUSH(save->out.heap, part->slots, slot) &&
            rl_map_put(save->out.heap, &part->members, slot, MEMBER));
}

static bool list_members(rl_save *save) {
    const rl_store *store = &save->world->store;
    const rl_entities *roots = save->options.roots;
    bool ok = rl_map_reserve(save->out.heap, &save->part.members, roots->count);
    for (uint32_t i = 0; ok && i < roots->count; i++) {
        ok = !rl_record_find(store, roots->items[i]) ||
             add_member(save, relics_slot_of(roots->items[i]));
    }
    /* The list is its own worklist. */
    for (uint32_t i = 0; ok && i < save->part.slots.count; i++) {
        for (uint32_t at = first_edge(save, save->part.slots.items[i], RELICS_IN); ok && at;
             at = store->graph.edges.items[at].next[RELICS_IN]) {
            ok = add_member(save, store->graph.edges.items[at].ends[RELICS_OUT]);
        }
    }
    return ok;
}

/* Marks a member as ENABLED if only its parent disables it, and then adds it to `save->scratch`. */
static bool enable(rl_save *save, uint32_t slot) {
    const rl_store *store = &save->world->store;
    const rl_table *table = rl_table_of(store, &store->records.items[slot]);
    if (!rl_signature_find(table, relics_disabled_by_parent(save->world->registry), 0)) {
        return true;
    }
    rl_map_set(&save->part.members, slot, ENABLED);
    return RL_PUSH(save->out.heap, save->scratch, slot);
}

/* An entity that leaves a disabled parent behind is enabled, as it would be by losing the edge. */
static bool enable_orphans(rl_save *save) {
    const rl_graph *graph = &save->world->store.graph;
    bool ok = true;
    for (uint32_t i = 0; ok && i < save->part.slots.count; i++) {
        uint32_t slot = save->part.slots.items[i], up = first_edge(save, slot, RELICS_OUT);
        if (up && !rl_map_get(&save->part.members, graph->edges.items[up].ends[RELICS_IN])) {
            ok = enable(save, slot);
        }
    }
    while (ok && save->scratch.count) {
        for (uint32_t at = first_edge(save, save->scratch.items[--save->scratch.count], RELICS_IN);
             ok && at; at = graph->edges.items[at].next[RELICS_IN]) {
            ok = enable(save, graph->edges.items[at].ends[RELICS_OUT]);
        }
    }
    return ok;
}

static bool list_edges(rl_save *save) {
    const rl_graph *graph = &save->world->store.graph;
    rl_part *part = &save->part;
    bool ok = RL_EXTEND(save->out.heap, part->edges, 1);
    for (uint32_t i = 0; i < part->slots.count; i++) {
        for (uint32_t adjacency = rl_first_adjacency(graph, part->slots.items[i]); adjacency;
             adjacency = graph->adjacencies.items[adjacency].next) {
            for (uint32_t at = graph->adjacencies.items[adjacency].first[RELICS_OUT]; ok && at;
                 at = graph->edges.items[at].next[RELICS_OUT]) {
                ok = !rl_map_get(&part->members, graph->edges.items[at].ends[RELICS_IN]) ||
                     (rl_map_put(save->out.heap, &part->edge_indices, at, part->edges.count) &&
                      RL_PUSH(save->out.heap, part->edges, at));
            }
        }
    }
    return ok;
}

static int compare_runs(const void *left, const void *right) {
    const rl_row_run *a = left, *b = right;
    if (a->table != b->table) {
        return a->table->activation < b->table->activation ? -1 : 1;
    }
    return (a->row > b->row) - (a->row < b->row);
}

/* Appends a run to `save->runs`, which has room, or lengthens the last one if the two adjoin. */
static void append_run(rl_save *save, rl_row_run run) {
    rl_row_run *last = &save->runs.items[save->runs.count - 1];
    if (last->table == run.table && last->row + last->count == run.row &&
        last->enables == run.enables) {
        last->count += run.count;
    } else {
        RL_APPEND(save->runs, run);
    }
}

static bool list_runs(rl_save *save) {
    const rl_store *store = &save->world->store;
    const rl_part *part = &save->part;
    if (!RL_EXTEND(save->out.heap, save->runs, 1) ||
        !RL_RESERVE(save->out.heap, save->runs, part->slots.count)) {
        return false;
    }
    for (uint32_t i = 0; i < part->slots.count; i++) {
        const rl_entity_record *record = &store->records.items[part->slots.items[i]];
        append_run(save, (rl_row_run){.table = rl_table_of(store, record),
                                      .row = record->row,
                                      .count = 1,
                                      .enables = rl_map_get(&part->members, part->slots.items[i]) ==
                                                 ENABLED});
    }
    qsort(save->runs.items + 1, save->runs.count - 1, sizeof(rl_row_run), compare_runs);
    uint32_t end = save->runs.count;
    save->runs.count = 1;
    for (uint32_t i = 1; i < end; i++) {
        append_run(save, save->runs.items[i]);
    }
    return true;
}

void rl_part_select(rl_save *save) {
    if (rl_save_allocated(save,
                          list_members(save) &&
                              (!rl_uses_disabling(&save->world->store) || enable_orphans(save)) &&
                              list_edges(save) && list_runs(save))) {
        rl_sort_u32s(&save->part.slots);
    }
}

void rl_part_save_ids(rl_save *save) {
    const rl_u32s *slots = &save->part.slots;
    rl_put_u32(&save->out, slots->count);
    unsigned char *to = rl_put_space(&save->out, slots->count, 8);
    for (uint32_t i = 0; to && i < slots->count; i++) {
        rl_set_u64(to, i, rl_entity_at(&save->world->store, slots->items[i]));
    }
}

void rl_part_free(rl_heap *heap, rl_part *part) {
    RL_VEC_FREE(heap, part->slots);
    RL_VEC_FREE(heap, part->edges);
    rl_map_free(heap, &part->members);
    rl_map_free(heap, &part->edge_indices);
}
