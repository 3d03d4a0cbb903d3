/* The functions of libcuda, which is opened on first use. */
#ifndef WEIR_CUDA_LIBRARY_H
#define WEIR_CUDA_LIBRARY_H

#include "backends/gpu/driver.h"
#include <cudaTypedefs.h>

/* The batched copy is newer than the oldest toolkit that we build with, so its types are ours. */
typedef struct wr_cuda_batch_attributes {
    unsigned source_order;
    CUmemLocation source_hint;
    CUmemLocation destination_hint;
    unsigned flags;
} wr_cuda_batch_attributes;

enum {
    WR_CUDA_SOURCE_IN_STREAM_ORDER = 1
};

/* The functions that HIP has no match for. Each has the prototype of the version in its type. */
typedef struct wr_cuda_functions {
    PFN_cuGetErrorName_v6000 error_name;
    PFN_cuDevicePrimaryCtxRetain_v7000 retain_context;
    PFN_cuDevicePrimaryCtxRelease_v11000 release_context;
    PFN_cuCtxGetCurrent_v4000 get_context;
    PFN_cuCtxSetCurrent_v4000 set_context;
    PFN_cuCtxGetDevice_v2000 context_device;
    PFN_cuCtxEnablePeerAccess_v4000 enable_peer;
    PFN_cuStreamGetCtx_v9020 stream_context;
    PFN_cuStreamWaitValue32_v11070 await_word;
    PFN_cuPointerGetAttributes_v7000 pointer_attributes;
    PFN_cuMemcpyHtoDAsync_v3020 copy_to_device;
    PFN_cuMemcpyDtoHAsync_v3020 copy_to_host;
    PFN_cuMemcpyDtoDAsync_v3020 copy_on_device;
    PFN_cuMemcpyPeerAsync_v4000 copy_peer;
    PFN_cuModuleLoadDataEx_v2010 load_module;
    PFN_cuFuncGetAttribute_v2020 get_function_attribute;
    PFN_cuFuncSetAttribute_v9000 set_function_attribute;
    PFN_cuLaunchKernelEx_v11060 launch_with_attributes;

    /* cuFuncGetParamInfo, which is NULL before 12.4. */
    CUresult (*parameter_info)(CUfunction function, size_t index, size_t *out_offset,
                               size_t *out_size);

    /* cuMemcpyBatchAsync of 12.8, and of 13.0. Either may be NULL. */
    CUresult (*copy_batch_12)(void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count, wr_cuda_batch_attributes *attributes, size_t *firsts,
                              size_t attribute_count, size_t *out_failed, CUstream stream);
    CUresult (*copy_batch_13)(void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count, wr_cuda_batch_attributes *attributes, size_t *firsts,
                              size_t attribute_count, CUstream stream);
} wr_cuda_functions;

/* Both are filled in by wr_cuda_load(). */
extern wr_cuda_functions wr_cuda;
extern wr_gpu_driver wr_cuda_driver;

/* Opens and starts the driver. Later calls repeat the first one's answer. */
weir_status wr_cuda_load(void);

#endif
