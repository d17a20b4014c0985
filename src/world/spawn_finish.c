/* The last step of a call that has staged spawns: running the validators of their edges, and
 * reserving their rows. A validator sees the new entity with its components and, as in a `set`,
 * without the edge in question. A refusal despawns all the new entities before any observer or
 * query has seen them. */
#include "src/world/spawn_list.h"

/* The ends of an edge. */
typedef struct new_edge {
    const relics_type *type;
    relics_entity source, target;
} new_edge;

/* Finds the edge of a staged change; false unless it has one, with a validator. */
static bool find_edge(const relics_world *world, uint32_t index, new_edge *out) {
    const rl_store *store = &world->store;
    const rl_change *change = &world->stage.changes.items[index];
    if (!change->type->schema.validate) {
        return false;
    }
    const uint32_t *ends = store->graph.edges.items[change->edge].ends;
    *out = (new_edge){change->type, rl_entity_at(store, ends[RELICS_OUT]),
                      rl_entity_at(store, ends[RELICS_IN])};
    return true;
}

/* Hides a new edge until it has been validated, or shows it again. If either end is pending delete,
 * the edge is hidden already and stays so. */
static void set_hidden(relics_world *world, const new_edge *edge, bool hidden) {
    rl_graph *graph = &world->store.graph;
    uint32_t at =
        rl_edge_find(graph, relics_slot_of(edge->source), edge->type, relics_slot_of(edge->target));
    if (at && relics_alive(world, edge->source) && relics_alive(world, edge->target)) {
        rl_edge *entry = &graph->edges.items[at];
        uint32_t others = entry->flags & ~(uint32_t)RL_EDGE_PENDING_DELETE;
        rl_edge_set_flags(graph, entry, others | (hidden ? RL_EDGE_PENDING_DELETE : 0));
    }
}

static relics_status validate(relics_world *world, const new_edge *edge) {
    rl_component_ref ref;
    if (!relics_alive(world, edge->source) ||
        !rl_locate(world, edge->source, edge->type, edge->target, RL_SEE_PENDING_DELETE, &ref)) {
        return RELICS_OK;
    }
    rl_box *payload = rl_box_copy(world, &ref);
    relics_status status = payload ? rl_validate_edge(world, edge->source, edge->target, payload)
                                   : rl_no_memory(world->registry);
    rl_box_release(world, payload);
    set_hidden(world, edge, false);
    return status;
}

static relics_status run_validators(relics_world *world, rl_spawn_mark *mark) {
    const rl_stage *stage = &world->stage;
    uint32_t entities = stage->entities.count, changes = stage->changes.count;
    relics_status status = RELICS_OK;
    new_edge edge = {0};
    rl_lock(world);
    for (uint32_t i = mark->changes; i < changes; i++) {
        if (find_edge(world, i, &edge)) {
            set_hidden(world, &edge, true);
        }
    }
    for (uint32_t i = mark->changes; status == RELICS_OK && i < changes; i++) {
        status = find_edge(world, i, &edge) ? validate(world, &edge) : RELICS_OK;
    }
    for (uint32_t i = entities; status != RELICS_OK && i-- > mark->entities;) {
        relics_entity entity = rl_entity_at(&world->store, stage->entities.items[i].slot);
        if (!mark->culprit && (entity == edge.source || entity == edge.target)) {
            mark->culprit = i - mark->entities + 1;
        }
        rl_despawn_many(world, &entity, 1);
    }
    rl_unlock(world);
    return status;
}

relics_status rl_spawns_finish(relics_world *world, rl_spawn_mark *mark) {
    bool has_several = world->stage.entities.count - mark->entities > 1;
    RL_TRY(run_validators(world, mark));
    return mark->was_flushed && has_several ? rl_stage_reserve_rows(world) : RELICS_OK;
}
