/* Reads the arguments of a declaration into a pending schema, and compares one with an existing
 * type. No type is registered or changed here, and a guard owns the pending type, so an error in a
 * declaration leaves nothing behind. */
#include "bindings/runtime/arrays.h"
#include "bindings/runtime/instances.h"
#include "bindings/value/value.h"

#include <math.h>

/* Lua tables in defaults that differ only below this depth count as equal. */
enum { COMPARED_DEPTH = 8 };

static void free_pending(void *block) {
    rlua_pending_schema *pending = block;
    if (pending->type) {
        rl_type_free(pending->type);
    }
    relics_registry_release(pending->registry);
}

/* Copies `encode` or `decode` from the field spec on top of the stack to RLUA_PENDING_INFO. The
 * field's name is just below the spec. */
static void copy_codec(lua_State *L, int which, const char *key) {
    if (lua_getiuservalue(L, -1, which) != LUA_TNIL) {
        luaL_getsubtable(L, RLUA_PENDING_INFO, key);
        lua_pushvalue(L, -4);
        lua_pushvalue(L, -3);
        lua_rawset(L, -3);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

static size_t read_fields(lua_State *L, const char *owner, relics_field *fields) {
    size_t count = 0;
    if (lua_isnil(L, RLUA_PENDING_FIELDS)) {
        return 0;
    }
    if (!lua_istable(L, RLUA_PENDING_FIELDS)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the fields of %s must be a table, got %s", owner,
                   rlua_describe(L, RLUA_PENDING_FIELDS));
    }
    for (lua_pushnil(L); lua_next(L, RLUA_PENDING_FIELDS);) {
        if (lua_type(L, -2) != LUA_TSTRING || strlen(lua_tostring(L, -2)) != lua_rawlen(L, -2)) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "the fields of %s must map names to defaults, got the key %s", owner,
                       rlua_describe(L, -2));
        }
        if (count == RELICS_MAX_FIELDS) {
            rlua_error(L, RELICS_ERR_LIMIT, "%s has more than %d fields", owner, RELICS_MAX_FIELDS);
        }
        const char *name = lua_tostring(L, -2);
        const rlua_field_spec *spec = rlua_to_field_spec(L, owner, name);
        copy_codec(L, RLUA_SPEC_ENCODE, "encode");
        copy_codec(L, RLUA_SPEC_DECODE, "decode");
        lua_getiuservalue(L, -1, RLUA_SPEC_WAS);
        fields[count++] =
            (relics_field){name, spec->kind, spec->count, 0, spec->required, lua_tostring(L, -1)};
        lua_pop(L, 1);
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, RLUA_PENDING_SPECS);
    }
    return count;
}

static size_t read_requires(lua_State *L, const relics_type **needs) {
    size_t count =
        rlua_option(L, RLUA_PENDING_OPTIONS, "requires", LUA_TTABLE) ? lua_rawlen(L, -1) : 0;
    if (count > RELICS_MAX_FIELDS) {
        rlua_error(L, RELICS_ERR_LIMIT, "a type can require at most %d others", RELICS_MAX_FIELDS);
    }
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        const rlua_type *need = rlua_test(L, -1, RLUA_TYPE);
        if (!need) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "option 'requires' must list components, got %s",
                       rlua_describe(L, -1));
        }
        needs[i] = need->core;
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return count;
}

/* Stores the default on top of the stack into the pending type. */
static void store_default(lua_State *L, rlua_state *state, relics_type *type,
                          const relics_field *info) {
    relics_registry *registry = type->registry;
    unsigned char *to = type->schema.defaults + info->offset;
    if (info->kind == RELICS_STRING) {
        relics_string *string;
        rlua_ok(L, relics_string_create(registry, lua_tostring(L, -1), lua_rawlen(L, -1), &string));
        memcpy(to, (void *)&string, sizeof(void *));
    } else if (info->kind == RELICS_ANY) {
        relics_any flags = RL_ANY_STATIC | (rlua_is_plain_table(L, -1) ? RL_ANY_TEMPLATE : 0);
        rlua_push_from(L, state->ref_stack, RLUA_STATE_DEFAULTS);
        relics_any any = flags | rlua_hold_in(L, &registry->heap, &registry->anys, -2);
        memcpy(to, &any, sizeof any);
    } else {
        rlua_field field = {.name = info->name, .kind = info->kind, .count = info->count};
        rlua_check_cells(L, -1, NULL, type->name->text, &field, to);
    }
}

static void read_defaults(lua_State *L, rlua_state *state, relics_type *type) {
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        const relics_field *info = &type->schema.fields[i].info;
        lua_getfield(L, RLUA_PENDING_SPECS, info->name);
        if (lua_getiuservalue(L, -1, RLUA_SPEC_DEFAULT) != LUA_TNIL) {
            store_default(L, state, type, info);
        }
        lua_pop(L, 2);
    }
}

static void read_args(lua_State *L, rlua_pending_schema *pending) {
    relics_names names = rlua_names_option(L, RLUA_PENDING_OPTIONS, "args");
    for (size_t i = 0; i < names.count; i++) {
        const rl_field *field;
        rlua_ok(L, rl_field_named(pending->type, names.items[i], &field));
        uint16_t index = (uint16_t)(field - pending->type->schema.fields);
        for (uint32_t earlier = 0; earlier < pending->arg_count; earlier++) {
            if (pending->args[earlier] == index) {
                rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "option 'args' names '%s' twice",
                           names.items[i]);
            }
        }
        pending->args[pending->arg_count++] = index;
    }
    lua_pop(L, 1);
}

