/* The measured numbers by which a kernel and its geometry are chosen. */
#ifndef WEIR_GPU_KERNELS_TUNING_H
#define WEIR_GPU_KERNELS_TUNING_H

enum {
    /* Threads in a block, unless blocks are limited: those few are as large as can be. */
    WR_RUN_THREADS = 256,
    WR_RESIDENT_THREADS = 1024,
    WR_TILES_EACH = 3,
    WR_OVERLAP_PERCENT = 15,

    /* A task of the run kernel has up to this many rounds, over which to spread its look-ups, */
    WR_TASK_ROUNDS = 2,
    /* as long as each multiprocessor still gets this many tasks. */
    WR_TASKS_EACH = 3,
    /* From this many slots on, a misaligned run is realigned and not copied in narrow slots. */
    WR_RAGGED_SLOTS = 16,

    /* Less than this is not worth planning tiles for: in all, and in one item. */
    WR_TILED_BYTES = 128 * 1024,
    WR_TILED_ITEM_BYTES = 4096,
    /* Runs this long need no tiles. */
    WR_LONG_ALIGNED_RUN = 128,
    WR_LONG_RAGGED_RUN = 512,
    WR_TILE_BYTES = 32 * 1024,
    /* The length of a tile in the destination, in percent of that in the source. */
    WR_ALIGNED_ASPECT = 100,
    WR_RAGGED_ASPECT = 200,
    WR_LONG_SIDE = 512,
    WR_SHORT_ROW = 256
};

#endif
