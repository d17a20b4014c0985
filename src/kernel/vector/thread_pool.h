/* Worker threads, for a world whose host has no job system of its own. */
#ifndef RL_KERNEL_VECTOR_THREAD_POOL_H
#define RL_KERNEL_VECTOR_THREAD_POOL_H

#include "src/base/heap.h"

typedef struct rl_thread_pool rl_thread_pool;

/* Starts as many of `workers` threads as the system allows. NULL if there is no memory. */
rl_thread_pool *rl_thread_pool_create(rl_heap *heap, unsigned workers);
void rl_thread_pool_destroy(rl_heap *heap, rl_thread_pool *pool);

/* A relics_jobs_fn. The calling thread takes its share, so it finishes even with no workers. */
void rl_thread_pool_run(void *context, void (*job)(void *argument, unsigned index), void *argument,
                        unsigned count);

#endif
