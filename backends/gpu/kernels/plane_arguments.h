/* What the host passes to the kernels that copy planes. It is C for one and C++ for the other. */
#ifndef WEIR_GPU_KERNELS_PLANE_ARGUMENTS_H
#define WEIR_GPU_KERNELS_PLANE_ARGUMENTS_H

#include "backends/gpu/kernels/arguments.h"

enum {
    WR_X,
    WR_Y
};

enum {
    WR_MAX_INNER_RANK = 3
};

/* One or more axes as one coordinate. On its own side of the copy they have a single stride. */
typedef struct wr_coordinate {
    uint32_t count;
    int32_t step;        /* That stride. */
    int32_t stride;      /* Of the outermost of the axes, on the other side. */
    uint32_t inner_rank; /* The number of the others. */
} wr_coordinate;

typedef struct wr_inner_axis {
    int32_t stride; /* On the other side. */
    wr_divisor count;
} wr_inner_axis;

/*
 * A strided block as a stack of planes. In each, x runs along the destination and y along the
 * source. What every kernel reads comes first: each further line of arguments delays its start.
 */
typedef struct wr_planes {
    uint64_t dst;
    uint64_t src;
    wr_coordinate coordinates[2];
    int64_t dst_stride; /* Of the outermost axis of the stack. */
    int64_t src_stride;
    uint32_t stack_rank; /* The number of its other axes. */
    uint32_t unit;       /* Bytes at each position. */
    wr_inner_axis inner[WR_MAX_INNER_RANK][2];
    wr_general_axis stack[WEIR_MAX_RANK];
} wr_planes;

/*
 * The patch kernel's shapes, in the order in which they are tried. Each has a kernel of its own,
 * since to choose among them would delay the start of a small copy. The columns are:
 *
 *     the bytes in a unit, in a load and in a store;
 *     the units along x and along y;
 *     the threads of a block, and how many of them lie side by side along x;
 *     the KiB for each multiprocessor up to which it beats the shapes and kernels after it;
 *     the bytes of an extent from which it does so at any size, or 0;
 *     and the bytes of a row of the destination up to which it does, likewise.
 */
/* clang-format off */
#define WR_PATCH_SHAPES(X)                              \
    /* Three channels, from pixels to planes, */        \
    X( 1,  8,  8,   8, 3,   128, 32,     0,   1,  0)    \
    X( 2,  8,  8,   4, 3,   128, 32,     0,   1,  0)    \
    X( 4, 16, 16,   4, 3,   128, 32,     0,   1,  0)    \
    /* and back. */                                     \
    X( 1,  4,  4,   3, 4,   128, 32,     0,   1,  0)    \
    X( 2,  4,  4,   3, 2,   128, 32,     0,   1,  0)    \
    /* Squares. Small ones busy more threads. */        \
    X( 1,  4,  4,   4, 4,   128, 16,    12,   0,  0)    \
    X( 2,  8,  8,   4, 4,   128,  8,    16,   0,  0)    \
    X( 4,  8,  8,   2, 2,   128,  8,    12,   0,  0)    \
    X( 1,  8,  8,   8, 8,   128,  8,   256,   0,  0)    \
    X( 2, 16, 16,   8, 8,    64,  4,   256,   0, 96)    \
    X( 4, 16, 16,   4, 4,    64,  4,   256,   0, 96)    \
    X( 8, 16, 16,   2, 2,    64,  4,   256,   0, 96)    \
    /* Only one side is aligned. */                     \
    X( 1,  1,  8,   8, 1,   128, 16,     8,   0,  0)    \
    X( 1,  4,  1,   1, 4,   128, 32,     8,   0,  0)    \
    X( 2,  8,  2,   1, 4,   128, 32,    16,   0,  0)    \
    X( 2,  2,  8,   4, 1,   128,  4,    16,   0,  0)    \
    X( 4, 16,  4,   1, 4,   128, 32,   128,   0,  0)    \
    /* Units go by themselves, at any strides. */       \
    X( 1,  1,  1,   1, 4,   128, 32,     8,   0,  0)    \
    X( 2,  2,  2,   1, 4,   128, 16,     8,   0,  0)    \
    X( 4,  4,  4,   1, 4,   128, 16,    16, 120,  0)    \
    X( 8,  8,  8,   1, 4,   128, 16,    32, 120,  0)    \
    X(16, 16, 16,   1, 2,   128, 32,   256,  48,  0)    \
    X( 1,  1,  1,   1, 1,   128, 16,     2,   0,  0)    \
    X( 2,  2,  2,   1, 1,   128, 16,     4,   0,  0)    \
    X( 4,  4,  4,   1, 1,   128, 16,    16,   0,  0)
/* clang-format on */

#define WR_PATCH_KERNEL(unit, load, store, width, height, ...)                                     \
    weir_copy_patches_##unit##_##load##_##store##_##width##x##height

/* The transpose kernel likewise has one for each of these sizes of unit, in bits. */
#define WR_TRANSPOSE_UNITS(X) X(8) X(16) X(32) X(64)

#define WR_COUNT_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum {
    WR_PATCH_SHAPE_COUNT = WR_PATCH_SHAPES(WR_COUNT_ONE),
    WR_TRANSPOSE_UNIT_COUNT = WR_TRANSPOSE_UNITS(WR_COUNT_ONE),
    WR_WARP = 32,
    WR_MAX_PATCH_THREADS = 128,
    WR_MAX_TRANSPOSE_THREADS = 256
};

/* The grid's dimensions are x, y and the stack. */
typedef struct wr_patches {
    uint32_t x_bits;     /* A block has 2^x_bits threads along x, */
    uint32_t y_bits;     /* and likewise along y. */
    int32_t load_stride; /* From each of a thread's loads to the next. */
    int32_t store_stride;
    wr_planes planes;
} wr_patches;

/*
 * A block transposes `width` units along x by `height` along y. Blocks are numbered down a band of
 * a few, then along x, then through the bands, and last through the stack.
 */
typedef struct wr_transpose {
    uint64_t first_load; /* The lowest address from which a thread may load all its words, */
    uint64_t load_range; /* and how much higher the highest is. */
    uint32_t width;
    uint32_t height;
    uint32_t store_mask; /* A row is written from where these bits of its address are 0, */
    uint32_t halo;       /* which is at most this many units before the block's first x. */
    uint32_t rows;       /* In shared memory, one for each x. */
    uint32_t pitch;
    wr_divisor band_blocks;
    wr_divisor x_blocks;
    wr_divisor bands;
    wr_divisor src_vectors; /* In a row that is read, */
    wr_divisor dst_vectors; /* and in one that is written. */
    wr_planes planes;
} wr_transpose;

#endif
