/* Operands, arithmetic and comparisons: chooses whether an operation calls a metamethod, updates an
 * accumulator, or follows the rules for numbers in number.c. */
#include "bindings/compiler/vector/compiler.h"

rlua_symbol rlua_read_operand(const rlua_activation *f, rlua_operand operand) {
    switch (operand.storage) {
    case RLUA_IN_CONSTANT:
        return rlua_from_constant(f->c, &f->function.code->constants[operand.index]);
    case RLUA_IN_UPVALUE:
        return rlua_get_upvalue(f, operand.index);
    case RLUA_IMMEDIATE_BOOLEAN:
        return rlua_boolean(f->c, operand.index ? RL_ALWAYS : RL_NEVER);
    case RLUA_IMMEDIATE_INTEGER:
        return rlua_integer_symbol(f->c, operand.index);
    case RLUA_IMMEDIATE_FLOAT:
        return rlua_numeric(f->c, rlua_from_float(rl_float(f->c->dag, operand.index)));
    default:
        return rlua_register(f, operand.index);
    }
}

static bool is_overloaded(const rlua_activation *f, rlua_operand operand) {
    return operand.storage == RLUA_IN_REGISTER &&
           rlua_is_overloaded(f->c, rlua_register(f, operand.index));
}

rlua_symbol rlua_compute(const rlua_activation *f, const rlua_operation *operation) {
    rlua_compiler *c = f->c;
    bool overloaded =
        is_overloaded(f, operation->written.left) || is_overloaded(f, operation->written.right);
    rlua_expression expression = overloaded ? operation->written : operation->primitive;
    rlua_symbol a = rlua_read_operand(f, expression.left);
    rlua_symbol b = rlua_read_operand(f, expression.right);
    if (overloaded) {
        return rlua_overload(c, expression.op, a, b);
    }
    rlua_symbol result;
    if (rlua_accumulate_arithmetic(c, expression.op, a, b, &result)) {
        return result;
    }
    rlua_number left = rlua_need_number(c, a);
    return rlua_numeric(c, rlua_arithmetic(c, expression.op, left, rlua_need_number(c, b)));
}

/* Rows that would call a metamethod exit, so the primitive form is always the one to compute. */
rl_node_id rlua_condition(const rlua_activation *f, const rlua_operation *comparison) {
    rlua_compiler *c = f->c;
    rlua_operator op = comparison->primitive.op;
    rlua_symbol a = rlua_read_operand(f, comparison->primitive.left);
    rlua_symbol b = rlua_read_operand(f, comparison->primitive.right);
    if (op == RLUA_EQUAL) {
        return rlua_equal(c, a, b);
    }
    rl_node_id result = rlua_accumulate_order(c, op, a, b);
    if (result) {
        return result;
    }
    if (rlua_only(c, a, RLUA_IS_STRING) && rlua_only(c, b, RLUA_IS_STRING)) {
        rlua_exit(c, "compares strings by their order");
    }
    rlua_number left = rlua_need_number(c, a);
    return rlua_compare(c, op, left, rlua_need_number(c, b));
}
