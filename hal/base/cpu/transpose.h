/* Transposes of small tiles, in vector registers. */
#ifndef WEIR_BASE_CPU_TRANSPOSE_H
#define WEIR_BASE_CPU_TRANSPOSE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    WR_TILE_BYTES = 32768,
    WR_TILE_MAX_SIDE = 1024
};

/*
 * Element (i, j), for i below `width` and j below `height`, goes from
 * `src + src_rows[i] + j * src_step` to `dst + dst_rows[j] + i * dst_step`. Unless an element is
 * longer than 8 bytes, the tile has at most WR_TILE_BYTES.
 */
typedef struct wr_tile {
    unsigned char *dst;
    const unsigned char *src;
    int64_t element_size;
    int64_t width;
    int64_t height;
    int64_t dst_step;
    int64_t src_step;
    int64_t dst_row_step; /* If the rows are known to be evenly spaced; else 0. */
    int64_t src_row_step;
    int64_t src_rows[WR_TILE_MAX_SIDE];
    int64_t dst_rows[WR_TILE_MAX_SIDE];
} wr_tile;

/* False, with nothing done, if vectors do not suit the tile. */
bool wr_tile_transpose(const wr_tile *tile);

#endif
