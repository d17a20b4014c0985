/* Setting components and edges on entities that exist. A call checks and allocates for all of its
 * steps, then stages the structure, and only then writes the fields. */
#include "src/world/change.h"

#include <inttypes.h>

relics_status rl_check_type(const relics_world *world, const relics_type *type) {
    if (!type || type->registry != world->registry) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a type is missing, or is of another registry");
    }
    if (type->role == RELICS_EVENT) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "%s is an event, which entities cannot have", type->name->text);
    }
    return RELICS_OK;
}

relics_status rl_check_values(const relics_world *world, const relics_value *values, size_t count) {
    if (count > RELICS_MAX_VALUES) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "a call takes at most %d values",
                           RELICS_MAX_VALUES);
    }
    for (size_t i = 0; i < count; i++) {
        const relics_value *value = &values[i];
        RL_TRY(rl_check_type(world, value->type));
        if ((value->type->role == RELICS_RELATIONSHIP) != (value->target != 0)) {
            return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                               value->target ? "%s is a component, and takes no target"
                                             : "%s is a relationship, and needs a target",
                               value->type->name->text);
        }
        if (value->target && !relics_alive(world, value->target)) {
            return rl_dead(world, value->target);
        }
    }
    return RELICS_OK;
}

relics_status rl_not_given(const relics_type *type, uint32_t field) {
    return relics_fail(type->registry, RELICS_ERR_BAD_VALUE, "%s.%s is required, and was not given",
                       type->name->text, type->schema.fields[field].info.name);
}

relics_status rl_check_required(const relics_type *type, const relics_value *value) {
    for (uint32_t i = 0; type->schema.has_required && i < type->schema.field_count; i++) {
        if (type->schema.fields[i].info.required && !(value && rl_value_gives(value, i))) {
            return rl_not_given(type, i);
        }
    }
    return RELICS_OK;
}

relics_status rl_validate_edge(relics_world *world, relics_entity source, relics_entity target,
                               const rl_box *payload) {
    const relics_type *type = payload->type;
    relics_value edge = {.type = type, .data = payload->data, .target = target};
    relics_fail(world->registry, RELICS_OK,
                "the %s edge from entity %" PRIu64 " to entity %" PRIu64 " was refused",
                type->name->text, source, target);
    return type->schema.validate(type->schema.validate_context, world, source, &edge);
}

static relics_status validate_one(relics_world *world, relics_entity entity,
                                  const relics_value *value, bool patch) {
    rl_component_ref ref;
    bool merges =
        patch && rl_locate(world, entity, value->type, value->target, RL_SEE_PENDING_DELETE, &ref);
    rl_box *payload = merges ? rl_box_copy(world, &ref) : rl_box_create(world, value->type, NULL);
    if (!payload) {
        return rl_no_memory(world->registry);
    }
    ref = rl_ref_to_box(payload);
    rl_ref_overlay(world, &ref, value);
    relics_status status = rl_validate_edge(world, entity, value->target, payload);
    rl_box_release(world, payload);
    return status;
}

typedef struct request {
    const relics_entity *entities;
    size_t entity_count;
    const relics_value *values;
    size_t count;
    bool patch;
} request;

static relics_status check(const relics_world *world, const request *call) {
    for (size_t i = 0; i < call->entity_count; i++) {
        if (!rl_record_find(&world->store, call->entities[i])) {
            return rl_dead(world, call->entities[i]);
        }
    }
    return rl_check_values(world, call->values, call->count);
}

/* Validators can do anything to the world, so all is checked again after them. */
static relics_status validate(relics_world *world, const request *call) {
    relics_status status = RELICS_OK;
    rl_lock(world);
    for (size_t e = 0; status == RELICS_OK && e < call->entity_count; e++) {
        for (size_t i = 0; status == RELICS_OK && i < call->count; i++) {
            if (call->values[i].type->schema.validate && relics_alive(world, call->entities[e])) {
                status = validate_one(world, call->entities[e], &call->values[i], call->patch);
            }
        }
    }
    RL_TRY(rl_unlock_and_flush(world, status));
    return check(world, call);
}

