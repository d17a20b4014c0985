/* The vector operations for any processor: two rows wide, which is what SSE2 and NEON offer. */
#define WIDTH 2
#define TARGET
#define TABLE_NAME rl_portable_ops
#include "src/kernel/ops/vector_types.h"

#include <math.h>

INLINE floats square_root(floats a) {
    return (floats){sqrt(a[0]), sqrt(a[1])};
}

INLINE floats round_down(floats a) {
    return (floats){floor(a[0]), floor(a[1])};
}

INLINE floats round_to_f32(floats a) {
    return __builtin_convertvector(__builtin_convertvector(a, floats32), floats);
}

INLINE floats smaller(floats a, floats b) {
    return (floats)choose((integers)(a < b), (naturals)a, (naturals)b);
}

INLINE floats larger(floats a, floats b) {
    return (floats)choose((integers)(a > b), (naturals)a, (naturals)b);
}

#define COMPARISON(name, type, operator)                                                           \
    INLINE unsigned name(type a, type b) {                                                         \
        return (unsigned)(a[0] operator b[0]) | (unsigned)(a[1] operator b[1]) << 1;               \
    }

COMPARISON(less, floats, <)
COMPARISON(less_equal, floats, <=)
COMPARISON(equal, floats, ==)
COMPARISON(integer_less, integers, <)
COMPARISON(integer_equal, integers, ==)

INLINE naturals blend(unsigned bits, naturals yes, naturals no) {
    static const integers spread[] = {{0, 0}, {-1, 0}, {0, -1}, {-1, -1}};
    return choose(spread[bits & 3], yes, no);
}

#define WIDEN_F32(a) __builtin_convertvector(a, floats)
#define WIDEN_I8(a) __builtin_convertvector(a, integers)
#define WIDEN_I16 WIDEN_I8
#define WIDEN_I32 WIDEN_I8
#define WIDEN_U8 WIDEN_I8
#define WIDEN_U16 WIDEN_I8
#define WIDEN_U32 WIDEN_I8

#include "src/kernel/ops/vector_ops.h"
