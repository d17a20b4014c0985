/* The host API: scripts on a host's types and files, their limits, and their sandbox. */
#include "fixture.h"

#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <relics_lua/host.h>
#include <stdio.h>
#include <string.h>

enum { BUDGET = 200000, MEMORY = 4 << 20 };

#define SCRIPT(body) "local relics = require 'relics' return function(world) " body " end"

static lua_State *create(fixture *f, relics_lua_desc desc) {
    lua_State *L = NULL;
    desc.registry = f->registry;
    desc.alloc = test_heap_alloc;
    desc.alloc_context = &f->heap;
    assert_ok(relics_lua_create(&desc, &L));
    return L;
}

static lua_State *create_for_mods(fixture *f) {
    return create(f, (relics_lua_desc){
                         .sandbox = true, .instruction_budget = BUDGET, .memory_limit = MEMORY});
}

static relics_status use(lua_State *L, relics_world *world, const char *text) {
    relics_status status = relics_lua_provide(L, "mod/main.lua", text, strlen(text));
    return status == RELICS_OK ? relics_lua_use(L, world, "mod/main.lua") : status;
}

static void expect(const fixture *f, relics_status status, relics_status wanted, const char *text) {
    const char *message = status == RELICS_OK ? "" : relics_registry_error(f->registry);
    if (status != wanted || !strstr(message, text)) {
        fail_msg("expected %s with '%s', got %s: %s", relics_status_code(wanted), text,
                 relics_status_code(status), message);
    }
}

static void run(fixture *f, lua_State *L, const char *text) {
    expect(f, use(L, f->world, text), RELICS_OK, "");
}

static void scripts_and_c_share_types_and_events(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, (relics_lua_desc){0});
    relics_entity mover = spawn(f, VALUES(VEC2(f->position, 1, 1), bare(f->velocity)));
    run(f, L,
        SCRIPT("local P, V = relics.lookup 'Position', relics.lookup 'Velocity' "
               "local Score = relics.component('Score', { points = relics.field.i32() }) "
               "world:system('move', { compile = 'require', query = world:query(P, V), "
               "  each = function(_, p, v, dt) p.x, p.y = p.x + v.x * dt, p.y + v.y * dt end }) "
               "world:observe(relics.lookup 'Ping', function(ping) "
               "  world:query(P):set(Score { points = ping.y }) end)"));
    assert_ok(relics_world_tick(f->world, 2, NULL));
    assert_vec2(f, mover, f->position, 3, 5);
    assert_ok(relics_emit(f->world, &VEC2(f->ping, 0, 42)));
    const relics_type *score = relics_type_find(f->registry, "Score");
    int32_t points = 0;
    assert_ok(
        relics_read(f->world, mover, score, relics_type_field_index(score, "points"), &points));
    assert_int_equal(points, 42);
    lua_close(L);
    assert_ok(relics_world_tick(f->world, 2, NULL));
    assert_vec2(f, mover, f->position, 3, 5);
}

static void errors_are_statuses(void **state) {
    fixture *f = *state;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    assert_ok(relics_lua_open(L, f->registry));
    expect(f, use(L, f->world, "\nreturn {"), RELICS_ERR_CALLBACK, "mod/main.lua:2:");
    expect(f, use(L, f->world, "error {}"), RELICS_ERR_CALLBACK, "mod/main.lua:1");
    expect(f, use(L, f->world, SCRIPT("world:spawn 'x'")), RELICS_ERR_UNKNOWN_NAME, "main.lua:1:");
    expect(f, use(L, f->world, SCRIPT("relics.component('Position', { z = 0 })")),
           RELICS_ERR_CONFLICT, "Position");
    expect(f, relics_lua_use(L, f->world, "absent.lua"), RELICS_ERR_IO, "absent.lua");
    expect(f, relics_lua_use(L, f->world, NULL), RELICS_ERR_BAD_ARGUMENT, "path");
    run(f, L, SCRIPT("world:system('bad', { run = function() error 'boom' end })"));
    expect(f, relics_world_tick(f->world, 1, NULL), RELICS_ERR_CALLBACK, "boom");
    assert_ok(relics_lua_unuse(L, f->world, "mod/main.lua"));
    assert_ok(relics_world_tick(f->world, 1, NULL));
    assert_int_equal(lua_gettop(L), 0);
    lua_close(L);
}

