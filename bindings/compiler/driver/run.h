/* The state of one run of a kernel over a loop, which the files of this folder share. */
#ifndef RLUA_COMPILER_DRIVER_RUN_H
#define RLUA_COMPILER_DRIVER_RUN_H

#include "bindings/compiler/driver/cache.h"

enum { RLUA_POLL_INTERVAL = 16384 }; /* Rows between checks of the debug hook. */

/* Why the rows that a run is at go to rlua_run_rows(). */
typedef enum rlua_detour {
    RLUA_NO_DETOUR,
    RLUA_EXITING,    /* One row has exited from the loaded kernel. */
    RLUA_BACKING_OFF /* No kernel is loaded. */
} rlua_detour;

/* The state of one run. A `for` returns to Lua in the middle of one, so the run's position is here
 * and not in C's locals. */
typedef struct rlua_runner {
    rlua_each_call *call;   /* The loop and its function. */
    rlua_each_stats *stats; /* Those of the call. */
    relics_world *world;    /* The loop's world. */
    rlua_run_context *ctx;  /* The call's, through which inputs are loaded. */
    rlua_profile *profile;  /* The function's profile. */
    uint32_t temp_refs;     /* How many temporary references the world had before the run. */
    uint32_t input_refs;    /* How many it had once the inputs were loaded. */
    rl_frame *frame;        /* The loaded kernel's frame; NULL while none is loaded. */
    uint64_t last_load;     /* The kernel's `load_count` when this run last loaded it. */
    rl_staged_cursor staged_cursor; /* The staged changes that the run has looked at. */
    int64_t branch_saving; /* What the branches of each computed row would cost, times RL_BLOCK. */
    uint32_t since_exit;   /* Rows written back since the last exit. */
    uint32_t since_poll;   /* Rows written back since the last check of the debug hook. */
    uint64_t skipped_instructions; /* Lua instructions saved since the count hook last fired. */
    uint64_t kernel_rows;          /* Rows given to a kernel, including those that exited. */
    uint64_t backoff_rows;         /* Rows interpreted while no kernel was loaded. */
    bool given_up;                 /* No kernel is tried again in this run. */
    bool cursors_bound;            /* The loop's cursors point at the current span. */
    uint64_t exits;                /* Rows that have exited from a kernel. */

    uint32_t row;         /* The next row of the span. */
    uint32_t block_end;   /* The rows before this have been computed, and can be written back. */
    bool has_saved_cells; /* The frame has a copy of the cells that the block was computed from. */
    bool doubts_block;    /* An exit may have changed those, so each write-back compares them. */
    rlua_detour detour;   /* Whether the next rows go to the interpreter, and why. */

    /* The remaining members are set before they are used. */
    uint32_t detour_end;  /* The row after those. */
    uint64_t detour_rows; /* For a back-off, how many rows it has been shortened by. */
    uint64_t visited;   /* The stats' rows before a back-off, or interpreted rows before an exit. */
    int exit_site;      /* For an exit, the kernel's site, or -1. */
    bool checks_staged; /* The block was computed with staged changes in mind. */
    uint64_t exit_clock;  /* For an exit, the world's clock before it. */
    uint64_t exit_stores; /* Likewise, the loop's stores. */
    rl_span span;         /* The current span. Only its `end` is set before the first. */
    rl_row_subset subset; /* Its rows, if it has gaps. */
} rlua_runner;

/* Prepares a call, all but its context. */
static inline void rlua_init_call(rlua_each_call *call, rlua_loop *loop,
                                  rlua_compile_mode compile) {
    call->loop = loop;
    call->compile = compile;
    call->report = NULL;
    call->site = NULL;
    call->must_compile = call->skips_scalar = call->ignores_entity = false;
    call->interprets_until = 0;
    call->reach = RLUA_TO_END;
    rlua_clear_stats(&call->stats);
}

/* Prepares a context with no loop, for the function at stack index `function`. An initialiser would
 * clear the whole struct first, with an instruction that is slow to start. */
static inline void rlua_start_context(rlua_run_context *ctx, lua_State *L, const rlua_query *query,
                                      int function) {
    ctx->L = L;
    ctx->world = query->world;
    ctx->query = query;
    ctx->loop = NULL;
    ctx->subject = (rlua_subject){.L = L, .function = function};
    ctx->prototype = NULL;
    ctx->extras = ctx->predicates = ctx->anchors = 0;
    ctx->metered = ctx->unprotected = false;
    ctx->owed = 0;
    ctx->kernel = NULL;
}

