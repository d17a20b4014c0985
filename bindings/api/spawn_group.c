/* world:spawnGroup(): entities that refer to each other, and spawn all or none. */
#include "bindings/api/api.h"

/* The most members and values in one call, which all go on Lua's stack. */
enum { MAX_ITEMS = 500000 };

/* The stack indices of the call. The members' values come after them. */
enum { AT_MEMBERS = 2, AT_NAMES, AT_ARRAYS, AT_VALUES };

/* One call. */
typedef struct group_call {
    rlua_world *world;
    size_t count;           /* How many members there are. */
    relics_member *members; /* In a userdata, as is `ids`. */
    relics_entity *ids;
    rlua_value_args values; /* Those of each member in turn. */
} group_call;

static void check_size(lua_State *L, size_t items) {
    if (items > MAX_ITEMS) {
        rlua_error(L, RELICS_ERR_LIMIT, "a group has at most %d members and values", MAX_ITEMS);
    }
}

/* Pushes a member's values, and keeps its prefab's name alive in AT_NAMES. */
static relics_member push_member(lua_State *L, const group_call *call, lua_Integer position) {
    int list = lua_gettop(L) + 1;
    if (lua_rawgeti(L, AT_MEMBERS, position) != LUA_TTABLE) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "member %I of a group must be a list, got %s",
                   position, rlua_describe(L, list));
    }
    size_t length = lua_rawlen(L, list);
    check_size(L, length);
    check_size(L, call->count + (size_t)(list - AT_VALUES) + length);
    if (!lua_checkstack(L, (int)length + LUA_MINSTACK)) {
        rlua_raise(L, rl_no_memory(call->world->state->registry));
    }
    relics_member member = {0};
    for (size_t i = 1; i <= length; i++) {
        if (lua_rawgeti(L, list, (lua_Integer)i) == LUA_TSTRING && i == 1 &&
            strlen(lua_tostring(L, -1)) == lua_rawlen(L, -1)) {
            member.prefab = lua_tostring(L, -1);
            lua_rawseti(L, AT_NAMES, position);
        } else if (rlua_test(L, -1, RLUA_TYPE) || rlua_type_at(L, lua_gettop(L))) {
            member.value_count++;
        } else {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "member %I of a group must list a prefab's name and values, got %s",
                       position, rlua_describe(L, lua_gettop(L)));
        }
    }
    lua_remove(L, list);
    return member;
}

static void push_handles(lua_State *L, void *argument) {
    const group_call *call = argument;
    rlua_push_entities(L, call->world, call->ids, call->count);
}

/* Spawns the group and pushes its handles, or leaves nothing of it. The world is locked, so that
 * observers wait for the handles. */
static void spawn_group(lua_State *L, void *argument) {
    group_call *call = argument;
    relics_world *core = call->world->core;
    size_t failed = call->count;
    relics_status status =
        rl_despawn_reserve(core, call->count) ? RELICS_OK : rl_no_memory(core->registry);
    if (status == RELICS_OK) {
        RLUA_CALL(status, call->world->state, L,
                  relics_spawn_group(core, call->members, call->count, call->ids, &failed));
    }
    rlua_temp_refs_end(call->world, call->values.temp_refs);
    if (failed < call->count && status != RELICS_ERR_CALLBACK) {
        char cause[RL_ERROR_SIZE];
        memcpy(cause, core->registry->error, sizeof cause);
        relics_fail(core->registry, status, "member %zu: %s", failed + 1, cause);
    }
    rlua_ok(L, status);
    if (rlua_protect(L, push_handles, call, 0) != LUA_OK) {
        rl_despawn_many(core, call->ids, call->count);
        lua_error(L);
    }
}

/* world:spawnGroup(members) -> entities */
static int world_spawn_group(lua_State *L) {
    group_call call = {.world = rlua_check_world(L, 1)};
    if (!lua_istable(L, AT_MEMBERS)) {
        rlua_wrong_argument(L, AT_MEMBERS, "a list of members");
    }
    call.count = lua_rawlen(L, AT_MEMBERS);
    check_size(L, call.count);
    lua_settop(L, AT_MEMBERS);
    lua_newtable(L);
    call.ids = lua_newuserdatauv(L, call.count * (sizeof *call.ids + sizeof *call.members), 0);
    call.members = (relics_member *)(void *)(call.ids + call.count);
    double comparisons = 0; /* Merging a member's values may compare each two of them. */
    for (size_t i = 0; i < call.count; i++) {
        call.members[i] = push_member(L, &call, (lua_Integer)i + 1);
        comparisons +=
            (double)call.members[i].value_count * (double)call.members[i].value_count / 2;
    }
    rlua_require_time(L, comparisons / 2);
    rlua_check_tree_args(L, call.world, AT_VALUES, lua_gettop(L), false, &call.values);
    for (size_t i = 0, taken = 0; i < call.count; taken += call.members[i++].value_count) {
        call.members[i].values = call.values.items + taken;
    }
    rlua_run_locked(L, call.world, spawn_group, &call, 0);
    return 1;
}

void rlua_open_groups(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {{"spawnGroup", world_spawn_group}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_WORLD, methods);
}
