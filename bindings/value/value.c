/* Values: detached instances of a type, such as `Position { x = 1 }`. This file constructs and
 * copies them, and reads and writes their fields. A value owns its data and never refers to the
 * store; view.c has the userdata that do. It records which fields were given, and keeps the shape
 * that it was made with until rlua_copy_value() converts it to the current one. */
#include "bindings/value/value.h"

static const char *checked_type_name(lua_State *L, const rlua_shape *shape) {
    if (!shape->type->core) {
        rlua_raise_closing(L);
    }
    return shape->type->core->name->text;
}

rlua_value *rlua_new_value(lua_State *L, const rlua_type *type) {
    const rlua_shape *shape = type->shape;
    rlua_value *value =
        lua_newuserdatauv(L, sizeof *value + rlua_value_size(shape), shape->user_value_count);
    value->tag = RLUA_TAG(RLUA_VALUE);
    value->shape = shape;
    value->target = NULL;
    memcpy(value->data, shape->defaults, rlua_value_size(shape));
    lua_rawgeti(L, LUA_REGISTRYINDEX, type->metatable);
    lua_setmetatable(L, -2);
    return value;
}

rlua_value *rlua_push_value(lua_State *L, rlua_world *world, const relics_type *type,
                            const void *data) {
    rlua_value *value = rlua_new_value(L, rlua_type_of(L, type));
    const rlua_shape *shape = value->shape;
    memcpy(value->data, data, shape->size);
    memset(rlua_given(value), true, shape->field_count * sizeof(bool));
    for (uint32_t i = 0; shape->has_user_values && i < shape->field_count; i++) {
        const rlua_field *field = &shape->fields[i];
        if (field->user_value) {
            rlua_push_struct_field(L, world, field, (const unsigned char *)data + field->offset);
            lua_setiuservalue(L, -2, field->user_value);
        }
    }
    return value;
}

rlua_value *rlua_push_value_at(lua_State *L, rlua_world *world, const rl_component_ref *ref) {
    rl_component_ref current = *ref;
    rlua_value *value = rlua_new_value(L, rlua_type_of(L, ref->type));
    const rlua_shape *shape = value->shape;
    if (rlua_relocate(world, &current)) {
        rl_ref_read(&current, value->data);
    }
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const rlua_field *field = &shape->fields[i];
        rlua_given(value)[i] = !field->user_value || rlua_relocate(world, &current);
        if (field->user_value && rlua_given(value)[i]) {
            rlua_push_stored_cell(L, world, &current, field->column);
            lua_setiuservalue(L, -2, field->user_value);
        }
    }
    return value;
}

void rlua_set_endpoints(lua_State *L, rlua_world *world, relics_entity source,
                        relics_entity target) {
    rlua_value *value = lua_touserdata(L, -1);
    value->target = rlua_push_handle(L, world, target);
    lua_setiuservalue(L, -2, RLUA_VALUE_TARGET);
    if (source) {
        rlua_push_handle(L, world, source);
        lua_setiuservalue(L, -2, RLUA_VALUE_SOURCE);
    }
}

/* Pushes the default of a string, entity or `any` field of the value at `index`. */
static void push_default(lua_State *L, int index, const rlua_field *field) {
    lua_getmetatable(L, index);
    lua_rawgeti(L, -1, 1);
    lua_getiuservalue(L, -1, RLUA_SHAPE_DEFAULTS);
    lua_rawgeti(L, -1, (lua_Integer)field->index + 1);
    lua_replace(L, -4);
    lua_pop(L, 2);
}

void rlua_value_export(lua_State *L, int index, const rlua_field *field) {
    index = lua_absindex(L, index);
    rlua_value *value = lua_touserdata(L, index);
    if (!field->user_value) {
        rlua_push_struct_field(L, NULL, field, value->data + field->offset);
    } else if (rlua_given(value)[field->index]) {
        lua_getiuservalue(L, index, field->user_value);
    } else {
        push_default(L, index, field);
        /* The script may go on to edit the table, so the value has to keep this copy. */
        if (rlua_is_plain_table(L, -1)) {
            rlua_deep_copy(L);
            lua_pushvalue(L, -1);
            rlua_value_put(L, index, field);
        }
    }
}

void rlua_value_get(lua_State *L, int index, const rlua_field *field) {
    const rlua_shape *shape = ((const rlua_value *)lua_touserdata(L, index))->shape;
    if (field->count) {
        rlua_push_array(L, index, shape, field);
        return;
    }
    rlua_value_export(L, index, field);
    const rlua_entity *entity = field->kind == RELICS_ENTITY ? rlua_test(L, -1, RLUA_ENTITY) : NULL;
    const relics_type *type = shape->type->core;
    if (entity && type && type->role != RELICS_EVENT &&
        !(entity->world->core && relics_alive(entity->world->core, entity->live_id))) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
}

