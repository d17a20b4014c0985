/* Shares a loop's rows among threads. Rows of a splittable program cannot affect each other, so the
 * result does not depend on who takes which. */
#include "src/kernel/vector/program.h"
#include "src/kernel/vector/thread_pool.h"

#include <stdatomic.h>

/* Work is rows times the program's cost, where 16,000 take about a microsecond. */
enum {
    WORK_FOR_A_THREAD = 600000, /* Less does not repay waking it. */
    WORK_IN_A_PIECE = 100000,
};

typedef struct crew {
    rl_thread_pool *pool;
    RL_VEC(rl_span) pieces;
    RL_VEC(char) memory; /* For the frames of all jobs but the first. */
} crew;

typedef struct shift {
    const crew *crew;
    rl_frame *first;
    char *frames;
    unsigned batch; /* Pieces to take at once. */
    atomic_uint next;
} shift;

static void free_crew(relics_world *world) {
    crew *own = world->kernels;
    if (own->pool) {
        rl_thread_pool_destroy(&world->heap, own->pool);
    }
    RL_VEC_FREE(&world->heap, own->pieces);
    RL_VEC_FREE(&world->heap, own->memory);
    rl_free(&world->heap, own, sizeof *own);
    world->kernels = NULL;
    world->free_kernels = NULL;
}

static crew *crew_of(relics_world *world) {
    if (!world->kernels) {
        world->kernels = rl_alloc_zeroed(&world->heap, sizeof(crew));
        world->free_kernels = world->kernels ? free_crew : NULL;
    }
    crew *own = world->kernels;
    if (own && !own->pool && !world->jobs) {
        own->pool = rl_thread_pool_create(&world->heap, world->threads - 1);
    }
    return own && (own->pool || world->jobs) ? own : NULL;
}

static rl_frame *frame_of(const shift *shared, unsigned job) {
    size_t size = shared->first->program->frame_size;
    return job ? (rl_frame *)(shared->frames + (job - 1) * size) : shared->first;
}

static void run_job(void *argument, unsigned job) {
    shift *shared = argument;
    rl_frame *frame = frame_of(shared, job);
    uint32_t count = shared->crew->pieces.count;
    for (unsigned first; (first = atomic_fetch_add(&shared->next, shared->batch)) < count;) {
        for (unsigned i = first; i < count && i < first + shared->batch; i++) {
            rl_frame_run(frame, &shared->crew->pieces.items[i]);
        }
    }
}

/* Cuts whole tables at multiples of a block, so that no two pieces share a cache line. */
static bool cut(crew *own, relics_world *world, const rl_plan *plan, uint32_t size) {
    own->pieces.count = 0;
    for (uint32_t i = 0; i < plan->matches.count; i++) {
        rl_span piece = {.table = plan->matches.items[i].table,
                         .columns = plan->columns.items + (size_t)i * plan->yield_count};
        for (uint32_t count = piece.table->count; piece.first < count; piece.first = piece.end) {
            piece.end = count - piece.first > size ? piece.first + size : count;
            if (!RL_PUSH(&world->heap, own->pieces, piece)) {
                return false;
            }
        }
    }
    return true;
}

static bool takes_whole_tables(const rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    bool whole = !loop->listed && rl_programs_can_filter(plan);
    for (uint32_t i = 0; whole && i < plan->matches.count; i++) {
        whole = !plan->matches.items[i].table->dying;
    }
    return whole;
}

static void touch_tables(const rl_frame *frame) {
    const rl_blueprint *parts = &frame->program->parts;
    for (uint32_t i = 1; i < parts->source_count; i++) {
        const rl_source *source = &parts->sources[i];
        for (uint32_t k = 0; source->written && k < frame->plan->matches.count; k++) {
            rl_touch_table(frame->world, frame->plan->matches.items[k].table, source->type);
        }
    }
}

bool rl_frame_run_split(rl_frame *frame, const rl_loop *loop) {
    relics_world *world = frame->world;
    rl_program *program = frame->program;
    if (!program->thread_safe || world->stage.waiting) {
        return false;
    }
    uint64_t work = rl_loop_size(loop) * program->cost;
    uint64_t wanted = work / WORK_FOR_A_THREAD;
    unsigned jobs = wanted < world->threads ? (unsigned)wanted : world->threads;
    crew *own = jobs > 1 && takes_whole_tables(loop) ? crew_of(world) : NULL;
    if (!own || !RL_RESERVE(&world->heap, own->memory, jobs * program->frame_size) ||
        !cut(own, world, frame->plan,
             (WORK_IN_A_PIECE / program->cost / RL_BLOCK + 1) * RL_BLOCK)) {
        return false;
    }

    shift shared = {.crew = own, .first = frame, .frames = own->memory.items};
    shared.frames += RL_GROUP_BYTES - (uintptr_t)shared.frames % RL_GROUP_BYTES;
    shared.batch = (unsigned)(own->pieces.count / (work / WORK_IN_A_PIECE)) + 1;
    for (unsigned job = 1; job < jobs; job++) {
        rl_frame *other = rl_frame_init(frame_of(&shared, job), program);
        other->world = world;
        other->plan = frame->plan;
        other->split = true;
    }
    frame->split = true;
    if (world->jobs) {
        world->jobs(world->jobs_context, run_job, &shared, jobs);
    } else {
        rl_thread_pool_run(own->pool, run_job, &shared, jobs);
    }
    for (unsigned job = 1; job < jobs; job++) {
        frame->rows += frame_of(&shared, job)->rows;
    }
    frame->split = false;
    touch_tables(frame);
    return true;
}
