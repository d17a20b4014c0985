/* One inlined call, for the parts that follow its instructions. */
#ifndef RLUA_COMPILER_ACTIVATION_H
#define RLUA_COMPILER_ACTIVATION_H

#include "compiler.h"

typedef struct rlua_strand {
    rl_ref mask;
    int top; /* After a call or `...` that gives all of its values. */
    rlua_symbol *registers;
} rlua_strand;

typedef struct rlua_stop {
    rlua_strand waiting;
    rl_ref last_mask; /* Of a jump backwards. */
    int spins;
} rlua_stop;

typedef struct rlua_activation {
    rlua_compiler *c;
    rlua_closure function;
    rlua_list extras, results;
    rl_ref returned;
    rlua_stop *stops;
    int *closings; /* How often each register has gone out of scope, once a closure is made. */
    int earliest, pc;
    int while_turns;
    rlua_strand now;
} rlua_activation;

static inline rlua_symbol rlua_register(const rlua_activation *f, int r) {
    return f->now.registers[r].count ? f->now.registers[r] : rlua_nil();
}

static inline rlua_symbol rlua_constant_at(const rlua_activation *f, int index) {
    return rlua_from_constant(f->c, &f->function.code->constants[index]);
}

static inline rlua_instruction rlua_next_instruction(const rlua_activation *f) {
    return rlua_decode(f->function.code->code[f->pc + 1]);
}

/* closures.c */

rlua_symbol rlua_make_closure(rlua_activation *f, int nested);
rlua_symbol rlua_get_upvalue(const rlua_activation *f, int index);
void rlua_set_upvalue(const rlua_activation *f, int index, rlua_symbol value);

/* The registers from `first` on go out of scope. */
void rlua_close_registers(rlua_activation *f, int first);

/* operators.c */

/* For an arithmetic or bitwise instruction. */
rlua_symbol rlua_compute(const rlua_activation *f, rlua_instruction in);

/* For a comparison or OP_TEST. */
rl_ref rlua_condition(const rlua_activation *f, rlua_instruction in);

#endif
