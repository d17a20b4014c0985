/* The compiler extensions that the addons use, each with its twin in ISO C11. Addons cannot see the
 * core's header of these. */
#ifndef ADDON_COMPILER_H
#define ADDON_COMPILER_H

#include <relics/base.h>

/* ADDON_PREFETCH() hints that memory will be read soon. ADDON_INLINE marks a function of a hot path
 * that must be inlined, so that its constant arguments fold. ADDON_UNROLL() goes before a loop. */
#if RELICS_GNU_C_
#define ADDON_PREFETCH(address) __builtin_prefetch(address)
#define ADDON_INLINE inline __attribute__((always_inline))
#define ADDON_PRAGMA(text) _Pragma(#text)
#define ADDON_UNROLL(times) ADDON_PRAGMA(GCC unroll times)
#else
#define ADDON_PREFETCH(address) ((void)(address))
#define ADDON_INLINE inline
#define ADDON_UNROLL(times)
#endif

/* ADDON_UNFUSED takes the place of `inline` on a function that both adds and subtracts products.
 * GCC 12 vectorises those into fused instructions, even under -ffp-contract=off. */
#if RELICS_GNU_C_ && !defined(__clang__) && __GNUC__ >= 12 && defined(__FP_FAST_FMA) &&            \
    !defined(__aarch64__)
#define ADDON_UNFUSED __attribute__((noinline, optimize("no-tree-vectorize")))
#else
#define ADDON_UNFUSED inline
#endif

/* ADDON_AVX2 marks a function that may run only if ADDON_HAS_AVX2() is true. */
#if RELICS_AVX_
#define ADDON_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define ADDON_HAS_AVX2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#endif

#endif
