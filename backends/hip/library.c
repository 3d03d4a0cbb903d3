/* Opens whichever release of libamdhip64 is here, and finds its functions. */
#include "backends/hip/library.h"
#include "hal/base/arithmetic.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

typedef hipDeviceptr_t hip_address;
typedef hipStream_t hip_stream;
typedef hipEvent_t hip_event;
typedef hipModule_t hip_module;
typedef hipFunction_t hip_function;
typedef hipGraph_t hip_graph;
typedef hipGraphNode_t hip_node;
typedef struct hipUserObject *hip_object;
typedef hipIpcMemHandle_t hip_handle;
typedef int hip_word;
typedef unsigned long long hip_id;

typedef struct hip_prototypes {
    WR_GPU_FUNCTIONS(hip_);
} hip_prototypes;

WR_GPU_ASSERT_SAME(WR_GPU_STREAM_NON_BLOCKING, hipStreamNonBlocking);
WR_GPU_ASSERT_SAME(WR_GPU_EVENT_NO_TIMING, hipEventDisableTiming);
WR_GPU_ASSERT_SAME(WR_GPU_HOST_PORTABLE_MAPPED, hipHostMallocPortable | hipHostMallocMapped);
WR_GPU_ASSERT_SAME(WR_GPU_HOST_PORTABLE_MAPPED, hipHostRegisterPortable | hipHostRegisterMapped);
WR_GPU_ASSERT_SAME(sizeof(wr_gpu_handle), sizeof(hipIpcMemHandle_t));
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_NONE, hipStreamCaptureStatusNone);
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_ACTIVE, hipStreamCaptureStatusActive);
WR_GPU_ASSERT_SAME(WR_GPU_CAPTURE_RELAXED, hipStreamCaptureModeRelaxed);
#if HIP_VERSION_MAJOR >= 6
WR_GPU_ASSERT_SAME(WR_GPU_HOST_READ_ONLY, hipHostRegisterReadOnly);
WR_GPU_ASSERT_SAME(WR_GPU_IPC_LAZY_PEERS, hipIpcMemLazyEnablePeerAccess);
WR_GPU_ASSERT_SAME(WR_GPU_OBJECT_NO_SYNC, hipUserObjectNoDestructorSync);
WR_GPU_ASSERT_SAME(WR_GPU_OBJECT_MOVE, hipGraphUserObjectMove);
#endif

wr_hip_functions wr_hip;
atomic_bool wr_hip_shut_down;

