/* The instructions for arithmetic and comparisons: which operands, and whose rules. */
#include "bindings/compiler/vector/compiler.h"

static rlua_symbol arithmetic(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b) {
    rlua_symbol result;
    if (rlua_accumulate_arithmetic(c, op, a, b, &result)) {
        return result;
    }
    rlua_number left = rlua_need_number(c, a);
    return rlua_numeric(c, rlua_arithmetic(c, op, left, rlua_need_number(c, b)));
}

static rl_node_id order(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b) {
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

/* The instruction after a binary operator has the operands as the source gave them. */
static rlua_symbol overload(const rlua_activation *f, rlua_instruction in) {
    enum { ADD_EVENT = 6 }; /* Events are numbered in the order of OP_ADD to OP_SHR. */
    if (in.op == OP_UNM || in.op == OP_BNOT) {
        return rlua_overload(f->c, in.op, rlua_register(f, in.b), rlua_register(f, in.b));
    }
    rlua_instruction call = rlua_next_instruction(f);
    rlua_symbol a = rlua_register(f, call.a);
    rlua_symbol b = call.op == OP_MMBINI   ? rlua_whole(f->c, call.signed_b)
                    : call.op == OP_MMBINK ? rlua_constant_at(f, call.b)
                                           : rlua_register(f, call.b);
    bool flipped = call.op != OP_MMBIN && call.k;
    return rlua_overload(f->c, OP_ADD + (unsigned)(call.c - ADD_EVENT), flipped ? b : a,
                         flipped ? a : b);
}

rlua_symbol rlua_compute(const rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_symbol b = rlua_register(f, in.b);
    if (rlua_is_overloaded(c, b) ||
        (in.op >= OP_ADD && in.op <= OP_SHR && rlua_is_overloaded(c, rlua_register(f, in.c)))) {
        return overload(f, in);
    }
    switch (in.op) {
    case OP_ADDI:
        return arithmetic(c, OP_ADD, b, rlua_whole(c, in.signed_c));
    case OP_SHRI:
        return arithmetic(c, OP_SHR, b, rlua_whole(c, in.signed_c));
    case OP_SHLI:
        return arithmetic(c, OP_SHL, rlua_whole(c, in.signed_c), b);
    case OP_UNM:
    case OP_BNOT:
        return arithmetic(c, in.op, b, b);
    default:
        return in.op >= OP_ADD
                   ? arithmetic(c, in.op, b, rlua_register(f, in.c))
                   : arithmetic(c, in.op - OP_ADDK + OP_ADD, b, rlua_constant_at(f, in.c));
    }
}

rl_node_id rlua_condition(const rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_symbol a = rlua_register(f, in.a);
    switch (in.op) {
    case OP_EQ:
        return rlua_equal(c, a, rlua_register(f, in.b));
    case OP_EQK:
        return rlua_equal(c, a, rlua_constant_at(f, in.b));
    case OP_EQI:
        return rlua_equal(c, a, rlua_whole(c, in.signed_b));
    case OP_LT:
    case OP_LE:
        return order(c, in.op, a, rlua_register(f, in.b));
    case OP_LTI:
    case OP_LEI:
        return order(c, in.op == OP_LTI ? OP_LT : OP_LE, a, rlua_whole(c, in.signed_b));
    case OP_GTI:
    case OP_GEI:
        return order(c, in.op == OP_GTI ? OP_LT : OP_LE, rlua_whole(c, in.signed_b), a);
    default:
        return rlua_truth(c, a);
    }
}