static void a_state_needs_few_of_luas_libraries(void **state) {
    fixture *f = *state;
    static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},
                                         {LUA_STRLIBNAME, luaopen_string},
                                         {LUA_TABLIBNAME, luaopen_table},
                                         {LUA_MATHLIBNAME, luaopen_math},
                                         {LUA_UTF8LIBNAME, luaopen_utf8}};
    lua_State *L = luaL_newstate();
    for (size_t i = 0; i < sizeof libraries / sizeof libraries[0]; i++) {
        luaL_requiref(L, libraries[i].name, libraries[i].func, true);
    }
    assert_ok(relics_lua_open(L, f->registry));
    luaL_requiref(L, "relics", luaopen_relics, true);
    run(f, L,
        "return function(world) world:spawn(relics.lookup 'Position') "
        "world:restore(world:snapshot()) end");
    assert_int_equal(relics_world_count(f->world), 1);
    lua_close(L);
}

typedef struct archive {
    const char *module;
    char save[4096];
    size_t save_size;
    int lent;
} archive;

static bool archive_read(void *context, const char *path, const void **bytes, size_t *size) {
    archive *files = context;
    const char *text = NULL;
    if (strcmp(path, "pak/game.lua") == 0) {
        text = SCRIPT("for _ = 1, require 'count' do world:spawn() end world:save 'slot' "
                      "world:clear() world:load 'slot'");
    } else if (strcmp(path, "pak/count.lua") == 0) {
        text = files->module;
    } else if (strcmp(path, "slot") != 0) {
        return false;
    }
    *bytes = text ? text : files->save;
    *size = text ? strlen(text) : files->save_size;
    files->lent++;
    return true;
}

static void archive_release(void *context, const void *bytes, size_t size) {
    (void)bytes, (void)size;
    ((archive *)context)->lent--;
}

static bool archive_write(void *context, const char *path, const void *bytes, size_t size) {
    archive *files = context;
    assert_string_equal(path, "slot");
    assert_in_range(size, 1, sizeof files->save);
    memcpy(files->save, bytes, size);
    files->save_size = size;
    return true;
}

static void files_go_through_the_host(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, (relics_lua_desc){0});
    assert_false(relics_lua_sandboxed(L));
    archive files = {.module = "return 2"};
    relics_lua_files callbacks = {archive_read, archive_release, archive_write, &files};
    size_t count = 9;
    assert_ok(relics_lua_set_files(L, &callbacks));
    expect(f, relics_lua_use(L, f->world, "pak/game.lua"), RELICS_OK, "");
    assert_ok(relics_lua_reload(L, f->world, NULL, &count));
    assert_int_equal(count, 0);
    files.module = "return 3";
    assert_ok(relics_lua_reload(L, f->world, NULL, &count));
    assert_int_equal(count, 1);
    assert_int_equal(relics_world_count(f->world), 5);
    assert_int_equal(files.lent, 0);
    expect(f, relics_lua_use(L, f->world, "examples/balls.lua"), RELICS_ERR_IO, "balls.lua");
    callbacks.write = NULL;
    assert_ok(relics_lua_set_files(L, &callbacks));
    expect(f, relics_lua_reload(L, f->world, "pak/game.lua", NULL), RELICS_ERR_IO, "slot");
    lua_close(L);
}

static void the_sandbox_has_no_way_out(void **state) {
    fixture *f = *state;
    lua_State *L = create_for_mods(f);
    assert_ok(relics_lua_provide(L, "mod/own.lua", "return 7", 8));
    assert_ok(relics_lua_provide(L, "other/secret.lua", "return 7", 8));
    assert_true(relics_lua_sandboxed(L));
    run(f, L,
        SCRIPT("local json = require 'relics.json' assert(json.encode(json.decode '[1]') == '[1]') "
               "assert(not (io or os or debug or package or dofile or loadfile or ('').dump)) "
               "assert(not load('\\27Lua', 'x', 'b') and load('return not io')()) "
               "assert(not getmetatable(world) and not getmetatable('')) "
               "assert(require 'own' == 7) world:restore(world:snapshot()) "
               "for _, name in ipairs { 'io', 'relics.native', 'relics.addons.websocket', 'cjson', "
               "  '../other/secret', '/etc/passwd' } do assert(not pcall(require, name), name) end "
               "for _, call in ipairs { world.save, world.load, world.saveRelic, world.loadRelic, "
               "  world.savePrefabs, world.loadPrefabs, world.use, relics.listRelics, "
               "  relics.deleteRelic, relics.newWorld } do "
               "  assert(select(2, pcall(call, world, 'x', 'y')):find 'sandbox') end "
               "assert(not pcall(setmetatable, {}, { __gc = print })) "
               "table.insert, string.format, pcall, ipairs = nil"));
    run(f, L, SCRIPT("world:once('spawn', function() world:spawn() end)"));
    assert_int_equal(relics_world_count(f->world), 1);
    assert_int_equal(luaL_dostring(L, "return io.stdout"), 1);
    lua_close(L);
}

