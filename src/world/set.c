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
    rl_place place;
    bool merges =
        patch && rl_locate(world, entity, value->type, value->target, RL_SEE_HELD, &place);
    rl_box *payload = merges ? rl_box_copy(world, &place) : rl_box_create(world, value->type, NULL);
    if (!payload) {
        return rl_no_memory(world->registry);
    }
    place = rl_place_of_box(payload);
    rl_place_overlay(world, &place, value);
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
        if (!rl_slot_find(&world->store, call->entities[i])) {
            return rl_dead(world, call->entities[i]);
        }
    }
    return rl_check_values(world, call->values, call->count);
}

/* Validators can do anything to the world, so all is checked again after them. */
static relics_status validate(relics_world *world, const request *call) {
    relics_status status = RELICS_OK;
    rl_pin(world);
    for (size_t e = 0; status == RELICS_OK && e < call->entity_count; e++) {
        for (size_t i = 0; status == RELICS_OK && i < call->count; i++) {
            if (call->values[i].type->schema.validate && relics_alive(world, call->entities[e])) {
                status = validate_one(world, call->entities[e], &call->values[i], call->patch);
            }
        }
    }
    RL_TRY(rl_unpin_after(world, status));
    return check(world, call);
}

void rl_steps_clear(relics_world *world) {
    while (world->steps.count) {
        rl_box_release(world, world->steps.items[--world->steps.count].box);
    }
}

static relics_status plan_step(relics_world *world, relics_entity entity, const relics_type *type,
                               const relics_value *value, bool patch) {
    relics_entity target = value ? value->target : 0;
    rl_place place;
    rl_step step = {entity, type, value, NULL,
                    !rl_locate(world, entity, type, target, RL_SEE_HELD, &place)};
    if (step.adds && target && !relics_alive(world, entity)) {
        return RELICS_OK; /* a new edge from the doomed would have no lasting effect */
    }
    if (step.adds || !patch) {
        RL_TRY(rl_check_required(type, value));
    }
    if (step.adds && rl_type_is(type, RELICS_ACYCLIC)) {
        RL_TRY(rl_check_acyclic(world, entity, type, target));
    }
    if (!RL_RESERVE(&world->heap, world->steps, 1)) {
        return rl_no_memory(world->registry);
    }
    /* An edge that is there now may be replaced, and set again, within this call. */
    if (rl_needs_box(type) && (step.adds || target || rl_type_is(type, RELICS_SHARED))) {
        step.box = rl_box_create(world, type, NULL);
        if (!step.box) {
            return rl_no_memory(world->registry);
        }
    }
    RL_APPEND(world->steps, step);
    return RELICS_OK;
}

static bool is_planned(const relics_world *world, uint32_t first, const relics_type *type) {
    while (first < world->steps.count && world->steps.items[first].type != type) {
        first++;
    }
    return first < world->steps.count;
}

