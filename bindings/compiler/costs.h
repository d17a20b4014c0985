/* What things cost, in nanoseconds of a typical machine. They are reckoned from counts, so that the
 * same script always takes the same decisions, and only their ratios matter. The interpreter's are
 * on the low side and the kernel's on the high, so that a kernel is kept only while it gains. */
#ifndef RLUA_COMPILER_COSTS_H
#define RLUA_COMPILER_COSTS_H

#include "kernel.h"

enum {
    RLUA_CALL_COST = 12,
    RLUA_ACCESS_COST = 12,
    RLUA_INSTRUCTION_COST = 1,
    RLUA_BRANCH_STEP_COST = 4,
    RLUA_CURSOR_COST = 50,

    RLUA_INPUT_COST = 14,
    RLUA_CELL_CHECK_COST = 2,
    RLUA_BLOCK_COST = 25,
    RLUA_STEP_COST = 3,
    RLUA_HOP_COST = 20,
    RLUA_EXIT_COST = 40,
    RLUA_KERNEL_COST = 8000,
    RLUA_NODE_COST = 400,
};

/* Of interpreting a row, without its branches. */
static inline int64_t rlua_row_cost(const rlua_kernel *kernel) {
    return RLUA_CALL_COST + RLUA_ACCESS_COST * (int64_t)kernel->accesses +
           RLUA_INSTRUCTION_COST * (int64_t)kernel->instructions;
}

static inline int64_t rlua_load_cost(const rlua_kernel *kernel) {
    return (RLUA_INPUT_COST + RLUA_CELL_CHECK_COST * (int64_t)kernel->cell_count) *
           kernel->input_count;
}

static inline int64_t rlua_compile_cost(const rlua_kernel *kernel) {
    return RLUA_KERNEL_COST + RLUA_NODE_COST * (int64_t)kernel->size;
}

#endif
