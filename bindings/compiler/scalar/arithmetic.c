/* Lua's operators. Each gives Lua's result, down to whether it is an integer or a float, and exits
 * where Lua would raise or convert a string. */
#include "bindings/compiler/scalar/compiler.h"

#include <math.h>

sk_value sk_compute(sk_compiler *c, sk_opcode code, sk_kind kind, int index, sk_value a,
                    sk_value b) {
    int to = sk_into(c, index);
    sk_emit(c, code, to, a.place, b.place);
    return sk_placed(kind, to);
}

static _Noreturn void refuse_operand(sk_compiler *c, sk_value value) {
    if (sk_is_string(value)) {
        sk_refuse(c, "uses a string as a number");
    }
    sk_refuse_error(c);
}

static sk_value convert(sk_compiler *c, sk_value value, sk_opcode code) {
    if (value.kind == SK_FLOAT) {
        return value;
    }
    if (value.kind != SK_INTEGER) {
        refuse_operand(c, value);
    }
    int64_t integer = sk_now(c, value)->integer;
    if (sk_is_constant(c, value) && (code == SK_OP_TO_FLOAT || fabs((double)integer) < 0x1p53)) {
        return sk_float(c, (double)integer);
    }
    return sk_compute(c, code, SK_FLOAT, SK_TEMP, value, SK_NIL_VALUE);
}

sk_value sk_to_float(sk_compiler *c, sk_value value) {
    return convert(c, value, SK_OP_TO_FLOAT);
}

sk_value sk_to_integer(sk_compiler *c, sk_value value) {
    if (!sk_is_number(value)) {
        refuse_operand(c, value);
    }
    return value.kind == SK_INTEGER
               ? value
               : sk_compute(c, SK_OP_TO_INTEGER, SK_INTEGER, SK_TEMP, value, SK_NIL_VALUE);
}

/* Has Lua apply the operator `d` to two numbers for which it cannot raise. */
static int ask_lua(sk_machine *m, const sk_op *op) {
    sk_push_plain(m, op->args[0]);
    sk_push_plain(m, op->args[1]);
    lua_arith(m->slots, op->d);
    sk_pop(m, sk_place_of(op->a));
    return 0;
}

static sk_value by_lua(sk_compiler *c, int operator, int index, sk_value a, sk_value b) {
    enum { COST = 12 };
    int to = sk_into(c, index);
    sk_emit_helper(c, ask_lua, COST, to, (sk_value[]){a, b}, 2)->d = (uint16_t) operator;
    return sk_placed(a.kind, to);
}

static sk_value bitwise(sk_compiler *c, rlua_operator op, int index, sk_value a, sk_value b) {
    a = sk_to_integer(c, a);
    b = op == RLUA_BIT_NOT ? sk_integer(c, -1) : sk_to_integer(c, b);
    if (op == RLUA_SHIFT_LEFT || op == RLUA_SHIFT_RIGHT) {
        return by_lua(c, op == RLUA_SHIFT_LEFT ? LUA_OPSHL : LUA_OPSHR, index, a, b);
    }
    sk_opcode code = op == RLUA_BIT_AND ? SK_OP_AND : op == RLUA_BIT_OR ? SK_OP_OR : SK_OP_XOR;
    return sk_compute(c, code, SK_INTEGER, index, a, b);
}

static sk_value on_numbers(sk_compiler *c, rlua_operator op, int index, sk_value a, sk_value b) {
    static const sk_opcode on_integers[] = {[RLUA_ADD] = SK_OP_IADD,
                                            [RLUA_SUBTRACT] = SK_OP_ISUB,
                                            [RLUA_MULTIPLY] = SK_OP_IMUL,
                                            [RLUA_MODULO] = SK_OP_IMOD,
                                            [RLUA_FLOOR_DIVIDE] = SK_OP_IDIV};
    static const sk_opcode on_floats[] = {[RLUA_ADD] = SK_OP_FADD,
                                          [RLUA_SUBTRACT] = SK_OP_FSUB,
                                          [RLUA_MULTIPLY] = SK_OP_FMUL,
                                          [RLUA_MODULO] = SK_OP_FMOD,
                                          [RLUA_DIVIDE] = SK_OP_FDIV};
    if (op == RLUA_NEGATE) {
        return a.kind == SK_INTEGER
                   ? sk_compute(c, SK_OP_ISUB, SK_INTEGER, index, sk_integer(c, 0), a)
                   : sk_compute(c, SK_OP_FNEG, SK_FLOAT, index, a, a);
    }
    if (op >= RLUA_BIT_AND) {
        return bitwise(c, op, index, a, b);
    }
    if (a.kind == SK_INTEGER && b.kind == SK_INTEGER && op != RLUA_POWER && op != RLUA_DIVIDE) {
        return sk_compute(c, on_integers[op], SK_INTEGER, index, a, b);
    }
    a = sk_to_float(c, a);
    b = sk_to_float(c, b);
    if (op == RLUA_POWER && sk_is_constant(c, b) && sk_now(c, b)->number == 2 &&
        rlua_squares_by_product(c->L)) {
        return sk_compute(c, SK_OP_FMUL, SK_FLOAT, index, a, a);
    }
    if (op == RLUA_POWER || op == RLUA_FLOOR_DIVIDE) {
        return by_lua(c, op == RLUA_POWER ? LUA_OPPOW : LUA_OPIDIV, index, a, b);
    }
    return sk_compute(c, on_floats[op], SK_FLOAT, index, a, b);
}