static relics_status plan_entity(relics_world *world, relics_entity entity, const request *call) {
    uint32_t first = world->steps.count;
    for (size_t i = 0; i < call->count; i++) {
        RL_TRY(plan_step(world, entity, call->values[i].type, &call->values[i], call->patch));
    }
    for (uint32_t at = first; at < world->steps.count; at++) {
        const rl_schema *schema = &world->steps.items[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count && world->steps.items[at].adds; i++) {
            rl_place place;
            if (!rl_locate(world, entity, schema->needs[i], 0, RL_SEE_HELD, &place) &&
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
    for (uint32_t i = 0; i < world->steps.count; i++) {
        const rl_step *step = &world->steps.items[i];
        additions += step->adds;
        edges += step->type->role == RELICS_RELATIONSHIP;
        watched += rl_observed(&world->observers, step->type, RELICS_ON_CHANGE);
        *overwrites |= !step->adds;
    }
    /* Room for that many of each type is room for any mix of them. */
    for (uint32_t i = 0; watched && i < world->steps.count; i++) {
        RL_TRY(rl_write_reserve(world, world->steps.items[i].type, watched));
    }
    size_t changes = additions + 2 * edges;
    bool room =
        rl_stage_reserve(world, changes ? call->entity_count : 0, changes) &&
        rl_graph_reserve(&world->heap, &world->store.graph, edges, world->store.slots.count);
    return room ? RELICS_OK : rl_no_memory(world->registry);
}

static rl_box *take_box(rl_step *step) {
    rl_box *box = step->box;
    step->box = NULL;
    return box;
}

static void stage_edge(relics_world *world, rl_step *step) {
    const rl_graph *graph = &world->store.graph;
    uint32_t source = rl_index(step->entity);
    uint32_t target = rl_index(step->value->target);
    uint32_t edge = rl_edge_find(graph, source, step->type, target);
    step->adds = !edge || (graph->edges.items[edge].flags & RL_EDGE_DROPPED);
    if (!step->adds) {
        return;
    }
    if (rl_type_is(step->type, RELICS_EXCLUSIVE)) {
        rl_stage_drop_all(world, source, step->type);
    }
    if (edge) {
        rl_stage_undrop(world, edge);
    } else {
        rl_stage_link(world, source, step->type, target, take_box(step));
    }
}

static void stage_step(relics_world *world, rl_step *step) {
    rl_place place;
    if (step->type->role == RELICS_RELATIONSHIP) {
        stage_edge(world, step);
    } else if (step->adds) {
        uint32_t slot = rl_index(step->entity);
        step->adds = !rl_locate(world, step->entity, step->type, 0, RL_SEE_HELD, &place);
        if (step->adds && !rl_stage_cancel(world, slot, step->type)) {
            rl_stage_add(world, slot, step->type, take_box(step));
        }
    }
}

/* Gives an entity a value of its own in place of one that it shares. */
static void unshare(relics_world *world, rl_place *place, rl_box *own) {
    rl_place fresh = rl_place_of_box(own);
    rl_place_overlay(world, &fresh, &(relics_value){.type = place->type, .data = place->box->data});
    if (place->lanes) {
        *(rl_box **)rl_lane_at(place->lanes, place->row) = own;
    } else {
        const rl_slot *slot = &world->store.slots.items[rl_index(place->entity)];
        rl_change_find(&world->stage, slot, place->type)->box = own;
    }
    rl_box_release(world, place->box);
    place->box = own;
    world->clock++;
}

static void write_step(relics_world *world, rl_step *step, bool patch) {
    const rl_schema *schema = &step->type->schema;
    const relics_value *value = step->value;
    rl_place place;
    if (!schema->field_count || !rl_locate(world, step->entity, step->type,
                                           value ? value->target : 0, RL_SEE_HELD, &place)) {
        return;
    }
    if ((schema->flags & RELICS_SHARED) && place.box->refs > 1) {
        unshare(world, &place, take_box(step));
    }
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const rl_field *field = &schema->fields[i];
        bool given = value && rl_value_gives(value, i);
        if (given || step->adds || !patch) {
            const unsigned char *from = given ? value->data : schema->defaults;
            rl_write_lanes(world, &place, field, 0, field->lanes, from + field->info.offset);
        }
    }
}

static relics_status perform(relics_world *world, const request *call) {
    bool alone = rl_is_settled(world);
    bool overwrites = false;
    RL_TRY(plan(world, call, &overwrites));
    for (uint32_t i = 0; i < world->steps.count; i++) {
        stage_step(world, &world->steps.items[i]);
    }
    if (alone && (overwrites || call->entity_count > 1)) {
        RL_TRY(rl_stage_secure(world));
    }
    for (uint32_t i = 0; i < world->steps.count; i++) {
        write_step(world, &world->steps.items[i], call->patch);
    }
    return RELICS_OK;
}

relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch) {
    const request call = {entities, entity_count, values, count, patch};
    RL_TRY(rl_world_ready(world));
    RL_TRY(check(world, &call));
    if (entity_count == 1 && count == 1 &&
        rl_direct_add(world, &world->store.slots.items[rl_index(*entities)], values)) {
        return RELICS_OK;
    }
    for (size_t i = 0; i < count; i++) {
        if (values[i].type->schema.validate) {
            RL_TRY(validate(world, &call));
            break;
        }
    }
    relics_status status = perform(world, &call);
    rl_steps_clear(world);
    return rl_settle_after(world, status);
}

relics_status relics_set(relics_world *world, relics_entity entity, const relics_value *values,
                         size_t count) {
    return rl_set_many(world, &entity, 1, values, count, false);
}

relics_status relics_patch(relics_world *world, relics_entity entity, const relics_value *values,
                           size_t count) {
    return rl_set_many(world, &entity, 1, values, count, true);
}