/* The same for a loop that has begun. */
static inline void rlua_init_context(rlua_run_context *ctx, lua_State *L, const rlua_loop *loop,
                                     int function, int extras) {
    rlua_start_context(ctx, L, loop->query, function);
    ctx->loop = loop;
    ctx->extras = extras;
    ctx->predicates = loop->has_predicates ? (int)loop->query->where_count : 0;
}

/* Whether a scalar kernel would run the rows without the vector one. If it takes the exits it can
 * take all, and it reads tables as quickly. */
static inline bool rlua_has_scalar_rival(const rlua_runner *r) {
    return r->profile->exits_to_scalar || r->ctx->kernel->program->externals.lookup_count;
}

/* What a row would cost without the kernel, apart from its branches. */
static inline int64_t rlua_row_saving(const rlua_runner *r) {
    return rlua_has_scalar_rival(r) ? rlua_scalar_row_cost(r->ctx->kernel)
                                    : rlua_row_cost(r->ctx->kernel);
}

/* Lets go of the loaded kernel and its computed rows. It does not use Lua. */
static inline void rlua_forget_kernel(rlua_runner *r) {
    r->frame = NULL;
    r->ctx->kernel = NULL;
    r->block_end = 0;
}

/* Precedes rows of the span that another tier runs. */
static inline void rlua_bind_span_cursors(rlua_runner *r) {
    if (!r->cursors_bound) {
        rlua_loop_bind_cursors(r->call->loop);
        r->cursors_bound = true;
    }
}

/* Whether staged changes may concern an entity of the span from the next row on. */
static inline bool rlua_staged_ahead(rlua_runner *r) {
    const rl_loop *loop = &r->call->loop->core;
    return rl_has_staged_entities(r->world) && !rl_loop_span_unchanged(loop) &&
           rl_staged_ahead(&r->staged_cursor, loop, r->row);
}

/* run.c */

/* Begins a run whose profile is on top of the stack. Returns false if no vector kernel is to be
 * tried: the caller then gives the loop to rlua_run_spans(), and does not use `r`. */
bool rlua_begin_run(rlua_runner *r, rlua_each_call *call);

/* Runs the rest of the loop, in a kernel wherever one is valid and gains. Returns false if it has
 * stopped to hand rows to a `for`. If it raises, the rows before the loop's `next` have been
 * reached, and no later row has been touched. */
bool rlua_continue_run(rlua_runner *r);

/* Follows rlua_finish_run() if a `for` will go on later. It drops the kernel and the span, and
 * leaves the core loop as an interpreted one would be. It does not use Lua. */
void rlua_interrupt_run(rlua_runner *r);

/* Brings the profile and the stats up to date at the end of a run. It does not use Lua. */
void rlua_finish_run(rlua_runner *r);

/* Caps the credit between blocks, so that a kernel that starts losing is dropped soon. Returns
 * false if the credit has run out. */
bool rlua_check_credit(rlua_runner *r);

/* Counts and credits rows that have been written back, and updates the script's accumulators. */
void rlua_finish_rows(rlua_runner *r, uint32_t rows);

/* Computes one block, from the next row on. */
void rlua_compute_block(rlua_runner *r, bool check_staged);

/* loading.c */

/* Says why rows leave. Once some are interpreted, the reason for those is the one to keep. */
void rlua_set_reason(rlua_each_stats *stats, int line, const char *reason);

/* The same for an exit site of the loaded kernel, unless that is -1. */
void rlua_set_site_reason(rlua_runner *r, int site);

/* Drops the kernel, with its inputs and the strings that were interned for it. */
void rlua_unload_kernel(rlua_runner *r);

/* Ends a trial whose credit has run out. The back-off is long enough to make the loss small beside
 * the time spent interpreting. */
void rlua_back_off(rlua_runner *r);

/* Loads a kernel that can run, or else gives up. */
void rlua_load_kernel(rlua_runner *r);

/* Loads the inputs again after the script has run, and unloads the kernel if a guard fails. Returns
 * whether the frame and the inputs are just as they were. */
bool rlua_reload_inputs(rlua_runner *r);

/* A kernel runs no Lua instructions, so a count hook would never fire. Once enough instructions
 * would have run, this fires it by running an empty chunk. */
void rlua_poll_hook(rlua_runner *r);

/* exits.c */

/* How many rows to compute at a time, while exits waste those after them. */
uint32_t rlua_rows_to_compute(const rlua_runner *r);

/* Deals with the next row, which exits. It may run that row and more, or begin a detour. */
void rlua_take_exit(rlua_runner *r);

/* Drops the computed rows that have not been written back, and charges for them. */
void rlua_drop_block(rlua_runner *r);

/* Drops the rest of the block if the exit has invalidated it or used up the credit. */
void rlua_end_exit(rlua_runner *r);

#endif