static void the_sandbox_has_the_addons_that_are_listed(void **state) {
    fixture *f = *state;
    relics_lua_desc desc = {.registry = f->registry, .sandbox = true};
    desc.addons = (relics_names){(const char *[]){"spatial", "absent"}, 2};
    lua_State *L = NULL;
    expect(f, relics_lua_create(&desc, &L), RELICS_ERR_UNKNOWN_NAME, "absent");
    desc.addons.count = 1;
    L = create(f, desc);
    run(f, L,
        SCRIPT("local spatial = require 'relics.addons.spatial' world:spawn(spatial.Position2D) "
               "assert(#spatial.index2d(world):circle(0, 0, 1) == 1) "
               "assert(not pcall(require, 'relics.addons.procedural'))"));
    lua_close(L);
}

static void runaway_scripts_end(void **state) {
    static const char *const runaways[] = {
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "coroutine.wrap(function() local _ <close> = setmetatable({}, {__close=spin}) spin() "
        "end)()",
        "local function fork(n) for _ = 1, n > 0 and 2 or 0 do coroutine.wrap(fork)(n - 1) end end "
        "fork(60)",
        "while true do pcall(world.tick, world, 1) end",
        "load('while true do end', '=[relics] x')()",
        "world:spawn(V) local q = world:query(V) repeat q:each(function(_, v) v.x = 1 end) until "
        "no",
        "('a'):rep(99):find(('a*'):rep(30) .. 'b')",
        "('a'):rep(99):gsub(('(a-)'):rep(30) .. 'b', '')",
        "string.rep('', 1 << 62)",
        "table.move({}, 1, 1 << 62, 1)",
        "table.remove(setmetatable({}, { __len = function() return 1 << 62 end }), 1)",
    };
    fixture *f = *state;
    lua_State *L = create_for_mods(f);
    run(f, L, SCRIPT("world:system('old', { run = function() world:spawn() end })"));
    for (size_t i = 0; i < sizeof runaways / sizeof runaways[0]; i++) {
        char text[512];
        snprintf(text, sizeof text,
                 SCRIPT("local V = relics.lookup 'Velocity' local function spin() while true do "
                        "end end; %s"),
                 runaways[i]);
        expect(f, use(L, f->world, text), RELICS_ERR_LIMIT, "budget");
        assert_ok(relics_world_clear(f->world));
        assert_ok(relics_world_tick(f->world, 1, NULL));
        assert_int_equal(relics_world_count(f->world), 1);
    }
    lua_close(L);
}

/* The library's own work has no limits, but an observer that it sets off has. */
static void changes_that_a_script_leaves_waiting_are_limited(void **state) {
    fixture *f = *state;
    lua_State *L = create_for_mods(f);
    relics_status status = use(
        L, f->world,
        SCRIPT(
            "local V = relics.lookup 'Velocity' world:spawn(V) "
            "world:observe(world, { onSpawn = function() for _ = 1, 1e7 do end done = true end }) "
            "world:onUnload(coroutine.wrap(function() "
            "  for _ in world:query(V):iter() do world:spawn() coroutine.yield() end end))"));
    assert_ok(status);
    expect(f, relics_lua_unuse(L, f->world, "mod/main.lua"), RELICS_ERR_LIMIT, "budget");
    assert_int_equal(lua_getglobal(L, "done"), LUA_TNIL);
    lua_close(L);
}

static void ordinary_patterns_cost_little(void **state) {
    fixture *f = *state;
    lua_State *L = create_for_mods(f);
    run(f, L,
        SCRIPT("local text = ('  key = (a(b)c), \"v\" '):rep(50) "
               "assert(#text:match '^%s*(.-)%s*$' == #text - 3) "
               "assert(select(2, text:gsub('%f[%w](%w+) = %b()', '%1')) == 50) "
               "assert(text:match '([\"\\'])[^]%d-]?%1' == '\"' and text:find('(a', -20, true)) "
               "for at in text:gmatch '()x*' do assert(at > 0) end "
               "assert(select(2, pcall(string.find, text, '[k')):find 'malformed') "
               "assert(coroutine.wrap(function(a) return coroutine.yield(a + 1) end)(1) == 2)"));
    lua_close(L);
}

static relics_status note_failure(void *context, relics_status status, const char *message,
                                  const char *name) {
    (void)status, (void)message;
    assert_string_equal(name, "runaway");
    ++*(int *)context;
    return RELICS_OK;
}

static void the_budget_is_for_each_tick(void **state) {
    fixture *f = *state;
    lua_State *L = create_for_mods(f);
    int failures = 0;
    relics_world_on_error(f->world, note_failure, &failures);
    run(f, L,
        SCRIPT(
            "world:system('runaway', { every = 5, run = function() repeat until false end }) "
            "world:system('fair', { run = function() for _ = 1, 1e5 do end world:spawn() end })"));
    for (int tick = 0; tick < 20; tick++) {
        assert_ok(relics_world_tick(f->world, 1, NULL));
    }
    assert_int_equal(failures, 1);
    assert_int_equal(relics_world_count(f->world), 20);
    lua_close(L);
}

