/* Runs a loop on several threads, by fork and join. The tables are cut into pieces, which jobs take
 * from a shared counter, each with a frame of its own. The rows of a thread-safe program cannot
 * affect each other, so the result does not depend on which job takes which piece. */
#include "src/kernel/vector/program.h"
#include "src/kernel/vector/thread_pool.h"
#include "src/platform/threads.h"

#include <fenv.h>

/* Work is the number of rows times the program's cost. About 16,000 units take a microsecond. */
enum {
    WORK_PER_THREAD = 600000, /* Less work does not repay waking a thread. */
    WORK_PER_PIECE = 100000,
    WORK_PER_ROUND = 32000000,
};

/* What a world keeps, as its `kernels`, from one parallel run to the next. */
typedef struct parallel_state {
    rl_thread_pool *pool; /* It is not started if the host runs the jobs. */
    RL_VEC(rl_span) pieces;
    RL_VEC(char) memory; /* For the frames of all jobs but the first. */
} parallel_state;

/* What the jobs of one run share. */
typedef struct parallel_run {
    const parallel_state *state;
    rl_frame *first;        /* The caller's frame, which job 0 uses. */
    char *frames;           /* The frames of the other jobs. */
    unsigned batch;         /* Pieces to take at once. */
    rl_atomic_counter next; /* The first piece that no job has taken. */
    unsigned end;           /* The piece after the last of this round. */
    fenv_t mode;            /* The caller's floating-point environment. */
} parallel_run;

static void free_state(relics_world *world) {
    parallel_state *state = world->kernels;
    if (state->pool) {
        rl_thread_pool_destroy(&world->heap, state->pool);
    }
    RL_VEC_FREE(&world->heap, state->pieces);
    RL_VEC_FREE(&world->heap, state->memory);
    rl_free(&world->heap, state, sizeof *state);
    world->kernels = NULL;
    world->free_kernels = NULL;
}

static parallel_state *state_of(relics_world *world) {
    if (!world->kernels) {
        world->kernels = rl_alloc_zeroed(&world->heap, sizeof(parallel_state));
        world->free_kernels = world->kernels ? free_state : NULL;
    }
    parallel_state *state = world->kernels;
    if (state && !state->pool && !world->jobs) {
        state->pool = rl_thread_pool_create(&world->heap, world->threads - 1);
    }
    return state && (state->pool || world->jobs) ? state : NULL;
}

static rl_frame *frame_of(const parallel_run *run, unsigned job) {
    size_t size = run->first->program->frame_size;
    return job ? (rl_frame *)(run->frames + (job - 1) * size) : run->first;
}

/* A worker may round in another way than the caller, flush denormal numbers to zero or trap. */
static void run_job(void *argument, unsigned job) {
    parallel_run *run = argument;
    rl_frame *frame = frame_of(run, job);
    unsigned count = run->end;
    fenv_t workers_mode;
    fegetenv(&workers_mode);
    fesetenv(&run->mode);
    for (unsigned first; (first = RL_ATOMIC_ADD(&run->next, run->batch)) < count;) {
        for (unsigned i = first; i < count && i < first + run->batch; i++) {
            rl_frame_run(frame, &run->state->pieces.items[i]);
        }
    }
    fesetenv(&workers_mode);
}

/* Runs the pieces from the end of the last round up to `end`, and sums the jobs' counts. */
static void run_round(parallel_run *run, unsigned jobs, unsigned end) {
    rl_frame *frame = run->first;
    relics_world *world = frame->world;
    run->next = run->end;
    run->end = end;
    frame->parallel = true;
    if (world->jobs) {
        world->jobs(world->jobs_context, run_job, run, jobs);
    } else {
        rl_thread_pool_run(run->state->pool, run_job, run, jobs);
    }
    frame->parallel = false;
    for (unsigned job = 1; job < jobs; job++) {
        rl_frame *other = frame_of(run, job);
        frame->rows += other->rows;
        frame->branch_work += other->branch_work;
        frame->branch_cost += other->branch_cost;
        other->rows = other->branch_work = other->branch_cost = 0;
    }
}

