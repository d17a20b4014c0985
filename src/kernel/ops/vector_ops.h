/* A template for the code of RL_VECTOR_OPS, which is built once for each instruction set with the
 * vector extensions of GCC and Clang. In ISO C a vector is one number, and WIDTH is 1. The
 * including file first defines these macros, which may use the types below:
 *
 *   WIDTH                        The rows in a vector.
 *   TARGET                       The attribute that enables the instructions.
 *   TABLE_NAME                   The name of the rl_op_table to define.
 *   square_root, round_down, round_to_f32, smaller, larger
 *                                As SQRT, FLOOR, ROUND_F32, FMIN and FMAX.
 *   less, less_equal, equal, integer_less, integer_equal
 *                                Comparisons, which give one bit a row.
 *   blend(bits, yes, no)         Selects each row by one of the low WIDTH bits.
 *   WIDEN_*                      Converts a vector of each narrow kind to 64 bits a row.
 *   MASKED_STORES, store_*       Optional: stores that write only the rows whose bits are set.
 *
 * Their arguments have no side effects, so they may be evaluated more than once. */
#ifndef RL_KERNEL_OPS_VECTOR_OPS_H
#define RL_KERNEL_OPS_VECTOR_OPS_H

#include "src/kernel/ops/ops.h"

#include <string.h>

#if RELICS_GNU_C_
#define VECTOR(type) __attribute__((vector_size(WIDTH * sizeof(type)), may_alias)) type
#else
#define VECTOR(type) type
#endif
#define INLINE TARGET static RL_INLINE

/* Vectors of WIDTH rows. Naturals are unsigned, and also stand for the bits of any type. */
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

/* AS_BITS() and AS_FLOATS() keep a vector's bits, and CONVERT() its values. WHERE() turns a
 * comparison into all ones or zero in each row. GET() and PUT() access memory of any type. */
#if RELICS_GNU_C_
#define AS_BITS(a) ((naturals)(a))
#define AS_FLOATS(a) ((floats)(a))
#define CONVERT __builtin_convertvector
#define WHERE(comparison) ((integers)(comparison))
#define ROW(a, row) (a)[row]
#define GET(type, from) (*(const type *)(from))
#define PUT(to, a) (*(to) = (a))
#else
#define AS_BITS(a) _Generic((a), floats : (rl_word){.f = (floats)(a)}.u, default : (naturals)(a))
#define AS_FLOATS(a) ((rl_word){.u = (a)}.f)
#define CONVERT(a, type) ((type)(a))
#define WHERE(comparison) (-(integers)(comparison))
#define ROW(a, row) (a)
#define GET(type, from) (*(type *)memcpy(&(type){0}, from, sizeof(type)))
#define PUT(to, a) memcpy(to, &(naturals){a}, sizeof(naturals))
#endif

/* As blend(), but `where` is a result of WHERE(). */
INLINE naturals choose(integers where, naturals yes, naturals no) {
    return ((naturals)where & yes) | (~(naturals)where & no);
}

enum { GROUP_VECTORS = RL_GROUP / WIDTH };

/* Where the bits of a group are among the bytes of a mask. The test of byte order is folded. */
#define MASK_BYTE(group) (*(const uint8_t *)&(const uint16_t){1} ? (group) : (group) ^ 7)

#define OPERATION(name) TARGET static void op_##name(const rl_step *step, rl_block *block)

/* Loops over a block's groups, with `at` pointing to the current group of each operand. The C
 * compiler drops the operands that an operation does not use. */
#define EACH_GROUP EACH_GROUP_FROM(0)
#define EACH_GROUP_FROM(first)                                                                     \
    const char *at[RL_OPERANDS];                                                                   \
    size_t stride[RL_OPERANDS];                                                                    \
    for (int k = 0; k < RL_OPERANDS; k++) {                                                        \
        stride[k] = step->stride[k];                                                               \
        at[k] = (const char *)block->registers[step->in[k]] + (first)*stride[k];                   \
    }                                                                                              \
    for (size_t group = (first), groups = block->groups; group < groups;                           \
         group++, at[0] += stride[0], at[1] += stride[1], at[2] += stride[2], at[3] += stride[3])

