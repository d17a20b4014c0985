/* Adding, moving and removing the rows of tables. Rows stay contiguous, because the last row fills
 * any gap (swap-remove), and each entity's record always names its table and row. Nothing here
 * allocates.
 *
 * Rows leave in batches. The entities move first, one by one, and each column then repeats those
 * moves in a tight loop. One row is a batch of one, for which the loops are compiled away. */
#include "src/world/world.h"

/* Where a batch of rows leaves a table: the `i`th to leave is at `rows[i]` by then, and is replaced
 * by row `last - i`. */
typedef struct departures {
    uint32_t count, last;
    uint32_t rows[RL_BATCH];
} departures;

void rl_table_mark_rows(const rl_table *table, uint32_t first, uint32_t end, uint64_t clock) {
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].kind == RL_COLUMN_STAMP) {
            rl_mark_rows(rl_cell_at(&table->columns[i], 0), first, end, clock);
        }
    }
}

/* Marks the gap that a row has left, since the row that fills it may bring an unseen change. */
static RL_NOINLINE void mark_gap(const rl_store *store, rl_table *table, uint32_t row) {
    table->marked = table->marked < table->count ? table->marked : table->count;
    if (row < table->marked) {
        rl_table_mark_rows(table, row, row + 1, store->world->clock);
    }
}

/* Takes the entities out of `from` and appends them to `to`, which may be NULL. It leaves the cells
 * where they are. */
static RL_INLINE void depart(rl_store *store, rl_table *from, const uint32_t *slots, uint32_t count,
                             rl_table *to, departures *out) {
    rl_entity_record *records = store->records.items;
    relics_entity *entities = from->entities;
    uint32_t last = from->count - 1;
    out->count = count;
    out->last = last;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = out->rows[i] = records[slots[i]].row;
        relics_entity leaving = entities[row];
        entities[row] = entities[last - i];
        records[relics_slot_of(entities[row])].row = row;
        if (to) {
            rl_row_append(store, to, leaving);
        }
    }
    from->count -= count;
    from->departures += count;
    for (uint32_t i = 0; RL_UNLIKELY(from->marked) && i < count; i++) {
        mark_gap(store, from, out->rows[i]);
    }
    if (!from->count) {
        rl_table_deactivate(store, from);
    }
}

/* Closes the gaps in one column, and copies the cells that leave to `to` if it `keeps` them. It is
 * inlined for each `size`. */
static RL_INLINE void shift_sized(const departures *batch, uint32_t count, unsigned char *cells,
                                  bool keeps, unsigned char *to, size_t size) {
    const unsigned char *last = cells + batch->last * size;
    for (size_t i = 0; i < count; i++) {
        unsigned char *cell = cells + batch->rows[i] * size;
        if (keeps) {
            memcpy(to + i * size, cell, size);
        }
        memmove(cell, last - i * size, size);
    }
}

static RL_INLINE void shift_column(const departures *batch, uint32_t count, const rl_column *column,
                                   bool keeps, unsigned char *to) {
    if (column->size == 8) {
        shift_sized(batch, count, column->data, keeps, to, 8);
    } else if (column->size == 4) {
        shift_sized(batch, count, column->data, keeps, to, 4);
    } else if (column->size == 1) {
        shift_sized(batch, count, column->data, keeps, to, 1);
    } else {
        shift_sized(batch, count, column->data, keeps, to, 2);
    }
}

static RL_NOINLINE void drop_references(rl_store *store, const departures *batch,
                                        const rl_column *column) {
    for (uint32_t i = 0; i < batch->count; i++) {
        void *cell = rl_cell_at(column, batch->rows[i]);
        rl_cell_release(store->world, column->kind, cell);
        memmove(cell, rl_cell_at(column, batch->last - i), column->size);
    }
}

/* Closes the gaps in one column whose cells go nowhere. */
static RL_INLINE void drop_cells(rl_store *store, const departures *batch, uint32_t count,
                                 const rl_column *column) {
    if (rl_cell_is_counted(column->kind)) {
        drop_references(store, batch, column);
    } else {
        shift_column(batch, count, column, false, NULL);
    }
}

/* The columns in `to` of an entry of another table's signature, or NULL. Both signatures are
 * sorted, so one merge pass pairs their entries, and `*next` is its position in that of `to`. */
