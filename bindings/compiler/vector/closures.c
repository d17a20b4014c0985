/* Upvalues, and the functions that a function makes for its own use.
 *
 * Such a closure is never made. It is inlined where it is called, and works in the registers of its
 * maker, which is waiting for that call. Using a variable that has gone out of scope is an exit, as
 * is whatever would let the closure outlive its row. */
#include "bindings/compiler/vector/compiler.h"

typedef struct rlua_upvalue {
    rlua_activation *owner; /* NULL for an upvalue of the closure's input. */
    int index;              /* Of that upvalue, or of the owner's register. */
    int closings;           /* Of the register, when it was captured. */
} rlua_upvalue;

static rlua_upvalue upvalue_of(const rlua_activation *f, int index) {
    return f->function.upvalues ? f->function.upvalues[index] : (rlua_upvalue){.index = index};
}

rlua_symbol rlua_make_closure(rlua_activation *f, int nested) {
    rlua_compiler *c = f->c;
    const rlua_code *code = &f->function.code->nested[nested];
    rlua_upvalue *upvalues = RL_TAKE(c->scratch, rlua_upvalue, code->upvalue_count);
    if (!f->closings) {
        f->closings = RL_TAKE(c->scratch, int, f->function.code->register_count);
    }
    for (int i = 0; i < code->upvalue_count; i++) {
        int index = code->captures[i].index;
        upvalues[i] = code->captures[i].in_register ? (rlua_upvalue){f, index, f->closings[index]}
                                                    : upvalue_of(f, index);
    }
    *RL_ADD(c->scratch, c->pass->closures, c->pass->closure_count) =
        (rlua_closure){code, f->function.input, upvalues};
    return rlua_single(c,
                       (rlua_case){.kind = RLUA_IS_CLOSURE, .index = c->pass->closure_count - 1});
}

void rlua_close_registers(rlua_activation *f, int first) {
    for (int r = first; f->closings && r < f->function.code->register_count; r++) {
        f->closings[r]++;
    }
}

static bool is_open(rlua_compiler *c, rlua_upvalue upvalue) {
    if (upvalue.owner->closings[upvalue.index] != upvalue.closings) {
        rlua_exit(c, "uses a variable that its function has outlived");
    }
    return rlua_path(c) != RL_NEVER;
}

static int input_of(const rlua_activation *f, rlua_upvalue upvalue) {
    return rlua_add_input(f->c, RLUA_FROM_UPVALUE, f->function.input, upvalue.index + 1);
}

rlua_symbol rlua_get_upvalue(const rlua_activation *f, int index) {
    rlua_upvalue upvalue = upvalue_of(f, index);
    rlua_symbol value = rlua_nil();
    if (!upvalue.owner) {
        value = rlua_read_input(f->c, input_of(f, upvalue));
    } else if (is_open(f->c, upvalue)) {
        value = rlua_register(upvalue.owner, upvalue.index);
    }
    value.name = f->function.code->upvalue_names[index].bytes;
    return value;
}

void rlua_set_upvalue(const rlua_activation *f, int index, rlua_symbol value) {
    rlua_compiler *c = f->c;
    rlua_upvalue upvalue = upvalue_of(f, index);
    const char *name = f->function.code->upvalue_names[index].bytes;
    if (!upvalue.owner) {
        rlua_set_input(c, input_of(f, upvalue), value,
                       name ? rlua_format(c, "assigns '%s'", name) : "assigns an upvalue");
    } else if (is_open(c, upvalue)) {
        rl_node_id path = rlua_path(c);
        rlua_follow(c, upvalue.owner->now.mask);
        upvalue.owner->now.registers[upvalue.index] =
            rlua_merge(c, path, value, rlua_register(upvalue.owner, upvalue.index));
        rlua_follow(c, path);
    }
}
