/* Reductions of rows into accumulators: sums, products, minima, maxima and assignments. They go row
 * by row, and within a row step by step, so that rounding and ties come out as in the
 * interpreter. */
#include "src/kernel/vector/program.h"

/* Each row's Lua number: as a float, and also as an integer in the rows of `is_integer`. */
typedef struct numbers {
    rl_operand as_float, integer;
    const rl_mask *is_integer;
} numbers;

static numbers numbers_of(const rl_step *step, const rl_block *block) {
    return (numbers){rl_operand_of(step, block, 0), rl_operand_of(step, block, 1),
                     block->registers[step->in[2]]};
}

static inline rl_accumulator number_at(const numbers *from, uint32_t row) {
    return (rl_accumulator){.tag =
                                rl_mask_has(from->is_integer, row) ? RL_TAG_INTEGER : RL_TAG_FLOAT,
                            .as_float = rl_word_at(from->as_float, row).f,
                            .integer = rl_word_at(from->integer, row).i,
                            .changed = true};
}

static rl_accumulator *accumulator_of(const rl_step *step, const rl_block *block) {
    return &((const rl_frame *)block)->program->externals.accumulators[step->detail >> 8];
}

/* Compares two Lua numbers exactly, and returns the one RL_REDUCE_IF_* that holds. */
static inline unsigned compare(const rl_accumulator *a, const rl_accumulator *b) {
    if (a->as_float != b->as_float) {
        return a->as_float < b->as_float   ? RL_REDUCE_IF_LESS
               : a->as_float > b->as_float ? RL_REDUCE_IF_GREATER
                                           : RL_REDUCE_IF_UNORDERED;
    }
    if (a->tag == RL_TAG_FLOAT && b->tag == RL_TAG_FLOAT) {
        return RL_REDUCE_IF_EQUAL;
    }
    /* The floats may be equal only because an integer was rounded. */
    if (a->tag != b->tag && a->as_float == 0x1p63) {
        return a->tag == RL_TAG_FLOAT ? RL_REDUCE_IF_GREATER : RL_REDUCE_IF_LESS;
    }
    int64_t left = a->tag == RL_TAG_FLOAT ? (int64_t)a->as_float : a->integer;
    int64_t right = b->tag == RL_TAG_FLOAT ? (int64_t)b->as_float : b->integer;
    return left < right   ? RL_REDUCE_IF_LESS
           : left > right ? RL_REDUCE_IF_GREATER
                          : RL_REDUCE_IF_EQUAL;
}

static inline void reduce(rl_accumulator *accumulator, unsigned reduction, rl_accumulator next) {
    if (reduction == RL_REDUCE_BOOLEAN) {
        accumulator->tag = next.tag == RL_TAG_INTEGER ? RL_TAG_TRUE : RL_TAG_FALSE;
    } else if (reduction > RL_REDUCE_BOOLEAN) {
        if (reduction == RL_REDUCE_REPLACE || compare(&next, accumulator) & reduction) {
            *accumulator = next;
        }
    } else if (accumulator->tag == RL_TAG_INTEGER && next.tag == RL_TAG_INTEGER) {
        uint64_t a = (uint64_t)accumulator->integer;
        uint64_t b = (uint64_t)next.integer;
        accumulator->integer = (int64_t)(reduction == RL_REDUCE_ADD        ? a + b
                                         : reduction == RL_REDUCE_SUBTRACT ? a - b
                                                                           : a * b);
        accumulator->as_float = (double)accumulator->integer;
    } else {
        double a = accumulator->as_float;
        double b = next.as_float;
        accumulator->tag = RL_TAG_FLOAT;
        accumulator->as_float = reduction == RL_REDUCE_ADD        ? a + b
                                : reduction == RL_REDUCE_SUBTRACT ? a - b
                                                                  : a * b;
    }
}

/* Returns the first row with the least or greatest number, or RL_BLOCK if none is better than
 * `best`. */
