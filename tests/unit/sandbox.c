/* A sandbox's promises about buggy mods: their memory comes back, their work in C is bounded, and
 * Lua's library behaves as usual under the budget. */
#include "fixture.h"

#include <lauxlib.h>
#include <relics_lua/host.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { BUDGET = 10000000, MEMORY = 4 << 20 };

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define GROW(name) "while true do " name " = { " name ", 1, 2, 3, 4, 5, 6, 7 } end "
#define SYSTEM(body) "world:system('leak', { run = function() " body " end }) "
#define GRID                                                                                       \
    "local grid = require('relics.addons.tilegrid').new(world, { chunkSize = 200, name = "         \
    "tostring {} }) grid:addChunk(0, 0) grid:addChunk(2, 2) "

static const char honest[] = "local rows = {} for i = 1, 500 do rows[i] = { i } end "
                             "world:system('honest', { run = function() ran = { 1 } end })";

static lua_State *create(fixture *f, size_t memory, uint64_t budget) {
    lua_State *L = NULL;
    assert_ok(relics_lua_create(
        &(relics_lua_desc){.registry = f->registry,
                           .sandbox = true,
                           .memory_limit = memory,
                           .instruction_budget = budget,
                           .addons = {(const char *[]){"spatial", "tilegrid"}, 2}},
        &L));
    return L;
}

/* Loads, or reloads, a mod whose main function has this body. */
static relics_status use(fixture *f, lua_State *L, const char *path, const char *body) {
    char text[4096];
    int size = snprintf(text, sizeof text,
                        "local relics = require 'relics' local P = relics.lookup 'Position' "
                        "return function(world) %s end",
                        body);
    assert_in_range(size, 1, sizeof text - 1);
    assert_ok(relics_lua_provide(L, path, text, (size_t)size));
    return relics_lua_use(L, f->world, path);
}

static void expect(const fixture *f, relics_status status, relics_status wanted, const char *what) {
    if (status != wanted) {
        fail_msg("%s: expected %s, got %s: %s", what, relics_status_code(wanted),
                 relics_status_code(status), relics_registry_error(f->registry));
    }
}

static void run(fixture *f, lua_State *L, const char *path, const char *body) {
    expect(f, use(f, L, path, body), RELICS_OK, body);
}

static relics_status tick(fixture *f) {
    return relics_world_tick(f->world, 1, NULL);
}

static size_t lua_bytes(lua_State *L) {
    return (size_t)lua_gc(L, LUA_GCCOUNT) * 1024;
}

static lua_State *create_and_fill(fixture *f, const char *leak) {
    static const char module[] = "local kept return function() " GROW("kept") " end";
    lua_State *L = create(f, MEMORY, BUDGET);
    assert_ok(relics_lua_provide(L, "hoard.lua", module, sizeof module - 1));
    run(f, L, "leak.lua", leak);
    assert_int_not_equal(tick(f), RELICS_OK);
    assert_in_range(lua_bytes(L), MEMORY / 4, MEMORY);
    return L;
}

static const char *const leaks[] = {
    "local kept " SYSTEM(GROW("kept")),
    "local kept = 'x' " SYSTEM("while true do kept = kept .. kept end"),
    "local hoard = require 'hoard' " SYSTEM("hoard()"),
    SYSTEM("require 'hoard'()"),
    "local kept local Ping = relics.lookup 'Ping' "
    "world:observe(Ping, function() " GROW("kept") " end) " SYSTEM("world:emit(Ping)"),
    "local step = coroutine.wrap(function() local kept "
    "  pcall(function() " GROW("kept") " end) coroutine.yield() end) " SYSTEM("step() error()"),
    "local kept world:addPhase('late', { after = 'update' }) world:once('other', function() "
    "  world:system('other', { phase = 'late', run = function() end }) end) " SYSTEM(GROW("kept")),
    "local kept " SYSTEM(
        "pcall(function() " GROW("kept") " end) "
                                         "for _ = 1, 99 do kept = kept[1] end error(kept)"),
};

