/* The world's random number generator. It is xoshiro256**, seeded and scaled so that it gives the
 * same numbers as Lua's math.random. */
#include "src/world/change.h"

static uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

uint64_t relics_world_random(relics_world *world) {
    uint64_t *s = world->random;
    uint64_t result = rotate(s[1] * 5, 7) * 9;
    uint64_t shifted = s[1] << 17;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = rotate(s[3], 45);
    return result;
}

void rl_random_seed(relics_world *world, uint64_t value) {
    world->random[0] = value;
    world->random[1] = 0xff;
    for (int i = 0; i < 16; i++) {
        relics_world_random(world);
    }
}

double rl_random_float(relics_world *world) {
    return (double)(relics_world_random(world) >> 11) * 0x1p-53;
}

int64_t rl_random_between(relics_world *world, int64_t low, int64_t high) {
    uint64_t span = (uint64_t)high - (uint64_t)low;
    uint64_t mask = span;
    for (int shift = 1; shift < 64; shift *= 2) {
        mask |= mask >> shift;
    }
    /* Rejection sampling, which has no bias. */
    uint64_t offset;
    do {
        offset = relics_world_random(world) & mask;
    } while (offset > span);
    return (int64_t)((uint64_t)low + offset);
}
