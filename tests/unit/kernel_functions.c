/* Vector kernels call a host's pure functions of numbers. */
#include "fixture.h"

#include <lauxlib.h>
#include <relics_lua/function.h>
#include <relics_lua/host.h>

/* `both(each)` runs a system over 1,000 rows, with x from 1, compiled and interpreted. It checks
 * that the two agree, and returns the stats of the first. `compiled(each)` runs only the first. */
static const char prelude[] =
    "local relics = require 'relics' "
    "P = relics.component('P', { x = 0, y = 0, n = relics.field.i32(3) }) "
    "function compiled(each, mode) "
    "  local world <close> = relics.newWorld { compile = mode } "
    "  for i = 1, 1000 do world:spawn(P { x = i }) end "
    "  current = world "
    "  local system = world:system('s', { query = world:query(P), each = each }) "
    "  local _, problem = pcall(world.tick, world, 0.5) "
    "  return system:stats(), world:hash() .. (problem or ''):match '[^\\n]*' "
    "end "
    "function both(each) "
    "  local stats, outcome = compiled(each) "
    "  assert(outcome == select(2, compiled(each, 'never')), outcome) "
    "  return stats, outcome "
    "end "
    "function vector(each) "
    "  local stats = both(each) "
    "  assert(stats.tier == 'vector' and not stats.reason, stats.reason) "
    "end";

/* The context of weigh(). */
typedef struct scales {
    int inputs;
    double bias;
    size_t calls, block_rows;
} scales;

/* Each argument has its own weight, so their order matters. */
static double weigh(void *context, const double *in) {
    scales *s = context;
    double sum = s->bias;
    for (int i = 0; i < s->inputs; i++) {
        sum += (i + 1) * in[i];
    }
    s->calls++;
    return sum;
}

/* It writes each result before it has read the row's arguments, so the two must not overlap. */
static void weigh_block(void *context, const double *const *in, double *out, size_t count) {
    scales *s = context;
    for (size_t row = 0; row < count; row++) {
        out[row] = s->bias;
        for (int i = 0; i < s->inputs; i++) {
            out[row] += (i + 1) * in[i][row];
        }
    }
    s->block_rows += count;
}

static void run(lua_State *L, const char *text) {
    if (luaL_dostring(L, text)) {
        fail_msg("%s", lua_tostring(L, -1));
    }
}

static lua_State *create(const fixture *f) {
    lua_State *L = NULL;
    assert_ok(relics_lua_create(&(relics_lua_desc){.registry = f->registry}, &L));
    run(L, prelude);
    return L;
}

static void define(lua_State *L, const char *name, unsigned flags, scales *s, bool has_block) {
    relics_lua_push_function(L, &(relics_function_desc){.name = name,
                                                        .flags = flags,
                                                        .context = s,
                                                        .inputs = s->inputs,
                                                        .call = weigh,
                                                        .block = has_block ? weigh_block : NULL});
    lua_setglobal(L, name);
}

static void each_form_gives_the_interpreters_results(void **state) {
    lua_State *L = create(*state);
    for (int has_block = 0; has_block < 2; has_block++) {
        scales none = {.bias = 7}, two = {.inputs = 2}, four = {.inputs = 4}, six = {.inputs = 6};
        define(L, "none", RELICS_PURE, &none, has_block);
        define(L, "two", RELICS_PURE, &two, has_block);
        define(L, "four", RELICS_PURE, &four, has_block);
        define(L, "six", RELICS_PURE, &six, has_block);
        run(L, "vector(function(_, p, dt) p.x = two(p.x, p.n, 'ignored') + two(dt, none()) end) "
               "vector(function(_, p) if p.x % 3 == 0 then p.y = four(1, p.x, 2, p.n) end end) "
               "vector(function(_, p) "
               "  p.y = six(1, 2, p.x, p.n, six(p.x, 1, 2, 3, p.x, 4), -p.x) "
               "  if p.x % 7 < 3 then p.x = six(p.y, 2, 3, p.x, 5, -p.x) end "
               "end) "
               "vector(function(_, p) "
               "  p.y = six(1, 2, 3, p.x, 5, current:random()) + six(1, 2, 3, -p.x, 4, 6) "
               "end)");
        assert_true((six.block_rows > 0) == has_block);
    }
    lua_close(L);
}

