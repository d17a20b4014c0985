/* Checks whether a new edge would close a cycle, by bidirectional search. The search goes forward
 * from the target and back from the source, one edge on each side alternately, so its cost is
 * bounded by the smaller side. */
#include "src/world/change.h"

#include <inttypes.h>

/* Most hierarchies are shallower than this, and can be checked without allocating. */
enum { SHORT_CLIMB = 64 };

/* One side of the search. */
typedef struct frontier {
    relics_direction side; /* The direction in which it follows edges. */
    uint32_t edge;         /* The next edge to follow, or zero. */
    rl_u32s slots;         /* The stack of slots whose edges are still to be followed. */
    rl_map reached;        /* The set of all slots that it has reached. */
} frontier;

static bool reach(rl_heap *heap, frontier *front, uint32_t slot) {
    return rl_map_get(&front->reached, slot) ||
           (rl_map_put(heap, &front->reached, slot, 1) && RL_PUSH(heap, front->slots, slot));
}

/* Sets `*met` if visible edges lead from the slot `from` to the slot `to`. */
static relics_status search(relics_world *world, const relics_type *type, uint32_t from,
                            uint32_t to, bool *met) {
    const rl_graph *graph = &world->store.graph;
    rl_heap *heap = &world->heap;
    frontier fronts[] = {{.side = RELICS_OUT}, {.side = RELICS_IN}};
    bool ok = reach(heap, &fronts[0], from) && reach(heap, &fronts[1], to);
    for (int active = 0; ok && !*met; active = !active) {
        frontier *front = &fronts[active];
        if (front->edge) {
            const rl_edge *edge = &graph->edges.items[front->edge];
            front->edge = edge->next[front->side];
            if (rl_edge_visible(edge)) {
                *met = rl_map_get(&fronts[!active].reached, edge->ends[!front->side]);
                ok = reach(heap, front, edge->ends[!front->side]);
            }
        } else if (front->slots.count) {
            uint32_t slot = front->slots.items[--front->slots.count];
            front->edge = rl_edge_first(graph, slot, type, front->side);
        } else {
            break;
        }
    }
    for (size_t i = 0; i < RL_COUNT(fronts); i++) {
        RL_VEC_FREE(heap, fronts[i].slots);
        rl_map_free(heap, &fronts[i].reached);
    }
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

/* Follows an exclusive relationship for at most SHORT_CLIMB edges. It returns `goal` if it gets
 * there, zero if the chain ends, or else the slot where it stopped. */
static uint32_t climb(const rl_graph *graph, const relics_type *type, uint32_t slot,
                      uint32_t goal) {
    for (int steps = 0; slot && slot != goal && steps < SHORT_CLIMB; steps++) {
        rl_adjacency *adjacency = rl_adjacency_find(graph, slot, type);
        uint32_t edge = adjacency ? rl_edge_first_visible(graph, adjacency) : 0;
        slot = edge ? graph->edges.items[edge].ends[RELICS_IN] : 0;
    }
    return slot;
}

relics_status rl_check_acyclic(relics_world *world, relics_entity source, const relics_type *type,
                               relics_entity target) {
    const rl_graph *graph = &world->store.graph;
    uint32_t goal = relics_slot_of(source);
    const rl_adjacency *adjacency = rl_adjacency_find(graph, goal, type);
    bool closes = source == target;
    /* No path can lead back to a source that has no incoming edge. */
    if (!closes && adjacency && adjacency->visible[RELICS_IN]) {
        uint32_t from = relics_slot_of(target);
        from = rl_type_is(type, RELICS_EXCLUSIVE) ? climb(graph, type, from, goal) : from;
        closes = from == goal;
        RL_TRY(from && !closes ? search(world, type, from, goal, &closes) : RELICS_OK);
    }
    if (!closes) {
        return RELICS_OK;
    }
    return relics_fail(world->registry, RELICS_ERR_CYCLE,
                       "the %s edge from entity %" PRIu64 " to entity %" PRIu64
                       " would close a loop",
                       type->name->text, source, target);
}
