/* The fast path of structural changes, which goes straight to the tables and skips the stage.
 *
 * Invariant: the result is the same as staging the change and committing it, down to the order of
 * rows and ids. So this path applies only when the world is flushed and no observer would get an
 * event. It also returns false where a cascade, a dense edge or a watched entity field could be
 * involved, or memory is short, and the caller then stages the change. Callers have already checked
 * their arguments. */
#include "src/world/change.h"

/* Does what the end of a commit would: invalidates cached row positions, and sweeps idle tables. */
static void finish_change(relics_world *world) {
    world->structure++;
    if (world->store.idle.first) {
        rl_tables_sweep(&world->store);
    }
}

/* Fills one component's cells in a new row from `base`, or from the defaults if that is NULL. */
static rl_component_ref init_cells(relics_world *world, const rl_table *table, uint32_t row,
                                   const relics_type *type, rl_box *base) {
    const rl_column *columns = table->columns + rl_signature_find(table, type, 0)->column;
    rl_component_ref ref = {.type = type, .columns = columns, .row = row};
    if (base && rl_type_is(type, RELICS_SHARED)) {
        *(rl_box **)rl_cell_at(columns, row) = base;
        rl_box_retain(base);
        return ref;
    }
    rl_ref_init(world, &ref, base ? base->data : type->schema.defaults);
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamp_new_row(columns, type, row, world->clock);
    }
    return ref;
}

/* Copies `row` of some columns into the `count` - 1 rows after it. */
static void replicate_row(relics_world *world, const rl_column *columns, uint32_t column_count,
                          uint32_t row, size_t count) {
    for (const rl_column *column = columns; count > 1 && column < columns + column_count;
         column++) {
        unsigned char *first = rl_cell_at(column, row);
        rl_cell_repeat(first, column->size, count);
        for (size_t copy = 1; rl_cell_is_counted(column->kind) && copy < count; copy++) {
            rl_cell_retain(world, column->kind, first);
        }
    }
}

/* Whether an edge is only a link in the graph: it has no column, payload or validator. */
static bool is_link_only(const relics_type *type) {
    return rl_type_is(type, RELICS_SPARSE) && !type->schema.column_count && !type->schema.validate;
}

/* Gets the table for entities made from the spawn list, and reserves their edges. It returns NULL
 * if they must be staged. */
static rl_table *table_for_spawn_list(relics_world *world, uint32_t prefab, size_t entities,
                                      size_t value_count) {
    rl_store *store = &world->store;
    rl_stage *stage = &world->stage;
    stage->signature.count = 0;
    if (!RL_RESERVE(&world->heap, stage->signature, world->spawn_list.count)) {
        return NULL;
    }
    for (uint32_t i = 0; i < world->spawn_list.count; i++) {
        const rl_spawn_entry *entry = &world->spawn_list.items[i];
        const relics_type *type = entry->type;
        bool own_box = rl_type_is(type, RELICS_SHARED) &&
                       (!entry->base || entry->first_override != value_count);
        if ((entry->target && !is_link_only(type)) || own_box ||
            rl_has_audience(&world->observers, type, RELICS_ON_ADD)) {
            return NULL;
        }
        if (!entry->target) {
            RL_APPEND(stage->signature, (rl_signature_entry){type, 0, type->id, 0});
        }
    }
    size_t links = entities * (world->spawn_list.count - stage->signature.count);
    if (links &&
        !rl_graph_reserve(&world->heap, &store->graph, links, rl_slots_after(store, entities))) {
        return NULL;
    }
    rl_signature_sort(stage->signature.items, stage->signature.count);
    return rl_table_get(store, prefab, stage->signature.items, stage->signature.count);
}

static void link_spawn_list(relics_world *world, uint32_t slot) {
    for (uint32_t i = 0; i < world->spawn_list.count; i++) {
        const rl_spawn_entry *entry = &world->spawn_list.items[i];
        if (entry->target) {
            uint32_t target = relics_slot_of(entry->target);
            rl_edge_link(&world->store.graph, slot, entry->type, target, NULL, 0);
            rl_track_entity(world, target);
        }
    }
}

bool rl_direct_spawn(relics_world *world, uint32_t prefab, size_t entities,
                     const relics_value *values, size_t count, relics_entity *out) {
    rl_store *store = &world->store;
    rl_table *table =
        rl_may_skip_stage(world) ? table_for_spawn_list(world, prefab, entities, count) : NULL;
    if (!table || !rl_table_reserve(store, table, entities)) {
        return false;
    }
    bool links = table->signature_length < world->spawn_list.count;
    uint32_t first = table->count;
    for (size_t i = 0; i < entities; i++) {
        relics_entity entity = rl_slot_take(store);
        rl_row_append(store, table, entity);
        if (links) {
            link_spawn_list(world, relics_slot_of(entity));
        }
        rl_track_entity(world, relics_slot_of(entity));
    }
    store->live += (uint32_t)entities;
    world->clock++;
    /* Only the first row is built; the others are copies of it. */
    for (uint32_t i = 0; i < world->spawn_list.count; i++) {
        const rl_spawn_entry *entry = &world->spawn_list.items[i];
        if (rl_table_columns_for(entry->type)) {
            rl_box *base = entry->base ? entry->base->box : NULL;
            rl_component_ref ref = init_cells(world, table, first, entry->type, base);
            rl_spawn_list_overlay(world, entry, values, count, &ref);
        }
    }
    replicate_row(world, table->columns, table->column_count, first, entities);
    for (size_t i = 0; out && i < entities; i++) {
        out[i] = table->entities[first + i];
    }
    finish_change(world);
    return true;
}

