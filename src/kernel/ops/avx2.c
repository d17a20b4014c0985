/* The vector operations for x86-64 processors with AVX2. */
#include "src/kernel/ops/ops.h"

#if RELICS_AVX_
#include <immintrin.h>

#define WIDTH 4
#define TARGET __attribute__((target("avx2")))
#define TABLE_NAME rl_avx2_ops

#define square_root _mm256_sqrt_pd
#define round_down _mm256_floor_pd
#define round_to_f32(a) _mm256_cvtps_pd(_mm256_cvtpd_ps(a))
#define smaller _mm256_min_pd
#define larger _mm256_max_pd
#define less(a, b) _mm256_movemask_pd((floats)((a) < (b)))
#define less_equal(a, b) _mm256_movemask_pd((floats)((a) <= (b)))
#define equal(a, b) _mm256_movemask_pd((floats)((a) == (b)))
#define integer_less less
#define integer_equal equal

/* The instruction selects by sign, so each row's bit is shifted into its sign bit. */
#define blend(bits, yes, no)                                                                       \
    ((naturals)_mm256_blendv_pd((floats)(no), (floats)(yes), (floats)SIGNS(bits)))
#define SIGNS(bits) ((naturals){bits, bits, bits, bits} << (naturals){63, 62, 61, 60})

#define WIDEN_F32 _mm256_cvtps_pd
#define WIDEN_I8(a) _mm256_cvtepi8_epi64(_mm_cvtsi32_si128((int32_t)(a)))
#define WIDEN_I16(a) _mm256_cvtepi16_epi64(_mm_cvtsi64_si128((int64_t)(a)))
#define WIDEN_I32(a) _mm256_cvtepi32_epi64((__m128i)(a))
#define WIDEN_U8(a) _mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int32_t)(a)))
#define WIDEN_U16(a) _mm256_cvtepu16_epi64(_mm_cvtsi64_si128((int64_t)(a)))
#define WIDEN_U32(a) _mm256_cvtepu32_epi64((__m128i)(a))

#include "src/kernel/ops/vector_ops.h"
#endif
