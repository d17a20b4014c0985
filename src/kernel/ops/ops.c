/* The tables of ops.h as data, the choice of an instruction set, and the evaluation of one row. */
#include "src/kernel/ops/ops.h"

#include <stdlib.h>
#include <string.h>

#define INFO(name, ir_type, flags, cost) {flags, ir_type, cost},
const rl_op_info rl_op_infos[RL_OP_LIMIT] = {RL_ALL_OPS(INFO)};

const rl_op_table *rl_choose_ops(void) {
#if RELICS_AVX_
    const char *widest = getenv("RELICS_KERNEL_ISA");
    bool portable = widest && strcmp(widest, "portable") == 0;
    bool narrow = portable || (widest && strcmp(widest, "avx2") == 0);
    if (!narrow && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
        return &rl_avx512_ops;
    }
    if (!portable && __builtin_cpu_supports("avx2")) {
        return &rl_avx2_ops;
    }
#endif
    return &rl_portable_ops;
}

/* Constants and uniforms run the same code as rows do, so the results cannot differ. */
rl_word rl_evaluate(rl_op op, uint32_t detail, const rl_word operands[RL_OPERANDS]) {
    enum { OUT = RL_OPERANDS + 1, REGISTERS };
    _Alignas(RL_GROUP_BYTES) rl_word groups[REGISTERS][RL_GROUP];
    void *registers[REGISTERS];
    for (int reg = 0; reg < REGISTERS; reg++) {
        rl_word word = reg > 0 && reg < OUT ? operands[reg - 1] : (rl_word){.i = -1};
        for (int row = 0; row < RL_GROUP; row++) {
            groups[reg][row] = word;
        }
        registers[reg] = groups[reg];
    }
    rl_step step = {.out = OUT, .in = {1, 2, 3, 4}, .detail = detail};
    rl_block block = {.live = {{1}}, .registers = registers, .groups = 1};
    (rl_portable_ops[op] ? rl_portable_ops[op] : rl_rowwise_ops[op])(&step, &block);
    rl_word result = groups[OUT][0];
    return rl_op_infos[op].ir_type == RL_MASK ? (rl_word){.i = -(result.i & 1)} : result;
}
