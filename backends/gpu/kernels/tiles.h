/* The host's side of the tile kernel. */
#ifndef WEIR_GPU_KERNELS_TILES_H
#define WEIR_GPU_KERNELS_TILES_H

#include "backends/gpu/kernels/launcher.h"

typedef struct wr_tile_launch {
    wr_geometry geometry;
    wr_tiles arguments;
} wr_tile_launch;

/* Plans a move as tiles. False if the general kernel suits it better. */
bool wr_tiles_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                   wr_tile_launch *out_launch);

#endif