/* Loops over the vectors of a group. F(k), I(k) and U(k) are the current vector of operand k. */
#define EACH_VECTOR for (size_t v = 0; v < GROUP_VECTORS; v++)
#define OPERAND(type, k) GET(type, (const type *)at[k] + v)
#define F(k) OPERAND(floats, k)
#define I(k) OPERAND(integers, k)
#define U(k) OPERAND(naturals, k)

/* Defines an operation whose result is a number. */
#define MAP(name, expression)                                                                      \
    OPERATION(name) {                                                                              \
        naturals *out = block->registers[step->out];                                               \
        EACH_GROUP {                                                                               \
            EACH_VECTOR {                                                                          \
                PUT(out + group * GROUP_VECTORS + v, AS_BITS(expression));                         \
            }                                                                                      \
        }                                                                                          \
    }

/* Defines an operation whose result is a mask. A short block's is stored as one word, because a
 * load that spans several recent stores has to wait for them. */
#define TEST(name, expression)                                                                     \
    OPERATION(name) {                                                                              \
        uint8_t *out = block->registers[step->out];                                                \
        bool is_short = block->groups <= RL_WORD_GROUPS;                                           \
        uint64_t word = 0;                                                                         \
        EACH_GROUP {                                                                               \
            unsigned bits = 0;                                                                     \
            EACH_VECTOR {                                                                          \
                bits |= (unsigned)(expression) << v * WIDTH;                                       \
            }                                                                                      \
            if (is_short) {                                                                        \
                word |= (uint64_t)bits << group * RL_GROUP;                                        \
            } else {                                                                               \
                out[MASK_BYTE(group)] = (uint8_t)bits;                                             \
            }                                                                                      \
        }                                                                                          \
        if (is_short) {                                                                            \
            memcpy(out, &word, sizeof word);                                                       \
        }                                                                                          \
    }

#define SIGN_BIT (UINT64_C(1) << 63)

/* Shifts as Lua does: to the right for a negative count, and to 0 from 64 bits on. */
INLINE naturals shift(naturals value, naturals count) {
    naturals left = (value << (count & 63)) & (naturals)WHERE(count < 64);
    naturals right = (value >> ((0 - count) & 63)) & (naturals)WHERE(0 - count < 64);
    return left | right;
}

/* Truncates. Values that do not fit are made 0 first, since converting them is undefined. */
INLINE integers to_integer(floats value) {
    integers fits = WHERE((value >= -0x1p63) & (value < 0x1p63));
    return CONVERT(AS_FLOATS(AS_BITS(value) & (naturals)fits), integers);
}

MAP(COPY, U(0))
MAP(FADD, F(0) + F(1))
MAP(FSUB, F(0) - F(1))
MAP(FMUL, F(0) * F(1))
MAP(FDIV, F(0) / F(1))
MAP(FMIN, smaller(F(0), F(1)))
MAP(FMAX, larger(F(0), F(1)))
MAP(FNEG, U(0) ^ SIGN_BIT)
MAP(FABS, U(0) & ~SIGN_BIT)
MAP(SQRT, square_root(F(0)))
MAP(FLOOR, round_down(F(0)))
MAP(ROUND_F32, round_to_f32(F(0)))
MAP(MUL_ADD, F(0) * F(1) + F(2))
MAP(MUL_SUB, F(0) * F(1) - F(2))
MAP(SUB_MUL, F(2) - F(0) * F(1))
MAP(MUL_MUL, F(0) * F(1) * F(2))
MAP(DOT, F(0) * F(1) + F(2) * F(3))
MAP(NORM, square_root(F(0) * F(1) + F(2) * F(3)))
MAP(CLAMP, larger(smaller(F(0), F(1)), F(2)))
MAP(IADD, U(0) + U(1))
MAP(ISUB, U(0) - U(1))
MAP(IMUL, U(0) * U(1))
MAP(IMIN, choose(WHERE(I(0) < I(1)), U(0), U(1)))
MAP(IMAX, choose(WHERE(I(0) > I(1)), U(0), U(1)))
MAP(AND, U(0) & U(1))
MAP(OR, U(0) | U(1))
MAP(XOR, U(0) ^ U(1))
MAP(SHIFT, shift(U(0), U(1)))
MAP(TO_FLOAT, CONVERT(I(0), floats))
MAP(TO_INTEGER, to_integer(F(0)))