/* Each compiles only if the header's prototype is the member's. */
/* clang-format off */
#define SHARED(member, name) \
    {WR_GPU_FUNCTION(wr_hip_driver, member, hip_prototypes, __typeof__(&(name))), #name}
#define OWN(member, name) \
    {WR_GPU_FUNCTION(wr_hip, member, wr_hip_functions, __typeof__(&(name))), #name}
/* clang-format on */

static const wr_gpu_symbol symbols[] = {
    SHARED(device_count, hipGetDeviceCount),
    SHARED(device_attribute, hipDeviceGetAttribute),
    SHARED(device_name, hipDeviceGetName),
    SHARED(device_pci_id, hipDeviceGetPCIBusId),
    SHARED(device_reaches_peer, hipDeviceCanAccessPeer),
    SHARED(priority_range, hipDeviceGetStreamPriorityRange),
    SHARED(memory_info, hipMemGetInfo),
    SHARED(device_allocate, hipMalloc),
    SHARED(device_free, hipFree),
    SHARED(host_allocate, hipHostMalloc),
    SHARED(host_free, hipHostFree),
    SHARED(host_unregister, hipHostUnregister),
    SHARED(host_device_address, hipHostGetDevicePointer),
    SHARED(address_range, hipMemGetAddressRange),
    SHARED(ipc_export, hipIpcGetMemHandle),
    SHARED(ipc_open, hipIpcOpenMemHandle),
    SHARED(ipc_close, hipIpcCloseMemHandle),
    SHARED(stream_create, hipStreamCreateWithPriority),
    SHARED(stream_destroy, hipStreamDestroy),
    SHARED(stream_priority, hipStreamGetPriority),
    SHARED(stream_query, hipStreamQuery),
    SHARED(stream_synchronize, hipStreamSynchronize),
    SHARED(write_word, hipStreamWriteValue32),
    SHARED(fill8, hipMemsetD8Async),
    SHARED(fill16, hipMemsetD16Async),
    SHARED(fill32, hipMemsetD32Async),
    SHARED(event_elapsed, hipEventElapsedTime),
    SHARED(module_unload, hipModuleUnload),
    SHARED(module_function, hipModuleGetFunction),
    SHARED(launch, hipModuleLaunchKernel),
    SHARED(capture_exchange_mode, hipThreadExchangeStreamCaptureMode),
    SHARED(capture_info, hipStreamGetCaptureInfo_v2),
    /* 5.2 lacks these. */
    {&wr_hip_driver.host_function, "hipLaunchHostFunc", .optional = true},
    {&wr_hip_driver.graph_retain_object, "hipGraphRetainUserObject", .optional = true},
    {&wr_hip_driver.object_create, "hipUserObjectCreate", .optional = true},
    {&wr_hip_driver.object_release, "hipUserObjectRelease", .optional = true},

    OWN(initialise, hipInit),
    OWN(version, hipRuntimeGetVersion),
    OWN(error_name, hipGetErrorName),
    OWN(take_last_error, hipGetLastError),
    OWN(get_device, hipGetDevice),
    OWN(set_device, hipSetDevice),
    OWN(enable_peer, hipDeviceEnablePeerAccess),
    OWN(stream_device, hipGetStreamDeviceId),
    OWN(await_word, hipStreamWaitValue32),
    OWN(add_callback, hipStreamAddCallback),
    OWN(pointer_attributes, hipPointerGetAttributes),
    OWN(pointer_attribute, hipPointerGetAttribute),
    OWN(mapping_access, hipMemGetAccess),
    OWN(host_register, hipHostRegister),
    OWN(stream_wait_event, hipStreamWaitEvent),
    OWN(event_create, hipEventCreateWithFlags),
    OWN(event_destroy, hipEventDestroy),
    OWN(event_record, hipEventRecord),
    OWN(event_query, hipEventQuery),
    OWN(capture_add_dependencies, hipStreamUpdateCaptureDependencies),
    OWN(copy, hipMemcpyAsync),
    OWN(copy_peer, hipMemcpyPeerAsync),
    OWN(load_module, hipModuleLoadData),
    {&wr_hip.device_properties, "hipGetDeviceProperties"},
};

typedef struct queued_function {
    void (*function)(void *);
    void *argument;
} queued_function;

static void run_queued_function(hipStream_t stream, hipError_t status, void *argument)
{
    (void)stream;
    (void)status;
    const queued_function call = *(queued_function *)argument;
    free(argument);
    call.function(call.argument);
}

/* hipLaunchHostFunc, for a runtime that has only the older call. */
static wr_gpu_result host_function_by_callback(void *stream, void (*function)(void *),
                                               void *argument)
{
    queued_function *call = malloc(sizeof *call);
    if (!call)
        return hipErrorOutOfMemory;
    *call = (queued_function){function, argument};
    const hipError_t result = wr_hip.add_callback(stream, run_queued_function, call, 0);
    if (result != hipSuccess)
        free(call);
    return result;
}

/* It is never closed: the runtime's threads outlive anything that we could wait for. */
static void *open_library(void)
{
    static const char *const names[] = {
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "libamdhip64.so.5",
        "/opt/rocm/lib/libamdhip64.so.7",
        "/opt/rocm/lib/libamdhip64.so.6",
        "/opt/rocm/lib/libamdhip64.so.5",
    };
    void *library = NULL;
    /* A release that the program has loaded comes first: its streams mean nothing to another. */
    for (size_t i = 0; !library && i < WR_COUNT(names); i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    for (size_t i = 0; !library && i < WR_COUNT(names); i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    return library;
}

static void note_shutdown(void)
{
    wr_hip_shut_down = true;
}

static weir_status load(void)
{
    void *library = open_library();
    if (!library)
        return wr_fail(WEIR_UNAVAILABLE, "no driver: libamdhip64.so.7, .6 and .5 cannot be opened");
    WR_TRY(wr_gpu_bind(symbols, WR_COUNT(symbols), "libamdhip64", library, wr_gpu_find_exported));
    if (!wr_hip_driver.host_function)
        wr_hip_driver.host_function = host_function_by_callback;

    hipError_t result = wr_hip.initialise(0);
    if (result == hipSuccess)
        result = wr_hip.version(&wr_hip_driver.version);
    if (result != hipSuccess)
        return wr_gpu_unavailable(&wr_hip_driver, result);
    /* Handlers run in reverse order, so this one precedes the runtime's destructors. */
    if (atexit(note_shutdown) != 0)
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot add a handler for exit()");
    return WEIR_OK;
}

static wr_error outcome;

static void load_and_keep_outcome(void)
{
    wr_error_save(&outcome, load());
}

weir_status wr_hip_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_and_keep_outcome);
    if (wr_hip_shut_down)
        return wr_gpu_unavailable(&wr_hip_driver, hipErrorDeinitialized);
    return wr_error_raise(&outcome);
}
