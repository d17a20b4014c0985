/* world:traverse() and world:path(). The core does the whole search at once, and calls back here
 * for a script's `filter` and `weight` functions. */
#include "bindings/api/api.h"

#include <math.h>

/* A walk in progress. It lives in a guard, which frees its route if Lua raises. */
typedef struct walk_call {
    relics_world *core; /* Retained from the start of the search; NULL before and afterwards. */
    relics_route route;
    relics_walk_desc desc;
    rlua_world *world;
    lua_State *L;
    int filter, weight; /* The stack indices of those options. */
    bool failed;        /* The filter or weight has raised the error on top of the stack. */
} walk_call;

/* One edge that the search asks about, and its cost. */
typedef struct edge_cost {
    const walk_call *call;
    relics_entity source, target;
    double cost;
} edge_cost;

/* The state of a traversal's iterator. The steps are copied to Lua's memory, so a loop can be left
 * at any time with nothing to free. */
typedef struct traversal {
    size_t next, count;
    relics_step steps[];
} traversal;

static void free_route(void *block) {
    walk_call *call = block;
    if (call->core) {
        relics_route_free(call->core, &call->route);
        relics_world_release(call->core);
        call->core = NULL;
    }
}

/* Calls the filter and the weight function, at stack indices 1 and 2, with a view of the edge. An
 * edge that the filter rejects costs infinity. */
static void call_edge_functions(lua_State *L, void *argument) {
    edge_cost *edge = argument;
    rlua_push_view(L, edge->call->world, edge->call->desc.type, edge->source, edge->target,
                   RL_SEE_PENDING_DELETE);
    if (lua_isfunction(L, 1)) {
        lua_pushvalue(L, 1);
        lua_pushvalue(L, 3);
        lua_call(L, 1, 1);
        if (!lua_toboolean(L, -1)) {
            edge->cost = INFINITY;
            lua_settop(L, 0);
            return;
        }
    }
    if (lua_isfunction(L, 2)) {
        lua_settop(L, 3);
        lua_call(L, 1, 1);
        if (lua_type(L, -1) != LUA_TNUMBER) {
            rlua_error(L, RELICS_ERR_BAD_VALUE, "the weight function must return a number, got %s",
                       rlua_describe(L, -1));
        }
        edge->cost = lua_tonumber(L, -1);
    }
    lua_settop(L, 0);
}

static relics_status weigh(void *context, relics_entity source, relics_entity target,
                           double *cost) {
    walk_call *call = context;
    edge_cost edge = {call, source, target, *cost};
    lua_pushvalue(call->L, call->filter);
    lua_pushvalue(call->L, call->weight);
    call->failed = rlua_protect(call->L, call_edge_functions, &edge, 2) != LUA_OK;
    *cost = edge.cost;
    return call->failed ? RELICS_ERR_CALLBACK : RELICS_OK;
}

/* Reads the relationship at `index` and the options after it. Pushes the walk's guard, the filter
 * and the weight. */
static walk_call *push_call(lua_State *L, rlua_world *world, int index, const char *what,
                            const char *const *keys) {
    static const char *const directions[] = {"out", "in", "both", NULL};
    int options = index + 1;
    lua_settop(L, options);
    const rlua_type *type = rlua_check_role(L, index, RELICS_RELATIONSHIP);
    relics_lua_check_options(L, options, what, keys);
    walk_call *call = rlua_guard(L, world->state, sizeof *call, free_route);
    *call = (walk_call){.world = world, .L = L, .filter = options + 2, .weight = options + 3};
    call->desc.type = type->core;
    call->desc.direction =
        (relics_direction)rlua_choice_option(L, options, "direction", directions);
    bool filtered = rlua_option(L, options, "filter", LUA_TFUNCTION);
    if (rlua_option(L, options, "weight", LUA_TNONE) && !lua_isfunction(L, -1)) {
        if (lua_type(L, -1) != LUA_TSTRING) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "option 'weight' must be a field's name or a function, got %s",
                       rlua_describe(L, -1));
        }
        rlua_check_field(L, type->shape, call->weight);
        call->desc.weight = lua_tostring(L, call->weight);
    }
    if (filtered || lua_isfunction(L, call->weight)) {
        call->desc.weigh = weigh;
        call->desc.context = call;
    }
    return call;
}

static relics_entity check_exists(lua_State *L, const rlua_entity *entity) {
    if (!entity->live_id) {
        rlua_raise_dead(L, entity);
    }
    return entity->live_id;
}