static void put_array(lua_State *L, rlua_value *value, const rlua_field *field) {
    unsigned char elements[RELICS_MAX_ELEMENTS * sizeof(uint64_t)];
    rlua_check_cells(L, -1, NULL, checked_type_name(L, value->shape), field, elements);
    memcpy(value->data + field->offset, elements, field->count * relics_kind_size(field->kind));
}

/* Whether a ref is on top of the stack, and the value is of a type that a prefab can hold. */
static bool takes_ref(lua_State *L, const rlua_value *value) {
    const relics_type *type = value->shape->type->core;
    return rlua_test(L, -1, RLUA_REF) && type && type->role != RELICS_EVENT;
}

/* rlua_value_put() for a caller that already has the value and its absolute index. */
static inline void put_field(lua_State *L, int index, rlua_value *value, const rlua_field *field) {
    bool fits = true;
    if (field->count) {
        put_array(L, value, field);
    } else if (!field->user_value) {
        fits = rlua_to_scalar(L, -1, field->kind, value->data + field->offset);
    } else if (field->kind == RELICS_STRING) {
        fits = lua_type(L, -1) == LUA_TSTRING;
    } else if (field->kind == RELICS_ENTITY) {
        fits = lua_isnil(L, -1) || rlua_test(L, -1, RLUA_ENTITY) || takes_ref(L, value);
    }
    if (!fits) {
        rlua_bad_value(L, -1, checked_type_name(L, value->shape), field);
    }
    rlua_given(value)[field->index] = true;
    if (field->user_value) {
        lua_setiuservalue(L, index, field->user_value);
    } else {
        lua_pop(L, 1);
    }
}

void rlua_value_put(lua_State *L, int index, const rlua_field *field) {
    put_field(L, lua_absindex(L, index), lua_touserdata(L, index), field);
}

/* Returns the field of an old shape that has the name, or else the former name, of `field` in the
 * current shape; NULL if there is none. */
static const rlua_field *matching_old_field(const rlua_shape *old, const rlua_field *field) {
    const char *was = old->type->core->schema.fields[field->index].info.was;
    const rlua_field *same = rlua_field_named(old, field->name);
    return same || !was ? same : rlua_field_named(old, was);
}

const rlua_type *rlua_type_at(lua_State *L, int index) {
    const rlua_value *value = rlua_test(L, index, RLUA_VALUE);
    return value ? value->shape->type : rlua_view_type(L, index);
}

const relics_type *relics_lua_type_of(lua_State *L, int index) {
    const rlua_value *value = rlua_test(L, index, RLUA_VALUE);
    const rlua_type *type = value ? value->shape->type : rlua_test(L, index, RLUA_TYPE);
    return type ? type->core : NULL;
}

rlua_value *rlua_copy_value(lua_State *L, int index) {
    index = lua_absindex(L, index);
    luaL_checkstack(L, 8, NULL);
    rlua_value *from = rlua_test(L, index, RLUA_VALUE);
    if (!from) {
        rl_component_ref ref;
        rlua_world *world = rlua_view_ref(L, index, &ref);
        rlua_value *value = rlua_push_value_at(L, world, &ref);
        if (ref.target) {
            rlua_set_endpoints(L, world, ref.entity, ref.target);
        }
        return value;
    }
    checked_type_name(L, from->shape); /* Raises if the state is closing. */
    rlua_value *value = rlua_new_value(L, from->shape->type);
    for (uint32_t i = 0; i < value->shape->field_count; i++) {
        const rlua_field *field = &value->shape->fields[i];
        const rlua_field *source =
            from->shape == value->shape ? field : matching_old_field(from->shape, field);
        if (source && rlua_given(from)[source->index]) {
            rlua_value_export(L, index, source);
            rlua_value_put(L, -2, field);
        }
    }
    bool is_edge = value->shape->type->core->role == RELICS_RELATIONSHIP;
    for (int endpoint = RLUA_VALUE_TARGET; is_edge && endpoint <= RLUA_VALUE_SOURCE; endpoint++) {
        lua_getiuservalue(L, index, endpoint);
        lua_setiuservalue(L, -2, endpoint);
    }
    value->target = from->target;
    return value;
}

/* The fast path of constructors: stores the Lua value at `index` into a field and marks it given,
 * if it is a number and the field is one f64. */
static inline bool put_double(lua_State *L, int index, rlua_value *value, const rlua_field *field) {
    if (field->kind != RELICS_F64 || field->count || lua_type(L, index) != LUA_TNUMBER) {
        return false;
    }
    rl_store_rounded(RELICS_F64, value->data + field->offset, lua_tonumber(L, index));
    rlua_given(value)[field->index] = true;
    return true;
}

/* The value is on top of the stack, at `at`. */
static void fill_from_table(lua_State *L, int table, int at, rlua_value *value) {
    for (lua_pushnil(L); lua_next(L, table);) {
        const rlua_field *field = rlua_check_field(L, value->shape, at + 1);
        if (put_double(L, at + 2, value, field)) {
            lua_pop(L, 1);
        } else {
            put_field(L, at, value, field);
        }
    }
}

