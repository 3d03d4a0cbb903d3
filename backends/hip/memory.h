/* What HIP knows of an address: its kind, its allocation, and the devices that reach it. */
#ifndef WEIR_HIP_MEMORY_H
#define WEIR_HIP_MEMORY_H

#include "backends/gpu/driver.h"

/* As in weir_backend. */
weir_status wr_hip_memory_query(void *device, const void *address, weir_pointer_info *out_info);

/* As in wr_gpu_driver. */
weir_reach wr_hip_reach(const wr_gpu *gpu, const void *address);
wr_gpu_result wr_hip_host_register(void *address, size_t size, unsigned flags);

#endif
