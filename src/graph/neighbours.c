/* Questions about one entity's edges, and the check for loops. */
#include "storage/access.h"

#include <inttypes.h>

static bool is_relationship(const relics_world *world, const relics_type *type) {
    return type && type->registry == world->registry && type->role == RELICS_RELATIONSHIP;
}

bool relics_has_edge(const relics_world *world, relics_entity source, const relics_type *type,
                     relics_entity target) {
    rl_place place;
    return is_relationship(world, type) && target &&
           rl_locate(world, source, type, target, RL_SEE_CURRENT, &place);
}

relics_entity relics_target(const relics_world *world, relics_entity source,
                            const relics_type *type) {
    relics_entity target = 0;
    relics_neighbours(world, source, type, RELICS_OUT, &target, 1);
    return target;
}

size_t relics_neighbours(const relics_world *world, relics_entity entity, const relics_type *type,
                         relics_direction direction, relics_entity *out, size_t capacity) {
    const rl_store *store = &world->store;
    const rl_slot *slot = rl_slot_find(store, entity);
    if (!slot || !is_relationship(world, type) ||
        (direction != RELICS_OUT && direction != RELICS_IN)) {
        return 0;
    }
    rl_port *port = rl_port_find(&store->graph, rl_index(entity), type);
    if (!port) {
        return 0;
    }
    /* The port does not count the edges that only the dying still see. */
    bool dying = (slot->state & RL_SLOT_DYING) != 0;
    size_t count = 0;
    uint32_t at = direction == RELICS_OUT && !dying ? rl_edge_first_visible(&store->graph, port)
                                                    : port->first[direction];
    while (at && (dying || count < capacity)) {
        const rl_edge *edge = &store->graph.edges.items[at];
        if (rl_edge_shows(edge, slot) && count++ < capacity) {
            out[count - 1] = rl_entity_at(store, edge->ends[direction == RELICS_OUT]);
        }
        at = edge->next[direction];
    }
    return dying ? count : port->visible[direction];
}

static uint32_t visible_target(const rl_graph *graph, uint32_t slot, const relics_type *type) {
    rl_port *port = rl_port_find(graph, slot, type);
    uint32_t at = port ? rl_edge_first_visible(graph, port) : 0;
    return at ? graph->edges.items[at].ends[RELICS_IN] : 0;
}

static bool chain_reaches(const rl_graph *graph, uint32_t from, const relics_type *type,
                          uint32_t goal) {
    for (uint32_t steps = 0; from && from != goal && steps <= graph->linked; steps++) {
        from = visible_target(graph, from, type);
    }
    return from == goal;
}

static relics_status search(relics_world *world, uint32_t from, const relics_type *type,
                            uint32_t goal, bool *found) {
    const rl_graph *graph = &world->store.graph;
    rl_u32s stack = {0};
    rl_map seen = {0};
    bool room = RL_PUSH(&world->heap, stack, from);
    while (room && stack.count && !*found) {
        uint32_t at = rl_edge_first(graph, stack.items[--stack.count], type, RELICS_OUT);
        for (; room && at; at = graph->edges.items[at].next[RELICS_OUT]) {
            uint32_t next = graph->edges.items[at].ends[RELICS_IN];
            if (rl_edge_visible(&graph->edges.items[at]) && !rl_map_get(&seen, next)) {
                *found |= next == goal;
                room =
                    rl_map_put(&world->heap, &seen, next, 1) && RL_PUSH(&world->heap, stack, next);
            }
        }
    }
    RL_VEC_FREE(&world->heap, stack);
    rl_map_free(&world->heap, &seen);
    return room ? RELICS_OK : rl_no_memory(world->registry);
}

relics_status rl_check_acyclic(relics_world *world, relics_entity source, const relics_type *type,
                               relics_entity target) {
    const rl_graph *graph = &world->store.graph;
    const rl_port *port = rl_port_find(graph, rl_index(source), type);
    bool closes = source == target;
    /* Nothing leads to a leaf, which keeps the growing of a chain linear. */
    if (!closes && port && port->visible[RELICS_IN]) {
        if (rl_type_is(type, RELICS_EXCLUSIVE)) {
            closes = chain_reaches(graph, rl_index(target), type, rl_index(source));
        } else {
            RL_TRY(search(world, rl_index(target), type, rl_index(source), &closes));
        }
    }
    if (!closes) {
        return RELICS_OK;
    }
    return relics_fail(world->registry, RELICS_ERR_CYCLE,
                       "the %s edge from entity %" PRIu64 " to entity %" PRIu64
                       " would close a loop",
                       type->name->text, source, target);
}
