/* Lua's basic, table and string functions. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_SHIFTED = 10000, /* Elements that table.insert or table.remove moves. */
    MAX_UNPACKED = 16,   /* Values from table.unpack. */
    /* In nanoseconds. */
    NEXT_COST = 14,
    SLOW_NEXT_COST = 80,
    NEXT_SAVING = 12,
    SHIFT_COST = 3,
    SHIFT_SAVING = 10,
};

static sk_value need_table(sk_compiler *c, sk_value value) {
    sk_need_real(c, value);
    if (value.kind != SK_TABLE) {
        sk_refuse(c, "uses a table function on something else");
    }
    return value;
}

static sk_value need_any_table(sk_compiler *c, sk_value value) {
    return value.kind == SK_VIRTUAL ? value : need_table(c, value);
}

sk_value sk_need_plain_table(sk_compiler *c, sk_value value) {
    static const char *const events[] = {"__index", "__newindex", "__len"};
    sk_value metatable = sk_metatable(c, need_table(c, value));
    for (size_t i = 0; metatable.kind != SK_NIL && i < RL_COUNT(events); i++) {
        sk_value name = sk_string(c, events[i], strlen(events[i]));
        if (sk_raw_get(c, metatable, name, SK_TEMP).kind != SK_NIL) {
            sk_refuse(c, "uses a table function on a table with a %s", events[i]);
        }
    }
    return value;
}

static void need_arguments(sk_compiler *c, const sk_call *call, int count) {
    if (call->count < count) {
        sk_refuse_error(c);
    }
}

/* Basic functions. */

static void call_assert(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (!sk_is_true(c, call->args[0])) {
        sk_refuse_error(c);
    }
    for (int i = 0; i < call->count; i++) {
        sk_give(call, call->args[i]);
    }
}

static int type_of_object(sk_machine *m, const sk_op *op) {
    return lua_type(m->slots, op->args[0].place);
}

static void call_type(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    need_arguments(c, call, 1);
    sk_value value = call->args[0];
    int type = LUA_TUSERDATA;
    if (value.kind == SK_OBJECT) {
        type = sk_split(c, sk_emit_helper(c, type_of_object, 2, 0, &value, 1));
    } else if (value.kind == SK_NIL || value.kind == SK_BOOLEAN) {
        type = value.kind == SK_NIL ? LUA_TNIL : LUA_TBOOLEAN;
    } else if (sk_is_number(value) || sk_is_string(value)) {
        type = sk_is_number(value) ? LUA_TNUMBER : LUA_TSTRING;
    } else if (sk_is_table(value) || value.kind == SK_LIST || value.kind == SK_FIELDS) {
        type = LUA_TTABLE;
    } else if (value.kind == SK_FUNCTION || value.kind >= SK_BUILTIN) {
        type = LUA_TFUNCTION;
    } else if (value.kind == SK_LOOP) {
        sk_refuse(c, "takes an iterator apart");
    }
    const char *name = lua_typename(c->L, type);
    sk_give(call, sk_string(c, name, strlen(name)));
}

static uintptr_t look_at_small_integer(sk_compiler *c, sk_value value) {
    int64_t integer = sk_now(c, value)->integer;
    return integer < -SK_MAX_LIST || integer > SK_MAX_LIST ? 0 : sk_integer(c, integer).place;
}

/* Makes an integer that decides how many values there are a constant, behind a guard. */
static int64_t pin_count(sk_compiler *c, sk_value value) {
    value = sk_to_integer(c, value);
    for (int tries = 0; !sk_is_constant(c, value); tries++) {
        int place = tries > MAX_UNPACKED ? 0 : (int)sk_peek(c, look_at_small_integer, value);
        if (!place) {
            sk_refuse(c, "passes on too many values, or lists of too many lengths");
        }
        bool is_same = sk_test(c, sk_emit(c, SK_OP_IEQUAL, 0, value.place, place));
        value = is_same ? sk_placed(SK_INTEGER, place) : value;
    }
    return sk_now(c, value)->integer;
}

static void call_select(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].place == sk_string(c, "#", 1).place) {
        sk_give(call, sk_integer(c, call->count - 1));
        return;
    }
    int64_t first = pin_count(c, call->args[0]);
    first = first < 0 ? call->count + first : first;
    if (first < 1) {
        sk_refuse_error(c);
    }
    for (int64_t i = first; i < call->count; i++) {
        sk_give(call, call->args[i]);
    }
}

static void call_ipairs(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    need_arguments(c, call, 1);
    sk_give(call, sk_static(SK_BUILTIN, &sk_ipairs_step));
    sk_give(call, call->args[0]);
    sk_give(call, sk_integer(c, 0));
}

static void find_next(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    sk_push(L, m, op->args[0]);
    sk_push(L, m, op->args[1]);
    lua_next(L, 1);
    lua_remove(L, 1);
}

