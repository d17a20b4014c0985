/* The methods that find a pattern's answers. Each runs a join inside an rlua_loop, which locks the
 * world and gets through errors, breaks and stopped coroutines as a query's loop does (iter.c).
 * Whenever Lua runs, the loop may end and its join be freed. */
#include "bindings/query/pattern.h"

/* Lua runs hooks, such as those of a sandbox's budget and of Ctrl-C, only among its instructions.
 * So a join runs a few after each slice. */
static const char breather_source[] = "for _ = 1, 100 do end";

/* Pushes that function. The Lua registry keeps it under the address of its source. */
static void push_breather(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, breather_source) == LUA_TNIL) {
        lua_pop(L, 1);
        if (luaL_loadbufferx(L, breather_source, sizeof breather_source - 1, "=[relics]", "t")) {
            lua_error(L);
        }
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, breather_source);
    }
}

static void charge_work(lua_State *L, rl_join *join) {
    if (join) {
        uint64_t work = join->work;
        join->work = 0;
        rlua_charge(L, work);
    }
}

/* The number of the variable that the key below the top of the stack names. */
static uint32_t check_variable(lua_State *L, const relics_pattern *pattern) {
    if (lua_type(L, -2) != LUA_TSTRING) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a bound variable must be named, got the key %s",
                   rlua_describe(L, -2));
    }
    size_t length;
    const char *name = lua_tolstring(L, -2, &length);
    uint32_t variable = rl_pattern_find_variable(pattern, name, length);
    if (variable < pattern->variable_count) {
        return variable;
    }
    rl_nearest nearest = {.wrong = name};
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        rl_nearest_offer(&nearest, pattern->operands[i].name->text);
    }
    rlua_raise(L, rl_fail_unknown(pattern->world->registry, RELICS_ERR_UNKNOWN_NAME, "variable",
                                  NULL, &nearest));
}

rl_join *rlua_create_join(lua_State *L, int index, rl_join_goal goal) {
    relics_pattern *core = ((const rlua_pattern *)lua_touserdata(L, index))->core;
    rl_join *join = rl_join_create(core, goal);
    for (uint32_t i = core->variable_count; join && i < core->operand_count; i++) {
        lua_getiuservalue(L, index, RLUA_PATTERN_CONSTANTS);
        lua_rawgeti(L, -1, i - core->variable_count + 1);
        rl_join_give(join, i, ((const rlua_entity *)lua_touserdata(L, -1))->live_id);
        lua_pop(L, 2);
    }
    return join;
}

/* Gives a loop its join, for the pattern at stack index 1 and the bound variables at 2. */
static void begin_join(lua_State *L, rlua_loop *loop, rl_join_goal goal) {
    const rlua_pattern *pattern = rlua_check_pattern(L, 1);
    relics_pattern *core = pattern->core;
    if (!lua_isnil(L, 2) && !lua_istable(L, 2)) {
        rlua_wrong_argument(L, 2, "a table of entities by variable");
    }
    loop->world = pattern->world;
    loop->has_predicates = pattern->where_count != 0;
    loop->join = rlua_create_join(L, 1, goal);
    if (!loop->join) {
        rlua_raise(L, rl_no_memory(core->world->registry));
    }
    if (lua_isnil(L, 2)) {
        return;
    }
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        uint32_t variable = check_variable(L, core);
        if (!rlua_test(L, -1, RLUA_ENTITY)) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "'%s' must be bound to an entity, got %s",
                       relics_pattern_variable(core, variable), rlua_describe(L, -1));
        }
        rl_join_give(loop->join, variable, rlua_check_entity_of(L, -1, loop->world)->live_id);
    }
}

/* The slow path of push_answer(), from variable number `first` on. It works on a copy, since making
 * a handle can run a finalizer. */
static RL_NOINLINE int push_new_handles(lua_State *L, const rlua_loop *loop, int first) {
    relics_entity answer[RELICS_MAX_VARIABLES];
    int count = (int)loop->join->pattern->variable_count;
    memcpy(answer, loop->join->values, (size_t)count * sizeof *answer);
    luaL_checkstack(L, 2 * count + LUA_MINSTACK, NULL);
    for (int i = first; i < count; i++) {
        rlua_push_handle(L, loop->world, answer[i]);
    }
    return count;
}

/* Pushes the entities of the join's answer, and returns their number. `handles` is the index of the
 * world's Lua table of handles. */
static RL_INLINE int push_answer(lua_State *L, const rlua_loop *loop, int handles) {
    const relics_entity *values = loop->join->values;
    int count = (int)loop->join->pattern->variable_count, pushed = 0;
    if (RL_UNLIKELY(count > LUA_MINSTACK / 4)) {
        return push_new_handles(L, loop, 0);
    }
    /* Unless the world is locked, a finalizer may have given a slot to another entity. */
    for (; loop->locked && pushed < count; pushed++) {
        if (lua_rawgeti(L, handles, relics_slot_of(values[pushed])) == LUA_TNIL) {
            lua_pop(L, 1);
            break;
        }
    }
    return pushed == count ? count : push_new_handles(L, loop, pushed);
}

/* Whether the `count` entities on top of the stack pass the list of predicates at `where`. */
static bool passes_predicates(lua_State *L, int where, int count) {
    bool passes = true;
    for (lua_Integer i = 1; passes && i <= (lua_Integer)lua_rawlen(L, where); i++) {
        lua_rawgeti(L, where, i);
        for (int pushed = 0; pushed < count; pushed++) {
            lua_pushvalue(L, -1 - count);
        }
        lua_call(L, count, 1);
        passes = lua_toboolean(L, -1);
        lua_pop(L, 1);
    }
    return passes;
}

