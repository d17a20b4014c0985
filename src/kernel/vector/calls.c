/* Calls of a host's functions of numbers, for the live rows of a step's region.
 *
 * A step has only four operands. So a call with more arguments has its first three as operands, and
 * follows a chain of ARGUMENT steps, which leave the others in the frame's rl_call_buffers. */
#include "src/kernel/vector/program.h"

static rl_call_buffers *buffers_of(rl_block *block) {
    return (rl_call_buffers *)((char *)block + ((rl_frame *)block)->program->call_buffers_offset);
}

void rl_op_ARGUMENT(const rl_step *step, rl_block *block) {
    rl_operand value = rl_operand_of(step, block, 0);
    rl_word *buffer = buffers_of(block)->in[step->detail % RL_MAX_ARGUMENTS];
    for (uint32_t row = 0; row < block->groups * RL_GROUP; row++) {
        buffer[row] = rl_word_at(value, row);
    }
}

static void call_rows(const rl_function *function, const rl_operand *arguments, rl_mask rows,
                      rl_word *out) {
    double in[RL_MAX_ARGUMENTS];
    int count = function->argument_count;
    RL_EACH_ROW(row, rows) {
        for (int i = 0; i < count; i++) {
            in[i] = rl_word_at(arguments[i], row).f;
        }
        out[row].f = function->call(function->context, in);
    }
}

/* The host gets only the wanted rows, packed, and results that overlap no argument. */
static void call_block(const rl_function *function, const rl_operand *arguments, rl_mask rows,
                       rl_word *out, rl_call_buffers *buffers) {
    const double *in[RL_MAX_ARGUMENTS];
    uint32_t first = rl_mask_first(&rows);
    uint32_t count = rl_mask_count(&rows);
    rl_mask adjacent = rl_rows_between(first, first + count);
    bool packed = memcmp(&rows, &adjacent, sizeof rows) == 0;
    for (int i = 0; i < function->argument_count; i++) {
        if (packed && arguments[i].index_mask) {
            in[i] = &arguments[i].words[first].f;
            continue;
        }
        rl_word *next = buffers->in[i];
        in[i] = &next->f;
        RL_EACH_ROW(row, rows) {
            *next++ = rl_word_at(arguments[i], row);
        }
    }
    function->block(function->context, in, buffers->out, count);
    if (packed) {
        memcpy(out + first, buffers->out, count * sizeof *out);
        return;
    }
    const double *next = buffers->out;
    RL_EACH_ROW(row, rows) {
        out[row].f = *next++;
    }
}

void rl_op_CALL(const rl_step *step, rl_block *block) {
    const rl_function *function = &((rl_frame *)block)->program->externals.functions[step->detail];
    rl_call_buffers *buffers = buffers_of(block);
    rl_mask rows = rl_live_rows(block, step->region);
    rl_operand arguments[RL_MAX_ARGUMENTS];
    for (int i = 0; i < function->argument_count; i++) {
        arguments[i] = i < rl_direct_arguments(function) ? rl_operand_of(step, block, i)
                                                         : (rl_operand){buffers->in[i], UINT32_MAX};
    }
    if (!function->block) {
        call_rows(function, arguments, rows, block->registers[step->out]);
    } else if (rl_mask_any(&rows)) {
        call_block(function, arguments, rows, block->registers[step->out], buffers);
    }
}

void rl_op_SERIAL_CALL(const rl_step *step, rl_block *block) {
    rl_op_CALL(step, block);
}

void rl_op_WORLD_CALL(const rl_step *step, rl_block *block) {
    rl_op_CALL(step, block);
}
