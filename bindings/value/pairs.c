/* Listing the fields of a value, a view or a cursor: `pairs` and `tostring`. */
#include "bindings/value/value.h"

static const rlua_shape *check_shape(lua_State *L) {
    const rlua_value *value = rlua_test(L, 1, RLUA_VALUE);
    const rlua_type *type = rlua_type_at(L, 1);
    if (!type) {
        rlua_wrong_argument(L, 1, "a value or a view");
    }
    if (!type->core) {
        rlua_raise_closing(L);
    }
    return value ? value->shape : type->shape;
}

/* The iterator of `pairs`. It skips fields that are nil, as `next` does in a Lua table. */
static int next_field(lua_State *L) {
    const rlua_shape *shape = check_shape(L);
    uint32_t at = lua_isnoneornil(L, 2) ? 0 : rlua_check_field(L, shape, 2)->index + 1;
    for (; at < shape->field_count; at++) {
        lua_settop(L, 1);
        lua_pushstring(L, shape->fields[at].name);
        lua_pushvalue(L, -1);
        if (lua_gettable(L, 1) != LUA_TNIL) {
            return 2;
        }
    }
    lua_pushnil(L);
    return 1;
}

int rlua_pairs(lua_State *L) {
    rl_component_ref ref;
    check_shape(L);
    if (rlua_view_type(L, 1)) {
        rlua_view_ref(L, 1, &ref);
    }
    lua_pushcfunction(L, next_field);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

/* Appends a field of the value at stack index 1 to the text on top of the stack. */
static void append_field(lua_State *L, const rlua_field *field) {
    lua_pushfstring(L, "%s %s = ", field->index ? "," : " {", field->name);
    rlua_value_get(L, 1, field);
    const char *text = luaL_tolstring(L, -1, NULL);
    lua_pushfstring(L, lua_type(L, -2) == LUA_TSTRING ? "\"%s\"" : "%s", text);
    lua_replace(L, -3);
    lua_pop(L, 1);
    lua_concat(L, 3);
}

int rlua_fields_tostring(lua_State *L) {
    const char *name = check_shape(L)->type->core->name->text;
    rl_component_ref ref;
    if (rlua_view_type(L, 1) && !rlua_view_is_live(L, 1, &ref)) {
        lua_pushfstring(L, "%s (a stale view)", name);
        return 1;
    }
    /* Work on a copy, because reading a default that is a Lua table marks the field as given. */
    const rlua_value *value = rlua_copy_value(L, 1);
    lua_replace(L, 1);
    relics_entity target = value->target ? value->target->id : 0;
    if (!target && value->shape->type->core->role == RELICS_RELATIONSHIP) {
        lua_getiuservalue(L, 1, RLUA_VALUE_TARGET);
        target = rlua_to_id(L, -1);
        lua_pop(L, 1);
    }
    lua_pushfstring(L, target ? "%s(entity %I)" : "%s", name, (lua_Integer)target);
    for (uint32_t i = 0; i < value->shape->field_count; i++) {
        append_field(L, &value->shape->fields[i]);
    }
    lua_pushstring(L, value->shape->field_count ? " }" : "");
    lua_concat(L, 2);
    return 1;
}
