/* The measured numbers by which a kernel and its geometry are chosen. */
#ifndef WEIR_GPU_KERNELS_TUNING_H
#define WEIR_GPU_KERNELS_TUNING_H

enum {
    /* Blocks that fill the bus. Each keeps a multiprocessor from the caller's work. */
    WR_BUS_BLOCKS = 4,
    /* One block fewer fills it with writes, if a launch has this many bytes to make up its start.
     */
    WR_LONG_BUS_WRITE = 16 << 20,

    /* Threads in a block, unless blocks are limited: those few are as large as can be. */
    WR_ROW_THREADS = 64,
    WR_GENERAL_THREADS = 256,

    /* A task of the general kernel has up to this many rounds, or that many if it takes columns, */
    WR_TASK_ROUNDS = 2,
    WR_COLUMN_ROUNDS = 16,
    /* as long as each multiprocessor still gets this many tasks. */
    WR_TASKS_EACH = 3,
    /* Items that are closer than this many bytes are taken as columns. */
    WR_COLUMN_BYTES = 64,
    /* From this many cells on, a misaligned extent is realigned and not copied in narrow cells. */
    WR_RAGGED_CELLS = 16,

    /* From this extent on, all the threads of a block of patches go along the destination. */
    WR_UNBROKEN_EXTENT = 256,

    /* A copy of up to this many bytes for each multiprocessor is transposed in smaller blocks. */
    WR_SMALL_TRANSPOSE = 256 * 1024,

    /* Less than this is not worth planning tiles for: in all, and in one item. */
    WR_TILED_BYTES = 128 * 1024,
    WR_TILED_ITEM_BYTES = 4096,
    /* Extents this long need no tiles. */
    WR_LONG_ALIGNED_EXTENT = 128,
    WR_LONG_RAGGED_EXTENT = 768,

    WR_TILE_BYTES = 32 * 1024,
    /* The length of a tile in a misaligned destination, in percent of that in the source. */
    WR_RAGGED_ASPECT = 300,
    /* Tiles for a block. With many more, neighbours drift apart and stop sharing the cache. */
    WR_TILES_EACH = 3,
    /* A block whose walks have no more axes than this starts quickly, and takes one tile less. */
    WR_FEW_AXES = 4,
    /* Threads of the tile kernel that a multiprocessor has registers for. */
    WR_RESIDENT_THREADS = 1024
};

#endif
