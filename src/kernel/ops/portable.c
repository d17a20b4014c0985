/* The vector operations for any processor: two rows wide, which is what SSE2 and NEON offer. */
#include <math.h>
#include <stdint.h>

#define WIDTH 2
#define TARGET
#define TABLE_NAME rl_portable_ops

#define square_root(a) ((floats){sqrt((a)[0]), sqrt((a)[1])})
#define round_down(a) ((floats){floor((a)[0]), floor((a)[1])})
#define round_to_f32(a) __builtin_convertvector(__builtin_convertvector(a, floats32), floats)
#define smaller(a, b) ((floats)choose((integers)((a) < (b)), (naturals)(a), (naturals)(b)))
#define larger(a, b) ((floats)choose((integers)((a) > (b)), (naturals)(a), (naturals)(b)))

#define BITS(first, second) ((unsigned)(first) | (unsigned)(second) << 1)
#define less(a, b) BITS((a)[0] < (b)[0], (a)[1] < (b)[1])
#define less_equal(a, b) BITS((a)[0] <= (b)[0], (a)[1] <= (b)[1])
#define equal(a, b) BITS((a)[0] == (b)[0], (a)[1] == (b)[1])
#define integer_less less
#define integer_equal equal

/* Each value of two bits, as the vector that choose() takes. */
static const _Alignas(16) int64_t bit_vectors[4][WIDTH] = {{0, 0}, {-1, 0}, {0, -1}, {-1, -1}};
#define blend(bits, yes, no) choose(((const integers *)bit_vectors)[(bits)&3], yes, no)

#define WIDEN_F32(a) __builtin_convertvector(a, floats)
#define WIDEN_I8(a) __builtin_convertvector(a, integers)
#define WIDEN_I16 WIDEN_I8
#define WIDEN_I32 WIDEN_I8
#define WIDEN_U8 WIDEN_I8
#define WIDEN_U16 WIDEN_I8
#define WIDEN_U32 WIDEN_I8

#include "src/kernel/ops/vector_ops.h"
