/* An open GPU of either vendor, and the functions of weir_backend that both use. */
#ifndef WEIR_GPU_GPU_H
#define WEIR_GPU_GPU_H

#include "backends/gpu/driver.h"
#include "backends/gpu/kernels/launch.h"

enum {
    WR_GPU_TEXT_CAPACITY = 256
};

/* Nothing here changes once the device is open. */
struct wr_gpu {
    const wr_gpu_driver *driver;
    int ordinal;

    /* Set by the vendor. */
    void *context;
    char architecture[WR_GPU_TEXT_CAPACITY];
    int clock_khz; /* Of the constant clock that kernels read. */
    bool has_clusters;
    bool has_batched_copies;
    bool pins_huge_pages;   /* Registered memory serves as allocated does, at one address. */
    bool fills_one_mapping; /* A fill fails if it runs from one virtual mapping into the next. */
    const char *no_capture; /* Why a graph cannot keep what it captures alive, or NULL. */

    char product[WR_GPU_TEXT_CAPACITY];
    char pci_id[WR_GPU_TEXT_CAPACITY];
    size_t total_memory;
    int multiprocessors, warp_size, max_block_threads, max_shared_bytes;
    int lowest_priority, highest_priority;
    bool launches_block;

    bool has_kernels;
    void *kernels_module;
    wr_kernels kernels;
    char kernels_text[WR_MESSAGE_CAPACITY];
};

/* Yields the status of a driver's result, and for a failure says that it "cannot `action`". */
weir_status wr_gpu_check(const wr_gpu *gpu, wr_gpu_result result, const char *action, ...)
    WR_PRINTF(3, 4);

/* Drops a result that cannot be reported or does not matter, and clears HIP's last error. */
void wr_gpu_ignore(const wr_gpu *gpu, wr_gpu_result result);

/* The handle to give the driver. The legacy stream is NULL or 1, but old HIP takes only NULL. */
static inline void *wr_gpu_stream_handle(void *stream)
{
    return (uintptr_t)stream == WR_GPU_LEGACY_STREAM ? NULL : stream;
}

/* Loads our own kernels. Only a lost device or a lack of memory is a failure. */
weir_status wr_gpu_load_kernels(wr_gpu *gpu);

/* Launches with no cluster, and with no more shared memory than the function is allowed. */
weir_status wr_gpu_launch_plain(const wr_gpu *gpu, void *stream, const weir_backend_launch *launch);

/* The status of a driver's answer to a launch. */
weir_status wr_gpu_check_launch(const wr_gpu *gpu, wr_gpu_result result,
                                const weir_backend_launch *launch);

/* Turns a driver's answers about `address` and its allocation into those of memory_query. */
weir_pointer_info wr_gpu_complete_info(const wr_gpu *gpu, weir_pointer_info info,
                                       const void *address, void *base, size_t size);

/* A vendor calls these two once it has loaded its driver. */
weir_status wr_gpu_count_devices(const wr_gpu_driver *driver, int *out_count);
weir_status wr_gpu_device_open(const wr_gpu_driver *driver, int ordinal, void **out_device);

/* The functions that <weir/backend.h> describes. */
void wr_gpu_device_close(void *device);
weir_status wr_gpu_device_query(void *device, weir_device_key key, int64_t *out_value);
weir_status wr_gpu_device_query_text(void *device, weir_device_text_key key, const char **out_text);
weir_status wr_gpu_device_enable_peer(void *device, void *peer);
weir_status wr_gpu_enter(void *device, void **out_previous);
void wr_gpu_leave(void *device, void *previous);

weir_status wr_gpu_memory_allocate(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory);
void wr_gpu_memory_free(void *device, weir_memory memory, weir_backend_memory allocation);
weir_status wr_gpu_memory_register(void *device, void *host_address, size_t size, bool read_only,
                                   weir_backend_memory *out_memory);
void wr_gpu_memory_unregister(void *device, void *host_address);
weir_reach wr_gpu_memory_reach(void *device, const void *address, size_t size);
weir_status wr_gpu_copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size);
const weir_backend_thresholds *wr_gpu_copy_thresholds(void *device);
weir_status wr_gpu_copy_peer(void *device, void *stream, void *dst_device, void *dst,
                             void *src_device, const void *src, size_t size);
weir_status wr_gpu_fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width);

weir_status wr_gpu_memory_export(void *device, void *base, weir_backend_handle *out_handle);
weir_status wr_gpu_memory_import(void *device, const weir_backend_handle *handle, void **out_base);
void wr_gpu_memory_close(void *device, void *base);