/* The outcome is the kind of the next key. Its value goes to `b`, and that one's kind to `c`. */
static int take_next(sk_machine *m, const sk_op *op) {
    sk_register *from = sk_arg(m, op, 0);
    const rlua_raw_table *table = from->table.raw;
    if ((m->written_holders & sk_holder_bit(table)) && sk_has_variable(m, table, NULL, false)) {
        return SK_FAIL;
    }
    size_t position = 0;
    if (op->args[1].kind != SK_NIL && sk_push_plain(m, op->args[1])) {
        position = rlua_raw_position(table, --*sk_top(m), from->table.position);
    }
    int found;
    if (position || op->args[1].kind == SK_NIL) {
        from->table.position = rlua_raw_next(table, position, *sk_top(m), *sk_top(m) + 1);
        found = from->table.position ? 2 : 0;
        *sk_top(m) += found;
    } else {
        m->fuel -= SLOW_NEXT_COST;
        found = sk_protect(m, find_next, op);
    }
    if (found <= 0) {
        return found ? SK_FAIL : SK_NIL;
    }
    sk_at(m, op->c)->integer = sk_pop(m, sk_place_of(op->b));
    return sk_pop(m, sk_place_of(op->a));
}

static void call_next(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    need_table(c, call->args[0]);
    sk_storable(c, call->args[1]);
    int key = sk_into(c, SK_TEMP);
    int value = sk_into(c, SK_TEMP);
    int kind = sk_into(c, SK_TEMP);
    sk_op *op = sk_emit_helper(c, take_next, NEXT_COST, key, call->args, 2);
    op->b = sk_operand_for(value);
    op->c = sk_operand_for(kind);
    sk_may_hold_object(c, value);
    sk_count_saving(c, NEXT_SAVING);
    sk_give(call, sk_split_kind(c, op, key));
    if (call->results[0].kind != SK_NIL && call->wanted != 1) {
        sk_value found = sk_read_cell(c, value, kind, SK_TEMP);
        sk_give(call, found);
    }
}

static void call_pairs(sk_compiler *c, sk_call *call, int detail) {
    static const sk_builtin next = {"next", call_next, 0};
    if (call->args[0].kind == SK_LIST && sk_following_for(c)) {
        call_ipairs(c, call, detail);
        return;
    }
    if (sk_metamethod(c, need_table(c, call->args[0]), "__pairs").kind != SK_NIL) {
        sk_refuse(c, "loops over a table that has a __pairs");
    }
    sk_give(call, sk_static(SK_BUILTIN, &next));
    sk_give(call, call->args[0]);
    for (int i = 2; i < RLUA_PAIRS_RESULTS; i++) {
        sk_give(call, SK_NIL_VALUE);
    }
}

enum { RAW_EQUAL, RAW_GET, RAW_LENGTH, RAW_SET };

static void call_raw(sk_compiler *c, sk_call *call, int which) {
    const sk_value *args = call->args;
    need_arguments(c, call, which == RAW_LENGTH ? 1 : which == RAW_SET ? 3 : 2);
    if (which == RAW_EQUAL) {
        sk_give(call, sk_boolean(c, sk_compare(c, RLUA_EQUAL, args[0], args[1])));
    } else if (which == RAW_GET) {
        sk_give(call, sk_raw_get(c, need_table(c, args[0]), args[1], call->index));
    } else if (which == RAW_LENGTH) {
        sk_give(call, sk_length(c, args[0], call->index, true));
    } else {
        sk_raw_set(c, need_table(c, args[0]), args[1], args[2], true);
        sk_give(call, args[0]);
    }
}

static void call_getmetatable(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value metatable = sk_metatable(c, need_any_table(c, call->args[0]));
    sk_value shown = metatable.kind == SK_NIL
                         ? metatable
                         : sk_raw_get(c, metatable, sk_string(c, "__metatable", 11), SK_TEMP);
    sk_give(call, shown.kind == SK_NIL ? metatable : shown);
}

static int set_metatable(sk_machine *m, const sk_op *op) {
    const void *table = sk_arg(m, op, 0)->object;
    for (const sk_variable *variable = sk_may_be_variable(m, table, NULL) ? m->kernel->variables
                                                                          : NULL;
         variable; variable = variable->next) {
        if (variable->source == SK_METATABLE && m->registers[variable->parent].object == table) {
            return sk_fail(m, "sets the metatable of a table that is in use");
        }
    }
    lua_pushvalue(m->slots, op->args[1].place);
    lua_setmetatable(m->slots, op->args[0].place);
    return 0;
}

