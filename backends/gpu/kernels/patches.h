/* The host's side of the patch kernel. */
#ifndef WEIR_GPU_KERNELS_PATCHES_H
#define WEIR_GPU_KERNELS_PATCHES_H

#include "backends/gpu/kernels/planes.h"

/* Plans a copy of one block as patches. False if another kernel suits it better. */
bool wr_patches_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                     wr_plane_launch *out_launch);

#endif
