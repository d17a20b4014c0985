/* Lua's access to the core's checkpoints (src/migrate), which record a world's prefabs and the
 * order of its systems and phases before a script runs. A userdata owns each checkpoint. keep() and
 * restore() free it, and so does closing or collecting the userdata. */
#include "bindings/reload/reload.h"
#include "bindings/runtime/instances.h"
#include "src/migrate/migrate.h"
#include "src/world/prefab.h"

#define CHECKPOINT "relics.checkpoint"

static int checkpoint_free(lua_State *L) {
    rl_checkpoint_free(luaL_checkudata(L, 1, CHECKPOINT));
    return 0;
}

/* checkpoint(world) -> checkpoint */
static int checkpoint_create(lua_State *L) {
    rl_checkpoint *point = rlua_new_closable(L, CHECKPOINT, sizeof *point, checkpoint_free);
    const rlua_world *world = rlua_check_world(L, 1);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_ON_ERROR);
    lua_setiuservalue(L, -2, 1);
    rlua_ok(L, rl_checkpoint_begin(point, world->core));
    return 1;
}

/* Returns the checkpoint at stack index 1, or NULL if it is freed or its world has been closed. */
static const rl_checkpoint *open_checkpoint(lua_State *L) {
    const rl_checkpoint *point = luaL_checkudata(L, 1, CHECKPOINT);
    return point->world && !point->world->closed ? point : NULL;
}

/* keep(checkpoint) */
static int checkpoint_keep(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    rlua_ok(L, point ? rl_checkpoint_keep(point) : RELICS_OK);
    return checkpoint_free(L);
}

/* followPrefabs(checkpoint) */
static int checkpoint_follow_prefabs(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    rlua_ok(L, point ? rl_prefabs_follow(point->world, point->prefab_edits) : RELICS_OK);
    return 0;
}

/* checkTrees(checkpoint) */
static int checkpoint_check_trees(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    rlua_ok(L, point ? rl_trees_check(point->world, point->prefab_edits) : RELICS_OK);
    return 0;
}

/* clearPrefabs(checkpoint) */
static int checkpoint_clear_prefabs(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    if (point) {
        rl_checkpoint_clear_prefabs(point);
    }
    return 0;
}

/* restore(checkpoint, world) */
static int checkpoint_restore(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    const rlua_world *world = rlua_check(L, 2, RLUA_WORLD);
    if (point) {
        lua_getiuservalue(L, 1, 1);
        lua_xmove(L, world->ref_stack, 1);
        lua_replace(world->ref_stack, RLUA_WORLD_ON_ERROR);
    }
    rlua_ok(L, point ? rl_checkpoint_restore(point) : RELICS_OK);
    return checkpoint_free(L);
}

/* Tables that are deeper or larger than this count as different. */
enum { MAX_COMPARED_DEPTH = 16, MAX_COMPARED_ENTRIES = 10000 };

/* Pops two values, and says whether they are equal, plain tables by their contents. It runs no Lua
 * code. `left` is how many more entries it may look at. */
static bool pop_equal(lua_State *L, int depth, int *left) { // NOLINT(misc-no-recursion): bounded
    int a = lua_gettop(L) - 1, b = a + 1;
    bool equal = lua_rawequal(L, a, b);
    if (!equal && depth && lua_checkstack(L, 8) && rlua_is_plain_table(L, a) &&
        rlua_is_plain_table(L, b) && rlua_class_of_instance(L, a) == rlua_class_of_instance(L, b)) {
        int surplus = 0;
        equal = true;
        for (lua_pushnil(L); equal && lua_next(L, a); surplus++) {
            lua_pushvalue(L, -2);
            lua_rawget(L, b);
            equal = --*left >= 0 && pop_equal(L, depth - 1, left);
        }
        for (lua_pushnil(L); equal && lua_next(L, b); lua_pop(L, 1)) {
            equal = --surplus >= 0;
        }
    }
    lua_settop(L, a - 1);
    return equal;
}

static bool same_any(void *context, relics_any a, relics_any b) {
    const rlua_world *world = context;
    lua_State *L = world->state->current;
    int left = MAX_COMPARED_ENTRIES;
    rlua_push_held(L, world, a);
    rlua_push_held(L, world, b);
    return pop_equal(L, MAX_COMPARED_DEPTH, &left);
}

/* tune(checkpoint, world) */
static int checkpoint_tune(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 2);
    const rl_checkpoint *point = open_checkpoint(L);
    if (point) {
        RLUA_DO(world->state, L, rl_checkpoint_tune(point, same_any, world));
    }
    return 0;
}

const luaL_Reg rlua_checkpoint_functions[] = {
    {"tune", checkpoint_tune},
    {"checkpoint", checkpoint_create},
    {"keep", checkpoint_keep},
    {"followPrefabs", checkpoint_follow_prefabs},
    {"checkTrees", checkpoint_check_trees},
    {"clearPrefabs", checkpoint_clear_prefabs},
    {"restore", checkpoint_restore},
    {NULL, NULL},
};
