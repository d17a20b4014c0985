/* Indexing: Lua's tables and metatables, and the way to all else that has fields or methods.
 *
 * A field of a table that is a variable, under a constant string, is a variable too. Any other is
 * found in its table each time. stores.c has the stores that are not simple. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_CHAIN = 8, /* Of __index tables. */
    /* In nanoseconds. */
    GET_COST = 3,
    HANDLE_COST = 5, /* Of finding an entity's handle, to use as a key or a value. */
    METATABLE_COST = 6,
    ACCESS_SAVING = 3,
    NEW_TABLE_SAVING = 40,
};

void sk_need_real(sk_compiler *c, sk_value value) {
    if (value.kind == SK_LIST) {
        sk_restart(c, ((const sk_list *)value.info)->site, SK_LIVE);
    }
    if (value.kind == SK_FIELDS) {
        sk_restart(c, ((const sk_buffer *)value.info)->site, SK_LIVE);
    }
    if (value.kind == SK_VIRTUAL) {
        sk_restart(c, sk_virtual_site(value), SK_LIVE);
    }
}

sk_value sk_storable(sk_compiler *c, sk_value value) {
    sk_need_real(c, value);
    if (value.kind == SK_BUILTIN || value.kind == SK_CLOSURE || value.kind == SK_LOOP) {
        sk_refuse(c, "stores a method, an iterator or a function that it has made");
    }
    if (sk_is_made_query(value)) {
        sk_refuse(c, "stores a query that it has made");
    }
    if (value.kind >= SK_ROW && value.kind <= SK_VALUE) {
        sk_refuse(c, "stores a view or a value outside the row");
    }
    return value;
}

/* Metatables. */

static int get_metatable(sk_machine *m, const sk_op *op) {
    return lua_getmetatable(m->slots, op->args[0].place) ? sk_pop(m, sk_place_of(op->a)) : SK_NIL;
}

sk_value sk_metatable(sk_compiler *c, sk_value value) {
    if (value.kind == SK_VIRTUAL) {
        return sk_virtual_metatable(value);
    }
    if (sk_is_string(value) || sk_variable_of(c, value)) {
        int parent = sk_is_string(value) ? sk_string(c, "", 0).place : value.place;
        value = sk_read(c, sk_variable_for(c, SK_METATABLE, parent, 0, NULL), SK_TEMP);
    } else {
        int to = sk_into(c, SK_TEMP);
        sk_op *op = value.kind == SK_TABLE
                        ? sk_emit(c, SK_OP_METATABLE, to, value.place, 0)
                        : sk_emit_helper(c, get_metatable, METATABLE_COST, to, &value, 1);
        value = sk_split_kind(c, op, to);
    }
    return value.kind == SK_TABLE ? sk_pin(c, value) : value;
}

sk_value sk_metamethod(sk_compiler *c, sk_value value, const char *name) {
    sk_value metatable = sk_metatable(c, value);
    return metatable.kind == SK_NIL
               ? metatable
               : sk_raw_get(c, metatable, sk_string(c, name, strlen(name)), SK_TEMP);
}

/* Raw access. */

/* Reads under any key. An entity that has no handle is in no table. */
static int get_from_table(sk_machine *m, const sk_op *op) {
    if (op->args[1].kind == SK_STRING && m->written_holders &&
        sk_has_variable(m, sk_arg(m, op, 0)->object, sk_arg(m, op, 1), false)) {
        return SK_FAIL;
    }
    if (!sk_push_plain(m, op->args[1])) {
        return SK_NIL;
    }
    if (!rlua_raw_can_find(*sk_top(m) - 1)) {
        lua_rawget(m->slots, op->args[0].place);
        return sk_pop(m, sk_place_of(op->a));
    }
    rlua_raw_node *node = rlua_raw_find_any(sk_arg(m, op, 0)->table.raw, --*sk_top(m));
    return node ? sk_load(m, sk_place_of(op->a), rlua_raw_value_of(node)) : SK_NIL;
}

static uintptr_t holds_functions(sk_compiler *c, sk_value table) {
    rlua_raw_value key, value;
    return rlua_raw_next(sk_now(c, table)->table.raw, 0, &key, &value) &&
           (value.tag & RLUA_TYPE_BITS) == LUA_TFUNCTION;
}

