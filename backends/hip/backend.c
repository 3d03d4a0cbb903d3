/*
 * The HIP backend: what it does differently from CUDA, and what differs among HIP's releases.
 * Results and device attributes keep their numbers from 5 to 7. The layout of a device's properties
 * does not, so the header's is not used.
 */
#include "backends/gpu/gpu.h"
#include "backends/hip/event.h"
#include "backends/hip/library.h"
#include "backends/hip/memory.h"
#include "config.h"
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    ATTRIBUTE_WALL_CLOCK_KHZ = 10017, /* Older releases neither name nor answer it. */
    USUAL_WALL_CLOCK_KHZ = 100000
};

static weir_status classify(wr_gpu_result result)
{
    /* The program would otherwise find our failure in hipGetLastError(), and take it for its own.
     */
    if (!wr_hip_shut_down)
        (void)wr_hip.take_last_error();
    switch (result) {
    case hipErrorNotReady:
        return WEIR_NOT_READY;
    case hipErrorOutOfMemory:
        return WEIR_OUT_OF_MEMORY;
    case hipErrorNoDevice:
    case hipErrorInvalidDevice:
        return WEIR_UNAVAILABLE;
    case hipErrorNotFound:
        return WEIR_NOT_FOUND;
    case hipErrorInvalidImage:
    case hipErrorInvalidKernelFile:
        return WEIR_MALFORMED;
    case hipErrorNotSupported:
    case hipErrorNoBinaryForGpu:
    case hipErrorPeerAccessUnsupported:
        return WEIR_UNSUPPORTED;
    case hipErrorDeinitialized:
    case hipErrorECCNotCorrectable:
    case hipErrorIllegalAddress:
    case hipErrorLaunchTimeOut:
    case hipErrorAssert:
    case hipErrorLaunchFailure:
        return WEIR_DEVICE_LOST;
    default:
        return result == hipErrorHostMemoryAlreadyRegistered ||
                       (result >= hipErrorStreamCaptureUnsupported &&
                        result <= hipErrorStreamCaptureWrongThread)
                   ? WEIR_FAILED_PRECONDITION
                   : WEIR_DRIVER_ERROR;
    }
}

static const char *result_name(wr_gpu_result result)
{
    return result == hipErrorDeinitialized ? "hipErrorDeinitialized" : wr_hip.error_name(result);
}

/* HIP's contexts are deprecated, so a device's ordinal stands for one. */
static void *context_of(int ordinal)
{
    return (void *)(intptr_t)ordinal;
}

/* Every use of a device begins here. */
static wr_gpu_result get_context(void **out_context)
{
    if (wr_hip_shut_down)
        return hipErrorDeinitialized;
    int ordinal = 0;
    const hipError_t result = wr_hip.get_device(&ordinal);
    *out_context = context_of(ordinal);
    return result;
}

static wr_gpu_result set_context(void *context)
{
    return wr_hip.set_device((int)(intptr_t)context);
}

/* Only the properties name the architecture. In every layout it follows the product's name. */
static weir_status read_architecture(wr_gpu *gpu)
{
    union {
        hipDeviceProp_t declared;
        char bytes[4096];
    } properties = {.bytes = ""};
    WR_TRY(wr_gpu_check(gpu, wr_hip.device_properties(&properties, gpu->ordinal), "be opened"));
    const size_t skip = sizeof properties.declared.name;
    const char *name = memmem(properties.bytes + skip, sizeof properties - skip - 1, "gfx", 3);
    if (!name)
        name = "unknown";
    /* Without its features, as in "gfx90a:sramecc+:xnack-". */
    snprintf(gpu->architecture, sizeof gpu->architecture, "%.*s", (int)strcspn(name, ":"), name);
    return WEIR_OK;
}

static weir_status attach(wr_gpu *gpu)
{
    const wr_gpu_driver *driver = gpu->driver;
    gpu->context = context_of(gpu->ordinal);
    if (driver->version < WR_HIP_VERSION(6, 2) || !driver->object_create ||
        !driver->object_release || !driver->graph_retain_object)
        gpu->no_capture = "before HIP 6.2, an instantiated graph does not keep its buffers alive";
    gpu->fills_one_mapping = driver->version < WR_HIP_VERSION(6, 4);
    wr_gpu_ignore(
        gpu, driver->device_attribute(&gpu->clock_khz, ATTRIBUTE_WALL_CLOCK_KHZ, gpu->ordinal));
    if (gpu->clock_khz <= 0)
        gpu->clock_khz = USUAL_WALL_CLOCK_KHZ;
    return read_architecture(gpu);
}

