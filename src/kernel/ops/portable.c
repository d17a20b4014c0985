/* The vector operations for any processor: two rows wide, which is what SSE2, NEON and
 * WebAssembly offer. In ISO C they are one row wide, and left to the compiler to vectorise. */
#include "src/kernel/ops/ops.h"

/* WebAssembly's SIMD is enabled for this file alone. With -msimd128, Clang 14 vectorises other code
 * wrongly: it moves a load that it has made into a splat past a store to the same address. */
#if RELICS_GNU_C_ && defined(__wasm__)
#define TARGET __attribute__((target("simd128")))
#else
#define TARGET
#endif
#define TABLE_NAME rl_portable_ops

#if RELICS_GNU_C_
#define WIDTH 2
#define square_root(a) ((floats){rl_sqrt((a)[0]), rl_sqrt((a)[1])})
#define round_down(a) ((floats){floor((a)[0]), floor((a)[1])})
#define COMPARE(a, operator, b)                                                                    \
    ((unsigned)((a)[0] operator(b)[0]) | (unsigned)((a)[1] operator(b)[1]) << 1)

/* Each value of two bits, as the vector that choose() takes. */
static const _Alignas(16) int64_t bit_vectors[4][WIDTH] = {{0, 0}, {-1, 0}, {0, -1}, {-1, -1}};
#define blend(bits, yes, no) choose(((const integers *)bit_vectors)[(bits)&3], yes, no)
#else
#define WIDTH 1
#define square_root rl_sqrt
#define round_down floor
#define COMPARE(a, operator, b) ((a) operator(b))
#define blend(bits, yes, no) choose(WHERE((bits)&1), yes, no)
#endif

#define round_to_f32(a) CONVERT(CONVERT(a, floats32), floats)
#define smaller(a, b) AS_FLOATS(choose(WHERE((a) < (b)), AS_BITS(a), AS_BITS(b)))
#define larger(a, b) AS_FLOATS(choose(WHERE((a) > (b)), AS_BITS(a), AS_BITS(b)))

#define less(a, b) COMPARE(a, <, b)
#define less_equal(a, b) COMPARE(a, <=, b)
#define equal(a, b) COMPARE(a, ==, b)
#define integer_less less
#define integer_equal equal

#define WIDEN_F32(a) CONVERT(a, floats)
#define WIDEN_I8(a) CONVERT(a, integers)
#define WIDEN_I16 WIDEN_I8
#define WIDEN_I32 WIDEN_I8
#define WIDEN_U8 WIDEN_I8
#define WIDEN_U16 WIDEN_I8
#define WIDEN_U32 WIDEN_I8

#include "src/kernel/ops/vector_ops.h"
