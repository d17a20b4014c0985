/* A program is a kernel's IR lowered to a list of steps. A frame is the memory in which one thread
 * runs it.
 *
 * A block of rows is first computed and then written back. Computing changes nothing in the world,
 * and finds the rows that must exit to the interpreter. Write-back stores the results for a run of
 * rows that need not. When no row can exit, rl_frame_run() does both in one pass, and a block may
 * be direct: its results go straight into their columns, with no store afterwards.
 *
 * src/kernel/ops/ops.h lists the operations, with their operands. */
#ifndef RL_KERNEL_VECTOR_PROGRAM_H
#define RL_KERNEL_VECTOR_PROGRAM_H

#include "src/kernel/ir/dag.h"
#include "src/query/query.h"

/* Sources: locate.c and gather_scatter.c. */

/* A component or edge that a kernel reads or writes. Source 0 stands for the table's entity ids. */
typedef struct rl_source {
    const relics_type *type; /* The component or relationship. */
    int yield;               /* Which of the query's yielded terms it is, or -1 for none. */
    /* LOCATE finds a component reference for each row. Otherwise the source is the row's own, in
     * the columns of its table. */
    bool located;
    bool written;         /* The kernel stores to it. */
    bool optional;        /* Some tables may lack it. */
    uint32_t refs_offset; /* If it is located, the offset of its rl_row_refs in a frame. */
} rl_source;

/* Each row's component reference in a located source. Only the rows that LOCATE found are valid. */
typedef struct rl_row_refs {
    bool same;                     /* All rows share `of[0]`, and the rest is not filled in. */
    rl_component_ref of[RL_BLOCK]; /* The reference for each row. */
} rl_row_refs;

enum {
    RL_COLUMN_BITS = 20, /* The low bits of an rl_column_detail(), which hold the column. */
    /* The column number that stands for an edge's target. It is also the mask of those bits. */
    RL_TARGET_COLUMN = (1 << RL_COLUMN_BITS) - 1,
};

/* Makes the `detail` of an operation on one column of a source. */
static inline uint32_t rl_column_detail(uint32_t source, uint32_t column) {
    return source << RL_COLUMN_BITS | column;
}

/* Returns the string whose address a word holds, without retaining it. */
static inline relics_string *rl_string_in(rl_word word) {
    return (relics_string *)(uintptr_t)word.u; // NOLINT(performance-no-int-to-ptr)
}

/* Lookups: lookup.c. */

enum {
    RL_LOOKUP_SIZE = 4 * RL_BLOCK, /* The entries in a lookup. */
    RL_LOOKUP_KEYS = 2,            /* A key, and the address of its table if that varies by row. */
};

/* The type of a Lua value. */
typedef enum rl_tag {
    RL_TAG_NIL,
    RL_TAG_FALSE,
    RL_TAG_TRUE,
    RL_TAG_INTEGER,
    RL_TAG_FLOAT,
    RL_TAG_STRING,
    RL_TAG_TABLE,
    RL_TAG_OTHER,
    RL_TAG_FAILED /* Only the interpreter can find the value. */
} rl_tag;

/* The values that one table read of a lookup has found, by entry. */
typedef struct rl_lookup_cache {
    /* Word 0 is any number, as a float. Word 1 is an integer, or the address of a string or table.
     */
    rl_word values[RL_LOOKUP_SIZE][2];
    uint8_t tags[RL_LOOKUP_SIZE]; /* The rl_tag of each value. */
    unsigned tags_seen;           /* A bit for each tag found since the lookup was cleared. */
} rl_lookup_cache;

/* A hash table that remembers what a Lua table holds under each key that rows have asked for. It
 * has a cache for each table read: `path[leg].x` has one for `path[leg]` and one for its `x`. */
