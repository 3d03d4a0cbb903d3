/*
 * What a libamdhip64 for tests exports. hip_exports.c has the dynamic linker ask hip_find() for
 * each function when it is looked up, so a library needs no wrappers, and can lack one at will.
 */
#ifndef WEIR_TESTS_HIP_EXPORTS_H
#define WEIR_TESTS_HIP_EXPORTS_H

/* Each with the simulator's function for it. */
/* clang-format off */
#define HIP_EXPORTS(X) \
    X(hipInit, initialise) \
    X(hipRuntimeGetVersion, version) \
    X(hipGetErrorName, error_name) \
    X(hipGetLastError, take_last_error) \
    X(hipGetDeviceCount, device_count) \
    X(hipGetDevice, get_device) \
    X(hipSetDevice, set_device) \
    X(hipGetDeviceProperties, device_properties) \
    X(hipDeviceGetAttribute, device_attribute) \
    X(hipDeviceGetName, device_name) \
    X(hipDeviceGetPCIBusId, device_pci_id) \
    X(hipDeviceCanAccessPeer, device_reaches_peer) \
    X(hipDeviceEnablePeerAccess, enable_peer) \
    X(hipDeviceGetStreamPriorityRange, priority_range) \
    X(hipMemGetInfo, memory_info) \
    X(hipMalloc, device_allocate) \
    X(hipFree, device_free) \
    X(hipHostMalloc, host_allocate) \
    X(hipHostFree, host_free) \
    X(hipHostRegister, host_register) \
    X(hipHostUnregister, host_unregister) \
    X(hipHostGetDevicePointer, host_device_address) \
    X(hipPointerGetAttributes, pointer_attributes) \
    X(hipMemGetAddressRange, address_range) \
    X(hipPointerGetAttribute, pointer_attribute) \
    X(hipIpcGetMemHandle, ipc_export) \
    X(hipIpcOpenMemHandle, ipc_open) \
    X(hipIpcCloseMemHandle, ipc_close) \
    X(hipMemAddressReserve, address_reserve) \
    X(hipMemAddressFree, address_free) \
    X(hipMemCreate, physical_create) \
    X(hipMemRelease, physical_release) \
    X(hipMemMap, mapping_create) \
    X(hipMemUnmap, mapping_destroy) \
    X(hipMemSetAccess, mapping_set_access) \
    X(hipMemGetAccess, mapping_access) \
    X(hipMallocAsync, pool_allocate) \
    X(hipFreeAsync, pool_free) \
    X(hipMemcpyAsync, copy_by_kind) \
    X(hipMemcpyPeerAsync, copy_peer) \
    X(hipMemsetD8Async, fill8) \
    X(hipMemsetD16Async, fill16) \
    X(hipMemsetD32Async, fill32) \
    X(hipStreamCreateWithPriority, stream_create) \
    X(hipStreamDestroy, stream_destroy) \
    X(hipGetStreamDeviceId, stream_device_id) \
    X(hipStreamGetPriority, stream_priority) \
    X(hipStreamQuery, stream_query) \
    X(hipStreamSynchronize, stream_synchronize) \
    X(hipStreamWaitEvent, stream_wait_event) \
    X(hipStreamWaitValue32, await_masked_word) \
    X(hipStreamWriteValue32, write_word) \
    X(hipStreamAddCallback, add_callback) \
    X(hipLaunchHostFunc, host_function) \
    X(hipEventCreateWithFlags, event_create) \
    X(hipEventDestroy, event_destroy) \
    X(hipEventRecord, event_record) \
    X(hipEventQuery, event_query) \
    X(hipEventSynchronize, event_synchronize) \
    X(hipEventElapsedTime, event_elapsed) \
    X(hipModuleLoadData, module_load) \
    X(hipModuleUnload, module_unload) \
    X(hipModuleGetFunction, module_function) \
    X(hipModuleLaunchKernel, launch) \
    X(hipThreadExchangeStreamCaptureMode, capture_exchange_mode) \
    X(hipStreamBeginCapture, capture_begin) \
    X(hipStreamEndCapture, capture_end) \
    X(hipStreamGetCaptureInfo_v2, capture_info) \
    X(hipStreamUpdateCaptureDependencies, capture_add_dependencies) \
    X(hipGraphDestroy, graph_destroy) \
    X(hipGraphInstantiateWithFlags, graph_instantiate) \
    X(hipGraphRetainUserObject, graph_retain_object) \
    X(hipGraphLaunch, executable_launch) \
    X(hipGraphExecDestroy, executable_destroy) \
    X(hipUserObjectCreate, object_create) \
    X(hipUserObjectRelease, object_release)
/* clang-format on */

typedef void (*any_function)(void);

typedef struct hip_entry {
    const char *name;
    any_function function;
} hip_entry;

/* The library's function of that name, or NULL. */
any_function hip_find(const char *name);

/* Searches entries, the last of which is empty. */
any_function hip_look_up(const hip_entry *entries, const char *name);

#endif
