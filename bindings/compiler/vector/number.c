/* Lua's rules for integers and floats, as IR. Results match the interpreter's in value and subtype.
 * Where the subtype differs from row to row, both results are computed, each under its own mask. */
#include "bindings/compiler/vector/compiler.h"

#include <math.h>

#define EXACT_LIMIT (INT64_C(1) << 53) /* Integers of smaller magnitude are exact as floats. */

rlua_number rlua_from_integer(rl_node_id node) {
    return (rlua_number){.is_integer = RL_ALWAYS, .integer = node};
}

rlua_number rlua_from_float(rl_node_id node) {
    return (rlua_number){.is_integer = RL_NEVER, .as_float = node};
}

rlua_number rlua_need_number(rlua_compiler *c, rlua_symbol value) {
    bool may_fail = value.count != 1 || value.cases->kind != RLUA_IS_NUMBER;
    const char *reason = may_fail && value.name
                             ? rlua_format(c, "uses '%s' as a number, which it is not", value.name)
                             : "uses something that is not a number as one";
    const rlua_case *found = rlua_need_kind(c, value, RLUA_IS_NUMBER, reason);
    if (!found) {
        return rlua_from_integer(rl_integer(c->dag, 0));
    }
    rlua_number number = found->number;
    if (number.integer && rl_implies(c->dag, rlua_path(c), number.is_integer)) {
        number.is_integer = RL_ALWAYS;
    } else if (rl_excludes(c->dag, rlua_path(c), number.is_integer)) {
        number = rlua_from_float(number.as_float);
    }
    return number;
}

rl_node_id rlua_as_float(rlua_compiler *c, rlua_number number) {
    return number.as_float ? number.as_float : rl_unary(c->dag, RL_OP_TO_FLOAT, number.integer);
}

rlua_number rlua_select_number(rlua_compiler *c, rl_node_id mask, rlua_number yes, rlua_number no) {
    rl_dag *dag = c->dag;
    rlua_number number = {.is_integer = rl_select(dag, mask, yes.is_integer, no.is_integer)};
    if (number.is_integer != RL_NEVER) {
        number.integer = yes.integer && no.integer ? rl_select(dag, mask, yes.integer, no.integer)
                                                   : yes.integer | no.integer;
    }
    if (number.is_integer != RL_ALWAYS) {
        number.as_float = rl_select(dag, mask, rlua_as_float(c, yes), rlua_as_float(c, no));
    }
    return number;
}

rl_node_id rlua_to_integer(rlua_compiler *c, rlua_number number, rl_node_id *exact) {
    rl_dag *dag = c->dag;
    *exact = RL_ALWAYS;
    if (number.is_integer == RL_ALWAYS) {
        return number.integer;
    }
    rl_node_id path = rlua_narrow_path(c, rl_not(dag, number.is_integer));
    rl_node_id converted = rl_unary(dag, RL_OP_TO_INTEGER, number.as_float);
    rl_node_id back = rl_unary(dag, RL_OP_TO_FLOAT, converted);
    *exact = rl_or(dag, number.is_integer, rl_binary(dag, RL_OP_FEQ, back, number.as_float));
    rlua_set_path(c, path);
    return number.integer ? rl_select(dag, number.is_integer, number.integer, converted)
                          : converted;
}

rl_node_id rlua_need_integer(rlua_compiler *c, rlua_number number, const char *reason) {
    rl_node_id exact;
    rl_node_id integer = rlua_to_integer(c, number, &exact);
    rlua_exit_if(c, rl_not(c->dag, exact), reason);
    return integer;
}

bool rlua_is_constant(rlua_compiler *c, rlua_number number) {
    return rl_is_constant(c->dag, number.is_integer) && rl_is_constant(c->dag, number.integer) &&
           rl_is_constant(c->dag, number.as_float);
}

bool rlua_is_uniform(rlua_compiler *c, rlua_number number) {
    const rl_node *nodes = c->dag->nodes;
    return nodes[number.is_integer].uniform && nodes[number.integer].uniform &&
           nodes[number.as_float].uniform;
}

rlua_number rlua_assume_number(rlua_compiler *c, rlua_number uniform) {
    rl_dag *dag = c->dag;
    if (rl_assume(dag, uniform.is_integer).i) {
        return rlua_from_integer(rl_integer(dag, rl_assume(dag, uniform.integer).i));
    }
    return rlua_from_float(rl_float(dag, rl_assume(dag, uniform.as_float).f));
}

/* Arithmetic. */

/* A remainder is slow, and a position or angle that wraps round is mostly in range already. */
static rl_node_id float_remainder(rlua_compiler *c, rl_op op, rl_node_id a, rl_node_id b) {
    rl_dag *dag = c->dag;
    rl_node_id within = rl_and(dag, rl_binary(dag, RL_OP_FLE, rl_float(dag, 0), a),
                               rl_binary(dag, RL_OP_FLT, a, b));
    rl_node_id path = rlua_narrow_path(c, rl_not(dag, within));
    rl_node_id rem = rl_binary(dag, op, a, b);
    rlua_set_path(c, path);
    return rl_select(dag, within, a, rem);
}

