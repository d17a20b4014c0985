/* The stamps of monitored components: for each row, the world's clock at its last change. Every
 * change to an existing row's stamp goes through this header. A row that has just been appended may
 * also get its stamp by a plain copy of the cell.
 *
 * A column of stamps is summarised by marks at three levels: one for each group of rows, one for
 * each region of groups, and one for the table. A mark is the clock when one of its rows was last
 * stamped or replaced, so a search for changes skips whatever has an old mark. A mark that is too
 * new only costs time, and so an undo leaves marks alone.
 *
 * Appending a row marks nothing. The rows from the table's `marked` on are marked when the table is
 * next searched, so that spawning pays nothing for this. */
#ifndef RL_STORAGE_STAMPS_H
#define RL_STORAGE_STAMPS_H

#include "src/platform/atomics.h"
#include "src/storage/store.h"

/* The rows that one mark covers, at the two lower levels. */
enum { RL_MARK_GROUP = 32, RL_MARK_REGION = 64 * RL_MARK_GROUP };

/* A mark. The threads of a kernel may store the same clock into it at once. */
typedef rl_atomic_word rl_mark;

/* The table's mark. Marks lie before their column's first stamp, and run backwards from it: the
 * table's, and then each region's followed by those of its groups. So finding one needs no size. */
static inline rl_mark *rl_table_mark(uint64_t *stamps) {
    return (rl_mark *)stamps - 1;
}

/* The mark of the region that has a row. */
static inline rl_mark *rl_region_mark(uint64_t *stamps, size_t row) {
    return (rl_mark *)stamps - 2 - row / RL_MARK_REGION * (RL_MARK_REGION / RL_MARK_GROUP + 1);
}

/* The mark of the group that has a row. */
static inline rl_mark *rl_group_mark(uint64_t *stamps, size_t row) {
    return (rl_mark *)stamps - 3 - row / RL_MARK_REGION - row / RL_MARK_GROUP;
}

/* How many marks a column of `capacity` stamps has room for. */
static inline uint64_t rl_mark_count(uint64_t capacity) {
    return 3 + capacity / RL_MARK_REGION + capacity / RL_MARK_GROUP;
}

/* Makes the searches that last ran before `clock` look at a row again. */
static inline void rl_mark_row(uint64_t *stamps, size_t row, uint64_t clock) {
    RL_ATOMIC_STORE(rl_group_mark(stamps, row), clock);
    RL_ATOMIC_STORE(rl_region_mark(stamps, row), clock);
    RL_ATOMIC_STORE(rl_table_mark(stamps), clock);
}

/* As rl_mark_row(), for the rows from `first` up to `end`. */
static inline void rl_mark_rows(uint64_t *stamps, size_t first, size_t end, uint64_t clock) {
    for (size_t row = first; row < end; row += RL_MARK_GROUP - row % RL_MARK_GROUP) {
        rl_mark_row(stamps, row, clock);
    }
}

/* As rl_mark_rows(), in every column of stamps that a table has. It is in rows.c. */
void rl_table_mark_rows(const rl_table *table, uint32_t first, uint32_t end, uint64_t clock);

/* The stamps, by row, of a monitored type whose first column in a table is `columns`. Only an undo
 * may store through the result. */
static inline uint64_t *rl_stamps(const rl_column *columns, const relics_type *type) {
    return (uint64_t *)(void *)columns[type->schema.column_count].data;
}

/* As rl_stamps(), for a table; NULL if the table lacks the type. */
static inline uint64_t *rl_stamps_in(const rl_table *table, const relics_type *type) {
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    return entry ? rl_stamps(table->columns + entry->column, type) : NULL;
}

/* Records that one row changes now. `clock` is the world's. */
static inline void rl_stamp_row(const rl_column *columns, const relics_type *type, uint32_t row,
                                uint64_t clock) {
    uint64_t *stamps = rl_stamps(columns, type);
    stamps[row] = clock;
    rl_mark_row(stamps, row, clock);
}

/* As rl_stamp_row(), for `count` adjacent rows from `first` on. */
static inline void rl_stamp_rows(const rl_column *columns, const relics_type *type, uint32_t first,
                                 uint32_t count, uint64_t clock) {
    uint64_t *stamps = rl_stamps(columns, type);
    size_t end = (size_t)first + count;
    for (size_t row = first; row < end; row++) {
        stamps[row] = clock;
    }
    rl_mark_rows(stamps, first, end, clock);
}

/* Gives any stamp, however old, to a row that was appended after the last loop over its table. */
static inline void rl_stamp_new_row(const rl_column *columns, const relics_type *type, uint32_t row,
                                    uint64_t stamp) {
    rl_stamps(columns, type)[row] = stamp;
}

#endif