static void unloading_or_mending_a_mod_frees_the_memory_that_it_filled(void **state) {
    fixture *f = *state;
    for (size_t i = 0; i < 2 * COUNT(leaks); i++) {
        lua_State *L = create_and_fill(f, leaks[i / 2]);
        if (i % 2) {
            assert_ok(relics_lua_provide(L, "hoard.lua", "return 1", 8));
            run(f, L, "leak.lua", honest);
        } else {
            expect(f, relics_lua_unuse(L, f->world, "leak.lua"), RELICS_OK, leaks[i / 2]);
        }
        if (lua_bytes(L) > MEMORY / 5) {
            fail_msg("%zu bytes remain after %s", lua_bytes(L), leaks[i / 2]);
        }
        run(f, L, "next.lua", honest);
        assert_ok(tick(f));
        lua_close(L);
        relics_phase_remove(f->world, "late");
    }
}

static void a_module_stays_while_another_mod_requires_it(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    assert_ok(relics_lua_provide(L, "shared.lua", "return {}", 9));
    run(f, L, "first.lua", "require('shared').mark = true");
    run(f, L, "second.lua", "require 'shared'");
    assert_ok(relics_lua_unuse(L, f->world, "first.lua"));
    run(f, L, "second.lua", "assert(require('shared').mark)");
    lua_close(L);
}

static void the_host_works_on_while_what_stays_fills_the_memory(void **state) {
    static const char *const lasting[] = {
        SYSTEM(GROW("kept")), "local all = world:resources() " SYSTEM(GROW("all.kept"))};
    fixture *f = *state;
    for (size_t i = 0; i < COUNT(lasting); i++) {
        lua_State *L = create_and_fill(f, lasting[i]);
        uint64_t hash;
        expect(f, relics_world_hash(f->world, &hash), RELICS_OK, lasting[i]);
        assert_ok(relics_lua_unuse(L, f->world, "leak.lua"));
        run(f, L, "next.lua", "world:system('next', { run = function() ran = {} end })");
        assert_ok(tick(f));
        run(f, L, "next.lua", "assert(kept or world:resources().kept)");
        lua_close(L);
    }
}

static relics_status count_failure(void *count, relics_status status, const char *message,
                                   const char *name) {
    (void)status, (void)message;
    assert_string_equal(name, "leak");
    ++*(int *)count;
    return RELICS_OK;
}

static void other_mods_tick_on_after_one_has_filled_the_memory(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    int failures = 0;
    relics_world_on_error(f->world, count_failure, &failures);
    run(f, L, "leak.lua", leaks[0]);
    run(f, L, "next.lua", "world:system('next', { run = function() ran = ('x'):rep(9999) end })");
    assert_ok(tick(f));
    assert_ok(tick(f));
    assert_int_equal(failures, 1);
    lua_close(L);
}

static void a_mod_is_unloaded_even_if_a_clean_up_runs_away(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET / 100);
    run(f, L, "leak.lua",
        "world:onUnload(function() cleaned = true end) "
        "world:onUnload(function() while true do end end) " SYSTEM("while true do end"));
    assert_int_not_equal(tick(f), RELICS_OK);
    assert_status(relics_lua_unuse(L, f->world, "leak.lua"), RELICS_ERR_LIMIT);
    assert_null(relics_system_find(f->world, "leak"));
    assert_int_equal(lua_getglobal(L, "cleaned"), LUA_TBOOLEAN);
    lua_close(L);
}

