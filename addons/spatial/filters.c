/* The filters of searches in the interpreter. A query without callbacks is tested in C, in any
 * order. Any other filter runs scripts, and is called in the order of the results, so that what it
 * does depends only on the world and not on the shape of the tree. */
#include "lookups.h"

void spatial_read_filter(lua_State *L, const spatial_set *set, int argument, spatial_filter *out) {
    out->argument = argument;
    out->owner = 1;
    if (lua_isfunction(L, argument)) {
        out->runs_scripts = true;
        return;
    }
    bool of_entities = spatial_class_of(set)->of_entities;
    if (!of_entities || lua_type(L, argument) != LUA_TUSERDATA) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the filter of a %s must be %s, got %s",
                         set->object.class->name,
                         of_entities ? "a query or a function" : "a function",
                         luaL_typename(L, argument));
    }
    relics_query *query = relics_lua_check_query(L, argument);
    if (relics_query_world(query) != set->object.world) {
        relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the filter is a query of another world");
    }
    if (relics_query_has_filter(query)) {
        out->runs_scripts = true;
    } else {
        out->sieve.query = query;
    }
}

static bool script_accepts(lua_State *L, const spatial_set *set, const spatial_filter *filter,
                           spatial_id id) {
    int top = lua_gettop(L), script = filter->argument;
    if (!lua_isfunction(L, script)) {
        lua_getfield(L, script, "contains");
    }
    lua_pushvalue(L, script);
    spatial_push_member(L, set, id);
    bool passes = !lua_isnil(L, -1);
    if (passes) {
        lua_call(L, lua_gettop(L) - top - 1, 1);
        passes = lua_toboolean(L, -1);
    }
    lua_settop(L, top);
    addon_check(L, filter->owner, set->object.class);
    return passes;
}

bool spatial_passes(lua_State *L, const spatial_set *set, spatial_filter *filter, spatial_id id) {
    if (spatial_is_dead(set, id)) {
        return false;
    }
    if (filter->runs_scripts) {
        return script_accepts(L, set, filter, id);
    }
    bool passes = spatial_sieve_accepts(&filter->sieve, id);
    spatial_check_sieve(L, filter);
    return passes;
}

size_t spatial_keep_passing(lua_State *L, const spatial_set *set, spatial_filter *filter,
                            spatial_id *ids, size_t count) {
    size_t kept = 0;
    spatial_renew_sieve(L, set, filter);
    for (size_t i = 0; i < count; i++) {
        ids[kept] = ids[i];
        kept += spatial_passes(L, set, filter, ids[i]);
    }
    return kept;
}
