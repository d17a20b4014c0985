/* The cost model, a function's profile, and the cache of its kernels. Private to this folder. */
#ifndef RLUA_COMPILER_DRIVER_CACHE_H
#define RLUA_COMPILER_DRIVER_CACHE_H

#include "bindings/compiler/driver/driver.h"

/* The cost model, in nanoseconds of a typical machine; only the ratios matter. Costs are computed
 * from counts and never measured, so the same script always leads to the same decisions. The
 * interpreter's are on the low side and the kernel's on the high, so a kernel is kept only while it
 * really gains. */
enum {
    /* The interpreter. */
    RLUA_CALL_COST = 12,       /* Calling the function for one row. */
    RLUA_ACCESS_COST = 12,     /* Reading or writing one field. */
    RLUA_INSTRUCTION_COST = 1, /* One Lua instruction. */
    RLUA_BRANCH_STEP_COST = 4, /* One row's share of a kernel step that is inside a branch. */
    RLUA_CURSOR_COST = 50,     /* Creating one cursor. */

    /* The scalar tier. */
    RLUA_SCALAR_ROW_COST = 3,    /* Moving to the next row. */
    RLUA_SCALAR_ACCESS_COST = 2, /* Reading or writing one field. */
    RLUA_SCALAR_STEP_COST = 2,   /* As RLUA_BRANCH_STEP_COST. */
    RLUA_SCALAR_ENTRY_COST = 80, /* Entering and leaving its kernel. */
    RLUA_HANDOVER_COST = 5,      /* Giving adjacent exits to a kernel that stays entered. */

    /* Running a kernel. */
    RLUA_LOAD_COST = 14,             /* Loading one input. */
    RLUA_ACCUMULATOR_CHECK_COST = 2, /* Checking one input for aliasing one accumulator. */
    RLUA_BLOCK_COST = 25,            /* Starting a block. */
    RLUA_STEP_COST = 3,              /* One step over one block. */
    RLUA_TABLE_READ_COST = 4,        /* One read of a Lua table, to fill a lookup cache. */
    RLUA_EXIT_COST = 40,             /* Leaving the kernel for one row, and resuming it. */
    RLUA_RESUME_COST = 40,           /* What a `for` adds to that, to find its place again. */

    /* What only an instruction budget is charged for. */
    RLUA_RUN_COST = 256,       /* Starting and ending a run. */
    RLUA_SPAN_COST = 20,       /* Moving to the next span. */
    RLUA_FILTER_COST = 4,      /* Listing one row, or testing it against one term. */
    RLUA_EVALUATION_COST = 20, /* Computing one uniform. */
    RLUA_DRAW_STEP_COST = 8,   /* One row's share of a step that runs among the draws. */
    RLUA_UNITS_PER_COST = 8,   /* The units of a program's `cost` that one row takes 1 ns for. */

    /* Compiling a kernel. */
    RLUA_KERNEL_COST = 8000, /* The fixed part. The compiler estimates the rest. */
};

/* The cost of interpreting one row, without what it does inside branches. */
static inline int64_t rlua_row_cost(const rlua_kernel *kernel) {
    return RLUA_CALL_COST + RLUA_ACCESS_COST * (int64_t)kernel->accesses +
           RLUA_INSTRUCTION_COST * (int64_t)kernel->instructions;
}

/* The same in a scalar kernel. */
static inline int64_t rlua_scalar_row_cost(const rlua_kernel *kernel) {
    return RLUA_SCALAR_ROW_COST + RLUA_SCALAR_ACCESS_COST * (int64_t)kernel->accesses +
           (int64_t)kernel->instructions / 2;
}

/* The cost of loading a kernel's inputs and checking their guards. */
static inline int64_t rlua_load_cost(const rlua_kernel *kernel) {
    return (RLUA_LOAD_COST + RLUA_ACCUMULATOR_CHECK_COST * (int64_t)kernel->accumulator_count) *
           kernel->input_count;
}

/* The most that loading a kernel can cost: every input has changed, so every uniform has too. */
static inline int64_t rlua_worst_load_cost(const rlua_kernel *kernel) {
    const rl_program *program = kernel->program;
    return rlua_load_cost(kernel) + RLUA_EVALUATION_COST * (int64_t)program->setup_count +
           program->assumption_count;
}

/* The time for a row that takes every branch, in the units of a program's `cost`. */
static inline int64_t rlua_row_units(const rl_program *program) {
    return program->cost + (int64_t)RLUA_DRAW_STEP_COST * RLUA_UNITS_PER_COST * program->draw_count;
}

/* What it cost to compute `rows` rows in `blocks` blocks, with the branches and lookups that the
 * frame has counted. */
static inline int64_t rlua_compute_cost(const rl_frame *frame, int64_t rows, int64_t blocks) {
    const rl_program *program = frame->program;
    int64_t units =
        rows * (rlua_row_units(program) - program->branch_cost) + (int64_t)frame->branch_cost;
    int64_t steps = program->step_count + program->table_register_count;
    return units / RLUA_UNITS_PER_COST + blocks * (RLUA_BLOCK_COST + RLUA_STEP_COST * steps) +
           RLUA_TABLE_READ_COST * (int64_t)frame->cache_fills;
}