/* Each of these is well within the budget by its instructions, and takes many seconds. */
static void work_in_c_ends_at_the_budget(void **state) {
    static const char *const loops[] = {
        "for i = 1, 1e5 do all:set(P { x = i }) end",
        "local none = all:where(rawequal) for _ = 1, 1e4 do none:count() end",
        "world:match({ { 'a', P }, { 'b', P }, { 'c', P } }):count()",
        "for _ in world:match({ { 'a', P }, { 'b', P } }):where(rawequal):iter() do end",
        "local a = ('x'):rep(4e6) local b = a .. 'x' for _ = 1, 1e6 do local _ = a < b end",
        "local tree = {} for _ = 1, 28 do tree = { tree, tree } end "
        "require('relics.json').encode(tree)",
        "local index = require('relics.addons.spatial').index2d(world, { component = P }) "
        "index:gather(1, relics.lookup 'Velocity', { x = 'count' })",
        GRID "all:each(function(_, p) p.x = grid:path(0, 0, 500, 500) and 1 or 0 end)",
        GRID "for x = 1, 999 do grid:addChunk(x, 0) end "
             "all:each(function(_, p) p.x = grid:lineOfSight(0, 0, 199999, p.y) and 1 or 0 end)",
    };
    static const char *const loads[] = {
        "local list = {} for i = 1, 1e4 do list[i] = world end table.sort(list, world.hash)",
        "for i = 1, 5e5 do world:prefab('p' .. i) end",
    };
    fixture *f = *state;
    lua_State *L = create(f, 0, BUDGET);
    assert_ok(relics_spawn_many(f->world, 100000, NULL, VALUES(bare(f->position)), NULL));
    for (size_t i = 0; i < COUNT(loops); i++) {
        char body[512];
        snprintf(body, sizeof body, "local all = world:query(P) " SYSTEM("%s"), loops[i]);
        run(f, L, "slow.lua", body);
        expect(f, tick(f), RELICS_ERR_LIMIT, loops[i]);
        run(f, L, "slow.lua", "assert(world:query(P):count() == 100000)");
        assert_ok(tick(f));
    }
    for (size_t i = 0; i < COUNT(loads); i++) {
        expect(f, use(f, L, "slow.lua", loads[i]), RELICS_ERR_LIMIT, loads[i]);
        assert_ok(tick(f));
    }
    lua_close(L);
}

static void collections_at_the_memory_limit_end_at_the_budget(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    run(f, L, "slow.lua",
        "local kept local function fill() " GROW("kept") "end " SYSTEM(
            "pcall(fill) for _ = 1, 9 do kept = kept[1] end for _ = 1, 1e6 do local _ = {} end"));
    expect(f, tick(f), RELICS_ERR_LIMIT, "collecting");
    run(f, L, "slow.lua", honest);
    lua_close(L);
}

static void work_for(int milliseconds) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 1000 * milliseconds;) {
    }
}

/* Uses more processor time than a budget has. */
static void work_for_long(void) {
    work_for(700);
}

static relics_status slow_system(void *context, relics_world *world, double dt) {
    (void)context, (void)world, (void)dt;
    work_for_long();
    return RELICS_OK;
}

static int slow_function(lua_State *L) {
    (void)L;
    work_for_long();
    return 0;
}

static void neither_the_hosts_time_nor_one_long_call_fails_a_mod(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    lua_register(L, "slow", slow_function);
    run(f, L, "first.lua", "world:system('first', { run = function() slow() type(1) end })");
    assert_ok(
        relics_system_add(f->world, &(relics_system_desc){.name = "c", .run = slow_system}, NULL));
    run(f, L, "next.lua",
        "world:system('next', { run = function() for i = 1, 99 do ran = i end end })");
    assert_ok(tick(f));
    work_for_long();
    assert_int_equal(luaL_dostring(L, "assert(ran)"), LUA_OK);
    lua_close(L);
}

/* Takes 30 ms, and counts its calls. */
static int counted_slow_function(lua_State *L) {
    ++*(int *)lua_touserdata(L, lua_upvalueindex(1));
    work_for(30);
    return 0;
}

/* A system whose instructions are quick runs without the call hook. The time allows 20 calls. */
static void slow_calls_are_stopped_after_quick_instructions(void **state) {
    static const char *const loops[] = {
        "for _ = 1, 99 do slow() end",           "table.sort({ ('x'):rep(99):byte(1, -1) }, slow)",
        "string.gsub(('x'):rep(99), '.', slow)", "world:query(P):each(slow)",
        "world:query(P):where(slow):count()",
    };
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET / 10);
    int calls = 0;
    lua_pushlightuserdata(L, &calls);
    lua_pushcclosure(L, counted_slow_function, 1);
    lua_setglobal(L, "slow");
    assert_ok(relics_spawn_many(f->world, 99, NULL, VALUES(bare(f->position)), NULL));
    run(f, L, "level.lua", "for _ = 1, 34 do slow() end"); /* A load has more time. */
    for (size_t i = 0; i < COUNT(loops); i++) {
        char body[512];
        snprintf(body, sizeof body, SYSTEM("for _ = 1, 999 do end %s"), loops[i]);
        run(f, L, "slow.lua", body);
        calls = 0;
        expect(f, tick(f), RELICS_ERR_LIMIT, loops[i]);
        assert_in_range(calls, 1, 33);
    }
    lua_close(L);
}

