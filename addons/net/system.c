/* The little that a hub asks of the system's sockets itself, on Windows and on POSIX. */
#if !defined(_WIN32) && !defined(_POSIX_C_SOURCE) && !defined(__APPLE__)
#define _POSIX_C_SOURCE 200809L
#endif
#include "hub.h"

#include <stdio.h>

#ifdef _WIN32
#include <ws2tcpip.h>

void net_start_sockets(void) {
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
}

/* SO_REUSEADDR is left off, since here it would bind a port that is in use. */
static bool can_bind(const struct addrinfo *place, char problem[NET_REASON]) {
    SOCKET probe = socket(place->ai_family, SOCK_STREAM, 0);
    bool bound = probe != INVALID_SOCKET && !bind(probe, place->ai_addr, (int)place->ai_addrlen);
    if (!bound) {
        snprintf(problem, NET_REASON, "%s", gai_strerrorA(WSAGetLastError()));
    }
    if (probe != INVALID_SOCKET) {
        closesocket(probe);
    }
    return bound;
}

static const char *lookup_problem(int failure) {
    return gai_strerrorA(failure);
}

/* Windows has no SIGPIPE. */

struct lws_context *net_create_context(const struct lws_context_creation_info *info) {
    return lws_create_context(info);
}

bool net_block_sigpipe(void) {
    return false;
}

void net_unblock_sigpipe(bool blocked) {
    (void)blocked;
}

#else
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

void net_start_sockets(void) {
}

static bool can_bind(const struct addrinfo *place, char problem[NET_REASON]) {
    int on = 1, probe = socket(place->ai_family, SOCK_STREAM, 0);
    bool bound = probe >= 0 && !setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) &&
                 !bind(probe, place->ai_addr, place->ai_addrlen);
    if (!bound) {
        snprintf(problem, NET_REASON, "%s", strerror(errno));
    }
    if (probe >= 0) {
        close(probe);
    }
    return bound;
}

static const char *lookup_problem(int failure) {
    return gai_strerror(failure);
}

struct lws_context *net_create_context(const struct lws_context_creation_info *info) {
    struct sigaction host_action;
    sigaction(SIGPIPE, NULL, &host_action);
    struct lws_context *context = lws_create_context(info);
    sigaction(SIGPIPE, &host_action, NULL);
    return context;
}

static sigset_t only_sigpipe(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

bool net_block_sigpipe(void) {
    sigset_t set = only_sigpipe(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return !sigismember(&before, SIGPIPE);
}

void net_unblock_sigpipe(bool blocked) {
    if (blocked) {
        sigset_t set = only_sigpipe(), pending;
        if (!sigpending(&pending) && sigismember(&pending, SIGPIPE)) {
            sigwait(&set, &(int){0});
        }
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    }
}

#endif

/* Returns the addresses of a name and a port, which the caller frees; or NULL, and stores why. */
static struct addrinfo *look_up(const char *name, int port, char problem[NET_REASON]) {
    struct addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM}, *found;
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    int failure = getaddrinfo(name, service, &hints, &found);
    if (failure) {
        snprintf(problem, NET_REASON, "%s", lookup_problem(failure));
    }
    return failure ? NULL : found;
}

bool net_can_listen(const char *address, int port, char problem[NET_REASON]) {
    struct addrinfo *found = look_up(address, port, problem);
    if (!found) {
        return false;
    }
    bool bound = can_bind(found, problem);
    freeaddrinfo(found);
    return bound;
}

bool net_resolve(const char *name, char out[NET_REASON]) {
    struct addrinfo *found = look_up(name, 0, out);
    if (!found) {
        return false;
    }
    const struct addrinfo *chosen = found;
    while (chosen && chosen->ai_family != AF_INET) {
        chosen = chosen->ai_next;
    }
    chosen = chosen ? chosen : found;
    int failure = getnameinfo(chosen->ai_addr, (socklen_t)chosen->ai_addrlen, out, NET_REASON, NULL,
                              0, NI_NUMERICHOST);
    freeaddrinfo(found);
    if (failure) {
        snprintf(out, NET_REASON, "%s", lookup_problem(failure));
    }
    return !failure;
}