/* The cost of running every step of a program over the blocks that `rows` rows make. */
static inline int64_t rlua_blocks_cost(const rl_program *program, uint32_t rows) {
    return (rows + RL_BLOCK - 1) / RL_BLOCK *
           (RLUA_BLOCK_COST + RLUA_STEP_COST * (int64_t)program->step_count);
}

/* What a kernel cost to compile. */
static inline int64_t rlua_compile_cost(const rlua_kernel *kernel) {
    return RLUA_KERNEL_COST + kernel->compile_work;
}

/* The kernels compiled from one prototype for one kind of query and call; see cache.c. */
typedef struct rlua_variant_cache rlua_variant_cache;

/* A new profile's credit, and the most that any keeps. */
enum { RLUA_FULL_CREDIT = 20000 };

/* The credit above which the work that a kernel saves inside branches need not be counted. */
static inline int64_t rlua_safe_credit(const rl_program *program) {
    return RLUA_FULL_CREDIT / 2 + 2 * RLUA_STEP_COST * (int64_t)program->step_count;
}

/* How one function has run for one system, query or loop. It is a userdata, which keeps its
 * prototype and its variant cache alive. */
struct rlua_profile {
    const rlua_prototype *prototype;   /* The function's prototype. */
    rlua_variant_cache *variant_cache; /* The function's kernels, which other profiles may share. */
    bool reads_entity;                 /* The function may use its first argument. */
    int variant;                       /* The variant that was used last, and is tried first. */
    /* The next miss compiles, even if the variant cache is over its budget. It is set for a new
     * system, so that it gets a kernel even if other systems have used up the budget. */
    bool free_compilation;

    int uncompilable_runs; /* Consecutive runs that found a kernel from which every row exits. */
    int failures;          /* Back-offs for lack of credit since the credit was last full. */
    int64_t credit;        /* What kernels have saved lately, less what they have cost. */
    uint64_t backoff;      /* Rows to interpret before a kernel is tried again. */
    int line;              /* The source line that `reason` is about, or zero. */
    char reason[sizeof((rlua_each_stats){0}.reason)]; /* Why it is backing off, for the stats. */
    rlua_scalar *scalar;     /* Its scalar kernel; NULL until a row needs one. */
    uint64_t scalar_backoff; /* Rows to interpret before that is tried again. */
    bool exits_to_scalar; /* That kernel has run the latest row that exited from a vector kernel. */
    bool exits_stay_local;    /* That row changed only its own entity, and no Lua value. */
    bool exits_drop_rows;     /* It has wasted the rows that were computed after it. */
    uint32_t exit_gap;        /* The rows between two exits, as a moving average. */
    bool exits_change_world;  /* A recent exit has changed more than its own row. */
    bool had_kernel;          /* The latest run that looked for a vector kernel found one. */
    bool is_known_to_compile; /* Some row has been seen to finish in that kernel. */
};

/* How many more rows to interpret before the profile's scalar kernel is entered. */
static inline uint64_t rlua_scalar_backoff(rlua_profile *profile) {
    if (!profile->scalar_backoff) {
        profile->scalar_backoff = rlua_scalar_take_backoff(profile->scalar, UINT64_MAX);
    }
    return profile->scalar_backoff;
}

/* Counts interpreted rows off that. */
static inline void rlua_shorten_scalar_backoff(rlua_profile *profile, uint64_t rows) {
    profile->scalar_backoff -= RLUA_MIN(profile->scalar_backoff, rows);
}

/* The user values of a profile. */
enum {
    RLUA_PROFILE_VARIANT_CACHE = 1,
    RLUA_PROFILE_PROTOTYPE,
    RLUA_PROFILE_REPORT, /* The only report that it counts rows in, or nil. */
    RLUA_PROFILE_SCALAR, /* Its `scalar`. */
    RLUA_PROFILE_DRIVER, /* For a `for`, the state of its latest run, which the next may reuse. */
    RLUA_PROFILE_VALUES = RLUA_PROFILE_DRIVER
};

/* Whether a profile, which may be NULL, is for the context's kind of query and call. */
bool rlua_profile_suits(const rlua_profile *profile, const rlua_run_context *ctx);

/* Each of these two finds or creates a profile for the context's function. It pushes several
 * values, with the profile on top. */

/* For the `each` of the system whose report is at stack index `report`. */
rlua_profile *rlua_push_system_profile(const rlua_run_context *ctx, int report);

/* For any other loop, whose prototype is at stack index `prototype`. The value on top of the stack
 * is the current report, or nil. The profile outlasts the query. */
rlua_profile *rlua_push_loop_profile(const rlua_run_context *ctx, int prototype);

/* Finds a kernel whose guards pass for the profile at stack index `index`, and loads it into `ctx`.
 * On a miss it compiles one, if the budget allows that or `force` is set. It pushes the variant
 * cache, the kernel, its anchors and its inputs; or it pushes nothing, and returns false. */
bool rlua_select_kernel(rlua_run_context *ctx, int index, bool force);

/* Counts a run's compiled and interpreted rows towards the cost of the latest compilation. */
void rlua_amortise_compilation(rlua_profile *profile, uint64_t compiled, uint64_t interpreted);

/* Counts a row that has exited at the kernel's unroll limit. Returns true once the limit has been
 * doubled: the caller must then unload the kernel, so that the next miss compiles a longer one. */
bool rlua_count_unroll_exit(rlua_profile *profile, rlua_kernel *kernel);

#endif
