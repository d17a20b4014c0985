/* Setting and patching components and edges on entities that exist. Start at rl_set_many().
 *
 * A call goes in this order, so that only the flush can fail once a field has been written:
 * 1. Run the validators of the edges.
 * 2. List one step for each entity and value, and get all the memory that the steps need.
 * 3. Stage the components and edges that are new.
 * 4. Write the fields: into the table if the component is there, or else into its staged box.
 * 5. Flush.
 *
 * Most calls set a few distinct components on one entity, none of them shared, staged or in need of
 * others. Those cannot affect each other, so set_components() does the same without the steps. */
#include "src/world/change.h"

/* The arguments of rl_set_many(). */
typedef struct set_call {
    const relics_entity *entities;
    size_t entity_count;
    const relics_value *values;
    size_t count;
    bool patch;
} set_call;

static relics_status check_call(const relics_world *world, const set_call *call) {
    for (size_t i = 0; i < call->entity_count; i++) {
        if (!rl_record_find(&world->store, call->entities[i])) {
            return rl_dead(world, call->entities[i]);
        }
    }
    return rl_check_values(world, call->values, call->count);
}

/* Calls a validator on the payload that the edge would have, built in a temporary box. */
static relics_status validate_value(relics_world *world, relics_entity entity,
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

/* A validator can do anything to the world, so the call is checked again afterwards. */
static relics_status run_validators(relics_world *world, const set_call *call) {
    RL_TRY(rl_journal_forbid_callback(world));
    relics_status status = RELICS_OK;
    rl_lock(world);
    for (size_t e = 0; status == RELICS_OK && e < call->entity_count; e++) {
        for (size_t i = 0; status == RELICS_OK && i < call->count; i++) {
            if (call->values[i].type->schema.validate && relics_alive(world, call->entities[e])) {
                status = validate_value(world, call->entities[e], &call->values[i], call->patch);
            }
        }
    }
    RL_TRY(rl_unlock_and_flush(world, status));
    return check_call(world, call);
}

static void clear_steps(relics_world *world) {
    while (world->set_steps.count) {
        rl_box_release(world, world->set_steps.items[--world->set_steps.count].box);
    }
}

/* Checks one value for one entity, and appends its step, with any box that it may need. */
static relics_status prepare_step(relics_world *world, relics_entity entity,
                                  const relics_type *type, const relics_value *value, bool patch) {
    relics_entity target = value ? value->target : 0;
    rl_component_ref ref;
    rl_set_step step = {entity, type, value, NULL,
                        !rl_locate(world, entity, type, target, RL_SEE_PENDING_DELETE, &ref)};
    if (step.adds && target && !relics_alive(world, entity)) {
        return RELICS_OK; /* The source is pending delete, so a new edge would not last. */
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
    /* An existing edge gets a box too, because this call may replace it and then set it again. A
     * shared component gets one in case it must be unshared. */
    if (rl_needs_box(type) && (step.adds || target || rl_type_is(type, RELICS_SHARED))) {
        step.box = rl_box_create(world, type, NULL);
        if (!step.box) {
            return rl_no_memory(world->registry);
        }
    }
    RL_APPEND(world->set_steps, step);
    return RELICS_OK;
}

static bool has_step(const relics_world *world, uint32_t first, const relics_type *type) {
    while (first < world->set_steps.count && world->set_steps.items[first].type != type) {
        first++;
    }
    return first < world->set_steps.count;
}

/* Appends the steps of one entity: its values, then the components that the new ones need,
 * transitively. The list of steps is its own worklist. */
static relics_status prepare_entity(relics_world *world, relics_entity entity,
                                    const set_call *call) {
    uint32_t first = world->set_steps.count;
    for (size_t i = 0; i < call->count; i++) {
        RL_TRY(prepare_step(world, entity, call->values[i].type, &call->values[i], call->patch));
    }
    for (uint32_t at = first; at < world->set_steps.count; at++) {
        const rl_schema *schema = &world->set_steps.items[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count && world->set_steps.items[at].adds; i++) {
            rl_component_ref ref;
            if (!rl_locate(world, entity, schema->needs[i], 0, RL_SEE_PENDING_DELETE, &ref) &&
                !has_step(world, first, schema->needs[i])) {
                RL_TRY(prepare_step(world, entity, schema->needs[i], NULL, false));
            }
        }
    }
    return RELICS_OK;
}

/* Lists every step and reserves its memory. It sets `*overwrites` if any step writes to a component
 * or edge that already exists. */
static relics_status prepare_steps(relics_world *world, const set_call *call, bool *overwrites) {
    for (size_t i = 0; i < call->entity_count; i++) {
        RL_TRY(prepare_entity(world, call->entities[i], call));
    }
    size_t additions = 0;
    size_t edges = 0;
    size_t observed = 0;
    size_t undos = 0;
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        const rl_set_step *step = &world->set_steps.items[i];
        additions += step->adds;
        edges += step->type->role == RELICS_RELATIONSHIP;
        observed += rl_observed(&world->observers, step->type, RELICS_ON_CHANGE);
        *overwrites |= !step->adds;
        /* Replacing an exclusive edge takes the most entries to stage: three. */
        undos += 3 + rl_journal_entries_for(step->type);
    }
    /* Reservations do not add up, so reserve as if all the observed steps had one type, for each
     * type. The largest of those reservations covers any mix. */
    for (uint32_t i = 0; observed && i < world->set_steps.count; i++) {
        RL_TRY(rl_write_reserve(world, world->set_steps.items[i].type, observed));
    }
    /* An edge of an exclusive relationship also stages the removal of the edge that it replaces. */
    size_t changes = additions + 2 * edges;
    bool ok =
        rl_journal_reserve(world, undos) &&
        rl_stage_reserve(world, changes ? call->entity_count : 0, changes) &&
        rl_graph_reserve(&world->heap, &world->store.graph, edges, world->store.records.count);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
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

/* An earlier step may have added or replaced the same thing, so `adds` is worked out again. */
static void stage_step(relics_world *world, rl_set_step *step) {
    rl_component_ref ref;
    if (step->type->role == RELICS_RELATIONSHIP) {
        stage_edge(world, step);
    } else if (step->adds) {
        uint32_t slot = relics_slot_of(step->entity);
        step->adds = !rl_locate(world, step->entity, step->type, 0, RL_SEE_PENDING_DELETE, &ref);
        /* Adding a component whose removal is staged only cancels the removal. */
        if (step->adds && !rl_stage_cancel(world, slot, step->type)) {
            rl_stage_add(world, slot, step->type, take_box(step));
        }
    }
}

rl_box **rl_shared_holder(relics_world *world, uint32_t slot, const relics_type *type) {
    const rl_entity_record *record = &world->store.records.items[slot];
    rl_change *change = rl_change_find(&world->stage, record, type);
    if (change && change->adds) {
        return &change->box;
    }
    const rl_table *table = rl_table_of(&world->store, record);
    return rl_cell_at(&table->columns[rl_signature_find(table, type, 0)->column], record->row);
}

/* Copy-on-write: gives an entity the box `own`, with a copy of the value that it shared. */
static void unshare(relics_world *world, rl_component_ref *ref, rl_box *own) {
    rl_component_ref fresh = rl_ref_to_box(own);
    rl_ref_overlay(world, &fresh, &(relics_value){.type = ref->type, .data = ref->box->data});
    uint32_t slot = relics_slot_of(ref->entity);
    *rl_shared_holder(world, slot, ref->type) = own;
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_UNSHARE, slot)->box = ref->box;
    }
    rl_box_release(world, ref->box);
    ref->box = own;
    world->clock++;
}

