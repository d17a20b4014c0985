/* query:iter(), and what happens in a coroutine to its lock, or to that of pattern:iter().
 *
 * A loop that a `for` drives locks the world from its first step until the `for` closes it. In a
 * coroutine that may never happen, so the loop joins the world's `coroutine_loops`. Each later call
 * into the world checks those, and suspends any whose coroutine has yielded or died: the loop
 * releases its lock, and keeps a list of its remaining entities. It locks again when its coroutine
 * next uses the world. A loop that no `for` will close has such a list from the start, and never
 * locks.
 *
 * The compiler may run the rows of a `for` itself, through rlua_loop_hooks. The iterator then
 * returns only the rows that the compiler leaves to it. */
#include "bindings/query/query.h"
#include "src/query/pattern.h"

static bool has_stopped(const rlua_loop *loop) {
    return lua_status(loop->thread) != LUA_OK;
}

/* Whether the loop's coroutine has died of an error. Lua does not close the loop then. */
static bool has_failed(const rlua_loop *loop) {
    return loop->thread && has_stopped(loop) && lua_status(loop->thread) != LUA_YIELD;
}

static void clear_suspended(rlua_loop *loop) {
    rlua_world *world = loop->world;
    if (loop->suspended && rl_map_get_pointer(&world->suspended, (uintptr_t)loop->thread) == loop) {
        rl_map_set(&world->suspended, (uintptr_t)loop->thread, 0);
    }
    loop->suspended = false;
}

static void lock(rlua_loop *loop) {
    rlua_world *world = loop->world;
    clear_suspended(loop);
    rl_lock(world->core);
    loop->locked = true;
    if (loop->thread) {
        loop->next_coroutine_loop = world->coroutine_loops;
        world->coroutine_loops = loop;
        world->core->binding.coroutine_loops++;
    }
}

static void unlock(rlua_loop *loop) {
    rlua_world *world = loop->world;
    if (!loop->locked) {
        return;
    }
    loop->locked = false;
    rlua_loop_unbind_cursors(loop);
    if (!world->core) {
        return;
    }
    rl_unlock(world->core);
    if (loop->thread) {
        rlua_loop **link = &world->coroutine_loops;
        while (*link != loop) {
            link = &(*link)->next_coroutine_loop;
        }
        *link = loop->next_coroutine_loop;
        world->core->binding.coroutine_loops--;
    }
}

static void end_loop(rlua_loop *loop, bool failed) {
    if (loop->driver) {
        loop->world->state->loop_hooks->finish(loop);
    }
    unlock(loop);
    clear_suspended(loop);
    loop->world->loop_bytes -= loop->list_bytes;
    loop->list_bytes = 0;
    rlua_loop_end(loop, failed);
}

static void set_list_bytes(rlua_loop *loop, size_t bytes) {
    loop->world->loop_bytes += bytes - loop->list_bytes;
    loop->list_bytes = bytes;
}

void rlua_loop_detach_join(rlua_loop *loop) {
    set_list_bytes(loop, rl_join_detach(loop->join));
}

/* Turns the remainder of a loop into a list of ids, which outlasts commits and loads. */
static relics_status detach(rlua_loop *loop) {
    if (loop->driver) {
        loop->world->state->loop_hooks->interrupt(loop);
    }
    relics_status status = rl_loop_detach(&loop->core, loop->next);
    loop->end = 0;
    set_list_bytes(loop, loop->core.list.capacity * sizeof(relics_entity));
    return status;
}

static void drop_future_ids(void *userdata, const rl_store *loaded) {
    rlua_loop *loop = userdata;
    if (loop->join) {
        rl_join_drop_future_ids(loop->join, loaded);
    }
    rlua_drop_future_id(loaded, &loop->entity);
    for (uint32_t at = loop->core.at; at < loop->core.list.count; at++) {
        rlua_drop_future_id(loaded, &loop->core.list.items[at]);
    }
}

void rlua_loop_hold_ids(lua_State *L, const rlua_loop *loop, int index) {
    static const rlua_id_holder holder = {drop_future_ids};
    rlua_hold_ids(L, loop->world, index, &holder);
}

/* Whether the lists of other loops have taken the world past its memory limit. A list is made where
 * nothing can be refused, so it ignores the limit. */
