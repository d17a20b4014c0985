/* Lua's access to the core's checkpoints (src/migrate), which record a world's prefabs and the
 * order of its systems and phases before a script runs. A userdata owns each checkpoint. keep() and
 * restore() free it, and so does closing or collecting the userdata. */
#include "bindings/reload/reload.h"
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
    rlua_ok(L, rl_checkpoint_begin(point, rlua_check_world(L, 1)->core));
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

/* restore(checkpoint) */
static int checkpoint_restore(lua_State *L) {
    const rl_checkpoint *point = open_checkpoint(L);
    rlua_ok(L, point ? rl_checkpoint_restore(point) : RELICS_OK);
    return checkpoint_free(L);
}

const luaL_Reg rlua_checkpoint_functions[] = {
    {"checkpoint", checkpoint_create},
    {"keep", checkpoint_keep},
    {"followPrefabs", checkpoint_follow_prefabs},
    {"checkTrees", checkpoint_check_trees},
    {"clearPrefabs", checkpoint_clear_prefabs},
    {"restore", checkpoint_restore},
    {NULL, NULL},
};
