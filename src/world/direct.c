/* The fast path of structural changes, which goes straight to the tables and skips the stage. That
 * of spawns is in spawn.c.
 *
 * Invariant: the result is the same as staging the change and committing it, down to the order of
 * rows, ids and events. So this path applies only when the world is flushed, and no observer would
 * get an event other than those of the added or removed components. It also returns false where a
 * cascade, a dense edge or a watched entity field could be involved, or memory is short, and the
 * caller then stages the change. Callers have already checked their arguments. */
#include "src/world/change.h"

/* Does what the end of a commit would, after rows have left `from`: invalidates cached row
 * positions, and sweeps the idle tables if that is now one. */
static void finish_change(relics_world *world, const rl_table *from) {
    world->clock++;
    world->structure++;
    if (!from->count) {
        rl_tables_sweep(&world->store);
    }
}

/* Fills one component's cells in a new row, and returns its first column. */
static RL_INLINE const rl_column *init_cells(relics_world *world, const rl_table *table,
                                             uint32_t row, const relics_value *value) {
    const relics_type *type = value->type;
    const rl_column *columns = table->columns + rl_signature_find(table, type, 0)->column;
    rl_row_init(world, type, columns, row, value, type->schema.defaults, world->clock);
    return columns;
}

void rl_row_replicate(relics_world *world, const rl_column *columns, uint32_t column_count,
                      uint32_t row, size_t count) {
    for (const rl_column *column = columns; column < columns + column_count; column++) {
        unsigned char *first = rl_cell_at(column, row);
        rl_cell_repeat(first, column->size, count);
        for (size_t copy = 1; rl_cell_is_counted(column->kind) && copy < count; copy++) {
            rl_cell_retain(world, column->kind, first);
        }
    }
}

/* Returns the table that has one component more, or one fewer, than `from`, with room for a row. It
 * returns NULL if that table does not exist yet, or cannot grow. */
static RL_INLINE rl_table *neighbour_with_room(relics_world *world, const rl_table *from,
                                               const relics_type *type, bool added) {
    rl_table *to = rl_table_after_move(world, from, type, added);
    return to && (to->count < to->capacity || rl_table_reserve(&world->store, to, 1)) ? to : NULL;
}

/* Whether a component can come or go without the stage, leaving its own observers aside. */
static bool can_move(const relics_world *world, const relics_type *type, bool adds) {
    return rl_is_flushed(world) && !rl_is_queried(&world->observers, type) &&
           !(adds ? type->schema.has_rules || rl_type_is(type, RELICS_SHARED)
                  : rl_is_disabling_tag(type));
}

bool rl_direct_can_add(const relics_world *world, const relics_type *type) {
    return can_move(world, type, true) && !rl_observed(&world->observers, type, RELICS_ON_ADD);
}

bool rl_direct_can_remove(const relics_world *world, const relics_type *type) {
    return type->role == RELICS_COMPONENT && can_move(world, type, false) &&
           !rl_observed(&world->observers, type, RELICS_ON_REMOVE);
}

/* Finds or creates the table that is `from` with the values' components added, or its one
 * value's removed, and makes room in it for `rows`. It returns NULL if there is no memory. */
static rl_table *table_with_room(relics_world *world, const rl_table *from,
                                 const relics_value *values, size_t count, bool adds, size_t rows) {
    bool ok = true;
    world->stage.signature.count = 0;
    for (uint32_t i = 0; ok && i < from->signature_length; i++) {
        const rl_signature_entry *entry = &from->signature[i];
        ok = entry->type == values->type || rl_signature_push(world, entry->type, entry->target);
    }
    for (size_t i = 0; ok && adds && i < count; i++) {
        ok = rl_signature_push(world, values[i].type, 0);
    }
    rl_table *to = ok ? rl_table_for_signature(world, from->prefab) : NULL;
    return to && rl_table_reserve(&world->store, to, rows) ? to : NULL;
}

