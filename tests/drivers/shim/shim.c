/*
 * A libamdhip64 made of HIP's own NVIDIA platform, through which the HIP backend runs on an NVIDIA
 * card. It poses as HIP 6.2. For AMD's code it loads the same kernels as nvcc compiled them.
 */
#include "backends/gpu/image.h"
#include "tests/drivers/hip_exports.h"
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

wr_gpu_image test_kernels(void);

static hipError_t version(int *out)
{
    *out = 60200000;
    return hipSuccess;
}

/* In HIP a thread starts with a device. In CUDA it has no context until it asks for one. */
static hipError_t get_device(int *out)
{
    CUcontext context = NULL;
    const hipError_t result = hipGetDevice(out);
    cuCtxGetCurrent(&context);
    return result == hipSuccess && !context ? hipSetDevice(*out) : result;
}

static hipError_t device_properties(hipDeviceProp_t *out, int ordinal)
{
    const hipError_t result = hipGetDeviceProperties(out, ordinal);
    snprintf(out->gcnArchName, sizeof out->gcnArchName, "gfx_on_sm_%d%d", out->major, out->minor);
    return result;
}

/* The wall clock is what the kernels read, which here counts nanoseconds. */
static hipError_t device_attribute(int *out, int attribute, int ordinal)
{
    const int wall_clock_khz = 10017;
    if (attribute != wall_clock_khz)
        return hipDeviceGetAttribute(out, (hipDeviceAttribute_t)attribute, ordinal);
    *out = 1000000;
    return hipSuccess;
}

/* With the memory types' numbers of HIP 6. */
static hipError_t pointer_attributes(hipPointerAttribute_t *out, const void *address)
{
    const hipError_t result = hipPointerGetAttributes(out, address);
    const int type = (int)out->memoryType + 1;
    memcpy(&out->memoryType, &type, sizeof type);
    return result;
}

/* Whether a bundle is of tests/drivers/kernels.cu. Its last entry tells where it ends. */
static bool holds_test_kernels(const char *bundle)
{
    const char *cursor = bundle + strlen("__CLANG_OFFLOAD_BUNDLE__");
    struct {
        uint64_t offset, size, target_size;
    } entry = {0};
    uint64_t count;
    memcpy(&count, cursor, sizeof count);
    for (cursor += sizeof count; count > 0; count--) {
        memcpy(&entry, cursor, sizeof entry);
        cursor += sizeof entry + entry.target_size;
    }
    const char symbol[] = "add_to_words";
    return memmem(bundle, entry.offset + entry.size, symbol, sizeof symbol) != NULL;
}

static hipError_t load_module(hipModule_t *out, const char *image)
{
    const bool ours = image[0] == '_' && !holds_test_kernels(image);
    return hipModuleLoadData(out, ours ? wr_cuda_kernels().bytes : test_kernels().bytes);
}

static int stream_device_id(hipStream_t stream)
{
    CUcontext context;
    CUdevice device = -1;
    if (cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
        cuCtxPushCurrent(context) == CUDA_SUCCESS) {
        cuCtxGetDevice(&device);
        cuCtxPopCurrent(&context);
    }
    return device;
}

static CUresult await_word(CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags,
                           uint32_t mask)
{
    return mask == UINT32_MAX ? cuStreamWaitValue32(stream, address, value, flags)
                              : CUDA_ERROR_NOT_SUPPORTED;
}

/* HIP answers only for a virtual mapping, and CUDA for any device memory. */
static CUresult mapping_access(unsigned long long *out, const CUmemLocation *location,
                               void *address)
{
    CUmemGenericAllocationHandle handle;
    if (cuMemRetainAllocationHandle(&handle, address) != CUDA_SUCCESS)
        return CUDA_ERROR_INVALID_VALUE;
    cuMemRelease(handle);
    return cuMemGetAccess(out, location, (CUdeviceptr)address);
}

/* HIP 5.2 has these only for nvcc, or not at all. CUDA's have their shapes and their results. */
#define STANDS_FOR(name, function) static const any_function name = (any_function)(function)
STANDS_FOR(hipGetStreamDeviceId, stream_device_id);
STANDS_FOR(hipStreamWaitValue32, await_word);
STANDS_FOR(hipMemAddressReserve, cuMemAddressReserve);
STANDS_FOR(hipMemAddressFree, cuMemAddressFree);
STANDS_FOR(hipMemCreate, cuMemCreate);
STANDS_FOR(hipMemRelease, cuMemRelease);
STANDS_FOR(hipMemMap, cuMemMap);
STANDS_FOR(hipMemUnmap, cuMemUnmap);
STANDS_FOR(hipMemSetAccess, cuMemSetAccess);
STANDS_FOR(hipStreamUpdateCaptureDependencies, cuStreamUpdateCaptureDependencies);
STANDS_FOR(hipMemGetAccess, mapping_access);
STANDS_FOR(hipStreamWriteValue32, cuStreamWriteValue32);
STANDS_FOR(hipLaunchHostFunc, cuLaunchHostFunc);
STANDS_FOR(hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode);
STANDS_FOR(hipStreamBeginCapture, cuStreamBeginCapture);
STANDS_FOR(hipStreamEndCapture, cuStreamEndCapture);
STANDS_FOR(hipStreamGetCaptureInfo_v2, cuStreamGetCaptureInfo_v2);
STANDS_FOR(hipGraphDestroy, cuGraphDestroy);
STANDS_FOR(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags);
STANDS_FOR(hipGraphLaunch, cuGraphLaunch);
STANDS_FOR(hipGraphExecDestroy, cuGraphExecDestroy);
STANDS_FOR(hipGraphRetainUserObject, cuGraphRetainUserObject);
STANDS_FOR(hipUserObjectCreate, cuUserObjectCreate);
STANDS_FOR(hipUserObjectRelease, cuUserObjectRelease);

any_function hip_find(const char *name)
{
#define ENTRY(exported, simulated) {#exported, (any_function)(exported)},
    /* The first entry of a name counts. */
    const hip_entry entries[] = {
        {"hipRuntimeGetVersion", (any_function)version},
        {"hipGetDevice", (any_function)get_device},
        {"hipGetDeviceProperties", (any_function)device_properties},
        {"hipDeviceGetAttribute", (any_function)device_attribute},
        {"hipPointerGetAttributes", (any_function)pointer_attributes},
        {"hipModuleLoadData", (any_function)load_module},
        HIP_EXPORTS(ENTRY){NULL},
    };
    return hip_look_up(entries, name);
}