static void only_the_rows_that_reach_a_call_make_it(void **state) {
    lua_State *L = create(*state);
    scales rows = {.inputs = 1}, blocks = {.inputs = 1};
    define(L, "rows", RELICS_PURE, &rows, false);
    define(L, "blocks", RELICS_PURE, &blocks, true);
    run(L, "compiled(function(_, p) if p.x % 10 == 0 then p.y = rows(p.x) + blocks(p.x) end end)");
    assert_int_equal(rows.calls, 100);
    assert_int_equal(blocks.block_rows, 100);
    assert_int_equal(blocks.calls, 0);
    lua_close(L);
}

static void a_wrong_argument_raises_at_its_row(void **state) {
    lua_State *L = create(*state);
    scales two = {.inputs = 2};
    define(L, "two", RELICS_PURE, &two, false);
    run(L, "local stats, outcome = both(function(_, p) p.y = two(1, p.x < 900 and 2 or '2') end) "
           "assert(stats.tier == 'vector' and outcome:find \"argument 2 of 'two'\", outcome) "
           "assert(select(2, both(function(_, p) p.y = two(1) end)):find 'got nothing')");
    lua_close(L);
}

static void a_kernel_notices_another_function(void **state) {
    lua_State *L = create(*state);
    scales first = {.inputs = 1}, second = {.inputs = 1, .bias = 5};
    define(L, "f", RELICS_PURE, &first, false);
    run(L, "function each(_, p) p.y = f(p.x) end vector(each)");
    define(L, "f", RELICS_PURE, &second, false);
    run(L, "collectgarbage() vector(each)");
    define(L, "f", 0, &second, false);
    run(L, "local stats = both(each) "
           "assert(stats.tier == 'interpreted' and stats.reason == 'calls f', stats.reason)");
    lua_close(L);
}

static void run_in_turn(void *context, void (*job)(void *, unsigned), void *argument,
                        unsigned count) {
    *(unsigned *)context += count;
    for (unsigned i = 0; i < count; i++) {
        job(argument, i);
    }
}

static void only_a_thread_safe_function_is_shared_among_jobs(void **state) {
    const fixture *f = *state;
    lua_State *L = create(f);
    unsigned jobs = 0;
    relics_world *world;
    relics_world_desc desc = {.threads = 2, .jobs = run_in_turn, .jobs_context = &jobs};
    assert_ok(relics_world_create(f->registry, &desc, &world));
    relics_lua_push_world(L, world);
    lua_setglobal(L, "world");
    scales five = {.inputs = 5};
    define(L, "f", RELICS_PURE, &five, true);
    run(L, "world:spawnMany(50000, P) "
           "function step() world:query(P):each(function(_, p) p.x = f(p.x, 0, 0, 0, 1) end) end "
           "step()");
    assert_int_equal(jobs, 0);
    define(L, "f", RELICS_PURE | RELICS_THREAD_SAFE, &five, true);
    run(L, "step() assert(world:query(P):column(P, 'x'):sum() == 500000)");
    assert_int_equal(jobs, 2);
    lua_close(L);
    assert_ok(relics_world_destroy(world));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_form_gives_the_interpreters_results),
        FIXTURE_TEST(only_the_rows_that_reach_a_call_make_it),
        FIXTURE_TEST(a_wrong_argument_raises_at_its_row),
        FIXTURE_TEST(a_kernel_notices_another_function),
        FIXTURE_TEST(only_a_thread_safe_function_is_shared_among_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
