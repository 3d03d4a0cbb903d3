/* Lays a tile out in shared memory, and gives the kernel the walks by which it reads and writes. */
#ifndef WEIR_GPU_KERNELS_LAYOUT_H
#define WEIR_GPU_KERNELS_LAYOUT_H

#include "backends/gpu/kernels/box.h"

/*
 * Sets the walks of `tiles` and all that describes them, but for what depends on where tiles begin.
 * Returns the bytes that the tile takes.
 */
uint32_t wr_lay_out_tile(const wr_box *box, wr_tiles *tiles);

#endif
