/* Adding, moving and removing the rows of tables. Rows stay contiguous, because the last row fills
 * any gap (swap-remove), and each entity's record always names its table and row. Nothing here
 * allocates. */
#include "src/world/world.h"

uint32_t rl_row_append(rl_store *store, rl_table *table, relics_entity entity) {
    uint32_t row = table->count++;
    if (!row) {
        rl_table_activate(store, table);
    }
    table->entities[row] = entity;
    rl_entity_record *record = &store->records.items[relics_slot_of(entity)];
    record->table = table->index;
    record->row = row;
    return row;
}

/* Removes a row whose references have been moved or released, by moving the last row into it. */
static void close_gap(rl_store *store, rl_table *table, uint32_t row) {
    uint32_t last = --table->count;
    if (row != last) {
        for (uint32_t i = 0; i < table->column_count; i++) {
            const rl_column *column = &table->columns[i];
            rl_cell_copy(rl_cell_at(column, row), rl_cell_at(column, last), column->size);
        }
        table->entities[row] = table->entities[last];
        store->records.items[relics_slot_of(table->entities[row])].row = row;
    } else if (!last) {
        rl_table_deactivate(store, table);
    }
}

static void release_cells(rl_store *store, const rl_table *table, uint32_t first, uint32_t end,
                          uint32_t row) {
    for (uint32_t i = first; table->has_refs && i < end; i++) {
        rl_cell_release(store->world, table->columns[i].kind, rl_cell_at(&table->columns[i], row));
    }
}

/* For `count` rows, copies the cells that both tables have, and releases those that `to` lacks.
 * Both signatures are sorted, so one merge pass pairs their entries. */
static inline void transfer_cells(rl_store *store, const rl_table *from, uint32_t old_row,
                                  const rl_table *to, uint32_t new_row, uint32_t count) {
    const rl_signature_entry *kept = to->signature;
    const rl_signature_entry *kept_end = kept + to->signature_length;
    for (uint32_t i = 0; i < from->signature_length; i++) {
        const rl_signature_entry *entry = &from->signature[i];
        uint32_t end = i + 1 < from->signature_length ? entry[1].column : from->column_count;
        while (kept < kept_end && (kept->type_id < entry->type_id ||
                                   (kept->type == entry->type && kept->target < entry->target))) {
            kept++;
        }
        if (kept == kept_end || kept->type != entry->type || kept->target != entry->target) {
            for (uint32_t row = old_row; from->has_refs && row < old_row + count; row++) {
                release_cells(store, from, entry->column, end, row);
            }
            continue;
        }
        const rl_column *target = &to->columns[kept->column];
        for (const rl_column *column = &from->columns[entry->column]; column < from->columns + end;
             column++) {
            void *first = rl_cell_at(target++, new_row);
            if (count == 1) {
                rl_cell_copy(first, rl_cell_at(column, old_row), column->size);
            } else {
                memcpy(first, rl_cell_at(column, old_row), (size_t)count * column->size);
            }
        }
    }
}

void rl_row_move(rl_store *store, rl_entity_record *record, rl_table *to) {
    rl_table *from = rl_table_of(store, record);
    uint32_t old_row = record->row;
    transfer_cells(store, from, old_row, to, rl_row_append(store, to, from->entities[old_row]), 1);
    close_gap(store, from, old_row);
}

void rl_rows_move(rl_store *store, rl_table *from, rl_table *to) {
    transfer_cells(store, from, 0, to, to->count, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        rl_row_append(store, to, from->entities[row]);
    }
    from->count = 0;
    rl_table_deactivate(store, from);
}

void rl_row_remove(rl_store *store, const rl_entity_record *record) {
    rl_table *table = rl_table_of(store, record);
    release_cells(store, table, 0, table->column_count, record->row);
    close_gap(store, table, record->row);
}

void rl_table_clear(rl_store *store, rl_table *table) {
    for (uint32_t row = 0; table->has_refs && row < table->count; row++) {
        release_cells(store, table, 0, table->column_count, row);
    }
    table->count = 0;
    if (table->activation) {
        rl_table_deactivate(store, table);
    }
}