typedef struct rl_lookup {
    /* The hash table, which is probed linearly. */
    struct {
        int64_t keys[RL_LOOKUP_KEYS]; /* Integers, entity ids or addresses. */
        uint64_t epoch;               /* The entry is empty unless this is the lookup's epoch. */
    } entries[RL_LOOKUP_SIZE];
    uint16_t row_entries[RL_BLOCK]; /* The entry that PROBE found for each row of the block. */
    uint64_t epoch;                 /* Raising it empties every entry. */
    uint32_t filled;                /* The number of entries in use. */
    uint32_t probes;                /* The number of rows that those entries have served. */
    bool starts_uncached;           /* The tables are the rows' own, so keys never recur. */
    bool uncached;                  /* Keys seldom recur, so each row asks the Lua table afresh. */
    uint32_t cache_count;           /* The length of `caches`. */
    rl_lookup_cache *caches;        /* One for each table read. */
} rl_lookup;

/* Makes the `detail` of an operation on one cache of a lookup. `argument` is the set of tags for
 * TAGGED, or the index of the word for GATHER. */
static inline uint32_t rl_cache_detail(uint32_t lookup, uint32_t cache, uint32_t argument) {
    return lookup | cache << 8 | argument << 16;
}

/* Empties a lookup, and turns its caching back on unless it `starts_uncached`. */
void rl_lookup_clear(rl_lookup *lookup);

/* Reads Lua tables under the keys of `count` entries of a lookup, and fills those entries in each
 * of its caches. It may leave by a long jump. */
typedef void rl_resolver(void *context, uint32_t lookup, const uint16_t *entries, uint32_t count);

/* Accumulators: reductions.c. */

/* The current value of a script variable that rows update, one after another. */
typedef struct rl_accumulator {
    rl_tag tag;      /* The value's type: a number or a boolean. */
    double as_float; /* The value as a float, even if it is an integer. */
    int64_t integer; /* The value, if it is an integer. */
    bool changed;    /* A row has updated it. The caller clears this on storing the variable. */
} rl_accumulator;

/* How a row's number updates an accumulator. */
typedef enum rl_reduction {
    RL_REDUCE_ADD,
    RL_REDUCE_SUBTRACT,
    RL_REDUCE_MULTIPLY,
    RL_REDUCE_BOOLEAN, /* Assigns a boolean: the row's bit of the `is_integer` operand. */
    /* These four can be combined. They assign the row's number if it compares with the
     * accumulator's in one of these ways. */
    RL_REDUCE_IF_LESS = 4,
    RL_REDUCE_IF_EQUAL = 8,
    RL_REDUCE_IF_GREATER = 16,
    RL_REDUCE_IF_UNORDERED = 32,
    RL_REDUCE_REPLACE = 60 /* All four, so it always assigns. */
} rl_reduction;

/* Makes the `detail` of an operation on an accumulator. `reduction` is an rl_reduction. */
static inline uint32_t rl_reduce_detail(uint32_t accumulator, uint32_t reduction) {
    return accumulator << 8 | reduction;
}

/* Host functions: calls.c. */

enum { RL_MAX_ARGUMENTS = 16 };

/* A function from numbers to a number, which changes nothing. */
typedef struct rl_function {
    double (*call)(void *context, const double *in); /* Computes one row. */
    /* Computes `count` rows, where `in[i][row]` gives `out[row]`; or NULL. */
    void (*block)(void *context, const double *const *in, double *out, size_t count);
    void *context;      /* The first argument of either. */
    int argument_count; /* At most RL_MAX_ARGUMENTS. */
    /* Whether it reads the fields of a type; NULL if it is pure. */
    bool (*reads)(void *context, const relics_type *type);
    /* With `reads`, whether a change to one entity may have changed its results; or NULL. */
    bool (*is_affected)(void *context, relics_entity entity);
} rl_function;

/* The part of a frame in which a call's arguments and results are gathered. */
typedef struct rl_call_buffers {
    rl_word in[RL_MAX_ARGUMENTS][RL_BLOCK]; /* Each argument's rows. */
    double out[RL_BLOCK];                   /* The results of the function's `block`. */
} rl_call_buffers;

/* Returns how many of a function's arguments are operands of its CALL. */
static inline int rl_direct_arguments(const rl_function *function) {
    return function->argument_count > RL_OPERANDS ? RL_OPERANDS - 1 : function->argument_count;
}

