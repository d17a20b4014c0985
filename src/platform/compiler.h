/* The compiler extensions that the core and the bindings use, each with its twin in ISO C11. The
 * twins apply where RELICS_GNU_C_ is 0: under RELICS_STRICT_C11, and in compilers such as MSVC.
 *
 * Two extensions shape a whole file, and so are used there under the same condition: vector types
 * in src/kernel/ops/, and computed goto in the scalar machine. */
#ifndef RL_PLATFORM_COMPILER_H
#define RL_PLATFORM_COMPILER_H

#include "relics/base.h"

#include <math.h>

/* Hints, for fast paths. RL_UNROLL() goes before a loop. */
#if RELICS_GNU_C_
#define RL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define RL_NOINLINE __attribute__((noinline))
#define RL_INLINE inline __attribute__((always_inline))
#define RL_PREFETCH(address) __builtin_prefetch(address)
#define RL_PRAGMA(text) _Pragma(#text)
#define RL_UNROLL(times) RL_PRAGMA(GCC unroll times)
#else
#define RL_LIKELY(condition) (!!(condition))
#define RL_UNLIKELY(condition) (!!(condition))
#if defined(_MSC_VER) && !defined(RELICS_STRICT_C11)
#define RL_NOINLINE __declspec(noinline)
#define RL_INLINE __forceinline
#else
#define RL_NOINLINE
#define RL_INLINE inline
#endif
#define RL_PREFETCH(address) ((void)(address))
#define RL_UNROLL(times)
#endif

/* RL_MAY_ALIAS marks a type through which memory of another type is read. RL_CLEANUP() marks a
 * variable whose address goes to `function` when its scope ends, even by a C++ exception; ISO C has
 * no twin for that. */
#if RELICS_GNU_C_
#define RL_MAY_ALIAS __attribute__((may_alias))
#define RL_CLEANUP(function) __attribute__((cleanup(function)))
#else
#define RL_MAY_ALIAS
#endif

/* An unsigned integer of 128 bits, where there is one. */
#if RELICS_GNU_C_ && defined(__SIZEOF_INT128__)
#define RL_HAS_UINT128 1
__extension__ typedef unsigned __int128 rl_uint128;
#endif

/* Returns how many bits are set. */
static RL_INLINE uint32_t rl_count_ones(uint64_t bits) {
#if RELICS_GNU_C_
    return (uint32_t)__builtin_popcountll(bits);
#else
    bits -= bits >> 1 & UINT64_MAX / 3;
    bits = (bits & UINT64_MAX / 5) + (bits >> 2 & UINT64_MAX / 5);
    return (uint32_t)(((bits + (bits >> 4)) & UINT64_MAX / 17) * (UINT64_MAX / 255) >> 56);
#endif
}

/* Returns the position of the lowest bit that is set. There must be one. */
static RL_INLINE uint32_t rl_lowest_bit(uint64_t bits) {
#if RELICS_GNU_C_
    return (uint32_t)__builtin_ctzll(bits);
#else
    return rl_count_ones(~bits & (bits - 1));
#endif
}

/* Returns the position of the highest bit that is set. There must be one. */
static RL_INLINE uint32_t rl_highest_bit(uint64_t bits) {
#if RELICS_GNU_C_
    return 63 - (uint32_t)__builtin_clzll(bits);
#else
    for (int shift = 1; shift < 64; shift *= 2) {
        bits |= bits >> shift;
    }
    return rl_count_ones(bits) - 1;
#endif
}

/* Returns the square root, correctly rounded. MinGW's library rounds it twice, through the x87, and
 * an unoptimised build would call that. */
static RL_INLINE double rl_sqrt(double value) {
#if RELICS_GNU_C_ && defined(__MINGW32__) && defined(__SSE2__)
    typedef double pair __attribute__((vector_size(16)));
    return __builtin_ia32_sqrtsd((pair){value, 0})[0];
#else
    return sqrt(value);
#endif
}

#endif