TEST(FLT, less(F(0), F(1)))
TEST(FLE, less_equal(F(0), F(1)))
TEST(FEQ, equal(F(0), F(1)))
TEST(ILT, integer_less(I(0), I(1)))
TEST(IEQ, integer_equal(I(0), I(1)))

MAP(LOAD_F32, WIDEN_F32(OPERAND(floats32, 0)))
MAP(LOAD_I8, WIDEN_I8(OPERAND(integers8, 0)))
MAP(LOAD_I16, WIDEN_I16(OPERAND(integers16, 0)))
MAP(LOAD_I32, WIDEN_I32(OPERAND(integers32, 0)))
MAP(LOAD_U8, WIDEN_U8(OPERAND(naturals8, 0)))
MAP(LOAD_U16, WIDEN_U16(OPERAND(naturals16, 0)))
MAP(LOAD_U32, WIDEN_U32(OPERAND(naturals32, 0)))

/* When the result replaces operand c, a block in which no row selects b needs no work. */
OPERATION(SELECT) {
    const uint8_t *mask = block->registers[step->in[0]];
    naturals *out = block->registers[step->out];
    bool in_place = out == block->registers[step->in[2]];
    if (in_place && !rl_mask_intersects((const rl_mask *)mask, &block->live)) {
        return;
    }
    EACH_GROUP {
        unsigned bits = mask[MASK_BYTE(group)];
        EACH_VECTOR {
            PUT(out + group * GROUP_VECTORS + v, blend(bits >> v * WIDTH, U(1), U(2)));
        }
    }
}

/* Defines a store. It may read rows outside the mask and store them again unchanged, which is safe
 * because threads never share a group. */
#define STORE(name, type, store)                                                                   \
    OPERATION(name) {                                                                              \
        rl_mask rows = rl_live_rows(block, step->in[2]);                                           \
        if (!rl_mask_any(&rows)) {                                                                 \
            return;                                                                                \
        }                                                                                          \
        void *column = block->registers[step->in[0]];                                              \
        EACH_GROUP_FROM(block->first_group) {                                                      \
            unsigned bits = ((const uint8_t *)&rows)[MASK_BYTE(group)];                            \
            EACH_VECTOR {                                                                          \
                store((type *)column + group * GROUP_VECTORS + v, bits >> v * WIDTH, U(1));        \
            }                                                                                      \
        }                                                                                          \
    }

#ifndef MASKED_STORES
#define STORE_NARROW(name, type, narrow)                                                           \
    INLINE void name(void *to, unsigned bits, naturals value) {                                    \
        for (size_t row = 0; row < WIDTH; row++) {                                                 \
            type old;                                                                              \
            memcpy(&old, (char *)to + row * sizeof old, sizeof old);                               \
            type new = bits >> row & 1 ? (type)ROW(narrow, row) : old;                             \
            memcpy((char *)to + row * sizeof old, &new, sizeof old);                               \
        }                                                                                          \
    }

STORE_NARROW(store_f32, float, AS_FLOATS(value))
STORE_NARROW(store_8, uint8_t, value)
STORE_NARROW(store_16, uint16_t, value)
STORE_NARROW(store_32, uint32_t, value)

INLINE void store_64(naturals *to, unsigned bits, naturals value) {
    PUT(to, blend(bits, value, GET(naturals, to)));
}
#endif

STORE(STORE_F32, floats32, store_f32)
STORE(STORE_8, naturals8, store_8)
STORE(STORE_16, naturals16, store_16)
STORE(STORE_32, naturals32, store_32)
STORE(STORE_64, naturals, store_64)

#define ENTRY(name, ir_type, flags, cost) [RL_OP_##name] = op_##name,
rl_op_table TABLE_NAME = {RL_VECTOR_OPS(ENTRY)};

#endif
