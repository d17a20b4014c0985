/* The refinements that need Lua: `where` predicates, and indexes and arrays used as sets. A
 * script's loop applies the sets to all matches at once, with rlua_push_candidates(). The core
 * instead calls rlua_query_filter(), which tests one entity against the sets and the predicates. */
#include "bindings/query/query.h"

typedef struct owned_list {
    rl_entities list;
    relics_world *core;
} owned_list;

static void free_list(void *block) {
    owned_list *owned = block;
    if (owned->core) {
        RL_VEC_FREE(&owned->core->heap, owned->list);
        relics_world_release(owned->core);
    }
}

rl_entities *rlua_push_list(lua_State *L, rlua_world *world) {
    owned_list *owned = rlua_guard(L, world->state, sizeof *owned, free_list);
    owned->core = rlua_core(L, world);
    relics_world_retain(owned->core);
    return &owned->list;
}

relics_entity rlua_member_at(lua_State *L, int index, lua_Integer n, const rlua_world *world) {
    lua_rawgeti(L, index, n);
    const rlua_entity *entity = rlua_test(L, -1, RLUA_ENTITY);
    if (!entity || entity->world != world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "element %I of the array must be an entity of the query's world, got %s", n,
                   rlua_describe(L, -1));
    }
    lua_pop(L, 1);
    return entity->live_id;
}

/* Replaces the index or array on top of the stack with a list of its members. */
static rl_entities *to_list(lua_State *L, rlua_world *world) {
    int set = lua_gettop(L);
    bool is_array = lua_istable(L, set);
    rl_entities *list = is_array ? rlua_push_list(L, world) : rlua_push_members(L, set);
    for (lua_Integer i = 1; is_array && i <= (lua_Integer)lua_rawlen(L, set); i++) {
        relics_entity entity = rlua_member_at(L, set, i, world);
        if (entity && !RL_PUSH(&world->core->heap, *list, entity)) {
            rlua_raise(L, rl_no_memory(world->core->registry));
        }
    }
    lua_replace(L, set);
    return list;
}

/* With `within`, keeps the entities of `list` that are in `set`, without duplicates. Otherwise it
 * keeps those that are not in `set`. */
static relics_status filter_by_set(relics_world *core, rl_entities *list, const rl_entities *set,
                                   bool within) {
    rl_map members = {0};
    if (!rl_map_reserve(&core->heap, &members, set->count)) {
        return rl_no_memory(core->registry);
    }
    for (uint32_t i = 0; i < set->count; i++) {
        rl_map_set(&members, set->items[i], 1);
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        relics_entity entity = list->items[i];
        if ((rl_map_get(&members, entity) != 0) == within) {
            list->items[kept++] = entity;
            rl_map_set(&members, entity, 0);
        }
    }
    list->count = kept;
    rl_map_free(&core->heap, &members);
    return RELICS_OK;
}

/* Turns the members of a set into the query's matches among them, in the query's order. */
static relics_status match_members(relics_query *query, rl_entities *list) {
    relics_world *core = query->world;
    RL_TRY(rl_plan_refresh(core, query->plan));
    RL_TRY(filter_by_set(core, list, list, true)); /* Removes duplicates. */
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        relics_entity entity = list->items[i];
        if (rl_entity_matches(core, query->plan, entity) && rl_entity_changed(query, entity)) {
            list->items[kept++] = entity;
        }
    }
    list->count = kept;
    RL_TRY(rl_sort_by_row(core, list->items, list->count));
    return rl_sort_for_query(query, list->items, list->count);
}

typedef struct candidate_search {
    bool unchanged;
    rl_entities *list;
} candidate_search;

/* Runs protected, with the query as its stack, and replaces that with the list. If the query has a
 * withIndex set, the search starts from the first, so a small set costs little in a large world. */
