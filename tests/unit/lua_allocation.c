/* Fails each allocation, Lua's or the core's, in each step of lua_allocation/. Every trial has a
 * state of its own, which must give all of its memory and file descriptors back. A run tries a
 * sample of each step's allocations, or all with RELICS_THOROUGH=1. */
#include "../../bindings/runtime/versions.h"
#include "fixture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>

/* lua-cjson mallocs a buffer to parse with, and loses it if Lua's memory runs out. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:cjson.so\n";
}

enum { SAMPLE = 12, LONG_STEP = 1500, DESCRIPTORS = 64, MOST_STEPS = 200, MOST_FAULTS = 3 };

static const char *const step_files[] = {"core", "files", "addons", "network"};

/* Lua asks again after collecting, so it takes two refusals to fail it. */
static const size_t runs_of_refusals[] = {2, SIZE_MAX};

static char scratch[] = "/tmp/relics-XXXXXX";
static size_t failures_made;

typedef struct step {
    const char *file;
    int number;
    char name[64];
} step;

typedef struct trial {
    test_heap heap;
    size_t refusals; /* how many requests in a row to refuse, once the first has been */
    lua_State *L;
    int descriptors; /* open at its start */
    int socket;      /* of its HTTP client, or -1 */
    char label[128];
} trial;

static void *allocate(void *context, void *block, size_t old_size, size_t new_size) {
    trial *t = context;
    void *result = test_heap_alloc(&t->heap, block, block ? old_size : 0, new_size);
    if (!result && new_size && --t->refusals) {
        t->heap.fail_at++;
    }
    return result;
}

static void hang_up(trial *t) {
    if (t->socket >= 0) {
        close(t->socket);
    }
    t->socket = -1;
}

/* http.send(port, request), to this process's own server. It needs none of Lua's memory. */
static int http_send(lua_State *L) {
    trial *t = lua_touserdata(L, lua_upvalueindex(1));
    struct sockaddr_in address = {.sin_family = AF_INET};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons((uint16_t)luaL_checkinteger(L, 1));
    size_t size;
    const char *request = luaL_checklstring(L, 2, &size);
    hang_up(t);
    t->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(t->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
        send(t->socket, request, size, MSG_NOSIGNAL) != (ssize_t)size) {
        return luaL_error(L, "the server takes no request");
    }
    return 0;
}

/* http.status() -> the answer's status; 0 if the server hung up; nothing while it is awaited. */
static int http_status(lua_State *L) {
    const trial *t = lua_touserdata(L, lua_upvalueindex(1));
    char line[sizeof "HTTP/1.1 200"] = {0};
    ssize_t size = recv(t->socket, line, sizeof line - 1, MSG_PEEK | MSG_DONTWAIT);
    lua_pushinteger(L, strtol(line + strlen("HTTP/1.1"), NULL, 10));
    return size >= 0;
}

static int count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++) {
        count += fcntl(descriptor, F_GETFD) != -1;
    }
    return count;
}

static void open_trial(trial *t, const char *name, size_t nth, size_t refusals) {
    *t = (trial){.descriptors = count_descriptors(), .socket = -1};
    snprintf(t->label, sizeof t->label, "%s, allocation %zu%s", name, nth,
             refusals == SIZE_MAX ? " and all later ones" : "");
    t->L = rlua_new_lua_state(allocate, t);
    luaL_openlibs(t->L);
}

/* Lua drops a finalizer that it lacks the memory to call, and what that would free is lost. So only
 * its emergency collections run meanwhile, which put finalizers off. */
static void refuse(trial *t, size_t nth, size_t refusals) {
    lua_gc(t->L, LUA_GCSTOP);
    t->heap.requests = 0;
    t->heap.fail_at = nth;
    t->refusals = refusals;
}

/* Ends the refusals, and returns how many requests were made. */
static size_t relent(trial *t, size_t nth) {
    t->heap.fail_at = 0;
    lua_gc(t->L, LUA_GCRESTART);
    failures_made += nth && t->heap.requests >= nth;
    return t->heap.requests;
}

/* Closes the state, and returns false with a message if anything leaked. */
static bool close_trial(trial *t) {
    lua_close(t->L);
    hang_up(t);
    int descriptors = count_descriptors() - t->descriptors;
    if (t->heap.bytes || descriptors) {
        print_error("%s: %zu bytes and %d descriptors leaked\n", t->label, t->heap.bytes,
                    descriptors);
    }
    return !t->heap.bytes && !descriptors;
}

static bool call(trial *t, int arguments, int results) {
    bool done = lua_pcall(t->L, arguments, results, 0) == LUA_OK;
    if (!done) {
        print_error("%s: %s\n", t->label, lua_tostring(t->L, -1));
    }
    return done;
}