static bool has_too_many_lists(lua_State *L, rlua_world *world) {
    const rl_heap *heap = &rlua_core(L, world)->heap;
    return heap->limit && heap->bytes > heap->limit && world->loop_bytes > heap->limit / 8;
}

/* Prepares a new loop that may come to keep a list between its steps. */
static void expect_list(lua_State *L, rlua_loop *loop) {
    if (has_too_many_lists(L, loop->world)) {
        lua_gc(L, LUA_GCCOLLECT);
        if (has_too_many_lists(L, loop->world)) {
            rlua_error(L, RELICS_ERR_NO_MEMORY,
                       "unfinished loops have filled the world's memory; finish or close some");
        }
    }
    rlua_loop_hold_ids(L, loop, RLUA_STEP_LOOP);
}

static relics_status suspend(rlua_loop *loop) {
    rlua_world *world = loop->world;
    if (has_failed(loop)) {
        end_loop(loop, true);
        return RELICS_OK;
    }
    if (loop->join) {
        rlua_loop_detach_join(loop);
    }
    relics_status status = loop->begun ? detach(loop) : RELICS_OK;
    loop->core.first = loop->core.count = loop->next = loop->end = 0;
    unlock(loop);
    /* Inner loops come first in `coroutine_loops`, so a thread's outermost loop is suspended last,
     * and is the one that stays in the map. */
    loop->suspended =
        rl_map_put(&world->core->heap, &world->suspended, (uintptr_t)loop->thread, (uintptr_t)loop);
    return status;
}

relics_status rlua_loops_suspend_stopped(void *world) {
    rlua_world *owner = world;
    relics_status status = RELICS_OK;
    /* See loop_gc() for why `needs_flush` counts as a loop. */
    bool should_flush = owner->needs_flush;
    owner->core->binding.coroutine_loops -= owner->needs_flush;
    owner->needs_flush = false;
    for (rlua_loop *loop = owner->coroutine_loops, *next; loop; loop = next) {
        next = loop->next_coroutine_loop;
        if (has_stopped(loop)) {
            relics_status result = suspend(loop);
            status = status == RELICS_OK ? result : status;
            should_flush = true;
        }
    }
    return should_flush ? rl_flush_after(owner->core, status) : RELICS_OK;
}

unsigned rlua_loops_stopped(const rlua_world *world) {
    unsigned count = 0;
    for (const rlua_loop *loop = world->coroutine_loops; loop; loop = loop->next_coroutine_loop) {
        count += has_stopped(loop);
    }
    return count;
}

void rlua_loops_resume(lua_State *L, rlua_world *world) {
    rlua_loop *loop = rl_map_get_pointer(&world->suspended, (uintptr_t)L);
    if (loop) {
        lock(loop);
    }
}

void rlua_loops_abandon(rlua_world *world, bool all) {
    for (rlua_loop *loop = world->coroutine_loops, *next; loop; loop = next) {
        next = loop->next_coroutine_loop;
        if (all || has_stopped(loop)) {
            end_loop(loop, false);
        }
    }
}

bool rlua_is_closing_value(lua_State *L, const lua_Debug *caller, int local) {
    if (!lua_getlocal(L, caller, local)) {
        return false;
    }
    bool is_loop = lua_rawequal(L, -1, RLUA_STEP_LOOP);
    bool is_last = is_loop && !lua_getlocal(L, caller, local + 1);
    lua_pop(L, 1 + (is_loop && !is_last));
    return is_last;
}

/* If a generic `for` is calling step(), and has the loop as its closing value, this finds that call
 * and returns the value's number among its locals. Otherwise it returns zero. `for_hint` usually
 * saves counting the locals. */
static int find_for(lua_State *L, int *for_hint, lua_Debug *frame) {
    if (!lua_getstack(L, 0, frame) || !lua_getinfo(L, "n", frame) ||
        strcmp(frame->namewhat, "for iterator") != 0 || !lua_getstack(L, 1, frame)) {
        return 0;
    }
    if (*for_hint && rlua_is_closing_value(L, frame, *for_hint)) {
        return *for_hint;
    }
    for (*for_hint = 1; lua_getlocal(L, frame, *for_hint + 1); ++*for_hint) {
        lua_pop(L, 1);
    }
    return rlua_is_closing_value(L, frame, *for_hint) ? *for_hint : 0;
}

