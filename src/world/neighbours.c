/* The public questions about one entity's edges: whether it has one, its target, and its
 * neighbours. The answers include staged changes. */
#include "src/world/world.h"

static bool is_relationship(const relics_world *world, const relics_type *type) {
    return type && type->registry == world->registry && type->role == RELICS_RELATIONSHIP;
}

bool relics_has_edge(const relics_world *world, relics_entity source, const relics_type *type,
                     relics_entity target) {
    rl_component_ref ref;
    return is_relationship(world, type) && target &&
           rl_locate(world, source, type, target, RL_SEE_CURRENT, &ref);
}

relics_entity relics_target(const relics_world *world, relics_entity source,
                            const relics_type *type) {
    relics_entity target = 0;
    relics_neighbours(world, source, type, RELICS_OUT, &target, 1);
    return target;
}

/* An adjacency's count leaves out the edges that only a dying entity sees, so this counts them. */
static RL_NOINLINE size_t list_for_dying(const rl_store *store, const rl_entity_record *record,
                                         uint32_t at, relics_direction direction,
                                         relics_entity *out, size_t capacity) {
    size_t count = 0;
    for (; at; at = store->graph.edges.items[at].next[direction]) {
        const rl_edge *edge = &store->graph.edges.items[at];
        if (rl_edge_visible_from(edge, record) && count++ < capacity) {
            out[count - 1] = rl_entity_at(store, edge->ends[direction == RELICS_OUT]);
        }
    }
    return count;
}

size_t relics_neighbours(const relics_world *world, relics_entity entity, const relics_type *type,
                         relics_direction direction, relics_entity *out, size_t capacity) {
    const rl_store *store = &world->store;
    const rl_entity_record *record = rl_record_find(store, entity);
    if (!record || !is_relationship(world, type) ||
        (direction != RELICS_OUT && direction != RELICS_IN)) {
        return 0;
    }
    rl_adjacency *adjacency = rl_adjacency_find(&store->graph, relics_slot_of(entity), type);
    if (!adjacency) {
        return 0;
    }
    if (RL_UNLIKELY(record->state & RL_RECORD_DYING)) {
        return list_for_dying(store, record, adjacency->first[direction], direction, out, capacity);
    }
    size_t count = adjacency->visible[direction];
    uint32_t at = direction == RELICS_OUT ? rl_edge_first_visible(&store->graph, adjacency)
                                          : adjacency->first[direction];
    const rl_edge *edges = store->graph.edges.items;
    for (size_t left = count < capacity ? count : capacity; left; at = edges[at].next[direction]) {
        if (RL_LIKELY(rl_edge_visible(&edges[at]))) {
            *out++ = rl_entity_at(store, edges[at].ends[direction == RELICS_OUT]);
            left--;
        }
    }
    return count;
}