static void memory_is_limited(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, (relics_lua_desc){.sandbox = true, .memory_limit = MEMORY});
    run(f, L, SCRIPT("world:system('old', { run = function() end })"));
    expect(f, use(L, f->world, SCRIPT("while true do hoard = { hoard } end")), RELICS_ERR_NO_MEMORY,
           "memory");
    assert_in_range(f->heap.bytes, 1, MEMORY / 2); /* The refusal has taken the global back. */
    expect(f,
           use(L, f->world,
               SCRIPT("local all = world:resources() while true do all[1] = { all[1] } end")),
           RELICS_ERR_NO_MEMORY, "memory");
    assert_in_range(f->heap.bytes, MEMORY / 2, MEMORY + MEMORY / 8);
    assert_non_null(relics_system_find(f->world, "old"));
    assert_ok(relics_lua_unuse(L, f->world, "mod/main.lua"));
    lua_close(L);
}

static relics_entity stage_reload(fixture *f, lua_State *L) {
    run(f, L,
        SCRIPT("local C = relics.component('C', { a = 0, s = 'text' }) world:prefab('p', C) "
               "world:system('old', { run = function() end }) world:spawn(C { a = 0.1 })"));
    return relics_entity_in(f->world, 1);
}

/* Each allocation of a reload fails in turn. One version or the other must then be there, whole. */
static void a_reload_survives_each_failed_allocation(void **state) {
    static const char next[] =
        SCRIPT("local C = relics.component('C', { a = relics.field.f32(), b = {} }) "
               "world:prefab('p', C) world:system('new', { run = function() end })");
    (void)state;
    for (size_t turn = 1, needed = 1; turn <= needed; turn++) {
        fixture f;
        fixture_open(&f, NULL);
        lua_State *L = create(&f, (relics_lua_desc){0});
        relics_entity entity = stage_reload(&f, L);
        assert_ok(relics_lua_provide(L, "mod/main.lua", next, sizeof next - 1));
        size_t before = f.heap.requests;
        f.heap.fail_at = before + turn;
        bool worked = relics_lua_reload(L, f.world, NULL, NULL) == RELICS_OK;
        needed = f.heap.requests - before > needed ? f.heap.requests - before : needed;
        f.heap.fail_at = 0;
        assert_non_null(relics_system_find(f.world, worked ? "new" : "old"));
        assert_null(relics_system_at(f.world, 1));
        assert_string_equal(relics_prefab_at(f.world, 0), "p");
        double a = 0;
        assert_ok(relics_read(f.world, entity, relics_type_find(f.registry, "C"), 0, &a));
        assert_true(worked || a == 0.1);
        lua_close(L);
        fixture_close(&f);
    }
}

static void *play_alone(void *result) {
    lua_State *L = NULL;
    relics_world *world = NULL;
    if (relics_lua_create(NULL, &L) == RELICS_OK) {
        bool failed = relics_world_create(relics_lua_registry(L), NULL, &world) ||
                      use(L, world,
                          SCRIPT("local C = relics.component('C', { s = '' }) world:system('s', "
                                 "{ run = function() world:spawn(C { s = 'n' .. world:epoch() }) "
                                 "end })"));
        for (int tick = 0; tick < 2000 && !failed; tick++) {
            failed = relics_world_tick(world, 1, NULL) != RELICS_OK;
        }
        *(size_t *)result = failed ? 0 : relics_world_count(world);
        lua_close(L);
        relics_world_destroy(world);
    }
    return NULL;
}

static void states_on_threads_share_nothing(void **state) {
    pthread_t threads[4];
    size_t counts[4] = {0};
    (void)state;
    for (int i = 0; i < 4; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, play_alone, &counts[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(counts[i], 2000);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(scripts_and_c_share_types_and_events),
        FIXTURE_TEST(errors_are_statuses),
        FIXTURE_TEST(a_state_needs_few_of_luas_libraries),
        FIXTURE_TEST(files_go_through_the_host),
        FIXTURE_TEST(the_sandbox_has_no_way_out),
        FIXTURE_TEST(the_sandbox_has_the_addons_that_are_listed),
        FIXTURE_TEST(runaway_scripts_end),
        FIXTURE_TEST(changes_that_a_script_leaves_waiting_are_limited),
        FIXTURE_TEST(ordinary_patterns_cost_little),
        FIXTURE_TEST(the_budget_is_for_each_tick),
        FIXTURE_TEST(memory_is_limited),
        cmocka_unit_test(a_reload_survives_each_failed_allocation),
        cmocka_unit_test(states_on_threads_share_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
