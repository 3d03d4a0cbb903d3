/*
 * One network does it all. Zipping the first half of n elements with the second moves element i to
 * 2i mod (n - 1), so log2(r) such rounds transpose r rows, and as many unzips turn them back.
 * Vectors have 16 bytes, which every processor has and which keep up with memory.
 */
#include "hal/base/cpu/transpose.h"

#include "hal/base/arithmetic.h"

#include <string.h>

/* Sizes and counts must reach these as constants, or the vectors will not stay in registers. */
#define SPECIALISED static inline __attribute__((always_inline))

#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define SHUFFLE(type, a, b, ...) (vector) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define SHUFFLE(type, a, b, ...)                                                                   \
    (vector) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

enum {
    VECTOR = 16,
    MAX_CHANNELS = 4
};

typedef uint8_t vector __attribute__((vector_size(VECTOR)));
typedef uint16_t vector16 __attribute__((vector_size(VECTOR)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR)));
typedef uint64_t vector64 __attribute__((vector_size(VECTOR)));

SPECIALISED void zip(int64_t size, vector a, vector b, vector *low, vector *high)
{
    if (size == 1) {
        *low = SHUFFLE(vector, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        *high = SHUFFLE(vector, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (size == 2) {
        *low = SHUFFLE(vector16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        *high = SHUFFLE(vector16, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (size == 4) {
        *low = SHUFFLE(vector32, a, b, 0, 4, 1, 5);
        *high = SHUFFLE(vector32, a, b, 2, 6, 3, 7);
    } else {
        *low = SHUFFLE(vector64, a, b, 0, 2);
        *high = SHUFFLE(vector64, a, b, 1, 3);
    }
}

SPECIALISED void unzip(int64_t size, vector a, vector b, vector *even, vector *odd)
{
    if (size == 1) {
        *even = SHUFFLE(vector, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        *odd = SHUFFLE(vector, a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    } else if (size == 2) {
        *even = SHUFFLE(vector16, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
        *odd = SHUFFLE(vector16, a, b, 1, 3, 5, 7, 9, 11, 13, 15);
    } else {
        *even = SHUFFLE(vector32, a, b, 0, 2, 4, 6);
        *odd = SHUFFLE(vector32, a, b, 1, 3, 5, 7);
    }
}

/* Transposes `rows` rows that fill `count` vectors or, if not `forward`, undoes that. */
SPECIALISED void network(int64_t size, vector *vectors, int64_t count, int64_t rows, bool forward)
{
    const int rounds = __builtin_ctzll((unsigned long long)rows);
    const int64_t half = count / 2;
    UNROLLED
    for (int round = 0; round < rounds; round++) {
        vector next[VECTOR];
        UNROLLED
        for (int64_t k = 0; k < half; k++) {
            if (forward)
                zip(size, vectors[k], vectors[k + half], &next[2 * k], &next[2 * k + 1]);
            else
                unzip(size, vectors[2 * k], vectors[2 * k + 1], &next[k], &next[k + half]);
        }
        UNROLLED
        for (int64_t k = 0; k < count; k++)
            vectors[k] = next[k];
    }
}

/* The start of the group after the one at `at`. The last steps back, so as to be whole. */
static inline int64_t next_group(int64_t at, int64_t group, int64_t end)
{
    return at + group == end ? end : WR_MIN(at + group, end - group);
}

/*
 * Rows that are a power of two apart evict each other from the cache, so the tile is put together
 * in a buffer, and only a few rows of either side are in use at once.
 */
SPECIALISED void transpose_squares(const wr_tile *tile, int64_t size)
{
    _Alignas(64) unsigned char buffer[WR_TILE_BYTES];
    const int64_t lanes = VECTOR / size;
    const int64_t width = tile->width;
    const int64_t height = tile->height;
    const unsigned char *src = tile->src;
    for (int64_t i = 0; i < width; i = next_group(i, lanes, width)) {
        for (int64_t j = 0; j < height; j = next_group(j, lanes, height)) {
            vector square[VECTOR];
            UNROLLED
            for (int64_t k = 0; k < lanes; k++)
                memcpy(&square[k], src + tile->src_rows[i + k] + j * size, VECTOR);
            network(size, square, lanes, lanes, true);
            UNROLLED
            for (int64_t k = 0; k < lanes; k++)
                memcpy(buffer + ((j + k) * width + i) * size, &square[k], VECTOR);
        }
    }
    for (int64_t j = 0; j < height; j++)
        memcpy(tile->dst + tile->dst_rows[j], buffer + j * width * size, (size_t)(width * size));
}

/* From pixels of a few channels to planes or, if not `to_planes`, back. */
SPECIALISED void transpose_pixels(const wr_tile *tile, int64_t size, int64_t channels,
                                  bool to_planes)
{
    const int64_t group = 2 * (VECTOR / size);
    const int64_t pixels = to_planes ? tile->width : tile->height;
    for (int64_t at = 0; at < pixels; at = next_group(at, group, pixels)) {
        vector vectors[2 * MAX_CHANNELS];
        UNROLLED
        for (int64_t k = 0; k < 2 * channels; k++) {
            const int64_t offset = to_planes ? tile->src_rows[at] + k * VECTOR
                                             : tile->src_rows[k / 2] + at * size + k % 2 * VECTOR;
            memcpy(&vectors[k], tile->src + offset, VECTOR);
        }
        network(size, vectors, 2 * channels, group, to_planes);
        UNROLLED
        for (int64_t k = 0; k < 2 * channels; k++) {
            const int64_t offset = to_planes ? tile->dst_rows[k / 2] + at * size + k % 2 * VECTOR
                                             : tile->dst_rows[at] + k * VECTOR;
            memcpy(tile->dst + offset, &vectors[k], VECTOR);
        }
    }
}

SPECIALISED bool transpose_if_pixels(const wr_tile *tile, int64_t size, bool to_planes)
{
    const int64_t channels = to_planes ? tile->height : tile->width;
    const int64_t pixels = to_planes ? tile->width : tile->height;
    if (channels < 2 || channels > MAX_CHANNELS || pixels < 2 * (VECTOR / size) ||
        (to_planes ? tile->src_row_step : tile->dst_row_step) != channels * size)
        return false;
    if (channels == 2)
        transpose_pixels(tile, size, 2, to_planes);
    else if (channels == 3)
        transpose_pixels(tile, size, 3, to_planes);
    else
        transpose_pixels(tile, size, MAX_CHANNELS, to_planes);
    return true;
}

SPECIALISED bool transpose(const wr_tile *tile, int64_t size)
{
    if (size < 8 &&
        (transpose_if_pixels(tile, size, true) || transpose_if_pixels(tile, size, false)))
        return true;
    if (WR_MIN(tile->width, tile->height) < VECTOR / size)
        return false;
    transpose_squares(tile, size);
    return true;
}

bool wr_tile_transpose(const wr_tile *tile)
{
    if (tile->dst_step != tile->element_size || tile->src_step != tile->element_size)
        return false;
    switch (tile->element_size) {
    case 1:
        return transpose(tile, 1);
    case 2:
        return transpose(tile, 2);
    case 4:
        return transpose(tile, 4);
    case 8:
        return transpose(tile, 8);
    default:
        return false;
    }
}