/* A finalizer would run even if the row were undone. */
static void call_setmetatable(sk_compiler *c, sk_call *call, int detail) {
    enum { COST = 10 };
    (void)detail;
    sk_value table = need_any_table(c, call->args[0]);
    sk_value metatable = sk_pin(c, need_table(c, call->args[1]));
    bool is_virtual = table.kind == SK_VIRTUAL;
    if (!(is_virtual || table.flags & SK_FRESH) || sk_metatable(c, table).kind != SK_NIL) {
        sk_refuse(c, "sets the metatable of a table that is in use");
    }
    if (sk_raw_get(c, metatable, sk_string(c, "__gc", 4), SK_TEMP).kind != SK_NIL) {
        sk_refuse(c, "makes a table with a __gc");
    }
    if (!is_virtual) {
        sk_emit_helper(c, set_metatable, COST, 0, (sk_value[]){table, metatable}, 2);
    }
    sk_give(call, is_virtual ? sk_set_virtual_metatable(c, table, metatable) : table);
}

bool sk_takes_virtuals(const sk_builtin *builtin) {
    return builtin->compile == call_setmetatable || builtin->compile == call_getmetatable ||
           builtin->compile == call_type || builtin->compile == call_assert ||
           builtin->compile == sk_search_pattern;
}

/* For functions that would show a table's address, or call its metamethods. */
static void call_on_plain(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    for (int i = 0; i < call->count; i++) {
        if (call->args[i].kind > SK_STRING && call->args[i].kind != SK_TEXT) {
            sk_refuse(c, "makes a string of a table or an object");
        }
    }
    sk_call_foreign(c, call);
}

/* The operands are the string, the count and the separator. Nothing can interrupt the call. */
static int check_repetition(sk_machine *m, const sk_op *op) {
    enum { MAX_BYTES = 1 << 16 };
    int64_t count = sk_arg(m, op, 1)->integer;
    size_t length = 1 + sk_arg(m, op, 0)->string.length + sk_arg(m, op, 2)->string.length;
    if (count > (int64_t)(MAX_BYTES / length)) {
        return sk_fail(m, "repeats a string too many times");
    }
    m->fuel -= RLUA_MAX(count, 0) * (int64_t)length;
    m->saved += RLUA_MAX(count, 0) * (int64_t)length;
    return 0;
}

static void call_rep(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value *args = call->args;
    args[1] = sk_to_integer(c, args[1]);
    args[2] = args[2].kind == SK_NIL ? sk_string(c, "", 0) : args[2];
    if (!sk_is_string(args[0]) || !sk_is_string(args[2])) {
        sk_refuse(c, "repeats something other than a string");
    }
    sk_emit_helper(c, check_repetition, 2, 0, args, 3);
    sk_call_foreign(c, call);
}

static void call_tonumber(sk_compiler *c, sk_call *call, int detail) {
    if (call->count == 1 && sk_is_number(call->args[0])) {
        sk_give(call, call->args[0]);
    } else {
        call_on_plain(c, call, detail);
    }
}

/* Tables. */

/* Copies `table[from]` to `table[to]`, through the place `b` and the place `c` for the key. Within
 * one array, the collector need not hear even of an object. */
static bool copy_element(sk_machine *m, const sk_op *op, int64_t from, int64_t to) {
    const rlua_raw_table *table = sk_arg(m, op, 0)->table.raw;
    m->saved += SHIFT_SAVING;
    rlua_raw_value spare;
    if (rlua_raw_has_element(table, from) && rlua_raw_has_element(table, to) &&
        sk_log_store(m, op->args[0], &(rlua_raw_value){{.integer = to}, RLUA_RAW_INTEGER},
                     rlua_raw_element(table, to, &spare))) {
        m->fuel -= SHIFT_COST;
        rlua_raw_write(rlua_raw_element_cell(table, to), rlua_raw_element(table, from, &spare));
        return true;
    }
    int place = sk_place_of(op->b);
    lua_rawgeti(m->slots, op->args[0].place, from);
    int kind = sk_pop(m, place);
    sk_at(m, op->c)->integer = to;
    return sk_store_in_table(m, op->args[0], sk_placed(SK_INTEGER, sk_place_of(op->c)),
                             sk_placed(kind, place), true) != SK_FAIL;
}

/* Moves the elements from a position on up by one if `d` is set, and otherwise those after it down.
 * `a` gets the key that is then to be assigned. The operands are the table, its length and the
 * position. */
static int shift(sk_machine *m, const sk_op *op) {
    int64_t length = sk_arg(m, op, 1)->integer;
    int64_t at = sk_arg(m, op, 2)->integer;
    /* A list with holes can have any length, and nothing polls the budget in here. */
    if (at > 0 && length - at > MAX_SHIFTED) {
        return sk_fail(m, "does too much in one row");
    }
    bool ok = (uint64_t)at - 1 <= (uint64_t)length || (!op->d && at == length);
    for (int64_t i = length + 1; ok && op->d && i > at; i--) {
        ok = copy_element(m, op, i - 1, i);
    }
    for (; ok && !op->d && at < length; at++) {
        ok = copy_element(m, op, at + 1, at);
    }
    sk_at(m, op->a)->integer = at;
    return ok ? 0 : SK_FAIL;
}