static uint32_t find_extreme(double best, bool greatest, rl_operand as_float, rl_mask rows) {
    uint32_t winner = RL_BLOCK;
    double sign = greatest ? -1 : 1;
    best *= sign;
    RL_EACH_ROW(row, rows) {
        double next = rl_word_at(as_float, row).f * sign;
        if (RL_UNLIKELY(next < best)) {
            best = next;
            winner = row;
        }
    }
    return winner;
}

/* An accumulator with one step that is no sum. A minimum or a maximum of floats has a fast path. */
static void reduce_single_step(rl_accumulator *into, unsigned reduction, numbers from,
                               rl_mask rows) {
    rl_accumulator accumulator = *into;
    if ((reduction == RL_REDUCE_IF_LESS || reduction == RL_REDUCE_IF_GREATER) &&
        !rl_mask_intersects(from.is_integer, &rows) &&
        (accumulator.tag == RL_TAG_FLOAT || accumulator.integer == (int32_t)accumulator.integer)) {
        uint32_t winner = find_extreme(accumulator.as_float, reduction == RL_REDUCE_IF_GREATER,
                                       from.as_float, rows);
        accumulator = winner < RL_BLOCK ? number_at(&from, winner) : accumulator;
    } else {
        RL_EACH_ROW(row, rows) {
            reduce(&accumulator, reduction, number_at(&from, row));
        }
    }
    accumulator.changed = accumulator.changed || rl_mask_any(&rows);
    *into = accumulator;
}

static bool same_accumulator(const rl_step *a, const rl_step *b) {
    return a->op == b->op && a->detail >> 8 == b->detail >> 8;
}

/* Does all of an accumulator's steps for one row, whatever they are. */
static void reduce_row(const rl_step *step, const rl_block *block, uint32_t row) {
    rl_accumulator *accumulator = accumulator_of(step, block);
    for (const rl_step *next = step; same_accumulator(step, next); next++) {
        if (rl_mask_has(block->registers[next->in[3]], row)) {
            numbers from = numbers_of(next, block);
            reduce(accumulator, next->detail & 0xFF, number_at(&from, row));
            accumulator->changed = true;
        }
    }
}

/* A step that adds or subtracts. */
typedef struct term {
    numbers from;
    rl_mask rows;
    double sign; /* 1 or -1. Adding a float times -1 gives the same bits as subtracting it. */
} term;

/* A sum of more terms goes through reduce_row(). */
enum { MAX_TERMS = 64 };

/* Lists an accumulator's steps, leaving out those that have no rows. Returns their number, or -1 if
 * they are not a sum. */
static int list_terms(const rl_step *step, const rl_block *block, term *terms) {
    int count = 0;
    for (const rl_step *next = step; same_accumulator(step, next); next++) {
        unsigned reduction = next->detail & 0xFF;
        if (count == MAX_TERMS || (reduction != RL_REDUCE_ADD && reduction != RL_REDUCE_SUBTRACT)) {
            return -1;
        }
        terms[count] = (term){numbers_of(next, block), rl_live_rows(block, next->in[3]),
                              reduction == RL_REDUCE_ADD ? 1 : -1};
        count += rl_mask_any(&terms[count].rows);
    }
    return count;
}

/* Returns the first row in which a term is a float, or RL_BLOCK. */
static uint32_t find_float(const term *terms, int count) {
    rl_mask floats = {0};
    for (int i = 0; i < count; i++) {
        for (int w = 0; w < RL_MASK_WORDS; w++) {
            floats.words[w] |= terms[i].rows.words[w] & ~terms[i].from.is_integer->words[w];
        }
    }
    return rl_mask_first(&floats);
}

/* Adds the terms of the rows before `end`. Integers wrap round, so their order does not matter. */
static void add_integers(rl_accumulator *into, const term *terms, int count, uint32_t end) {
    uint64_t total = (uint64_t)into->integer;
    for (const term *next = terms; next < terms + count; next++) {
        rl_mask rows = end < RL_BLOCK ? rl_mask_and(rl_rows_below(end), &next->rows) : next->rows;
        uint64_t sum = 0;
        if (next->from.integer.index_mask) {
            RL_EACH_ROW(row, rows) {
                sum += next->from.integer.words[row].u;
            }
        } else {
            sum = next->from.integer.words[0].u * rl_mask_count(&rows);
        }
        total += next->sign > 0 ? sum : 0 - sum;
    }
    into->integer = (int64_t)total;
    into->as_float = (double)into->integer;
}

