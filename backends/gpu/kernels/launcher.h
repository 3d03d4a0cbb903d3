/* What the host sides of the copy kernels share. */
#ifndef WEIR_GPU_KERNELS_LAUNCHER_H
#define WEIR_GPU_KERNELS_LAUNCHER_H

#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/launch.h"

enum {
    WR_MAX_SHARED_BYTES = 48 * 1024,            /* What any device gives a block unasked. */
    WR_MAX_BLOCKS = UINT32_MAX / WR_MAX_THREADS /* HIP counts the threads of a grid in 32 bits. */
};

/* Where a descriptor goes. */
typedef struct wr_launcher {
    const wr_kernels *kernels;
    void *stream;
    const weir_descriptor *descriptor;
    uint32_t block_limit; /* 0 for none. */
} wr_launcher;

typedef struct wr_geometry {
    uint32_t blocks;
    uint32_t threads;
    uint32_t shared_bytes;
    uint32_t outer_blocks[2]; /* Along the grid's other dimensions; 0 stands for 1. */
} wr_geometry;

/* `value` is from 1 to WR_MAX_INDEX. */
wr_divisor wr_divisor_of(uint64_t value);

/* The bytes that wr_pack_items() writes: a multiple of 8. */
size_t wr_items_size(const weir_descriptor_move *move);

/* Fills `items` for blocks of that many threads, and puts the move's inline lists after it. */
void wr_pack_items(const wr_launcher *launcher, const weir_descriptor_move *move, uint32_t threads,
                   wr_items *items);

/* The shared memory in which such a block looks up `batch` items. */
uint32_t wr_look_up_bytes(const weir_descriptor_move *move, uint32_t threads, uint32_t batch);

/* Whether the last of a move's items wins by a table of claims, in its scratch. */
bool wr_needs_claims(const weir_descriptor_move *move);

/* The size of that table. */
uint64_t wr_claim_count(const weir_descriptor_move *move);

uint32_t wr_blocks_for(const wr_launcher *launcher, uint64_t tasks);

/* The time that each of `blocks` takes over a byte, to keep to the descriptor's rate; or 0. */
float wr_ticks_per_byte(const wr_launcher *launcher, uint32_t blocks);

/* Launches a kernel that has one argument. */
weir_status wr_launch_copy(const wr_launcher *launcher, wr_kernel kernel, wr_geometry geometry,
                           void *argument, size_t size);

#endif