static sk_value handler_of(sk_compiler *c, sk_value value, const char *name) {
    if (!sk_is_table(value) && !sk_is_number(value)) {
        sk_need_real(c, value);
        refuse_operand(c, value);
    }
    return sk_is_table(value) ? sk_metamethod(c, value, name) : SK_NIL_VALUE;
}

void sk_arithmetic(sk_compiler *c, int index, const rlua_operation *operation) {
    static const char *const events[] = {"__add", "__sub",  "__mul",  "__mod", "__pow",
                                         "__div", "__idiv", "__band", "__bor", "__bxor",
                                         "__shl", "__shr",  "__unm",  "__bnot"};
    sk_value a = sk_virtual_operand(c, operation->primitive.left);
    sk_value b = sk_virtual_operand(c, operation->primitive.right);
    if (sk_is_number(a) && sk_is_number(b)) {
        sk_assign(c, index, on_numbers(c, operation->primitive.op, index, a, b));
        return;
    }
    const char *event = events[operation->written.op];
    a = sk_virtual_operand(c, operation->written.left);
    b = sk_virtual_operand(c, operation->written.right);
    sk_value handler = handler_of(c, a, event);
    handler = handler.kind == SK_NIL ? handler_of(c, b, event) : handler;
    sk_call_values(c, (sk_value[]){handler, a, b}, 3, index, 1);
}

/* Comparisons. */

static bool test(sk_compiler *c, sk_opcode code, sk_value a, sk_value b) {
    return sk_test(c, sk_emit(c, code, 0, a.place, b.place));
}

static bool compare_numbers(sk_compiler *c, rlua_operator op, sk_value a, sk_value b) {
    if (a.kind == SK_INTEGER && b.kind == SK_INTEGER) {
        return test(c,
                    op == RLUA_EQUAL  ? SK_OP_IEQUAL
                    : op == RLUA_LESS ? SK_OP_ILESS
                                      : SK_OP_ILESS_EQUAL,
                    a, b);
    }
    a = convert(c, a, SK_OP_TO_EXACT_FLOAT);
    b = convert(c, b, SK_OP_TO_EXACT_FLOAT);
    return test(c,
                op == RLUA_EQUAL  ? SK_OP_FEQUAL
                : op == RLUA_LESS ? SK_OP_FLESS
                                  : SK_OP_FLESS_EQUAL,
                a, b);
}

static void order_strings(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    sk_push(L, m, op->args[0]);
    sk_push(L, m, op->args[1]);
    bool holds = lua_compare(L, 1, 2, sk_arg(m, op, 2)->integer ? LUA_OPLT : LUA_OPLE);
    lua_settop(L, 0);
    lua_pushboolean(L, holds);
}

/* Whether a value would be a full userdata in Lua. */
static bool is_userdata(sk_value value) {
    return value.kind == SK_ENTITY || value.kind == SK_DEAD || value.kind == SK_OBJECT ||
           (value.kind >= SK_ROW && value.kind <= SK_VALUE) || value.kind == SK_TYPE ||
           value.kind == SK_WORLD;
}

static bool is_function(sk_value value) {
    return value.kind == SK_FUNCTION || value.kind == SK_BUILTIN || value.kind == SK_CLOSURE;
}

/* The library's classes have no __eq, apart from views, for which it is false unless both are. */
static bool equal_userdata(sk_compiler *c, sk_value a, sk_value b) {
    if (sk_is_made_query(a) || sk_is_made_query(b)) {
        sk_refuse(c, "compares a query that it has made");
    }
    if (a.kind == b.kind && a.kind == SK_OBJECT && test(c, SK_OP_SAME, a, b)) {
        return true;
    }
    int classes[2];
    a = sk_resolve(c, a, &classes[0]);
    b = sk_resolve(c, b, &classes[1]);
    bool is_foreign = (a.kind == SK_OBJECT && classes[0] == SK_FOREIGN) ||
                      (b.kind == SK_OBJECT && classes[1] == SK_FOREIGN);
    bool are_views =
        a.kind >= SK_ROW && a.kind <= SK_VALUE && b.kind >= SK_ROW && b.kind <= SK_VALUE;
    if (is_foreign || are_views) {
        sk_refuse(c, "compares views, values or a host's objects");
    }
    if (a.kind != b.kind || a.kind == SK_OBJECT) {
        return false;
    }
    return a.place ? test(c, a.kind == SK_ENTITY ? SK_OP_IEQUAL : SK_OP_SAME, a, b)
                   : a.info == b.info;
}

