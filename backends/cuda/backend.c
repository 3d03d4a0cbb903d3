/* The CUDA backend: what it does differently from HIP. A CUdevice is the device's ordinal. */
#include "backends/cuda/library.h"
#include "backends/gpu/gpu.h"
#include "config.h"
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include <stdio.h>

#ifdef HAVE_NVTX3_NVTOOLSEXTCUDA_H
#include <nvtx3/nvToolsExtCuda.h>
#endif

enum {
    FIRST_MAJOR_WITH_CLUSTERS = 9,
    PORTABLE_CLUSTER_BLOCKS = 8,
    GLOBAL_TIMER_KHZ = 1000000,
    LOG_CAPACITY = 800,

    /* Results that the oldest toolkit has no name for. */
    ERROR_CONTAINED = 226,
    ERROR_TENSOR_MEMORY_LEAK = 721
};

static weir_status classify(wr_gpu_result result)
{
    switch (result) {
    case CUDA_ERROR_NOT_READY:
        return WEIR_NOT_READY;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return WEIR_OUT_OF_MEMORY;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
        return WEIR_UNAVAILABLE;
    case CUDA_ERROR_NOT_FOUND:
        return WEIR_NOT_FOUND;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
        return WEIR_MALFORMED;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
        return WEIR_UNSUPPORTED;
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return WEIR_DEVICE_LOST;
    default:
        return result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED ||
                       (result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                        result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
                   ? WEIR_FAILED_PRECONDITION
                   : WEIR_DRIVER_ERROR;
    }
}

static const char *result_name(wr_gpu_result result)
{
    /* Once it has shut down, the driver names nothing. */
    if (result == CUDA_ERROR_DEINITIALIZED)
        return "CUDA_ERROR_DEINITIALIZED";
    const char *name = NULL;
    return wr_cuda.error_name(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

static wr_gpu_result get_context(void **out_context)
{
    CUcontext context = NULL;
    const CUresult result = wr_cuda.get_context(&context);
    *out_context = context;
    return result;
}

static wr_gpu_result set_context(void *context)
{
    return wr_cuda.set_context(context);
}

static weir_status attach(wr_gpu *gpu)
{
    int major = 0;
    int minor = 0;
    int one_address = 0;
    CUcontext context = NULL;
    CUresult result = wr_cuda_driver.device_attribute(
        &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->ordinal);
    if (result == CUDA_SUCCESS)
        result = wr_cuda_driver.device_attribute(
            &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->ordinal);
    if (result == CUDA_SUCCESS)
        result = wr_cuda_driver.device_attribute(
            &one_address, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
            gpu->ordinal);
    if (result == CUDA_SUCCESS)
        result = wr_cuda.retain_context(&context, gpu->ordinal);

    gpu->context = context;
    snprintf(gpu->architecture, sizeof gpu->architecture, "sm_%d%d", major, minor);
    gpu->clock_khz = GLOBAL_TIMER_KHZ;
    gpu->has_clusters = major >= FIRST_MAJOR_WITH_CLUSTERS;
    gpu->has_batched_copies = wr_cuda.copy_batch_12 || wr_cuda.copy_batch_13;
    gpu->pins_huge_pages = one_address;
    return wr_gpu_check(gpu, result, "be opened");
}

static void detach(wr_gpu *gpu)
{
    wr_cuda.release_context(gpu->ordinal);
}

/* The stream's context need not be the primary one: a green context is another of the device's. */
static wr_gpu_result stream_ordinal(void *stream, int *out_ordinal)
{
    CUcontext current;
    CUcontext owner;
    CUresult result = wr_cuda.get_context(&current);
    if (result == CUDA_SUCCESS)
        result = wr_cuda.stream_context(stream, &owner);
    if (result == CUDA_SUCCESS)
        result = wr_cuda.set_context(owner);
    if (result != CUDA_SUCCESS)
        return result;
    result = wr_cuda.context_device(out_ordinal);
    const CUresult restored = wr_cuda.set_context(current);
    return result != CUDA_SUCCESS ? result : restored;
}

static wr_gpu_result await_word(void *stream, void *address, uint32_t value)
{
    return wr_cuda.await_word(stream, (uintptr_t)address, value, CU_STREAM_WAIT_VALUE_EQ);
}

static wr_gpu_result enable_peer(const wr_gpu *peer)
{
    const CUresult result = wr_cuda.enable_peer(peer->context, 0);
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result;
}

/* Enabling a peer covers only cuMemAlloc's memory. Mappings and pools grant access themselves. */
static weir_reach reach(const wr_gpu *gpu, const void *address)
{
    CUpointer_attribute key = CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
    uint64_t flags = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
    void *value = &flags;
    wr_gpu_ignore(gpu, wr_cuda.pointer_attributes(1, &key, &value, (uintptr_t)address));
    return flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE ? WEIR_REACH_BY_KERNELS
                                                               : WEIR_REACH_BY_COPY;
}

static wr_gpu_result copy(void *stream, weir_direction direction, void *dst, const void *src,
                          size_t size)
{
    if (direction == WEIR_HOST_TO_DEVICE)
        return wr_cuda.copy_to_device((uintptr_t)dst, src, size, stream);
    if (direction == WEIR_DEVICE_TO_HOST)
        return wr_cuda.copy_to_host(dst, (uintptr_t)src, size, stream);
    return wr_cuda.copy_on_device((uintptr_t)dst, (uintptr_t)src, size, stream);
}

static wr_gpu_result copy_peer(void *stream, const wr_gpu *dst_gpu, void *dst,
                               const wr_gpu *src_gpu, const void *src, size_t size)
{
    return wr_cuda.copy_peer((uintptr_t)dst, dst_gpu->context, (uintptr_t)src, src_gpu->context,
                             size, stream);
}

/* The driver takes no batch on the legacy stream. */
static bool stream_batches(void *device, void *stream)
{
    (void)device;
    return wr_gpu_stream_handle(stream) != NULL;
}

static weir_status copy_batch(void *device, void *stream, weir_direction direction,
                              void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count)
{
    (void)direction;
    wr_cuda_batch_attributes attributes = {.source_order = WR_CUDA_SOURCE_IN_STREAM_ORDER};
    size_t first = 0;
    size_t failed;
    const CUresult result =
        wr_cuda.copy_batch_13
            ? wr_cuda.copy_batch_13(dsts, srcs, sizes, count, &attributes, &first, 1, stream)
            : wr_cuda.copy_batch_12(dsts, srcs, sizes, count, &attributes, &first, 1, &failed,
                                    stream);
    return wr_gpu_check(device, result, "make a batch of %zu copies", count);
}

static weir_status memory_query(void *device, const void *address, weir_pointer_info *out_info)
{
    weir_pointer_info info = {.memory = WEIR_MEMORY_PAGEABLE};
    unsigned type = 0;
    unsigned managed = 0;
    void *base = NULL;
    size_t size = 0;
    CUpointer_attribute keys[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_HOST_POINTER,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    void *values[] = {&type, &managed, &info.ordinal, &info.host_address, &info.device_address,
                      &base, &size};
    WR_TRY(wr_gpu_check(
        device, wr_cuda.pointer_attributes(WR_COUNT(keys), keys, values, (uintptr_t)address),
        "tell what %p points to", address));
    if (managed)
        info.memory = WEIR_MEMORY_MANAGED;
    else if (type == CU_MEMORYTYPE_DEVICE)
        info.memory = WEIR_MEMORY_DEVICE;
    else if (type == CU_MEMORYTYPE_HOST)
        info.memory = WEIR_MEMORY_PINNED;
    *out_info = wr_gpu_complete_info(device, info, address, base, size);
    return WEIR_OK;
}

static weir_status load_module(const wr_gpu *gpu, wr_gpu_image image, wr_gpu_format format,
                               void **out_module)
{
    if (format != WR_GPU_PTX && format != WR_GPU_CUBIN && format != WR_GPU_FATBIN)
        return wr_fail(WEIR_UNSUPPORTED, "cuda:%d cannot load %s", gpu->ordinal,
                       wr_gpu_format_name(format));
    char log[LOG_CAPACITY] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)};
    CUmodule module;
    const weir_status status = wr_gpu_check(
        gpu, wr_cuda.load_module(&module, image.bytes, WR_COUNT(options), options, values),
        "load %s on %s", wr_gpu_format_name(format), gpu->architecture);
    if (status == WEIR_OK)
        *out_module = module;
    else if (*log)
        wr_error_format(weir_error_native_code(), "%s: %s", weir_error_message(), log);
    return status;
}

/* Raises a function's limit all the way, so that threads which ask for different sizes agree. */
static CUresult allow_shared_memory(const wr_gpu *gpu, CUfunction function, uint32_t bytes)
{
    const CUfunction_attribute limit_key = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    int limit;
    int fixed;
    CUresult result = wr_cuda.get_function_attribute(&limit, limit_key, function);
    if (result != CUDA_SUCCESS || bytes <= (uint32_t)limit)
        return result;
    result = wr_cuda.get_function_attribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    if (result != CUDA_SUCCESS)
        return result;
    return wr_cuda.set_function_attribute(function, limit_key, gpu->max_shared_bytes - fixed);
}

static CUresult launch_clusters(void *stream, const weir_backend_launch *launch)
{
    const uint32_t *cluster = launch->cluster;
    if ((uint64_t)cluster[0] * cluster[1] * cluster[2] > PORTABLE_CLUSTER_BLOCKS) {
        const CUresult result = wr_cuda.set_function_attribute(
            launch->function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
        if (result != CUDA_SUCCESS)
            return result;
    }
    CUlaunchAttribute attribute = {
        .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        .value.clusterDim = {cluster[0], cluster[1], cluster[2]},
    };
    const CUlaunchConfig config = {
        .gridDimX = launch->grid[0],
        .gridDimY = launch->grid[1],
        .gridDimZ = launch->grid[2],
        .blockDimX = launch->block[0],
        .blockDimY = launch->block[1],
        .blockDimZ = launch->block[2],
        .sharedMemBytes = launch->shared_bytes,
        .hStream = stream,
        .attrs = &attribute,
        .numAttrs = 1,
    };
    return wr_cuda.launch_with_attributes(&config, launch->function, (void **)launch->arguments,
                                          NULL);
}

static weir_status function_parameters(const wr_gpu *gpu, void *function, size_t **out_sizes,
                                       size_t *out_count)
{
    if (!wr_cuda.parameter_info)
        return WEIR_UNSUPPORTED;
    /* A launch also takes a CUkernel, whose refusal here must not read as "no parameters". */
    CUresult result =
        wr_cuda.get_function_attribute(&(int){0}, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_VALUE)
        return WEIR_UNSUPPORTED;
    WR_ARRAY(size_t) sizes = {0};
    weir_status status = WEIR_OK;
    while (status == WEIR_OK && result == CUDA_SUCCESS) {
        size_t size;
        result = wr_cuda.parameter_info(function, sizes.count, &(size_t){0}, &size);
        if (result == CUDA_SUCCESS)
            status = WR_APPEND(&sizes, size);
    }
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_VALUE) /* That ends the list. */
        status = wr_gpu_check(gpu, result, "learn a kernel's parameters");
    if (status != WEIR_OK) {
        free(sizes.items);
        return status;
    }
    *out_sizes = sizes.items;
    *out_count = sizes.count;
    return WEIR_OK;
}

static weir_status launch_kernel(const wr_gpu *gpu, void *stream, const weir_backend_launch *launch)
{
    if (launch->shared_bytes != 0)
        WR_TRY(wr_gpu_check_launch(
            gpu, allow_shared_memory(gpu, launch->function, launch->shared_bytes), launch));
    if (launch->cluster[0] == 1 && launch->cluster[1] == 1 && launch->cluster[2] == 1)
        return wr_gpu_launch_plain(gpu, stream, launch);
    return wr_gpu_check_launch(gpu, launch_clusters(stream, launch), launch);
}

wr_gpu_driver wr_cuda_driver = {
    .name = "cuda",
    .attributes.multiprocessors = CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    .attributes.warp_size = CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    .attributes.max_block_threads = CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    .attributes.max_shared_bytes = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
#ifdef WEIR_CUDA_ARCHITECTURES
    .kernels = wr_cuda_kernels,
    .kernels_text = WEIR_CUDA_ARCHITECTURES,
#else
    .kernels_text = WEIR_CUDA_NO_KERNELS,
#endif
    .blocking_variable = "CUDA_LAUNCH_BLOCKING",
    .classify = classify,
    .result_name = result_name,
    .get_context = get_context,
    .set_context = set_context,
    .attach = attach,
    .detach = detach,
    .stream_ordinal = stream_ordinal,
    .await_word = await_word,
    .enable_peer = enable_peer,
    .reach = reach,
    .copy = copy,
    .copy_peer = copy_peer,
    .load_module = load_module,
    .function_parameters = function_parameters,
    .launch_kernel = launch_kernel,
};

static weir_status count_devices(int *out_count)
{
    WR_TRY(wr_cuda_load());
    return wr_gpu_count_devices(&wr_cuda_driver, out_count);
}

static weir_status device_open(int ordinal, void **out_device)
{
    WR_TRY(wr_cuda_load());
    return wr_gpu_device_open(&wr_cuda_driver, ordinal, out_device);
}

#ifdef HAVE_NVTX3_NVTOOLSEXTCUDA_H
/* NVTX is all in its header, and does nothing unless a profiler has named its library. */
static void stream_set_name(void *device, void *stream, const char *name)
{
    (void)device;
    nvtxNameCuStreamA(stream, name);
}
#endif

static int32_t dlpack_device_type(weir_memory memory)
{
    static const int32_t types[] = {
        [WEIR_MEMORY_DEVICE] = 2,   /* kDLCUDA */
        [WEIR_MEMORY_PINNED] = 3,   /* kDLCUDAHost */
        [WEIR_MEMORY_PAGEABLE] = 1, /* kDLCPU */
        [WEIR_MEMORY_MANAGED] = 13, /* kDLCUDAManaged */
    };
    return types[memory];
}

/* DLPack's numbers are the handles, but that 0 is forbidden as ambiguous. */
static weir_status dlpack_stream(const int64_t *number, void **out_stream)
{
    if (number && *number == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "stream 0 is not allowed on CUDA: the legacy default stream is 1");
    *out_stream = number ? (void *)(uintptr_t)*number : CU_STREAM_LEGACY;
    return WEIR_OK;
}

static int64_t dlpack_stream_number(void *stream)
{
    return stream ? (int64_t)(uintptr_t)stream : WR_GPU_LEGACY_STREAM;
}

const weir_backend wr_cuda_backend = {
    .struct_size = sizeof wr_cuda_backend,
    .name = "cuda",
    WR_GPU_BACKEND_FUNCTIONS,
    .count_devices = count_devices,
    .device_open = device_open,
    .memory_query = memory_query,
    .stream_batches = stream_batches,
    .copy_batch = copy_batch,
#ifdef HAVE_NVTX3_NVTOOLSEXTCUDA_H
    .stream_set_name = stream_set_name,
#endif
    .dlpack_device_type = dlpack_device_type,
    .dlpack_stream = dlpack_stream,
    .dlpack_stream_number = dlpack_stream_number,
    .nccl_library = "libnccl.so.2",
};