void rl_set_steps_clear(relics_world *world) {
    while (world->set_steps.count) {
        rl_box_release(world, world->set_steps.items[--world->set_steps.count].box);
    }
}

static relics_status plan_step(relics_world *world, relics_entity entity, const relics_type *type,
                               const relics_value *value, bool patch) {
    relics_entity target = value ? value->target : 0;
    rl_component_ref ref;
    rl_set_step step = {entity, type, value, NULL,
                        !rl_locate(world, entity, type, target, RL_SEE_PENDING_DELETE, &ref)};
    if (step.adds && target && !relics_alive(world, entity)) {
        return RELICS_OK; /* a new edge from the doomed would have no lasting effect */
    }
    if (step.adds || !patch) {
        RL_TRY(rl_check_required(type, value));
    }
    if (step.adds && rl_type_is(type, RELICS_ACYCLIC)) {
        RL_TRY(rl_check_acyclic(world, entity, type, target));
    }
    if (!RL_RESERVE(&world->heap, world->set_steps, 1)) {
        return rl_no_memory(world->registry);
    }
    /* An edge that is there now may be replaced, and set again, within this call. */
    if (rl_needs_box(type) && (step.adds || target || rl_type_is(type, RELICS_SHARED))) {
        step.box = rl_box_create(world, type, NULL);
        if (!step.box) {
            return rl_no_memory(world->registry);
        }
    }
    RL_APPEND(world->set_steps, step);
    return RELICS_OK;
}

static bool is_planned(const relics_world *world, uint32_t first, const relics_type *type) {
    while (first < world->set_steps.count && world->set_steps.items[first].type != type) {
        first++;
    }
    return first < world->set_steps.count;
}

static relics_status plan_entity(relics_world *world, relics_entity entity, const request *call) {
    uint32_t first = world->set_steps.count;
    for (size_t i = 0; i < call->count; i++) {
        RL_TRY(plan_step(world, entity, call->values[i].type, &call->values[i], call->patch));
    }
    for (uint32_t at = first; at < world->set_steps.count; at++) {
        const rl_schema *schema = &world->set_steps.items[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count && world->set_steps.items[at].adds; i++) {
            rl_component_ref ref;
            if (!rl_locate(world, entity, schema->needs[i], 0, RL_SEE_PENDING_DELETE, &ref) &&
                !is_planned(world, first, schema->needs[i])) {
                RL_TRY(plan_step(world, entity, schema->needs[i], NULL, false));
            }
        }
    }
    return RELICS_OK;
}

/* Plans every step and makes room for it. `overwrites` is whether any component is there now. */
static relics_status plan(relics_world *world, const request *call, bool *overwrites) {
    for (size_t i = 0; i < call->entity_count; i++) {
        RL_TRY(plan_entity(world, call->entities[i], call));
    }
    size_t additions = 0;
    size_t edges = 0;
    size_t watched = 0;
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        const rl_set_step *step = &world->set_steps.items[i];
        additions += step->adds;
        edges += step->type->role == RELICS_RELATIONSHIP;
        watched += rl_observed(&world->observers, step->type, RELICS_ON_CHANGE);
        *overwrites |= !step->adds;
    }
    /* Room for that many of each type is room for any mix of them. */
    for (uint32_t i = 0; watched && i < world->set_steps.count; i++) {
        RL_TRY(rl_write_reserve(world, world->set_steps.items[i].type, watched));
    }
    size_t changes = additions + 2 * edges;
    bool room =
        rl_stage_reserve(world, changes ? call->entity_count : 0, changes) &&
        rl_graph_reserve(&world->heap, &world->store.graph, edges, world->store.records.count);
    return room ? RELICS_OK : rl_no_memory(world->registry);
}

static rl_box *take_box(rl_set_step *step) {
    rl_box *box = step->box;
    step->box = NULL;
    return box;
}