static bool is_short_constant(const sk_compiler *c, sk_value string) {
    return sk_is_constant(c, string) && sk_short_string(c->m, string.place);
}

static bool equal(sk_compiler *c, sk_value a, sk_value b) {
    if (sk_is_string(a) && sk_is_string(b)) {
        if (sk_is_constant(c, a) && sk_is_constant(c, b)) {
            return a.place == b.place;
        }
        /* Lua 5.4 has only one copy of a short string. In 5.5 a long one can have the same bytes.
         */
        bool by_address = !RLUA_LUA_55 && a.kind == SK_STRING && b.kind == SK_STRING &&
                          (is_short_constant(c, a) || is_short_constant(c, b));
        return test(c, by_address ? SK_OP_SAME : SK_OP_SAME_TEXT, a, b);
    }
    if (is_userdata(a) && is_userdata(b)) {
        return equal_userdata(c, a, b);
    }
    if (is_function(a) && is_function(b) && (a.kind != SK_FUNCTION || b.kind != SK_FUNCTION)) {
        sk_refuse(c, "compares a method or a local function");
    }
    if (a.kind > SK_FLOAT && b.kind > SK_FLOAT) {
        sk_need_real(c, a);
        sk_need_real(c, b);
    }
    if (a.kind != b.kind || a.kind == SK_NIL) {
        return a.kind == b.kind;
    }
    return test(c, a.kind == SK_BOOLEAN ? SK_OP_IEQUAL : SK_OP_SAME, a, b);
}

bool sk_compare(sk_compiler *c, rlua_operator op, sk_value a, sk_value b) {
    if (sk_is_number(a) && sk_is_number(b)) {
        return compare_numbers(c, op, a, b);
    }
    if (op == RLUA_EQUAL) {
        return equal(c, a, b);
    }
    if (!sk_is_string(a) || !sk_is_string(b)) {
        sk_refuse(c, "orders values of different types, or of a type that has no order");
    }
    const sk_value args[] = {a, b, sk_boolean(c, op == RLUA_LESS)};
    return sk_is_true(c, sk_emit_protected(c, order_strings, SK_BOOLEAN, SK_TEMP, args, 3));
}

static void ask_handler(sk_compiler *c, sk_call *call, int detail) {
    (void)c;
    (void)detail;
    sk_pass_to_routine(call, "function(f, a, b) if f(a, b) then return true end return false end",
                       3);
}

bool sk_comparison(sk_compiler *c, const rlua_instruction *in) {
    static const sk_builtin ask = {"", ask_handler, 0};
    static const char *const events[] = {"__eq", "__lt", "__le"};
    rlua_operator op = in->operation.primitive.op;
    sk_value a = sk_virtual_operand(c, in->operation.primitive.left);
    sk_value b = sk_virtual_operand(c, in->operation.primitive.right);
    if (op != RLUA_EQUAL || (a.kind > SK_FLOAT && b.kind > SK_FLOAT)) {
        a = sk_operand(c, in->operation.primitive.left);
        b = sk_operand(c, in->operation.primitive.right);
    }
    int tables = (a.kind == SK_TABLE) + (b.kind == SK_TABLE);
    if (tables < 2 && (op == RLUA_EQUAL || !tables || !(sk_is_number(a) || sk_is_number(b)))) {
        return sk_compare(c, op, a, b) == in->jump_if;
    }
    if (op == RLUA_EQUAL && sk_compare(c, op, a, b)) {
        return in->jump_if;
    }
    const char *event = events[op - RLUA_EQUAL];
    a = sk_operand(c, in->operation.written.left);
    b = sk_operand(c, in->operation.written.right);
    sk_value handler = handler_of(c, a, event);
    handler = handler.kind == SK_NIL ? handler_of(c, b, event) : handler;
    if (handler.kind == SK_NIL && op == RLUA_EQUAL) {
        return !in->jump_if;
    }
    if (handler.kind == SK_NIL) {
        sk_refuse(c, "orders a table that has no %s", event);
    }
    sk_call_values(c, (sk_value[]){sk_static(SK_BUILTIN, &ask), handler, a, b}, 4, SK_TO_BRANCH, 1);
    return false;
}
