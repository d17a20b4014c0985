/* Notifies observers of a load. A load fills the store directly, so the events that spawns would
 * have caused are queued here afterwards, in loop order, followed by RELICS_ON_RESTORE. */
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"

/* Queues events as if the entity had just been spawned, with all of its components and edges. */
static bool queue_entity_events(relics_world *world, const rl_table *table, relics_entity entity) {
    rl_queued_event spawn = {.kind = RELICS_ON_SPAWN, .entity = entity, .prefab = table->prefab};
    bool ok = !rl_entity_observed(&world->observers, table->prefab, RELICS_ON_SPAWN) ||
              rl_queue_event(world, spawn);
    for (uint32_t i = 0; ok && i < table->signature_length; i++) {
        ok = table->signature[i].target ||
             rl_queue_addition(world, table->signature[i].type, entity, 0, 0);
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t adjacency = rl_first_adjacency(graph, relics_slot_of(entity)); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        for (uint32_t at = graph->adjacencies.items[adjacency].first[RELICS_OUT]; ok && at;) {
            const rl_edge *edge = &graph->edges.items[at];
            ok = rl_queue_addition(world, edge->type, entity,
                                   rl_entity_at(&world->store, edge->ends[RELICS_IN]), 0);
            at = edge->next[RELICS_OUT];
        }
    }
    return ok;
}

static bool queue_all_entity_events(relics_world *world) {
    rl_matches_forget(world);
    bool ok = true;
    for (const rl_table *table = world->store.active.first; table; table = table->next) {
        for (uint32_t row = 0; ok && row < table->count; row++) {
            ok = queue_entity_events(world, table, table->entities[row]);
        }
    }
    return ok;
}

relics_status rl_load_announce(relics_world *world, bool notify) {
    world->heap.limit_bypasses++;
    bool ok = !notify || queue_all_entity_events(world);
    if (world->observers.of_restores.kinds) {
        ok &= rl_queue_event(world,
                             (rl_queued_event){.kind = RELICS_ON_RESTORE, .order = UINT64_MAX});
    }
    world->heap.limit_bypasses--;
    return rl_flush_after(world, ok ? RELICS_OK : rl_no_memory(world->registry));
}
