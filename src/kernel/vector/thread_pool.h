/* Worker threads, for a world whose host has no job system of its own. */
#ifndef RL_KERNEL_VECTOR_THREAD_POOL_H
#define RL_KERNEL_VECTOR_THREAD_POOL_H

#include "src/base/heap.h"

typedef struct rl_thread_pool rl_thread_pool;

/* Creates a pool with `workers` threads, or as many as the system allows. Returns NULL if there is
 * no memory. */
rl_thread_pool *rl_thread_pool_create(rl_heap *heap, unsigned workers);

/* Stops and joins the threads, and frees the pool, which must be idle. */
void rl_thread_pool_destroy(rl_heap *heap, rl_thread_pool *pool);

/* Calls `job` with each index below `count`, and returns when all have finished. It is a
 * relics_jobs_fn whose `context` is the pool. The calling thread takes jobs too, so it finishes
 * even with no workers. */
void rl_thread_pool_run(void *context, void (*job)(void *argument, unsigned index), void *argument,
                        unsigned count);

#endif
