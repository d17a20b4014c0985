/* Kernels and their compilation are charged to a sandbox's instruction budget. */
#include "fixture.h"

#include <relics_lua/host.h>
#include <stdio.h>
#include <string.h>

enum { BUDGET = 500000, SMALL_BUDGET = 100000 };

/* A mod, in which %s is the body. It has `rows(count)` to spawn, `each(fn)` to add a system over
 * all rows, and `done()` to check that some first rows have x = y = 1 and the rest are untouched.
 */
static const char mod[] =
    "local relics = require 'relics'\n"
    "local P = relics.component('P', { x = 0, y = 0, z = 0.5, n = relics.field.i32(1), s = '' })\n"
    "return function(world)\n"
    "  local all, sin = world:query(P), math.sin\n"
    "  local function rows(count) world:spawnMany(count, P) end\n"
    "  local function each(fn) world:system('s', { query = all, each = fn }) end\n"
    "  function done()\n"
    "    local xs, ys = all:column(P, 'x'):bytes(), all:column(P, 'y'):bytes()\n"
    "    local count = math.tointeger(all:column(P, 'x'):sum())\n"
    "    local zeros = all:count() - count\n"
    "    assert(count > 0 and zeros > 0, 'it did not stop midway')\n"
    "    assert(xs == ys and xs == ('d'):pack(1):rep(count) .. ('d'):pack(0):rep(zeros))\n"
    "    return count\n"
    "  end\n"
    "  %s\n"
    "end";

#define WAVES "for _ = 1, 90 do p.z = sin(p.z) end "

typedef struct host {
    relics_registry *registry;
    relics_world *world;
    lua_State *L;
} host;

static void use(const host *h, const char *path, const char *text) {
    assert_ok(relics_lua_provide(h->L, path, text, strlen(text)));
    if (relics_lua_use(h->L, h->world, path) != RELICS_OK) {
        fail_msg("%s", relics_registry_error(h->registry));
    }
}

static host open_host(const char *body, uint64_t budget, relics_world_desc world_desc) {
    host h;
    char text[2048];
    assert_ok(relics_registry_create(NULL, &h.registry));
    assert_ok(relics_world_create(h.registry, &world_desc, &h.world));
    relics_lua_desc desc = {.registry = h.registry, .sandbox = true, .instruction_budget = budget};
    assert_ok(relics_lua_create(&desc, &h.L));
    snprintf(text, sizeof text, mod, body);
    use(&h, "mod.lua", text);
    return h;
}

static void close_host(const host *h) {
    lua_close(h->L);
    assert_ok(relics_world_destroy(h->world));
    relics_registry_release(h->registry);
}

/* Expects the tick to use up the budget, then runs `check`, and expects the world to work on
 * without the mod. Uncharged, each body would end well within the budget's processor time, except
 * in a slow build, where either limit may stop it. */
static void expect_limit(const char *body, relics_world_desc desc, const char *check) {
    host h = open_host(body, BUDGET, desc);
    char text[256];
    relics_status status = relics_world_tick(h.world, 1, NULL);
    const char *message = relics_registry_error(h.registry);
    if (status != RELICS_ERR_LIMIT || !strstr(message, "is used up")) {
        fail_msg("%s\ngave %s: %s", body, relics_status_code(status), message);
    }
    snprintf(text, sizeof text, "return function(world) %s end", check);
    use(&h, "check.lua", text);
    assert_ok(relics_lua_unuse(h.L, h.world, "mod.lua"));
    assert_ok(relics_world_tick(h.world, 1, NULL));
    close_host(&h);
}

static void expect_ticks(const char *body) {
    host h = open_host(body, SMALL_BUDGET, (relics_world_desc){0});
    for (int tick = 0; tick < 5; tick++) {
        if (relics_world_tick(h.world, 1, NULL) != RELICS_OK) {
            fail_msg("%s\n%s", body, relics_registry_error(h.registry));
        }
    }
    close_host(&h);
}

