/* Buggy mods, whole, under each way of hosting them: each ends in its error, and can be replaced.
 */
#include "fixture.h"

#include <relics_lua/host.h>
#include <string.h>

/* The options of a host, as bits. */
enum { BUDGET = 1, MEMORY_LIMIT = 2, HANDLER = 4, HOSTS_REGISTRY = 8, ALL_OPTIONS = 15 };

static const char event_storm[] =
    "local Boom = require(\"relics\").event \"Boom\"\n"
    "return function(world)\n"
    "  world:observe(Boom, function() world:emit(Boom) world:emit(Boom) end)\n"
    "  world:system(\"fuse\", { run = function() world:emit(Boom) end })\n"
    "end\n";

static const char leak[] =
    "return function(world)\n"
    "  local history\n"
    "  world:system(\"leak\", { run = function()\n"
    "    while true do history = { history, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, "
    "17, 18, 19, 20 } end\n"
    "  end })\n"
    "end\n";

static const char nested_each[] =
    "local P = require(\"relics\").component(\"P\", { x = 0, y = 0 })\n"
    "return function(world)\n"
    "  world:spawnMany(100000, P)\n"
    "  local all = world:query(P)\n"
    "  world:system(\"quadratic by mistake\", { query = all, each = function(_, p)\n"
    "    local x = p.x\n"
    "    all:each(function(_, other) other.y = other.y + math.sin(x) + other.x end)\n"
    "  end })\n"
    "end\n";

static const char good[] =
    "local Good = require('relics').component('Good', { x = 0 })\n"
    "return function(world)\n"
    "  world:spawnMany(100, Good)\n"
    "  world:system('good', { query = world:query(Good), each = function(_, g) g.x = 1 end })\n"
    "  world:system('check', { run = function()\n"
    "    assert(world:query(Good):column(Good, 'x'):sum() == 100)\n"
    "  end })\n"
    "end\n";

typedef struct host {
    lua_State *L;
    relics_world *world;
    relics_status handled; /* The first failure that the handler was given. */
} host;

static relics_status handle(void *context, relics_status status, const char *message,
                            const char *name) {
    (void)message, (void)name;
    host *h = context;
    h->handled = h->handled ? h->handled : status;
    return RELICS_OK;
}

static void open_host(host *h, int options, size_t memory) {
    *h = (host){0};
    relics_lua_desc desc = {.sandbox = true,
                            .memory_limit = options & MEMORY_LIMIT ? memory : 0,
                            .instruction_budget = options & BUDGET ? 10000000 : 0};
    if (options & HOSTS_REGISTRY) {
        assert_ok(relics_registry_create(NULL, &desc.registry));
    }
    assert_ok(relics_lua_create(&desc, &h->L));
    relics_world_desc world = {.memory_limit = desc.registry ? desc.memory_limit : 0};
    assert_ok(relics_world_create(relics_lua_registry(h->L), &world, &h->world));
    if (desc.registry) {
        relics_registry_release(desc.registry);
    }
    if (options & HANDLER) {
        relics_world_on_error(h->world, handle, h);
    }
}

static relics_status use(const host *h, const char *path, const char *text) {
    assert_ok(relics_lua_provide(h->L, path, text, strlen(text)));
    return relics_lua_use(h->L, h->world, path);
}

/* Returns the tick's first failure, whether or not the handler took it. */
static relics_status tick(host *h) {
    h->handled = RELICS_OK;
    relics_status status = relics_world_tick(h->world, 1, NULL);
    return h->handled ? h->handled : status;
}

/* Checks that the world works on with another mod. The world outlives the state. */
static void replace_and_close(host *h) {
    assert_ok(relics_lua_unuse(h->L, h->world, "mod.lua"));
    assert_ok(use(h, "good.lua", good));
    assert_ok(tick(h));
    lua_close(h->L);
    assert_ok(relics_world_destroy(h->world));
}

/* Tries a mod under each set of options that has those that are `needed`. */
static void expect_failure(const char *mod, int needed, size_t memory, relics_status wanted) {
    for (int options = needed; options <= ALL_OPTIONS; options = (options + 1) | needed) {
        host h;
        open_host(&h, options, memory);
        assert_ok(use(&h, "mod.lua", mod));
        assert_status(tick(&h), wanted);
        replace_and_close(&h);
    }
}