static wr_gpu_result stream_ordinal(void *stream, int *out_ordinal)
{
    *out_ordinal = wr_hip.stream_device(stream);
    return *out_ordinal < 0 ? hipErrorInvalidHandle : hipSuccess;
}

/* Some releases and settings wait only on memory that was allocated as a signal. */
static wr_gpu_result await_word(void *stream, void *address, uint32_t value)
{
    const hipError_t result =
        wr_hip.await_word(stream, address, value, hipStreamWaitValueEq, UINT32_MAX);
    return result == hipErrorInvalidValue ? hipErrorNotSupported : result;
}

static wr_gpu_result enable_peer(const wr_gpu *peer)
{
    const hipError_t result = wr_hip.enable_peer(peer->ordinal, 0);
    if (result != hipErrorPeerAccessAlreadyEnabled)
        return result;
    wr_gpu_ignore(peer, result);
    return hipSuccess;
}

static wr_gpu_result copy(void *stream, weir_direction direction, void *dst, const void *src,
                          size_t size)
{
    static const hipMemcpyKind kinds[] = {
        [WEIR_DEVICE_TO_DEVICE] = hipMemcpyDeviceToDevice,
        [WEIR_HOST_TO_DEVICE] = hipMemcpyHostToDevice,
        [WEIR_DEVICE_TO_HOST] = hipMemcpyDeviceToHost,
    };
    return wr_hip.copy(dst, src, size, kinds[direction], stream);
}

static wr_gpu_result copy_peer(void *stream, const wr_gpu *dst_gpu, void *dst,
                               const wr_gpu *src_gpu, const void *src, size_t size)
{
    return wr_hip.copy_peer(dst, dst_gpu->ordinal, src, src_gpu->ordinal, size, stream);
}

static weir_status load_module(const wr_gpu *gpu, wr_gpu_image image, wr_gpu_format format,
                               void **out_module)
{
    const char *what = wr_gpu_format_name(format);
    if (format == WR_GPU_PTX || format == WR_GPU_CUBIN || format == WR_GPU_FATBIN)
        return wr_fail(WEIR_UNSUPPORTED, "hip:%d cannot load %s", gpu->ordinal, what);
    if (format == WR_GPU_COMPRESSED_BUNDLE && wr_hip_driver.version < WR_HIP_VERSION(6, 2))
        return wr_fail(WEIR_UNSUPPORTED, "hip:%d cannot load %s before HIP 6.2", gpu->ordinal,
                       what);
    /* HIP 5 may end the process over this. Later releases also take code for a whole family. */
    if (format == WR_GPU_BUNDLE && wr_hip_driver.version < WR_HIP_VERSION(6, 0) &&
        !wr_gpu_bundle_holds(image, gpu->architecture))
        return wr_fail(WEIR_UNSUPPORTED, "hip:%d cannot load %s on %s: it has none for that",
                       gpu->ordinal, what, gpu->architecture);
    hipModule_t module;
    WR_TRY(wr_gpu_check(gpu, wr_hip.load_module(&module, image.bytes), "load %s on %s", what,
                        gpu->architecture));
    *out_module = module;
    return WEIR_OK;
}

static weir_status launch_kernel(const wr_gpu *gpu, void *stream, const weir_backend_launch *launch)
{
    for (int axis = 0; axis < 3; axis++) {
        const uint64_t threads = (uint64_t)launch->grid[axis] * launch->block[axis];
        if (threads > UINT32_MAX)
            return wr_fail(WEIR_LIMIT_EXCEEDED,
                           "hip:%d cannot launch %" PRIu64
                           " threads along %c: the limit is %" PRIu32,
                           gpu->ordinal, threads, "xyz"[axis], UINT32_MAX);
    }
    const weir_status status = wr_gpu_launch_plain(gpu, stream, launch);
    /* From the launch itself, that result means that nothing was queued, not that the device is
     * lost. If it is, the next call says so. */
    if (status == WEIR_DEVICE_LOST && weir_error_native_code() == hipErrorLaunchFailure)
        return wr_fail_native(WEIR_DRIVER_ERROR, hipErrorLaunchFailure,
                              "%s; the block exceeds the kernel's launch bounds",
                              weir_error_message());
    return status;
}

