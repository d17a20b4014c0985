/* Whether a new edge would close a loop. The search goes forward from its target and back from its
 * source by turns, so it costs as little as the smaller of the two sides. */
#include "src/world/change.h"

#include <inttypes.h>

/* Most hierarchies are shallower than this, and need no memory to be searched. */
enum { SHORT_CLIMB = 64 };

typedef struct frontier {
    relics_direction side;
    uint32_t edge;  /* the next to follow, or zero */
    rl_u32s slots;  /* reached, with edges still to follow */
    rl_map reached; /* slots */
} frontier;

static bool reach(rl_heap *heap, frontier *front, uint32_t slot) {
    return rl_map_get(&front->reached, slot) ||
           (rl_map_put(heap, &front->reached, slot, 1) && RL_PUSH(heap, front->slots, slot));
}

static relics_status search(relics_world *world, const relics_type *type, uint32_t from,
                            uint32_t to, bool *joined) {
    const rl_graph *graph = &world->store.graph;
    rl_heap *heap = &world->heap;
    frontier fronts[] = {{.side = RELICS_OUT}, {.side = RELICS_IN}};
    bool room = reach(heap, &fronts[0], from) && reach(heap, &fronts[1], to);
    for (int turn = 0; room && !*joined; turn = !turn) {
        frontier *front = &fronts[turn];
        if (front->edge) {
            const rl_edge *edge = &graph->edges.items[front->edge];
            front->edge = edge->next[front->side];
            if (rl_edge_visible(edge)) {
                *joined = rl_map_get(&fronts[!turn].reached, edge->ends[!front->side]);
                room = reach(heap, front, edge->ends[!front->side]);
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
    return room ? RELICS_OK : rl_no_memory(world->registry);
}

/* Follows an exclusive relationship for a short way, to `goal` or to zero at the chain's end. */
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