static RL_INLINE bool add(relics_world *world, relics_entity entity, rl_entity_record *record,
                          const relics_value *values, size_t count) {
    size_t events = 0;
    for (size_t i = 0; i < count; i++) {
        if (!can_move(world, values[i].type, true)) {
            return false;
        }
        events += rl_observed(&world->observers, values[i].type, RELICS_ON_ADD);
    }
    const rl_table *from = rl_table_of(&world->store, record);
    rl_table *to = count == 1 ? neighbour_with_room(world, from, values->type, true)
                              : table_with_room(world, from, values, count, true, 1);
    if (!to || (events && !RL_RESERVE(&world->heap, world->observers.queue.events, events))) {
        return false;
    }
    rl_row_move(&world->store, record, to);
    rl_track_entity(world, relics_slot_of(entity));
    finish_change(world, from);
    for (size_t i = 0; i < count; i++) {
        init_cells(world, to, record->row, &values[i]);
        if (events) {
            rl_queue_addition(world, values[i].type, entity, 0, world->clock);
        }
    }
    return true;
}

bool rl_direct_add(relics_world *world, relics_entity entity, rl_entity_record *record,
                   const relics_value *values, size_t count) {
    return count == 1 ? add(world, entity, record, values, 1)
                      : add(world, entity, record, values, count);
}

bool rl_direct_remove(relics_world *world, relics_entity entity, rl_entity_record *record,
                      const relics_type *type) {
    const rl_table *from = rl_table_of(&world->store, record);
    const rl_signature_entry *entry = rl_signature_find(from, type, 0);
    if (!entry) {
        return true;
    }
    rl_table *to =
        can_move(world, type, false) ? neighbour_with_room(world, from, type, false) : NULL;
    if (!to) {
        return false;
    }
    if (rl_observed(&world->observers, type, RELICS_ON_REMOVE)) {
        rl_component_ref ref = rl_ref_in_table(from, entry, record->row);
        if (!rl_queue_removal(world, &ref, world->clock, false)) {
            return false;
        }
    }
    rl_row_move(&world->store, record, to);
    rl_track_entity(world, relics_slot_of(entity));
    finish_change(world, from);
    return true;
}

bool rl_direct_reserve_move_all(relics_world *world, const rl_table *from, const relics_type *type,
                                bool adds) {
    return table_with_room(world, from, &(relics_value){.type = type}, 1, adds, from->count);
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
    if (adds) {
        rl_row_replicate(world, init_cells(world, to, first, value), rl_table_columns_for(type),
                         first, to->count - first);
    }
}

/* Whether no observer wants the despawn of a table's entities, for their types or prefab. */
static bool is_unobserved(const relics_world *world, const rl_table *table) {
    for (uint32_t i = 0; world->observers.count && i < table->signature_length; i++) {
        if (rl_has_audience(&world->observers, table->signature[i].type, RELICS_ON_REMOVE)) {
            return false;
        }
    }
    return !rl_prefab_has_audience(&world->observers, table->prefab);
}

bool rl_direct_despawn(relics_world *world, relics_entity entity) {
    rl_store *store = &world->store;
    const rl_entity_record *record = rl_record_find(store, entity);
    if (!record || !rl_may_skip_stage(world) || rl_has_referrers(world) ||
        rl_first_adjacency(&store->graph, relics_slot_of(entity)) ||
        !is_unobserved(world, rl_table_of(store, record))) {
        return false;
    }
    const rl_table *from = rl_table_of(store, record);
    rl_row_remove(store, record);
    rl_track_entity(world, relics_slot_of(entity));
    rl_entity_release(world, relics_slot_of(entity));
    store->live--;
    finish_change(world, from);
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
    for (uint32_t first = 0, count, slots[RL_BATCH]; first < table->count; first += count) {
        count = table->count - first < RL_BATCH ? table->count - first : RL_BATCH;
        for (size_t i = 0; i < count; i++) {
            slots[i] = relics_slot_of(table->entities[first + i]);
        }
        rl_trackers_mark(world, slots, count);
        rl_batch_release(world, slots, count);
    }
    world->store.live -= table->count;
    rl_table_clear(&world->store, table);
    finish_change(world, table);
}