static void first_step(lua_State *L, rlua_loop *loop, int *for_hint) {
    lua_Debug caller;
    int local = find_for(L, for_hint, &caller);
    bool in_for = local != 0;
    lua_State *thread = lua_pushthread(L) ? NULL : L;
    if (thread || !in_for) {
        expect_list(L, loop);
    }
    if (loop->has_stepped || loop->ended) {
        return; /* A finalizer has used the loop. */
    }
    loop->has_stepped = true;
    loop->in_for = in_for;
    if (in_for && thread) {
        loop->thread = thread;
        lua_setiuservalue(L, RLUA_STEP_LOOP, RLUA_LOOP_THREAD);
    }
    if (in_for) {
        lock(loop);
    }
    if (loop->join) {
        return;
    }
    if (!loop->begun) {
        lua_getiuservalue(L, RLUA_STEP_LOOP, RLUA_LOOP_QUERY);
        rlua_loop_begin(L, loop, -1, true);
        lua_pop(L, 1);
    }
    if (!in_for) {
        rlua_ok(L, detach(loop));
    } else if (loop->locked && !loop->core.table) {
        loop->driving = true;
        loop->world->state->loop_hooks->start(L, loop, &caller, local);
        loop->driving = false;
    }
}

/* Raises if the loop at `index` is in a hook, whose rows a finalizer or a count hook must not take
 * away. `driving` stays set if the hook raised, so this looks for the iterator among the calls. */
