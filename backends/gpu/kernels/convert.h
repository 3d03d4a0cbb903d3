/* The host's side of the kernels that convert: chooses one, and the width of its accesses. */
#ifndef WEIR_GPU_KERNELS_CONVERT_H
#define WEIR_GPU_KERNELS_CONVERT_H

#include "backends/gpu/kernels/launcher.h"

weir_status wr_convert_launch(const wr_launcher *launcher, const weir_descriptor_move *move);

#endif
