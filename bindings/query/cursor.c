/* The metamethods of cursors. Interpreted systems spend their time here, so a field that is in a
 * lane of the loop's span takes the shortest way; view.c has the general one. */
#include "bindings/query/query.h"

/* The metatable is hidden, so only the debug library can pass a metamethod anything but a cursor.
 * This leaves out the check of the block's size. */
static inline const rlua_cursor *check_cursor(lua_State *L) {
    const rlua_cursor *cursor = lua_touserdata(L, 1);
    if (RL_UNLIKELY(!cursor || cursor->tag != RLUA_TAG(RLUA_CURSOR))) {
        rlua_wrong_class(L, 1, RLUA_VIEW);
    }
    return cursor;
}

static inline const rl_column *near_column(const rlua_cursor *cursor, const void *key) {
    for (uint32_t i = 0; i < cursor->cached_count; i++) {
        if (cursor->cached[i].key == key) {
            return &cursor->cached[i].column;
        }
    }
    return NULL;
}

/* The field that the key names, if the cursor has it in lanes; otherwise NULL. */
static const rlua_field *field_at_hand(const rlua_cursor *cursor, const void *key) {
    return cursor->columns ? rlua_field_by_key(cursor->shape, key) : NULL;
}

static void push_array(lua_State *L, const rlua_shape *shape, const rlua_field *field) {
    if (lua_getiuservalue(L, 1, RLUA_CURSOR_ARRAYS) == LUA_TNIL) {
        lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, 1, RLUA_CURSOR_ARRAYS);
    }
    /* A kept proxy keeps its shape, so no later shape has a field at this address. */
    if (lua_rawgetp(L, -1, field) == LUA_TNIL) {
        rlua_push_array(L, 1, shape, field);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -4, field);
    }
}

static RL_NOINLINE int read_far(lua_State *L, const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = field_at_hand(cursor, key);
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
    const rl_column *column = near_column(cursor, key);
    if (!column) {
        return read_far(L, cursor, key);
    }
    rlua_push_plain(L, column->kind, rl_cell_at(column, cursor->loop->row));
    return 1;
}

static RL_NOINLINE const rl_column *far_column(const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = field_at_hand(cursor, key);
    return field && rlua_is_plain(field) ? &cursor->columns[field->column] : NULL;
}

static int cursor_newindex(lua_State *L) {
    const rlua_cursor *cursor = check_cursor(L);
    const void *key = lua_topointer(L, 2);
    const rl_column *column = near_column(cursor, key);
    rlua_loop *loop = cursor->loop;
    column = column ? column : far_column(cursor, key);
    rl_number value;
    if (!column || cursor->type->core->watchers || !rlua_to_plain(L, 3, column->kind, &value)) {
        return rlua_view_newindex(L, cursor->type);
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
