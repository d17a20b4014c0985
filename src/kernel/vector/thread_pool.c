/* A fork-join thread pool on POSIX threads. It runs one batch of jobs at a time. One mutex guards
 * the counters, and is released while a job runs. */
#define _POSIX_C_SOURCE 200809L

#include "src/kernel/vector/thread_pool.h"

#include <pthread.h>
#include <signal.h>

struct rl_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t work; /* Signalled when a batch starts, or the pool stops. */
    pthread_cond_t done; /* Signalled when a batch ends. */
    void (*job)(void *argument, unsigned index);
    void *argument;
    unsigned taken, finished, count; /* Jobs of the current batch. */
    bool stopping;
    unsigned capacity, started; /* Threads asked for, and threads running. */
    pthread_t threads[];
};

/* Called with the lock held. */
static void take_jobs(rl_thread_pool *pool) {
    while (pool->taken < pool->count) {
        unsigned index = pool->taken++;
        pthread_mutex_unlock(&pool->lock);
        pool->job(pool->argument, index);
        pthread_mutex_lock(&pool->lock);
        if (++pool->finished == pool->count) {
            pthread_cond_signal(&pool->done);
        }
    }
}

static void *work(void *argument) {
    rl_thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    for (take_jobs(pool); !pool->stopping; take_jobs(pool)) {
        pthread_cond_wait(&pool->work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

rl_thread_pool *rl_thread_pool_create(rl_heap *heap, unsigned workers) {
    rl_thread_pool *pool = rl_alloc(heap, sizeof *pool + workers * sizeof(pthread_t));
    if (!pool) {
        return NULL;
    }
    *pool = (rl_thread_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .work = PTHREAD_COND_INITIALIZER,
                             .done = PTHREAD_COND_INITIALIZER,
                             .capacity = workers};

    /* Only the host's threads may receive signals, so workers start with all blocked. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool->started < workers &&
           pthread_create(&pool->threads[pool->started], NULL, work, pool) == 0) {
        pool->started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pool;
}

void rl_thread_pool_destroy(rl_heap *heap, rl_thread_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++) {
        pthread_join(pool->threads[i], NULL);
    }
    pthread_cond_destroy(&pool->work);
    pthread_cond_destroy(&pool->done);
    pthread_mutex_destroy(&pool->lock);
    rl_free(heap, pool, sizeof *pool + pool->capacity * sizeof(pthread_t));
}

void rl_thread_pool_run(void *context, void (*job)(void *argument, unsigned index), void *argument,
                        unsigned count) {
    rl_thread_pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    pool->job = job;
    pool->argument = argument;
    pool->taken = pool->finished = 0;
    pool->count = count;
    pthread_cond_broadcast(&pool->work);
    take_jobs(pool);
    while (pool->finished < pool->count) {
        pthread_cond_wait(&pool->done, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}
