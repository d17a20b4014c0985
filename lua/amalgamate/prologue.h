/* The build flags, as pragmas. They come first, because GCC does not inline a function that was
 * declared under other options.
 *
 * Kernels must round exactly as Lua does, so no operation may be reordered, and no multiplication
 * fused with an addition. */
#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || defined(__ASSOCIATIVE_MATH__) ||              \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) ||                                \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Relics needs exact arithmetic: compile this file without -ffast-math, -Ofast or /fp:fast"
#endif
#if defined(__i386__) && !defined(__SSE2_MATH__) || defined(_M_IX86_FP) && _M_IX86_FP < 2
#error "Relics needs exact arithmetic, which x87 is not: compile this file with -msse2 -mfpmath=sse"
#endif

#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off", "no-math-errno", "no-trapping-math")
/* At -O2, GCC leaves the short loops of the vector operations rolled, which makes some 40% slower.
 */
#if defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#pragma GCC optimize("O3")
#endif
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

/* Private functions are static here, and a file may not need them all. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic ignored "-Wunused-function"
#endif
/* Once it can inline across files, GCC suspects arrays of which only a part is filled and read. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
