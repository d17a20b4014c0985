/* The userdata of types, such as `Position` itself: their shapes, finding a field by name, and the
 * reflection methods. A core type has one userdata, made on first use and found through its
 * `binding`. declare.c makes new types, and value.c makes their instances. */
#include "bindings/value/value.h"

const char *rlua_role_name(relics_role role) {
    static const char *const names[] = {"component", "relationship", "event"};
    return names[role];
}

rlua_type *rlua_check_role(lua_State *L, int index, relics_role role) {
    static const char *const expected[] = {"a component", "a relationship", "an event type"};
    rlua_type *type = rlua_test(L, index, RLUA_TYPE);
    if (!type || !type->core || type->core->role != role) {
        rlua_wrong_argument(L, index, expected[role]);
    }
    return type;
}

rlua_type *rlua_new_type(lua_State *L, rlua_state *state) {
    rlua_type *type = rlua_new(L, state, RLUA_TYPE, sizeof *type, 1);
    type->state = state;
    lua_pushvalue(L, -1);
    type->reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushboolean(L, false);
    type->metatable = luaL_ref(L, LUA_REGISTRYINDEX);
    return type;
}

/* Pushes the default of a string or `any` field, and nil for a field of any other kind. */
static void push_default(lua_State *L, const rlua_state *state, const rlua_field *field,
                         const unsigned char *from) {
    if (field->kind == RELICS_STRING) {
        rlua_push_cell(L, NULL, RELICS_STRING, from);
        return;
    }
    relics_any any = field->kind == RELICS_ANY ? rl_any_in(from) : 0;
    lua_rawgeti(state->ref_stack, RLUA_STATE_DEFAULTS, any & RL_ANY_INDEX);
    lua_xmove(state->ref_stack, L, 1);
}

rlua_shape *rlua_push_shape(lua_State *L, rlua_type *type, const relics_type *source,
                            uint32_t arg_count) {
    const rl_schema *schema = &source->schema;
    size_t head = sizeof(rlua_shape) + schema->field_count * sizeof(rlua_field);
    size_t args = arg_count * sizeof(uint16_t);
    size_t flags = schema->field_count * sizeof(bool);
    luaL_checkstack(L, 10, NULL);
    rlua_shape *shape = lua_newuserdatauv(L, head + args + schema->size + flags, RLUA_SHAPE_VALUES);
    int at = lua_gettop(L);
    *shape = (rlua_shape){.type = type,
                          .field_count = schema->field_count,
                          .size = schema->size,
                          .arg_count = arg_count,
                          .user_value_count =
                              source->role == RELICS_RELATIONSHIP ? RLUA_VALUE_SOURCE : 0,
                          .args = (uint16_t *)(void *)((char *)shape + head),
                          .defaults = (unsigned char *)shape + head + args};
    memcpy(shape->defaults, schema->defaults, schema->size);
    memset(shape->defaults + schema->size, false, flags);
    lua_createtable(L, (int)schema->field_count, 0);
    lua_newtable(L);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const relics_field *info = &schema->fields[i].info;
        rlua_field *field = &shape->fields[i];
        const char *name = lua_pushstring(L, info->name);
        *field =
            (rlua_field){.key = lua_topointer(L, -1),
                         .name = name,
                         .kind = info->kind,
                         .index = i,
                         .column = schema->fields[i].column,
                         .count = info->count,
                         .offset = info->offset,
                         .size = schema->fields[i].size,
                         .user_value = info->kind > RELICS_BOOL ? ++shape->user_value_count : 0,
                         .required = info->required};
        shape->has_user_values |= field->user_value != 0;
        lua_rawseti(L, -3, (lua_Integer)i + 1);
        push_default(L, type->state, field, schema->defaults + field->offset);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setiuservalue(L, at, RLUA_SHAPE_DEFAULTS);
    lua_setiuservalue(L, at, RLUA_SHAPE_NAMES);
    rlua_push_metatable(L, type->state, RLUA_VALUE, at);
    lua_setiuservalue(L, at, RLUA_SHAPE_METATABLE);
    lua_newtable(L);
    lua_setiuservalue(L, at, RLUA_SHAPE_INFO);
    return shape;
}

void rlua_adopt_shape(lua_State *L, rlua_type *type) {
    type->shape = lua_touserdata(L, -1);
    lua_getiuservalue(L, -1, RLUA_SHAPE_METATABLE);
    lua_rawseti(L, LUA_REGISTRYINDEX, type->metatable);
    lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1);
    lua_pop(L, 1);
}

void rlua_push_shape_value(lua_State *L, const rlua_type *type, int which) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
    lua_getiuservalue(L, -1, 1);
    lua_getiuservalue(L, -1, which);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

rlua_type *rlua_type_of(lua_State *L, const relics_type *core) {
    if (core->binding) {
        return core->binding;
    }
    rlua_state *state = rlua_state_of(L);
    if (core->registry != state->registry) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s is of another registry", core->name->text);
    }
    rlua_type *type = rlua_new_type(L, state);
    rlua_push_shape(L, type, core, 0);
    rlua_adopt_shape(L, type);
    lua_pop(L, 1);
    if (!core->binding) { /* A finalizer may just have made another userdata for the type. */
        type->core = state->registry->types.items[core->id];
        type->core->binding = type;
    }
    return core->binding;
}

