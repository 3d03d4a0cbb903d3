/* The host's side of the bus kernel. */
#ifndef WEIR_GPU_KERNELS_BUS_H
#define WEIR_GPU_KERNELS_BUS_H

#include "backends/gpu/kernels/launcher.h"

/* How many blocks any kernel gets for a descriptor that crosses the bus. */
uint32_t wr_bus_blocks(const weir_descriptor *descriptor);

/* Whether the bus kernel can do the whole of the launcher's descriptor, and keep busy. */
bool wr_bus_suits(const wr_launcher *launcher);

weir_status wr_bus_launch(const wr_launcher *launcher);

#endif
