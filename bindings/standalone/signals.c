/* The three signals that interrupt.c needs. Windows has none, and reports console events on a new
 * thread. There the main thread is suspended while a handler runs, as it would be by a signal. */
#include "src/platform/features.h"

#include "bindings/standalone/standalone.h"

#ifdef _WIN32
#include "src/platform/win32.h"

#include <string.h>

/* Events are global to the process, so these must be too. */
static rlua_handler *volatile handlers[RLUA_SIGNAL_COUNT];
static HANDLE main_thread, alarm_timer;

/* Runs a signal's handler, and returns whether it has one. */
static bool deliver(int number) {
    CONTEXT context = {.ContextFlags = CONTEXT_INTEGER};
    SuspendThread(main_thread);
    GetThreadContext(main_thread, &context); /* It returns only once the thread has stopped. */
    rlua_handler *handler = handlers[number];
    if (handler) {
        handler(number);
    }
    ResumeThread(main_thread);
    return handler != NULL;
}

static BOOL WINAPI on_console_event(DWORD event) {
    bool handled = deliver(event == CTRL_C_EVENT ? RLUA_INTERRUPT : RLUA_TERMINATE);
    /* When the window is closing, the process ends as this returns, or after a few seconds. */
    if (handled && event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) {
        Sleep(INFINITE);
    }
    return handled;
}

static void CALLBACK on_alarm(void *context, BOOLEAN timed_out) {
    (void)context;
    (void)timed_out;
    deliver(RLUA_ALARM);
}

void rlua_set_handler(int number, rlua_handler *handler, bool restarts) {
    (void)restarts;
    handlers[number] = handler;
    if (!main_thread) {
        HANDLE wait;
        main_thread =
            OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, FALSE, GetCurrentThreadId());
        alarm_timer = CreateWaitableTimerW(NULL, FALSE, NULL);
        RegisterWaitForSingleObject(&wait, alarm_timer, on_alarm, NULL, INFINITE,
                                    WT_EXECUTEDEFAULT);
        SetConsoleCtrlHandler(on_console_event, TRUE);
    }
}

void rlua_set_alarm(unsigned seconds) {
    LARGE_INTEGER due = {.QuadPart = seconds * -10000000LL};
    if (seconds) {
        SetWaitableTimer(alarm_timer, &due, 0, NULL, NULL, FALSE);
    } else {
        CancelWaitableTimer(alarm_timer);
    }
}

void rlua_say_in_handler(const char *text) {
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, (DWORD)strlen(text), &(DWORD){0}, NULL);
}

#else
#include <signal.h>
#include <string.h>
#include <unistd.h>

_Static_assert(RLUA_INTERRUPT == SIGINT && RLUA_ALARM == SIGALRM && RLUA_TERMINATE == SIGTERM,
               "POSIX gives kill(1) these numbers");

void rlua_set_handler(int number, rlua_handler *handler, bool restarts) {
    struct sigaction action = {.sa_handler = handler ? handler : SIG_DFL,
                               .sa_flags = restarts ? SA_RESTART : 0};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void rlua_set_alarm(unsigned seconds) {
    alarm(seconds);
}

void rlua_say_in_handler(const char *text) {
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
}

#endif
