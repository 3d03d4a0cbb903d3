/* The host's side of the row kernel. */
#ifndef WEIR_GPU_KERNELS_ROWS_H
#define WEIR_GPU_KERNELS_ROWS_H

#include "backends/gpu/kernels/launcher.h"

/* Whether the row kernel can do the whole of the launcher's descriptor. */
bool wr_rows_suit(const wr_launcher *launcher);

weir_status wr_rows_launch(const wr_launcher *launcher);

#endif