static void run_in_rounds(parallel_run *run, unsigned jobs, rl_progress_fn *progress,
                          void *context) {
    const parallel_state *state = run->state;
    for (unsigned end = 0; end < state->pieces.count;) {
        uint64_t rows = 0;
        uint64_t blocks = 0;
        while (end < state->pieces.count && rows * run->first->program->cost < WORK_PER_ROUND) {
            const rl_span *piece = &state->pieces.items[end++];
            rows += piece->end - piece->first;
            blocks += (piece->end - piece->first + RL_BLOCK - 1) / RL_BLOCK;
        }
        run_round(run, jobs, end);
        progress(context, rows, blocks);
    }
}

/* Cuts whole tables at multiples of a block, so that no two pieces share a cache line. */
static bool cut_into_pieces(parallel_state *state, relics_world *world, const rl_plan *plan,
                            uint32_t size) {
    state->pieces.count = 0;
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        rl_span piece = {.table = plan->tables.items[i].table,
                         .columns = plan->columns.items + (size_t)i * plan->yield_count};
        for (uint32_t count = piece.table->count; piece.first < count; piece.first = piece.end) {
            piece.end = count - piece.first > size ? piece.first + size : count;
            if (!RL_PUSH(&world->heap, state->pieces, piece)) {
                return false;
            }
        }
    }
    return true;
}

static bool takes_whole_tables(const rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    bool whole = !loop->listed && rl_programs_can_filter(plan);
    for (uint32_t i = 0; whole && i < plan->tables.count; i++) {
        whole = !plan->tables.items[i].table->dying;
    }
    return whole;
}

/* Trackers are not thread-safe, so a parallel run skips TOUCH, and reports its tables here. */
static void touch_tables(const rl_frame *frame) {
    const rl_externals *externals = &frame->program->externals;
    for (uint32_t i = 1; i < externals->source_count; i++) {
        const rl_source *source = &externals->sources[i];
        for (uint32_t k = 0; source->written && k < frame->plan->tables.count; k++) {
            rl_touch_table(frame->world, frame->plan->tables.items[k].table, source->type);
        }
    }
}

bool rl_frame_run_parallel(rl_frame *frame, const rl_loop *loop, rl_progress_fn *progress,
                           void *context) {
    relics_world *world = frame->world;
    rl_program *program = frame->program;
    bool has_threads = world->jobs ? RL_HAS_ATOMICS : RL_HAS_THREADS;
    if (!has_threads || !program->thread_safe || world->stage.waiting) {
        return false;
    }
    uint64_t work = rl_loop_size(loop) * program->cost;
    uint64_t wanted = work / WORK_PER_THREAD;
    unsigned jobs = wanted < world->threads ? (unsigned)wanted : world->threads;
    parallel_state *state = jobs > 1 && takes_whole_tables(loop) ? state_of(world) : NULL;
    if (!state || !RL_RESERVE(&world->heap, state->memory, jobs * program->frame_size) ||
        !cut_into_pieces(state, world, frame->plan,
                         (WORK_PER_PIECE / program->cost / RL_BLOCK + 1) * RL_BLOCK)) {
        return false;
    }

    parallel_run run = {.state = state, .first = frame, .frames = state->memory.items};
    run.frames += RL_GROUP_BYTES - (uintptr_t)run.frames % RL_GROUP_BYTES;
    run.batch = (unsigned)(state->pieces.count / (work / WORK_PER_PIECE)) + 1;
    for (unsigned job = 1; job < jobs; job++) {
        rl_frame *other = rl_frame_init(frame_of(&run, job), program);
        other->world = world;
        other->plan = frame->plan;
        other->parallel = true;
        other->counts_branch_work = frame->counts_branch_work;
    }
    fegetenv(&run.mode);
    touch_tables(frame);
    if (progress) {
        run_in_rounds(&run, jobs, progress, context);
    } else {
        run_round(&run, jobs, state->pieces.count);
    }
    return true;
}
