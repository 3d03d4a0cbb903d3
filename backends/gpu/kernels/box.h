/* The shape of a tile: a box that is long both in the source and in the destination. */
#ifndef WEIR_GPU_KERNELS_BOX_H
#define WEIR_GPU_KERNELS_BOX_H

#include "backends/gpu/kernels/arguments.h"

typedef struct wr_box_axis {
    int64_t count; /* In the block. */
    int64_t dst_stride;
    int64_t src_stride;
    int64_t extent; /* In the tile. */
} wr_box_axis;

typedef struct wr_box {
    uint32_t unit;
    uint32_t rank;
    wr_box_axis axes[WR_MAX_TILE_RANK]; /* In the destination's order. */
    /* A power of two that divides where each side's long stretches begin. */
    int64_t dst_alignment;
    int64_t src_alignment;
    uint32_t row_threads;       /* The most threads that a row may need. */
    bool in_words;              /* Rows are contiguous, and units smaller than a word. */
    uint32_t column_rank;       /* The first axes, which make a row. */
    int64_t last_column_extent; /* It divides the extent of the last of them. */
} wr_box;

/* Chooses a tile of at most WR_TILE_BYTES. */
void wr_box_choose(const weir_descriptor_move *move, uint32_t row_threads, wr_box *box);

/* Makes a tile of more than one unit smaller: about `percent` of what it was, which is below 100.
 */
void wr_box_shrink(wr_box *box, uint32_t percent);

/* Lists axes in rising order of their stride in the source, with those that have none last. */
void wr_source_order(const wr_box_axis *axes, uint32_t rank, uint8_t *order);

#endif
