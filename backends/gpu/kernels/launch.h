/* weir's own kernels, as the GPU backends use them. Nothing here depends on the vendor. */
#ifndef WEIR_GPU_KERNELS_LAUNCH_H
#define WEIR_GPU_KERNELS_LAUNCH_H

#include "backends/gpu/kernels/plane_arguments.h"

typedef enum wr_kernel {
    WR_KERNEL_ROWS,
    WR_KERNEL_BUS,
    WR_KERNEL_ELEMENTS,
    WR_KERNEL_SIMPLE,
    WR_KERNEL_GENERAL,
    WR_KERNEL_TILES,
    WR_KERNEL_CONVERT,
    WR_KERNEL_CONVERT_PATCHES,
    WR_KERNEL_CONVERT_TILES,
    WR_KERNEL_DELAY,
    WR_KERNEL_PATCHES, /* The first of several, as is the next. */
    WR_KERNEL_TRANSPOSE = WR_KERNEL_PATCHES + WR_PATCH_SHAPE_COUNT,
    WR_KERNEL_COUNT = WR_KERNEL_TRANSPOSE + WR_TRANSPOSE_UNIT_COUNT
} wr_kernel;

/* The kernels, loaded on one device. */
typedef struct wr_kernels {
    void *functions[WR_KERNEL_COUNT];
    void *device;
    weir_status (*launch)(void *device, void *stream, const weir_backend_launch *launch);
    uint32_t multiprocessors;
    uint32_t clock_khz; /* Of the constant clock: 1,000,000 on CUDA, the wall clock's on HIP. */
    bool has_clusters;
} wr_kernels;

/* The symbol of a wr_kernel. */
const char *wr_kernel_name(size_t kernel);

/* The backend's copy_descriptor. */
weir_status wr_kernels_copy(const wr_kernels *kernels, void *stream,
                            const weir_descriptor *descriptor);

/* The backend's stream_delay. `flag` is the device's address of a uint32_t. */
weir_status wr_kernels_delay(const wr_kernels *kernels, void *stream, void *flag,
                             uint64_t timeout_ns);

#endif