static void a_stopped_kernel_has_finished_the_first_rows_and_touched_no_other(void **state) {
    (void)state;
    const relics_world_desc alone = {0};
    expect_limit("rows(100000) each(function(_, p) p.x = 1 " WAVES "p.y = 1 end)", alone, "done()");
    expect_limit("rows(100000) each(function(e, p) p.x = 1 " WAVES
                 "p.y = 1 if e:id() % 999 == 0 then tostring(1) end end)",
                 alone, "done()");
    expect_limit("rows(100000) each(function(e, p) p.x = 1 " WAVES
                 "p.y = 1 if e:id() % 999 == 0 then coroutine.running() end end)",
                 alone, "done()");
    expect_limit("rows(100000) each(function(_, p) p.x = 1 if p.n > 0 then " WAVES
                 "end p.y = 1 end)",
                 alone, "done()");
    expect_limit("rows(100000) sum = 0 each(function(_, p) p.x = 1 sum = sum + 1 " WAVES
                 "p.y = 1 end)",
                 alone, "assert(done() == sum)");
    expect_limit("rows(100000) world:system('s', { run = function() "
                 "for _, p in all:iter() do p.x = 1 " WAVES "p.y = 1 end end })",
                 alone, "done()");
}

static void run_backwards(void *context, void (*job)(void *, unsigned), void *argument,
                          unsigned count) {
    *(unsigned *)context += count;
    while (count--) {
        job(argument, count);
    }
}

static void a_kernel_on_threads_stops_too(void **state) {
    (void)state;
    static const char body[] =
        "rows(200000) each(function(_, p) p.x = 1 if p.n > 0 then " WAVES "end p.y = 1 end)";
    unsigned jobs = 0;
    expect_limit(body, (relics_world_desc){.threads = 3}, "done()");
    expect_limit(body,
                 (relics_world_desc){.threads = 3, .jobs = run_backwards, .jobs_context = &jobs},
                 "done()");
    assert_true(jobs > 0);
}

static void every_kind_of_work_is_charged(void **state) {
    (void)state;
    static const char *const bodies[] = {
        /* A loop in a loop. */
        "rows(8000) each(function(_, p) local x = p.x "
        "all:each(function(_, other) other.y = other.y + sin(x) + other.x end) end)",
        /* A pattern's search. */
        "rows(1000) local triples = world:match { { 'a', P }, { 'b', P }, { 'c', P } } "
        "each(function(e, p) p.x = triples:count { a = e } + triples:count() end)",
        /* An error that is caught. */
        "rows(100000) world:system('s', { run = function() for _ = 1, 10 do "
        "pcall(all.each, all, function(_, p) " WAVES "end) end end })",
        /* An unrolled loop. */
        "rows(500000) each(function(_, p) for i = 1, 1000 do p.z = p.z * 0.5 + i end end)",
        /* Remainders of huge quotients. */
        "rows(20000) each(function(_, p) p.y = p.z * 1e300 % 1e-300 end)",
        /* Tiny runs with many inputs. */
        "rows(1) local t = {} for i = 1, 500 do t[i] = 0.5 end "
        "local function add(_, p) if p.n < 0 then for i = 1, 500 do p.z = t[i] end end end "
        "rows(300) world:system('s', { run = function() for _ = 1, 20000 do all:each(add) end end "
        "})",
        /* Lookups whose keys never recur. */
        "rows(200000) local t = {} each(function(e, p) "
        "for i = 1, 30 do p.z = t[e:id() + i] or p.z end end)",
        /* Lookups of long strings. */
        "rows(2000) local t = {} for i = 1, 3000 do t[i] = t[i - 50] or ('x'):rep(60000) end "
        "each(function(e, p) if t[e:id() & 4095] == 'a' then p.x = 1 end end)",
        /* Draws that depend on each other. */
        "rows(100000) each(function(_, p) for _ = 1, 20 do "
        "if world:random() < 0.5 then p.z = world:random() end end end)",
        /* Compilations. */
        "rows(1) world:system('s', { run = function() for n = 1, 8 do all:each(load("
        "'local p = select(2, ...) if p.n > 0 then return end '.. "
        "'for i = 1, 1000 do for j = ' .. n .. ', 1000 do end end')) end end })",
    };
    for (size_t i = 0; i < sizeof bodies / sizeof bodies[0]; i++) {
        expect_limit(bodies[i], (relics_world_desc){0}, "");
    }
}