weir_status wr_gpu_stream_create(void *device, int32_t priority, void **out_stream);
void wr_gpu_stream_destroy(void *device, void *stream);
weir_status wr_gpu_stream_describe(void *device, void *stream, weir_backend_stream_info *out_info);
weir_status wr_gpu_stream_query(void *device, void *stream);
weir_status wr_gpu_stream_synchronize(void *device, void *stream);
weir_status wr_gpu_stream_wait_event(void *device, void *stream, void *event);
weir_status wr_gpu_stream_hold(void *device, void *stream, weir_backend_memory flag);
weir_status wr_gpu_stream_signal(void *device, void *stream, weir_backend_memory flag);
weir_status wr_gpu_callback(void *device, void *stream, void (*function)(void *), void *argument);
weir_status wr_gpu_event_create(void *device, bool timing, void **out_event);
void wr_gpu_event_destroy(void *device, void *event);
weir_status wr_gpu_event_record(void *device, void *stream, void *event);
weir_status wr_gpu_event_query(void *device, void *event);
weir_status wr_gpu_event_synchronize(void *device, void *event);
weir_status wr_gpu_event_elapsed(void *device, void *start, void *stop, int64_t *out_ns);

weir_status wr_gpu_module_load(void *device, const void *image, size_t size, void **out_module);
void wr_gpu_module_unload(void *device, void *module);
weir_status wr_gpu_module_find(void *device, void *module, const char *name, void **out_function);
weir_status wr_gpu_function_parameters(void *device, void *module, const char *name, void *function,
                                       size_t **out_sizes, size_t *out_count);
weir_status wr_gpu_launch(void *device, void *stream, const weir_backend_launch *launch);
weir_status wr_gpu_copy_descriptor(void *device, void *stream, const weir_descriptor *descriptor);
weir_status wr_gpu_stream_delay(void *device, void *stream, weir_backend_memory flag,
                                uint64_t timeout_ns);

int wr_gpu_exchange_capture_mode(void *device, int mode);
weir_status wr_gpu_capture_query(void *device, void *stream, uint64_t *out_capture);
weir_status wr_gpu_capture_attach(void *device, void *stream, weir_release_fn release, void *user);

/* Their initialisers, for a vendor's table. */
/* clang-format off */
#define WR_GPU_BACKEND_FUNCTIONS \
    .device_close = wr_gpu_device_close, \
    .device_query = wr_gpu_device_query, \
    .device_query_text = wr_gpu_device_query_text, \
    .device_enable_peer = wr_gpu_device_enable_peer, \
    .enter = wr_gpu_enter, \
    .leave = wr_gpu_leave, \
    .memory_allocate = wr_gpu_memory_allocate, \
    .memory_free = wr_gpu_memory_free, \
    .memory_register = wr_gpu_memory_register, \
    .memory_unregister = wr_gpu_memory_unregister, \
    .memory_reach = wr_gpu_memory_reach, \
    .memory_export = wr_gpu_memory_export, \
    .memory_import = wr_gpu_memory_import, \
    .memory_close = wr_gpu_memory_close, \
    .copy = wr_gpu_copy, \
    .copy_peer = wr_gpu_copy_peer, \
    .fill = wr_gpu_fill, \
    .stream_create = wr_gpu_stream_create, \
    .stream_destroy = wr_gpu_stream_destroy, \
    .stream_describe = wr_gpu_stream_describe, \
    .stream_query = wr_gpu_stream_query, \
    .stream_synchronize = wr_gpu_stream_synchronize, \
    .stream_wait_event = wr_gpu_stream_wait_event, \
    .stream_hold = wr_gpu_stream_hold, \
    .stream_signal = wr_gpu_stream_signal, \
    .copy_thresholds = wr_gpu_copy_thresholds, \
    .callback = wr_gpu_callback, \
    .event_create = wr_gpu_event_create, \
    .event_destroy = wr_gpu_event_destroy, \
    .event_record = wr_gpu_event_record, \
    .event_query = wr_gpu_event_query, \
    .event_synchronize = wr_gpu_event_synchronize, \
    .event_elapsed = wr_gpu_event_elapsed, \
    .module_load = wr_gpu_module_load, \
    .module_unload = wr_gpu_module_unload, \
    .module_find = wr_gpu_module_find, \
    .function_parameters = wr_gpu_function_parameters, \
    .launch = wr_gpu_launch, \
    .copy_descriptor = wr_gpu_copy_descriptor, \
    .stream_delay = wr_gpu_stream_delay, \
    .exchange_capture_mode = wr_gpu_exchange_capture_mode, \
    .capture_query = wr_gpu_capture_query, \
    .capture_attach = wr_gpu_capture_attach
/* clang-format on */

#endif
