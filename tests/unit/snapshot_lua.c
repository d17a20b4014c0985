/* Snapshots of a world that both a host and its scripts use. */
#include "../../bindings/runtime/versions.h"
#include "fixture.h"

#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>

static void run(lua_State *L, const char *script) {
    if (luaL_dostring(L, script)) {
        fail_msg("%s", lua_tostring(L, -1));
    }
}

static lua_State *open_state(fixture *f, test_heap *heap) {
    lua_State *L = rlua_new_lua_state(test_heap_alloc, heap);
    luaL_openlibs(L);
    assert_ok(relics_lua_open(L, f->registry));
    relics_lua_push_world(L, f->world);
    lua_setglobal(L, "world");
    run(L, "Bag = require('relics').component('Bag', { items = { 1 } })\n"
           "hero = world:spawn(Bag)\n"
           "world:resources().party = { hero }");
    return L;
}

static void the_c_calls_cover_what_scripts_keep(void **state) {
    fixture *f = *state;
    test_heap heap = {0};
    lua_State *L = open_state(f, &heap);
    relics_snapshot saved;
    uint64_t hash;
    assert_ok(relics_world_snapshot(f->world, &saved));
    assert_ok(relics_world_hash(f->world, &hash));
    run(L, "hero:despawn() world:resources().party = print");
    assert_status(relics_world_hash(f->world, &(uint64_t){0}), RELICS_ERR_BAD_VALUE);
    assert_status(relics_world_restore(f->world, saved.bytes, 40, NULL), RELICS_ERR_BAD_FILE);
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    run(L, "assert(hero:get(Bag).items[1] == 1 and world:resources().party[1] == hero)\n"
           "return world:hash()");
    assert_int_equal(lua_tointeger(L, -1), hash);
    relics_snapshot_free(f->registry, &saved);
    lua_close(L);
}

/* Lets Lua have n more allocations, for n = 0, 1 and so on, until a restore needs no more. */
static void a_restore_is_whole_or_nothing_when_lua_has_no_memory(void **state) {
    fixture *f = *state;
    test_heap heap = {.exhausted = true};
    lua_State *L = open_state(f, &heap);
    run(L, "local resources = world:resources()\n"
           "for i = 1, 20 do resources['key' .. i] = world:spawn(Bag) end\n"
           "saved, restored = world:snapshot(), world:hash()\n"
           "function change()\n"
           "  world:clear()\n"
           "  for key in pairs(resources) do resources[key] = nil end\n"
           "  for i = 1, 40 do resources[i] = i end\n"
           "  changed = world:hash()\n"
           "end\n"
           "function restore() world:restore(saved) end\n"
           "function check()\n"
           "  assert(world:hash() == (hero:alive() and restored or changed))\n"
           "end");
    int result = LUA_ERRMEM;
    size_t n = 0;
    while (result != LUA_OK) {
        run(L, "change()");
        lua_getglobal(L, "restore");
        heap.fail_at = heap.requests + ++n;
        result = lua_pcall(L, 0, 0, 0);
        heap.fail_at = 0;
        lua_settop(L, 0);
        assert_valid(f);
        run(L, "check()");
    }
    assert_true(n > 40);
    run(L, "assert(hero:alive())");
    lua_close(L);
}

static void keep_id(void *context, relics_entity saved, relics_entity entity) {
    (void)saved;
    *(relics_entity *)context = entity;
}

static void a_host_merges_a_part_with_what_scripts_keep(void **state) {
    fixture *f = *state;
    test_heap heap = {0};
    lua_State *L = open_state(f, &heap);
    run(L, "world:spawn() hero:get(Bag).items = { hero }");
    relics_snapshot_desc part = {
        .query = query_of(f, TERMS({.type = relics_type_find(f->registry, "Bag")}))};
    relics_snapshot saved;
    relics_entity copy = 0;
    assert_ok(relics_world_snapshot_with(f->world, &part, &saved));
    assert_ok(relics_world_restore(
        f->world, saved.bytes, saved.size,
        &(relics_restore_desc){.merge = true, .merged = keep_id, .context = &copy}));
    assert_int_equal(relics_world_count(f->world), 3);
    relics_lua_push_entity(L, f->world, copy);
    lua_setglobal(L, "copy");
    run(L, "assert(copy ~= hero and copy:get(Bag).items[1] == copy)");
    relics_query_release(part.query);
    relics_snapshot_free(f->registry, &saved);
    lua_close(L);
}

static void a_merge_is_whole_or_nothing_when_lua_has_no_memory(void **state) {
    fixture *f = *state;
    test_heap heap = {.exhausted = true};
    lua_State *L = open_state(f, &heap);
    run(L, "for i = 1, 20 do world:spawn(Bag { items = { hero } }) end\n"
           "local saved, hash = world:snapshot(), world:hash()\n"
           "function merge() report = world:restore(saved, { merge = true }) end\n"
           "function check() assert(report or world:hash() == hash) end");
    int result = LUA_ERRMEM;
    size_t n = 0;
    while (result != LUA_OK) {
        lua_getglobal(L, "merge");
        heap.fail_at = heap.requests + ++n;
        result = lua_pcall(L, 0, 0, 0);
        heap.fail_at = 0;
        lua_settop(L, 0);
        assert_valid(f);
        run(L, "check()");
    }
    assert_true(n > 40);
    run(L, "assert(world:count() == 42 and report.ids[2]:get(Bag).items[1] == report.ids[1])");
    lua_close(L);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_c_calls_cover_what_scripts_keep),
        FIXTURE_TEST(a_restore_is_whole_or_nothing_when_lua_has_no_memory),
        FIXTURE_TEST(a_host_merges_a_part_with_what_scripts_keep),
        FIXTURE_TEST(a_merge_is_whole_or_nothing_when_lua_has_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