static sk_value emit_shift(sk_compiler *c, sk_value table, sk_value length, sk_value at, bool up) {
    int places[3];
    for (int i = 0; i < 3; i++) {
        places[i] = sk_into(c, SK_TEMP);
    }
    sk_op *op = sk_emit_helper(c, shift, 2, places[0], (sk_value[]){table, length, at}, 3);
    op->b = sk_operand_for(places[1]);
    op->c = sk_operand_for(places[2]);
    op->d = up;
    sk_may_hold_object(c, places[1]);
    return sk_placed(SK_INTEGER, places[0]);
}

static void call_insert(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->count != 2 && call->count != 3) {
        sk_refuse_error(c);
    }
    sk_value table = sk_need_plain_table(c, call->args[0]);
    sk_value length = sk_length(c, table, SK_TEMP, true);
    sk_value key = call->count == 2
                       ? sk_compute(c, SK_OP_IADD, SK_INTEGER, SK_TEMP, length, sk_integer(c, 1))
                       : emit_shift(c, table, length, sk_to_integer(c, call->args[1]), true);
    sk_count_saving(c, 2 * SHIFT_SAVING);
    sk_raw_set(c, table, key, call->args[call->count - 1], true);
}

static void call_remove(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value table = sk_need_plain_table(c, call->args[0]);
    sk_value length = sk_length(c, table, SK_TEMP, true);
    bool is_last = call->args[1].kind == SK_NIL;
    sk_value key = is_last ? length : sk_to_integer(c, call->args[1]);
    sk_give(call, sk_raw_get(c, table, key, SK_TEMP));
    sk_count_saving(c, 2 * SHIFT_SAVING);
    sk_raw_set(c, table, is_last ? key : emit_shift(c, table, length, key, false), SK_NIL_VALUE,
               true);
}

static void call_unpack(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value table = call->args[0];
    if (table.kind != SK_LIST && table.kind != SK_ARRAY) {
        sk_need_plain_table(c, table);
    }
    int64_t first = call->args[1].kind == SK_NIL ? 1 : pin_count(c, call->args[1]);
    int64_t last = pin_count(c, call->args[2].kind == SK_NIL ? sk_length(c, table, SK_TEMP, false)
                                                             : call->args[2]);
    if (last >= first && (uint64_t)last - (uint64_t)first >= MAX_UNPACKED) {
        sk_refuse(c, "passes on too many values, or lists of too many lengths");
    }
    for (int64_t i = 0; last >= first && i <= last - first; i++) {
        sk_value element = sk_get(c, table, sk_integer(c, first + i), SK_TEMP, false);
        sk_give(call, element);
    }
}

static void call_concat(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_need_plain_table(c, call->args[0]);
    sk_call_foreign(c, call);
}

static void call_pack(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    for (int i = 0; i < call->count; i++) {
        sk_storable(c, call->args[i]);
    }
    sk_call_foreign(c, call);
}

const sk_builtin sk_library[] = {
    {"assert", call_assert, 0},
    {"type", call_type, 0},
    {"select", call_select, 0},
    {"ipairs", call_ipairs, 0},
    {"pairs", call_pairs, 0},
    {"next", call_next, 0},
    {"rawequal", call_raw, RAW_EQUAL},
    {"rawget", call_raw, RAW_GET},
    {"rawlen", call_raw, RAW_LENGTH},
    {"rawset", call_raw, RAW_SET},
    {"getmetatable", call_getmetatable, 0},
    {"setmetatable", call_setmetatable, 0},
    {"tonumber", call_tonumber, 0},
    {"tostring", call_on_plain, 0},
    {"table.insert", call_insert, 0},
    {"table.remove", call_remove, 0},
    {"table.unpack", call_unpack, 0},
    {"table.concat", call_concat, 0},
    {"table.pack", call_pack, 0},
    {"table.create", call_on_plain, 0},
    {"string.byte", call_on_plain, 0},
    {"string.char", call_on_plain, 0},
    {"string.find", call_on_plain, 0},
    {"string.format", call_on_plain, 0},
    {"string.len", call_on_plain, 0},
    {"string.lower", call_on_plain, 0},
    {"string.match", call_on_plain, 0},
    {"string.rep", call_rep, 0},
    {"string.reverse", call_on_plain, 0},
    {"string.sub", call_on_plain, 0},
    {"string.upper", call_on_plain, 0},
    {NULL, NULL, 0},
};
