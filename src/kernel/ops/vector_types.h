/* The vectors of one instruction set. The includer defines WIDTH, the rows in a vector, and TARGET,
 * the attribute that enables the instructions. */
#ifndef RL_KERNEL_OPS_VECTOR_TYPES_H
#define RL_KERNEL_OPS_VECTOR_TYPES_H

#include "src/kernel/ops/ops.h"

#define VECTOR(type) __attribute__((vector_size(WIDTH * sizeof(type)), may_alias)) type
#define INLINE TARGET static inline __attribute__((always_inline))

typedef VECTOR(double) floats;
typedef VECTOR(int64_t) integers;
typedef VECTOR(uint64_t) naturals;
typedef VECTOR(float) floats32;
typedef VECTOR(int8_t) integers8;
typedef VECTOR(int16_t) integers16;
typedef VECTOR(int32_t) integers32;
typedef VECTOR(uint8_t) naturals8;
typedef VECTOR(uint16_t) naturals16;
typedef VECTOR(uint32_t) naturals32;

/* `where` is the result of a comparison: all ones or zero in each row. */
INLINE naturals choose(integers where, naturals yes, naturals no) {
    return ((naturals)where & yes) | (~(naturals)where & no);
}

#endif