static void find_candidates(lua_State *L, void *argument) {
    candidate_search *search = argument;
    const rlua_query *query = rlua_check_query(L, 1);
    rlua_world *world = query->world;
    lua_getiuservalue(L, 1, RLUA_QUERY_WITHIN);
    lua_getiuservalue(L, 1, RLUA_QUERY_OUTSIDE);
    bool from_set = !lua_isnil(L, 2);
    if (from_set) {
        lua_rawgeti(L, 2, 1);
    }
    rl_entities *list = search->list = from_set ? to_list(L, world) : rlua_push_list(L, world);
    relics_query *core = rlua_check_query(L, 1)->core;
    /* To a shallow copy of the query that has seen nothing, every match has changed. */
    relics_query unseeing = *core;
    unseeing.seen = (rl_seen){0};
    core = search->unchanged ? &unseeing : core;
    rlua_ok(L, from_set ? match_members(core, list) : rl_query_collect_unfiltered(core, list));
    /* The withIndex sets are at stack index 2, and the first is already applied. The withoutIndex
     * sets are at 3. */
    for (int sets = 2; sets <= 3; sets++) {
        for (lua_Integer i = sets == 2 ? 2 : 1; i <= (lua_Integer)lua_rawlen(L, sets); i++) {
            lua_rawgeti(L, sets, i);
            rl_entities *set = to_list(L, world);
            rlua_ok(L, filter_by_set(world->core, list, set, sets == 2));
            rlua_guard_end(set);
            lua_pop(L, 1);
        }
    }
    lua_replace(L, 1);
    lua_settop(L, 1);
}

rl_entities *rlua_push_candidates(lua_State *L, int index, bool unchanged) {
    candidate_search search = {.unchanged = unchanged};
    rlua_world *world = rlua_check_query(L, index)->world;
    lua_pushvalue(L, index);
    rlua_run_locked(L, world, find_candidates, &search, 1);
    return search.list;
}

void rlua_push_views(lua_State *L, const rlua_query *query, relics_entity entity,
                     rl_visibility visibility) {
    luaL_checkstack(L, RELICS_MAX_YIELDS + LUA_MINSTACK, NULL);
    for (uint32_t i = 0; query->core && i < query->core->plan->yield_count; i++) {
        rl_component_ref ref;
        if (!rl_term_ref(query->core->world, rl_yield(query->core->plan, i), entity, &ref)) {
            lua_pushnil(L);
        } else if (rlua_is_tag(ref.type)) {
            lua_pushboolean(L, true);
        } else {
            rlua_push_view(L, query->world, ref.type, ref.entity, ref.target, visibility);
        }
    }
}

typedef struct filter_call {
    const rlua_query *query;
    relics_entity entity;
    bool passes;
} filter_call;

/* Whether the index or array on top of the stack has the entity. */
static bool set_has(lua_State *L, const filter_call *call) {
    int set = lua_gettop(L);
    if (!lua_istable(L, set)) {
        return rlua_index_contains(L, set, call->entity);
    }
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(L, set); i++) {
        if (rlua_member_at(L, set, i, call->query->world) == call->entity) {
            return true;
        }
    }
    return false;
}

/* Calls the predicate on top of the stack, and leaves its result there. */
static bool predicate_holds(lua_State *L, const filter_call *call) {
    int predicate = lua_gettop(L);
    rlua_push_entity(L, call->query->world, call->entity);
    rlua_push_views(L, call->query, call->entity, RL_SEE_PENDING_REMOVE);
    lua_call(L, lua_gettop(L) - predicate, 1);
    return lua_toboolean(L, -1);
}

static void run_filter(lua_State *L, void *argument) {
    static const int lists[] = {RLUA_QUERY_WITHIN, RLUA_QUERY_OUTSIDE, RLUA_QUERY_WHERE};
    filter_call *call = argument;
    if (!rlua_push_query(L, call->query)) {
        rlua_error(L, RELICS_ERR_CLOSED, "the query has been finalized");
    }
    for (size_t at = 0; at < RL_COUNT(lists); at++) {
        lua_getiuservalue(L, 1, lists[at]);
        for (lua_Integer i = 1; call->passes && i <= (lua_Integer)lua_rawlen(L, 2); i++) {
            lua_rawgeti(L, 2, i);
            call->passes = lists[at] == RLUA_QUERY_WHERE
                               ? predicate_holds(L, call)
                               : set_has(L, call) == (lists[at] == RLUA_QUERY_WITHIN);
            lua_settop(L, 2);
        }
        lua_settop(L, 1);
    }
}

relics_status rlua_query_filter(void *context, relics_entity entity, bool *passes) {
    filter_call call = {context, entity, true};
    if (!call.query || !call.query->world->core) {
        return RELICS_ERR_CLOSED;
    }
    relics_status status = rlua_callback(call.query->world->state, run_filter, &call, false);
    *passes = call.passes;
    return status;
}
