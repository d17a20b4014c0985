/* The calls of threads.h: for no threads, for Windows, and for POSIX. */
#include "src/platform/features.h"

#include "src/platform/threads.h"

#if !RL_HAS_THREADS

bool rl_thread_start(rl_thread *thread) {
    (void)thread;
    return false;
}

void rl_thread_join(rl_thread *thread) {
    (void)thread;
}

void rl_mutex_lock(rl_mutex *mutex) {
    (void)mutex;
}

void rl_mutex_unlock(rl_mutex *mutex) {
    (void)mutex;
}

void rl_condition_wait(rl_condition *condition, rl_mutex *mutex) {
    (void)condition;
    (void)mutex;
}

void rl_condition_wake(rl_condition *condition) {
    (void)condition;
}

#elif defined(_WIN32)

#include "src/platform/win32.h"

#include <process.h>

_Static_assert(sizeof(SRWLOCK) == sizeof(rl_mutex) &&
                   sizeof(CONDITION_VARIABLE) == sizeof(rl_condition),
               "each is one pointer");

static unsigned WINAPI enter_thread(void *argument) {
    const rl_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool rl_thread_start(rl_thread *thread) {
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, enter_thread, thread, 0, NULL);
    return thread->handle != NULL;
}

void rl_thread_join(rl_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void rl_mutex_lock(rl_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void rl_mutex_unlock(rl_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void rl_condition_wait(rl_condition *condition, rl_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void rl_condition_wake(rl_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

#else

#include <signal.h>

static void *enter_thread(void *argument) {
    const rl_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

/* Only the host's threads may receive signals, and a thread inherits its creator's mask. */
bool rl_thread_start(rl_thread *thread) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread->handle, NULL, enter_thread, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void rl_thread_join(rl_thread *thread) {
    pthread_join(thread->handle, NULL);
}

void rl_mutex_lock(rl_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void rl_mutex_unlock(rl_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void rl_condition_wait(rl_condition *condition, rl_mutex *mutex) {
    pthread_cond_wait(condition, mutex);
}

void rl_condition_wake(rl_condition *condition) {
    pthread_cond_broadcast(condition);
}

#endif

/* Only POSIX has anything to free. */

void rl_mutex_destroy(rl_mutex *mutex) {
#if RL_HAS_THREADS && !defined(_WIN32)
    pthread_mutex_destroy(mutex);
#endif
    (void)mutex;
}

void rl_condition_destroy(rl_condition *condition) {
#if RL_HAS_THREADS && !defined(_WIN32)
    pthread_cond_destroy(condition);
#endif
    (void)condition;
}