/* Makes the `detail` of the next ARGUMENT node. It is unique, because all calls share the buffers,
 * and so no two may share such a node. */
static inline uint32_t rl_argument_detail(const rl_dag *dag, int argument) {
    return dag->count * RL_MAX_ARGUMENTS + (uint32_t)argument;
}

/* Programs: lower.c. */

/* What lies outside the IR, and is referred to by index in the `detail` of its nodes. */
typedef struct rl_externals {
    rl_source *sources;           /* The components and edges that the kernel uses. */
    rl_lookup *lookups;           /* The Lua tables that it indexes by a row's value. */
    rl_accumulator *accumulators; /* The script variables that it updates. */
    rl_function *functions;       /* The host functions that it calls; NULL if there are none. */
    uint32_t source_count, lookup_count, function_count; /* The lengths of those arrays. */
    uint32_t input_count; /* One more than the highest `detail` of an INPUT. */
} rl_externals;

/* A register that depends on the table, and so is set up again for each block. It points into a
 * column, or is a mask that says whether the table has a source. */
typedef struct rl_table_register {
    uint16_t reg;    /* The register's number. */
    uint16_t source; /* The index of the source. */
    uint32_t column; /* The column, counted from the source's first. */
    /* For a result that goes straight into its column, the offset in a frame where it goes instead
     * when the block is not direct. Otherwise 0. */
    uint32_t scratch_offset;
    bool presence; /* It is the mask of a PRESENT. */
    int8_t yield;  /* If it is simply a column of a yielded term, that term's number; else -1. */
} rl_table_register;

/* Where a register's contents are. */
typedef struct rl_register_location {
    rl_word *uniform; /* A uniform's one group of rows, which all frames share, or NULL. */
    uint32_t offset;  /* For any other register, its offset in a frame. */
} rl_register_location;

/* A uniform that the compiler treated as a constant. See rl_assume(). */
typedef struct rl_assumption {
    uint16_t reg;  /* The uniform's register. */
    rl_word value; /* The program is valid only while the uniform has this value. */
} rl_assumption;

/* A kernel that is ready to run. */
typedef struct rl_program {
    rl_externals externals; /* The sources, lookups and accumulators that its steps refer to. */
    rl_step *setup;         /* The steps that compute uniforms from inputs. */
    rl_step *steps;         /* The steps for each block, followed by a zeroed one. */
    rl_table_register *table_registers; /* The registers to set up for each block. */
    rl_register_location *locations;    /* Where each register is. */
    rl_assumption *assumptions;         /* What rl_program_prepare() checks. */
    uint16_t *input_registers;          /* The register of each input, or 0 if nothing uses it. */
    uint32_t setup_count, step_count;   /* The lengths of `setup` and `steps`. */
    uint32_t first_write_back; /* The steps before this one compute; the rest write back. */
    /* The lengths of `table_registers`, `locations` and `assumptions`. */
    uint32_t table_register_count, register_count, assumption_count;
    /* For each set of a block's states, the number of steps less the final ones that it skips. */
    uint32_t needed_steps[RL_BLOCK_STATES];
    uint32_t first_draw, draw_count; /* The steps that go row by row to draw random numbers. */
    size_t frame_size;               /* The bytes that a frame needs, the rl_frame included. */
    uint32_t registers_offset;       /* The offset in a frame of the pointers to its registers. */
    uint32_t absent_column_offset;   /* The offset of a stand-in for columns that a table lacks. */
    uint32_t exit_sites_offset;      /* The offset of the frame's `exit_sites`. */
    uint32_t saved_cells_offset;     /* The offset of a block of cells for each table register. */
    uint32_t random_states_offset;   /* The offset of the rl_random_states. */
    uint32_t call_buffers_offset;    /* The offset of the rl_call_buffers. */
    uint32_t cost;                   /* The time for a group of rows, in vector additions. */
    uint32_t branch_cost;            /* The part of `cost` that is inside branches. */
    uint64_t revision;               /* It rises whenever an input changes. */
    bool stale;                      /* An input has changed since the uniforms were computed. */
    bool may_exit;                   /* At least one step can hand a row to the interpreter. */
    bool counts_rows;          /* A step adds to the frame's `rows`, so the executor does not. */
    bool invalidated_by_exit;  /* After an exit, the rest of the block must be computed again. */
    bool survives_local_exit;  /* Even so, not if that has changed only its own entity. */
    bool reads_other_entities; /* It reads other entities, sparse edges or shared values. */
    bool reads_liveness;       /* It asks whether other entities are alive. */
    bool in_place; /* It needs no memory but the columns, so a direct block can have any length. */
    bool thread_safe; /* Its rows may be shared among threads. */
} rl_program;

