/* What a pattern's edges reach: breadth-first searches that go one entity at a time, and the test
 * of a transitive clause. */
#include "src/query/pattern.h"

enum {
    SHORT_LIST = 8,  /* Up to this many entities are searched, and not hashed. */
    SHORT_CLIMB = 16 /* Most hierarchies are shallower, and are tested without a search. */
};

static bool has_found(const rl_reach *reach, relics_entity entity) {
    for (uint32_t i = 0; i < reach->found.count && i < SHORT_LIST; i++) {
        if (reach->found.items[i] == entity) {
            return true;
        }
    }
    return rl_map_get(&reach->seen, entity) != 0;
}

static relics_entity next_entity(const rl_reach *reach) {
    return reach->expanded ? reach->found.items[reach->expanded - 1] : reach->start;
}

/* This is an estimate, as staged changes count. */
uint64_t rl_reach_next_work(const rl_store *store, const rl_reach *reach) {
    const rl_adjacency *adjacency =
        rl_adjacency_find(&store->graph, relics_slot_of(next_entity(reach)), reach->type);
    return reach->work + 1 + (adjacency ? adjacency->visible[reach->side] : 0);
}

bool rl_reach_expand(relics_world *world, rl_reach *reach) {
    const rl_store *store = &world->store;
    relics_direction side = reach->side;
    relics_entity from = next_entity(reach);
    uint32_t at = rl_record_find(store, from)
                      ? rl_edge_first(&store->graph, relics_slot_of(from), reach->type, side)
                      : 0;
    reach->expanded++;
    for (reach->work++; at; at = store->graph.edges.items[at].next[side], reach->work++) {
        const rl_edge *edge = &store->graph.edges.items[at];
        relics_entity to = rl_entity_at(store, edge->ends[!side]);
        if (!rl_edge_committed(edge) || has_found(reach, to)) {
            continue;
        }
        if (!RL_PUSH(&world->heap, reach->found, to) ||
            (reach->found.count > SHORT_LIST && !rl_map_put(&world->heap, &reach->seen, to, 1))) {
            return false;
        }
    }
    return true;
}

/* Follows an exclusive relationship for a few edges. Returns whether that settles `*found`. */
static bool climb(rl_join *join, const rl_clause *clause, bool *found) {
    const rl_graph *graph = &join->pattern->world->store.graph;
    rl_u32s targets = rl_kept_targets(graph, clause->type);
    uint32_t slot = relics_slot_of(join->values[clause->ends[RELICS_OUT]]);
    uint32_t goal = relics_slot_of(join->values[clause->ends[RELICS_IN]]);
    for (int steps = 0; steps < SHORT_CLIMB; steps++, join->work++) {
        slot = rl_committed_target(graph, targets, slot, clause->type);
        *found = slot == goal;
        if (*found || !slot) {
            return true;
        }
    }
    return false;
}

/* A search from each end takes turns, and either settles the test by reaching the other end or by
 * running out. The one that has done less work goes next, so many tests against one entity cost at
 * most about twice the less of: its one whole search, and all the searches from the other ends. */
bool rl_join_has_path(rl_join *join, const rl_clause *clause, relics_direction kept) {
    relics_world *world = join->pattern->world;
    bool found = false;
    if (rl_type_is(clause->type, RELICS_EXCLUSIVE) && climb(join, clause, &found)) {
        return found;
    }
    rl_path_test *test = &join->paths[clause - join->pattern->clauses];
    rl_reach *lasting = &test->kept, *fresh = &join->scratch;
    if (lasting->start != join->values[clause->ends[kept]] || lasting->side != kept) {
        rl_reach_restart(lasting, join->values[clause->ends[kept]], clause->type, kept);
        test->credit = 0;
    }
    rl_reach_restart(fresh, join->values[clause->ends[!kept]], clause->type, !kept);
    uint64_t before = lasting->work;
    while (!(found = has_found(lasting, fresh->start) || has_found(fresh, lasting->start)) &&
           !rl_reach_is_complete(lasting) && !rl_reach_is_complete(fresh) && !join->out_of_memory) {
        bool is_its_turn = rl_reach_next_work(&world->store, lasting) <=
                           test->credit + rl_reach_next_work(&world->store, fresh);
        join->out_of_memory = !rl_reach_expand(world, is_its_turn ? lasting : fresh);
    }
    test->credit += fresh->work;
    join->work += fresh->work + lasting->work - before;
    return found;
}
