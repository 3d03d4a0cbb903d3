/* The simulator as libcuda.so.1. Nearly all of it is reached through cuGetProcAddress. */
#include "tests/drivers/stand_in/simulator.h"
#include <cuda.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_SHARED_BYTES = 227 << 10,
    SOURCE_IN_STREAM_ORDER = 1
};

const vendor_rules vendor = {
    .product = "CUDA stand-in",
    .newest_version = 13000,
    .first_device = NO_DEVICE,
    .highest_priority = -5,
    .plain_shared_bytes = 48 << 10,
    .has_legacy_handle = true,
    .records_pending_events = true,
};

bool has_quirk(quirk which)
{
    (void)which;
    return false;
}

/* A context is the address of its count of references. */
static long contexts[STAND_IN_DEVICES];

static int ordinal_of(CUcontext context)
{
    return context ? (int)((long *)context - contexts) : NO_DEVICE;
}

static CUcontext context_of(int ordinal)
{
    return ordinal == NO_DEVICE ? NULL : (CUcontext)&contexts[ordinal];
}

static unsigned retain_context(CUcontext *out, int ordinal)
{
    ENTER(NEEDS_NO_DEVICE);
    if (!is_device(ordinal))
        return leave(RESULT_INVALID_DEVICE);
    contexts[ordinal]++;
    count_objects(1);
    *out = context_of(ordinal);
    return leave(RESULT_OK);
}

static unsigned release_context(int ordinal)
{
    ENTER(NEEDS_NO_DEVICE | GIVES_BACK);
    RULE(contexts[ordinal]-- > 0, "the context is not retained");
    count_objects(-1);
    return leave(RESULT_OK);
}

static unsigned get_context(CUcontext *out)
{
    int ordinal = NO_DEVICE;
    const unsigned result = get_device(&ordinal);
    *out = context_of(ordinal);
    return result;
}

static unsigned set_context(CUcontext context)
{
    return set_device(ordinal_of(context));
}

static unsigned stream_context(void *handle, CUcontext *out)
{
    int ordinal = NO_DEVICE;
    const unsigned result = stream_device(handle, &ordinal);
    *out = context_of(ordinal);
    return result;
}

static unsigned enable_peer_context(CUcontext peer, unsigned flags)
{
    return enable_peer(ordinal_of(peer), flags);
}

