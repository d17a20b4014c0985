/* Finds the kernel for a call of an `each` function, and compiles one where that is worth it. */
#ifndef RLUA_COMPILER_DRIVER_CACHE_H
#define RLUA_COMPILER_DRIVER_CACHE_H

#include "bindings/compiler/driver/driver.h"
#include "bindings/compiler/inputs/inputs.h"

/* What things cost, in nanoseconds of a typical machine. They are reckoned from counts, so that the
 * same script always takes the same decisions, and only their ratios matter. The interpreter's are
 * on the low side and the kernel's on the high, so that a kernel is kept only while it gains. */

enum {
    RLUA_CALL_COST = 12,
    RLUA_ACCESS_COST = 12,
    RLUA_INSTRUCTION_COST = 1,
    RLUA_BRANCH_STEP_COST = 4,
    RLUA_CURSOR_COST = 50,

    RLUA_INPUT_COST = 14,
    RLUA_ACCUMULATOR_CHECK_COST = 2,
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
    return (RLUA_INPUT_COST + RLUA_ACCUMULATOR_CHECK_COST * (int64_t)kernel->accumulator_count) *
           kernel->input_count;
}

static inline int64_t rlua_compile_cost(const rlua_kernel *kernel) {
    return RLUA_KERNEL_COST + RLUA_NODE_COST * (int64_t)kernel->size;
}

typedef struct rlua_variant_cache rlua_variant_cache;

enum { RLUA_FULL_CREDIT = 20000 };

/* How one function has fared with one system or query. */
typedef struct rlua_profile {
    rlua_variant_cache *variant_cache;
    bool reads_entity; /* The function may use its first argument. */
    int variant;       /* The one that last served. */

    bool owed;        /* A system gets a first kernel however many its family has had. */
    int refusals;     /* Runs in a row that found that no row can be a kernel. */
    int failures;     /* Rests since a kernel last did well. */
    int64_t credit;   /* What kernels have saved lately, less what they have cost. */
    uint64_t backoff; /* Rows to interpret before trying again. */
    int line;         /* Why. */
    char reason[sizeof((rlua_each_stats){0}.reason)];
} rlua_profile;

/* Pushes some values, the last being the record for the bench's function. User value `slot` of
 * `owner` keeps it. */
rlua_profile *rlua_push_profile(const rlua_run_context *ctx, int owner, int slot);

/* Given the record at `index`, puts a kernel that serves on the bench and the stack. False, with
 * nothing pushed, if there is none and the rows so far have not paid for another. */
bool rlua_acquire(rlua_run_context *ctx, int index, bool insist);

/* Counts the rows of a run towards paying for compilations. */
void rlua_earn(rlua_profile *profile, uint64_t compiled, uint64_t interpreted);

/* Notes a row that has overrun a loop. True if the kernel is to give way to one with more spins. */
bool rlua_outgrows(rlua_profile *profile, rlua_kernel *kernel);

#endif