/* The most nodes that rl_lower() may be given, because register numbers have 16 bits. */
enum { RL_MAX_NODES = 60000 };

/* Lowers a graph to a program, which is allocated in `arena`. The arrays of `externals` must come
 * from `arena` too. The graph is modified, and is not needed afterwards. */
rl_program *rl_lower(rl_dag *dag, rl_externals externals, rl_arena *arena);

/* Spans: spans.c. */

/* A run of rows of one table. A program skips the rows that lack a term that the query yields, so a
 * span may be a whole table even if the query has `via` or sparse terms. */
typedef struct rl_span {
    const rl_table *table;  /* The table that has the rows. */
    const int32_t *columns; /* For each yielded term, its first column; negative if it has none. */
    uint32_t first, end;    /* The first row, and the row after the last. */
    bool whole_table;       /* It is all of its table, or a piece of a span that is. */
    bool mixed;             /* Some of its rows may not match the query. */
    bool unfiltered;        /* It is mixed, and the program alone cannot tell which rows match. */
    const struct rl_row_subset *subset; /* If it has gaps, the rows that belong to it; else NULL. */
} rl_span;

/* The rows of a span that has gaps. Such a span is at most a block long. */
typedef struct rl_row_subset {
    uint32_t origin; /* The table's row for bit 0. */
    rl_mask rows;    /* A bit for each row that belongs to the span. */
} rl_row_subset;

/* Returns whether a row between the ends of a span belongs to it, and is not in a gap. */
static inline bool rl_span_has(const rl_span *span, uint32_t row) {
    return !span->subset || rl_mask_has(&span->subset->rows, row - span->subset->origin);
}

/* Counts the rows of `subset` from `first` up to, but not including, `end`. */
uint32_t rl_subset_count(const rl_row_subset *subset, uint32_t first, uint32_t end);

/* Counts the rows of a span from `first` up to `end`, leaving out its gaps. */
static inline uint32_t rl_span_size(const rl_span *span, uint32_t first, uint32_t end) {
    return span->subset ? rl_subset_count(span->subset, first, end) : end - first;
}

/* Moves a loop on to its next span, and returns false at the end. Unless the loop follows a list of
 * entities, the span is a whole table. */
bool rl_next_span(rl_loop *loop, rl_span *span);

/* Returns an upper bound on the number of rows in a loop that has just begun. */
uint64_t rl_loop_size(const rl_loop *loop);

/* Extends a span just taken from a list with the next entities of the list, while they follow
 * closely in its table, as those of one depth or those that have changed tend to. If there are any,
 * the span has gaps, and points to `subset`, which must outlive it. */
void rl_join_spans(rl_loop *loop, rl_span *span, rl_row_subset *subset);

/* How far a loop has read the stage, which only grows while the loop runs. It starts zeroed. */
typedef struct rl_staged_cursor {
    const rl_table *table;              /* The table that the other fields are about. */
    uint32_t entities, pending_deletes; /* How many items of these two lists it has read. */
    uint32_t unaffected_from;           /* The row after the last that those items concern. */
} rl_staged_cursor;

/* Returns whether staged changes may affect the loop's span from `row` on. Ask this when
 * rl_loop_span_unchanged() is false: a row that exits mostly changes only its own entity, which the
 * loop has passed. */
