/* The world addons as a C host meets them. */
#include "fixture.h"

#include <lauxlib.h>
#include <relics_lua/host.h>

static lua_State *create(fixture *f, relics_lua_desc desc) {
    lua_State *L = NULL;
    desc.registry = f->registry;
    assert_ok(relics_lua_create(&desc, &L));
    relics_lua_push_world(L, f->world);
    lua_setglobal(L, "world");
    return L;
}

static void run(lua_State *L, const char *text) {
    if (luaL_dostring(L, text)) {
        fail_msg("%s", lua_tostring(L, -1));
    }
}

static void a_host_reads_world_transforms_by_column(void **state) {
    fixture *f = *state;
    lua_State *L = create(f, (relics_lua_desc){0});
    run(L, "local scene = require('relics.addons.scenegraph').new(world) "
           "local root = scene:node('root', nil, { scale = { 2, 2, 2 } }) "
           "for i = 1, 200 do scene:node('n' .. i, root, { position = { i, 0, 0 } }) end");
    assert_ok(relics_world_tick(f->world, 0, NULL));

    const relics_type *type = relics_type_find(f->registry, "WorldTransform");
    relics_query *query;
    assert_ok(relics_query_create(
        f->world, &(relics_query_desc){.terms = &(relics_term){.type = type}, .term_count = 1},
        &query));
    double total = 0;
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        const double *x = relics_iter_element(&it, 0, relics_type_field_index(type, "position"), 0);
        const double *shift =
            relics_iter_element(&it, 0, relics_type_field_index(type, "matrix"), 3);
        assert_memory_equal(x, shift, it.count * sizeof *x);
        for (size_t i = 0; i < it.count; i++) {
            total += x[i];
        }
    }
    assert_ok(relics_iter_end(&it));
    assert_true(total == 200 * 201);
    relics_query_release(query);
    lua_close(L);
}

static void a_sandbox_keeps_procedural_from_files(void **state) {
    static const char *const addons[] = {"procedural"};
    lua_State *L = create(*state, (relics_lua_desc){.sandbox = true, .addons = {addons, 1}});
    run(L, "local prefabs = require('relics.addons.procedural').new(world) "
           "for _, read in ipairs { prefabs.load, prefabs.loadDirectory } do "
           "  assert(select(2, pcall(read, prefabs, 'examples/bandits')):find 'sandbox') "
           "end "
           "prefabs:register { name = 'a' } "
           "assert(next(prefabs) == nil and type(getmetatable(prefabs)) ~= 'table') "
           "assert(prefabs:spawn('a'):prefab() == 'a')");
    lua_close(L);
}

static const char populate[] =
    "relics, spatial = require 'relics', require 'relics.addons.spatial' "
    "scenegraph, tilegrid = require 'relics.addons.scenegraph', require 'relics.addons.tilegrid' "
    "local scene, At = scenegraph.new(world), spatial.Position2D "
    "Near = relics.component('Near', { count = 0 }) "
    "for i = 1, 60 do last = scene:node('n', last, { position = { 1, 0, 0 } }):set(At(i, 0), Near) "
    "end "
    "scene:close() "
    "tilegrid.new(world):setTile(0, 0, 'ground', 7)";

static const char exercise[] =
    "index = index or spatial.index2d(world, { query = world:query(Near) }) "
    "scene = scene or scenegraph.new(world) "
    "grid = grid or tilegrid.new(world) "
    "index:gather(1, Near, { count = 'count' }) "
    "last:write(spatial.Position2D, 'y', 0.5) "
    "assert(#index:circle(60, 0, 1) == 2) "
    "last:write(spatial.Position2D, 'y', 0) "
    "points = points or spatial.points2d(world) "
    "for i = 1, 40 do points:set(i, i, 0) end "
    "points:pairs(0, error) "
    "assert(#points:circle(40, 0, 1) == 2) "
    "scene:update() "
    "assert(scene:find(('/n'):rep(60)) == last) "
    "assert(last:get(scenegraph.WorldTransform).position[1] == 60) "
    "assert(grid:tileAt(0, 0, 'ground') == 7)";

static void each_failed_allocation_is_an_error_to_recover_from(void **state) {
    (void)state;
    size_t failures = 0;
    bool reached = true;
    for (size_t nth = 1; reached; nth++) {
        fixture f;
        fixture_open(&f, NULL);
        lua_State *L = create(&f, (relics_lua_desc){0});
        run(L, populate);
        f.heap.fail_at = f.heap.requests + nth;
        if (luaL_dostring(L, exercise)) {
            lua_setglobal(L, "problem");
            run(L, "assert(problem:find 'no_memory', problem)");
            failures++;
        }
        reached = f.heap.requests >= f.heap.fail_at;
        f.heap.fail_at = 0;
        run(L, exercise);
        lua_close(L);
        fixture_close(&f);
    }
    assert_true(failures > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_host_reads_world_transforms_by_column),
        FIXTURE_TEST(a_sandbox_keeps_procedural_from_files),
        cmocka_unit_test(each_failed_allocation_is_an_error_to_recover_from),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