static unsigned device_attribute(int *out, unsigned attribute, int ordinal)
{
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = MAX_BLOCK_THREADS,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = MAX_SHARED_BYTES,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
    };
    ENTER(NEEDS_NO_DEVICE);
    RULE(attribute < CU_DEVICE_ATTRIBUTE_MAX, "there is no such attribute");
    *out = values[attribute];
    return leave(is_device(ordinal) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

static void store_attribute(const pointer_facts *facts, CUpointer_attribute key, void *out)
{
    const unsigned type = facts->on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    if (key == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)out = facts->known ? type : 0;
    else if (key == CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(unsigned *)out = 0;
    else if (key == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)out = facts->known ? facts->ordinal : CU_DEVICE_INVALID;
    else if (key == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        *(void **)out = facts->host_address;
    else if (key == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *(void **)out = facts->device_address;
    else if (key == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(void **)out = facts->base;
    else if (key == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)out = facts->size;
    else if (key == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS)
        *(unsigned *)out =
            facts->access >> current_device() & 1 ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0;
    else
        broken(__func__, "the attribute is not simulated");
}

static unsigned pointer_attributes(unsigned count, CUpointer_attribute *keys, void **values,
                                   CUdeviceptr address)
{
    pointer_facts facts;
    const unsigned result = describe_pointer(&facts, (void *)address);
    if (result == RESULT_OK && facts.mapped)
        facts.size = reservation_of((void *)address, &facts.base);
    for (unsigned i = 0; result == RESULT_OK && i < count; i++)
        store_attribute(&facts, keys[i], values[i]);
    return result;
}

static unsigned copy_to_device(CUdeviceptr dst, const void *src, size_t size, CUstream handle)
{
    return copy(handle, ON_DEVICE, (void *)dst, ON_HOST, src, size);
}

static unsigned copy_to_host(void *dst, CUdeviceptr src, size_t size, CUstream handle)
{
    return copy(handle, ON_HOST, dst, ON_DEVICE, (void *)src, size);
}

static unsigned copy_on_device(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream handle)
{
    return copy(handle, ON_DEVICE, (void *)dst, ON_DEVICE, (void *)src, size);
}

static unsigned copy_between_contexts(CUdeviceptr dst, CUcontext to, CUdeviceptr src,
                                      CUcontext from, size_t size, CUstream handle)
{
    return copy_peer((void *)dst, ordinal_of(to), (void *)src, ordinal_of(from), size, handle);
}

/* The attributes begin with the source's order. */
static unsigned copy_batch_13(void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count, const unsigned *attributes, const size_t *firsts,
                              size_t attribute_count, void *handle)
{
    RULE(attribute_count == 1 && firsts[0] == 0, "only one set of attributes is simulated");
    RULE(*attributes == SOURCE_IN_STREAM_ORDER, "the source may be read before it is written");
    return copy_batch(dsts, srcs, sizes, count, handle);
}

static unsigned copy_batch_12(void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count, const unsigned *attributes, const size_t *firsts,
                              size_t attribute_count, size_t *out_failed, void *handle)
{
    *out_failed = SIZE_MAX;
    return copy_batch_13(dsts, srcs, sizes, count, attributes, firsts, attribute_count, handle);
}

/* The compiler's one check is that PTX has a target. */
static unsigned compile(void **out, const char *image, unsigned count, const CUjit_option *options,
                        void **values)
{
    RULE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
             options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
         "only the log of errors is simulated");
    if (!strstr(image, ".version") || strstr(image, ".target"))
        return module_load(out, image);
    snprintf(values[0], (size_t)values[1],
             "ptxas application ptx input, line 2; fatal: no .target");
    return RESULT_INVALID_PTX;
}

static unsigned get_function_attribute(int *out, CUfunction_attribute key, const function *asked)
{
    ENTER(0);
    *out = key == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? asked->max_shared_bytes : 0;
    return leave(RESULT_OK);
}

static unsigned set_function_attribute(function *changed, CUfunction_attribute key, int value)
{
    ENTER(0);
    if (value > MAX_SHARED_BYTES)
        return leave(RESULT_INVALID_VALUE);
    if (key == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        changed->max_shared_bytes = value;
    return leave(RESULT_OK);
}

static unsigned launch_with_attributes(const CUlaunchConfig *config, void *handle, void **arguments,
                                       void **extra)
{
    RULE(!extra && config->numAttrs == 1 &&
             config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
         "only clusters are simulated");
    const CUlaunchAttributeValue *value = &config->attrs->value;
    return launch_clusters(handle, (uint64_t)config->gridDimX * config->gridDimY * config->gridDimZ,
                           (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ,
                           value->clusterDim.x * value->clusterDim.y * value->clusterDim.z,
                           config->sharedMemBytes, config->hStream, arguments);
}

/* A function, and the versions [since, until) that have this prototype. 0 is no end. */
static const struct entry {
    const char *name;
    void (*function)(void);
    int since, until;
} entries[] = {
#define ENTRY(name, function, ...)                                                                 \
    {                                                                                              \
#name, (void (*)(void))(function), __VA_ARGS__                                             \
    }
    ENTRY(cuDeviceGetCount, device_count, 2000),
    ENTRY(cuDeviceGetAttribute, device_attribute, 2000),
    ENTRY(cuDeviceGetName, device_name, 2000),
    ENTRY(cuDeviceGetPCIBusId, device_pci_id, 4010),
    ENTRY(cuDeviceCanAccessPeer, device_reaches_peer, 4000),
    ENTRY(cuDevicePrimaryCtxRetain, retain_context, 7000),
    ENTRY(cuDevicePrimaryCtxRelease, release_context, 11000),
    ENTRY(cuCtxGetCurrent, get_context, 4000),
    ENTRY(cuCtxSetCurrent, set_context, 4000),
    ENTRY(cuCtxGetDevice, get_device, 2000, 13000),
    ENTRY(cuCtxEnablePeerAccess, enable_peer_context, 4000),
    ENTRY(cuCtxGetStreamPriorityRange, priority_range, 5050),
    ENTRY(cuMemGetInfo, memory_info, 3020),
    ENTRY(cuMemAlloc, device_allocate, 3020),
    ENTRY(cuMemFree, device_free, 3020),
    ENTRY(cuMemHostAlloc, host_allocate, 2020),
    ENTRY(cuMemFreeHost, host_free, 2000),
    ENTRY(cuMemHostRegister, host_register, 6050),
    ENTRY(cuMemHostUnregister, host_unregister, 4000),
    ENTRY(cuMemHostGetDevicePointer, host_device_address, 3020),
    ENTRY(cuPointerGetAttributes, pointer_attributes, 7000),
    ENTRY(cuMemGetAddressRange, address_range, 3020),
    ENTRY(cuIpcGetMemHandle, ipc_export, 4010),
    ENTRY(cuIpcOpenMemHandle, ipc_open, 11000),
    ENTRY(cuIpcCloseMemHandle, ipc_close, 4010),
    ENTRY(cuMemAddressReserve, address_reserve, 10020),
    ENTRY(cuMemAddressFree, address_free, 10020),
    ENTRY(cuMemCreate, physical_create, 10020),
    ENTRY(cuMemRelease, physical_release, 10020),
    ENTRY(cuMemMap, mapping_create, 10020),
    ENTRY(cuMemUnmap, mapping_destroy, 10020),
    ENTRY(cuMemSetAccess, mapping_set_access, 10020),
    ENTRY(cuMemAllocAsync, pool_allocate, 11020),
    ENTRY(cuMemFreeAsync, pool_free, 11020),
    ENTRY(cuMemcpyHtoDAsync, copy_to_device, 3020),
    ENTRY(cuMemcpyDtoHAsync, copy_to_host, 3020),
    ENTRY(cuMemcpyDtoDAsync, copy_on_device, 3020),
    ENTRY(cuMemcpyPeerAsync, copy_between_contexts, 4000),
    ENTRY(cuMemcpyBatchAsync, copy_batch_12, 12080, 13000),
    ENTRY(cuMemcpyBatchAsync, copy_batch_13, 13000),
    ENTRY(cuMemsetD8Async, fill8, 3020),
    ENTRY(cuMemsetD16Async, fill16, 3020),
    ENTRY(cuMemsetD32Async, fill32, 3020),
    ENTRY(cuStreamCreateWithPriority, stream_create, 5050),
    ENTRY(cuStreamDestroy, stream_destroy, 4000),
    ENTRY(cuStreamGetCtx, stream_context, 9020, 12050),
    ENTRY(cuStreamGetPriority, stream_priority, 5050),
    ENTRY(cuStreamQuery, stream_query, 2000),
    ENTRY(cuStreamSynchronize, stream_synchronize, 2000),
    ENTRY(cuStreamWaitEvent, stream_wait_event, 3020),
    ENTRY(cuStreamWaitValue32, await_word, 11070),
    ENTRY(cuStreamWriteValue32, write_word, 11070),
    ENTRY(cuLaunchHostFunc, host_function, 10000),
    ENTRY(cuEventCreate, event_create, 2000),
    ENTRY(cuEventDestroy, event_destroy, 4000),
    ENTRY(cuEventRecord, event_record, 2000),
    ENTRY(cuEventQuery, event_query, 2000),
    ENTRY(cuEventSynchronize, event_synchronize, 2000),
    ENTRY(cuEventElapsedTime, event_elapsed, 2000),
    ENTRY(cuModuleLoadDataEx, compile, 2010),
    ENTRY(cuModuleUnload, module_unload, 2000),
    ENTRY(cuModuleGetFunction, module_function, 2000),
    ENTRY(cuFuncGetAttribute, get_function_attribute, 2020),
    ENTRY(cuFuncSetAttribute, set_function_attribute, 9000),
    ENTRY(cuFuncGetParamInfo, parameter_info, 12040),
    ENTRY(cuLaunchKernel, launch, 4000),
    ENTRY(cuLaunchKernelEx, launch_with_attributes, 11060),
    ENTRY(cuThreadExchangeStreamCaptureMode, capture_exchange_mode, 10010),
    ENTRY(cuStreamBeginCapture, capture_begin, 10010),
    ENTRY(cuStreamEndCapture, capture_end, 10000),
    ENTRY(cuStreamGetCaptureInfo, capture_info, 11030, 12030),
    ENTRY(cuGraphDestroy, graph_destroy, 10000),
    ENTRY(cuGraphInstantiateWithFlags, graph_instantiate, 11040),
    ENTRY(cuGraphRetainUserObject, graph_retain_object, 11030),
    ENTRY(cuGraphLaunch, executable_launch, 10000),
    ENTRY(cuGraphExecDestroy, executable_destroy, 10000),
    ENTRY(cuUserObjectCreate, object_create, 11030),
    ENTRY(cuUserObjectRelease, object_release, 11030),
};

EXPORTED CUresult cuInit(unsigned flags)
{
    return initialise(flags);
}

EXPORTED CUresult cuDriverGetVersion(int *driverVersion)
{
    return version(driverVersion);
}

EXPORTED CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_UNKNOWN ? "CUDA_ERROR_UNKNOWN" : "CUDA_ERROR_SIMULATED";
    return CUDA_SUCCESS;
}

EXPORTED CUresult cuGetProcAddress(const char *name, void **out, int wanted, cuuint64_t flags,
                                   CUdriverProcAddressQueryResult *out_reason)
{
    int driver;
    version(&driver);
    RULE(flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM && !out_reason, "that use is not simulated");
    RULE(wanted <= driver, "the version is above the driver's");
    *out = NULL;
    for (size_t i = 0; i < sizeof entries / sizeof entries[0]; i++) {
        const struct entry *entry = &entries[i];
        if (strcmp(entry->name, name) == 0 && wanted >= entry->since &&
            wanted < (entry->until ? entry->until : INT_MAX) &&
            !(stand_in.missing && strcmp(stand_in.missing, name) == 0))
            memcpy(out, &entry->function, sizeof *out);
    }
    return CUDA_SUCCESS;
}
