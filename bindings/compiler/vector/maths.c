/* The functions of `math` that the compiler turns into IR. Each gives the result of the original,
 * down to whether it is an integer or a float, and exits where that would raise or convert a
 * string. */
#include "bindings/compiler/vector/compiler.h"

#define PI 3.141592653589793238462643383279502884

static rlua_number number_at(rlua_compiler *c, rlua_list arguments, int index) {
    return rlua_need_number(c, rlua_item(arguments, index));
}

static rl_node_id float_at(rlua_compiler *c, rlua_list arguments, int index) {
    return rlua_as_float(c, number_at(c, arguments, index));
}

static bool is_absent(rlua_compiler *c, rlua_list arguments, int index) {
    return rlua_only(c, rlua_item(arguments, index), RLUA_IS_NIL);
}

static rlua_list number_result(rlua_compiler *c, rlua_number number) {
    return rlua_one_value(c, rlua_numeric(c, number));
}

static rlua_list float_result(rlua_compiler *c, rl_node_id node) {
    return number_result(c, rlua_from_float(node));
}

static rlua_list call_unary(rlua_compiler *c, rlua_list arguments, int op) {
    return float_result(c, rl_unary(c->dag, (rl_op)op, float_at(c, arguments, 0)));
}

static rlua_list call_angle(rlua_compiler *c, rlua_list arguments, int to_degrees) {
    rl_node_id ratio = rl_float(c->dag, to_degrees ? 180.0 / PI : PI / 180.0);
    return float_result(c, rl_binary(c->dag, RL_OP_FMUL, float_at(c, arguments, 0), ratio));
}

static rlua_list call_atan(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rl_node_id y = float_at(c, arguments, 0);
    rl_node_id x = is_absent(c, arguments, 1) ? rl_float(c->dag, 1) : float_at(c, arguments, 1);
    return float_result(c, rl_binary(c->dag, RL_OP_ATAN2, y, x));
}

static rlua_list call_pow(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rl_node_id base = float_at(c, arguments, 0);
    return float_result(c, rl_binary(c->dag, RL_OP_POW, base, float_at(c, arguments, 1)));
}

/* Computes `op` only for the rows of `mask`, so that a block with none of them skips it. */
static rl_node_id unary_where(rlua_compiler *c, rl_node_id mask, rl_op op, rl_node_id operand) {
    rl_node_id path = rlua_narrow_path(c, mask);
    rl_node_id result = rl_unary(c->dag, op, operand);
    rlua_set_path(c, path);
    return result;
}

static rlua_list call_log(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    if (is_absent(c, arguments, 1)) {
        return call_unary(c, arguments, RL_OP_LOG);
    }
    rl_node_id x = float_at(c, arguments, 0);
    rl_node_id base = float_at(c, arguments, 1);
#ifdef LUA_USE_C89 /* Lua has no log2() then, as on Windows, and takes 2 like any other base. */
    rl_node_id two = RL_NEVER;
#else
    rl_node_id two = rl_binary(dag, RL_OP_FEQ, base, rl_float(dag, 2));
#endif
    rl_node_id ten = rl_binary(dag, RL_OP_FEQ, base, rl_float(dag, 10));
    rl_node_id other = rl_not(dag, rl_or(dag, two, ten));
    rl_node_id above = unary_where(c, other, RL_OP_LOG, x);
    rl_node_id result = rl_binary(dag, RL_OP_FDIV, above, unary_where(c, other, RL_OP_LOG, base));
    result = rl_select(dag, ten, unary_where(c, ten, RL_OP_LOG10, x), result);
    return float_result(c, rl_select(dag, two, unary_where(c, two, RL_OP_LOG2, x), result));
}

static rlua_list call_abs(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    rlua_number x = number_at(c, arguments, 0);
    rlua_number as_float = rlua_from_float(rl_unary(dag, RL_OP_FABS, rlua_as_float(c, x)));
    if (!x.integer) {
        return number_result(c, as_float);
    }
    rl_node_id negated = rl_binary(dag, RL_OP_ISUB, rl_integer(dag, 0), x.integer);
    rlua_number integer = rlua_from_integer(rl_binary(dag, RL_OP_IMAX, x.integer, negated));
    return number_result(c, rlua_select_number(c, x.is_integer, integer, as_float));
}

/* Rounds up or down, to a float. It never gives -0.0, because the result stands for an integer. */
static rl_node_id round_float(rl_dag *dag, rl_node_id x, bool up) {
    if (up) {
        rl_node_id mirrored = rl_unary(dag, RL_OP_FLOOR, rl_unary(dag, RL_OP_FNEG, x));
        return rl_binary(dag, RL_OP_FSUB, rl_float(dag, 0), mirrored);
    }
    return rl_binary(dag, RL_OP_FADD, rl_unary(dag, RL_OP_FLOOR, x), rl_float(dag, 0));
}