/* Runs the join to its next answer, whatever the predicates say; false at the end. */
static RL_INLINE bool find_answer(lua_State *L, rlua_loop *loop) {
    while (loop->join) {
        if (RL_UNLIKELY(!rlua_is_open(loop->world))) {
            rlua_core(L, loop->world);
        }
        rl_join_result result = rl_join_next(loop->join);
        if (!loop->locked) {
            rlua_loop_detach_join(loop);
        }
        if (result == RL_JOIN_FOUND) {
            return true;
        }
        if (result == RL_JOIN_NO_MEMORY) {
            rlua_raise(L, rl_no_memory(loop->world->core->registry));
        }
        charge_work(L, loop->join);
        if (result == RL_JOIN_DONE) {
            return false;
        }
        push_breather(L);
        lua_call(L, 0, 0);
    }
    return false;
}

/* Pushes the next answer that passes the predicates at `where`, and returns how many values that
 * is; zero at the end. An answer that has no variables is `true`. */
static RL_INLINE int push_next(lua_State *L, rlua_loop *loop, int where, int handles) {
    while (find_answer(L, loop)) {
        int count = push_answer(L, loop, handles);
        if (!loop->has_predicates || passes_predicates(L, where, count)) {
            if (!count) {
                lua_pushboolean(L, true);
            }
            return RLUA_MAX(count, 1);
        }
        lua_pop(L, count);
    }
    return 0;
}

/* The iterator. Its upvalues are the loop, the handles, the predicates and the pattern. */
static int step(lua_State *L) {
    rlua_loop *loop = lua_touserdata(L, RLUA_STEP_LOOP);
    if (RL_UNLIKELY(!loop->locked)) {
        rlua_pattern *pattern = lua_touserdata(L, lua_upvalueindex(4));
        rlua_loop_prepare_step(L, loop, &pattern->for_hint);
        if (loop->has_predicates) {
            rlua_time_calls(L);
        }
    }
    int count = push_next(L, loop, RLUA_STEP_WHERE, RLUA_STEP_HANDLES);
    if (loop->world->state->limits) {
        charge_work(L, loop->join); /* The script may break out of the loop. */
    }
    if (!count) {
        rlua_loop_close(L, loop, false);
        lua_pushnil(L);
    }
    return RLUA_MAX(count, 1);
}

/* pattern:iter([bound]) -> the four values of a generic `for` */
static int pattern_iter(lua_State *L) {
    rlua_world *world = rlua_check_pattern(L, 1)->world;
    lua_settop(L, 2);
    rlua_pace_collector(L, world);
    rlua_loop *loop = rlua_new(L, world->state, RLUA_LOOP, sizeof *loop, RLUA_LOOP_VALUES);
    loop->world = world;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, 3, RLUA_LOOP_QUERY);
    begin_join(L, loop, RL_JOIN_EACH);
    if (loop->join->bound) {
        rlua_loop_hold_ids(L, loop, 3);
    }
    lua_pushvalue(L, 3);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    lua_getiuservalue(L, 1, RLUA_PATTERN_WHERE);
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, step, 4);
    lua_pushnil(L);
    lua_pushnil(L);
    lua_pushvalue(L, 3);
    return 4;
}

/* The stack of a locked search, after the pattern and the bound variables. */
enum { WHERE = 3, HANDLES };

/* Predicates must see the answers one by one, so with any the join has the second goal. */
static void begin_search(lua_State *L, rlua_loop *loop, rl_join_goal goal, rl_join_goal filtered) {
    begin_join(L, loop, rlua_check_pattern(L, 1)->where_count ? filtered : goal);
    lua_getiuservalue(L, 1, RLUA_PATTERN_WHERE);
    rlua_push_from(L, loop->world->ref_stack, RLUA_WORLD_HANDLES);
    if (loop->has_predicates) {
        rlua_time_calls(L);
    }
}

static void count_answers(lua_State *L, void *argument) {
    rlua_loop *loop = argument;
    lua_Integer count = 0;
    begin_search(L, loop, RL_JOIN_COUNT, RL_JOIN_COMMITTED);
    for (; push_next(L, loop, WHERE, HANDLES); count++) {
        lua_settop(L, HANDLES);
    }
    lua_settop(L, 0);
    lua_pushinteger(L, loop->has_predicates ? count : (lua_Integer)loop->join->count);
}

static void find_first(lua_State *L, void *argument) {
    rlua_loop *loop = argument;
    begin_search(L, loop, RL_JOIN_FIRST, RL_JOIN_EACH);
    if (!push_next(L, loop, WHERE, HANDLES)) {
        lua_pushnil(L);
    }
    charge_work(L, loop->join);
    lua_rotate(L, 1, -HANDLES);
    lua_pop(L, HANDLES);
}

static int run_search(lua_State *L, rlua_body body) {
    rlua_world *world = rlua_check_pattern(L, 1)->world;
    rlua_loop loop = {0};
    lua_settop(L, 2);
    rlua_loop_run_locked(L, world, &loop, body, 2);
    return lua_gettop(L);
}

/* pattern:count([bound]) -> integer */
static int pattern_count(lua_State *L) {
    return run_search(L, count_answers);
}

/* pattern:first([bound]) -> entities, or nil */
static int pattern_first(lua_State *L) {
    return run_search(L, find_first);
}

void rlua_open_answers(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {
        {"iter", pattern_iter}, {"count", pattern_count}, {"first", pattern_first}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_PATTERN, methods);
}
