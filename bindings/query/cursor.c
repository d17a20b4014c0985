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

static inline const rl_lane *near_lane(const rlua_cursor *cursor, const void *key) {
    for (uint32_t i = 0; i < cursor->near_count; i++) {
        if (cursor->near[i].key == key) {
            return &cursor->near[i].lane;
        }
    }
    return NULL;
}

/* The field that the key names, if the cursor has it in lanes; otherwise NULL. */
static const rlua_field *field_at_hand(const rlua_cursor *cursor, const void *key) {
    return cursor->lanes ? rlua_field_by_key(cursor->shape, key) : NULL;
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
        rlua_push_lane(L, loop->world, field->kind,
                       rl_lane_at(&cursor->lanes[field->lane], loop->row));
    }
    return 1;
}

static int cursor_index(lua_State *L) {
    const rlua_cursor *cursor = check_cursor(L);
    const void *key = lua_topointer(L, 2);
    const rl_lane *lane = near_lane(cursor, key);
    if (!lane) {
        return read_far(L, cursor, key);
    }
    rlua_push_plain(L, lane->kind, rl_lane_at(lane, cursor->loop->row));
    return 1;
}

static RL_NOINLINE const rl_lane *far_lane(const rlua_cursor *cursor, const void *key) {
    const rlua_field *field = field_at_hand(cursor, key);
    return field && rlua_is_plain(field) ? &cursor->lanes[field->lane] : NULL;
}

static int cursor_newindex(lua_State *L) {
    const rlua_cursor *cursor = check_cursor(L);
    const void *key = lua_topointer(L, 2);
    const rl_lane *lane = near_lane(cursor, key);
    rlua_loop *loop = cursor->loop;
    lane = lane ? lane : far_lane(cursor, key);
    rl_number value;
    if (!lane || cursor->type->core->watchers || !rlua_to_plain(L, 3, lane->kind, &value)) {
        return rlua_view_newindex(L, cursor->type);
    }
    rl_write_unwatched(loop->world->core, rl_lane_at(lane, loop->row), &value, lane->size);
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
