/* What `iter` and `each` share: beginning and ending a script's loop, and its cursors. A loop makes
 * one cursor for each yielded term and reuses it for every row. A cursor points straight at table
 * columns only while the loop holds a lock. */
#include "bindings/query/query.h"
#include "src/query/pattern.h"
#include "src/world/journal.h"

static void attach_query(rlua_loop *loop, rlua_query *query) {
    loop->world = query->world;
    loop->query = query;
    loop->yield_count = query->core->plan->yield_count;
    loop->begun = true;
    relics_query_retain(query->core);
}

void rlua_loop_begin_list(rlua_loop *loop, rlua_query *query, rl_entities *list) {
    rl_loop_begin_list(&loop->core, query->core, *list);
    *list = (rl_entities){0};
    attach_query(loop, query);
}

void rlua_loop_begin(lua_State *L, rlua_loop *loop, int index, bool consume) {
    rlua_query *query = rlua_check_query(L, index);
    loop->has_predicates = query->where_count != 0;
    if (loop->has_predicates) {
        rlua_ok(L, rl_journal_forbid_callback(query->world->core));
        rlua_time_calls(L);
    }
    if (!query->has_sets) {
        rlua_ok(L, rl_loop_begin(&loop->core, query->core, consume));
        attach_query(loop, query);
        return;
    }
    index = lua_absindex(L, index);
    consume = consume && query->core->plan->has_changed;
    rl_entities *list = rlua_push_candidates(L, index, consume);
    relics_query *core = rlua_check_query(L, index)->core;
    rlua_ok(L, consume ? rl_query_take_changes(core, list) : RELICS_OK);
    rlua_loop_begin_list(loop, query, list);
    loop->core.recheck = !loop->locked;
    loop->core.consumes = consume;
    rlua_guard_end(list);
    lua_pop(L, 1);
}

/* Points a cursor at its table columns, and caches its first scalar fields. NULL unbinds it. */
static void bind_cursor(rlua_cursor *cursor, const rl_column *columns) {
    const rlua_shape *shape = cursor->type->shape;
    uint32_t count = 0;
    for (uint32_t i = 0; columns && i < shape->field_count && count < RLUA_CACHED_FIELDS; i++) {
        const rlua_field *field = &shape->fields[i];
        if (rlua_is_scalar(field)) {
            cursor->cached[count++] = (rlua_cached_field){field->key, columns[field->column]};
        }
    }
    cursor->cached_count = count;
    cursor->columns = columns;
    cursor->shape = shape;
}

void rlua_loop_bind_cursors(rlua_loop *loop) {
    const rl_loop *core = &loop->core;
    if (core->table == loop->bound_table && core->table) {
        return;
    }
    loop->bound_table = loop->locked ? core->table : NULL;
    loop->yields_only_cursors = true;
    for (uint32_t i = 0; i < loop->yield_count; i++) {
        rlua_cursor *cursor = loop->cursors[i];
        bool in_columns = core->columns[i] >= 0;
        loop->yields_only_cursors = loop->yields_only_cursors && in_columns &&
                                    !rlua_is_tag(rl_yield(core->query->plan, i)->type);
        if (loop->has_cursors) {
            bind_cursor(cursor, in_columns && loop->locked ? core->table->columns + core->columns[i]
                                                           : NULL);
        }
    }
}

void rlua_loop_unbind_cursors(rlua_loop *loop) {
    loop->bound_table = NULL;
    for (uint32_t i = 0; loop->has_cursors && i < loop->yield_count; i++) {
        bind_cursor(loop->cursors[i], NULL);
    }
}

bool rlua_loop_next_span(rlua_loop *loop) {
    if (!rl_loop_next(&loop->core)) {
        return false;
    }
    loop->row = loop->next = loop->core.first;
    loop->end = loop->core.first + loop->core.count;
    rlua_loop_bind_cursors(loop);
    return true;
}

