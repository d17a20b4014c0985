/* The system's clocks. Times are in nanoseconds, and only their differences mean anything. */
#ifndef RL_PLATFORM_CLOCK_H
#define RL_PLATFORM_CLOCK_H

#include <stdint.h>

enum { RL_SECOND = 1000000000 };

struct tm;

/* Returns the time on a clock that never goes back. */
int64_t rl_steady_time(void);

/* As rl_steady_time(), in seconds. */
static inline double rl_steady_seconds(void) {
    return (double)rl_steady_time() * 1e-9;
}

/* Returns the time on a steady clock that is almost free to read, and moves every few
 * milliseconds. */
int64_t rl_coarse_time(void);

/* Returns the processor time of the calling thread, or the steady time if the system keeps none. */
int64_t rl_thread_time(void);

/* Stores the date and time in UTC, and returns the microseconds past that second. */
int rl_utc_time(struct tm *parts);

/* Sleeps for less than a second. A POSIX signal ends the sleep early. */
void rl_sleep(int32_t time);

#endif
