/* Threads, mutexes and condition variables. They are optional: where RL_HAS_THREADS is 0, no thread
 * starts and the other calls do nothing. Define RELICS_NO_THREADS to have that anywhere. */
#ifndef RL_PLATFORM_THREADS_H
#define RL_PLATFORM_THREADS_H

#include "src/platform/atomics.h"

#include <stdbool.h>

#if defined(RELICS_NO_THREADS) || !RL_HAS_ATOMICS ||                                               \
    (defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__))
#define RL_HAS_THREADS 0
#else
#define RL_HAS_THREADS 1
#endif

/* The two initialisers make a mutex and a condition variable ready for use. */
#if RL_HAS_THREADS && !defined(_WIN32)
#include <pthread.h>
typedef pthread_t rl_thread_handle;
typedef pthread_mutex_t rl_mutex;
typedef pthread_cond_t rl_condition;
#define RL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define RL_CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#else
/* On Windows each is one pointer, so that the core need not include windows.h. */
typedef void *rl_thread_handle, *rl_mutex, *rl_condition;
#define RL_MUTEX_INITIALIZER 0
#define RL_CONDITION_INITIALIZER 0
#endif

/* A thread. It must stay in place from rl_thread_start() until rl_thread_join(). */
typedef struct rl_thread {
    void (*run)(void *argument); /* What the thread does. */
    void *argument;              /* Passed to `run`. */
    rl_thread_handle handle;     /* Set by rl_thread_start(). */
} rl_thread;

/* Starts a thread, which receives no signals. Returns false if the system allows no more. */
bool rl_thread_start(rl_thread *thread);

/* Waits for a thread that has started to end. */
void rl_thread_join(rl_thread *thread);

/* A mutex is not recursive. */
void rl_mutex_lock(rl_mutex *mutex);
void rl_mutex_unlock(rl_mutex *mutex);
void rl_mutex_destroy(rl_mutex *mutex);

/* Waits, with `mutex` released meanwhile. It may return before anyone has woken it. */
void rl_condition_wait(rl_condition *condition, rl_mutex *mutex);

/* Wakes every thread that is waiting. */
void rl_condition_wake(rl_condition *condition);
void rl_condition_destroy(rl_condition *condition);

#endif