/* A call must know its function. So a string that chooses among functions becomes a constant, which
 * makes a variable of the field. */
static sk_value prepare_key(sk_compiler *c, sk_value table, sk_value key) {
    key = sk_storable(c, key);
    if (sk_is_string(key) && !sk_is_constant(c, key) && sk_variable_of(c, table) &&
        sk_peek(c, holds_functions, table)) {
        key = sk_pin_string(c, key);
    }
    return sk_to_lua_string(c, key);
}

static sk_variable *field_variable(sk_compiler *c, sk_value table, sk_value key) {
    if (!sk_variable_of(c, table) || key.kind != SK_STRING || !sk_is_constant(c, key)) {
        return NULL;
    }
    return sk_variable_for(c, SK_FIELD, table.place, key.place, sk_now(c, key)->string.bytes);
}

static int handle_cost(sk_value value) {
    return value.kind == SK_ENTITY ? HANDLE_COST : 0;
}

/* Makes a helper's operation one that tries a string or an integer key by itself first. */
static void use_opcode(sk_op *op, sk_opcode by_string, sk_opcode by_integer, sk_value table,
                       sk_value key) {
    if (key.kind == SK_STRING || key.kind == SK_INTEGER) {
        op->code = (uint8_t)(key.kind == SK_STRING ? by_string : by_integer);
        op->b = sk_operand_for(table.place);
        op->c = sk_operand_for(key.place);
    }
}

sk_value sk_raw_get(sk_compiler *c, sk_value table, sk_value key, int index) {
    key = prepare_key(c, table, key);
    sk_count_saving(c, ACCESS_SAVING);
    sk_variable *variable = field_variable(c, table, key);
    if (variable) {
        return sk_read(c, variable, index);
    }
    int to = sk_into(c, index);
    sk_op *op = sk_emit_helper(c, get_from_table, GET_COST + handle_cost(key), to,
                               (sk_value[]){table, key}, 2);
    use_opcode(op, SK_OP_GET_FIELD, SK_OP_GET_ELEMENT, table, key);
    return sk_split_kind(c, op, to);
}

void sk_raw_set(sk_compiler *c, sk_value table, sk_value key, sk_value value, bool is_raw) {
    key = prepare_key(c, table, key);
    value = sk_to_lua_string(c, sk_storable(c, value));
    sk_count_saving(c, ACCESS_SAVING);
    sk_variable *variable = field_variable(c, table, key);
    if (variable) {
        sk_write(c, variable, value);
        return;
    }
    sk_op *op = sk_emit_helper(c, sk_set_in_table, GET_COST + handle_cost(key) + handle_cost(value),
                               value.place, (sk_value[]){table, key, value}, 3);
    op->info = is_raw ? op : NULL;
    if (sk_in_slot(value.kind) ||
        (value.kind <= SK_FLOAT && (value.kind != SK_BOOLEAN || sk_is_constant(c, value)))) {
        use_opcode(op, SK_OP_SET_FIELD, SK_OP_SET_ELEMENT, table, key);
        op->d =
            sk_in_slot(value.kind) ? RLUA_IS_OBJECT : sk_plain_tag(value.kind, sk_now(c, value));
    }
}

/* Any value. */

static void index_object(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    sk_push(L, m, op->args[0]);
    sk_push(L, m, op->args[1]);
    lua_gettable(L, 1);
    lua_remove(L, 1);
}

static bool has_fields(sk_value value) {
    return value.kind >= SK_ROW && value.kind <= SK_VALUE;
}

/* Indexes an object of the library; returns SK_UNSET for anything else. */
static sk_value get_own(sk_compiler *c, sk_value object, int class, sk_value key, int index) {
    if (has_fields(object)) {
        return sk_get_field(c, object, key, index);
    }
    switch (object.kind) {
    case SK_ENTITY:
    case SK_DEAD:
        return sk_method(c, RLUA_ENTITY, key);
    case SK_WORLD:
        return sk_method(c, RLUA_WORLD, key);
    case SK_TYPE:
        return sk_method(c, RLUA_TYPE, key);
    case SK_LIST:
        return sk_list_item(c, object, key, index);
    default:
        if (class == RLUA_VALUE) {
            return sk_emit_protected(c, index_object, SK_UNSET, index,
                                     (sk_value[]){object, sk_storable(c, key)}, 2);
        }
        return class == SK_FOREIGN ? (sk_value){0} : sk_method(c, class, key);
    }
}

