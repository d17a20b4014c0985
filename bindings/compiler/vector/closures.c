/* Upvalues, and the closures that a function makes for its own use.
 *
 * Such a closure is never allocated. It is inlined where it is called, and reads and writes the
 * registers of the activation that made it, which is suspended in a call. Using a variable that has
 * gone out of scope is an exit, as is anything that would let the closure escape from its row. */
#include "bindings/compiler/vector/compiler.h"

typedef struct rlua_upvalue {
    rlua_activation *owner; /* Whose register it is; NULL for an upvalue of the closure's input. */
    int index;              /* Which register or upvalue. */
    int close_count;        /* The register's close count when it was captured. */
} rlua_upvalue;

static rlua_upvalue upvalue_of(const rlua_activation *f, int index) {
    return f->function.upvalues ? f->function.upvalues[index] : (rlua_upvalue){.index = index};
}

rlua_symbol rlua_make_closure(rlua_activation *f, int nested) {
    rlua_compiler *c = f->c;
    const rlua_code *code = &f->function.code->nested[nested];
    rlua_upvalue *upvalues = RL_TAKE(c->scratch, rlua_upvalue, code->upvalue_count);
    c->work += code->upvalue_count;
    if (!f->close_counts) {
        f->close_counts = RL_TAKE(c->scratch, int, f->function.code->register_count);
    }
    for (int i = 0; i < code->upvalue_count; i++) {
        int index = code->captures[i].index;
        upvalues[i] = code->captures[i].in_register
                          ? (rlua_upvalue){f, index, f->close_counts[index]}
                          : upvalue_of(f, index);
    }
    *RL_ADD(c->scratch, c->pass->closures, c->pass->closure_count) =
        (rlua_closure){code, f->function.input, upvalues};
    return rlua_single(c,
                       (rlua_case){.kind = RLUA_IS_CLOSURE, .index = c->pass->closure_count - 1});
}

void rlua_close_registers(rlua_activation *f, int first) {
    for (int r = first; f->close_counts && r < f->function.code->register_count; r++) {
        f->close_counts[r]++;
    }
}

/* Exits if the captured register has gone out of scope. Returns whether the path has rows left. */
static bool is_open(rlua_compiler *c, rlua_upvalue upvalue) {
    if (upvalue.owner->close_counts[upvalue.index] != upvalue.close_count) {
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
        rlua_set_path(c, upvalue.owner->current.mask);
        upvalue.owner->current.registers[upvalue.index] =
            rlua_merge(c, path, value, rlua_register(upvalue.owner, upvalue.index));
        rlua_set_path(c, path);
    }
}
