/* Running an `each` function over a query's matches. */
#include "query.h"

/* The stack of a run. */
enum { EACH_OWNER = 1, EACH_QUERY, EACH_FUNCTION, EACH_EXTRAS };

typedef struct run {
    rlua_loop loop;
    const rlua_each *each;
    int handles, where, cursors; /* on the stack, once a row has needed them */
} run;

static void prepare_rows(lua_State *L, run *call) {
    rlua_push_from(L, call->loop.world->vault, RLUA_WORLD_HANDLES);
    call->handles = lua_gettop(L);
    lua_getiuservalue(L, EACH_QUERY, RLUA_QUERY_WHERE);
    call->where = call->handles + 1;
    call->cursors = call->handles + 2;
    rlua_loop_push_cursors(L, &call->loop, 0);
    luaL_checkstack(L, (int)call->loop.yield_count + call->each->extras + LUA_MINSTACK, NULL);
}

/* Interprets one row of the span, unless it no longer matches. Returns whether it did. */
static inline bool interpret_row(lua_State *L, run *call, uint32_t row) {
    rlua_loop *loop = &call->loop;
    if (!rlua_loop_seek(loop, row) ||
        (loop->tests && !rlua_loop_passes(L, loop, call->where, call->cursors))) {
        return false;
    }
    int extras = call->each->extras;
    lua_pushvalue(L, EACH_FUNCTION);
    rlua_loop_push_row(L, loop, call->handles, call->cursors);
    for (int i = 0; i < extras; i++) {
        lua_pushvalue(L, EACH_EXTRAS + i);
    }
    lua_call(L, 1 + (int)loop->yield_count + extras, 0);
    return true;
}

static void run_loop(lua_State *L, void *argument) {
    run *call = argument;
    rlua_loop *loop = &call->loop;
    rlua_each_stats *stats = call->each->stats;
    stats->rows = stats->exits = 0;
    rlua_loop_begin(L, loop, EACH_QUERY);
    while (rlua_loop_next_span(loop)) {
        if (!call->cursors) {
            prepare_rows(L, call);
        }
        for (uint32_t row = loop->core.first; row < loop->core.first + loop->core.count; row++) {
            stats->rows += interpret_row(L, call, row);
        }
    }
    lua_settop(L, 0);
}

void rlua_run_each(lua_State *L, const rlua_each *each) {
    int count = EACH_FUNCTION + each->extras;
    run call = {.each = each};
    rlua_world *world = rlua_check_query(L, EACH_QUERY - 1 - count)->world;
    rlua_loop_drive(L, world, &call.loop, run_loop, count);
}