static void searches_are_charged_only_as_far_as_they_go(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET / 10);
    run(f, L, "words.lua",
        "local text = ('word '):rep(20000) "
        "for _ = 1, 100 do "
        "  assert(text:gmatch '%a+'() == 'word' and text:gmatch('%a+', -4)() == 'ord') "
        "  assert(text:match '%a+' == 'word' and text:find('%s', 99000) == 99000) "
        "  assert(select(2, text:gsub('%a+', 'x', 2)) == 2 and not text:find('!', 1, true)) "
        "end "
        "local found = {} for at, run in ('^a^aa'):gmatch '()^(a*)' do found[at] = run end "
        "assert(found[1] == 'a' and found[3] == 'aa') "
        "local _, problem = pcall(function() for _ in text:gmatch '[' do end end) "
        "assert(problem:find '^words.lua:1: malformed', problem)");
    expect(
        f,
        use(f, L, "slow.lua",
            "for _ in ('b' .. ('a'):rep(99)):gmatch(('a*'):rep(30) .. 'b') do world:spawn() end"),
        RELICS_ERR_LIMIT, "backtracking");
    assert_int_equal(relics_world_count(f->world), 1);
    lua_close(L);
}

/* Returns a trace of what Lua's coroutines do, to compare between two states. */
static const char coroutine_trace[] =
    "local log = {} "
    "local function note(...) for i = 1, select('#', ...) do "
    "  log[#log + 1] = tostring((select(i, ...))) end end "
    "local function body(fail, ...) "
    "  local _ <close> = setmetatable({}, { __close = function(_, e) note('close', e) "
    "    if fail == 'twice' then error 'again' end end }) "
    "  note(coroutine.yield(...)) if fail then error 'boom' end return 1, nil end "
    "for _, fail in ipairs { false, true, 'twice' } do "
    "  local co = coroutine.create(body) note(coroutine.resume(co, fail, 1, nil)) "
    "  note(coroutine.resume(co, 2)) note(coroutine.status(co)) note(coroutine.resume(co)) "
    "  note(coroutine.close(co)) note(coroutine.close(co)) "
    "  co = coroutine.create(body) coroutine.resume(co, fail) note(coroutine.close(co)) "
    "  local f = coroutine.wrap(body) note(f(fail, nil, 3)) "
    "  for _ = 1, 2 do note(pcall(function() note(f(4)) end)) end end "
    "local f f = coroutine.wrap(function() note(pcall(f)) error(7) end) note(pcall(f)) "
    "note(pcall(function() coroutine.close(coroutine.running()) end)) "
    "note(pcall(function() coroutine.wrap(1) end)) note(pcall(function() coroutine.close() end)) "
    "note(pcall(coroutine.wrap(function() error('up', 2) end))) "
    "local function deep(n) return n == 0 and 0 or 1 + coroutine.wrap(deep)(n - 1) end "
    "note(deep(80)) "
    "return table.concat(log, ' ')";

static void coroutines_behave_as_luas_do(void **state) {
    lua_State *plain = NULL, *L = create(*state, MEMORY, BUDGET);
    assert_ok(relics_lua_create(NULL, &plain));
    assert_int_equal(luaL_dostring(plain, coroutine_trace), LUA_OK);
    assert_int_equal(luaL_dostring(L, coroutine_trace), LUA_OK);
    assert_string_equal(lua_tostring(L, -1), lua_tostring(plain, -1));
    lua_close(plain);
    lua_close(L);
}

