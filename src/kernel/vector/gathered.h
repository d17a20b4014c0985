/* Runs a program on rows that are scattered, as those of a sorted or parents-first list are.
 *
 * The next entities of the list, from any tables, are gathered into a block: the cells that the
 * program uses are copied into a stand-in table, in the order of the list. The program computes and
 * writes back there as it would anywhere, and the cells that it stores are then scattered to their
 * rows. No script may run in between. */
#ifndef RL_KERNEL_VECTOR_GATHERED_H
#define RL_KERNEL_VECTOR_GATHERED_H

#include "src/kernel/vector/program.h"

/* One column of a gathered block. */
typedef struct rl_gathered_column {
    _Alignas(RL_GROUP_BYTES) rl_word cells[RL_BLOCK]; /* The copies, packed as in any column. */
    unsigned char *homes[RL_BLOCK];                   /* Where each was copied from. */
    const rl_column *column;                          /* The stand-in table's column. */
    bool written;                                     /* The program may store into it. */
} rl_gathered_column;

/* A block of gathered rows. */
typedef struct rl_gathered {
    /* The stand-in. It has the signature of the first row's table, and an index of zero. Only its
     * ids and the program's columns are filled in. */
    rl_table table;
    int32_t firsts[RELICS_MAX_YIELDS]; /* What rl_table_yield_columns() gives for it. */
    const rl_table *tables[RL_BLOCK];  /* Each row's own table. */
    uint32_t rows[RL_BLOCK];           /* Its row there. */
    bool one_table;                    /* All of `tables` are the same. */
    uint32_t column_count;             /* The length of `columns`. */
    _Alignas(RL_GROUP_BYTES) relics_entity entities[RL_BLOCK]; /* The stand-in's ids. */
    rl_gathered_column columns[];                              /* The program's columns. */
} rl_gathered;

/* The gathered block that a frame is running, or NULL if its rows are a real table's. */
static inline const rl_gathered *rl_gathered_in(const rl_frame *frame) {
    return frame->span.table->index ? NULL : (const rl_gathered *)frame->span.table;
}

/* Whether a loop follows a list whose next entities are worth gathering. */
bool rl_loop_is_scattered(const rl_loop *loop);

/* Gathers at most `most` of the next entities of such a loop, and computes them as
 * rl_frame_compute() does. Returns how many, or zero if there is no memory. The block lives in the
 * spare capacity of the loop's list, so that a long jump cannot leak it. */
uint32_t rl_frame_compute_gathered(rl_frame *frame, rl_loop *loop, uint32_t most);

/* Writes back the first `count` rows of that block, none of which may exit, to their own tables.
 * The loop moves past them, and has no current span. */
void rl_frame_write_back_gathered(rl_frame *frame, rl_loop *loop, uint32_t count);

#endif
