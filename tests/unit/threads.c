/* Kernels that are shared among threads: the world's own, or a host's. */
#include "fixture.h"

#include <fenv.h>
#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Each takes a world, a number of rows and a way to count, and returns the world's hash. */
static const char waves[] =
    "local world, rows, summing = ...\n"
    "local relics = require 'relics'\n"
    "local Wave = relics.component('Wave', { x = 0, up = false }, { monitored = true })\n"
    "local Rider = relics.component('Rider', { lift = 0 })\n"
    "local sea, sum = world:spawn(Rider { lift = 2 }), 0\n"
    "world:spawnMany(rows, Wave, relics.ChildOf(sea), function(e, i)\n"
    "  e:write(Wave, 'x', i)\n"
    "  if i % 3 == 0 then e:set(Rider) end\n"
    "end)\n"
    "local function roll(_, w, sea) w.x, w.up = math.sin(w.x) * sea.lift, w.x > 0 end\n"
    "local system = world:system('roll', {\n"
    "  query = world:query(Wave, relics.via(relics.ChildOf, Rider)),\n"
    "  each = summing and function(_, w, sea) roll(_, w, sea) sum = sum + w.x end or roll,\n"
    "})\n"
    "debug.sethook(function() end, '', 1000)\n"
    "for _ = 1, 20 do world:tick(1) end\n"
    "assert(system:stats().tier == 'vector' and system:stats().rows == rows)\n"
    "return world:hash()";

/* One long tick brings the game's first snow. */
static const char game[] = "local world = ...\n"
                           "print = function() end\n"
                           "world:use 'examples/defence/main.lua'\n"
                           "for tick = 1, 20 do world:tick(tick == 1 and 82 or 1 / 60) end\n"
                           "return world:hash()";

/* The results are denormal and inexact. The global `between` is called after the first tick. */
static const char specks[] =
    "local world, rows = ...\n"
    "local Speck = require('relics').component('Speck', { x = 1e-310, y = 0.3 })\n"
    "world:spawnMany(rows, Speck)\n"
    "world:system('shrink', { query = world:query(Speck), each = function(_, s)\n"
    "  s.x, s.y = s.x / 3, math.sin(s.y) / 3 + s.y\n"
    "end })\n"
    "world:tick(1)\n"
    "between()\n"
    "for _ = 1, 3 do world:tick(1) end\n"
    "return world:hash()";

static int rounding_after_first_tick = FE_TONEAREST;

static int set_rounding(lua_State *L) {
    (void)L;
    fesetround(rounding_after_first_tick);
    return 0;
}

enum { MANY = 30000, FEW = 100, TICKS = 20 };

static lua_Integer run(const char *script, relics_world_desc desc, int rows, bool summing) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "between", set_rounding);
    relics_world *world;
    assert_ok(relics_world_create(relics_lua_registry(L), &desc, &world));
    assert_int_equal(luaL_loadstring(L, script), LUA_OK);
    relics_lua_push_world(L, world);
    lua_pushinteger(L, rows);
    lua_pushboolean(L, summing);
    if (lua_pcall(L, 3, 1, 0) != LUA_OK) {
        fail_msg("%s", lua_tostring(L, -1));
    }
    fesetround(FE_TONEAREST);
    lua_Integer hash = lua_tointeger(L, -1);
    assert_ok(relics_world_destroy(world));
    lua_close(L);
    return hash;
}

static void run_backwards(void *context, void (*job)(void *, unsigned), void *argument,
                          unsigned count) {
    *(unsigned *)context += count;
    while (count--) {
        job(argument, count);
    }
}

static void own_threads_change_no_result(void **state) {
    (void)state;
    lua_Integer alone = run(waves, (relics_world_desc){0}, MANY, false);
    assert_true(run(waves, (relics_world_desc){.threads = 4}, MANY, false) == alone);
}

static void a_host_can_run_the_jobs(void **state) {
    (void)state;
    unsigned jobs = 0;
    relics_world_desc desc = {.threads = 3, .jobs = run_backwards, .jobs_context = &jobs};
    assert_true(run(waves, desc, MANY, false) == run(waves, (relics_world_desc){0}, MANY, false));
    assert_int_equal(jobs, 3 * TICKS);
}

static void small_or_ordered_work_stays_on_one_thread(void **state) {
    (void)state;
    unsigned jobs = 0;
    relics_world_desc desc = {.threads = 3, .jobs = run_backwards, .jobs_context = &jobs};
    run(waves, desc, FEW, false);
    run(waves, desc, MANY, true);
    assert_int_equal(jobs, 0);
}

static void the_example_game_shares_out_its_snow(void **state) {
    (void)state;
    unsigned jobs = 0;
    relics_world_desc desc = {.threads = 2, .jobs = run_backwards, .jobs_context = &jobs};
    assert_true(run(game, desc, 0, false) == run(game, (relics_world_desc){0}, 0, false));
    assert_true(jobs >= 2 * (TICKS - 1));
}

/* Runs jobs as a worker that rounds up and flushes denormals would, and checks that it still does.
 */
static void run_in_another_mode(void *context, void (*job)(void *, unsigned), void *argument,
                                unsigned count) {
    fenv_t own;
    fegetenv(&own);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    enum { FLUSHING = 0x8040 }; /* The flags FTZ and DAZ. */
    _mm_setcsr(_mm_getcsr() | FLUSHING);
#endif
    run_backwards(context, job, argument, count);
    bool restored = fegetround() == FE_UPWARD;
#ifdef __x86_64__
    restored = restored && (_mm_getcsr() & FLUSHING) == FLUSHING;
#endif
    fesetenv(&own);
    assert_true(restored);
}

static void the_floating_point_mode_of_a_hosts_workers_changes_no_result(void **state) {
    (void)state;
    unsigned jobs = 0;
    relics_world_desc desc = {.threads = 3, .jobs = run_in_another_mode, .jobs_context = &jobs};
    assert_true(run(specks, desc, MANY, false) == run(specks, (relics_world_desc){0}, MANY, false));
    assert_true(jobs > 0);
}

static void own_threads_follow_the_callers_floating_point_mode(void **state) {
    (void)state;
    rounding_after_first_tick = FE_UPWARD;
    lua_Integer alone = run(specks, (relics_world_desc){0}, 10 * MANY, false);
    lua_Integer shared = run(specks, (relics_world_desc){.threads = 4}, 10 * MANY, false);
    rounding_after_first_tick = FE_TONEAREST;
    assert_true(shared == alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_threads_change_no_result),
        cmocka_unit_test(a_host_can_run_the_jobs),
        cmocka_unit_test(small_or_ordered_work_stays_on_one_thread),
        cmocka_unit_test(the_floating_point_mode_of_a_hosts_workers_changes_no_result),
        cmocka_unit_test(own_threads_follow_the_callers_floating_point_mode),
        cmocka_unit_test(the_example_game_shares_out_its_snow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
