/* The functions of `math`. The common ones are operations, and the others are called. */
#include "bindings/compiler/scalar/compiler.h"

#include <math.h>

enum { LIBRARY_COST = 15 }; /* The nanoseconds of a function of C's own library. */

static void call_unary(sk_compiler *c, sk_call *call, int which) {
    static double (*const functions[])(double) = {sin, cos, tan, asin, acos, exp, log};
    if (functions[which] == log && call->args[1].kind != SK_NIL) {
        sk_call_foreign(c, call);
        return;
    }
    sk_value x = sk_to_float(c, call->args[0]);
    int to = sk_into(c, call->index);
    sk_emit(c, SK_OP_FCALL, to, x.place, 0)->function = functions[which];
    c->spent += sk_is_replaying(c) ? 0 : LIBRARY_COST;
    sk_count_saving(c, LIBRARY_COST);
    sk_give(call, sk_placed(SK_FLOAT, to));
}

static void call_sqrt(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value x = sk_to_float(c, call->args[0]);
    sk_give(call, sk_compute(c, SK_OP_FSQRT, SK_FLOAT, call->index, x, x));
}

static int arctangent(sk_machine *m, const sk_op *op) {
    sk_at(m, op->a)->number = atan2(sk_arg(m, op, 0)->number, sk_arg(m, op, 1)->number);
    return 0;
}

static void call_atan(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value args[2];
    args[0] = sk_to_float(c, call->args[0]);
    args[1] = call->args[1].kind == SK_NIL ? sk_float(c, 1) : sk_to_float(c, call->args[1]);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, arctangent, LIBRARY_COST, to, args, 2);
    sk_count_saving(c, LIBRARY_COST);
    sk_give(call, sk_placed(SK_FLOAT, to));
}

static void call_abs(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value x = call->args[0];
    if (x.kind == SK_INTEGER) {
        sk_value negated = sk_compute(c, SK_OP_ISUB, SK_INTEGER, SK_TEMP, sk_integer(c, 0), x);
        sk_give(call, sk_compute(c, SK_OP_IMAX, SK_INTEGER, call->index, x, negated));
    } else {
        sk_give(call, sk_compute(c, SK_OP_FABS, SK_FLOAT, call->index, sk_to_float(c, x), x));
    }
}

/* A result that is too large for an integer exits. */
static void call_round(sk_compiler *c, sk_call *call, int up) {
    sk_value x = call->args[0];
    if (x.kind != SK_INTEGER) {
        x = sk_to_float(c, x);
        x = up ? sk_compute(c, SK_OP_FNEG, SK_FLOAT, SK_TEMP, x, x) : x;
        x = sk_compute(c, SK_OP_FLOOR, SK_INTEGER, call->index, x, x);
        x = up ? sk_compute(c, SK_OP_ISUB, SK_INTEGER, call->index, sk_integer(c, 0), x) : x;
    }
    sk_give(call, x);
}

static void call_extreme(sk_compiler *c, sk_call *call, int greatest) {
    sk_value best = call->args[0];
    for (int i = 0; i < RLUA_MAX(call->count, 1); i++) {
        if (!sk_is_number(call->args[i])) {
            sk_refuse_error(c);
        }
    }
    for (int i = 1; i < call->count; i++) {
        sk_value next = call->args[i];
        if (next.kind == best.kind) {
            sk_opcode code = best.kind == SK_FLOAT ? (greatest ? SK_OP_FMAX : SK_OP_FMIN)
                                                   : (greatest ? SK_OP_IMAX : SK_OP_IMIN);
            best = sk_compute(c, code, best.kind, i == call->count - 1 ? call->index : SK_TEMP,
                              best, next);
        } else if (sk_compare(c, RLUA_LESS, greatest ? best : next, greatest ? next : best)) {
            best = next;
        }
    }
    sk_give(call, best);
}

static void call_subtype(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (!sk_is_number(call->args[0])) {
        sk_call_foreign(c, call);
        return;
    }
    const char *name = call->args[0].kind == SK_INTEGER ? "integer" : "float";
    sk_give(call, sk_string(c, name, strlen(name)));
}

