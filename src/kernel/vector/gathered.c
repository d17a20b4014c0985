/* Gathering the scattered rows of a list into a block, and scattering the results. */
#include "src/kernel/vector/gathered.h"

enum {
    FEWEST_ROWS = 4, /* Fewer do not repay gathering. */
    /* If this many rows are in order and within NEARBY rows, rl_join_spans() does better. */
    SAMPLE = 16,
    NEARBY = 3 * SAMPLE
};

static const rl_entity_record *record_at(const rl_loop *loop, uint32_t offset) {
    relics_entity entity = loop->list.items[loop->at + offset];
    return &loop->query->world->store.records.items[relics_slot_of(entity)];
}

bool rl_loop_is_scattered(const rl_loop *loop) {
    if (!loop->listed || loop->recheck || loop->list.count - loop->at < FEWEST_ROWS) {
        return false;
    }
    const rl_entity_record *first = record_at(loop, 0), *last = first;
    for (uint32_t i = 1; i < SAMPLE && i < loop->list.count - loop->at; i++) {
        const rl_entity_record *next = record_at(loop, i);
        if (next->table != first->table || next->row < last->row ||
            next->row - first->row > NEARBY) {
            return true;
        }
        last = next;
    }
    return false;
}

/* Makes an empty block after the end of the loop's list; NULL if there is no memory. */
static rl_gathered *new_block(const rl_frame *frame, rl_loop *loop) {
    const rl_table *table = rl_table_of(&frame->world->store, record_at(loop, 0));
    uint32_t most_columns = frame->program->table_register_count;
    size_t size = RL_GROUP_BYTES + sizeof(rl_gathered) + most_columns * sizeof(rl_gathered_column) +
                  table->column_count * sizeof(rl_column);
    if (!RL_RESERVE(&frame->world->heap, loop->list, size / sizeof(relics_entity) + 1)) {
        return NULL;
    }
    char *end = (char *)(loop->list.items + loop->list.count);
    rl_gathered *block = (void *)(end + RL_GROUP_BYTES - (uintptr_t)end % RL_GROUP_BYTES);
    block->table = *table;
    block->table.index = block->table.dying = block->column_count = 0;
    block->table.entities = block->entities;
    block->table.columns = (rl_column *)(block->columns + most_columns);
    for (uint32_t i = 0; i < table->column_count; i++) {
        block->table.columns[i] = (rl_column){NULL, table->columns[i].size, table->columns[i].kind};
    }
    rl_table_yield_columns(frame->plan, table, block->firsts);
    return block;
}

static void find_rows(const rl_loop *loop, rl_gathered *block, uint32_t count) {
    const rl_store *store = &loop->query->world->store;
    const rl_entity_record *records = store->records.items;
    rl_table *const *tables = store->tables.items;
    uint32_t first = record_at(loop, 0)->table, others = 0;
    memcpy(block->entities, loop->list.items + loop->at, count * sizeof(relics_entity));
    for (size_t i = 0; i < count; i++) {
        const rl_entity_record *record = &records[relics_slot_of(block->entities[i])];
        block->tables[i] = tables[record->table];
        block->rows[i] = record->row;
        others |= record->table ^ first;
    }
    block->one_table = !others;
    block->table.count = count;
}

/* A table's signature entry for a source that is not located, or NULL. */
static inline const rl_signature_entry *entry_for(const rl_frame *frame, const rl_table *table,
                                                  const rl_source *source) {
    return rl_signature_find(
        table, source->type,
        source->yield < 0 ? 0 : rl_yield(frame->plan, (uint32_t)source->yield)->other);
}

/* Ends the block before the first row that differs from its first in having a source, since a
 * program takes that to be the same for all of a block. */
static void cut_at_other_sources(const rl_frame *frame, rl_gathered *block) {
    const rl_externals *externals = &frame->program->externals;
    for (uint32_t i = 1; !block->one_table && i < externals->source_count; i++) {
        const rl_source *source = &externals->sources[i];
        if (source->located || !source->optional) {
            continue;
        }
        bool present = entry_for(frame, &block->table, source);
        uint32_t count = 1;
        while (count < block->table.count &&
               (entry_for(frame, block->tables[count], source) != NULL) == present) {
            count++;
        }
        block->table.count = count;
    }
}

