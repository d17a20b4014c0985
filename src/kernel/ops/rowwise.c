/* The operations that are the same on every instruction set: logic on masks, and arithmetic that
 * has no exact vector form. The arithmetic visits only the live rows of its region, one by one. */
#include "src/kernel/ops/ops.h"

#include <math.h>

static void op_LOGIC(const rl_step *step, rl_block *block) {
    const rl_mask *a = block->registers[step->in[0]];
    const rl_mask *b = block->registers[step->in[1]];
    uint64_t not_a = step->detail & RL_NOT_FIRST ? UINT64_MAX : 0;
    uint64_t not_b = step->detail & RL_NOT_SECOND ? UINT64_MAX : 0;
    uint64_t not_result = step->detail & RL_NOT_RESULT ? UINT64_MAX : 0;
    rl_mask *out = block->registers[step->out];
    if (block->groups <= RL_WORD_GROUPS) {
        out->words[0] = ((a->words[0] ^ not_a) & (b->words[0] ^ not_b)) ^ not_result;
        return;
    }
    rl_mask result;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        result.words[w] = ((a->words[w] ^ not_a) & (b->words[w] ^ not_b)) ^ not_result;
    }
    *out = result;
}

/* A row whose divisor is 0 exits, so any result will do. INT64_MIN % -1 would trap. */
static int64_t truncated_remainder(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

static int64_t floored_remainder(int64_t a, int64_t b) {
    int64_t rem = truncated_remainder(a, b);
    return rem != 0 && (rem < 0) != (b < 0) ? rem + b : rem;
}

static int64_t floored_quotient(int64_t a, int64_t b) {
    if (b == 0 || b == -1) {
        return (int64_t)(0 - (uint64_t)a);
    }
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Returns `value` minus its nearest float. The high 53 bits and the low 11 each convert exactly,
 * and the differences are small enough to be exact too. */
static double residue(int64_t value) {
    int64_t low = value & 0x7FF;
    return ((double)(value - low) - (double)value) + (double)low;
}

/* An angle or position that wraps is rarely twice the divisor, and below that a subtraction is
 * exact, so fmod() is seldom needed. */
static double float_remainder(double a, double b) {
    if (a >= 0 && a < b) {
        return a;
    }
    return a >= b && a - b < b ? a - b : fmod(a, b);
}

static double float_modulo(double a, double b) {
    double rem = float_remainder(a, b);
    return (rem > 0 && b < 0) || (rem < 0 && b > 0) ? rem + b : rem;
}

#define ROWWISE(name, member, expression)                                                          \
    static void op_##name(const rl_step *step, rl_block *block) {                                  \
        rl_operand first = rl_operand_of(step, block, 0);                                          \
        rl_operand second = rl_operand_of(step, block, 1);                                         \
        rl_word *out = block->registers[step->out];                                                \
        rl_mask rows = rl_live_rows(block, step->region);                                          \
        RL_EACH_ROW(row, rows) {                                                                   \
            rl_word a = rl_word_at(first, row);                                                    \
            rl_word b = rl_word_at(second, row);                                                   \
            (void)b;                                                                               \
            out[row].member = (expression);                                                        \
        }                                                                                          \
    }

ROWWISE(IDIV, i, floored_quotient(a.i, b.i))
ROWWISE(IMOD, i, floored_remainder(a.i, b.i))
ROWWISE(IREM, i, truncated_remainder(a.i, b.i))
ROWWISE(RESIDUE, f, residue(a.i))
ROWWISE(FMOD, f, float_modulo(a.f, b.f))
ROWWISE(FREM, f, float_remainder(a.f, b.f))
ROWWISE(POW, f, pow(a.f, b.f))
ROWWISE(SIN, f, sin(a.f))
ROWWISE(COS, f, cos(a.f))
ROWWISE(TAN, f, tan(a.f))
ROWWISE(ASIN, f, asin(a.f))
ROWWISE(ACOS, f, acos(a.f))
ROWWISE(ATAN2, f, atan2(a.f, b.f))
ROWWISE(EXP, f, exp(a.f))
ROWWISE(LOG, f, log(a.f))
ROWWISE(LOG2, f, log2(a.f))
ROWWISE(LOG10, f, log10(a.f))

#define ENTRY(name, ir_type, flags, cost) [RL_OP_##name] = op_##name,
rl_op_table rl_rowwise_ops = {RL_ROWWISE_OPS(ENTRY)};