static void refuse_while_driving(lua_State *L, const rlua_loop *loop, int index) {
    lua_getiuservalue(L, index, RLUA_LOOP_STEP);
    const void *iterator = lua_topointer(L, -1);
    lua_pop(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *thread = loop->thread ? loop->thread : lua_tothread(L, -1);
    lua_pop(L, 1);
    lua_Debug frame;
    for (int level = thread == L;
         lua_status(thread) == LUA_OK && lua_getstack(thread, level, &frame); level++) {
        lua_getinfo(L, "f", &frame);
        if (lua_topointer(L, -1) == iterator) {
            rlua_error(L, RELICS_ERR_CONFLICT, "the loop is in the middle of a step");
        }
        lua_pop(L, 1);
    }
}

/* Has the driver run rows. If something other than its `for` is stepping the loop, the rest of the
 * loop is interpreted. */
static RL_NOINLINE void drive(lua_State *L, rlua_loop *loop) {
    const rlua_loop_hooks *hooks = loop->world->state->loop_hooks;
    bool has_raised = loop->driving;
    if (has_raised) {
        refuse_while_driving(L, loop, RLUA_STEP_LOOP);
    }
    loop->driving = true;
    bool resumed = !has_raised && loop->locked && hooks->resume(L, loop);
    loop->driving = false;
    if (!resumed) {
        relics_status status = detach(loop);
        if (loop->driver) {
            hooks->finish(loop);
        }
        rlua_ok(L, status);
    }
}

void rlua_loop_close(lua_State *L, rlua_loop *loop, bool failed) {
    bool locked = loop->locked;
    end_loop(loop, failed);
    relics_status status = locked ? rlua_flush(L, loop->world) : RELICS_OK;
    rlua_ok(L, failed ? RELICS_OK : status);
}

RL_NOINLINE void rlua_loop_prepare_step(lua_State *L, rlua_loop *loop, int *for_hint) {
    rlua_core(L, loop->world);
    if (!loop->has_stepped && !loop->ended) {
        first_step(L, loop, for_hint);
    } else if (loop->in_for && !loop->ended && !loop->locked && loop->thread == L) {
        lock(loop);
    }
}

/* Moves to the next row that still matches and passes the predicates; false at the end. */
static inline bool advance(lua_State *L, rlua_loop *loop) {
    while (loop->begun && !loop->ended) {
        if (loop->next >= loop->end) {
            if (loop->driving || (loop->driver && loop->steps >= loop->drive_at)) {
                drive(L, loop);
                continue;
            }
            if (!rlua_loop_next_span(loop)) {
                return false;
            }
        }
        if (!rlua_loop_seek(loop, loop->next)) {
            continue;
        }
        if (!loop->has_predicates) {
            return true;
        }
        luaL_checkstack(L, RELICS_MAX_YIELDS + LUA_MINSTACK, NULL);
        if (rlua_loop_passes(L, loop, RLUA_STEP_WHERE, RLUA_STEP_CURSORS) && !loop->ended &&
            rl_record_find(&loop->core.query->world->store, loop->entity)) {
            return true;
        }
    }
    return false;
}

static int step(lua_State *L) {
    rlua_loop *loop = lua_touserdata(L, RLUA_STEP_LOOP);
    if (RL_UNLIKELY(!loop->locked)) {
        rlua_loop_prepare_step(L, loop, &loop->query->for_hint);
    }
    if (!advance(L, loop)) {
        rlua_loop_close(L, loop, false);
        lua_pushnil(L);
        return 1;
    }
    if (RL_UNLIKELY(loop->yield_count > LUA_MINSTACK / 2)) {
        luaL_checkstack(L, RELICS_MAX_YIELDS + LUA_MINSTACK, NULL);
    }
    loop->steps++;
    rlua_loop_push_row(L, loop, RLUA_STEP_HANDLES, RLUA_STEP_CURSORS);
    return loop->ended ? 1 : 1 + (int)loop->yield_count;
}

int rlua_push_iterator(lua_State *L, int index, rl_entities *list) {
    index = lua_absindex(L, index);
    rlua_query *query = rlua_check_query(L, index);
    rlua_world *world = query->world;
    rlua_pace_collector(L, world);
    rlua_loop *loop = rlua_new(L, world->state, RLUA_LOOP, sizeof *loop, RLUA_LOOP_VALUES);
    int at = lua_gettop(L);
    loop->world = world;
    loop->query = query;
    loop->yield_count = rlua_check_query(L, index)->core->plan->yield_count;
    lua_pushvalue(L, index);
    lua_setiuservalue(L, at, RLUA_LOOP_QUERY);
    if (list) {
        rlua_loop_begin_list(loop, query, list);
        rlua_loop_hold_ids(L, loop, at);
    }
    lua_pushvalue(L, at);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HANDLES);
    lua_getiuservalue(L, index, RLUA_QUERY_WHERE);
    rlua_loop_push_cursors(L, loop, at);
    /* Until the loop holds the closure, an error could let the cursors be collected before it. */
    loop->has_cursors = false;
    lua_pushcclosure(L, step, 3 + (int)loop->yield_count);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, at, RLUA_LOOP_STEP);
    loop->has_cursors = true;
    lua_pushnil(L);
    lua_pushnil(L);
    lua_pushvalue(L, at);
    return 4;
}

/* query:iter() -> the four values of a generic `for` */
static int query_iter(lua_State *L) {
    return rlua_push_iterator(L, 1, NULL);
}

static int loop_close(lua_State *L) {
    rlua_loop *loop = rlua_check(L, 1, RLUA_LOOP);
    if (loop->driving) {
        refuse_while_driving(L, loop, 1);
    }
    rlua_loop_close(L, loop, !lua_isnoneornil(L, 2));
    return 0;
}

/* A finalizer must not commit, so what an abandoned coroutine's loop staged waits for the next call
 * into the world. Counting `needs_flush` as a coroutine loop sends that call down the slow path,
 * which flushes. */
static int loop_gc(lua_State *L) {
    rlua_loop *loop = rlua_check(L, 1, RLUA_LOOP);
    rlua_world *world = loop->world;
    if (loop->locked && world->core && !world->needs_flush) {
        world->needs_flush = true;
        world->core->binding.coroutine_loops++;
    }
    /* A dropped loop consumes all, even if it is collected during a system that then fails. */
    loop->core.consumes = loop->core.consumes && has_failed(loop);
    end_loop(loop, has_failed(loop));
    return 0;
}

void rlua_open_iterators(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__close", loop_close}, {"__gc", loop_gc}, {NULL, NULL}};
    static const luaL_Reg of_queries[] = {{"iter", query_iter}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_LOOP, metamethods, NULL);
    rlua_add_methods(L, state, RLUA_QUERY, of_queries);
}