static void a_small_budget_runs_several_kernels_over_a_million_rows(void **state) {
    (void)state;
    expect_ticks("rows(1000000) for i = 1, 4 do world:system('s' .. i, { query = all, each = "
                 "function(_, p, dt) p.x, p.y = p.x + p.z * dt, math.min(p.y + p.z * dt, 100) end "
                 "}) end");
}

static void branches_cost_only_the_rows_that_take_them(void **state) {
    (void)state;
    expect_ticks("rows(200000) each(function(e, p) if e:id() % 512 == 0 then " WAVES "end end)");
}

static void the_metered_table_functions_compile(void **state) {
    (void)state;
    expect_ticks(
        "rows(1) local queue = { 1, 2, 3 } "
        "local s = world:system('s', { query = all, compile = 'scalar', each = function() "
        "table.insert(queue, 2, table.remove(queue)) end }) "
        "world:afterTick(function() assert(s:stats().tier == 'scalar', s:stats().reason) end)");
}

/* The body of a mod whose `subject` calls `work(3)` in a scalar kernel, or `work(-1)` once
 * `endless` is set. The first %s defines `work`, and the second makes the subject. */
static const char runaway[] =
    "rows(10) local Ping = relics.event 'Ping'\n"
    "%s\n"
    "local function step() work(endless and -1 or 3) world:spawn():despawn() end %s";

static void expect_runaway_to_stop(const char *work, const char *subject) {
    char body[1024];
    snprintf(body, sizeof body, runaway, work, subject);
    host h = open_host(body, SMALL_BUDGET, (relics_world_desc){0});
    assert_ok(relics_world_tick(h.world, 1, NULL));
    use(&h, "start.lua",
        "return function() local stats = subject:stats() "
        "assert(stats.tier == 'scalar' and #stats.sites == 0, stats.reason) endless = true end");
    relics_status status = relics_world_tick(h.world, 1, NULL);
    const char *message = relics_registry_error(h.registry);
    bool has_line = strstr(message, "mod.lua:16: ") || strstr(message, "mod.lua:17: ");
    if (status != RELICS_ERR_LIMIT || !has_line || !strstr(message, "is used up")) {
        fail_msg("%s\ngave %s: %s", body, relics_status_code(status), message);
    }
    use(&h, "stop.lua", "return function() endless = false end");
    assert_ok(relics_world_tick(h.world, 1, NULL));
    assert_valid(&(fixture){.registry = h.registry, .world = h.world});
    close_host(&h);
}

static void a_runaway_in_a_scalar_kernel_stops_at_one_of_its_lines(void **state) {
    (void)state;
    static const char *const works[] = {
        "local function work(n) while n ~= 0 do n = n - 1 end end",
        "local function work(n) if n ~= 0 then return work(n - 1) end end",
        "local function work(n) return n == 0 and 0 or 1 + work(n - 1) end",
        "local function work(n) local t while n ~= 0 do n, t = n - 1, { t } end end",
        "local function work(n) local s = '' while n ~= 0 do n, s = n - 1, s .. n end end",
        "local t = {} local function work(n) while n ~= 0 do n, t[#t + 1] = n - 1, n end end",
        "local function work(n) while n ~= 0 do n = n - 1 world:spawn(P):despawn() end end",
    };
    static const char *const subjects[] = {
        "subject = world:system('s', { run = step })",
        "subject = world:system('s', { query = all, each = step })",
        "subject = world:observe(Ping, step) each(function() world:emit(Ping) end)",
    };
    for (size_t i = 0; i < sizeof works / sizeof works[0]; i++) {
        for (size_t k = 0; k < sizeof subjects / sizeof subjects[0]; k++) {
            expect_runaway_to_stop(works[i], subjects[k]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stopped_kernel_has_finished_the_first_rows_and_touched_no_other),
        cmocka_unit_test(a_kernel_on_threads_stops_too),
        cmocka_unit_test(every_kind_of_work_is_charged),
        cmocka_unit_test(a_small_budget_runs_several_kernels_over_a_million_rows),
        cmocka_unit_test(branches_cost_only_the_rows_that_take_them),
        cmocka_unit_test(the_metered_table_functions_compile),
        cmocka_unit_test(a_runaway_in_a_scalar_kernel_stops_at_one_of_its_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