/* Writes the fields of a step. Those not given get their defaults, unless an existing value is
 * being patched. */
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
    rl_write_value(world, &ref, value ? value : &(relics_value){.type = step->type},
                   patch && !step->adds);
}

/* Steps 2 to 4 of the list at the top of this file. */
static relics_status set_staged(relics_world *world, const set_call *call) {
    bool was_flushed = rl_is_flushed(world);
    bool overwrites = false;
    RL_TRY(prepare_steps(world, call, &overwrites));
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        stage_step(world, &world->set_steps.items[i]);
    }
    /* A commit that runs out of memory discards only the staged changes of the entities that
     * failed. It cannot undo stores, so a call that must be all or nothing gets its rows first. */
    if (was_flushed && (overwrites || call->entity_count > 1)) {
        RL_TRY(rl_stage_reserve_rows(world));
    }
    for (uint32_t i = 0; i < world->set_steps.count; i++) {
        write_step(world, &world->set_steps.items[i], call->patch);
    }
    return RELICS_OK;
}

static RL_NOINLINE relics_status set_planned(relics_world *world, const relics_entity *entities,
                                             size_t entity_count, const relics_value *values,
                                             size_t count, bool patch) {
    const set_call call = {entities, entity_count, values, count, patch};
    RL_TRY(check_call(world, &call));
    for (size_t i = 0; i < count; i++) {
        if (values[i].type->schema.validate) {
            RL_TRY(run_validators(world, &call));
            break;
        }
    }
    relics_status status = set_staged(world, &call);
    clear_steps(world);
    return rl_flush_after(world, status);
}

