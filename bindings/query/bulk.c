/* The query methods that need no loop in the script: counting, listing, testing and changing
 * matches. first() runs a loop here, as does listing the matches of a query with predicates or
 * sets; the core does the rest. None of these marks the query's changes as seen. */
#include "bindings/query/query.h"

bool rlua_search_add(rlua_search *search, relics_entity entity) {
    search->first = search->found ? 0 : entity;
    return !search->found || RL_PUSH(&search->loop.world->core->heap, *search->found, entity);
}

uint32_t rlua_search_rows(lua_State *L, rlua_search *search, uint32_t first, uint32_t end) {
    rlua_loop *loop = &search->loop;
    if (loop->has_predicates && !search->cursors && first < end) {
        search->cursors = lua_gettop(L) + 1;
        rlua_loop_push_cursors(L, loop, 0);
    }
    uint32_t row = first;
    for (; row < end && !search->first; row++) {
        if (rlua_loop_seek(loop, row) &&
            (!loop->has_predicates ||
             rlua_loop_passes(L, loop, RLUA_SEARCH_WHERE, search->cursors)) &&
            !rlua_search_add(search, loop->entity)) {
            rlua_raise(L, rl_no_memory(loop->world->core->registry));
        }
    }
    return row - first;
}

/* Runs protected, with the query at stack index 1. */
static void run_search(lua_State *L, void *argument) {
    rlua_search *search = argument;
    rlua_loop *loop = &search->loop;
    rlua_loop_begin(L, loop, 1, false);
    if (loop->has_predicates) {
        lua_getiuservalue(L, 1, RLUA_QUERY_WHERE);
        loop->world->state->loop_hooks->search(L, search);
    }
    while (!loop->has_predicates && !search->first && rlua_loop_next_span(loop)) {
        rlua_search_rows(L, search, loop->next, loop->end);
    }
    lua_settop(L, 0);
}

static void search_matches(lua_State *L, int index, rlua_search *call) {
    rlua_world *world = rlua_check_query(L, index)->world;
    lua_pushvalue(L, index);
    rlua_loop_run_locked(L, world, &call->loop, run_search, 1);
}

rl_entities *rlua_push_matches(lua_State *L, int index, bool current) {
    index = lua_absindex(L, index);
    const rlua_query *query = rlua_check_query(L, index);
    rlua_search call = {.loop.ignores_staged = !current, .found = rlua_push_list(L, query->world)};
    if (query->where_count || query->has_sets) {
        search_matches(L, index, &call);
    } else {
        rlua_ok(L, rl_query_collect(rlua_check_query(L, index)->core, current, call.found));
    }
    return call.found;
}

/* query:count() -> integer */
static int query_count(lua_State *L) {
    const rlua_query *query = rlua_check_query(L, 1);
    size_t count = 0;
    if (query->core->filter) {
        rl_entities *matches = rlua_push_matches(L, 1, false);
        count = matches->count;
        rlua_guard_end(matches);
    } else {
        RLUA_DO(query->world->state, L, relics_query_count(query->core, &count));
    }
    lua_pushinteger(L, (lua_Integer)count);
    return 1;
}

/* query:entities() -> entities */
static int query_entities(lua_State *L) {
    rlua_world *world = rlua_check_query(L, 1)->world;
    rl_entities *matches = rlua_push_matches(L, 1, false);
    rlua_push_entities(L, world, matches->items, matches->count);
    rlua_guard_end(matches);
    return 1;
}

/* query:first() -> entity, views...; or nil */
static int query_first(lua_State *L) {
    rlua_search call = {0};
    lua_settop(L, 1);
    search_matches(L, 1, &call);
    const rlua_query *query = rlua_check_query(L, 1);
    if (rlua_push_entity(L, query->world, call.first)) {
        rlua_push_views(L, query, call.first, RL_SEE_PENDING_DELETE);
    }
    return lua_gettop(L) - 1;
}

/* query:contains(entity) -> boolean */
static int query_contains(lua_State *L) {
    const rlua_query *query = rlua_check_query(L, 1);
    relics_entity entity = rlua_check_entity_of(L, 2, query->world)->live_id;
    bool contains = false;
    RLUA_DO(query->world->state, L, relics_query_contains(query->core, entity, &contains));
    lua_pushboolean(L, contains);
    return 1;
}

/* If the query has predicates or sets, pushes the list of matches to change. Otherwise it pushes
 * nothing and returns NULL, and the core finds them. */
static rl_entities *push_filtered_matches(lua_State *L) {
    return rlua_check_query(L, 1)->core->filter ? rlua_push_matches(L, 1, true) : NULL;
}

/* query:set(values...) */
static int query_set(lua_State *L) {
    int last = lua_gettop(L);
    rlua_world *world = rlua_check_query(L, 1)->world;
    const rl_entities *matches = push_filtered_matches(L);
    rlua_value_args values;
    rlua_check_value_args(L, world, 2, last, false, &values);
    relics_query *core = rlua_check_query(L, 1)->core;
    RLUA_DO_WITH_TEMP_REFS(world, L, values.temp_refs,
                           matches ? rl_set_many(world->core, matches->items, matches->count,
                                                 values.items, values.count, false)
                                   : relics_query_set(core, values.items, values.count));
    return 0;
}

/* query:remove(type, [target], ...) */
static int query_remove(lua_State *L) {
    int last = lua_gettop(L);
    rlua_world *world = rlua_check_query(L, 1)->world;
    rlua_check_storable(L, 2);
    const rl_entities *matches = push_filtered_matches(L);
    rlua_value_args removals;
    rlua_check_removals(L, world, 2, last, &removals);
    relics_query *core = rlua_check_query(L, 1)->core;
    RLUA_DO(world->state, L,
            matches ? rl_remove_many(world->core, matches->items, matches->count, removals.items,
                                     removals.count)
                    : rl_query_remove(core, removals.items, removals.count));
    return 0;
}

/* query:despawn() */
static int query_despawn(lua_State *L) {
    const rl_entities *matches = push_filtered_matches(L);
    const rlua_query *query = rlua_check_query(L, 1);
    RLUA_DO(query->world->state, L,
            matches ? rl_despawn_many(query->world->core, matches->items, matches->count)
                    : relics_query_despawn(query->core));
    return 0;
}

void rlua_open_bulk(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {
        {"count", query_count},     {"entities", query_entities},
        {"first", query_first},     {"contains", query_contains},
        {"set", query_set},         {"remove", query_remove},
        {"despawn", query_despawn}, {NULL, NULL},
    };
    rlua_add_methods(L, state, RLUA_QUERY, methods);
}
