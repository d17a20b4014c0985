/* Lua's rules for integers and floats, applied to whole columns. */
#include "bindings/compiler/vector/compiler.h"

#include <math.h>

#define EXACT_LIMIT (INT64_C(1) << 53) /* Integers of smaller size convert without loss. */

rlua_number rlua_from_integer(rl_node_id node) {
    return (rlua_number){.whole = RL_ALWAYS, .integer = node};
}

rlua_number rlua_from_float(rl_node_id node) {
    return (rlua_number){.whole = RL_NEVER, .real = node};
}

rlua_number rlua_need_number(rlua_compiler *c, rlua_symbol value) {
    const char *reason = value.name
                             ? rlua_format(c, "uses '%s' as a number, which it is not", value.name)
                             : "uses something that is not a number as one";
    const rlua_case *found = rlua_narrow(c, value, RLUA_IS_NUMBER, reason);
    if (!found) {
        return rlua_from_integer(rl_integer(c->dag, 0));
    }
    rlua_number number = found->number;
    if (number.integer && rl_implies(c->dag, rlua_path(c), number.whole)) {
        number.whole = RL_ALWAYS;
    } else if (rl_excludes(c->dag, rlua_path(c), number.whole)) {
        number = rlua_from_float(number.real);
    }
    return number;
}

rl_node_id rlua_real(rlua_compiler *c, rlua_number number) {
    return number.real ? number.real : rl_unary(c->dag, RL_OP_TO_FLOAT, number.integer);
}

rlua_number rlua_select_number(rlua_compiler *c, rl_node_id mask, rlua_number yes, rlua_number no) {
    rl_dag *dag = c->dag;
    rlua_number number = {.whole = rl_select(dag, mask, yes.whole, no.whole)};
    if (number.whole != RL_NEVER) {
        number.integer = yes.integer && no.integer ? rl_select(dag, mask, yes.integer, no.integer)
                                                   : yes.integer | no.integer;
    }
    if (number.whole != RL_ALWAYS) {
        number.real = rl_select(dag, mask, rlua_real(c, yes), rlua_real(c, no));
    }
    return number;
}

rl_node_id rlua_to_integer(rlua_compiler *c, rlua_number number, rl_node_id *exact) {
    rl_dag *dag = c->dag;
    *exact = RL_ALWAYS;
    if (number.whole == RL_ALWAYS) {
        return number.integer;
    }
    rl_node_id path = rlua_enter(c, rl_not(dag, number.whole));
    rl_node_id converted = rl_unary(dag, RL_OP_TO_INTEGER, number.real);
    rl_node_id back = rl_unary(dag, RL_OP_TO_FLOAT, converted);
    *exact = rl_or(dag, number.whole, rl_binary(dag, RL_OP_FEQ, back, number.real));
    rlua_follow(c, path);
    return number.integer ? rl_select(dag, number.whole, number.integer, converted) : converted;
}

rl_node_id rlua_need_integer(rlua_compiler *c, rlua_number number, const char *reason) {
    rl_node_id exact;
    rl_node_id integer = rlua_to_integer(c, number, &exact);
    rlua_exit_if(c, rl_not(c->dag, exact), reason);
    return integer;
}

bool rlua_is_constant(rlua_compiler *c, rlua_number number) {
    return rl_is_constant(c->dag, number.whole) && rl_is_constant(c->dag, number.integer) &&
           rl_is_constant(c->dag, number.real);
}

bool rlua_is_uniform(rlua_compiler *c, rlua_number number) {
    const rl_node *nodes = c->dag->nodes;
    return nodes[number.whole].uniform && nodes[number.integer].uniform &&
           nodes[number.real].uniform;
}

rlua_number rlua_assume_number(rlua_compiler *c, rlua_number uniform) {
    rl_dag *dag = c->dag;
    if (rl_assume(dag, uniform.whole).i) {
        return rlua_from_integer(rl_integer(dag, rl_assume(dag, uniform.integer).i));
    }
    return rlua_from_float(rl_float(dag, rl_assume(dag, uniform.real).f));
}

