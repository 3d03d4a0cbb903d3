/* Seeded random numbers (SplitMix64), the same on every machine. */
#ifndef WEIR_TESTS_RANDOM_H
#define WEIR_TESTS_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Start one with `rng random = {seed};`. */
typedef struct rng {
    uint64_t state;
} rng;

static inline uint64_t rng_next(rng *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* In [0, bound). */
static inline uint32_t rng_below(rng *random, uint64_t bound)
{
    return (uint32_t)(rng_next(random) % bound);
}

/* In [low, high]. */
static inline int64_t rng_between(rng *random, int64_t low, int64_t high)
{
    return low + (int64_t)(rng_next(random) % (uint64_t)(high - low + 1));
}

static inline bool rng_chance(rng *random, unsigned percent)
{
    return rng_below(random, 100) < percent;
}

static inline void rng_fill(rng *random, void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        const uint64_t bits = rng_next(random);
        memcpy((char *)bytes + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
    }
}

#endif
