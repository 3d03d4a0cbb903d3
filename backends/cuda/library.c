/* Opens libcuda, and asks it for each function in the version that our prototype is of. */
#include "backends/cuda/library.h"
#include "hal/base/arithmetic.h"
#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libcuda.so.1"

enum {
    OLDEST_VERSION = 12000,
    VERSION_MAJOR_UNIT = 1000,
    VERSION_MINOR_UNIT = 10
};

typedef CUdeviceptr cuda_address;
typedef CUstream cuda_stream;
typedef CUevent cuda_event;
typedef CUmodule cuda_module;
typedef CUfunction cuda_function;
typedef CUgraph cuda_graph;
typedef CUgraphNode cuda_node;
typedef CUuserObject cuda_object;
typedef CUipcMemHandle cuda_handle;
typedef unsigned cuda_word;
typedef cuuint64_t cuda_id;

typedef struct cuda_prototypes {
    WR_GPU_FUNCTIONS(cuda_);
} cuda_prototypes;

WR_GPU_ASSERT_SAME(WR_GPU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
WR_GPU_ASSERT_SAME(WR_GPU_EVENT_NO_TIMING, CU_EVENT_DISABLE_TIMING);
WR_GPU_ASSERT_SAME(WR_GPU_HOST_PORTABLE_MAPPED,
                   CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
WR_GPU_ASSERT_SAME(WR_GPU_HOST_PORTABLE_MAPPED,
                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
WR_GPU_ASSERT_SAME(WR_GPU_HOST_READ_ONLY, CU_MEMHOSTREGISTER_READ_ONLY);
WR_GPU_ASSERT_SAME(WR_GPU_IPC_LAZY_PEERS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
WR_GPU_ASSERT_SAME(sizeof(wr_gpu_handle), sizeof(CUipcMemHandle));
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_NONE, CU_STREAM_CAPTURE_STATUS_NONE);
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_ACTIVE, CU_STREAM_CAPTURE_STATUS_ACTIVE);
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
WR_GPU_ASSERT_SAME(WR_GPU_OBJECT_NO_SYNC, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
WR_GPU_ASSERT_SAME(WR_GPU_OBJECT_MOVE, CU_GRAPH_USER_OBJECT_MOVE);
#if CUDA_VERSION >= 12080
WR_GPU_ASSERT_SAME(WR_CUDA_SOURCE_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
WR_GPU_ASSERT_SAME(sizeof(wr_cuda_batch_attributes), sizeof(CUmemcpyAttributes));
#endif

wr_cuda_functions wr_cuda;

/* The few functions that are found with dlsym(). One of them finds all the others. */
static struct {
    PFN_cuInit_v2000 initialise;
    PFN_cuDriverGetVersion_v2020 version;
    PFN_cuGetProcAddress_v12000 find;
} entry;

static const wr_gpu_symbol entry_symbols[] = {
    {&entry.initialise, "cuInit"},
    {&entry.version, "cuDriverGetVersion"},
    {&wr_cuda.error_name, "cuGetErrorName"},
    {&entry.find, "cuGetProcAddress_v2", .optional = true},
};

/* Each compiles only if the header's prototype for that version is the member's. */
/* clang-format off */
#define SHARED(member, name, version) \
    {WR_GPU_FUNCTION(wr_cuda_driver, member, cuda_prototypes, PFN_##name##_v##version), #name, version}
#define OWN(member, name, version) \
    {WR_GPU_FUNCTION(wr_cuda, member, wr_cuda_functions, PFN_##name##_v##version), #name, version}
/* clang-format on */

static const wr_gpu_symbol symbols[] = {
    SHARED(device_count, cuDeviceGetCount, 2000),
    SHARED(device_attribute, cuDeviceGetAttribute, 2000),
    SHARED(device_name, cuDeviceGetName, 2000),
    SHARED(device_pci_id, cuDeviceGetPCIBusId, 4010),
    SHARED(device_reaches_peer, cuDeviceCanAccessPeer, 4000),
    SHARED(priority_range, cuCtxGetStreamPriorityRange, 5050),
    SHARED(memory_info, cuMemGetInfo, 3020),
    SHARED(device_allocate, cuMemAlloc, 3020),
    SHARED(device_free, cuMemFree, 3020),
    SHARED(host_allocate, cuMemHostAlloc, 2020),
    SHARED(host_free, cuMemFreeHost, 2000),
    SHARED(host_register, cuMemHostRegister, 6050),
    SHARED(host_unregister, cuMemHostUnregister, 4000),
    SHARED(host_device_address, cuMemHostGetDevicePointer, 3020),
    SHARED(address_range, cuMemGetAddressRange, 3020),
    SHARED(ipc_export, cuIpcGetMemHandle, 4010),
    SHARED(ipc_open, cuIpcOpenMemHandle, 11000),
    SHARED(ipc_close, cuIpcCloseMemHandle, 4010),
    SHARED(stream_create, cuStreamCreateWithPriority, 5050),
    SHARED(stream_destroy, cuStreamDestroy, 4000),
    SHARED(stream_priority, cuStreamGetPriority, 5050),
    SHARED(stream_query, cuStreamQuery, 2000),
    SHARED(stream_synchronize, cuStreamSynchronize, 2000),
    SHARED(stream_wait_event, cuStreamWaitEvent, 3020),
    SHARED(write_word, cuStreamWriteValue32, 11070),
    SHARED(host_function, cuLaunchHostFunc, 10000),
    SHARED(fill8, cuMemsetD8Async, 3020),
    SHARED(fill16, cuMemsetD16Async, 3020),
    SHARED(fill32, cuMemsetD32Async, 3020),
    SHARED(event_create, cuEventCreate, 2000),
    SHARED(event_destroy, cuEventDestroy, 4000),
    SHARED(event_record, cuEventRecord, 2000),
    SHARED(event_query, cuEventQuery, 2000),
    SHARED(event_synchronize, cuEventSynchronize, 2000),
    SHARED(event_elapsed, cuEventElapsedTime, 2000),
    SHARED(module_unload, cuModuleUnload, 2000),
    SHARED(module_function, cuModuleGetFunction, 2000),
    SHARED(launch, cuLaunchKernel, 4000),
    SHARED(capture_exchange_mode, cuThreadExchangeStreamCaptureMode, 10010),
    SHARED(capture_info, cuStreamGetCaptureInfo, 11030),
    SHARED(graph_retain_object, cuGraphRetainUserObject, 11030),
    SHARED(object_create, cuUserObjectCreate, 11030),
    SHARED(object_release, cuUserObjectRelease, 11030),

    OWN(retain_context, cuDevicePrimaryCtxRetain, 7000),
    OWN(release_context, cuDevicePrimaryCtxRelease, 11000),
    OWN(get_context, cuCtxGetCurrent, 4000),
    OWN(set_context, cuCtxSetCurrent, 4000),
    OWN(context_device, cuCtxGetDevice, 2000),
    OWN(enable_peer, cuCtxEnablePeerAccess, 4000),
    OWN(stream_context, cuStreamGetCtx, 9020),
    OWN(await_word, cuStreamWaitValue32, 11070),
    OWN(pointer_attributes, cuPointerGetAttributes, 7000),
    OWN(copy_to_device, cuMemcpyHtoDAsync, 3020),
    OWN(copy_to_host, cuMemcpyDtoHAsync, 3020),
    OWN(copy_on_device, cuMemcpyDtoDAsync, 3020),
    OWN(copy_peer, cuMemcpyPeerAsync, 4000),
    OWN(load_module, cuModuleLoadDataEx, 2010),
    OWN(get_function_attribute, cuFuncGetAttribute, 2020),
    OWN(set_function_attribute, cuFuncSetAttribute, 9000),
    OWN(launch_with_attributes, cuLaunchKernelEx, 11060),
    {&wr_cuda.parameter_info, "cuFuncGetParamInfo", 12040, .optional = true},
    {&wr_cuda.copy_batch_12, "cuMemcpyBatchAsync", 12080, .optional = true},
    {&wr_cuda.copy_batch_13, "cuMemcpyBatchAsync", 13000, .optional = true},
};

static void *find_versioned(void *library, const wr_gpu_symbol *symbol)
{
    (void)library;
    void *function = NULL;
    /* It is an error to ask for a version above the driver's. */
    if (symbol->version > wr_cuda_driver.version ||
        entry.find(symbol->name, &function, symbol->version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                   NULL) != CUDA_SUCCESS)
        return NULL;
    return function;
}

static weir_status load(void)
{
    /* It is never closed: the driver's threads outlive anything that we could wait for. */
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wr_fail(WEIR_UNAVAILABLE, "no driver: %s", dlerror());
    WR_TRY(wr_gpu_bind(entry_symbols, WR_COUNT(entry_symbols), LIBRARY, library,
                       wr_gpu_find_exported));

    int version = 0;
    CUresult result = entry.version(&version);
    if (result == CUDA_SUCCESS && (version < OLDEST_VERSION || !entry.find))
        return wr_fail(
            WEIR_UNAVAILABLE, "the driver is too old: it is for CUDA %d.%d, and 12.0 is needed",
            version / VERSION_MAJOR_UNIT, version % VERSION_MAJOR_UNIT / VERSION_MINOR_UNIT);
    if (result == CUDA_SUCCESS)
        result = entry.initialise(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return wr_fail_native(WEIR_UNAVAILABLE, result,
                              "no driver: " LIBRARY " is the toolkit's stub (%u)", result);
    if (result != CUDA_SUCCESS)
        return wr_gpu_unavailable(&wr_cuda_driver, result);
    wr_cuda_driver.version = version;
    return wr_gpu_bind(symbols, WR_COUNT(symbols), LIBRARY, library, find_versioned);
}

static wr_error outcome;

static void load_and_keep_outcome(void)
{
    wr_error_save(&outcome, load());
}

weir_status wr_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_and_keep_outcome);
    return wr_error_raise(&outcome);
}