static void stage_edge(relics_world *world, rl_set_step *step) {
    const rl_graph *graph = &world->store.graph;
    uint32_t source = relics_slot_of(step->entity);
    uint32_t target = relics_slot_of(step->value->target);
    uint32_t edge = rl_edge_find(graph, source, step->type, target);
    step->adds = !edge || (graph->edges.items[edge].flags & RL_EDGE_REMOVED);
    if (!step->adds) {
        return;
    }
    if (rl_type_is(step->type, RELICS_EXCLUSIVE)) {
        rl_stage_remove_edges(world, source, step->type);
    }
    if (edge) {
        rl_stage_restore_edge(world, edge);
    } else {
        rl_stage_add_edge(world, source, step->type, target, take_box(step));
    }
}

static void stage_step(relics_world *world, rl_set_step *step) {
    rl_component_ref ref;
    if (step->type->role == RELICS_RELATIONSHIP) {
        stage_edge(world, step);
    } else if (step->adds) {
        uint32_t slot = relics_slot_of(step->entity);
        step->adds = !rl_locate(world, step->entity, step->type, 0, RL_SEE_PENDING_DELETE, &ref);
        if (step->adds && !rl_stage_cancel(world, slot, step->type)) {
            rl_stage_add(world, slot, step->type, take_box(step));
        }
    }
}

/* Gives an entity a value of its own in place of one that it shares. */
static void unshare(relics_world *world, rl_component_ref *ref, rl_box *own) {
    rl_component_ref fresh = rl_ref_to_box(own);
    rl_ref_overlay(world, &fresh, &(relics_value){.type = ref->type, .data = ref->box->data});
    if (ref->columns) {
        *(rl_box **)rl_cell_at(ref->columns, ref->row) = own;
    } else {
        const rl_entity_record *record = &world->store.records.items[relics_slot_of(ref->entity)];
        rl_change_find(&world->stage, record, ref->type)->box = own;
    }
    rl_box_release(world, ref->box);
    ref->box = own;
    world->clock++;
}

static void write_step(relics_world *world, rl_set_step *step, bool patch) {
    const rl_schema *schema = &step->type->schema;
    const relics_value *value = step->value;
    rl_component_ref ref;
    if (!schema->field_count ||
        !rl_locate(world, step->entity, step->type, value ? value->target : 0,
                   RL_SEE_PENDING_DELETE, &ref)) {
        return;
    }
    if ((schema->flags & RELICS_SHARED) && ref.box->refs > 1) {
        unshare(world, &ref, take_box(step));
    }
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const rl_field *field = &schema->fields[i];
        bool given = value && rl_value_gives(value, i);
        if (given || step->adds || !patch) {
            const unsigned char *from = given ? value->data : schema->defaults;
            rl_write_cells(world, &ref, field, 0, field->column_count, from + field->info.offset);
        }
    }
}

static relics_status perform(relics_world *world, const request *call) {
    bool alone = rl_is_flushed(world);
    bool overwrites = false;
    RL_TRY(plan(world, call, &overwrites));
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        stage_step(world, &world->set_steps.items[i]);
    }
    if (alone && (overwrites || call->entity_count > 1)) {
        RL_TRY(rl_stage_reserve_rows(world));
    }
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        write_step(world, &world->set_steps.items[i], call->patch);
    }
    return RELICS_OK;
}

relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch) {
    const request call = {entities, entity_count, values, count, patch};
    RL_TRY(rl_world_ready(world));
    RL_TRY(check(world, &call));
    if (entity_count == 1 && count == 1 &&
        rl_direct_add(world, &world->store.records.items[relics_slot_of(*entities)], values)) {
        return RELICS_OK;
    }
    for (size_t i = 0; i < count; i++) {
        if (values[i].type->schema.validate) {
            RL_TRY(validate(world, &call));
            break;
        }
    }
    relics_status status = perform(world, &call);
    rl_set_steps_clear(world);
    return rl_flush_after(world, status);
}

relics_status relics_set(relics_world *world, relics_entity entity, const relics_value *values,
                         size_t count) {
    return rl_set_many(world, &entity, 1, values, count, false);
}

relics_status relics_patch(relics_world *world, relics_entity entity, const relics_value *values,
                           size_t count) {
    return rl_set_many(world, &entity, 1, values, count, true);
}
