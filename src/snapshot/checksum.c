/* The XXH64 hash function, from its specification. It gives the same result on every machine. */
#include "src/snapshot/format.h"

#define PRIME_1 UINT64_C(0x9e3779b185ebca87)
#define PRIME_2 UINT64_C(0xc2b2ae3d27d4eb4f)
#define PRIME_3 UINT64_C(0x165667b19e3779f9)
#define PRIME_4 UINT64_C(0x85ebca77c2b2ae63)
#define PRIME_5 UINT64_C(0x27d4eb2f165667c5)

enum { STRIPE = 32 };

static uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static uint64_t absorb(uint64_t sum, uint64_t word) {
    return rotate(sum + word * PRIME_2, 31) * PRIME_1;
}

static uint64_t sum_stripes(const unsigned char *bytes, size_t count) {
    uint64_t sums[4] = {PRIME_1 + PRIME_2, PRIME_2, 0, 0 - PRIME_1};
    for (size_t stripe = 0; stripe < count; stripe++) {
        for (size_t i = 0; i < 4; i++) {
            sums[i] = absorb(sums[i], rl_get_u64(bytes, 4 * stripe + i));
        }
    }
    uint64_t hash =
        rotate(sums[0], 1) + rotate(sums[1], 7) + rotate(sums[2], 12) + rotate(sums[3], 18);
    for (size_t i = 0; i < 4; i++) {
        hash = (hash ^ absorb(0, sums[i])) * PRIME_1 + PRIME_4;
    }
    return hash;
}

uint64_t rl_checksum(const void *bytes, size_t size) {
    const unsigned char *at = bytes;
    const unsigned char *end = at + size;
    uint64_t hash = (size < STRIPE ? PRIME_5 : sum_stripes(at, size / STRIPE)) + size;
    for (at = end - size % STRIPE; end - at >= 8; at += 8) {
        hash = rotate(hash ^ absorb(0, rl_get_u64(at, 0)), 27) * PRIME_1 + PRIME_4;
    }
    if (end - at >= 4) {
        hash = rotate(hash ^ rl_get_u32(at, 0) * PRIME_1, 23) * PRIME_2 + PRIME_3;
        at += 4;
    }
    for (; at < end; at++) {
        hash = rotate(hash ^ *at * PRIME_5, 11) * PRIME_1;
    }
    hash = (hash ^ hash >> 33) * PRIME_2;
    hash = (hash ^ hash >> 29) * PRIME_3;
    return hash ^ hash >> 32;
}