bool rl_staged_ahead(rl_staged_cursor *cursor, const rl_loop *loop, uint32_t row);

/* Returns whether a program can tell by itself which rows of the plan's tables match. */
bool rl_programs_can_filter(const rl_plan *plan);

typedef struct rl_frame rl_frame;

/* Narrows the live rows of a block, as rl_frame_compute() describes. */
void rl_filter_rows(rl_frame *frame, bool check_staged);

/* Running: execute.c. */

/* The part of rl_program_set_input() that follows a change. */
void rl_program_change_input(rl_program *program, uint16_t reg, rl_word value);

/* Sets the value of an input. Call rl_program_prepare() before the program next runs. */
static inline void rl_program_set_input(rl_program *program, uint32_t input, rl_word value) {
    uint16_t reg = program->input_registers[input];
    if (reg && program->locations[reg].uniform[0].u != value.u) {
        rl_program_change_input(program, reg, value);
    }
}

/* Computes the uniforms if an input has changed, and clears all lookups. Returns false if an
 * assumption does not hold, in which case the program must not run. */
bool rl_program_prepare(rl_program *program);

/* One thread's state in a run of a program. The memory for its registers follows it. */
struct rl_frame {
    rl_block block;       /* It comes first, so that an operation can cast its block to a frame. */
    rl_program *program;  /* The program that it runs. */
    relics_world *world;  /* The world of the rows. The caller sets it. */
    const rl_plan *plan;  /* The plan of the loop's query. The caller sets it. */
    rl_resolver *resolve; /* Fills the entries of lookups. The caller sets it, if there are any. */
    void *context;        /* The first argument of `resolve`. */
    rl_span span;         /* The rows of the current block. */
    uint32_t base;        /* The table's row for bit 0 of a mask: a multiple of RL_GROUP. */
    bool speculative;     /* Some of the block's rows may never be written back. */
    uint8_t states;       /* The block's set of RL_DIRECT and RL_UNTRACKED. */
    rl_mask computed;     /* The rows that rl_frame_compute() ran the steps on. */
    rl_mask exits;        /* The rows that need the interpreter. */
    uint16_t *exit_sites; /* For each computed row that exits, the `detail` of its first EXIT. */
    uint64_t rows;        /* The number of rows written back, less those that failed a predicate. */
    rl_mask passed; /* If the program counts rows, those of the last write-back that it counted. */
    bool parallel;  /* Other threads are running the program too. */
    uint64_t cache_fills;    /* The values that `resolve` has cached. It adds more for slow ones. */
    bool counts_branch_work; /* Whether to keep the next two counts, which takes time. */
    /* The sum, over the steps run inside branches, of the rows that took the branch. */
    uint64_t branch_work;
    uint64_t
        branch_cost; /* The sum, over the same steps, of their costs times the rows computed. */
};

/* Returns the component references of a located source. */
static inline rl_row_refs *rl_row_refs_of(rl_frame *frame, uint32_t source) {
    return (rl_row_refs *)((char *)frame + frame->program->externals.sources[source].refs_offset);
}

/* Makes a frame in `memory`, which is the program's `frame_size` bytes and starts on a cache line.
 * The caller then sets the world and the plan. */
rl_frame *rl_frame_init(void *memory, rl_program *program);

/* Returns the end of the longest block that starts at row `first` and does not pass `end`. */
static inline uint32_t rl_block_end(uint32_t first, uint32_t end) {
    uint32_t base = first - first % RL_GROUP;
    return end - base > RL_BLOCK ? base + RL_BLOCK : end;
}

/* Computes a span that is at most a block, leaving out the rows that do not match the query.
 * Set `check_staged` if staged changes may affect it. Rows that no longer match are then left out
 * too, and any others with staged changes exit. */
void rl_frame_compute(rl_frame *frame, const rl_span *span, bool check_staged);

