/* Tells observers of a load. */
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"

static bool post_addition(relics_world *world, const relics_type *type, relics_entity entity,
                          relics_entity target) {
    rl_queued_event queued = {
        .kind = RELICS_ON_ADD, .type = type, .entity = entity, .target = target};
    return !rl_observed(&world->observers, type, RELICS_ON_ADD) || rl_queue_event(world, queued);
}

/* As if the entity had just been spawned, with all that it has. */
static bool post_arrival(relics_world *world, const rl_table *table, relics_entity entity) {
    rl_queued_event spawn = {.kind = RELICS_ON_SPAWN, .entity = entity, .prefab = table->prefab};
    bool room =
        !(world->observers.of_entities.kinds & RELICS_ON_SPAWN) || rl_queue_event(world, spawn);
    for (uint32_t i = 0; room && i < table->signature_length; i++) {
        room =
            table->signature[i].target || post_addition(world, table->signature[i].type, entity, 0);
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t adjacency = rl_first_adjacency(graph, relics_slot_of(entity)); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        for (uint32_t at = graph->adjacencies.items[adjacency].first[RELICS_OUT]; room && at;) {
            const rl_edge *edge = &graph->edges.items[at];
            room = post_addition(world, edge->type, entity,
                                 rl_entity_at(&world->store, edge->ends[RELICS_IN]));
            at = edge->next[RELICS_OUT];
        }
    }
    return room;
}

static bool post_arrivals(relics_world *world) {
    /* An observer of a query that knows of no matches hears of them all at the commit. */
    for (uint32_t i = 0; i < world->observers.of_queries.list.count; i++) {
        relics_observer *observer = world->observers.of_queries.list.items[i];
        for (uint32_t slot = 0; slot < observer->members.count; slot++) {
            observer->members.items[slot] = false;
        }
        relics_tracker_reset(observer->tracker);
        world->stage.waiting = true;
    }
    bool room = true;
    for (const rl_table *table = world->store.active.first; table; table = table->next) {
        for (uint32_t row = 0; room && row < table->count; row++) {
            room = post_arrival(world, table, table->entities[row]);
        }
    }
    return room;
}

relics_status rl_load_announce(relics_world *world, bool notify) {
    world->heap.limit_bypasses++;
    bool room = !notify || post_arrivals(world);
    if (world->observers.of_restores.kinds) {
        room &= rl_queue_event(world,
                               (rl_queued_event){.kind = RELICS_ON_RESTORE, .order = UINT64_MAX});
    }
    world->heap.limit_bypasses--;
    return rl_flush_after(world, room ? RELICS_OK : rl_no_memory(world->registry));
}
