/* The stamps of monitored components: for each row, the world's clock at its last change. Every
 * change to an existing row's stamp goes through this header. A row that has just been appended may
 * also get its stamp by a plain copy of the cell. */
#ifndef RL_STORAGE_STAMPS_H
#define RL_STORAGE_STAMPS_H

#include "src/storage/store.h"

/* The stamps, by row, of a monitored type whose first column in a table is `columns`. Only an undo
 * may store through the result. */
static inline uint64_t *rl_stamps(const rl_column *columns, const relics_type *type) {
    return (uint64_t *)(void *)columns[type->schema.column_count].data;
}

/* Records that one row changes now. `clock` is the world's. */
static inline void rl_stamp_row(const rl_column *columns, const relics_type *type, uint32_t row,
                                uint64_t clock) {
    rl_stamps(columns, type)[row] = clock;
}

/* As rl_stamp_row(), for `count` adjacent rows from `first` on. */
static inline void rl_stamp_rows(const rl_column *columns, const relics_type *type, uint32_t first,
                                 uint32_t count, uint64_t clock) {
    for (uint32_t i = 0; i < count; i++) {
        rl_stamp_row(columns, type, first + i, clock);
    }
}

/* Gives any stamp, however old, to a row that was appended after the last loop over its table. */
static inline void rl_stamp_new_row(const rl_column *columns, const relics_type *type, uint32_t row,
                                    uint64_t stamp) {
    rl_stamps(columns, type)[row] = stamp;
}

#endif