/* Arithmetic. */

/* Most rows of a position or angle that wraps round are in range already. */
static rl_node_id wrapped(rlua_compiler *c, rl_op op, rl_node_id a, rl_node_id b) {
    rl_dag *dag = c->dag;
    rl_node_id within = rl_and(dag, rl_binary(dag, RL_OP_FLE, rl_float(dag, 0), a),
                               rl_binary(dag, RL_OP_FLT, a, b));
    rl_node_id path = rlua_enter(c, rl_not(dag, within));
    rl_node_id rest = rl_binary(dag, op, a, b);
    rlua_follow(c, path);
    return rl_select(dag, within, a, rest);
}

static rl_node_id float_result(rlua_compiler *c, rl_op op, rlua_number a, rlua_number b) {
    rl_dag *dag = c->dag;
    if (op == RL_OP_FNEG) {
        return rl_unary(dag, op, rlua_real(c, b));
    }
    if (op == RL_OP_FLOOR) {
        return rl_unary(dag, op, float_result(c, RL_OP_FDIV, a, b));
    }
    rl_node_id left = rlua_real(c, a);
    rl_node_id right = rlua_real(c, b);
    return op == RL_OP_FMOD || op == RL_OP_FREM ? wrapped(c, op, left, right)
                                                : rl_binary(dag, op, left, right);
}

rlua_number rlua_by_subtype(rlua_compiler *c, rl_op integer_op, rl_op float_op, rlua_number a,
                            rlua_number b) {
    rl_dag *dag = c->dag;
    rl_node_id whole = rl_and(dag, a.whole, b.whole);
    if (whole == RL_NEVER) {
        return rlua_from_float(float_result(c, float_op, a, b));
    }
    if (integer_op == RL_OP_IDIV || integer_op == RL_OP_IMOD || integer_op == RL_OP_IREM) {
        rl_node_id zero = rl_binary(dag, RL_OP_IEQ, b.integer, rl_integer(dag, 0));
        rlua_exit_if(c, rl_and(dag, whole, zero), "divides an integer by zero");
    }
    rl_node_id path = rlua_enter(c, whole);
    rlua_number result = rlua_from_integer(rl_binary(dag, integer_op, a.integer, b.integer));
    if (whole != RL_ALWAYS) {
        rl_node_id converted = rlua_real(c, result);
        rlua_follow(c, rl_and_not(dag, path, whole));
        rl_node_id real = float_result(c, float_op, a, b);
        rlua_follow(c, path);
        result.whole = whole;
        result.real = rl_select(dag, whole, converted, real);
    }
    return result;
}

static rl_node_id power(rlua_compiler *c, rl_node_id base, rl_node_id exponent) {
    rl_dag *dag = c->dag;
    rl_node_id square = rlua_squares_by_product(c->L)
                            ? rl_binary(dag, RL_OP_FEQ, exponent, rl_float(dag, 2))
                            : RL_NEVER;
    rl_node_id path = rlua_enter(c, rl_not(dag, square));
    rl_node_id general = rl_binary(dag, RL_OP_POW, base, exponent);
    rlua_follow(c, path);
    return rl_select(dag, square, rl_binary(dag, RL_OP_FMUL, base, base), general);
}

static rl_node_id bitwise(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b) {
    static const char reason[] = "applies a bitwise operator to a number that is not whole";
    rl_dag *dag = c->dag;
    rl_node_id left = rlua_need_integer(c, a, reason);
    rl_node_id right = op == RLUA_BIT_NOT ? rl_integer(dag, -1) : rlua_need_integer(c, b, reason);
    switch (op) {
    case RLUA_BIT_AND:
        return rl_binary(dag, RL_OP_AND, left, right);
    case RLUA_BIT_OR:
        return rl_binary(dag, RL_OP_OR, left, right);
    case RLUA_SHIFT_LEFT:
        return rl_binary(dag, RL_OP_SHIFT, left, right);
    case RLUA_SHIFT_RIGHT:
        return rl_binary(dag, RL_OP_SHIFT, left,
                         rl_binary(dag, RL_OP_ISUB, rl_integer(dag, 0), right));
    default:
        return rl_binary(dag, RL_OP_XOR, left, right);
    }
}