static rl_node_id float_result(rlua_compiler *c, rl_op op, rlua_number a, rlua_number b) {
    rl_dag *dag = c->dag;
    if (op == RL_OP_FNEG) {
        return rl_unary(dag, op, rlua_as_float(c, b));
    }
    if (op == RL_OP_FLOOR) {
        return rl_unary(dag, op, float_result(c, RL_OP_FDIV, a, b));
    }
    rl_node_id left = rlua_as_float(c, a);
    rl_node_id right = rlua_as_float(c, b);
    return op == RL_OP_FMOD || op == RL_OP_FREM ? float_remainder(c, op, left, right)
                                                : rl_binary(dag, op, left, right);
}

rlua_number rlua_by_subtype(rlua_compiler *c, rl_op integer_op, rl_op float_op, rlua_number a,
                            rlua_number b) {
    rl_dag *dag = c->dag;
    rl_node_id is_integer = rl_and(dag, a.is_integer, b.is_integer);
    if (is_integer == RL_NEVER) {
        return rlua_from_float(float_result(c, float_op, a, b));
    }
    if (integer_op == RL_OP_IDIV || integer_op == RL_OP_IMOD || integer_op == RL_OP_IREM) {
        rl_node_id zero = rl_binary(dag, RL_OP_IEQ, b.integer, rl_integer(dag, 0));
        rlua_exit_if(c, rl_and(dag, is_integer, zero), "divides an integer by zero");
    }
    rl_node_id path = rlua_narrow_path(c, is_integer);
    rlua_number result = rlua_from_integer(rl_binary(dag, integer_op, a.integer, b.integer));
    if (is_integer != RL_ALWAYS) {
        rl_node_id converted = rlua_as_float(c, result);
        rlua_set_path(c, rl_and_not(dag, path, is_integer));
        rl_node_id as_float = float_result(c, float_op, a, b);
        rlua_set_path(c, path);
        result.is_integer = is_integer;
        result.as_float = rl_select(dag, is_integer, converted, as_float);
    }
    return result;
}

/* Where Lua computes `x ^ 2` as `x * x`, so must this: pow() can differ in the last bit. */
static rl_node_id power(rlua_compiler *c, rl_node_id base, rl_node_id exponent) {
    rl_dag *dag = c->dag;
    rl_node_id square = rlua_squares_by_product(c->L)
                            ? rl_binary(dag, RL_OP_FEQ, exponent, rl_float(dag, 2))
                            : RL_NEVER;
    rl_node_id path = rlua_narrow_path(c, rl_not(dag, square));
    rl_node_id general = rl_binary(dag, RL_OP_POW, base, exponent);
    rlua_set_path(c, path);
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
        return rlua_from_float(power(c, rlua_as_float(c, a), rlua_as_float(c, b)));
    default:
        return rlua_from_integer(bitwise(c, op, a, b));
    }
}

/* Comparison. */

/* Whether converting the number to a float may change its value. */
static bool may_round(const rl_dag *dag, rlua_number number) {
    rl_range range = rl_node_of(dag, number.integer)->range;
    return number.integer && (range.low <= -EXACT_LIMIT || range.high >= EXACT_LIMIT);
}

/* Whether the number is known to be so small that rounding cannot change any comparison with it. */
static bool compares_exactly(const rl_dag *dag, rlua_number number) {
    if (may_round(dag, number)) {
        return false;
    }
    return number.is_integer == RL_ALWAYS ||
           (rl_is_constant(dag, number.as_float) &&
            fabs(rl_node_of(dag, number.as_float)->known_value.f) < (double)EXACT_LIMIT);
}

static rl_node_id residue(rlua_compiler *c, rlua_number number) {
    rl_node_id zero = rl_float(c->dag, 0);
    if (!may_round(c->dag, number)) {
        return zero;
    }
    return rl_select(c->dag, number.is_integer, rl_unary(c->dag, RL_OP_RESIDUE, number.integer),
                     zero);
}

rl_node_id rlua_compare(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b) {
    rl_dag *dag = c->dag;
    if (a.is_integer == RL_ALWAYS && b.is_integer == RL_ALWAYS) {
        if (op == RLUA_LESS_EQUAL) {
            return rl_not(dag, rl_binary(dag, RL_OP_ILT, b.integer, a.integer));
        }
        return rl_binary(dag, op == RLUA_LESS ? RL_OP_ILT : RL_OP_IEQ, a.integer, b.integer);
    }
    rl_op test = op == RLUA_LESS ? RL_OP_FLT : op == RLUA_LESS_EQUAL ? RL_OP_FLE : RL_OP_FEQ;
    rl_node_id left = rlua_as_float(c, a);
    rl_node_id right = rlua_as_float(c, b);
    rl_node_id as_floats = rl_binary(dag, test, left, right);
    if (compares_exactly(dag, a) || compares_exactly(dag, b) ||
        !(may_round(dag, a) || may_round(dag, b))) {
        return as_floats;
    }

    /* Converting to floats keeps the order, but can make unequal numbers tie. The residues, which
     * are what the conversion lost, break those ties. */
    rl_node_id tie = rl_binary(dag, RL_OP_FEQ, left, right);
    rl_node_id path = rlua_narrow_path(c, tie);
    rl_node_id by_residue = rl_binary(dag, test, residue(c, a), residue(c, b));
    rlua_set_path(c, path);
    return rl_select(dag, tie, by_residue, as_floats);
}
