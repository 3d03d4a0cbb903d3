/* The host's side of the element kernel. */
#ifndef WEIR_GPU_KERNELS_ELEMENTS_H
#define WEIR_GPU_KERNELS_ELEMENTS_H

#include "backends/gpu/kernels/launcher.h"

bool wr_elements_suit(const wr_launcher *launcher, const weir_descriptor_move *move);

weir_status wr_elements_launch(const wr_launcher *launcher, const weir_descriptor_move *move);

#endif