/* Returns `x` itself where it is an integer. Elsewhere, `rounded`, as an integer if it fits. */
static rlua_number integer_if_fitting(rlua_compiler *c, rlua_number x, rl_node_id rounded) {
    rl_dag *dag = c->dag;
    rl_node_id fits = rl_and(dag, rl_binary(dag, RL_OP_FLE, rl_float(dag, -0x1p63), rounded),
                             rl_binary(dag, RL_OP_FLT, rounded, rl_float(dag, 0x1p63)));
    rlua_number result = {fits, rl_unary(dag, RL_OP_TO_INTEGER, rounded), rounded};
    if (x.integer) {
        result.is_integer = rl_or(dag, x.is_integer, fits);
        result.integer = rl_select(dag, x.is_integer, x.integer, result.integer);
    }
    return result.is_integer == RL_NEVER ? rlua_from_float(rounded) : result;
}

static rlua_list call_round(rlua_compiler *c, rlua_list arguments, int up) {
    rlua_number x = number_at(c, arguments, 0);
    return number_result(c, integer_if_fitting(c, x, round_float(c->dag, rlua_as_float(c, x), up)));
}

static rlua_list call_modf(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    rlua_number x = number_at(c, arguments, 0);
    rl_node_id as_float = rlua_as_float(c, x);
    rl_node_id zero = rl_float(dag, 0);
    rl_node_id negative = rl_binary(dag, RL_OP_FLT, as_float, zero);
    rl_node_id up = round_float(dag, as_float, true);
    rl_node_id integral = rl_select(dag, negative, up, round_float(dag, as_float, false));
    rl_node_id exact = rl_binary(dag, RL_OP_FEQ, as_float, integral);
    rl_node_id fraction =
        rl_select(dag, exact, zero, rl_binary(dag, RL_OP_FSUB, as_float, integral));
    rlua_symbol results[] = {rlua_numeric(c, integer_if_fitting(c, x, integral)),
                             rlua_numeric(c, rlua_from_float(fraction))};
    return rlua_list_of(c, results, 2);
}

static rlua_list call_fmod(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rlua_number a = number_at(c, arguments, 0);
    return number_result(c,
                         rlua_by_subtype(c, RL_OP_IREM, RL_OP_FREM, a, number_at(c, arguments, 1)));
}

static rlua_list call_extreme(rlua_compiler *c, rlua_list arguments, int greatest) {
    rlua_symbol best = rlua_item(arguments, 0);
    if (arguments.count < 2) {
        return number_result(c, rlua_need_number(c, best));
    }
    for (int i = 1; i < arguments.count && rlua_check_work(c); i++) {
        if (!rlua_accumulate_extreme(c, greatest, best, arguments.values[i], &best)) {
            rlua_number old = rlua_need_number(c, best);
            rlua_number next = number_at(c, arguments, i);
            rl_node_id better =
                rlua_compare(c, RLUA_LESS, greatest ? old : next, greatest ? next : old);
            best = rlua_numeric(c, rlua_select_number(c, better, next, old));
        }
    }
    return rlua_one_value(c, best);
}

static rlua_list call_tointeger(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rl_node_id exact;
    rl_node_id integer = rlua_to_integer(c, number_at(c, arguments, 0), &exact);
    return rlua_one_value(
        c, rlua_merge(c, exact, rlua_numeric(c, rlua_from_integer(integer)), rlua_nil()));
}

static rlua_list call_ult(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    rl_node_id sides[2];
    for (int i = 0; i < 2; i++) {
        rl_node_id side =
            rlua_need_integer(c, number_at(c, arguments, i), "gives math.ult a fraction");
        sides[i] = rl_binary(dag, RL_OP_XOR, side, rl_integer(dag, INT64_MIN));
    }
    return rlua_one_value(c, rlua_boolean(c, rl_binary(dag, RL_OP_ILT, sides[0], sides[1])));
}

static rlua_list call_subtype(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rl_node_id is_integer = number_at(c, arguments, 0).is_integer;
    return rlua_one_value(
        c, rlua_merge(c, is_integer, rlua_string(c, "integer"), rlua_string(c, "float")));
}

const rlua_builtin_entry rlua_maths[] = {
    {"math.abs", call_abs, 0},
    {"math.acos", call_unary, RL_OP_ACOS},
    {"math.asin", call_unary, RL_OP_ASIN},
    {"math.atan", call_atan, 0},
    {"math.atan2", call_atan, 0},
    {"math.ceil", call_round, true},
    {"math.cos", call_unary, RL_OP_COS},
    {"math.deg", call_angle, true},
    {"math.exp", call_unary, RL_OP_EXP},
    {"math.floor", call_round, false},
    {"math.fmod", call_fmod, 0},
    {"math.log", call_log, 0},
    {"math.log10", call_unary, RL_OP_LOG10},
    {"math.max", call_extreme, true},
    {"math.min", call_extreme, false},
    {"math.modf", call_modf, 0},
    {"math.pow", call_pow, 0},
    {"math.rad", call_angle, false},
    {"math.sin", call_unary, RL_OP_SIN},
    {"math.sqrt", call_unary, RL_OP_SQRT},
    {"math.tan", call_unary, RL_OP_TAN},
    {"math.tointeger", call_tointeger, 0},
    {"math.type", call_subtype, 0},
    {"math.ult", call_ult, 0},
    {NULL, NULL, 0},
};
