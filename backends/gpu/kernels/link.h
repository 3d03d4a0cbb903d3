/* The host's side of the link kernel. */
#ifndef WEIR_GPU_KERNELS_LINK_H
#define WEIR_GPU_KERNELS_LINK_H

#include "backends/gpu/kernels/launcher.h"

/* Whether the link kernel can do the whole of the launcher's descriptor, and keep busy. */
bool wr_link_suits(const wr_launcher *launcher);

weir_status wr_link_launch(const wr_launcher *launcher);

#endif
