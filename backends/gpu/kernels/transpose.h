/* The host's side of the transpose kernel. */
#ifndef WEIR_GPU_KERNELS_TRANSPOSE_H
#define WEIR_GPU_KERNELS_TRANSPOSE_H

#include "backends/gpu/kernels/planes.h"

/* Plans a copy of one block for the transpose kernel. False if another suits it better. */
bool wr_transpose_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                       wr_plane_launch *out_launch);

#endif
