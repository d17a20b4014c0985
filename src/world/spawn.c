/* Spawning and cloning. */
#include "src/world/change.h"

typedef struct batch {
    const rl_prefab *prefab;
    size_t entities;
    const relics_value *values;
    size_t count;
    relics_entity *out;
    bool with_needs;
} batch;

typedef RL_VEC(relics_value) value_list;

/* Also lists the edges that have a validator, since the recipe does not outlast a callback. */
static relics_status check_spawn_list(relics_world *world, const batch *call, value_list *judged) {
    for (uint32_t at = 0; at < world->spawn_list.count; at++) {
        const rl_spawn_entry *entry = &world->spawn_list.items[at];
        const rl_schema *schema = &entry->type->schema;
        for (uint32_t i = 0; schema->has_required && i < schema->field_count; i++) {
            if (schema->fields[i].info.required &&
                !rl_spawn_list_gives(entry, call->values, call->count, i)) {
                return rl_not_given(entry->type, i);
            }
        }
        if (entry->target && !relics_alive(world, entry->target)) {
            return rl_dead(world, entry->target);
        }
        relics_value edge = {.type = entry->type, .target = entry->target};
        if (schema->validate && !RL_PUSH(&world->heap, *judged, edge)) {
            return rl_no_memory(world->registry);
        }
    }
    return RELICS_OK;
}

static bool reserve(relics_world *world, const batch *call) {
    uint32_t width = world->spawn_list.count;
    size_t edges = 0;
    for (uint32_t i = 0; i < width; i++) {
        edges += world->spawn_list.items[i].target != 0;
    }
    if ((uint64_t)call->entities * width > UINT32_MAX ||
        !RL_RESERVE(&world->heap, world->set_steps, call->entities * width) ||
        !rl_stage_reserve(world, call->entities, call->entities * width) ||
        !rl_graph_reserve(&world->heap, &world->store.graph, call->entities * edges,
                          rl_slots_after(&world->store, call->entities))) {
        return false;
    }
    for (size_t e = 0; e < call->entities; e++) {
        for (uint32_t i = 0; i < width; i++) {
            const rl_spawn_entry *entry = &world->spawn_list.items[i];
            bool boxed = rl_needs_box(entry->type);
            rl_box *box = boxed ? rl_spawn_list_box(world, entry, call->values, call->count) : NULL;
            if (boxed && !box) {
                return false;
            }
            RL_APPEND(world->set_steps, (rl_set_step){.box = box});
        }
    }
    return true;
}

static void stage(relics_world *world, const batch *call) {
    uint32_t step = 0;
    for (size_t e = 0; e < call->entities; e++) {
        relics_entity entity = rl_slot_take(&world->store);
        uint32_t slot = relics_slot_of(entity);
        rl_stage_entity(world, slot)->prefab = call->prefab ? call->prefab->id : 0;
        for (uint32_t i = 0; i < world->spawn_list.count; i++) {
            const rl_spawn_entry *entry = &world->spawn_list.items[i];
            rl_box *box = world->set_steps.items[step++].box;
            if (entry->target) {
                rl_stage_add_edge(world, slot, entry->type, relics_slot_of(entry->target), box);
            } else {
                rl_stage_add(world, slot, entry->type, box);
            }
        }
        if (call->out) {
            call->out[e] = entity;
        }
    }
    world->set_steps.count = 0;
}

/* Hides a new edge until it has been judged, or shows it again if both ends still live. */
static void veil(relics_world *world, relics_entity entity, const relics_value *edge, bool hidden) {
    rl_graph *graph = &world->store.graph;
    uint32_t at =
        rl_edge_find(graph, relics_slot_of(entity), edge->type, relics_slot_of(edge->target));
    if (at && relics_alive(world, entity) && relics_alive(world, edge->target)) {
        rl_edge *entry = &graph->edges.items[at];
        uint32_t others = entry->flags & ~(uint32_t)RL_EDGE_PENDING_DELETE;
        rl_edge_set_flags(graph, entry, others | (hidden ? RL_EDGE_PENDING_DELETE : 0));
    }
}

static relics_status judge(relics_world *world, relics_entity entity, const relics_value *edge) {
    rl_component_ref ref;
    if (!relics_alive(world, entity) ||
        !rl_locate(world, entity, edge->type, edge->target, RL_SEE_PENDING_DELETE, &ref)) {
        return RELICS_OK;
    }
    rl_box *payload = rl_box_copy(world, &ref);
    relics_status status = payload ? rl_validate_edge(world, entity, edge->target, payload)
                                   : rl_no_memory(world->registry);
    rl_box_release(world, payload);
    veil(world, entity, edge, false);
    return status;
}

static relics_entity staged_entity(const relics_world *world, size_t record) {
    return rl_entity_at(&world->store, world->stage.entities.items[record].slot);
}

/* A validator sees the new entity with its components, and, as it does at a `set`, without the
 * edge in question. A refusal dooms the new entities before anyone else has seen them. */
