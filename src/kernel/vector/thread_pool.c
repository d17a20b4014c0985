/* A fork-join thread pool. It runs one batch of jobs at a time. One mutex guards
 * the counters, and is released while a job runs. */
#include "src/kernel/vector/thread_pool.h"

#include "src/platform/threads.h"

struct rl_thread_pool {
    rl_mutex lock;
    rl_condition work; /* Signalled when a batch starts, or the pool stops. */
    rl_condition done; /* Signalled when a batch ends. */
    void (*job)(void *argument, unsigned index);
    void *argument;
    unsigned taken, finished, count; /* Jobs of the current batch. */
    bool stopping;
    unsigned capacity, started; /* Threads asked for, and threads running. */
    rl_thread threads[];
};

/* Called with the lock held. */
static void take_jobs(rl_thread_pool *pool) {
    while (pool->taken < pool->count) {
        unsigned index = pool->taken++;
        rl_mutex_unlock(&pool->lock);
        pool->job(pool->argument, index);
        rl_mutex_lock(&pool->lock);
        if (++pool->finished == pool->count) {
            rl_condition_wake(&pool->done);
        }
    }
}

static void work(void *argument) {
    rl_thread_pool *pool = argument;
    rl_mutex_lock(&pool->lock);
    for (take_jobs(pool); !pool->stopping; take_jobs(pool)) {
        rl_condition_wait(&pool->work, &pool->lock);
    }
    rl_mutex_unlock(&pool->lock);
}

rl_thread_pool *rl_thread_pool_create(rl_heap *heap, unsigned workers) {
    rl_thread_pool *pool = rl_alloc(heap, sizeof *pool + workers * sizeof(rl_thread));
    if (!pool) {
        return NULL;
    }
    *pool = (rl_thread_pool){.lock = RL_MUTEX_INITIALIZER,
                             .work = RL_CONDITION_INITIALIZER,
                             .done = RL_CONDITION_INITIALIZER,
                             .capacity = workers};
    for (; pool->started < workers; pool->started++) {
        pool->threads[pool->started] = (rl_thread){.run = work, .argument = pool};
        if (!rl_thread_start(&pool->threads[pool->started])) {
            break;
        }
    }
    return pool;
}

void rl_thread_pool_destroy(rl_heap *heap, rl_thread_pool *pool) {
    rl_mutex_lock(&pool->lock);
    pool->stopping = true;
    rl_condition_wake(&pool->work);
    rl_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++) {
        rl_thread_join(&pool->threads[i]);
    }
    rl_condition_destroy(&pool->work);
    rl_condition_destroy(&pool->done);
    rl_mutex_destroy(&pool->lock);
    rl_free(heap, pool, sizeof *pool + pool->capacity * sizeof(rl_thread));
}

void rl_thread_pool_run(void *context, void (*job)(void *argument, unsigned index), void *argument,
                        unsigned count) {
    rl_thread_pool *pool = context;
    rl_mutex_lock(&pool->lock);
    pool->job = job;
    pool->argument = argument;
    pool->taken = pool->finished = 0;
    pool->count = count;
    rl_condition_wake(&pool->work);
    take_jobs(pool);
    while (pool->finished < pool->count) {
        rl_condition_wait(&pool->done, &pool->lock);
    }
    rl_mutex_unlock(&pool->lock);
}
