/* Copying one value between its struct form and one row of columns. Most values have so few fields
 * that a call would cost as much as the copy, so these are inlined. `columns` is the first column
 * of a type that is not shared. */
#ifndef RL_STORAGE_CELLS_H
#define RL_STORAGE_CELLS_H

#include "src/storage/stamps.h"

/* Copies one cell to or from a row. Each size has its own branch, so the row needs no multiply. */
static RL_INLINE void rl_row_copy_cell(const rl_column *column, size_t row, void *to,
                                       const void *from, bool stores) {
#define RL_COPY(size)                                                                              \
    (stores ? memcpy(column->data + row * (size), from, size)                                      \
            : memcpy(to, column->data + row * (size), size))
    if (RL_LIKELY(column->size == 8)) {
        RL_COPY(8);
    } else if (RL_LIKELY(column->size == 4)) {
        RL_COPY(4);
    } else if (column->size == 1) {
        RL_COPY(1);
    } else {
        RL_COPY(2);
    }
#undef RL_COPY
}

/* Copies a row into a struct, which borrows its strings and `any` values. */
static RL_INLINE void rl_row_load(const rl_schema *schema, const rl_column *columns, size_t row,
                                  void *out) {
    const rl_column_layout *layout = schema->columns;
    for (const rl_column_layout *end = layout + schema->column_count; layout != end; layout++) {
        rl_row_copy_cell(columns++, row, (unsigned char *)out + layout->offset, NULL, false);
    }
}

/* Stores the fields that `value` gives into a row, and the others from the struct `base`, unless
 * that is NULL. `value` may be NULL too. It counts no references. */
static RL_INLINE void rl_row_store(const rl_schema *schema, const rl_column *columns, size_t row,
                                   const relics_value *value, const unsigned char *base) {
    const rl_column_layout *layout = schema->columns, *end = layout + schema->column_count;
    const unsigned char *data = value ? value->data : NULL;
    if (data && value->given) {
        for (const bool *given = value->given; layout != end; layout++, columns++) {
            const unsigned char *from = given[layout->field] ? data : base;
            if (from) {
                rl_row_copy_cell(columns, row, NULL, from + layout->offset, true);
            }
        }
        return;
    }
    data = data ? data : base;
    for (; data && layout != end; layout++) {
        rl_row_copy_cell(columns++, row, NULL, data + layout->offset, true);
    }
}

/* Retains the strings and `any` values in a row. It is in value.c. */
void rl_row_retain(relics_world *world, const rl_schema *schema, const rl_column *columns,
                   uint32_t row);

/* Fills the uninitialised cells of a row that has just been appended, as rl_row_store() does, and
 * retains their references. A monitored type gets `stamp`. */
static RL_INLINE void rl_row_init(relics_world *world, const relics_type *type,
                                  const rl_column *columns, uint32_t row, const relics_value *value,
                                  const unsigned char *base, uint64_t stamp) {
    rl_row_store(&type->schema, columns, row, value, base);
    if (RL_UNLIKELY(type->schema.has_refs)) {
        rl_row_retain(world, &type->schema, columns, row);
    }
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamp_new_row(columns, type, row, stamp);
    }
}

#endif