/* The most values that set_components() takes. */
enum { FEW_VALUES = 16 };

static RL_INLINE void overwrite(relics_world *world, relics_entity entity, const rl_column *columns,
                                uint32_t row, const relics_value *value, bool patch) {
    const rl_schema *schema = &value->type->schema;
    if (RL_LIKELY(rl_is_unwatched(world, value->type) && !schema->has_refs)) {
        rl_row_store(schema, columns, row, value, patch ? NULL : schema->defaults);
        world->clock += schema->column_count != 0;
    } else {
        rl_write_value(world, &(rl_component_ref){value->type, entity, 0, NULL, columns, row},
                       value, patch);
    }
}

/* Stages the components that have no `entries`, each in a box with its final value. */
static RL_INLINE bool stage_components(relics_world *world, relics_entity entity,
                                       const relics_value *values, size_t count,
                                       const rl_signature_entry *const *entries) {
    rl_box *boxes[FEW_VALUES];
    if (!rl_stage_reserve(world, 1, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        bool needs_box = !entries[i] && values[i].type->schema.column_count;
        boxes[i] = needs_box ? rl_box_of_value(world, &values[i], NULL) : NULL;
        if (needs_box && !boxes[i]) {
            while (i--) {
                rl_box_release(world, boxes[i]);
            }
            return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const relics_type *type = values[i].type;
        if (!entries[i]) {
            rl_stage_add(world, relics_slot_of(entity), type, boxes[i]);
        }
        if (boxes[i] && type->watchers) {
            rl_touch_ref(world,
                         &(rl_component_ref){.type = type, .entity = entity, .box = boxes[i]});
        }
    }
    return true;
}

/* Looks up each value in the entity's table, which may be NULL, and counts those that it lacks. It
 * returns false if the call needs steps, or would fail. */
static RL_INLINE bool find_components(relics_world *world, const rl_entity_record *record,
                                      const rl_table *table, const relics_value *values,
                                      size_t count, bool patch, const rl_signature_entry **entries,
                                      size_t *additions) {
    for (size_t i = 0; i < count; i++) {
        const relics_type *type = values[i].type;
        if (RL_UNLIKELY(!type || type->registry != world->registry || !type->schema.in_columns ||
                        values[i].target || rl_change_find(&world->stage, record, type))) {
            return false;
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (values[earlier].type == type) {
                return false;
            }
        }
        entries[i] = table ? rl_signature_find(table, type, 0) : NULL;
        *additions += !entries[i];
        if (RL_UNLIKELY(type->schema.has_rules) &&
            ((!entries[i] && type->schema.need_count) ||
             ((!entries[i] || !patch) && rl_check_required(type, &values[i]) != RELICS_OK))) {
            return false;
        }
    }
    return true;
}

/* Makes room for the events and journal entries of setting the values. */
static RL_INLINE relics_status reserve_writes(relics_world *world, const relics_value *values,
                                              size_t count,
                                              const rl_signature_entry *const *entries) {
    size_t undos = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i] && values[i].type->watchers) {
            RL_TRY(rl_write_reserve(world, values[i].type, count));
        }
        undos += entries[i] ? rl_journal_entries_for(values[i].type) : 1;
    }
    return rl_journal_reserve(world, undos) ? RELICS_OK : rl_no_memory(world->registry);
}