static void an_event_storm_ends_in_limit(void **state) {
    (void)state;
    static const int hosts[] = {0, MEMORY_LIMIT | HANDLER, BUDGET | HOSTS_REGISTRY, ALL_OPTIONS};
    for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++) {
        host h;
        open_host(&h, hosts[i], 64 << 20);
        assert_ok(use(&h, "mod.lua", event_storm));
        assert_status(tick(&h), RELICS_ERR_LIMIT);
        replace_and_close(&h);
    }
}

static void a_leak_ends_in_no_memory(void **state) {
    (void)state;
    expect_failure(leak, MEMORY_LIMIT, 4 << 20, RELICS_ERR_NO_MEMORY);
    /* A slow machine could use up the budget's time before it had filled this much. */
    host h;
    open_host(&h, MEMORY_LIMIT, 64 << 20);
    assert_ok(use(&h, "mod.lua", leak));
    assert_status(tick(&h), RELICS_ERR_NO_MEMORY);
    replace_and_close(&h);
}

static void a_loop_in_a_loop_ends_in_limit(void **state) {
    (void)state;
    expect_failure(nested_each, BUDGET, 64 << 20, RELICS_ERR_LIMIT);
}

/* Its to-be-closed variable would run for ever too, and another task outlasts the state. */
static void an_endless_task_ends_in_limit(void **state) {
    (void)state;
    static const int hosts[] = {BUDGET, ALL_OPTIONS};
    for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++) {
        host h;
        open_host(&h, hosts[i], 64 << 20);
        assert_ok(use(&h, "mod.lua",
                      "local wait = require('relics').wait "
                      "local function spin() while true do end end "
                      "return function(world) "
                      "  world:once('idle', function() "
                      "    world:start(function() wait(9) end) "
                      "  end) "
                      "  world:start(function() "
                      "    local _ <close> = setmetatable({}, { __close = spin }) "
                      "    wait() spin() "
                      "  end) "
                      "end"));
        assert_status(tick(&h), RELICS_ERR_LIMIT);
        replace_and_close(&h);
    }
}

static void unloading_frees_what_a_waiting_task_holds(void **state) {
    (void)state;
    host h;
    open_host(&h, ALL_OPTIONS, 4 << 20);
    assert_ok(use(&h, "mod.lua",
                  "return function(world) world:start(function() "
                  "  local wait, list = require('relics').wait, nil "
                  "  local function fill() while true do list = { list, 1, 2, 3, 4, 5 } end end "
                  "  wait() pcall(fill) wait(9) "
                  "end) end"));
    assert_ok(tick(&h));
    assert_ok(relics_lua_unuse(h.L, h.world, "mod.lua"));
    assert_ok(use(&h, "mod.lua", "local _ = ('x'):rep(1 << 20) return function() end"));
    replace_and_close(&h);
}

static void a_huge_new_table_ends_in_limit(void **state) {
    (void)state;
    if (LUA_VERSION_NUM < 505) {
        skip();
    }
    expect_failure("return function(world) assert(#table.create(100, 100) == 0) "
                   "  world:system('grab', { run = function() table.create(0, 1 << 28) end }) end",
                   BUDGET, 64 << 20, RELICS_ERR_LIMIT);
}

/* Lua 5.4 refuses by itself. */
static void a_coroutine_cannot_close_itself_inside_a_loop(void **state) {
    (void)state;
    expect_failure("local Body = require('relics').component('Body', { x = 0 }) "
                   "return function(world) world:spawn(Body) "
                   "  world:system('quit', { run = function() coroutine.wrap(function() "
                   "    world:query(Body):each(function() coroutine.close() end) end)() end }) end",
                   0, 64 << 20, RELICS_ERR_CALLBACK);
}

