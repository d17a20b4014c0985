/* Prints whether the processor has AVX2, and whether kernels use it or something wider. */
#include "src/kernel/ops/ops.h"

#include <stdio.h>

int main(void) {
    printf("%d %d\n", __builtin_cpu_supports("avx2") != 0, rl_choose_ops() != &rl_portable_ops);
    return 0;
}