static void read_info(lua_State *L, rlua_pending_schema *pending) {
    lua_Debug frame;
    lua_pushstring(L, rlua_find_script(L, &frame) ? frame.source : "=?");
    lua_setfield(L, RLUA_PENDING_INFO, "file");
    rlua_push_position(L);
    lua_setfield(L, RLUA_PENDING_INFO, "position");
    pending->validates = rlua_option(L, RLUA_PENDING_OPTIONS, "validate", LUA_TFUNCTION);
    lua_setfield(L, RLUA_PENDING_INFO, "validate");
}

rlua_pending_schema *rlua_parse_schema(lua_State *L, rlua_state *state, relics_role role) {
    relics_field fields[RELICS_MAX_FIELDS];
    const relics_type *needs[RELICS_MAX_FIELDS];
    relics_type_desc desc = {.name = rlua_check_name(L, RLUA_PENDING_NAME),
                             .role = role,
                             .fields = fields,
                             .needs = needs};
    rlua_pending_schema *pending = rlua_guard(L, state, sizeof *pending, free_pending);
    pending->registry = state->registry;
    relics_registry_retain(pending->registry);
    lua_newtable(L);
    lua_newtable(L);
    desc.field_count = read_fields(L, desc.name, fields);
    desc.need_count = read_requires(L, needs);
    for (const rlua_flag *flag = rlua_flags; flag->name; flag++) {
        desc.flags |= rlua_flag_option(L, RLUA_PENDING_OPTIONS, flag->name, false) ? flag->bit : 0;
    }
    desc.was = rlua_name_option(L, RLUA_PENDING_OPTIONS, "was");
    rlua_ok(L, rl_type_create_pending(state->registry, &desc, &pending->type));
    read_defaults(L, state, pending->type);
    read_args(L, pending);
    read_info(L, pending);
    return pending;
}

void rlua_push_pending_shape(lua_State *L, rlua_type *type, const rlua_pending_schema *pending) {
    rlua_shape *shape = rlua_push_shape(L, type, pending->type, pending->arg_count);
    memcpy(shape->args, pending->args, pending->arg_count * sizeof *pending->args);
    lua_pushvalue(L, RLUA_PENDING_INFO);
    lua_setiuservalue(L, -2, RLUA_SHAPE_INFO);
}

static size_t count_keys(lua_State *L, int table) {
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        count++;
    }
    return count;
}

/* Unlike Lua's `==`, this tells 1 from 1.0 and 0.0 from -0.0, and takes NaN to equal NaN. */
static bool same_number(lua_State *L, int a, int b) {
    lua_Number x = lua_tonumber(L, a), y = lua_tonumber(L, b);
    return (isnan(x) && isnan(y)) ||
           (lua_rawequal(L, a, b) && lua_isinteger(L, a) == lua_isinteger(L, b) &&
            !signbit(x) == !signbit(y));
}

/* Compares the two values on top of the stack, and pops them. Running a file again makes new
 * functions and objects, so only data counts. `arrays` is the index of rlua_push_arrays()'s set. */
static bool same_data(lua_State *L, int arrays, int depth) { // NOLINT(misc-no-recursion): bounded
    int a = lua_gettop(L) - 1;
    int b = a + 1;
    luaL_checkstack(L, 6, NULL);
    bool same = lua_type(L, a) == lua_type(L, b);
    if (same && lua_type(L, a) < LUA_TTABLE) {
        same = lua_type(L, a) == LUA_TNUMBER ? same_number(L, a, b) : lua_rawequal(L, a, b);
    } else if (same && depth && rlua_is_plain_table(L, a)) {
        same = rlua_class_of_instance(L, a) == rlua_class_of_instance(L, b) &&
               count_keys(L, a) == count_keys(L, b) &&
               rlua_has_array_mark(L, arrays, a) == rlua_has_array_mark(L, arrays, b);
        for (lua_pushnil(L); same && lua_next(L, a);) {
            lua_pushvalue(L, -2);
            lua_rawget(L, b);
            same = same_data(L, arrays, depth - 1);
        }
    }
    lua_settop(L, a - 1);
    return same;
}

bool rlua_pending_matches(lua_State *L, const rlua_type *type, const rlua_pending_schema *pending) {
    rlua_push_arrays(L);
    int arrays = lua_gettop(L);
    const rlua_shape *shape = type->shape;
    bool same = type->core->role == pending->type->role &&
                rl_schema_same(&type->core->schema, &pending->type->schema) &&
                shape->arg_count == pending->arg_count &&
                !memcmp(shape->args, pending->args, pending->arg_count * sizeof *pending->args);
    rlua_push_shape_value(L, type, RLUA_SHAPE_DEFAULTS);
    for (uint32_t i = 0; same && i < shape->field_count; i++) {
        if (shape->fields[i].kind == RELICS_ANY) {
            lua_getfield(L, RLUA_PENDING_SPECS, shape->fields[i].name);
            lua_getiuservalue(L, -1, RLUA_SPEC_DEFAULT);
            lua_rawgeti(L, -3, (lua_Integer)i + 1);
            same = same_data(L, arrays, COMPARED_DEPTH);
            lua_pop(L, 1);
        }
    }
    lua_pop(L, 2);
    return same;
}