static void fill_from_arguments(lua_State *L, int first, int at, rlua_value *value) {
    const rlua_shape *shape = value->shape;
    if ((uint32_t)(at - first) > shape->arg_count && shape->arg_count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s takes at most %d arguments for its fields",
                   checked_type_name(L, shape), (int)shape->arg_count);
    }
    for (int i = first; i < at; i++) {
        const rlua_field *field = shape->arg_count ? &shape->fields[shape->args[i - first]] : NULL;
        if ((field && put_double(L, i, value, field)) || lua_isnil(L, i)) {
            continue;
        }
        if (!field) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "%s has no `args`, so it takes one table of fields; got %s",
                       checked_type_name(L, shape), rlua_describe(L, i));
        }
        lua_pushvalue(L, i);
        put_field(L, at, value, field);
    }
}

/* Whether a constructor's sole argument, the Lua table at `index`, maps names to fields. Otherwise
 * it is a list for the first positional argument, which is an array or an `any`. */
static bool is_table_of_fields(lua_State *L, int index, const rlua_shape *shape) {
    const rlua_field *first = shape->arg_count ? &shape->fields[shape->args[0]] : NULL;
    return !first || !(first->count || first->kind == RELICS_ANY) || !lua_rawlen(L, index);
}

/* Makes the constructor's argument at stack index 2 the target of the value at `at`. */
static void set_target(lua_State *L, int at, rlua_value *value, rlua_entity *target) {
    value->target = target;
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, at, RLUA_VALUE_TARGET);
}

int rlua_construct(lua_State *L) {
    const rlua_type *type = rlua_check_type(L, 1);
    bool is_edge = type->core->role == RELICS_RELATIONSHIP;
    rlua_entity *target = is_edge ? rlua_test(L, 2, RLUA_ENTITY) : NULL;
    /* An id or a ref stays as it is until a world is given the value. */
    bool has_target = target || (is_edge && (rlua_to_id(L, 2) || rlua_test(L, 2, RLUA_REF)));
    int first = has_target ? 3 : 2;
    int at = lua_gettop(L) + 1;
    int sole_argument = at == first + 1 ? lua_type(L, first) : LUA_TNONE;
    if (sole_argument == LUA_TUSERDATA && rlua_type_at(L, first) == type) {
        rlua_value *copy = rlua_copy_value(L, first);
        if (has_target) {
            set_target(L, at, copy, target);
            lua_pushnil(L);
            lua_setiuservalue(L, at, RLUA_VALUE_SOURCE);
        }
        return 1;
    }
    if (is_edge && !has_target) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "the target of %s must be an entity or an id, got %s", type->core->name->text,
                   rlua_describe(L, 2));
    }
    rlua_value *value = rlua_new_value(L, type);
    if (has_target) {
        set_target(L, at, value, target);
    }
    if (sole_argument == LUA_TTABLE && is_table_of_fields(L, first, value->shape)) {
        fill_from_table(L, first, at, value);
    } else {
        fill_from_arguments(L, first, at, value);
    }
    return 1;
}

/* relics.typeOf(value or view) -> type, or nil for anything else */
static int type_of(lua_State *L) {
    const rlua_type *type = rlua_type_at(L, 1);
    if (type) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static int value_index(lua_State *L) {
    const rlua_value *value = rlua_check(L, 1, RLUA_VALUE);
    const rlua_shape *shape = value->shape;
    const rlua_field *field = rlua_field_by_key(shape, lua_topointer(L, 2));
    if (field && rlua_is_scalar(field)) {
        rlua_push_scalar(L, field->kind, value->data + field->offset);
        return 1;
    }
    int endpoint = field ? -1 : rlua_edge_endpoint(L, shape->type, 2, false);
    if (endpoint >= 0) {
        lua_getiuservalue(L, 1, endpoint == RELICS_OUT ? RLUA_VALUE_SOURCE : RLUA_VALUE_TARGET);
    } else {
        rlua_value_get(L, 1, field ? field : rlua_field_by_text(L, shape, 2));
    }
    return 1;
}

static int value_newindex(lua_State *L) {
    rlua_value *value = rlua_check(L, 1, RLUA_VALUE);
    lua_settop(L, 3);
    rlua_edge_endpoint(L, value->shape->type, 2, true);
    put_field(L, 1, value, rlua_check_field(L, value->shape, 2));
    return 0;
}

void rlua_open_values(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__index", value_index},
                                           {"__newindex", value_newindex},
                                           {"__pairs", rlua_pairs},
                                           {"__tostring", rlua_fields_tostring},
                                           {NULL, NULL}};
    static const luaL_Reg functions[] = {{"typeOf", type_of}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_VALUE, metamethods, NULL);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
}
