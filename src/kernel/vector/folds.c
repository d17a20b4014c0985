/* Accumulators. They go through rows in order, and through a row's steps in order, just as the
 * interpreter would. */
#include "src/kernel/vector/program.h"

typedef struct numbers {
    rl_operand real, integer;
    const rl_mask *whole;
} numbers;

static numbers numbers_of(const rl_action *step, const rl_block *block) {
    return (numbers){rl_operand_of(step, block, 0), rl_operand_of(step, block, 1),
                     block->slots[step->in[2]]};
}

static inline rl_cell number_at(const numbers *from, uint32_t row) {
    return (rl_cell){.tag = rl_mask_has(from->whole, row) ? RL_TAG_INTEGER : RL_TAG_FLOAT,
                     .real = rl_word_at(from->real, row).f,
                     .integer = rl_word_at(from->integer, row).i,
                     .changed = true};
}

static rl_cell *cell_of(const rl_action *step, const rl_block *block) {
    return &((const rl_frame *)block)->program->parts.cells[step->detail >> 8];
}

static inline unsigned compare(const rl_cell *a, const rl_cell *b) {
    if (a->real != b->real) {
        return a->real < b->real   ? RL_FOLD_IF_LESS
               : a->real > b->real ? RL_FOLD_IF_GREATER
                                   : RL_FOLD_IF_UNORDERED;
    }
    if (a->tag == RL_TAG_FLOAT && b->tag == RL_TAG_FLOAT) {
        return RL_FOLD_IF_EQUAL;
    }
    /* An integer may have been rounded into the tie. */
    if (a->tag != b->tag && a->real == 0x1p63) {
        return a->tag == RL_TAG_FLOAT ? RL_FOLD_IF_GREATER : RL_FOLD_IF_LESS;
    }
    int64_t left = a->tag == RL_TAG_FLOAT ? (int64_t)a->real : a->integer;
    int64_t right = b->tag == RL_TAG_FLOAT ? (int64_t)b->real : b->integer;
    return left < right ? RL_FOLD_IF_LESS : left > right ? RL_FOLD_IF_GREATER : RL_FOLD_IF_EQUAL;
}

static inline void fold(rl_cell *cell, unsigned how, rl_cell next) {
    if (how == RL_FOLD_BOOLEAN) {
        cell->tag = next.tag == RL_TAG_INTEGER ? RL_TAG_TRUE : RL_TAG_FALSE;
    } else if (how > RL_FOLD_BOOLEAN) {
        if (how == RL_FOLD_REPLACE || compare(&next, cell) & how) {
            *cell = next;
        }
    } else if (cell->tag == RL_TAG_INTEGER && next.tag == RL_TAG_INTEGER) {
        uint64_t a = (uint64_t)cell->integer;
        uint64_t b = (uint64_t)next.integer;
        cell->integer = (int64_t)(how == RL_FOLD_ADD        ? a + b
                                  : how == RL_FOLD_SUBTRACT ? a - b
                                                            : a * b);
        cell->real = (double)cell->integer;
    } else {
        double a = cell->real;
        double b = next.real;
        cell->tag = RL_TAG_FLOAT;
        cell->real = how == RL_FOLD_ADD ? a + b : how == RL_FOLD_SUBTRACT ? a - b : a * b;
    }
}

static bool all_whole(const numbers *from, const rl_mask *rows) {
    uint64_t others = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        others |= rows->words[w] & ~from->whole->words[w];
    }
    return others == 0;
}

/* The first of the rows that has the least or greatest number, of those that beat `best`. */
static uint32_t find_extreme(double best, bool greatest, rl_operand real, rl_mask rows) {
    uint32_t winner = RL_BLOCK;
    double sign = greatest ? -1 : 1;
    best *= sign;
    RL_EACH_ROW(row, rows) {
        double next = rl_word_at(real, row).f * sign;
        if (RL_UNLIKELY(next < best)) {
            best = next;
            winner = row;
        }
    }
    return winner;
}

/* The usual accumulator has one step, and the usual step is a sum, a count or an extreme. */
static void fold_alone(rl_cell *into, unsigned how, numbers from, rl_mask rows) {
    rl_cell cell = *into;
    if (how == RL_FOLD_ADD && cell.tag == RL_TAG_FLOAT) {
        RL_EACH_ROW(row, rows) {
            cell.real += rl_word_at(from.real, row).f;
        }
    } else if (how == RL_FOLD_ADD && all_whole(&from, &rows)) {
        uint64_t sum = (uint64_t)cell.integer;
        if (from.integer.keep) {
            RL_EACH_ROW(row, rows) {
                sum += from.integer.words[row].u;
            }
        } else {
            sum += from.integer.words[0].u * rl_mask_count(&rows);
        }
        cell.integer = (int64_t)sum;
        cell.real = (double)cell.integer;
    } else if ((how == RL_FOLD_IF_LESS || how == RL_FOLD_IF_GREATER) &&
               !rl_mask_meets(from.whole, &rows) &&
               (cell.tag == RL_TAG_FLOAT || cell.integer == (int32_t)cell.integer)) {
        uint32_t winner = find_extreme(cell.real, how == RL_FOLD_IF_GREATER, from.real, rows);
        cell = winner < RL_BLOCK ? number_at(&from, winner) : cell;
    } else {
        RL_EACH_ROW(row, rows) {
            fold(&cell, how, number_at(&from, row));
        }
    }
    cell.changed = cell.changed || rl_mask_meets(&rows, &rows);
    *into = cell;
}

static bool same_cell(const rl_action *a, const rl_action *b) {
    return a->op == b->op && a->detail >> 8 == b->detail >> 8;
}

/* The steps of one cell are adjacent, and the first does the work of all. */
void rl_op_FOLD(const rl_action *step, rl_block *block) {
    if (step > ((rl_frame *)block)->program->steps && same_cell(step, step - 1)) {
        return;
    }
    rl_cell *cell = cell_of(step, block);
    if (!same_cell(step, step + 1)) {
        fold_alone(cell, step->detail & 0xFF, numbers_of(step, block),
                   rl_live_rows(block, step->in[3]));
        return;
    }
    RL_EACH_ROW(row, block->live) {
        for (const rl_action *next = step; same_cell(step, next); next++) {
            if (rl_mask_has(block->slots[next->in[3]], row)) {
                numbers from = numbers_of(next, block);
                fold(cell, next->detail & 0xFF, number_at(&from, row));
                cell->changed = true;
            }
        }
    }
}

void rl_op_BEATS(const rl_action *step, rl_block *block) {
    rl_cell best = *cell_of(step, block);
    numbers from = numbers_of(step, block);
    rl_mask rows = rl_live_rows(block, step->in[3]);
    rl_mask beats = {0};
    RL_EACH_ROW(row, rows) {
        rl_cell next = number_at(&from, row);
        if (compare(&next, &best) & step->detail & 0xFF) {
            best = next;
            rl_mask_add(&beats, row, true);
        }
    }
    *(rl_mask *)block->slots[step->out] = beats;
}
