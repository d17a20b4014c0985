/* The two ways into an `each` function, query:each() and a system's callback, and the interpreted
 * loop.
 *
 * Both lock the world, so structural changes are staged and no row moves. run_loop() then offers
 * the loop to run.c, and interprets it if that declines. */
#include "bindings/compiler/driver/driver.h"

/* The stack of a run. After the extra arguments come the list of predicates, the world's Lua table
 * of handles, and a cursor for each yielded term. */
enum { EACH_OWNER = 1, EACH_QUERY, EACH_FUNCTION, EACH_EXTRAS };

/* Puts the handles and the cursors at their stack indices. That waits for the first
 * interpreted row, because a run that stays in its kernel needs neither. */
static void create_cursors(lua_State *L, rlua_each_call *call) {
    int count = (int)call->loop.yield_count;
    rlua_push_from(L, call->loop.world->ref_stack, RLUA_WORLD_HANDLES);
    rlua_loop_push_cursors(L, &call->loop, 0);
    for (int i = count; i >= 0; i--) {
        lua_replace(L, call->where + 1 + i);
    }
}

void rlua_interpret_rows(lua_State *L, rlua_each_call *call, uint32_t first, uint32_t end) {
    rlua_loop *loop = &call->loop;
    int extras = call->each->extras;
    int handles = call->where + 1;
    int cursors = call->where + 2;
    int yields = (int)loop->yield_count;
    int count = 1 + yields + extras;
    if (!loop->has_cursors) {
        create_cursors(L, call);
    }
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    for (uint32_t row = first; row < end; row++) {
        if (!rlua_loop_seek(loop, row) ||
            (loop->has_predicates && !rlua_loop_passes(L, loop, call->where, cursors))) {
            continue;
        }
        lua_pushvalue(L, EACH_FUNCTION);
        if (call->ignores_entity && loop->yields_only_cursors) {
            lua_pushnil(L);
            for (int i = 0; i < yields; i++) {
                lua_pushvalue(L, cursors + i);
            }
        } else {
            rlua_loop_push_row(L, loop, handles, cursors);
        }
        for (int i = 0; i < extras; i++) {
            lua_pushvalue(L, EACH_EXTRAS + i);
        }
        lua_call(L, count, 0);
        call->each->stats->rows++;
    }
}

/* An rlua_body, whose argument is the rlua_each_call. */
static void run_loop(lua_State *L, void *argument) {
    rlua_each_call *call = argument;
    rlua_loop *loop = &call->loop;
    rlua_each_stats *stats = call->each->stats;
    stats->compiled = false;
    stats->rows = stats->exits = 0;
    stats->line = 0;
    stats->reason[0] = '\0';

    rlua_loop_begin(L, loop, EACH_QUERY, true);
    luaL_checkstack(L, (int)loop->yield_count + 2 * LUA_MINSTACK, NULL);
    lua_getiuservalue(L, EACH_QUERY, RLUA_QUERY_WHERE);
    /* Reserves the stack indices that create_cursors() fills. */
    lua_settop(L, call->where + 1 + (int)loop->yield_count);
    if (!rlua_run_compiled(L, call)) {
        while (rlua_loop_next_span(loop)) {
            rlua_interpret_rows(L, call, loop->core.first, loop->core.first + loop->core.count);
        }
    }
    lua_settop(L, 0);
}

static rlua_each_call new_call(const rlua_each *each) {
    return (rlua_each_call){.each = each,
                            .owner = EACH_OWNER,
                            .function = EACH_FUNCTION,
                            .where = EACH_EXTRAS + each->extras};
}

/* The arguments of rlua_each_callback(), on their way into the protected call. */
typedef struct callback_args {
    rlua_each_call call;
    rlua_body push;
    void *argument;
} callback_args;

static void push_and_run(lua_State *L, void *argument) {
    callback_args *args = argument;
    args->push(L, args->argument);
    run_loop(L, &args->call);
}

relics_status rlua_each_callback(rlua_world *world, const rlua_each *each, rlua_body push,
                                 void *argument) {
    callback_args args = {new_call(each), push, argument};
    relics_world *core = world->core;
    rl_lock(core);
    args.call.loop.locked = true;
    relics_status status = rlua_callback(world->state, push_and_run, &args, true);
    rlua_loop_end(&args.call.loop, status != RELICS_OK);
    rl_unlock(core);
    return status;
}

/* query:each(fn, extras...) */
static int query_each(lua_State *L) {
    rlua_world *world = rlua_check_query(L, 1)->world;
    rlua_check_function(L, 2);
    rlua_each_stats stats = {0};
    rlua_each each = {
        .extras = lua_gettop(L) - 2, .profile_value = RLUA_QUERY_PROFILE, .stats = &stats};
    rlua_each_call call = new_call(&each);
    lua_pushvalue(L, 1); /* The query is also the owner. */
    lua_insert(L, EACH_OWNER);
    rlua_loop_run_locked(L, world, &call.loop, run_loop, lua_gettop(L));
    return 0;
}

void rlua_open_each(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {{"each", query_each}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_QUERY, methods);
}
