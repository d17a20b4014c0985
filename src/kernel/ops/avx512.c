/* The vector operations for x86-64 processors with AVX-512, where a group is one vector. */
#include "src/kernel/ops/ops.h"

#if RELICS_AVX_
#include <immintrin.h>

#define WIDTH 8
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl")))
#define TABLE_NAME rl_avx512_ops

#define square_root _mm512_sqrt_pd
#define round_down _mm512_floor_pd
#define round_to_f32(a) _mm512_cvtps_pd(_mm512_cvtpd_ps(a))
#define smaller _mm512_min_pd
#define larger _mm512_max_pd
#define less(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define less_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define integer_less(a, b) _mm512_cmplt_epi64_mask((__m512i)(a), (__m512i)(b))
#define integer_equal(a, b) _mm512_cmpeq_epi64_mask((__m512i)(a), (__m512i)(b))
#define blend(bits, yes, no)                                                                       \
    (naturals) _mm512_mask_blend_epi64((__mmask8)(bits), (__m512i)(no), (__m512i)(yes))

#define WIDEN_F32 _mm512_cvtps_pd
#define WIDEN_I8(a) _mm512_cvtepi8_epi64(_mm_cvtsi64_si128((int64_t)(a)))
#define WIDEN_I16(a) _mm512_cvtepi16_epi64((__m128i)(a))
#define WIDEN_I32(a) _mm512_cvtepi32_epi64((__m256i)(a))
#define WIDEN_U8(a) _mm512_cvtepu8_epi64(_mm_cvtsi64_si128((int64_t)(a)))
#define WIDEN_U16(a) _mm512_cvtepu16_epi64((__m128i)(a))
#define WIDEN_U32(a) _mm512_cvtepu32_epi64((__m256i)(a))

#define MASKED_STORES
#define store_f32(to, bits, a)                                                                     \
    _mm256_mask_store_ps((float *)(to), (__mmask8)(bits), _mm512_cvtpd_ps((floats)(a)))
#define store_8(to, bits, a) _mm512_mask_cvtepi64_storeu_epi8(to, (__mmask8)(bits), (__m512i)(a))
#define store_16(to, bits, a) _mm512_mask_cvtepi64_storeu_epi16(to, (__mmask8)(bits), (__m512i)(a))
#define store_32(to, bits, a) _mm512_mask_cvtepi64_storeu_epi32(to, (__mmask8)(bits), (__m512i)(a))
#define store_64(to, bits, a) _mm512_mask_store_epi64(to, (__mmask8)(bits), (__m512i)(a))

#include "src/kernel/ops/vector_ops.h"
#endif