static RL_INLINE relics_status set_components(relics_world *world, relics_entity entity,
                                              const relics_value *values, size_t count,
                                              bool patch) {
    RL_TRY(rl_world_ready(world));
    rl_entity_record *record = rl_record_find(&world->store, entity);
    const rl_table *table = record ? rl_table_of(&world->store, record) : NULL;
    const rl_signature_entry *entries[FEW_VALUES];
    size_t additions = 0;
    if (!record ||
        !find_components(world, record, table, values, count, patch, entries, &additions)) {
        return set_planned(world, &(relics_entity){entity}, 1, values, count, patch);
    }
    bool was_flushed = additions && rl_is_flushed(world);
    if (was_flushed && additions == count && rl_direct_add(world, entity, record, values, count)) {
        return rl_flush(world);
    }
    relics_status status = reserve_writes(world, values, count, entries);
    if (status == RELICS_OK && additions) {
        if (!stage_components(world, entity, values, count, entries)) {
            status = rl_no_memory(world->registry);
        } else if (was_flushed && additions < count) {
            status = rl_stage_reserve_rows(world); /* As in set_staged(). */
        }
    }
    if (RL_UNLIKELY(status != RELICS_OK)) {
        return rl_flush_after(world, status);
    }
    for (size_t i = 0; i < count; i++) {
        if (entries[i]) {
            overwrite(world, entity, table->columns + entries[i]->column, record->row, &values[i],
                      patch);
        }
    }
    return rl_flush(world);
}

static RL_NOINLINE relics_status set_one(relics_world *world, relics_entity entity,
                                         const relics_value *value, bool patch) {
    return set_components(world, entity, value, 1, patch);
}

static RL_NOINLINE relics_status set_several(relics_world *world, relics_entity entity,
                                             const relics_value *values, size_t count, bool patch) {
    if (count <= FEW_VALUES) {
        return set_components(world, entity, values, count, patch);
    }
    RL_TRY(rl_world_ready(world));
    return set_planned(world, &entity, 1, values, count, patch);
}

static inline relics_status set(relics_world *world, relics_entity entity,
                                const relics_value *values, size_t count, bool patch) {
    return count == 1 ? set_one(world, entity, values, patch)
                      : set_several(world, entity, values, count, patch);
}

relics_status rl_set_many(relics_world *world, const relics_entity *entities, size_t entity_count,
                          const relics_value *values, size_t count, bool patch) {
    if (entity_count == 1) {
        return set(world, *entities, values, count, patch);
    }
    RL_TRY(rl_world_ready(world));
    return set_planned(world, entities, entity_count, values, count, patch);
}

relics_status relics_set(relics_world *world, relics_entity entity, const relics_value *values,
                         size_t count) {
    return set(world, entity, values, count, false);
}

relics_status relics_patch(relics_world *world, relics_entity entity, const relics_value *values,
                           size_t count) {
    return set(world, entity, values, count, true);
}
