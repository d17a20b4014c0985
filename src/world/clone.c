/* Cloning. A clone is spawned from copies of the original's values. The clones of a subtree spawn
 * as a group (group.h), with refs in the place of whatever pointed at an original. */
#include "src/world/group.h"

/* The cloning of a subtree. Its arrays are by member. */
typedef struct cloning {
    rl_group group;
    rl_entities originals;
    rl_u32s ends;            /* Where each original's values end. */
    rl_prefab_values values; /* The values of each original in turn. */
    rl_map members;          /* Maps an original to one plus its index. */
} cloning;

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

static bool copy_entity(relics_world *world, relics_entity entity, rl_prefab_values *copies) {
    RL_VEC(const relics_type *) types = {0};
    size_t count = relics_types_of(world, entity, NULL, 0);
    bool ok = RL_EXTEND(&world->heap, types, count);
    relics_types_of(world, entity, types.items, types.count);
    for (uint32_t i = 0; ok && i < types.count; i++) {
        ok = copy_values_of(world, entity, types.items[i], copies);
    }
    RL_VEC_FREE(&world->heap, types);
    return ok;
}

/* Points one of a member's values at the copies of the originals that it names. */
static bool redirect(relics_world *world, cloning *job, uint32_t member, rl_prefab_value *value) {
    const relics_type *type = value->box->type;
    uint32_t found = (uint32_t)rl_map_get(&job->members, value->target);
    value->target = found ? relics_member_ref(found - 1) : value->target;
    for (uint32_t i = 0; type->schema.has_entities && i < type->schema.field_count; i++) {
        const rl_field *field = &type->schema.fields[i];
        found = (uint32_t)rl_map_get(&job->members, rl_entity_field(field, value->box->data));
        if (!found) {
            continue;
        }
        /* The copy of a shared value differs now, and so needs a box of its own. */
        rl_box *own = value->box->refs > 1 ? rl_box_create(world, type, value->box->data)
                                           : rl_box_retain(value->box);
        if (!own) {
            return false;
        }
        rl_box_release(world, value->box);
        value->box = own;
        relics_entity ref = relics_member_ref(found - 1);
        memcpy(own->data + field->info.offset, &ref, sizeof ref);
        if (!RL_PUSH(&world->heap, job->group.links,
                     (rl_link){type, value->target, field->column, member, found - 1})) {
            return false;
        }
    }
    return true;
}

static bool copy_originals(relics_world *world, cloning *job, relics_entity root) {
    rl_heap *heap = &world->heap;
    for (relics_entity at = root; at; at = rl_subtree_next(world, root, at)) {
        if (!RL_PUSH(heap, job->originals, at) || !copy_entity(world, at, &job->values) ||
            !RL_PUSH(heap, job->ends, job->values.count) ||
            !rl_map_put(heap, &job->members, at, job->originals.count)) {
            return false;
        }
    }
    return true;
}

static bool build_group(relics_world *world, cloning *job) {
    bool ok = RL_EXTEND(&world->heap, job->group.members, job->originals.count);
    for (uint32_t i = 0, first = 0; ok && i < job->originals.count; first = job->ends.items[i++]) {
        uint32_t count = job->ends.items[i] - first;
        rl_prefab_value *values = count ? &job->values.items[first] : NULL;
        for (uint32_t j = 0; ok && j < count; j++) {
            ok = redirect(world, job, i, &values[j]);
        }
        uint32_t prefab =
            rl_prefab_of(world, rl_record_find(&world->store, job->originals.items[i]));
        rl_spawn_list list;
        ok = ok && rl_spawn_list_merge(world, values, count, NULL, 0, &list) &&
             rl_group_set(world, &job->group, i, prefab, list);
    }
    return ok;
}

static relics_status check_original(relics_world *world, relics_entity entity) {
    RL_TRY(rl_world_ready(world));
    return relics_alive(world, entity) ? RELICS_OK : rl_dead(world, entity);
}

relics_status rl_clone_tree(relics_world *world, relics_entity entity, rl_map *copies,
                            relics_entity *out) {
    RL_TRY(check_original(world, entity));
    cloning job = {0};
    rl_spawn_mark mark = rl_spawns_begin(world);
    relics_status status = copy_originals(world, &job, entity) && build_group(world, &job)
                               ? rl_group_spawn(world, &job.group, 1, out)
                               : rl_no_memory(world->registry);
    for (uint32_t i = 0; status == RELICS_OK && i < job.originals.count; i++) {
        rl_map_set(&job.members, job.originals.items[i], job.group.ids.items[i]);
    }
    *copies = job.members;
    rl_group_free(world, &job.group);
    RL_VEC_FREE(&world->heap, job.originals);
    RL_VEC_FREE(&world->heap, job.ends);
    rl_prefab_values_free(world, &job.values);
    return status == RELICS_OK ? rl_spawns_finish(world, &mark) : status;
}

relics_status relics_clone_tree(relics_world *world, relics_entity entity, relics_entity *out) {
    rl_map copies = {0};
    relics_status status = rl_clone_tree(world, entity, &copies, out);
    rl_map_free(&world->heap, &copies);
    return rl_flush_after(world, status);
}

relics_status relics_clone(relics_world *world, relics_entity entity, relics_entity *out) {
    RL_TRY(check_original(world, entity));
    uint32_t prefab = rl_prefab_of(world, rl_record_find(&world->store, entity));
    rl_prefab_values values = {0};
    relics_status status = copy_entity(world, entity, &values)
                               ? rl_spawn_copy(world, prefab, &values, out)
                               : rl_no_memory(world->registry);
    rl_prefab_values_free(world, &values);
    return rl_flush_after(world, status);
}
