/* Random draws. To get the numbers that the interpreter would, the draws of a block run row by row,
 * and within a row step by step. Steps that compute an operand of one draw from an earlier draw
 * run among the draws, in the same way.
 *
 * A speculative block records the generator's state after each row, and then rewinds it. Write-back
 * sets it to the state after the last row written, so a row that exits draws its numbers again. */
#include "src/kernel/vector/program.h"

static inline rl_word word_of(const rl_step *step, const rl_block *block, int k, uint32_t row) {
    return rl_word_at(rl_operand_of(step, block, k), row);
}

static inline bool bit_of(const rl_step *step, const rl_block *block, int k, uint32_t row) {
    return rl_mask_has(block->registers[step->in[k]], row);
}

static inline void set_bit(const rl_step *step, const rl_block *block, uint32_t row, bool bit) {
    rl_mask *out = block->registers[step->out];
    out->words[row / 64] &= ~(UINT64_C(1) << row % 64);
    rl_mask_add(out, row, bit);
}

RL_NOINLINE static void evaluate(const rl_step *step, const rl_block *block, uint32_t row) {
    rl_word operands[RL_OPERANDS];
    for (int k = 0; k < RL_OPERANDS; k++) {
        bool is_mask = step->op == RL_OP_SELECT && k == 0;
        operands[k] =
            is_mask ? (rl_word){.i = -bit_of(step, block, k, row)} : word_of(step, block, k, row);
    }
    rl_word result = rl_evaluate(step->op, step->detail, operands);
    if (rl_op_infos[step->op].ir_type == RL_MASK) {
        set_bit(step, block, row, result.i != 0);
    } else {
        ((rl_word *)block->registers[step->out])[row] = result;
    }
}

static inline void draw(const rl_step *step, rl_frame *frame, uint32_t row) {
    rl_word *out = (rl_word *)frame->block.registers[step->out] + row;
    if (step->detail) {
        int64_t low = word_of(step, &frame->block, 1, row).i;
        int64_t high = word_of(step, &frame->block, 2, row).i;
        out->i = low <= high ? rl_random_between(frame->world, low, high) : low;
    } else {
        out->f = rl_random_float(frame->world);
    }
}

/* The usual tests of a draw are written out here, since evaluate() is slow. */
static inline void run_step_on_row(const rl_step *step, rl_frame *frame, uint32_t row) {
    const rl_block *block = &frame->block;
    if (step->op == RL_OP_DRAW) {
        if (bit_of(step, block, 0, row)) {
            draw(step, frame, row);
        }
    } else if (step->op == RL_OP_LOGIC) {
        bool a = bit_of(step, block, 0, row) != !!(step->detail & RL_NOT_FIRST);
        bool b = bit_of(step, block, 1, row) != !!(step->detail & RL_NOT_SECOND);
        set_bit(step, block, row, (a & b) != !!(step->detail & RL_NOT_RESULT));
    } else if (step->op == RL_OP_FLT) {
        set_bit(step, block, row, word_of(step, block, 0, row).f < word_of(step, block, 1, row).f);
    } else if (step->op == RL_OP_ILT) {
        set_bit(step, block, row, word_of(step, block, 0, row).i < word_of(step, block, 1, row).i);
    } else if (step->op == RL_OP_IEQ) {
        set_bit(step, block, row, word_of(step, block, 0, row).i == word_of(step, block, 1, row).i);
    } else {
        evaluate(step, block, row);
    }
}

static rl_random_states *random_states_of(rl_frame *frame) {
    return (rl_random_states *)((char *)frame + frame->program->random_states_offset);
}

/* Every step among the draws has this as its code. The first does the work of them all. */
void rl_op_DRAW(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    uint64_t *state = frame->world->random;
    uint64_t before[RL_COUNT(frame->world->random)];
    if (step != frame->program->steps + frame->program->first_draw) {
        return;
    }
    const rl_step *end = step + frame->program->draw_count;
    memcpy(before, state, sizeof before);
    RL_EACH_ROW(row, block->live) {
        for (const rl_step *next = step; next < end; next++) {
            run_step_on_row(next, frame, row);
        }
        for (size_t i = 0; frame->speculative && i < RL_COUNT(before); i++) {
            (*random_states_of(frame))[row][i] = state[i];
        }
    }
    if (frame->speculative) {
        memcpy(state, before, sizeof before);
    }
}

void rl_write_back_draws(rl_frame *frame) {
    for (int w = RL_MASK_WORDS; w-- > 0;) {
        uint64_t rows = frame->block.live.words[w];
        if (rows) {
            memcpy(frame->world->random, (*random_states_of(frame))[w * 64 + rl_highest_bit(rows)],
                   sizeof frame->world->random);
            return;
        }
    }
}
