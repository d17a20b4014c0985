/* Indexing: Lua's tables and metatables, and the way to all else that has fields or methods.
 *
 * A field of a table that is a variable, under a constant string, is a variable too. Any other is
 * reached through Lua's raw calls each time, which is slower than Lua's own instructions. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_CHAIN = 8, /* Of __index tables. */
    /* In nanoseconds. */
    GET_COST = 9,
    SET_COST = 28,
    INSERT_COST = 70,
    HANDLE_COST = 15, /* Of finding an entity's handle, to use as a key or a value. */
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
    return lua_getmetatable(m->slots, op->args[0].place) ? sk_pop(m, sk_place_of(op->a), LUA_TTABLE)
                                                         : SK_NIL;
}

sk_value sk_metatable(sk_compiler *c, sk_value value) {
    if (sk_is_string(value) || sk_variable_of(c, value)) {
        int parent = sk_is_string(value) ? sk_string(c, "", 0).place : value.place;
        value = sk_read(c, sk_variable_for(c, SK_METATABLE, parent, 0, NULL), SK_TEMP);
    } else {
        int to = sk_into(c, SK_TEMP);
        value =
            sk_split_kind(c, sk_emit_helper(c, get_metatable, METATABLE_COST, to, &value, 1), to);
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

/* The slow path of the operation GET_FIELD. */
static int get_by_string(sk_machine *m, const sk_op *op) {
    if (sk_has_variable(m, sk_arg(m, op, 0)->object, sk_arg(m, op, 1), false)) {
        return SK_FAIL;
    }
    lua_pushvalue(m->slots, op->args[1].place);
    return sk_pop(m, sk_place_of(op->a), lua_rawget(m->slots, op->args[0].place));
}

/* An entity that has no handle is in no table. */
static int get_by_other(sk_machine *m, const sk_op *op) {
    return sk_push_plain(m, op->args[1])
               ? sk_pop(m, sk_place_of(op->a), lua_rawget(m->slots, op->args[0].place))
               : SK_NIL;
}

/* A string that rows keep using as a key becomes a constant. That spares a field's text from being
 * made a Lua string, and makes a variable of the field if the table is one. */
static sk_value prepare_key(sk_compiler *c, sk_value table, sk_value key) {
    key = sk_storable(c, key);
    if (key.kind == SK_TEXT || (key.kind == SK_STRING && sk_variable_of(c, table))) {
        key = sk_pin_string(c, key);
    }
    return key.kind == SK_TEXT ? sk_emit_protected(c, sk_push_first, SK_STRING, SK_TEMP, &key, 1)
                               : key;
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

sk_value sk_raw_get(sk_compiler *c, sk_value table, sk_value key, int index) {
    key = prepare_key(c, table, key);
    sk_count_saving(c, ACCESS_SAVING);
    sk_variable *variable = field_variable(c, table, key);
    if (variable) {
        return sk_read(c, variable, index);
    }
    int to = sk_into(c, index);
    sk_op *op = sk_emit_helper(c, key.kind == SK_STRING ? get_by_string : get_by_other,
                               GET_COST + handle_cost(key), to, (sk_value[]){table, key}, 2);
    if (key.kind == SK_STRING || key.kind == SK_INTEGER) {
        op->code = key.kind == SK_STRING ? SK_OP_GET_FIELD : SK_OP_GET_ELEMENT;
        op->b = sk_operand_for(table.place);
        op->c = sk_operand_for(key.place);
    }
    return sk_split_kind(c, op, to);
}

/* Adds a key. The table, the key and the value are on top of the slots. */
static void insert(lua_State *L, sk_machine *m, const void *is_raw) {
    lua_xmove(m->slots, L, 3);
    if (!*(const bool *)is_raw && luaL_getmetafield(L, 1, "__newindex") != LUA_TNIL) {
        m->reason = "adds to a table that has a __newindex";
        lua_error(L);
    }
    lua_rawset(L, 1);
    lua_settop(L, 0);
}

static RL_INLINE void push_number(lua_State *L, int kind, int64_t bits) {
    if (kind == SK_FLOAT) {
        lua_pushnumber(L, ((sk_register){.integer = bits}).number);
    } else {
        lua_pushinteger(L, bits);
    }
}

static RL_INLINE bool push(sk_machine *m, sk_value value) {
    if (sk_is_number(value)) {
        push_number(m->slots, value.kind, m->registers[value.place].integer);
    } else if (sk_in_slot(value.kind)) {
        lua_pushvalue(m->slots, value.place);
    } else {
        return sk_push_any(m, value);
    }
    return true;
}

/* The slow path of sk_store_in_table(), for a key that has no value. */
static RL_NOINLINE bool add_key(sk_machine *m, sk_value table, sk_value value, bool is_raw) {
    m->fuel -= INSERT_COST;
    lua_pushvalue(m->slots, table.place);
    lua_pushvalue(m->slots, -3);
    if (!push(m, value)) {
        lua_pop(m->slots, 2);
        return false;
    }
    return sk_protect(m, insert, &is_raw) != SK_FAIL;
}

RL_NOINLINE int sk_store_in_table(sk_machine *m, sk_value table, sk_value key, sk_value value,
                                  bool is_raw) {
    lua_State *slots = m->slots;
    m->recent.table = NULL;
    if (!sk_begin_store(m)) {
        return SK_FAIL;
    }
    lua_pushvalue(slots, table.place);
    if (!push(m, key)) {
        lua_pop(slots, 1);
        return SK_FAIL;
    }
    lua_Integer index = m->registers[key.place].integer;
    bool is_element = key.kind == SK_INTEGER, stored;
    if (!is_element) {
        lua_pushvalue(slots, -1);
    }
    if ((is_element ? lua_rawgeti(slots, -2, index) : lua_rawget(slots, -3)) == LUA_TNIL) {
        stored = add_key(m, table, value, is_raw);
    } else if (is_element) {
        if ((stored = push(m, value)) == true) {
            lua_rawseti(slots, -4, index);
        }
    } else {
        lua_pushvalue(slots, -2);
        if ((stored = push(m, value)) == true) {
            lua_rawset(slots, -5);
        } else {
            lua_pop(slots, 1);
        }
    }
    /* A table that the row has made need not be undone. */
    if (!stored || (table.flags & SK_FRESH)) {
        m->leftovers = 3;
        m->stack_room += 3;
        m->stores--;
    }
    return stored ? 0 : SK_FAIL;
}

/* Replaces the machine's recent number with another, and so need not look for the old value. */
static int replace_recent(sk_machine *m, const sk_op *op) {
    lua_State *slots = m->slots;
    if (!sk_begin_store(m)) {
        return SK_FAIL;
    }
    lua_pushvalue(slots, op->args[0].place);
    lua_pushvalue(slots, op->args[1].place);
    push_number(slots, m->recent.kind, m->recent.bits);
    m->recent.kind = op->args[2].kind;
    m->recent.bits = sk_arg(m, op, 2)->integer;
    lua_pushvalue(slots, -2);
    push_number(slots, m->recent.kind, m->recent.bits);
    lua_rawset(slots, -5);
    return 0;
}

/* `d` says whether the store is raw. */
static int set_in_table(sk_machine *m, const sk_op *op) {
    const void *table = sk_arg(m, op, 0)->object;
    if (op->args[1].kind == SK_STRING && (m->holders & sk_holder_bit(table)) &&
        sk_has_variable(m, table, sk_arg(m, op, 1), true)) {
        return SK_FAIL;
    }
    if (op->args[1].kind == SK_STRING && sk_is_number(op->args[2]) &&
        sk_is_recent(m, sk_arg(m, op, 0), sk_arg(m, op, 1))) {
        return replace_recent(m, op);
    }
    return sk_store_in_table(m, op->args[0], op->args[1], op->args[2], op->d);
}

void sk_raw_set(sk_compiler *c, sk_value table, sk_value key, sk_value value, bool is_raw) {
    key = prepare_key(c, table, key);
    value = sk_storable(c, value);
    sk_count_saving(c, ACCESS_SAVING);
    sk_variable *variable = field_variable(c, table, key);
    if (variable) {
        sk_write(c, variable, value);
    } else {
        sk_emit_helper(c, set_in_table, SET_COST + handle_cost(key) + handle_cost(value), 0,
                       (sk_value[]){table, key, value}, 3)
            ->d = is_raw;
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
        sk_need_real(c, object);
        if (object.kind == SK_TABLE) {
            key = prepare_key(c, object, key);
            found = sk_raw_get(c, object, key, index);
            if (found.kind != SK_NIL) {
                return found;
            }
        } else if (!sk_is_string(object) && object.kind != SK_OBJECT) {
            sk_refuse_error(c);
        }
        sk_value handler = sk_metamethod(c, object, "__index");
        if (handler.kind == SK_NIL && object.kind == SK_TABLE) {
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