/* A reload keeps identities and puts functions back, and a refusal arms no finalizer. */
static void reloads_reach_a_mods_objects(void **state) {
    static const char mod[] =
        "local brain, all = require 'brain', world:resources() "
        "all.boss = all.boss or setmetatable({}, brain) "
        "local abs = math.abs function math.abs(n) return abs(n) + 1 end " SYSTEM(
            "seen = all.boss:speed() + math.abs(0)");
    static const char *const brains[] = {
        "local B = {} B.__index = B function B:speed() return 10 end return B",
        "local B = {} B.__index = B function B:speed() return 20 end return B"};
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    for (size_t i = 0; i < COUNT(brains); i++) {
        assert_ok(relics_lua_provide(L, "brain.lua", brains[i], strlen(brains[i])));
        run(f, L, "mod.lua", mod);
        assert_status(
            use(f, L, "mod.lua", "math.abs = nil require('brain').speed = nil error 'no'"),
            RELICS_ERR_CALLBACK);
        assert_ok(tick(f));
        lua_getglobal(L, "seen");
        assert_int_equal(lua_tointeger(L, -1), 11 + 10 * i);
        lua_pop(L, 1);
    }
    run(f, L, "gc.lua", "meta = {} bait = setmetatable({}, meta)");
    assert_status(use(f, L, "bait.lua", "setmetatable(bait, nil) meta.__gc = print error 'no'"),
                  RELICS_ERR_CALLBACK);
    run(f, L, "bait.lua", "getmetatable(bait).__gc = function() world:spawn() end bait = nil");
    lua_gc(L, LUA_GCCOLLECT);
    assert_int_equal(relics_world_count(f->world), 0);
    lua_close(L);
}

static void closing_a_coroutine_stays_within_the_budget(void **state) {
    static const char *const endings[] = {"error 'boom'", "coroutine.yield()", "spin()"};
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET / 100);
    for (size_t i = 0; i < COUNT(endings); i++) {
        char body[512];
        snprintf(body, sizeof body,
                 "local function spin() for _ = 1, 1e7 do end world:spawn() end "
                 "local co = coroutine.create(function() "
                 "  local _ <close> = setmetatable({}, { __close = spin }) %s end) "
                 "world:resources().co = co coroutine.resume(co) for _ = 1, 999 do end",
                 endings[i]);
        relics_status resumed = use(f, L, "open.lua", body);
        relics_status closed = use(f, L, "close.lua",
                                   "local ok, why = coroutine.close(world:resources().co) "
                                   "assert(not ok and why:find 'budget') for _ = 1, 999 do end");
        assert_status(i < 2 ? closed : resumed, RELICS_ERR_LIMIT);
        assert_status(i < 2 ? resumed : closed, RELICS_OK);
        assert_int_equal(relics_world_count(f->world), 0);
    }
    lua_close(L);
}

static void a_copy_of_an_instance_gets_no_finalizer(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, MEMORY, BUDGET);
    run(f, L, "gc.lua",
        "local Pet, Owner = relics.class 'Pet', relics.component('Owner', { pet = {} }) "
        "local owner = world:spawn(Owner { pet = setmetatable({}, Pet) }) "
        "function Pet.__gc() finalized = true end "
        "owner:clone():get(Owner).pet = nil "
        "world:afterTick(function() world:restore(world:snapshot()) world:clear() end)");
    assert_ok(tick(f));
    assert_int_equal(relics_world_count(f->world), 0);
    assert_ok(relics_world_compact(f->world));
    lua_gc(L, LUA_GCCOLLECT);
    run(f, L, "check.lua", "assert(not finalized)");
    lua_close(L);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(unloading_or_mending_a_mod_frees_the_memory_that_it_filled),
        FIXTURE_TEST(a_module_stays_while_another_mod_requires_it),
        FIXTURE_TEST(the_host_works_on_while_what_stays_fills_the_memory),
        FIXTURE_TEST(other_mods_tick_on_after_one_has_filled_the_memory),
        FIXTURE_TEST(a_mod_is_unloaded_even_if_a_clean_up_runs_away),
        FIXTURE_TEST(work_in_c_ends_at_the_budget),
        FIXTURE_TEST(collections_at_the_memory_limit_end_at_the_budget),
        FIXTURE_TEST(neither_the_hosts_time_nor_one_long_call_fails_a_mod),
        FIXTURE_TEST(slow_calls_are_stopped_after_quick_instructions),
        FIXTURE_TEST(searches_are_charged_only_as_far_as_they_go),
        FIXTURE_TEST(coroutines_behave_as_luas_do),
        FIXTURE_TEST(reloads_reach_a_mods_objects),
        FIXTURE_TEST(closing_a_coroutine_stays_within_the_budget),
        FIXTURE_TEST(a_copy_of_an_instance_gets_no_finalizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
