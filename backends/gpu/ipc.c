/* Device memory that is shared with other processes. */
#include "backends/gpu/gpu.h"

weir_status wr_gpu_memory_export(void *device, void *base, weir_backend_handle *out_handle)
{
    const wr_gpu *gpu = device;
    const weir_status status = wr_gpu_check(gpu, gpu->driver->ipc_export(out_handle, base),
                                            "share the memory at %p", base);
    if (status != WEIR_DRIVER_ERROR && status != WEIR_UNSUPPORTED)
        return status;
    return wr_fail_native(WEIR_UNSUPPORTED, weir_error_native_code(),
                          "%s. The driver shares only its plain allocations, not its pools or "
                          "virtual mappings, such as PyTorch's with expandable_segments or "
                          "backend:cudaMallocAsync",
                          weir_error_message());
}

weir_status wr_gpu_memory_import(void *device, const weir_backend_handle *handle, void **out_base)
{
    const wr_gpu *gpu = device;
    const wr_gpu_result result = gpu->driver->ipc_open(out_base, *handle, WR_GPU_IPC_LAZY_PEERS);
    /* A failure is tried again with 0, which is that flag's value in HIP 5.2. */
    if (result == 0 || gpu->driver->ipc_open(out_base, *handle, 0) != 0)
        return wr_gpu_check(gpu, result, "map the memory of another process");
    wr_gpu_ignore(gpu, result);
    return WEIR_OK;
}

void wr_gpu_memory_close(void *device, void *base)
{
    const wr_gpu *gpu = device;
    wr_gpu_ignore(gpu, gpu->driver->ipc_close(base));
}
