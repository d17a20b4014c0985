/* The two atomic types that a kernel's threads share. C11 makes atomics optional, and without any
 * RL_HAS_ATOMICS is 0: the types are then plain, and kernels stay on one thread. */
#ifndef RL_PLATFORM_ATOMICS_H
#define RL_PLATFORM_ATOMICS_H

#include <stdint.h>

/* An rl_atomic_word is loaded and stored with no ordering. RL_ATOMIC_ADD() adds to an
 * rl_atomic_counter, and gives its old value. */
#if !defined(__STDC_NO_ATOMICS__)
#include <stdatomic.h>
#define RL_HAS_ATOMICS 1
typedef _Atomic uint64_t rl_atomic_word;
typedef atomic_uint rl_atomic_counter;
#define RL_ATOMIC_LOAD(word) atomic_load_explicit(word, memory_order_relaxed)
#define RL_ATOMIC_STORE(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define RL_ATOMIC_ADD(counter, amount) atomic_fetch_add(counter, amount)
#else
/* MSVC does not split an aligned volatile access on a 64-bit processor. */
typedef volatile uint64_t rl_atomic_word;
typedef volatile long rl_atomic_counter;
#define RL_ATOMIC_LOAD(word) (*(word))
#define RL_ATOMIC_STORE(word, value) ((void)(*(word) = (value)))
#if defined(_MSC_VER) && defined(_WIN64) && !defined(RELICS_STRICT_C11)
#include <intrin.h>
#define RL_HAS_ATOMICS 1
#define RL_ATOMIC_ADD(counter, amount) ((unsigned)_InterlockedExchangeAdd(counter, (long)(amount)))
#else
#define RL_HAS_ATOMICS 0
#define RL_ATOMIC_ADD(counter, amount) ((unsigned)(*(counter) += (long)(amount)) - (amount))
#endif
#endif

#endif
