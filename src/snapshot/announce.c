/* Tells observers of a load. */
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"

static bool post_addition(relics_world *world, const relics_type *type, relics_entity entity,
                          relics_entity target) {
    rl_notice notice = {.kind = RELICS_ON_ADD, .type = type, .entity = entity, .target = target};
    return !rl_observed(&world->observers, type, RELICS_ON_ADD) || rl_notice_post(world, notice);
}

/* As if the entity had just been spawned, with all that it has. */
static bool post_arrival(relics_world *world, const rl_table *table, relics_entity entity) {
    rl_notice spawn = {.kind = RELICS_ON_SPAWN, .entity = entity, .prefab = table->prefab};
    bool room =
        !(world->observers.of_entities.kinds & RELICS_ON_SPAWN) || rl_notice_post(world, spawn);
    for (uint32_t i = 0; room && i < table->part_count; i++) {
        room = table->parts[i].target || post_addition(world, table->parts[i].type, entity, 0);
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t port = rl_first_port(graph, rl_index(entity)); port;
         port = graph->ports.items[port].next) {
        for (uint32_t at = graph->ports.items[port].first[RELICS_OUT]; room && at;) {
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
    world->heap.waivers++;
    bool room = !notify || post_arrivals(world);
    if (world->observers.of_restores.kinds) {
        room &= rl_notice_post(world, (rl_notice){.kind = RELICS_ON_RESTORE, .order = UINT64_MAX});
    }
    world->heap.waivers--;
    return rl_settle_after(world, room ? RELICS_OK : rl_no_memory(world->registry));
}
