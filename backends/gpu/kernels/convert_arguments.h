/* What the host passes to the kernels that convert. It is C for the one and C++ for the other. */
#ifndef WEIR_GPU_KERNELS_CONVERT_ARGUMENTS_H
#define WEIR_GPU_KERNELS_CONVERT_ARGUMENTS_H

#include "backends/gpu/kernels/arguments.h"
#include "hal/base/convert.h"

enum {
    WR_CONVERT_TILE_BITS = 13, /* A tile has 2^13 elements, which wait in shared memory as f32. */
    WR_CONVERT_TILE_BYTES = sizeof(float) << WR_CONVERT_TILE_BITS,
    WR_CONVERT_PATCH_ROWS = 8,
    WR_CONVERT_PATCH_THREADS = 128
};

typedef struct wr_convert_axis {
    int64_t dst_stride;
    int64_t src_stride;
    int64_t scale_stride;
    wr_divisor count;
} wr_convert_axis;

/* How one side is accessed. */
typedef struct wr_convert_access {
    uint8_t elements; /* At once: 1, 4 or 8. */
    uint8_t bytes;    /* That those make up. */
    bool misaligned;  /* Not even an element is aligned, so it goes byte by byte. */
} wr_convert_access;

/*
 * A block is cut into cells, which `axes` number. A cell is one access on each side or, in the
 * other two kernels, a block's tile; there the first two axes count tiles across and down. A task
 * is one of `parts` ranges of the cells of `batch` items.
 */
typedef struct wr_convert_arguments {
    weir_descriptor_conversion conversion;
    wr_converter converter;
    uint64_t dst;
    uint64_t src;
    uint64_t tasks;
    uint64_t batches; /* In one view. */
    uint32_t batch;
    uint32_t parts;
    uint32_t task_cells;
    wr_divisor item_cells;
    float ticks_per_element; /* The pace of one block, or 0. */
    uint32_t rank;
    uint32_t scale_rank;      /* The axes up to the last along which the factors vary. */
    uint32_t width_bits;      /* A tile has 2^width_bits elements across. */
    uint32_t src_access_bits; /* It is filled 2^src_access_bits elements at a time. */
    wr_convert_access dst_access;
    wr_convert_access src_access;
    bool placed;
    bool transposes; /* For patches. */
    bool scale_in_vectors;
    wr_convert_axis across; /* In elements: the axis with the shortest steps in the destination, */
    wr_convert_axis down;   /* and for tiles that in the source. */
    wr_convert_axis axes[WEIR_MAX_RANK];
    wr_items items;
    uint64_t lists[WEIR_DESCRIPTOR_MAX_CONVERT_INLINE / sizeof(uint64_t)];
} wr_convert_arguments;

#endif
