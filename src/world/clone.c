/* Cloning. A clone is spawned from a temporary prefab, which has the original's values and prefab
 * id. */
#include "src/world/change.h"

/* Appends a component or edge of the original to `copies`. A value that the original shares is
 * shared by the clone too; any other is copied. */
static bool copy_value(relics_world *world, const rl_component_ref *ref, rl_prefab_values *copies) {
    if (!RL_RESERVE(&world->heap, *copies, 1)) {
        return false;
    }
    bool shares = rl_type_is(ref->type, RELICS_SHARED) && ref->box->refs > 1;
    rl_box *box = shares ? rl_box_retain(ref->box) : rl_box_copy(world, ref);
    if (box) {
        RL_APPEND(*copies, (rl_prefab_value){.box = box, .target = ref->target});
    }
    return box != NULL;
}

/* Appends an entity's component of one type, or all its visible edges of that type, to `copies`. */
static bool copy_values_of(relics_world *world, relics_entity entity, const relics_type *type,
                           rl_prefab_values *copies) {
    const rl_store *store = &world->store;
    rl_component_ref ref;
    if (type->role == RELICS_COMPONENT) {
        return !rl_locate(world, entity, type, 0, RL_SEE_CURRENT, &ref) ||
               copy_value(world, &ref, copies);
    }
    bool ok = true;
    for (uint32_t at = rl_edge_first(&store->graph, relics_slot_of(entity), type, RELICS_OUT);
         ok && at; at = store->graph.edges.items[at].next[RELICS_OUT]) {
        const rl_edge *edge = &store->graph.edges.items[at];
        ok = !rl_edge_visible(edge) || !rl_edge_ref(store, edge, &ref) ||
             copy_value(world, &ref, copies);
    }
    return ok;
}

relics_status relics_clone(relics_world *world, relics_entity entity, relics_entity *out) {
    RL_TRY(rl_world_ready(world));
    if (!relics_alive(world, entity)) {
        return rl_dead(world, entity);
    }
    rl_prefab prefab = {.id = rl_prefab_of(world, rl_record_find(&world->store, entity))};
    RL_VEC(const relics_type *) types = {0};
    size_t count = relics_types_of(world, entity, NULL, 0);
    bool ok = RL_EXTEND(&world->heap, types, count);
    relics_types_of(world, entity, types.items, types.count);
    for (uint32_t i = 0; ok && i < types.count; i++) {
        ok = copy_values_of(world, entity, types.items[i], &prefab.values);
    }
    RL_VEC_FREE(&world->heap, types);
    relics_status status = ok ? rl_spawn_copy(world, &prefab, out) : rl_no_memory(world->registry);
    rl_prefab_values_free(world, &prefab.values);
    return rl_flush_after(world, status);
}
