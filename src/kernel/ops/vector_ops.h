/* The vector operations, written once and built for each instruction set.
 *
 * After vector_types.h, the includer defines TABLE_NAME, the name of the result, and what C has no
 * operator for: square_root, round_down, round_to_f32, smaller and larger (as FMIN and FMAX); less,
 * less_equal, equal, integer_less and integer_equal, which give a bit a row; blend, which takes
 * such bits; and WIDEN_* for each narrow kind. With MASKED_STORES it defines store_* too. */
#ifndef RL_KERNEL_OPS_VECTOR_OPS_H
#define RL_KERNEL_OPS_VECTOR_OPS_H

#include <string.h>

enum { PARTS = RL_GROUP / WIDTH };

/* Where the bits of a group are among the bytes of a mask. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define MASK_BYTE(group) ((group) ^ 7)
#else
#define MASK_BYTE(group) (group)
#endif

#define OPERATION(name) TARGET static void op_##name(const rl_step *step, rl_block *block)

/* The compiler drops the operands that an operation does not mention. */
#define EACH_GROUP                                                                                 \
    const char *at[RL_OPERANDS];                                                                   \
    size_t stride[RL_OPERANDS];                                                                    \
    for (int k = 0; k < RL_OPERANDS; k++) {                                                        \
        at[k] = block->registers[step->in[k]];                                                     \
        stride[k] = step->stride[k];                                                               \
    }                                                                                              \
    for (size_t group = 0, groups = block->groups; group < groups;                                 \
         group++, at[0] += stride[0], at[1] += stride[1], at[2] += stride[2], at[3] += stride[3])

#define EACH_PART for (size_t part = 0; part < PARTS; part++)
#define OPERAND(type, k) (((const type *)at[k])[part])
#define F(k) OPERAND(floats, k)
#define I(k) OPERAND(integers, k)
#define U(k) OPERAND(naturals, k)

#define MAP(name, expression)                                                                      \
    OPERATION(name) {                                                                              \
        naturals *out = block->registers[step->out];                                               \
        EACH_GROUP {                                                                               \
            EACH_PART {                                                                            \
                out[group * PARTS + part] = (naturals)(expression);                                \
            }                                                                                      \
        }                                                                                          \
    }

#define TEST(name, expression)                                                                     \
    OPERATION(name) {                                                                              \
        uint8_t *out = block->registers[step->out];                                                \
        EACH_GROUP {                                                                               \
            unsigned bits = 0;                                                                     \
            EACH_PART {                                                                            \
                bits |= (unsigned)(expression) << part * WIDTH;                                    \
            }                                                                                      \
            out[MASK_BYTE(group)] = (uint8_t)bits;                                                 \
        }                                                                                          \
    }

#define CONVERT __builtin_convertvector
#define SIGN_BIT (UINT64_C(1) << 63)

INLINE naturals shift(naturals value, naturals count) {
    naturals left = (value << (count & 63)) & (naturals)(count < 64);
    naturals right = (value >> (-count & 63)) & (naturals)(-count < 64);
    return left | right;
}

INLINE integers to_integer(floats value) {
    integers fits = (integers)((value >= -0x1p63) & (value < 0x1p63));
    return CONVERT((floats)((integers)value & fits), integers);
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
MAP(IMIN, choose((integers)(I(0) < I(1)), U(0), U(1)))
MAP(IMAX, choose((integers)(I(0) > I(1)), U(0), U(1)))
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

OPERATION(SELECT) {
    const uint8_t *mask = block->registers[step->in[0]];
    naturals *out = block->registers[step->out];
    bool in_place = out == block->registers[step->in[2]];
    if (in_place && !rl_mask_meets((const rl_mask *)mask, &block->live)) {
        return;
    }
    EACH_GROUP {
        unsigned bits = mask[MASK_BYTE(group)];
        EACH_PART {
            out[group * PARTS + part] = blend(bits >> part * WIDTH, U(1), U(2));
        }
    }
}

/* Rows outside the mask may be read and written back. Threads never share a group. */
#define STORE(name, type, store)                                                                   \
    OPERATION(name) {                                                                              \
        rl_mask rows = rl_live_rows(block, step->in[2]);                                           \
        if (!rl_mask_meets(&rows, &rows)) {                                                        \
            return;                                                                                \
        }                                                                                          \
        void *column = block->registers[step->in[0]];                                              \
        EACH_GROUP {                                                                               \
            unsigned bits = ((const uint8_t *)&rows)[MASK_BYTE(group)];                            \
            EACH_PART {                                                                            \
                store((type *)column + group * PARTS + part, bits >> part * WIDTH, U(1));          \
            }                                                                                      \
        }                                                                                          \
    }

#ifndef MASKED_STORES
#define STORE_NARROW(name, type, narrow)                                                           \
    INLINE void name(void *to, unsigned bits, naturals value) {                                    \
        for (size_t row = 0; row < WIDTH; row++) {                                                 \
            type old;                                                                              \
            memcpy(&old, (char *)to + row * sizeof old, sizeof old);                               \
            type new = bits >> row & 1 ? (type)(narrow)[row] : old;                                \
            memcpy((char *)to + row * sizeof old, &new, sizeof old);                               \
        }                                                                                          \
    }

STORE_NARROW(store_f32, float, (floats)value)
STORE_NARROW(store_8, uint8_t, value)
STORE_NARROW(store_16, uint16_t, value)
STORE_NARROW(store_32, uint32_t, value)

INLINE void store_64(naturals *to, unsigned bits, naturals value) {
    *to = blend(bits, value, *to);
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
