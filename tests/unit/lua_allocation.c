/* Fails each allocation, Lua's or the core's, in each step of lua_allocation.lua. Every trial has a
 * state of its own, which must give all of its memory back. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>

/* lua-cjson mallocs a buffer to parse with, and loses it if Lua's memory runs out meanwhile. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:cjson.so\n";
}

static char scratch[] = "/tmp/relics-XXXXXX";

typedef struct trial {
    test_heap heap;
    size_t refusals; /* how many requests in a row to refuse, once the first has been */
    lua_State *L;
} trial;

static void *allocate(void *context, void *block, size_t old_size, size_t new_size) {
    trial *t = context;
    void *result = test_heap_alloc(&t->heap, block, block ? old_size : 0, new_size);
    if (!result && new_size && --t->refusals) {
        t->heap.fail_at++;
    }
    return result;
}

static void open_trial(trial *t) {
    *t = (trial){0};
    t->L = lua_newstate(allocate, t);
    luaL_openlibs(t->L);
}

static void refuse(trial *t, size_t nth, size_t refusals) {
    t->heap.requests = 0;
    t->heap.fail_at = nth;
    t->refusals = refusals;
}

/* Ends the refusals, and returns whether there was one. */
static bool relent(trial *t, size_t nth) {
    t->heap.fail_at = 0;
    return t->heap.requests >= nth;
}

static void close_trial(trial *t, const char *step, size_t nth) {
    lua_close(t->L);
    if (t->heap.bytes) {
        fail_msg("%s, allocation %zu: %zu bytes leaked", step, nth, t->heap.bytes);
    }
}

static void call(trial *t, int arguments, int results, const char *step, size_t nth) {
    if (lua_pcall(t->L, arguments, results, 0) != LUA_OK) {
        fail_msg("%s, allocation %zu: %s", step, nth, lua_tostring(t->L, -1));
    }
}

/* Leaves the step's name, its function and its judge on the stack; nils past the last step. */
static void prepare(trial *t, int step) {
    assert_ok(relics_lua_open(t->L, NULL));
    assert_int_equal(luaL_loadfile(t->L, "tests/unit/lua_allocation.lua"), LUA_OK);
    lua_pushinteger(t->L, step);
    lua_pushstring(t->L, scratch);
    call(t, 2, 3, "setting up", 0);
}

/* Returns false once the step needs fewer than `nth` allocations. */
static bool try_step(int step, const char *name, size_t nth, size_t refusals) {
    trial t;
    open_trial(&t);
    prepare(&t, step);
    lua_pushvalue(t.L, 2);
    refuse(&t, nth, refusals);
    if (lua_pcall(t.L, 0, 0, 0) == LUA_OK) {
        lua_pushnil(t.L);
    }
    bool refused = relent(&t, nth);
    lua_pushboolean(t.L, refused);
    call(&t, 2, 0, name, nth);
    close_trial(&t, name, nth);
    return refused;
}

/* Lua asks again after collecting, so it takes two refusals to fail it. */
static const size_t runs_of_refusals[] = {2, SIZE_MAX};

/* RELICS_THOROUGH=1 tries every allocation. Otherwise the gaps widen after the first hundred. */
static size_t next_allocation(size_t nth) {
    return nth + 1 + (getenv("RELICS_THOROUGH") ? 0 : nth / 100 * 7);
}

typedef struct step {
    int number;
    char name[64];
} step;

static void sweep_step(void **state) {
    const step *s = *state;
    for (int run = 0; run < 2; run++) {
        size_t nth = 1;
        while (try_step(s->number, s->name, nth, runs_of_refusals[run])) {
            nth = next_allocation(nth);
        }
        assert_true(nth > 1);
    }
}

static void sweep_opening(void **state) {
    (void)state;
    for (int run = 0; run < 2; run++) {
        bool refused = true;
        for (size_t nth = 1; refused; nth = next_allocation(nth)) {
            trial t;
            open_trial(&t);
            refuse(&t, nth, runs_of_refusals[run]);
            relics_status status = relics_lua_open(t.L, NULL);
            refused = relent(&t, nth);
            assert_true(status == RELICS_OK || (refused && status == RELICS_ERR_NO_MEMORY));
            prepare(&t, 1);
            lua_pushvalue(t.L, 2);
            call(&t, 0, 0, "opening", nth);
            close_trial(&t, "opening", nth);
        }
    }
}

static bool find_step(int number, step *out) {
    trial t;
    open_trial(&t);
    prepare(&t, number);
    const char *name = lua_tostring(t.L, 1);
    out->number = number;
    snprintf(out->name, sizeof out->name, "%s", name ? name : "");
    lua_close(t.L);
    return *out->name != '\0';
}

/* An argument is a pattern for the steps to run. */
int main(int argc, char **argv) {
    enum { MOST_STEPS = 200 };
    static step steps[MOST_STEPS];
    static struct CMUnitTest tests[MOST_STEPS] = {cmocka_unit_test(sweep_opening)};
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return 1;
    }
    int count = 1;
    for (; count < MOST_STEPS && find_step(count, &steps[count]); count++) {
        tests[count] =
            (struct CMUnitTest){steps[count].name, sweep_step, NULL, NULL, &steps[count]};
    }
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    int failures = _cmocka_run_group_tests("steps", tests, (size_t)count, NULL, NULL);
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", scratch);
    return failures + (system(command) != 0);
}