/* Leaves the step's name, its function and its judge on the stack; nils past the last step. */
static void prepare(trial *t, const step *s) {
    static const luaL_Reg http[] = {{"send", http_send}, {"status", http_status}, {NULL, NULL}};
    assert_ok(relics_lua_open(t->L, NULL));
    assert_int_equal(luaL_loadfile(t->L, "tests/unit/lua_allocation.lua"), LUA_OK);
    lua_pushstring(t->L, s->file);
    lua_pushinteger(t->L, s->number);
    lua_pushstring(t->L, scratch);
    lua_newtable(t->L);
    lua_pushlightuserdata(t->L, t);
    luaL_setfuncs(t->L, http, 1);
    assert_true(call(t, 4, 3));
}

/* What a step does when nothing is refused. */
typedef struct baseline {
    size_t requests;
    char *contents;
} baseline;

/* Takes a step with its `nth` allocation refused. With zero none is, and it fills `normal`. */
static bool try_step(const step *s, size_t nth, size_t refusals, baseline *normal) {
    trial t;
    open_trial(&t, s->name, nth, refusals);
    prepare(&t, s);
    lua_pushvalue(t.L, 2);
    refuse(&t, nth, refusals);
    if (lua_pcall(t.L, 0, 0, 0) == LUA_OK) {
        lua_pushnil(t.L);
    }
    size_t requests = relent(&t, nth);
    lua_pushstring(t.L, normal->contents);
    lua_pushboolean(t.L, refusals == SIZE_MAX);
    bool sound = call(&t, 3, 1);
    if (sound && !nth) {
        *normal = (baseline){requests, strdup(lua_tostring(t.L, -1))};
    }
    return close_trial(&t) && sound;
}

/* The two runs of refusals interleave. A long step mostly compiles modules, and in a thorough sweep
 * its allocations get one of the two each. */
static size_t stride_over(size_t requests) {
    return getenv("RELICS_THOROUGH") ? 1 + (requests > LONG_STEP) : requests / SAMPLE + 1;
}

static void sweep_step(void **state) {
    const step *s = *state;
    baseline normal = {0};
    assert_true(try_step(s, 0, 0, &normal));
    size_t stride = stride_over(normal.requests), faults = 0;
    for (size_t run = 0; run < 2; run++) {
        for (size_t nth = 1 + run * stride / 2; nth <= normal.requests && faults < MOST_FAULTS;
             nth += stride) {
            faults += !try_step(s, nth, runs_of_refusals[run], &normal);
        }
    }
    print_message("# %s makes %zu allocations\n", s->name, normal.requests);
    free(normal.contents);
    assert_true(normal.requests > 0);
    assert_int_equal(faults, 0);
}

/* Opens the library with its `nth` allocation refused, and returns how many it asked for. */
static size_t try_opening(size_t nth, size_t refusals) {
    trial t;
    open_trial(&t, "opening", nth, refusals);
    refuse(&t, nth, refusals);
    relics_status status = relics_lua_open(t.L, NULL);
    size_t requests = relent(&t, nth);
    assert_true(status == RELICS_OK || (nth && status == RELICS_ERR_NO_MEMORY));
    prepare(&t, &(step){.file = step_files[0], .number = 1});
    lua_pushvalue(t.L, 2);
    assert_true(call(&t, 0, 0));
    assert_true(close_trial(&t));
    return requests;
}

static void sweep_opening(void **state) {
    (void)state;
    size_t requests = try_opening(0, 0);
    size_t stride = stride_over(requests);
    for (size_t run = 0; run < 2; run++) {
        for (size_t nth = 1 + run * stride / 2; nth <= requests; nth += stride) {
            try_opening(nth, runs_of_refusals[run]);
        }
    }
    print_message("# opening makes %zu allocations\n", requests);
}

static bool find_step(const char *file, int number, step *out) {
    trial t;
    *out = (step){.file = file, .number = number};
    open_trial(&t, file, 0, 0);
    prepare(&t, out);
    const char *name = lua_tostring(t.L, 1);
    snprintf(out->name, sizeof out->name, "%s", name ? name : "");
    lua_close(t.L);
    return *out->name != '\0';
}

/* The first argument is a pattern for the steps to run, and the second one of their files. */
int main(int argc, char **argv) {
    static step steps[MOST_STEPS];
    static struct CMUnitTest tests[MOST_STEPS] = {cmocka_unit_test(sweep_opening)};
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return 1;
    }
    size_t count = 1;
    for (size_t i = 0; i < sizeof step_files / sizeof *step_files; i++) {
        bool wanted = argc < 3 || strcmp(argv[2], step_files[i]) == 0;
        for (int number = 1; wanted && find_step(step_files[i], number, &steps[count]); number++) {
            tests[count] =
                (struct CMUnitTest){steps[count].name, sweep_step, NULL, NULL, &steps[count]};
            assert_true(++count < MOST_STEPS);
        }
    }
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    int failures = _cmocka_run_group_tests("steps", tests, count, NULL, NULL);
    printf("# %zu trials had an allocation refused\n", failures_made);
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", scratch);
    return failures + (system(command) != 0);
}
