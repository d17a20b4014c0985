/* The clocks of clock.h, for Windows and for POSIX. */
#include "src/platform/features.h"

#include "src/platform/clock.h"
#include "src/platform/win32.h"

#include <time.h>

#ifdef _WIN32

enum { FILETIME_UNIT = 100, HIGH_RESOLUTION_TIMER = 2 /* Older headers lack this flag. */ };

static int64_t filetime_units(FILETIME time) {
    return (int64_t)time.dwHighDateTime << 32 | time.dwLowDateTime;
}

int64_t rl_steady_time(void) {
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * RL_SECOND +
           count.QuadPart % rate.QuadPart * RL_SECOND / rate.QuadPart;
}

int64_t rl_coarse_time(void) {
    return (int64_t)GetTickCount64() * (RL_SECOND / 1000);
}

int64_t rl_thread_time(void) {
    FILETIME created, ended, kernel = {0}, user = {0};
    GetThreadTimes(GetCurrentThread(), &created, &ended, &kernel, &user);
    return (filetime_units(kernel) + filetime_units(user)) * FILETIME_UNIT;
}

int rl_utc_time(struct tm *parts) {
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    int64_t microseconds = filetime_units(now) / (1000 / FILETIME_UNIT);
    time_t seconds = (time_t)(microseconds / 1000000 - INT64_C(11644473600)); /* 1601 to 1970. */
    gmtime_s(parts, &seconds);
    return (int)(microseconds % 1000000);
}

/* Sleep() rounds up to 16 ms, which is a whole frame. It serves only where Windows is too old to
 * have the precise timer. */
void rl_sleep(int32_t time) {
    LARGE_INTEGER due = {.QuadPart = -(time / FILETIME_UNIT) - 1};
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION_TIMER, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE)) {
        WaitForSingleObject(timer, INFINITE);
    } else {
        Sleep((DWORD)(time / (RL_SECOND / 1000)));
    }
    if (timer) {
        CloseHandle(timer);
    }
}

#else

static int64_t read_system_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * RL_SECOND + now.tv_nsec;
}

int64_t rl_steady_time(void) {
    return read_system_clock(CLOCK_MONOTONIC);
}

/* Emscripten names the next two clocks, but has neither. */
int64_t rl_coarse_time(void) {
#if defined(CLOCK_MONOTONIC_COARSE) && !defined(__EMSCRIPTEN__)
    return read_system_clock(CLOCK_MONOTONIC_COARSE);
#else
    return rl_steady_time();
#endif
}

int64_t rl_thread_time(void) {
#if defined(CLOCK_THREAD_CPUTIME_ID) && !defined(__EMSCRIPTEN__)
    return read_system_clock(CLOCK_THREAD_CPUTIME_ID);
#else
    return rl_steady_time();
#endif
}

int rl_utc_time(struct tm *parts) {
    int64_t now = read_system_clock(CLOCK_REALTIME);
    time_t seconds = (time_t)(now / RL_SECOND);
    gmtime_r(&seconds, parts);
    return (int)(now % RL_SECOND / 1000);
}

void rl_sleep(int32_t time) {
    nanosleep(&(struct timespec){.tv_nsec = time}, NULL);
}

#endif