/* Finds a path to `goal`, or if that is NULL, every entity that can be reached. */
static void search(lua_State *L, walk_call *call, const rlua_entity *start,
                   const rlua_entity *goal) {
    relics_world *core = rlua_core(L, call->world);
    relics_entity from = check_exists(L, start), to = goal ? check_exists(L, goal) : 0;
    relics_world_retain(core);
    call->core = core;
    relics_status status;
    RLUA_CALL(status, call->world->state, L,
              to ? relics_path(core, from, to, &call->desc, &call->route)
                 : relics_traverse(core, from, &call->desc, &call->route));
    if (call->failed) {
        lua_error(L);
    }
    rlua_ok(L, status);
}

/* The iterator. Its upvalues are the world and the traversal. It skips the entities that have been
 * despawned since the search. */
static int traverse_next(lua_State *L) {
    rlua_world *world = lua_touserdata(L, lua_upvalueindex(1));
    traversal *state = lua_touserdata(L, lua_upvalueindex(2));
    const relics_world *core = rlua_core(L, world);
    while (state->next < state->count) {
        relics_step step = state->steps[state->next++];
        const rl_entity_record *record = rl_record_find(&core->store, step.entity);
        if (record && rl_record_is_readable(record)) {
            rlua_push_entity(L, world, step.entity);
            lua_pushinteger(L, step.depth);
            return 2;
        }
    }
    return 0;
}

static void drop_future_steps(void *userdata, const rl_store *loaded) {
    traversal *state = userdata;
    for (size_t i = state->next; i < state->count; i++) {
        rlua_drop_future_id(loaded, &state->steps[i].entity);
    }
}

/* world:traverse(start, R, [options]) -> iterator */
static int world_traverse(lua_State *L) {
    static const char *const keys[] = {"direction", "order", "maxDepth", "filter", NULL};
    static const char *const orders[] = {"breadth", "depth", NULL};
    rlua_world *world = rlua_check_world(L, 1);
    const rlua_entity *start = rlua_check_entity_or_id(L, 2, world);
    walk_call *call = push_call(L, world, 3, "traverse", keys);
    call->desc.depth_first = rlua_choice_option(L, 4, "order", orders) == 1;
    bool unlimited = rlua_option(L, 4, "maxDepth", LUA_TNUMBER) && lua_tonumber(L, -1) == INFINITY;
    lua_pop(L, 1);
    lua_Integer depth = unlimited
                            ? UINT32_MAX
                            : rlua_integer_option(L, 4, "maxDepth", 0, LUA_MAXINTEGER, UINT32_MAX);
    /* To the core a depth of zero means no limit, so a maxDepth of zero skips the search. */
    call->desc.max_depth = depth < UINT32_MAX ? (uint32_t)depth : 0;
    if (depth) {
        search(L, call, start, NULL);
    } else {
        check_exists(L, start);
    }
    size_t size = call->route.count * sizeof(relics_step);
    lua_pushvalue(L, 1);
    traversal *state = lua_newuserdatauv(L, sizeof *state + size, 0);
    state->next = 0;
    state->count = call->route.count;
    if (size) {
        memcpy(state->steps, call->route.steps, size);
    }
    rlua_guard_end(call);
    static const rlua_id_holder holder = {drop_future_steps};
    rlua_hold_ids(L, world, -1, &holder);
    lua_pushcclosure(L, traverse_next, 2);
    return 1;
}

/* world:path(from, to, R, [options]) -> entities, cost | nil */
static int world_path(lua_State *L) {
    static const char *const keys[] = {"weight", "direction", "filter", NULL};
    rlua_world *world = rlua_check_world(L, 1);
    const rlua_entity *from = rlua_check_entity_or_id(L, 2, world);
    const rlua_entity *to = rlua_check_entity_or_id(L, 3, world);
    walk_call *call = push_call(L, world, 4, "path", keys);
    search(L, call, from, to);
    bool found = call->route.count != 0;
    lua_createtable(L, (int)call->route.count, 0);
    for (size_t i = 0; found && i < call->route.count; i++) {
        rlua_core(L, world);
        found = rlua_push_entity(L, world, call->route.steps[i].entity) != NULL;
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    if (!found) { /* There is no path, or a callback has despawned an entity on it. */
        lua_pushnil(L);
    } else if (lua_isnil(L, call->weight)) {
        lua_pushinteger(L, (lua_Integer)call->route.count - 1);
    } else {
        lua_pushnumber(L, call->route.cost);
    }
    rlua_guard_end(call);
    return found ? 2 : 1;
}

void rlua_open_walks(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {
        {"traverse", world_traverse}, {"path", world_path}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_WORLD, methods);
}