static void a_commit_that_has_no_room_discards_its_spawns(void **state) {
    (void)state;
    for (int options = 0; options <= HOSTS_REGISTRY; options += HOSTS_REGISTRY) {
        host h;
        uint64_t hash;
        open_host(&h, options | MEMORY_LIMIT, 4 << 20);
        assert_ok(use(&h, "mod.lua",
                      "local P = require('relics').component('P', { x = 0, y = 0 }) "
                      "return function(world) world:system('fill', { run = function() "
                      "  while not full do full = not pcall(world.spawnMany, world, 999, P) end "
                      "end }) end"));
        assert_status(tick(&h), RELICS_ERR_NO_MEMORY);
        assert_ok(relics_world_hash(h.world, &hash));
        assert_ok(tick(&h));
        replace_and_close(&h);
    }
}

/* Each such failure costs a full collection. */
static void few_observers_run_out_of_memory_in_one_round(void **state) {
    (void)state;
    host h;
    open_host(&h, MEMORY_LIMIT | HANDLER | HOSTS_REGISTRY, 4 << 20);
    assert_ok(use(&h, "mod.lua",
                  "local Ping = require('relics').event 'Ping' calls = 0 "
                  "return function(world) "
                  "  world:observe(Ping, function() calls = calls + 1 "
                  "    local kept while true do kept = { kept } end end) "
                  "  world:system('ping', { run = function() "
                  "    for _ = 1, 50 do world:emit(Ping) end end }) "
                  "end"));
    assert_status(tick(&h), RELICS_ERR_NO_MEMORY);
    lua_getglobal(h.L, "calls");
    assert_in_range(lua_tointeger(h.L, -1), 1, 10);
    lua_pop(h.L, 1);
    replace_and_close(&h);
}

/* Each try copies the globals, so that it can be taken back. */
static void a_mod_pays_for_the_modules_that_it_tries(void **state) {
    (void)state;
    static const char broken[] = "error 'broken'";
    host h;
    open_host(&h, BUDGET, 0);
    assert_ok(relics_lua_provide(h.L, "broken.lua", broken, strlen(broken)));
    assert_ok(use(&h, "mod.lua",
                  "DATA, tries = {}, 0 for i = 1, 20000 do DATA[i] = {} end "
                  "return function(world) world:system('retry', { run = function() "
                  "  while not pcall(require, 'broken') do tries = tries + 1 end end }) end"));
    assert_status(tick(&h), RELICS_ERR_LIMIT);
    lua_getglobal(h.L, "tries");
    assert_in_range(lua_tointeger(h.L, -1), 1, 1000);
    lua_pop(h.L, 1);
    replace_and_close(&h);
}

static void reloads_give_a_mod_no_more_than_the_reserve(void **state) {
    (void)state;
    enum { LIMIT = 2 << 20 };
    static const char hoard[] = "return function() local spare = ('x'):rep(40000) "
                                "  pcall(function() while true do DATA = { DATA } end end) end";
    host h;
    open_host(&h, MEMORY_LIMIT, LIMIT);
    for (int round = 0; round < 6; round++) {
        (void)use(&h, "mod.lua", hoard);
        lua_gc(h.L, LUA_GCCOLLECT);
        assert_in_range((size_t)lua_gc(h.L, LUA_GCCOUNT) << 10, LIMIT / 2, LIMIT + LIMIT / 7);
    }
    lua_close(h.L);
    assert_ok(relics_world_destroy(h.world));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_event_storm_ends_in_limit),
        cmocka_unit_test(a_leak_ends_in_no_memory),
        cmocka_unit_test(a_loop_in_a_loop_ends_in_limit),
        cmocka_unit_test(an_endless_task_ends_in_limit),
        cmocka_unit_test(unloading_frees_what_a_waiting_task_holds),
        cmocka_unit_test(a_huge_new_table_ends_in_limit),
        cmocka_unit_test(a_coroutine_cannot_close_itself_inside_a_loop),
        cmocka_unit_test(a_commit_that_has_no_room_discards_its_spawns),
        cmocka_unit_test(few_observers_run_out_of_memory_in_one_round),
        cmocka_unit_test(a_mod_pays_for_the_modules_that_it_tries),
        cmocka_unit_test(reloads_give_a_mod_no_more_than_the_reserve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
