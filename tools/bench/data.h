/* Random data, and checks of where it went. Sources are cut from one endless random sequence, so
 * that the right result can be computed anywhere, by any thread, without a copy to compare with. */
#ifndef WEIR_BENCH_DATA_H
#define WEIR_BENCH_DATA_H

#include "tools/bench/bench.h"

/* What a destination holds before the run that is checked. */
#define POISON 0xa5

/* The origin of a piece that nothing should write. */
#define UNTOUCHED SIZE_MAX

/* What some buffers hold, taken one after another. `generate` writes any range of that which
 * begins and ends on an element, and is called from several threads. */
typedef struct content {
    weir_buffer *const *buffers;
    size_t buffer_count;
    void (*generate)(const void *context, size_t offset, size_t size, uint8_t *out);
    const void *context;
} content;

/* Pieces of one size, each from its own place in the random sequence. */
typedef struct piece_map {
    size_t piece_size;
    const size_t *origins; /* In pieces, or UNTOUCHED. */
} piece_map;

/* Word `index` of the random sequence: SplitMix64. */
static inline uint64_t random_word(uint64_t index)
{
    uint64_t x = (index + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

/* A number below `limit`. `*seed` moves on. */
size_t random_below(uint64_t *seed, size_t limit);

/* Writes 0 to `count` - 1 in a random order. */
void random_order(uint64_t *seed, size_t *out, size_t count);

/* Generators: the sequence itself, which needs no context, and a piece_map's pieces of it. */
void generate_random(const void *unused, size_t offset, size_t size, uint8_t *out);
void generate_pieces(const void *map, size_t offset, size_t size, uint8_t *out);

/* Each blocks until it is done. */
weir_status write_content(bench *b, const content *wanted);
weir_status poison_content(bench *b, const content *wanted);
weir_status check_content(bench *b, const content *wanted);

/* Allocates a buffer for the running case, with the start of the sequence in it. */
weir_status random_buffer(bench *b, weir_memory memory, size_t size, weir_buffer **out_buffer);

#endif
