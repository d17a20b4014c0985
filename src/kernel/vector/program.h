/* A kernel that is ready to run: its steps, and the frames in which they do.
 *
 * A block is first computed and then committed. Computing changes nothing and finds the rows that
 * must exit to the interpreter; committing stores the results for a run of rows that need not. A
 * program without exits may put results straight into their lanes instead.
 *
 * The operations that reach beyond their operands, with those operands and their `detail`:
 *
 *   EXIT(mask) site            These rows need the interpreter.
 *   TALLY(mask)                Counts the rows that passed the query's predicates.
 *   ALIVE(id)                  Whether each entity lives.
 *   LOCATE(id, target) source  Finds each row's place in a located source; gives those with one.
 *   FETCH(found) lane          Reads one lane of those places.
 *   OVERTAKEN(found) source    Whether the place is a live row of this block that comes no later.
 *   SCATTER(found, value, mask) lane
 *   RETAIN(value, mask)        Counts the references that a STORE_STRING is about to make.
 *   STORE_STRING(lane, value, mask)
 *   TOUCH(mask) source         Tells the trackers that watch it which rows have been written.
 *   STAMP(lane, mask)          Marks rows of a monitored component as changed.
 *   PROBE(key, key, mask) lookup
 *   TAGGED(probe) column, tags Whether what each row found has one of these tags.
 *   GATHER(probe) column, half What each row found.
 *   DRAW(mask, low, high) ranged
 *   BEATS(real, integer, whole, mask) fold
 *                              Whether each row would replace a running minimum or maximum.
 *   FOLD(real, integer, whole, mask) fold */
#ifndef RL_KERNEL_VECTOR_PROGRAM_H
#define RL_KERNEL_VECTOR_PROGRAM_H

#include "src/kernel/ir/dag.h"
#include "src/query/query.h"

/* Sources. */

/* A component or edge that the kernel reaches. A located one has a place for each row; any other
 * is the row's own, in the lanes of its table. Source 0 is the table's entities. */
typedef struct rl_source {
    const relics_type *type;
    int yield; /* The query's term for it, or -1. */
    bool located, written;
    bool optional;        /* Some tables may lack it. */
    uint32_t refs_offset; /* Where in a frame's memory its places are. */
} rl_source;

typedef struct rl_row_refs {
    bool same; /* Every row has the first place. */
    rl_component_ref of[RL_BLOCK];
} rl_row_refs;

enum { RL_COLUMN_BITS = 20, RL_TARGET_COLUMN = (1 << RL_COLUMN_BITS) - 1 /* An edge's target. */ };

static inline uint32_t rl_column_detail(uint32_t source, uint32_t column) {
    return source << RL_COLUMN_BITS | column;
}

static inline relics_string *rl_string_in(rl_word word) {
    return (relics_string *)(uintptr_t)word.u; // NOLINT(performance-no-int-to-ptr)
}

/* Lookups remember what a script's table holds under each key that rows have asked for. One that
 * is followed by further keys, as in `path[leg].x`, has a column for each. */

enum { RL_LOOKUP_SIZE = 4 * RL_BLOCK, RL_LOOKUP_KEYS = 2 };

typedef enum rl_tag {
    RL_TAG_NIL,
    RL_TAG_FALSE,
    RL_TAG_TRUE,
    RL_TAG_INTEGER,
    RL_TAG_FLOAT,
    RL_TAG_STRING,
    RL_TAG_TABLE,
    RL_TAG_OTHER,
    RL_TAG_FAILED /* It takes the interpreter to find out. */
} rl_tag;

typedef struct rl_lookup_cache {
    rl_word values[RL_LOOKUP_SIZE][2]; /* A number as a float; an integer or string as itself. */
    uint8_t tags[RL_LOOKUP_SIZE];
    unsigned seen; /* A bit for each tag in use. */
} rl_lookup_cache;

typedef struct rl_lookup {
    struct {
        int64_t keys[RL_LOOKUP_KEYS];
        uint64_t era;
    } entries[RL_LOOKUP_SIZE];
    uint16_t chosen[RL_BLOCK]; /* The entry of each row. */
    uint64_t era;              /* Entries of another are empty. */
    uint32_t filled, asked;    /* Entries in use, and the rows that they have served. */
    bool forgetful;            /* Keys recur too seldom to be worth remembering. */
    uint32_t cache_count;
    rl_lookup_cache *caches;
} rl_lookup;

static inline uint32_t rl_cache_detail(uint32_t lookup, uint32_t cache, uint32_t more) {
    return lookup | cache << 8 | more << 16;
}

void rl_lookup_clear(rl_lookup *lookup);