static RL_INLINE const rl_column *columns_in(const rl_table *to, const rl_signature_entry *entry,
                                             const rl_signature_entry **next) {
    for (const rl_signature_entry *end = to->signature + to->signature_length; *next < end;
         ++*next) {
        const rl_signature_entry *kept = *next;
        if (RL_LIKELY(kept->type == entry->type && kept->target == entry->target)) {
            ++*next;
            return to->columns + kept->column;
        }
        if (kept->type == entry->type ? kept->target > entry->target
                                      : kept->type_id > entry->type_id) {
            break;
        }
    }
    return NULL;
}

/* The end of the columns of a table's signature entry. */
static RL_INLINE const rl_column *columns_end(const rl_table *table, uint32_t entry) {
    return table->columns + (entry + 1 < table->signature_length
                                 ? table->signature[entry + 1].column
                                 : table->column_count);
}

static RL_INLINE void move_batch(rl_store *store, rl_table *from, const uint32_t *slots,
                                 uint32_t count, rl_table *to) {
    departures batch;
    uint32_t first = to->count;
    depart(store, from, slots, count, to, &batch);
    const rl_column *column = from->columns;
    const rl_signature_entry *next = to->signature;
    for (uint32_t i = 0; i < from->signature_length; i++) {
        const rl_column *target = columns_in(to, &from->signature[i], &next);
        for (const rl_column *end = columns_end(from, i); column < end; column++) {
            if (target) {
                shift_column(&batch, count, column, true,
                             target++->data + (size_t)first * column->size);
            } else {
                drop_cells(store, &batch, count, column);
            }
        }
    }
}

void rl_row_move(rl_store *store, rl_entity_record *record, rl_table *to) {
    uint32_t slot = (uint32_t)(record - store->records.items);
    move_batch(store, rl_table_of(store, record), &slot, 1, to);
}

void rl_batch_move(rl_store *store, rl_table *from, const uint32_t *slots, uint32_t count,
                   rl_table *to) {
    if (count == 1) {
        rl_row_move(store, &store->records.items[*slots], to);
    } else {
        move_batch(store, from, slots, count, to);
    }
}

static void release_column(rl_store *store, const rl_table *table, const rl_column *column) {
    for (uint32_t row = 0; rl_cell_is_counted(column->kind) && row < table->count; row++) {
        rl_cell_release(store->world, column->kind, rl_cell_at(column, row));
    }
}

void rl_rows_move(rl_store *store, rl_table *from, rl_table *to) {
    const rl_column *column = from->columns;
    const rl_signature_entry *next = to->signature;
    for (uint32_t i = 0; i < from->signature_length; i++) {
        const rl_column *target = columns_in(to, &from->signature[i], &next);
        for (const rl_column *end = columns_end(from, i); column < end; column++) {
            if (target) {
                memcpy(rl_cell_at(target++, to->count), column->data,
                       (size_t)from->count * column->size);
            } else {
                release_column(store, from, column);
            }
        }
    }
    for (uint32_t row = 0; row < from->count; row++) {
        rl_row_append(store, to, from->entities[row]);
    }
    from->count = 0;
    rl_table_deactivate(store, from);
}

static RL_INLINE void remove_batch(rl_store *store, rl_table *from, const uint32_t *slots,
                                   uint32_t count) {
    departures batch;
    depart(store, from, slots, count, NULL, &batch);
    for (uint32_t i = 0; i < from->column_count; i++) {
        drop_cells(store, &batch, count, &from->columns[i]);
    }
}

void rl_row_remove(rl_store *store, const rl_entity_record *record) {
    uint32_t slot = (uint32_t)(record - store->records.items);
    remove_batch(store, rl_table_of(store, record), &slot, 1);
}

void rl_batch_remove(rl_store *store, rl_table *from, const uint32_t *slots, uint32_t count) {
    if (count == 1) {
        rl_row_remove(store, &store->records.items[*slots]);
    } else {
        remove_batch(store, from, slots, count);
    }
}

void rl_table_clear(rl_store *store, rl_table *table) {
    for (uint32_t i = 0; i < table->column_count; i++) {
        release_column(store, table, &table->columns[i]);
    }
    table->count = 0;
    if (table->activation) {
        rl_table_deactivate(store, table);
    }
}
