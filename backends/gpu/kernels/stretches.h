/* The host's side of the stretch kernel. */
#ifndef WEIR_GPU_KERNELS_STRETCHES_H
#define WEIR_GPU_KERNELS_STRETCHES_H

#include "backends/gpu/kernels/launcher.h"

/* Whether the stretch kernel can do the whole of the launcher's descriptor, and keep busy. */
bool wr_stretches_suit(const wr_launcher *launcher);

weir_status wr_stretches_launch(const wr_launcher *launcher);

#endif
