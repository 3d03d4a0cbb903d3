/*
 * Runs the GPU kernels' own source on the CPU. The threads of a block are fibers, which take turns
 * from barrier to barrier, forwards in one block and backwards in the next.
 */
#ifndef WEIR_TESTS_KERNELS_EMULATOR_H
#define WEIR_TESTS_KERNELS_EMULATOR_H

#ifdef __cplusplus
extern "C" {
#endif

#include "backends/gpu/kernels/launch.h"

typedef struct emulator {
    /* Within `size` bytes of `watched`, only those that `allowed` marks may be touched. */
    const unsigned char *watched;
    const unsigned char *allowed;
    size_t size;
    /* If set, only the first and the last block of each launch run. */
    bool ends_only;

    unsigned launches[WR_KERNEL_COUNT];
    uint32_t most_blocks;
    uint64_t longest_block; /* In nanoseconds. Only dozing takes time. */
} emulator;

/* A launch fails if it is beyond a GPU's limits, or makes a misaligned or forbidden access. */
wr_kernels emulator_kernels(emulator *device, uint32_t multiprocessors);

#ifdef __cplusplus
}
#endif

#endif