/* The generator's state is a userdata, the function's upvalue. Its bytes are logged like any. */
static bool log_generator(sk_machine *m, sk_value function) {
    if (!lua_getupvalue(m->slots, function.place, 1)) {
        return false;
    }
    unsigned char *state = lua_touserdata(m->slots, -1);
    size_t size = state ? lua_rawlen(m->slots, -1) : 0;
    lua_pop(m->slots, 1);
    bool logged = size && size % sizeof(uint64_t) == 0;
    for (size_t at = 0; logged && at < size; at += sizeof(uint64_t)) {
        logged = sk_log_word(m, state + at);
    }
    return logged;
}

static void call_generator(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    lua_pushvalue(m->slots, op->args[0].place);
    lua_xmove(m->slots, L, 1);
    for (int i = 1; i < op->count; i++) {
        lua_pushinteger(L, sk_arg(m, op, i)->integer);
    }
    lua_call(L, op->count - 1, 1);
}

/* With a range that is not empty, the call can fail only for lack of memory for its frame. After a
 * protected call the worker has that memory, for as long as the collector is held back. */
static int draw(sk_machine *m, const sk_op *op) {
    int64_t low = op->count == 3 ? sk_arg(m, op, 1)->integer : 0;
    if ((op->count > 1 && low > sk_arg(m, op, op->count - 1)->integer) ||
        !log_generator(m, op->args[0])) {
        return SK_FAIL;
    }
    lua_State *from = m->holds_collector ? m->worker : m->slots;
    if (m->holds_collector) {
        call_generator(from, m, op);
    } else if (sk_protect(m, call_generator, op) == SK_FAIL) {
        return SK_FAIL;
    }
    *sk_at(m, op->a) = op->count > 1 ? (sk_register){.integer = lua_tointeger(from, -1)}
                                     : (sk_register){.number = lua_tonumber(from, -1)};
    lua_pop(from, 1);
    return 0;
}

static void call_random(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->count > 2) {
        sk_refuse_error(c);
    }
    sk_value args[3] = {call->callee};
    for (int i = 0; i < call->count; i++) {
        args[1 + i] = sk_to_integer(c, call->args[i]);
    }
    int to = sk_into(c, call->index);
    sk_count_saving(c, LIBRARY_COST);
    sk_emit_helper(c, draw, 3 * LIBRARY_COST, to, args, 1 + call->count);
    sk_give(call, sk_placed(call->count ? SK_INTEGER : SK_FLOAT, to));
}

static void call_angle(sk_compiler *c, sk_call *call, int to_degrees) {
    const double pi = 3.141592653589793;
    sk_value ratio = sk_float(c, to_degrees ? 180.0 / pi : pi / 180.0);
    sk_give(call,
            sk_compute(c, SK_OP_FMUL, SK_FLOAT, call->index, sk_to_float(c, call->args[0]), ratio));
}

const sk_builtin sk_maths[] = {
    {"math.sin", call_unary, 0},
    {"math.cos", call_unary, 1},
    {"math.tan", call_unary, 2},
    {"math.asin", call_unary, 3},
    {"math.acos", call_unary, 4},
    {"math.exp", call_unary, 5},
    {"math.log", call_unary, 6},
    {"math.sqrt", call_sqrt, 0},
    {"math.atan", call_atan, 0},
    {"math.atan2", call_atan, 0},
    {"math.abs", call_abs, 0},
    {"math.floor", call_round, false},
    {"math.ceil", call_round, true},
    {"math.min", call_extreme, false},
    {"math.max", call_extreme, true},
    {"math.type", call_subtype, 0},
    {"math.random", call_random, 0},
    {"math.deg", call_angle, true},
    {"math.rad", call_angle, false},
    {"math.fmod", NULL, 0},
    {"math.modf", NULL, 0},
    {"math.frexp", NULL, 0},
    {"math.ldexp", NULL, 0},
    {"math.pow", NULL, 0},
    {"math.log10", NULL, 0},
    {"math.tointeger", NULL, 0},
    {"math.ult", NULL, 0},
    {NULL, NULL, 0},
};
