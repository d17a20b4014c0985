/* Notifies observers of a load. A load fills the store directly, so the events that spawns would
 * have caused are queued here afterwards, in loop order, followed by RELICS_ON_RESTORE. A merge
 * reserves the memory for its events beforehand, so that none is lost. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"

/* Queues events as if the entity had just been spawned, with all of its components and edges. */
static bool queue_entity_events(relics_world *world, const rl_table *table, relics_entity entity,
                                uint64_t order) {
    rl_queued_event spawn = {
        .kind = RELICS_ON_SPAWN, .order = order, .entity = entity, .prefab = table->prefab};
    bool ok = !rl_entity_observed(&world->observers, table->prefab, RELICS_ON_SPAWN) ||
              rl_queue_event(world, spawn);
    for (uint32_t i = 0; ok && i < table->signature_length; i++) {
        ok = table->signature[i].target ||
             rl_queue_addition(world, table->signature[i].type, entity, 0, order);
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t adjacency = rl_first_adjacency(graph, relics_slot_of(entity)); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        for (uint32_t at = graph->adjacencies.items[adjacency].first[RELICS_OUT]; ok && at;) {
            const rl_edge *edge = &graph->edges.items[at];
            ok = rl_queue_addition(world, edge->type, entity,
                                   rl_entity_at(&world->store, edge->ends[RELICS_IN]), order);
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
            ok = queue_entity_events(world, table, table->entities[row], 0);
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

static bool may_match(const relics_observer *observer, const rl_table *table) {
    return rl_table_matches(observer->desc.query->plan, table) != RL_NO;
}

bool rl_merge_reserve_events(const rl_load *load) {
    relics_world *world = load->world;
    const rl_observers *all = &world->observers;
    const rl_graph *graph = &load->store.graph;
    uint32_t slots = rl_slots_after(&world->store, load->store.used);
    uint64_t events = 0;
    bool ok = true;
    for (uint32_t i = 0; all->count && i < load->merge.tables.count; i++) {
        const rl_table *table = load->merge.tables.items[i].to;
        uint64_t each = rl_entity_observed(all, table->prefab, RELICS_ON_SPAWN);
        for (uint32_t j = 0; j < table->signature_length; j++) {
            each += !table->signature[j].target &&
                    rl_observed(all, table->signature[j].type, RELICS_ON_ADD);
        }
        RL_EACH_OBSERVER(link, &all->of_queries) {
            if (may_match(link->observer, table)) {
                ok = ok && RL_EXTEND(&world->heap, link->observer->members, slots);
                each++;
            }
        }
        events += each * load->merge.tables.items[i].count;
    }
    for (uint32_t i = 1; all->count && i < graph->edges.count; i++) {
        events += rl_observed(all, graph->edges.items[i].type, RELICS_ON_ADD);
    }
    return ok && events < UINT32_MAX &&
           RL_RESERVE(&world->heap, world->observers.queue.events, (size_t)events);
}

/* Tells the observer of a query which of a table's new rows match. The first row's events have
 * this `order`. No other entity's match can have changed, since no edge joins it to a new one. */
static void queue_matches(relics_observer *observer, const rl_merged_table *rows, uint64_t order) {
    for (uint32_t i = 0; i < rows->count; i++) {
        relics_entity entity = rows->to->entities[rows->first + i];
        bool matches = rl_entity_matches(observer->world, observer->desc.query->plan, entity);
        observer->members.items[relics_slot_of(entity)] = matches;
        if (matches && (observer->desc.kinds & RELICS_ON_ADD)) {
            rl_queue_event(observer->world, (rl_queued_event){.kind = RELICS_ON_ADD,
                                                              .order = order + i,
                                                              .entity = entity,
                                                              .observer = observer});
        }
    }
}

void rl_merge_announce(const rl_load *load) {
    relics_world *world = load->world;
    for (uint32_t i = 0; world->observers.count && i < load->merge.tables.count; i++) {
        const rl_merged_table *rows = &load->merge.tables.items[i];
        for (uint32_t j = 0; j < rows->count; j++) {
            queue_entity_events(world, rows->to, rows->to->entities[rows->first + j],
                                world->clock + j);
        }
        RL_EACH_OBSERVER(link, &world->observers.of_queries) {
            if (may_match(link->observer, rows->to)) {
                queue_matches(link->observer, rows, world->clock);
            }
        }
        world->clock += rows->count;
    }
}