/* Adds the terms of `rows` in order. With `masked`, a term that a row lacks counts as -0, which
 * changes no float, so that no branch depends on the data. */
static RL_INLINE double add_rows(double sum, const term *terms, int count, bool masked,
                                 rl_mask rows) {
    RL_EACH_ROW(row, rows) {
        RL_UNROLL(4)
        for (int i = 0; i < count; i++) {
            rl_word next = {.f = rl_word_at(terms[i].from.as_float, row).f * terms[i].sign};
            uint64_t present = masked ? rl_mask_has(&terms[i].rows, row) : 1;
            next.u = (next.u & (0 - present)) | (present ^ 1) << 63;
            sum += next.f;
        }
    }
    return sum;
}

/* Adds the terms of the rows from `first` on. The short sums get loops of their own. */
static double add_floats(double sum, const term *terms, int count, uint32_t first) {
    rl_mask rows = terms->rows;
    bool masked = false;
    for (int i = 1; i < count; i++) {
        for (int w = 0; w < RL_MASK_WORDS; w++) {
            masked |= rows.words[w] != terms[i].rows.words[w];
            rows.words[w] |= terms[i].rows.words[w];
        }
    }
    rows = first ? rl_mask_and(rl_rows_between(first, RL_BLOCK), &rows) : rows;
    if (masked) {
        return count == 2 ? add_rows(sum, terms, 2, true, rows)
                          : add_rows(sum, terms, count, true, rows);
    }
    return count == 1   ? add_rows(sum, terms, 1, false, rows)
           : count == 2 ? add_rows(sum, terms, 2, false, rows)
           : count == 3 ? add_rows(sum, terms, 3, false, rows)
                        : add_rows(sum, terms, count, false, rows);
}

/* A sum is an integer up to the first float that it meets, and a float from then on. */
static void add_terms(const rl_step *step, const rl_block *block, const term *terms, int count) {
    rl_accumulator *accumulator = accumulator_of(step, block);
    uint32_t first = 0;
    accumulator->changed = true;
    if (accumulator->tag == RL_TAG_INTEGER) {
        first = find_float(terms, count);
        add_integers(accumulator, terms, count, first);
        if (first == RL_BLOCK) {
            return;
        }
        reduce_row(step, block, first++);
    }
    accumulator->as_float = add_floats(accumulator->as_float, terms, count, first);
}

/* The steps of one accumulator are adjacent, and the first does the work of them all. */
void rl_op_REDUCE(const rl_step *step, rl_block *block) {
    if (step > ((rl_frame *)block)->program->steps && same_accumulator(step, step - 1)) {
        return;
    }
    term terms[MAX_TERMS];
    int count = list_terms(step, block, terms);
    if (count > 0) {
        add_terms(step, block, terms, count);
    } else if (count < 0 && !same_accumulator(step, step + 1)) {
        reduce_single_step(accumulator_of(step, block), step->detail & 0xFF,
                           numbers_of(step, block), rl_live_rows(block, step->in[3]));
    } else if (count < 0) {
        RL_EACH_ROW(row, block->live) {
            reduce_row(step, block, row);
        }
    }
}

void rl_op_IS_NEW_BEST(const rl_step *step, rl_block *block) {
    rl_accumulator best = *accumulator_of(step, block);
    numbers from = numbers_of(step, block);
    rl_mask rows = rl_live_rows(block, step->in[3]);
    rl_mask better = {0};
    RL_EACH_ROW(row, rows) {
        rl_accumulator next = number_at(&from, row);
        if (compare(&next, &best) & step->detail & 0xFF) {
            best = next;
            rl_mask_add(&better, row, true);
        }
    }
    *(rl_mask *)block->registers[step->out] = better;
}
