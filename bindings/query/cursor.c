/* The metamethods of cursors: the views that follow a loop's current row. Interpreted systems spend
 * their time here, so there are three paths, fastest first: the few scalar fields that the cursor
 * has cached, any other field in the span's table columns, and the general path of
 * bindings/value/view.c. Keys are compared by the address of their interned string. */
#include "bindings/query/query.h"

/* The metatable is hidden, so only the debug library can pass a metamethod anything but a cursor.
 * For speed, this checks the tag but not the userdata's size. */
static inline const rlua_cursor *check_cursor(lua_State *L) {
    const rlua_cursor *cursor = lua_touserdata(L, 1);
    if (RL_UNLIKELY(!cursor || cursor->tag != RLUA_TAG(RLUA_CURSOR))) {
        rlua_wrong_class(L, 1, RLUA_VIEW);
    }
    return cursor;
}

static inline const rl_column *cached_column(const rlua_cursor *cursor, const void *key) {
    for (uint32_t i = 0; i < cursor->cached_count; i++) {
        if (cursor->cached[i].key == key) {
            return &cursor->cached[i].column;
        }
    }
    return NULL;
}

/* The field that the key names, if the cursor is bound to table columns; otherwise NULL. */
static const rlua_field *bound_field(const rlua_cursor *cursor, const void *key) {
    return cursor->columns ? rlua_field_by_key(cursor->shape, key) : NULL;
}

/* Pushes the proxy of an array field. The cursor caches it, so that one proxy serves every row. */
static void push_array(lua_State *L, const rlua_shape *shape, const rlua_field *field) {
    if (lua_getiuservalue(L, 1, RLUA_CURSOR_ARRAYS) == LUA_TNIL) {
        lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, 1, RLUA_CURSOR_ARRAYS);
    }
    /* A cached proxy keeps its shape alive, so no later shape has a field at this address. */
    if (lua_rawgetp(L, -1, field) == LUA_TNIL) {
        rlua_push_array(L, 1, shape, field);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -4, field);
    }
}

static RL_NOINLINE int read_uncached(lua_State *L, const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = bound_field(cursor, key);
    if (!field || field->kind == RELICS_ANY) {
        return rlua_view_index(L, cursor->type);
    }
    const rlua_loop *loop = cursor->loop;
    if (field->count) {
        push_array(L, cursor->shape, field);
    } else {
        rlua_push_cell(L, loop->world, field->kind,
                       rl_cell_at(&cursor->columns[field->column], loop->row));
    }
    return 1;
}

static int cursor_index(lua_State *L) {
    const rlua_cursor *cursor = check_cursor(L);
    const void *key = lua_topointer(L, 2);
    const rl_column *column = cached_column(cursor, key);
    if (!column) {
        return read_uncached(L, cursor, key);
    }
    rlua_push_scalar(L, column->kind, rl_cell_at(column, cursor->loop->row));
    return 1;
}

static RL_NOINLINE const rl_column *uncached_column(const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = bound_field(cursor, key);
    return field && rlua_is_scalar(field) ? &cursor->columns[field->column] : NULL;
}

/* A string in a table column is the row's own, so storing it counts as the fast stores do. */
static RL_NOINLINE int store_slowly(lua_State *L, const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = bound_field(cursor, key);
    bool is_counted =
        field && field->kind == RELICS_STRING && !field->count && !cursor->type->core->watchers;
    int results = rlua_view_newindex(L, cursor->type);
    if (is_counted && cursor->loop) {
        cursor->loop->stores++;
    }
    return results;
}

static int cursor_newindex(lua_State *L) {
    const rlua_cursor *cursor = check_cursor(L);
    const void *key = lua_topointer(L, 2);
    const rl_column *column = cached_column(cursor, key);
    rlua_loop *loop = cursor->loop;
    column = column ? column : uncached_column(cursor, key);
    rl_number value;
    if (!column || cursor->type->core->watchers || !rlua_to_scalar(L, 3, column->kind, &value)) {
        return store_slowly(L, cursor, key);
    }
    rl_write_unwatched(loop->world->core, rl_cell_at(column, loop->row), &value, column->size);
    loop->stores++;
    return 0;
}

void rlua_open_cursors(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__index", cursor_index},
                                           {"__newindex", cursor_newindex},
                                           {"__pairs", rlua_pairs},
                                           {"__tostring", rlua_fields_tostring},
                                           {NULL, NULL}};
    rlua_define_class(L, state, RLUA_CURSOR, metamethods, NULL);
}