/* Cells are a script's variables that rows take turns to update. */

typedef struct rl_accumulator {
    rl_tag tag; /* A number or a boolean. */
    double real;
    int64_t integer;
    bool changed;
} rl_accumulator;

typedef enum rl_fold {
    RL_FOLD_ADD,
    RL_FOLD_SUBTRACT,
    RL_FOLD_MULTIPLY,
    RL_FOLD_BOOLEAN, /* Takes the row's bit of `whole`. */
    /* Takes the row's number if it compares with the cell's in one of these ways. */
    RL_FOLD_IF_LESS = 4,
    RL_FOLD_IF_EQUAL = 8,
    RL_FOLD_IF_GREATER = 16,
    RL_FOLD_IF_UNORDERED = 32,
    RL_FOLD_REPLACE = 60
} rl_fold;

static inline uint32_t rl_fold_detail(uint32_t accumulator, uint32_t fold) {
    return accumulator << 8 | fold;
}

/* The state of the world's generator after each row of a block that is held. */
typedef uint64_t rl_generators[RL_BLOCK][RL_COUNT(((relics_world *)NULL)->random)];

/* Programs. */

/* What the details of a graph's nodes refer to. */
typedef struct rl_blueprint {
    rl_source *sources;
    rl_lookup *lookups;
    rl_accumulator *accumulators;
    uint32_t source_count, lookup_count, input_count;
} rl_blueprint;

/* A slot that points into a table, or says whether the table has a source. */
typedef struct rl_link {
    uint16_t reg;
    uint16_t source;
    uint32_t column;
    uint32_t spare; /* For a result that may go straight to its lane: where else it goes. */
    bool presence;
} rl_link;

/* A slot's home: a uniform, or else an offset in a frame's memory. */
typedef struct rl_home {
    rl_word *uniform;
    uint32_t offset;
} rl_home;

typedef struct rl_assumption {
    uint16_t reg;
    rl_word value;
} rl_assumption;

typedef struct rl_program {
    rl_blueprint parts;
    rl_step *setup; /* Computes the uniforms. */
    rl_step *steps; /* Those from `late` on commit. */
    rl_link *links;
    rl_home *homes;
    rl_assumption *assumptions;
    uint16_t *input_registers; /* 0 for an input that nothing uses. */
    uint32_t setup_count, step_count, first_write_back, link_count, register_count,
        assumption_count;
    uint32_t direct_count; /* The steps without the last few, which a direct block does not need. */
    uint32_t first_draw, draw_count; /* The steps that go row by row to draw random numbers. */
    size_t frame_size;
    /* Offsets in a frame: of its slots, of a stand-in for absent lanes, and of rl_generators. */
    uint32_t registers, nowhere, generators;
    uint32_t cost;             /* Of a group of rows, in additions. */
    uint64_t revision;         /* Rises when an input changes. */
    bool stale;                /* An input has changed since the uniforms were computed. */
    bool may_exit;             /* Some row may. */
    bool tallies;              /* It counts its own rows. */
    bool invalidated_by_exit;  /* What it has computed does not outlast an exit. */
    bool reads_other_entities; /* It reads other entities or shared values. */
    bool in_place;    /* It works in the lanes alone, so a direct block may be of any length. */
    bool thread_safe; /* Threads may share its rows. */
} rl_program;

enum { RL_MOST_NODES = 60000 }; /* That a program is made from: slot numbers have 16 bits. */

/* Orders, fuses and allocates the nodes that matter. The program and all of `parts` must come from
 * `arena`; the graph is not needed afterwards. */
rl_program *rl_lower(rl_dag *dag, rl_blueprint parts, rl_arena *arena);

void rl_program_set_input(rl_program *program, uint32_t input, rl_word value);

/* Computes the uniforms if need be, and forgets all lookups. False if the uniforms are not what
 * the program assumes. */
bool rl_program_prepare(rl_program *program);

/* Frames. */

/* Rows of one table, and where it has the query's terms. A program leaves out the rows that lack a
 * term that the query yields, so a span may be a whole table even if the query has `via` or sparse
 * terms. */
typedef struct rl_span {
    const rl_table *table;
    const int32_t *columns;
    uint32_t first, end;
    bool whole;                       /* It is all of its table, or a piece of such a span. */
    bool mixed;                       /* Some rows may not match. */
    bool unfiltered;                  /* And the program cannot tell which. */
    const struct rl_members *members; /* If it has gaps: the rows that are not. */
} rl_span;

typedef struct rl_members {
    uint32_t origin; /* The table's row for bit 0. */
    rl_mask rows;
} rl_members;