rlua_type *rlua_push_type(lua_State *L, const relics_type *core) {
    rlua_type *type = rlua_type_of(L, core);
    lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
    return type;
}

void relics_lua_push_type(lua_State *L, const relics_type *type) {
    rlua_push_type(L, type);
}

const relics_type *relics_lua_check_type(lua_State *L, int index) {
    return rlua_check_type(L, index)->core;
}

const rlua_field *rlua_field_named(const rlua_shape *shape, const char *name) {
    for (uint32_t i = 0; i < shape->field_count; i++) {
        if (!strcmp(shape->fields[i].name, name)) {
            return &shape->fields[i];
        }
    }
    return NULL;
}

const rlua_field *rlua_field_by_text(lua_State *L, const rlua_shape *shape, int index) {
    const relics_type *core = shape->type->core;
    if (!core) {
        rlua_raise_closing(L);
    }
    if (lua_type(L, index) != LUA_TSTRING) {
        rlua_error(L, RELICS_ERR_UNKNOWN_FIELD, "the fields of %s have names, got %s",
                   core->name->text, rlua_describe(L, index));
    }
    rl_nearest nearest = {.wrong = lua_tostring(L, index)};
    const rlua_field *field = rlua_field_named(shape, nearest.wrong);
    if (field && strlen(nearest.wrong) == lua_rawlen(L, index)) {
        return field;
    }
    for (uint32_t i = 0; i < shape->field_count; i++) {
        rl_nearest_offer(&nearest, shape->fields[i].name);
    }
    if (core->role == RELICS_RELATIONSHIP) {
        rl_nearest_offer(&nearest, "source");
        rl_nearest_offer(&nearest, "target");
    }
    rlua_raise(L, rl_fail_unknown(core->registry, RELICS_ERR_UNKNOWN_FIELD, "field",
                                  core->name->text, &nearest));
}

/* type:name() -> string */
static int type_name(lua_State *L) {
    lua_pushstring(L, rlua_check_type(L, 1)->core->name->text);
    return 1;
}

/* type:role() -> string */
static int type_role(lua_State *L) {
    lua_pushstring(L, rlua_role_name(rlua_check_type(L, 1)->core->role));
    return 1;
}

const rlua_flag rlua_flags[] = {
    {"monitored", RELICS_MONITORED},
    {"shared", RELICS_SHARED},
    {"transient", RELICS_TRANSIENT},
    {"exclusive", RELICS_EXCLUSIVE},
    {"reverseIndex", RELICS_REVERSE_INDEX},
    {"cascadeDelete", RELICS_CASCADE_DELETE},
    {"sparse", RELICS_SPARSE},
    {"acyclic", RELICS_ACYCLIC},
    {NULL, 0},
};

/* type:options() -> the flags that are set, by name */
static int type_options(lua_State *L) {
    unsigned flags = rlua_check_type(L, 1)->core->schema.flags;
    lua_newtable(L);
    for (const rlua_flag *flag = rlua_flags; flag->name; flag++) {
        if (flags & flag->bit) {
            lua_pushboolean(L, true);
            lua_setfield(L, -2, flag->name);
        }
    }
    return 1;
}

/* type:fields() -> list of { name, kind, default } */
static int type_fields(lua_State *L) {
    const rlua_shape *shape = rlua_new_value(L, rlua_check_type(L, 1))->shape;
    int defaults = lua_gettop(L);
    lua_createtable(L, (int)shape->field_count, 0);
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const rlua_field *field = &shape->fields[i];
        lua_createtable(L, 0, 3);
        lua_pushstring(L, field->name);
        lua_setfield(L, -2, "name");
        lua_pushstring(L, relics_kind_name(field->kind));
        lua_setfield(L, -2, "kind");
        if (field->required) {
            lua_pushboolean(L, true);
            lua_setfield(L, -2, "required");
        }
        if (!field->required || field->count) {
            rlua_value_export(L, defaults, field);
            lua_setfield(L, -2, "default");
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int type_tostring(lua_State *L) {
    const relics_type *core = rlua_check_type(L, 1)->core;
    lua_pushfstring(L, "%s %s", rlua_role_name(core->role), core->name->text);
    return 1;
}

/* relics.lookup(name) -> type or nil */
static int lookup(lua_State *L) {
    if (lua_type(L, 1) != LUA_TSTRING) {
        rlua_wrong_argument(L, 1, "a name");
    }
    const relics_type *type = relics_type_find(rlua_state_of(L)->registry, lua_tostring(L, 1));
    if (type && type->name->length == lua_rawlen(L, 1)) {
        rlua_push_type(L, type);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

/* relics.types() -> all types, in the order of their declaration */
static int list_types(lua_State *L) {
    const relics_registry *registry = rlua_state_of(L)->registry;
    lua_newtable(L);
    for (uint32_t i = 0; i < registry->types.count; i++) {
        rlua_push_type(L, registry->types.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

void rlua_open_types(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__call", rlua_construct}, {"__tostring", type_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"name", type_name},
                                       {"role", type_role},
                                       {"options", type_options},
                                       {"fields", type_fields},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"lookup", lookup}, {"types", list_types}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_TYPE, metamethods, methods);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_MODULE);
    rlua_push_type(L, relics_child_of(state->registry));
    lua_setfield(L, -2, "ChildOf");
    lua_pop(L, 1);
}
