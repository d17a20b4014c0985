/* relics_world_compact(): gives back the memory that a world no longer needs. Each step but the one
 * that sorts the free slots is unseen by programs, and is skipped if there is no memory for it. */
#include "src/platform/system.h"
#include "src/query/query.h"
#include "src/world/change.h"
#include "src/world/prefab.h"

/* Links copies of the edges in the order of their sources' lists, and then moves each to the end of
 * its target's list, in that list's order. The copies take over the payloads. */
static void copy_edges(rl_graph *to, const rl_graph *from) {
    for (relics_direction side = RELICS_OUT; side <= RELICS_IN; side++) {
        for (uint32_t first = 1; first < from->edges.count; first++) {
            bool starts = from->edges.items[first].type && !from->edges.items[first].previous[side];
            for (uint32_t at = starts ? first : 0; at; at = from->edges.items[at].next[side]) {
                rl_edge *edge = &from->edges.items[at];
                uint32_t source = edge->ends[RELICS_OUT], target = edge->ends[RELICS_IN];
                if (side == RELICS_OUT) {
                    rl_edge_link(to, source, edge->type, target, edge->payload, 0);
                    edge->payload = NULL;
                } else {
                    rl_edge_move_last(to, rl_edge_find(to, source, edge->type, target), side);
                }
            }
        }
    }
}

static void compact_graph(relics_world *world) {
    rl_graph *graph = &world->store.graph, copy = {0};
    bool has_gaps = graph->free_edges >= graph->linked / 4 ||
                    graph->first_adjacency.count > world->store.records.count;
    if (has_gaps &&
        rl_graph_reserve(&world->heap, &copy, graph->linked, world->store.records.count)) {
        copy_edges(&copy, graph);
        rl_graph old = *graph;
        *graph = copy;
        copy = old;
    }
    rl_graph_free(world, &copy);
    RL_SHRINK(&world->heap, graph->edges);
    RL_SHRINK(&world->heap, graph->adjacencies);
}

static void compact_queries(relics_world *world) {
    for (relics_query *query = world->queries; query; query = query->older) {
        rl_order_free(world, &query->order);
        rl_map_shrink(&world->heap, &query->seen.earlier);
        RL_SHRINK(&world->heap, query->unreached);
    }
    for (uint32_t i = 0; i < world->plans.capacity; i++) {
        for (rl_plan *plan = rl_map_pointer(&world->plans.entries[i]); plan;
             plan = plan->same_hash) {
            rl_plan_refresh(world, plan);
            RL_SHRINK(&world->heap, plan->tables);
            RL_SHRINK(&world->heap, plan->columns);
        }
    }
    rl_map_shrink(&world->heap, &world->plans);
}

static relics_status compact(relics_world *world) {
    if (!rl_slots_sort(&world->store)) {
        return rl_no_memory(world->registry);
    }
    rl_slots_shed(&world->store);
    rl_stage_free(world);
    rl_referrers_free(world);
    rl_trackers_compact(world);
    rl_tables_compact(&world->store);
    compact_graph(world);
    for (uint32_t i = 0; i < world->prefabs.count; i++) {
        rl_tree_forget(world, &world->prefabs.items[i]);
    }
    RL_SHRINK(&world->heap, world->timers.queue);
    rl_map_shrink(&world->heap, &world->timers.by_id);
    rl_map_shrink(&world->heap, &world->timers.by_owner);
    rl_any_pool_compact(&world->heap, &world->anys);
    rl_strings_compact(world->registry);
    rl_world_store_changed(world);
    compact_queries(world);
    RL_EACH_OBSERVER(link, &world->observers.of_queries) {
        RL_SHRINK(&world->heap, link->observer->members);
    }
    rl_return_free_pages();
    return RELICS_OK;
}

relics_status relics_world_compact(relics_world *world) {
    RL_TRY(rl_world_require_idle(world, "compact"));
    relics_world_retain(world); /* The bindings run finalizers, which may close the world. */
    relics_status status =
        world->binding.compact ? world->binding.compact(world->binding.context) : RELICS_OK;
    if (status == RELICS_OK) {
        status = rl_world_require_idle(world, "compact");
    }
    if (status == RELICS_OK) {
        world->heap.limit_bypasses++; /* A full world must be able to shrink. */
        status = compact(world);
        world->heap.limit_bypasses--;
    }
    relics_world_release(world);
    return status;
}
