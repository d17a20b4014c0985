/* Proxies for array fields, so that `view.colour[1] = 0` changes the component. A proxy has no
 * elements of its own: it reads and writes through its owner, the value, view or cursor that it
 * came from. */
#include "bindings/value/value.h"

/* The user values of a proxy, which keep its owner and its shape alive. */
enum { ARRAY_OWNER = 1, ARRAY_SHAPE };

typedef struct rlua_array {
    uint64_t tag;
    const rlua_shape *shape;
    const rlua_field *field;
    rlua_value *value; /* The owner if that is a value; NULL for a view or a cursor. */
} rlua_array;

void rlua_push_array(lua_State *L, int index, const rlua_shape *shape, const rlua_field *field) {
    index = lua_absindex(L, index);
    rlua_array *array = rlua_new(L, shape->type->state, RLUA_ARRAY, sizeof *array, ARRAY_SHAPE);
    array->shape = shape;
    array->field = field;
    array->value = rlua_test(L, index, RLUA_VALUE);
    lua_pushvalue(L, index);
    lua_setiuservalue(L, -2, ARRAY_OWNER);
    lua_rawgeti(L, LUA_REGISTRYINDEX, shape->type->metatable); /* The metatable keeps the shape. */
    lua_setiuservalue(L, -2, ARRAY_SHAPE);
}

uint32_t rlua_array_length(lua_State *L, int index) {
    const rlua_array *array = rlua_test(L, index, RLUA_ARRAY);
    return array ? array->field->count : 0;
}

static void *element_of_value(const rlua_array *array, uint32_t element) {
    const rlua_field *field = array->field;
    return array->value->data + field->offset + (size_t)element * field->size;
}

/* Pushes the view or cursor that owns the proxy at `index`. Raises if the type has migrated. */
static void push_view(lua_State *L, int index, const rlua_array *array) {
    if (array->shape != array->shape->type->shape) {
        rlua_error(L, RELICS_ERR_STALE_VIEW, "the type of array field '%s' has been declared anew",
                   array->field->name);
    }
    lua_getiuservalue(L, index, ARRAY_OWNER);
}

void rlua_array_push(lua_State *L, int index, uint32_t element) {
    const rlua_array *array = lua_touserdata(L, index);
    const rlua_field *field = array->field;
    if (array->value) {
        rlua_push_scalar(L, field->kind, element_of_value(array, element));
        return;
    }
    rl_component_ref ref;
    push_view(L, index, array);
    rlua_view_ref(L, -1, &ref);
    lua_pop(L, 1);
    rlua_push_scalar(L, field->kind, rl_ref_cell(&ref, field->column + element));
}

/* The element that the key at stack index 2 names, from 1; zero if there is none. */
static uint32_t element_at(lua_State *L, const rlua_array *array) {
    lua_Integer key = lua_type(L, 2) == LUA_TNUMBER ? lua_tointeger(L, 2) : 0;
    return key >= 1 && key <= array->field->count ? (uint32_t)key : 0;
}

/* An index out of range gives nil, as in a list, which is what stops `ipairs`. */
static int array_index(lua_State *L) {
    uint32_t element = element_at(L, rlua_check(L, 1, RLUA_ARRAY));
    if (element) {
        rlua_array_push(L, 1, element - 1);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static int array_newindex(lua_State *L) {
    const rlua_array *array = rlua_check(L, 1, RLUA_ARRAY);
    const rlua_field *field = array->field;
    const relics_type *type = array->shape->type->core;
    uint32_t element = element_at(L, array);
    lua_settop(L, 3);
    if (!type) {
        rlua_raise_closing(L);
    }
    if (!element) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "an index into %s.%s must be from 1 to %d, got %s",
                   type->name->text, field->name, (int)field->count, rlua_describe(L, 2));
    }
    if (array->value) {
        rlua_check_cell(L, 3, NULL, type->name->text, field, element_of_value(array, element - 1));
        rlua_given(array->value)[field->index] = true;
    } else {
        push_view(L, 1, array);
        rlua_view_store(L, 4, field, element, 3);
    }
    return 0;
}

static int array_len(lua_State *L) {
    lua_pushinteger(L, ((const rlua_array *)rlua_check(L, 1, RLUA_ARRAY))->field->count);
    return 1;
}

static int array_next(lua_State *L) {
    const rlua_array *array = rlua_check(L, 1, RLUA_ARRAY);
    uint32_t done = element_at(L, array);
    if (done == array->field->count) {
        return 0;
    }
    lua_pushinteger(L, (lua_Integer)done + 1);
    rlua_array_push(L, 1, done);
    return 2;
}

static int array_pairs(lua_State *L) {
    rlua_check(L, 1, RLUA_ARRAY);
    lua_pushcfunction(L, array_next);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

static int array_tostring(lua_State *L) {
    const rlua_array *array = rlua_check(L, 1, RLUA_ARRAY);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (uint32_t i = 0; i < array->field->count; i++) {
        luaL_addstring(&text, i ? ", " : "{ ");
        rlua_array_push(L, 1, i);
        luaL_addvalue(&text);
    }
    luaL_addstring(&text, " }");
    luaL_pushresult(&text);
    return 1;
}

void rlua_open_arrays(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__index", array_index}, {"__newindex", array_newindex}, {"__len", array_len},
        {"__pairs", array_pairs}, {"__tostring", array_tostring}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_ARRAY, metamethods, NULL);
}
