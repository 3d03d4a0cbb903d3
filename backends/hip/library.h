/* libamdhip64, opened on first use. It need not be the release whose headers we are built with. */
#ifndef WEIR_HIP_LIBRARY_H
#define WEIR_HIP_LIBRARY_H

#include "backends/gpu/driver.h"
#include <hip/hip_runtime_api.h>
#include <stdatomic.h>

/* A release's number, as hipRuntimeGetVersion() gives it. */
#define WR_HIP_VERSION(major, minor) ((major)*10000000 + (minor)*100000)

/* The functions that CUDA's driver has no match for, or that are called differently here. */
typedef struct wr_hip_functions {
    hipError_t (*initialise)(unsigned flags);
    hipError_t (*version)(int *);
    const char *(*error_name)(hipError_t);
    hipError_t (*take_last_error)(void);
    hipError_t (*get_device)(int *);
    hipError_t (*set_device)(int);
    hipError_t (*enable_peer)(int peer, unsigned flags);
    int (*stream_device)(hipStream_t);
    hipError_t (*await_word)(hipStream_t, void *, uint32_t value, unsigned flags, uint32_t mask);
    hipError_t (*add_callback)(hipStream_t, hipStreamCallback_t, void *, unsigned flags);
    hipError_t (*pointer_attributes)(hipPointerAttribute_t *, const void *);
    hipError_t (*pointer_attribute)(void *, hipPointer_attribute, hipDeviceptr_t);
    hipError_t (*mapping_access)(unsigned long long *flags, const hipMemLocation *, void *);
    hipError_t (*host_register)(void *, size_t, unsigned flags);
    hipError_t (*event_create)(hipEvent_t *, unsigned flags);
    hipError_t (*event_destroy)(hipEvent_t);
    hipError_t (*event_record)(hipEvent_t, hipStream_t);
    hipError_t (*event_query)(hipEvent_t);
    hipError_t (*stream_wait_event)(hipStream_t, hipEvent_t, unsigned flags);
    hipError_t (*capture_add_dependencies)(hipStream_t, hipGraphNode_t *, size_t, unsigned flags);
    hipError_t (*copy)(void *dst, const void *src, size_t, hipMemcpyKind, hipStream_t);
    hipError_t (*copy_peer)(void *dst, int, const void *src, int, size_t, hipStream_t);
    hipError_t (*load_module)(hipModule_t *, const void *);
    /* Fills in a hipDeviceProp_t of a layout that need not be the header's. */
    hipError_t (*device_properties)(void *, int ordinal);
} wr_hip_functions;

/* Both are filled in by wr_hip_load(). */
extern wr_hip_functions wr_hip;
extern wr_gpu_driver wr_hip_driver;

/* Set once exit() is about to destroy the runtime. Unlike CUDA it does not refuse later calls: it
 * crashes in them. */
extern atomic_bool wr_hip_shut_down;

/* Opens and starts the runtime. Later calls repeat the first one's answer. */
weir_status wr_hip_load(void);

#endif