void rlua_loop_push_cursors(lua_State *L, rlua_loop *loop, int owner) {
    const rlua_query *query = loop->query;
    int count = (int)loop->yield_count;
    int first = lua_gettop(L) + 1;
    luaL_checkstack(L, 2 * count + LUA_MINSTACK, NULL);
    for (int i = 0; i < count; i++) {
        const relics_query *core = loop->begun ? loop->core.query : query->core;
        if (!core) {
            rlua_error(L, RELICS_ERR_CLOSED, "the query has been finalized");
        }
        const rlua_type *type = rlua_type_of(L, rl_yield(core->plan, (uint32_t)i)->type);
        rlua_cursor *cursor =
            rlua_new(L, type->state, RLUA_CURSOR, sizeof *cursor, RLUA_CURSOR_VALUES);
        cursor->type = type;
        cursor->yield = (uint32_t)i;
        loop->cursors[i] = cursor;
        /* Each cursor keeps the owner alive. Without an owner it keeps the cursor before it, so
         * that one reference to the last, `anchor`, keeps them all. */
        if (owner || i) {
            lua_pushvalue(L, owner ? owner : first + i - 1);
            lua_setiuservalue(L, -2, RLUA_CURSOR_KEPT);
        }
    }
    if (count && !owner) {
        loop->anchor = rlua_hold_unlimited(L, loop->world, -1);
    }
    for (int i = 0; i < count; i++) {
        loop->cursors[i]->loop = loop;
    }
    loop->has_cursors = true;
    loop->bound_table = NULL;
    if (loop->begun && loop->core.count) {
        rlua_loop_bind_cursors(loop);
    }
}

void rlua_loop_push_yields(lua_State *L, const rlua_loop *loop, int cursors) {
    int step = cursors < LUA_REGISTRYINDEX ? -1 : 1; /* The indices of upvalues count downwards. */
    for (uint32_t i = 0; i < loop->yield_count; i++, cursors += step) {
        const relics_term *term = rl_yield(loop->core.query->plan, i);
        bool present = loop->locked && loop->core.columns[i] >= 0;
        rl_component_ref ref;
        if (!present && term->op == RELICS_OPTIONAL &&
            !rl_term_ref(loop->core.query->world, term, loop->entity, &ref)) {
            lua_pushnil(L);
        } else if (rlua_is_tag(term->type)) {
            lua_pushboolean(L, true);
        } else {
            lua_pushvalue(L, cursors);
        }
    }
}

bool rlua_loop_passes(lua_State *L, rlua_loop *loop, int where, int cursors) {
    bool passes = true;
    for (uint32_t i = 1; passes && i <= loop->query->where_count; i++) {
        lua_rawgeti(L, where, i);
        rlua_push_handle(L, loop->world, loop->entity);
        if (loop->ended) { /* A finalizer or the previous predicate has ended it. */
            lua_pop(L, 2);
            return false;
        }
        rlua_loop_push_yields(L, loop, cursors);
        lua_call(L, 1 + (int)loop->yield_count, 1);
        passes = lua_toboolean(L, -1);
        lua_pop(L, 1);
    }
    if (!passes && !loop->ended) {
        rl_loop_skip(&loop->core, loop->entity);
    }
    return passes;
}

void rlua_loop_end(rlua_loop *loop, bool failed) {
    if (loop->ended) {
        return;
    }
    loop->ended = true;
    rlua_loop_unbind_cursors(loop);
    for (uint32_t i = 0; loop->has_cursors && i < loop->yield_count; i++) {
        loop->cursors[i]->loop = NULL;
    }
    loop->has_cursors = false;
    if (loop->join) {
        rl_join_release(loop->join);
        loop->join = NULL;
    }
    if (loop->begun) {
        rl_any_release(loop->core.query->world, loop->anchor);
        if (loop->core.consumes) {
            rl_loop_leave(&loop->core, loop->next);
            if (failed) {
                rl_query_end_unreached(loop->core.query, true);
            }
        }
        rl_loop_end(&loop->core);
        relics_query_release(loop->core.query);
    }
}

void rlua_loop_run_locked(lua_State *L, rlua_world *world, rlua_loop *loop, rlua_body body,
                          int count) {
    relics_world *core = rlua_core(L, world);
    rl_lock(core);
    loop->locked = true;
    int result = rlua_protect(L, body, loop, count);
    rlua_loop_end(loop, result != LUA_OK);
    rl_unlock(core);
    rlua_flush_and_raise(L, world, result);
}