/* Moves an entity to the table that has one component more, or one fewer, than its own. It returns
 * NULL if that table does not exist yet, or cannot grow. */
static rl_table *move_to_neighbour(relics_world *world, rl_entity_record *record,
                                   const relics_type *type, bool added) {
    rl_store *store = &world->store;
    rl_table *to = rl_table_neighbour(store, rl_table_of(store, record), type, added);
    if (!to || (to->count == to->capacity && !rl_table_reserve(store, to, 1))) {
        return NULL;
    }
    rl_row_move(store, record, to);
    rl_track_entity(world, (uint32_t)(record - store->records.items));
    world->clock++;
    return to;
}

bool rl_direct_can_add(const relics_world *world, const relics_type *type) {
    const rl_schema *schema = &type->schema;
    return rl_is_flushed(world) && type->role == RELICS_COMPONENT && !schema->need_count &&
           !schema->has_required && !(schema->flags & RELICS_SHARED) &&
           !rl_has_audience(&world->observers, type, RELICS_ON_ADD);
}

bool rl_direct_can_remove(const relics_world *world, const relics_type *type) {
    return rl_is_flushed(world) && type->role == RELICS_COMPONENT &&
           !rl_has_audience(&world->observers, type, RELICS_ON_REMOVE);
}

bool rl_direct_add(relics_world *world, rl_entity_record *record, const relics_value *value) {
    const relics_type *type = value->type;
    if (!rl_direct_can_add(world, type)) {
        return false;
    }
    const rl_table *table = move_to_neighbour(world, record, type, true);
    if (!table) {
        return false;
    }
    if (rl_table_columns_for(type)) {
        rl_component_ref ref = init_cells(world, table, record->row, type, NULL);
        rl_ref_overlay(world, &ref, value);
    }
    finish_change(world);
    return true;
}

bool rl_direct_remove(relics_world *world, rl_entity_record *record, const relics_type *type) {
    if (!rl_direct_can_remove(world, type)) {
        return false;
    }
    if (!rl_signature_find(rl_table_of(&world->store, record), type, 0)) {
        return true;
    }
    if (!move_to_neighbour(world, record, type, false)) {
        return false;
    }
    finish_change(world);
    return true;
}

bool rl_direct_reserve_move_all(relics_world *world, const rl_table *from, const relics_type *type,
                                bool adds) {
    rl_stage *stage = &world->stage;
    stage->signature.count = 0;
    if (!RL_RESERVE(&world->heap, stage->signature, from->signature_length + 1)) {
        return false;
    }
    for (uint32_t i = 0; i < from->signature_length; i++) {
        if (from->signature[i].type != type) {
            RL_APPEND(stage->signature, from->signature[i]);
        }
    }
    if (adds) {
        RL_APPEND(stage->signature, (rl_signature_entry){type, 0, type->id, 0});
    }
    rl_signature_sort(stage->signature.items, stage->signature.count);
    rl_table *to =
        rl_table_get(&world->store, from->prefab, stage->signature.items, stage->signature.count);
    return to && rl_table_reserve(&world->store, to, from->count);
}

void rl_direct_move_all(relics_world *world, rl_table *from, const relics_value *value, bool adds) {
    const relics_type *type = value->type;
    rl_table *to = rl_table_neighbour(&world->store, from, type, adds);
    uint32_t first = to->count;
    rl_rows_move(&world->store, from, to);
    for (uint32_t row = first; world->trackers.count && row < to->count; row++) {
        rl_track_entity(world, relics_slot_of(to->entities[row]));
    }
    world->clock++;
    world->structure++;
    if (adds && rl_table_columns_for(type)) {
        rl_component_ref ref = init_cells(world, to, first, type, NULL);
        rl_ref_overlay(world, &ref, value);
        replicate_row(world, ref.columns, rl_table_columns_for(type), first, to->count - first);
    }
}

/* Whether no observer wants the removal of any of a table's types. */
static bool is_unobserved(const relics_world *world, const rl_table *table) {
    for (uint32_t i = 0; world->observers.count && i < table->signature_length; i++) {
        if (rl_has_audience(&world->observers, table->signature[i].type, RELICS_ON_REMOVE)) {
            return false;
        }
    }
    return true;
}

bool rl_direct_despawn(relics_world *world, relics_entity entity) {
    rl_store *store = &world->store;
    const rl_entity_record *record = rl_record_find(store, entity);
    if (!record || !rl_may_skip_stage(world) || rl_has_referrers(world) ||
        rl_first_adjacency(&store->graph, relics_slot_of(entity)) ||
        !is_unobserved(world, rl_table_of(store, record))) {
        return false;
    }
    rl_row_remove(store, record);
    rl_track_entity(world, relics_slot_of(entity));
    rl_entity_release(world, relics_slot_of(entity));
    store->live--;
    world->clock++;
    finish_change(world);
    return true;
}

bool rl_direct_can_clear(relics_world *world, const rl_table *table) {
    const rl_graph *graph = &world->store.graph;
    for (uint32_t row = 0; graph->linked && row < table->count; row++) {
        if (rl_first_adjacency(graph, relics_slot_of(table->entities[row]))) {
            return false;
        }
    }
    return rl_may_skip_stage(world) && !rl_has_referrers(world) && is_unobserved(world, table);
}

void rl_direct_clear(relics_world *world, rl_table *table) {
    for (uint32_t row = 0; row < table->count; row++) {
        rl_track_entity(world, relics_slot_of(table->entities[row]));
        rl_entity_release(world, relics_slot_of(table->entities[row]));
    }
    world->store.live -= table->count;
    world->clock++;
    rl_table_clear(&world->store, table);
    finish_change(world);
}