static inline bool rl_span_has(const rl_span *span, uint32_t row) {
    return !span->members || rl_mask_has(&span->members->rows, row - span->members->origin);
}

uint32_t rl_members_between(const rl_members *members, uint32_t first, uint32_t end);

/* How many rows a part of a span has, without its gaps. */
static inline uint32_t rl_span_size(const rl_span *span, uint32_t first, uint32_t end) {
    return span->members ? rl_members_between(span->members, first, end) : end - first;
}

/* Moves a loop on to its next span, which is a whole table wherever the loop follows tables. */
bool rl_next_span(rl_loop *loop, rl_span *span);

/* At most how many rows a loop that has just begun has. */
uint64_t rl_loop_size(const rl_loop *loop);

/* For a span just taken from a list: takes in the entities that follow it closely in its table, as
 * those of one depth or those that have changed do. It then has gaps, and `members`. */
void rl_join_spans(rl_loop *loop, rl_span *span, rl_members *members);

/* What a loop has seen of the staged changes, which only grow while it runs. It starts zeroed. */
typedef struct rl_staged_cursor {
    const rl_table *table;
    uint32_t entities, pending_deletes; /* How many of each. */
    uint32_t calm_from;                 /* The row after the last that they concern. */
} rl_staged_cursor;

/* For a loop that is not undisturbed: whether that may matter from `row` of its span on. An exit
 * mostly changes its own entity, which is behind. */
bool rl_staged_ahead(rl_staged_cursor *staged_cursor, const rl_loop *loop, uint32_t row);

/* Fills one entry of each column of a lookup. It may leave by a long jump. */
typedef void rl_resolver(void *context, uint32_t lookup, const int64_t *keys, uint32_t entry);

typedef struct rl_frame {
    rl_block block;
    rl_program *program;
    relics_world *world;
    const rl_plan *plan;
    rl_resolver *resolve;
    void *context;
    rl_span span;  /* What was last computed. */
    uint32_t base; /* The table's row for bit 0 of a mask. */
    bool holding;  /* The block may not be committed whole. */
    bool direct;   /* Results go straight into their lanes. */
    rl_mask computed, exits;
    int exit_site; /* The first EXIT that took a row, or -1. */
    uint64_t rows; /* Committed so far, without those that failed a predicate. */
    bool split;    /* Other threads are running the program too. */
    uint64_t hops; /* The entries of columns that lookups have had filled. */
    bool auditing;
    /* While auditing: steps inside branches, times the rows that took them. */
    uint64_t branch_work;
} rl_frame;

static inline rl_row_refs *rl_row_refs_of(rl_frame *frame, uint32_t source) {
    return (rl_row_refs *)((char *)frame + frame->program->parts.sources[source].refs_offset);
}

/* `memory` is `frame_size` bytes on a cache line. The caller sets the world and the plan. */
rl_frame *rl_frame_init(void *memory, rl_program *program);

/* The end of the longest block that starts at `first`. */
static inline uint32_t rl_block_end(uint32_t first, uint32_t end) {
    uint32_t base = first - first % RL_GROUP;
    return end - base > RL_BLOCK ? base + RL_BLOCK : end;
}

/* Computes a span that is at most a block. Rows that do not match are left out. If `disturbed`,
 * so are those that no longer do, and the others with staged changes exit. */
void rl_frame_compute(rl_frame *frame, const rl_span *span, bool disturbed);

/* The part of that which narrows the live rows. */
void rl_filter_rows(rl_frame *frame, bool disturbed);

/* The first row from `row` on that must exit, or the end of the block. */
uint32_t rl_frame_next_exit(const rl_frame *frame, uint32_t row);

/* Commits computed rows, none of which exits, in order. */
void rl_frame_write_back(rl_frame *frame, uint32_t first, uint32_t end);

/* Computes and commits an undisturbed, sifted span without gaps, for a program without exits. */
void rl_frame_run(rl_frame *frame, const rl_span *span);

/* Runs all of a loop that has just begun, as rl_frame_run() would, on the world's threads. False,
 * with nothing done, if that would not pay or cannot be set up. */
bool rl_frame_run_split(rl_frame *frame, const rl_loop *loop);

/* Whether a program tells by itself which rows of the plan's tables match. */
bool rl_programs_can_filter(const rl_plan *plan);

/* Takes the committed rows' random numbers from the world's generator. */
void rl_write_back_draws(rl_frame *frame);

#define RL_DECLARE_OP(name, ir_type, flags, cost) rl_op_function rl_op_##name;
RL_FRAME_OPS(RL_DECLARE_OP)

#endif