/* Returns the first row of the table, from `row` on, that must exit, or the end of the block. */
static inline uint32_t rl_frame_next_exit(const rl_frame *frame, uint32_t row) {
    uint32_t exit = frame->base + rl_mask_find(&frame->exits, row - frame->base, true);
    return exit < frame->span.end ? exit : frame->span.end;
}

/* Returns the row after the adjacent exits that start at `row`. */
static inline uint32_t rl_frame_exits_end(const rl_frame *frame, uint32_t row) {
    return frame->base + rl_mask_find(&frame->exits, row - frame->base, false);
}

/* Returns the `detail` of the first EXIT that took a row, or -1 if staged changes made it exit. */
static inline int rl_frame_exit_site(const rl_frame *frame, uint32_t row) {
    row -= frame->base;
    return rl_mask_has(&frame->computed, row) ? frame->exit_sites[row] : -1;
}

/* Writes back the computed rows from `first` up to `end`, none of which may exit. The runs of a
 * block must be written back in order. */
void rl_frame_write_back(rl_frame *frame, uint32_t first, uint32_t end);

/* Copies the cells that the block's rows from `first` on have in the program's columns. */
void rl_frame_save_cells(rl_frame *frame, uint32_t first);

/* Returns whether those cells are as they were then, in the rows from `first` up to `end`. */
bool rl_frame_cells_unchanged(rl_frame *frame, uint32_t first, uint32_t end);

enum { RL_MAX_COPIES = 16 };

/* A block's write-back as plain copies, which have little cost to start. */
typedef struct rl_copies {
    uint32_t count; /* How many columns are written. */
    struct {
        rl_word *to;         /* The column's cell for the block's `base`. */
        const rl_word *from; /* The register that is stored there. */
    } columns[RL_MAX_COPIES];
} rl_copies;

/* Describes the write-back of a computed block, or returns false if it needs more than copies. The
 * description holds until a tracker is added. */
bool rl_frame_find_copies(const rl_frame *frame, rl_copies *copies);

/* As rl_frame_write_back(), with the block's copies. */
static inline void rl_frame_copy_back(rl_frame *frame, const rl_copies *copies, uint32_t first,
                                      uint32_t end) {
    uint32_t at = first - frame->base;
    for (uint32_t i = 0; i < copies->count; i++) {
        memmove(copies->columns[i].to + at, copies->columns[i].from + at,
                (end - first) * sizeof(rl_word));
    }
    frame->rows += end - first;
}

/* Computes and writes back a span of any length. The program must have no exits, and the span must
 * have no gaps, and be neither `unfiltered` nor affected by staged changes. */
void rl_frame_run(rl_frame *frame, const rl_span *span);

/* As rl_frame_run(), for all of a table. It costs less to start. */
void rl_frame_run_table(rl_frame *frame, const rl_table *table, const int32_t *columns);

/* Threads: parallel.c. */

/* Is told that `rows` more rows have run, in `blocks` blocks, and that no job is running. The
 * frame's counts include those of every job. It may leave by a long jump, but not use the world. */
typedef void rl_progress_fn(void *context, uint64_t rows, uint64_t blocks);

/* Runs all of a loop that has just begun, as rl_frame_run() would, on the world's threads. Returns
 * false, having run no row, if that is unsafe, would not pay or cannot be set up. Unless `progress`
 * is NULL, the rows run in rounds of a few milliseconds, in loop order, and it follows each. */
bool rl_frame_run_parallel(rl_frame *frame, const rl_loop *loop, rl_progress_fn *progress,
                           void *context);

/* Random numbers: draws.c. */

/* The state of the world's generator after each row of a speculative block. */
typedef uint64_t rl_random_states[RL_BLOCK][RL_COUNT(((relics_world *)NULL)->random)];

/* Advances the world's generator past the numbers that the rows being written back have drawn. */
void rl_write_back_draws(rl_frame *frame);

/* Declares rl_op_NAME(), the code of each operation in RL_FRAME_OPS. */
#define RL_DECLARE_OP(name, ir_type, flags, cost) rl_op_function rl_op_##name;
RL_FRAME_OPS(RL_DECLARE_OP)

#endif
