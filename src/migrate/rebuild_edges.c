/* The edges of a migrated relationship: checking them against its new rules, and converting their
 * payloads. The edges themselves stay where they are, and so keep their order. */
#include "src/migrate/rebuild.h"
#include "src/world/change.h"

#include <inttypes.h>

#define EACH_EDGE(at, graph, relation)                                                             \
    for (uint32_t at = (relation).first; at; (at) = (graph)->edges.items[at].older)

static uint32_t degree(const rl_graph *graph, const rl_edge *edge, relics_direction end,
                       relics_direction side) {
    return graph->adjacencies.items[edge->adjacencies[end]].visible[side];
}

static relics_status check_exclusive(const rl_store *store, const relics_type *type,
                                     rl_relation relation) {
    const rl_edge *first = NULL; /* That of the lowest slot is reported. */
    EACH_EDGE(at, &store->graph, relation) {
        const rl_edge *edge = &store->graph.edges.items[at];
        if (degree(&store->graph, edge, RELICS_OUT, RELICS_OUT) > 1 &&
            (!first || edge->ends[RELICS_OUT] < first->ends[RELICS_OUT])) {
            first = edge;
        }
    }
    return !first ? RELICS_OK
                  : relics_fail(type->registry, RELICS_ERR_CONFLICT,
                                "%s cannot become exclusive: entity %" PRIu64 " has %" PRIu32
                                " targets",
                                type->name->text, rl_entity_at(store, first->ends[RELICS_OUT]),
                                degree(&store->graph, first, RELICS_OUT, RELICS_OUT));
}

/* Kahn's topological sort, of edges: an edge is queued once every edge to its source has been. The
 * edges on a cycle never are. */
static relics_status check_acyclic(const rl_store *store, const relics_type *type,
                                   rl_relation relation) {
    const rl_graph *graph = &store->graph;
    rl_heap *heap = &store->world->heap;
    rl_map arrived = {0}; /* Maps a slot to how many of the edges to it have been queued. */
    rl_u32s queue = {0};
    bool ok = RL_RESERVE(heap, queue, relation.count);
    EACH_EDGE(at, graph, relation) {
        if (ok && !degree(graph, &graph->edges.items[at], RELICS_OUT, RELICS_IN)) {
            RL_APPEND(queue, at);
        }
    }
    for (uint32_t i = 0; ok && i < queue.count; i++) {
        const rl_edge *edge = &graph->edges.items[queue.items[i]];
        uint32_t target = edge->ends[RELICS_IN];
        uint64_t count = rl_map_get(&arrived, target) + 1;
        if (count < degree(graph, edge, RELICS_IN, RELICS_IN)) {
            ok = rl_map_put(heap, &arrived, target, count);
            continue;
        }
        for (uint32_t at = rl_edge_first(graph, target, type, RELICS_OUT); at;
             at = graph->edges.items[at].next[RELICS_OUT]) {
            RL_APPEND(queue, at);
        }
    }
    bool loops = queue.count < relation.count;
    RL_VEC_FREE(heap, queue);
    rl_map_free(heap, &arrived);
    if (ok && loops) {
        return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                           "%s cannot become acyclic: its edges form a loop", type->name->text);
    }
    return ok ? RELICS_OK : rl_no_memory(type->registry);
}

static relics_status check_new_rules(const rl_rebuild *rebuild) {
    const relics_type *type = rebuild->migration->type;
    const rl_store *store = &rebuild->world->store;
    unsigned gained = rebuild->migration->pending->schema.flags & ~type->schema.flags;
    RL_TRY(gained & RELICS_EXCLUSIVE ? check_exclusive(store, type, rebuild->edges) : RELICS_OK);
    return gained & RELICS_ACYCLIC ? check_acyclic(store, type, rebuild->edges) : RELICS_OK;
}

/* Converts an edge's payload. With `originals_only`, it drops the edge instead if that was linked
 * after the migration. */
static relics_status convert_edge(rl_rebuild *rebuild, uint32_t at, bool originals_only) {
    relics_world *world = rebuild->world;
    const rl_edge *edge = &world->store.graph.edges.items[at];
    uint64_t key = rl_original_key(rl_entity_at(&world->store, edge->ends[RELICS_OUT]),
                                   rl_entity_at(&world->store, edge->ends[RELICS_IN]));
    if (originals_only && !(rebuild->originals && rl_map_get(rebuild->originals, key))) {
        return rl_map_put(&world->heap, &rebuild->dropped, at, true)
                   ? RELICS_OK
                   : rl_no_memory(world->registry);
    }
    rl_component_ref ref = {.type = edge->type};
    if (edge->type->schema.column_count) {
        rl_edge_ref(&world->store, edge, &ref);
    }
    rl_box *payload;
    RL_TRY(rl_rebuild_value(rebuild, &ref, key, NULL, &payload));
    bool has_fields = payload->type->schema.column_count != 0;
    if (has_fields && rl_map_put(&world->heap, &rebuild->payloads, at, (uintptr_t)payload)) {
        return RELICS_OK;
    }
    rl_box_release(world, payload);
    return has_fields ? rl_no_memory(world->registry) : RELICS_OK;
}

relics_status rl_rebuild_edges(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type;
    if (type->role != RELICS_RELATIONSHIP) {
        return RELICS_OK;
    }
    const rl_relation *relation = rl_relation_of(world, type);
    if (!relation) {
        return rl_no_memory(world->registry);
    }
    rebuild->edges = *relation;
    /* Reverting cannot be refused, so if the edges break the old rules, those linked since the
     * migration are dropped. */
    relics_status status = check_new_rules(rebuild);
    bool originals_only = status == RELICS_ERR_CONFLICT && rebuild->reverting;
    RL_TRY(originals_only ? RELICS_OK : status);
    EACH_EDGE(at, &world->store.graph, rebuild->edges) {
        RL_TRY(convert_edge(rebuild, at, originals_only));
    }
    return RELICS_OK;
}

rl_box *rl_rebuild_take_payload(rl_rebuild *rebuild, uint32_t edge) {
    rl_box *payload = rl_map_get_pointer(&rebuild->payloads, edge);
    rl_map_set(&rebuild->payloads, edge, 0);
    return payload;
}

void rl_rebuild_apply_edges(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    rl_graph *graph = &world->store.graph;
    const relics_type *type = rebuild->migration->type, *old = rebuild->migration->pending;
    for (uint32_t at = rebuild->edges.first, older; at; at = older) {
        rl_edge *edge = &graph->edges.items[at];
        older = edge->older;
        if (edge->payload) {
            edge->payload->type = old;
            rl_box_release(world, edge->payload);
        }
        edge->payload = rl_rebuild_take_payload(rebuild, at);
        if (edge->payload) {
            edge->payload->type = type;
        }
        rl_track_entity(world, edge->ends[RELICS_OUT]);
        if (rl_map_get(&rebuild->dropped, at)) {
            rl_edge_free(world, graph, at);
        }
    }
}
