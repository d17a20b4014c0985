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

static bool all_integers(const numbers *from, const rl_mask *rows) {
    uint64_t others = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        others |= rows->words[w] & ~from->is_integer->words[w];
    }
    return others == 0;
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

/* Most accumulators have one step, which is a sum, a count, a minimum or a maximum. These have fast
 * paths. */
static void reduce_single_step(rl_accumulator *into, unsigned reduction, numbers from,
                               rl_mask rows) {
    rl_accumulator accumulator = *into;
    if (reduction == RL_REDUCE_ADD && accumulator.tag == RL_TAG_FLOAT) {
        RL_EACH_ROW(row, rows) {
            accumulator.as_float += rl_word_at(from.as_float, row).f;
        }
    } else if (reduction == RL_REDUCE_ADD && all_integers(&from, &rows)) {
        uint64_t sum = (uint64_t)accumulator.integer;
        if (from.integer.index_mask) {
            RL_EACH_ROW(row, rows) {
                sum += from.integer.words[row].u;
            }
        } else {
            sum += from.integer.words[0].u * rl_mask_count(&rows);
        }
        accumulator.integer = (int64_t)sum;
        accumulator.as_float = (double)accumulator.integer;
    } else if ((reduction == RL_REDUCE_IF_LESS || reduction == RL_REDUCE_IF_GREATER) &&
               !rl_mask_intersects(from.is_integer, &rows) &&
               (accumulator.tag == RL_TAG_FLOAT ||
                accumulator.integer == (int32_t)accumulator.integer)) {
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

/* The steps of one accumulator are adjacent, and the first does the work of them all. */
void rl_op_REDUCE(const rl_step *step, rl_block *block) {
    if (step > ((rl_frame *)block)->program->steps && same_accumulator(step, step - 1)) {
        return;
    }
    rl_accumulator *accumulator = accumulator_of(step, block);
    if (!same_accumulator(step, step + 1)) {
        reduce_single_step(accumulator, step->detail & 0xFF, numbers_of(step, block),
                           rl_live_rows(block, step->in[3]));
        return;
    }
    RL_EACH_ROW(row, block->live) {
        for (const rl_step *next = step; same_accumulator(step, next); next++) {
            if (rl_mask_has(block->registers[next->in[3]], row)) {
                numbers from = numbers_of(next, block);
                reduce(accumulator, next->detail & 0xFF, number_at(&from, row));
                accumulator->changed = true;
            }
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