wr_gpu_driver wr_hip_driver = {
    .host_register = wr_hip_host_register,
    .stream_wait_event = wr_hip_stream_wait_event,
    .event_create = wr_hip_event_create,
    .event_destroy = wr_hip_event_destroy,
    .event_record = wr_hip_event_record,
    .event_query = wr_hip_event_query,
    .event_synchronize = wr_hip_event_synchronize,
    .name = "hip",
    .attributes.multiprocessors = hipDeviceAttributeMultiprocessorCount,
    .attributes.warp_size = hipDeviceAttributeWarpSize,
    .attributes.max_block_threads = hipDeviceAttributeMaxThreadsPerBlock,
    .attributes.max_shared_bytes = hipDeviceAttributeMaxSharedMemoryPerBlock,
#ifdef WEIR_HIP_ARCHITECTURES
    .kernels = wr_hip_kernels,
    .kernels_text = WEIR_HIP_ARCHITECTURES,
#else
    .kernels_text = WEIR_HIP_NO_KERNELS,
#endif
    .blocking_variable = "HIP_LAUNCH_BLOCKING",
    .classify = classify,
    .result_name = result_name,
    .get_context = get_context,
    .set_context = set_context,
    .attach = attach,
    .stream_ordinal = stream_ordinal,
    .await_word = await_word,
    .enable_peer = enable_peer,
    .reach = wr_hip_reach,
    .copy = copy,
    .copy_peer = copy_peer,
    .load_module = load_module,
    .launch_kernel = launch_kernel,
};

static weir_status count_devices(int *out_count)
{
    WR_TRY(wr_hip_load());
    return wr_gpu_count_devices(&wr_hip_driver, out_count);
}

static weir_status device_open(int ordinal, void **out_device)
{
    WR_TRY(wr_hip_load());
    return wr_gpu_device_open(&wr_hip_driver, ordinal, out_device);
}

/* The function is there only if a profiler, or the program, has loaded ROCTx. */
static void stream_set_name(void *device, void *stream, const char *name)
{
    (void)device;
    int (*set_name)(const char *, const struct ihipStream_t *);
    void *symbol = dlsym(RTLD_DEFAULT, "roctxNameHipStream");
    memcpy(&set_name, &symbol, sizeof symbol);
    if (set_name)
        set_name(name, wr_gpu_stream_handle(stream));
}

static int32_t dlpack_device_type(weir_memory memory)
{
    static const int32_t types[] = {
        [WEIR_MEMORY_DEVICE] = 10,  /* kDLROCM */
        [WEIR_MEMORY_PINNED] = 11,  /* kDLROCMHost */
        [WEIR_MEMORY_PAGEABLE] = 1, /* kDLCPU */
        [WEIR_MEMORY_MANAGED] = 10, /* DLPack has no type of its own for it. */
    };
    return types[memory];
}

static weir_status dlpack_stream(const int64_t *number, void **out_stream)
{
    if (number && (*number == WR_GPU_LEGACY_STREAM || *number == WR_GPU_PER_THREAD_STREAM))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "stream %" PRId64 " is not allowed on ROCm: the default stream is 0",
                       *number);
    *out_stream = number ? (void *)(uintptr_t)*number : NULL;
    return WEIR_OK;
}

/* A per-thread stream has no number, but it waits for the default stream. */
static int64_t dlpack_stream_number(void *stream)
{
    return (uintptr_t)stream > WR_GPU_PER_THREAD_STREAM ? (int64_t)(uintptr_t)stream : 0;
}

const weir_backend wr_hip_backend = {
    .struct_size = sizeof wr_hip_backend,
    .name = "hip",
    /* In HIP 6, a fill of pinned memory waits for the stream. */
    .flags = WEIR_BACKEND_FRESH_EVENTS | WEIR_BACKEND_NO_PINNED_FILLS,
    WR_GPU_BACKEND_FUNCTIONS,
    .count_devices = count_devices,
    .device_open = device_open,
    .memory_query = wr_hip_memory_query,
    .stream_set_name = stream_set_name,
    .dlpack_device_type = dlpack_device_type,
    .dlpack_stream = dlpack_stream,
    .dlpack_stream_number = dlpack_stream_number,
    .nccl_library = "librccl.so.1",
};