rlua_number rlua_arithmetic(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b) {
    switch (op) {
    case RLUA_ADD:
        return rlua_by_subtype(c, RL_OP_IADD, RL_OP_FADD, a, b);
    case RLUA_SUBTRACT:
        return rlua_by_subtype(c, RL_OP_ISUB, RL_OP_FSUB, a, b);
    case RLUA_MULTIPLY:
        return rlua_by_subtype(c, RL_OP_IMUL, RL_OP_FMUL, a, b);
    case RLUA_MODULO:
        return rlua_by_subtype(c, RL_OP_IMOD, RL_OP_FMOD, a, b);
    case RLUA_FLOOR_DIVIDE:
        return rlua_by_subtype(c, RL_OP_IDIV, RL_OP_FLOOR, a, b);
    case RLUA_NEGATE:
        return rlua_by_subtype(c, RL_OP_ISUB, RL_OP_FNEG, rlua_from_integer(rl_integer(c->dag, 0)),
                               a);
    case RLUA_DIVIDE:
        return rlua_from_float(float_result(c, RL_OP_FDIV, a, b));
    case RLUA_POWER:
        return rlua_from_float(power(c, rlua_real(c, a), rlua_real(c, b)));
    default:
        return rlua_from_integer(bitwise(c, op, a, b));
    }
}

/* Comparison. */

static bool may_round(const rl_dag *dag, rlua_number number) {
    rl_range range = rl_node_of(dag, number.integer)->range;
    return number.integer && (range.low <= -EXACT_LIMIT || range.high >= EXACT_LIMIT);
}

static bool is_modest(const rl_dag *dag, rlua_number number) {
    if (may_round(dag, number)) {
        return false;
    }
    return number.whole == RL_ALWAYS ||
           (rl_is_constant(dag, number.real) &&
            fabs(rl_node_of(dag, number.real)->sample.f) < (double)EXACT_LIMIT);
}

static rl_node_id residue(rlua_compiler *c, rlua_number number) {
    rl_node_id zero = rl_float(c->dag, 0);
    if (!may_round(c->dag, number)) {
        return zero;
    }
    return rl_select(c->dag, number.whole, rl_unary(c->dag, RL_OP_RESIDUE, number.integer), zero);
}

rl_node_id rlua_compare(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b) {
    rl_dag *dag = c->dag;
    if (a.whole == RL_ALWAYS && b.whole == RL_ALWAYS) {
        if (op == RLUA_LESS_EQUAL) {
            return rl_not(dag, rl_binary(dag, RL_OP_ILT, b.integer, a.integer));
        }
        return rl_binary(dag, op == RLUA_LESS ? RL_OP_ILT : RL_OP_IEQ, a.integer, b.integer);
    }
    rl_op test = op == RLUA_LESS ? RL_OP_FLT : op == RLUA_LESS_EQUAL ? RL_OP_FLE : RL_OP_FEQ;
    rl_node_id left = rlua_real(c, a);
    rl_node_id right = rlua_real(c, b);
    rl_node_id rough = rl_binary(dag, test, left, right);
    if (is_modest(dag, a) || is_modest(dag, b) || !(may_round(dag, a) || may_round(dag, b))) {
        return rough;
    }

    /* Rounding keeps the order, except that it makes ties. What it lost breaks them. */
    rl_node_id tie = rl_binary(dag, RL_OP_FEQ, left, right);
    rl_node_id path = rlua_enter(c, tie);
    rl_node_id fine = rl_binary(dag, test, residue(c, a), residue(c, b));
    rlua_follow(c, path);
    return rl_select(dag, tie, fine, rough);
}