static void find_homes(const rl_frame *frame, const rl_gathered *block, const rl_source *source,
                       uint32_t column, unsigned char **homes) {
    size_t count = block->table.count;
    if (block->one_table) {
        const rl_table *table = block->tables[0];
        rl_column from = table->columns[entry_for(frame, table, source)->column + column];
        for (size_t i = 0; i < count; i++) {
            homes[i] = rl_cell_at(&from, block->rows[i]);
        }
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const rl_table *table = block->tables[i];
        homes[i] = rl_cell_at(&table->columns[entry_for(frame, table, source)->column + column],
                              block->rows[i]);
    }
}

static RL_INLINE void copy_sized(rl_gathered_column *gathered, size_t count, size_t size, bool in) {
    unsigned char *cells = (unsigned char *)gathered->cells;
    for (size_t i = 0; i < count; i++) {
        unsigned char *home = gathered->homes[i];
        rl_cell_copy(in ? cells + i * size : home, in ? home : cells + i * size, (uint32_t)size);
    }
}

/* Copies the first `count` cells of a column `in` from their homes, or else out to them. */
static RL_INLINE void copy_cells(rl_gathered_column *gathered, size_t count, bool in) {
    if (gathered->column->size == sizeof(rl_word)) {
        copy_sized(gathered, count, sizeof(rl_word), in);
    } else {
        copy_sized(gathered, count, gathered->column->size, in);
    }
}

static void gather_column(const rl_frame *frame, rl_gathered *block,
                          const rl_table_register *bound) {
    const rl_source *source = &frame->program->externals.sources[bound->source];
    const rl_signature_entry *entry = entry_for(frame, &block->table, source);
    rl_column *column = entry ? &block->table.columns[entry->column + bound->column] : NULL;
    if (!column || column->data) {
        return;
    }
    rl_gathered_column *gathered = &block->columns[block->column_count++];
    size_t count = block->table.count;
    column->data = (unsigned char *)gathered->cells;
    gathered->column = column;
    gathered->written = source->written;
    find_homes(frame, block, source, bound->column, gathered->homes);
    copy_cells(gathered, count, true);
    /* The last group is computed whole, and stray bits in it could be slow subnormals. */
    memset(column->data + count * column->size, 0, -count % RL_GROUP * column->size);
}

uint32_t rl_frame_compute_gathered(rl_frame *frame, rl_loop *loop, uint32_t most) {
    rl_gathered *block = new_block(frame, loop);
    if (!block) {
        return 0;
    }
    uint32_t left = loop->list.count - loop->at;
    find_rows(loop, block, left < most ? left : most);
    cut_at_other_sources(frame, block);
    const rl_program *program = frame->program;
    for (uint32_t i = 0; i < program->table_register_count; i++) {
        const rl_table_register *bound = &program->table_registers[i];
        if (bound->source && !bound->presence) {
            gather_column(frame, block, bound);
        }
    }
    rl_span span = {&block->table, block->firsts, .end = block->table.count};
    rl_frame_compute(frame, &span, rl_has_staged_entities(frame->world));
    return span.end;
}

static void scatter_stamps(const rl_gathered *block, const rl_gathered_column *gathered,
                           uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint64_t *home = (uint64_t *)(void *)gathered->homes[i];
        if (*home != gathered->cells[i].u) {
            *home = gathered->cells[i].u;
            rl_mark_row(home - block->rows[i], block->rows[i], *home);
        }
    }
}

void rl_frame_write_back_gathered(rl_frame *frame, rl_loop *loop, uint32_t count) {
    rl_gathered *block = (rl_gathered *)frame->span.table;
    rl_frame_write_back(frame, 0, count);
    for (uint32_t i = 0; i < block->column_count; i++) {
        rl_gathered_column *gathered = &block->columns[i];
        if (gathered->column->kind == RL_COLUMN_STAMP) {
            scatter_stamps(block, gathered, count);
        } else if (gathered->written) {
            copy_cells(gathered, count, false);
        }
    }
    loop->at += count;
    loop->first = loop->count = 0;
}