static relics_status validate(relics_world *world, uint32_t first, size_t entities,
                              const value_list *judged) {
    relics_status status = RELICS_OK;
    size_t edges = entities * judged->count;
    rl_lock(world);
    for (size_t i = 0; i < edges; i++) {
        veil(world, staged_entity(world, first + i / judged->count),
             &judged->items[i % judged->count], true);
    }
    for (size_t i = 0; status == RELICS_OK && i < edges; i++) {
        status = judge(world, staged_entity(world, first + i / judged->count),
                       &judged->items[i % judged->count]);
    }
    for (size_t e = entities; status != RELICS_OK && e--;) {
        relics_entity entity = staged_entity(world, first + e);
        rl_despawn_many(world, &entity, 1);
    }
    rl_unlock(world);
    return status;
}

static relics_status spawn_staged(relics_world *world, const batch *call,
                                  const value_list *judged) {
    bool alone = rl_is_flushed(world);
    uint32_t first = world->stage.entities.count;
    /* Undoing a spawn dooms it, which must not fail in its turn. */
    bool undoable = alone || judged->count;
    if ((undoable && !RL_RESERVE(&world->heap, world->stage.pending_deletes, call->entities)) ||
        !reserve(world, call)) {
        rl_set_steps_clear(world);
        if (alone) {
            rl_stage_trim(world);
        }
        return rl_no_memory(world->registry);
    }
    stage(world, call);
    if (judged->count) {
        RL_TRY(validate(world, first, call->entities, judged));
    }
    return alone && call->entities > 1 ? rl_stage_reserve_rows(world) : RELICS_OK;
}

/* It leaves the commit to the caller. */
static relics_status spawn(relics_world *world, const batch *call) {
    value_list judged = {0};
    RL_TRY(rl_spawn_list_build(world, call->prefab, call->values, call->count, call->with_needs));
    relics_status status = check_spawn_list(world, call, &judged);
    if (status == RELICS_OK) {
        status = rl_slots_reserve(&world->store, call->entities);
    }
    if (status == RELICS_OK && call->entities &&
        !rl_direct_spawn(world, call->prefab ? call->prefab->id : 0, call->entities, call->values,
                         call->count, call->out)) {
        status = spawn_staged(world, call, &judged);
    }
    if (judged.items) {
        RL_VEC_FREE(&world->heap, judged);
    }
    return status;
}

relics_status relics_spawn_many(relics_world *world, size_t entities, const char *prefab,
                                const relics_value *values, size_t count, relics_entity *out) {
    batch call = {NULL, entities, values, count, NULL, true};
    call.out = out;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_values(world, values, count));
    if (prefab) {
        RL_TRY(rl_prefab_named(world, prefab, &call.prefab));
    }
    return rl_flush_after(world, spawn(world, &call));
}

relics_status relics_spawn(relics_world *world, const char *prefab, const relics_value *values,
                           size_t count, relics_entity *out) {
    return relics_spawn_many(world, 1, prefab, values, count, out);
}

typedef struct model {
    relics_world *world;
    relics_entity entity;
    rl_prefab prefab;
} model;

static bool copy_place(model *copy, const rl_component_ref *ref) {
    if (!RL_RESERVE(&copy->world->heap, copy->prefab.values, 1)) {
        return false;
    }
    /* A value that the original shares is shared by the clone; one of its own is copied. */
    bool shares = rl_type_is(ref->type, RELICS_SHARED) && ref->box->refs > 1;
    rl_box *box = shares ? ref->box : rl_box_copy(copy->world, ref);
    if (box) {
        box->refs += shares;
        RL_APPEND(copy->prefab.values, (rl_prefab_value){.box = box, .target = ref->target});
    }
    return box != NULL;
}

static bool copy_type(model *copy, const relics_type *type) {
    const rl_store *store = &copy->world->store;
    rl_component_ref ref;
    if (type->role == RELICS_COMPONENT) {
        return !rl_locate(copy->world, copy->entity, type, 0, RL_SEE_CURRENT, &ref) ||
               copy_place(copy, &ref);
    }
    bool room = true;
    for (uint32_t at = rl_edge_first(&store->graph, relics_slot_of(copy->entity), type, RELICS_OUT);
         room && at; at = store->graph.edges.items[at].next[RELICS_OUT]) {
        const rl_edge *edge = &store->graph.edges.items[at];
        room = !rl_edge_visible(edge) || !rl_edge_ref(store, edge, &ref) || copy_place(copy, &ref);
    }
    return room;
}

/* A clone is spawned from a prefab made for the occasion. */
relics_status relics_clone(relics_world *world, relics_entity entity, relics_entity *out) {
    RL_TRY(rl_world_ready(world));
    if (!relics_alive(world, entity)) {
        return rl_dead(world, entity);
    }
    model copy = {
        world, entity, {.id = rl_prefab_of(world, rl_record_find(&world->store, entity))}};
    RL_VEC(const relics_type *) types = {0};
    size_t count = relics_types_of(world, entity, NULL, 0);
    bool room = RL_EXTEND(&world->heap, types, count);
    relics_types_of(world, entity, types.items, types.count);
    for (uint32_t i = 0; room && i < types.count; i++) {
        room = copy_type(&copy, types.items[i]);
    }
    RL_VEC_FREE(&world->heap, types);
    batch call = {.prefab = &copy.prefab, .entities = 1};
    call.out = out;
    relics_status status = room ? spawn(world, &call) : rl_no_memory(world->registry);
    rl_prefab_values_free(world, &copy.prefab.values);
    return rl_flush_after(world, status);
}