sk_value sk_get(sk_compiler *c, sk_value object, sk_value key, int index, bool may_call) {
    for (int i = 0; i < MAX_CHAIN; i++) {
        int class;
        object = sk_resolve(c, object, &class);
        sk_value found = get_own(c, object, class, key, index);
        if (found.kind != SK_UNSET) {
            return found;
        }
        if (object.kind == SK_VIRTUAL) {
            found = sk_get_virtual(c, object, key);
        } else if (object.kind == SK_TABLE) {
            key = prepare_key(c, object, key);
            found = sk_raw_get(c, object, key, index);
        } else if (!sk_is_string(object) && object.kind != SK_OBJECT) {
            sk_need_real(c, object);
            sk_refuse_error(c);
        }
        if (found.kind > SK_NIL) {
            return found;
        }
        sk_value handler = sk_metamethod(c, object, "__index");
        if (handler.kind == SK_NIL && sk_is_table(object)) {
            return handler;
        }
        if (handler.kind == SK_FUNCTION && may_call) {
            sk_call_values(c, (sk_value[]){handler, object, key}, 3, index, 1);
            return (sk_value){0};
        }
        if (handler.kind == SK_FUNCTION) {
            sk_refuse(c, "loops over a table that has an __index function");
        }
        object = handler;
    }
    sk_refuse(c, "reads through too long a chain of __index tables");
}

void sk_set_field(sk_compiler *c, sk_value object, sk_value key, sk_value value) {
    int class;
    object = sk_resolve(c, object, &class);
    if (has_fields(object) || object.kind == SK_FIELDS) {
        sk_put_field(c, object, key, value);
        return;
    }
    sk_need_real(c, object);
    if (object.kind == SK_OBJECT) {
        sk_refuse(c, "changes a value or an object from outside the row");
    }
    if (object.kind != SK_TABLE) {
        sk_refuse_error(c);
    }
    sk_raw_set(c, object, key, value, false);
}

static int measure(sk_machine *m, const sk_op *op) {
    const sk_register *value = sk_arg(m, op, 0);
    int kind = op->args[0].kind;
    sk_at(m, op->a)->integer = (int64_t)(kind == SK_TABLE  ? lua_rawlen(m->slots, op->args[0].place)
                                         : kind == SK_LIST ? value->list.count
                                                           : value->string.length);
    return 0;
}

sk_value sk_length(sk_compiler *c, sk_value value, int index, bool is_raw) {
    if (value.kind == SK_ARRAY && !is_raw) {
        return sk_integer(c, ((const rlua_type *)value.info)->shape->fields[value.detail].count);
    }
    if (value.kind != SK_LIST) {
        sk_need_real(c, value);
    }
    if (value.kind == SK_OBJECT ||
        (value.kind == SK_TABLE && !is_raw && sk_metamethod(c, value, "__len").kind != SK_NIL)) {
        sk_refuse(c, "takes the length of something that has a __len");
    }
    if (value.kind != SK_TABLE && value.kind != SK_LIST && !sk_is_string(value)) {
        sk_refuse_error(c);
    }
    int to = sk_into(c, index);
    sk_count_saving(c, ACCESS_SAVING);
    sk_emit_helper(c, measure, ACCESS_SAVING + 1, to, &value, 1);
    return sk_placed(SK_INTEGER, to);
}

static void make_table(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    lua_createtable(L, (int)sk_arg(m, op, 0)->integer, (int)sk_arg(m, op, 1)->integer);
}

sk_value sk_new_table(sk_compiler *c, int index) {
    const sk_value sizes[] = {sk_integer(c, c->instruction->sizes.elements),
                              sk_integer(c, c->instruction->sizes.keys)};
    sk_count_saving(c, NEW_TABLE_SAVING);
    sk_value table = sk_emit_protected(c, make_table, SK_TABLE, index, sizes, 2);
    table.flags = SK_FRESH;
    return table;
}
