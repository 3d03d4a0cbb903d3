/** weir_backend - the table of functions that a kind of device supplies
 *
 * EXPERIMENTAL: this header may change between releases until HIP has run on AMD hardware. It is
 * not part of <weir/weir.h>.
 *
 * A backend passes weir's requests to a driver, and nothing more. weir checks the arguments first,
 * keeps memory alive while queued work uses it, and can do without each optional function, so
 * a backend with only the required functions is complete. weir may call any function from any
 * thread, and from several at once. One that fails returns the result of weir_error_set().
 *
 * `device` is the pointer that device_open gave. Streams, events, modules and kernel functions are
 * the driver's own handles, and a stream may be NULL. An address is one that the device uses,
 * unless it is called a host address. A function that takes a stream enqueues its work and returns,
 * unless its name says that it waits.
 *
 * Guide: backends.md. Examples: own_backend.c.
 */
#ifndef WEIR_BACKEND_H
#define WEIR_BACKEND_H

#include <weir/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Makes weir_backend_entry() visible, whatever its library's default. */
#define WEIR_EXPORT WEIR_API

/** A copy for the backend's own kernels; see <weir/descriptor.h>. */
typedef struct weir_descriptor weir_descriptor;

/** Flags of weir_backend. */
enum {
    /** The driver cannot record an event again while it is pending, or after it was recorded in a
     * graph capture. weir then creates another. */
    WEIR_BACKEND_FRESH_EVENTS = 1 << 0,
    /** There is no driver: freeing never waits for a stream, and a child of fork() can open the
     * devices again. */
    WEIR_BACKEND_DRIVERLESS = 1 << 1,
    /** weir never gives `fill` pinned memory, and has the host fill that in the stream's order. */
    WEIR_BACKEND_NO_PINNED_FILLS = 1 << 2
};

/** How a device can get at the memory of another. Each value includes those before it. */
typedef enum weir_reach {
    WEIR_REACH_NONE = 0,
    WEIR_REACH_BY_COPY = 1,   /**< Through `copy_peer`. */
    WEIR_REACH_BY_KERNELS = 2 /**< By address, once `device_enable_peer` has succeeded. */
} weir_reach;

/** The two addresses of the same memory. They need not be equal. */
typedef struct weir_backend_memory {
    void *host_address;   /**< NULL if the host cannot reach it. */
    void *device_address; /**< NULL if the device cannot reach it. */
} weir_backend_memory;

/** What names an allocation to another process, as a CUipcMemHandle does. */
typedef struct weir_backend_handle {
    char bytes[64];
} weir_backend_handle;

/** Which way a plain copy goes. The host's side is given by its host address, and is pinned unless
 * the caller waits for the copy. */
typedef enum weir_direction {
    WEIR_DEVICE_TO_DEVICE = 0,
    WEIR_HOST_TO_DEVICE = 1,
    WEIR_DEVICE_TO_HOST = 2
} weir_direction;

/** What is known of a stream that the program created. */
typedef struct weir_backend_stream_info {
    int32_t priority;
    bool per_thread; /**< The handle means another stream on each thread. */
} weir_backend_stream_info;

/** The sizes, in bytes, at which copies on a device change method. An extent is a range that is
 * contiguous in both the source and the destination. INT64_MAX means never. */
typedef struct weir_backend_thresholds {
    /** Over the bus, the extent from which the driver keeps up with a kernel, if it can batch. */
    int64_t batch_extent;
    int64_t call_extent;  /**< The same, where each extent takes a call of its own. */
    int64_t local_extent; /**< Within the device, the extent that is worth a call of its own. */
    /** Without kernels, the extent below which the host had better pack the bytes first. */
    int64_t short_extent;
    /** The copy from which it pays to pack short extents on the device for the driver to carry. */
    int64_t packed_copy;
    /** From pinned to pinned memory, the copy from which the host is quicker than a kernel. */
    int64_t host_copy;
} weir_backend_thresholds;

/** A launch whose dimensions are all at least 1. Argument values are copied before `launch`
 * returns. */
typedef struct weir_backend_launch {
    void *function;                    /**< A native function, or NULL. */
    weir_host_kernel_fn host_function; /**< A C function, or NULL. It reports its own failure. */
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t cluster[3];
    uint32_t shared_bytes;
    void *const *arguments;
    /** NULL, with a count of 0, if only the driver knows the parameters of a native function. */
    const size_t *argument_sizes;
    size_t argument_count;
} weir_backend_launch;

/** A kind of device. */
typedef struct weir_backend {
    size_t struct_size;
    const char *name; /**< Lower-case letters, digits and underscores. */
    uint64_t flags;   /**< WEIR_BACKEND_* flags. */

    /* Required. */

    /** Opens the driver if need be. Without a device it answers WEIR_UNAVAILABLE, and says why. */
    weir_status (*count_devices)(int *out_count);
    weir_status (*device_open)(int ordinal, void **out_device);
    void (*device_close)(void *device);
    /** Answers WEIR_UNSUPPORTED for a key that it does not know. */
    weir_status (*device_query)(void *device, weir_device_key key, int64_t *out_value);

    /** Allocates device or pinned memory, aligned to 256 bytes. `size` is not 0. */
    weir_status (*memory_allocate)(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory);
    /** As cuMemFreeHost does, it first waits for all work that is queued on the device, on any
     * stream. A backend with WEIR_BACKEND_DRIVERLESS does not wait. */
    void (*memory_free)(void *device, weir_memory memory, weir_backend_memory allocation);

    weir_status (*stream_create)(void *device, int32_t priority, void **out_stream);
    /** Called only when the stream is idle, or the device is lost. */
    void (*stream_destroy)(void *device, void *stream);
    weir_status (*stream_synchronize)(void *device, void *stream);
    /** If it answers WEIR_UNSUPPORTED, a thread of weir waits for the event, and weir keeps the
     * stream from going on until then. */
    weir_status (*stream_wait_event)(void *device, void *stream, void *event);

    weir_status (*event_create)(void *device, bool timing, void **out_event);
    /** The event may be pending. Streams that were told to wait for it must still do so. */
    void (*event_destroy)(void *device, void *event);
    weir_status (*event_record)(void *device, void *stream, void *event);
    /** Answers WEIR_NOT_READY while the event is pending. */
    weir_status (*event_query)(void *device, void *event);
    weir_status (*event_synchronize)(void *device, void *event);

    /** Copies `size` bytes between two ranges that do not overlap. */
    weir_status (*copy)(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size);
    /** Repeats the low `width` bytes of `value`. `width` is 1, 2 or 4, and divides both the address
     * and `size`. */
    weir_status (*fill)(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width);
    /** Runs `function` in the order of the stream. It may be skipped once the device is lost. */
    weir_status (*callback)(void *device, void *stream, void (*function)(void *), void *argument);

    /* Optional: the calling thread. */

    /** Makes the device current. Every function that takes a device, except device_close, is
     * called between enter and leave. Such pairs may nest. */
    weir_status (*enter)(void *device, void **out_previous);
    void (*leave)(void *device, void *previous);
    /** As cuThreadExchangeStreamCaptureMode: sets this thread's mode, and returns the previous one.
     * 0 is the relaxed mode, in which allocating and waiting do not disturb a graph capture. weir
     * passes no other value but one that this function returned. */
    int (*exchange_capture_mode)(void *device, int mode);

    /* Optional: devices. */

    /** The string is valid until the device is closed. */
    weir_status (*device_query_text)(void *device, weir_device_text_key key, const char **out_text);
    weir_status (*device_enable_peer)(void *device, void *peer);
    weir_status (*copy_peer)(void *device, void *stream, void *dst_device, void *dst,
                             void *src_device, const void *src, size_t size);

    /* Optional: memory. */

    weir_status (*memory_register)(void *device, void *host_address, size_t size, bool read_only,
                                   weir_backend_memory *out_memory);
    void (*memory_unregister)(void *device, void *host_address);
    /** Tells what kind of memory an address is in, and succeeds for any address. It leaves `base`
     * and `size` zero unless it knows the whole allocation. */
    weir_status (*memory_query)(void *device, const void *address, weir_pointer_info *out_info);
    /** Tells how `device` can read and write a range of another device's memory that the program
     * allocated. Without it, that memory is taken to be like the backend's own. */
    weir_reach (*memory_reach)(void *device, const void *address, size_t size);

    /* Optional: streams and events. */

    /** Describes a stream that the program created. Without it, weir_stream_wrap() is refused. */
    weir_status (*stream_describe)(void *device, void *stream, weir_backend_stream_info *out_info);
    /** Answers WEIR_NOT_READY while work is queued. */
    weir_status (*stream_query)(void *device, void *stream);
    void (*stream_set_name)(void *device, void *stream, const char *name);
    /** Makes later work on the stream wait until the pinned 32-bit word at `flag` is not 0, for
     * `timeout_ns` at most. It serves WEIR_TIMER_DELAY, which is ignored after WEIR_UNSUPPORTED. */
    weir_status (*stream_delay)(void *device, void *stream, weir_backend_memory flag,
                                uint64_t timeout_ns);
    /** As cuStreamWaitValue32: makes later work on the stream wait until that word is 1. Without
     * it, or after WEIR_UNSUPPORTED, weir waits in a callback instead, which can deadlock a driver
     * that runs all callbacks on one thread. */
    weir_status (*stream_hold)(void *device, void *stream, weir_backend_memory flag);
    /** As cuStreamWriteValue32: sets that word to 1 in the order of the stream, without a callback.
     * With stream_hold it lets weir's threads work for a stream. It may answer WEIR_UNSUPPORTED. */
    weir_status (*stream_signal)(void *device, void *stream, weir_backend_memory flag);
    weir_status (*event_elapsed)(void *device, void *start, void *stop, int64_t *out_ns);

    /* Optional: kernels. */

    /** `image` is followed by a NUL, and is not needed after the call. */
    weir_status (*module_load)(void *device, const void *image, size_t size, void **out_module);
    void (*module_unload)(void *device, void *module);
    weir_status (*module_find)(void *device, void *module, const char *name, void **out_function);
    /** Gives the size of each of a function's parameters, in an array from malloc() that weir
     * frees, or answers WEIR_UNSUPPORTED if it cannot tell. `module` and `name` are as module_find
     * got them, or NULL for a function that the caller wrapped. */
    weir_status (*function_parameters)(void *device, void *module, const char *name, void *function,
                                       size_t **out_sizes, size_t *out_count);
    weir_status (*launch)(void *device, void *stream, const weir_backend_launch *launch);

    /* Optional: faster copies. */

    /** Gives the thresholds that were measured for the device. They last until it is closed. */
    const weir_backend_thresholds *(*copy_thresholds)(void *device);
    /** Whether copy_batch works on this stream. Without this function it does on every stream. */
    bool (*stream_batches)(void *device, void *stream);
    /** Copies that go one way and do not depend on each other. Never called during a capture. */
    weir_status (*copy_batch)(void *device, void *stream, weir_direction direction,
                              void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count);
    /** Runs a strided copy or fill with the backend's own kernels. It is called only if the device
     * answers 1 to WEIR_DEVICE_HAS_COPY_KERNELS. */
    weir_status (*copy_descriptor)(void *device, void *stream, const weir_descriptor *descriptor);

    /* Optional: a caller's graphs. */

    /** Gives a number that identifies the capture that the stream is in, or 0. */
    weir_status (*capture_query)(void *device, void *stream, uint64_t *out_capture);
    /** Has `release` called, on any thread, once the graph that the stream is captured into and all
     * that were made from it are destroyed and done. `release` does not call the driver. */
    weir_status (*capture_attach)(void *device, void *stream, weir_release_fn release, void *user);

    /* Optional: DLPack. */

    /** Returns the DLDeviceType of such memory, or 0 if it has none. */
    int32_t (*dlpack_device_type)(weir_memory memory);
    /** Gives the stream that the `stream` argument of __dlpack__ stands for. `number` is NULL if
     * the consumer gave none, and is never negative. */
    weir_status (*dlpack_stream)(const int64_t *number, void **out_stream);
    /** The reverse: returns the number to pass to a producer's __dlpack__ for `stream`. */
    int64_t (*dlpack_stream_number)(void *stream);

    /* Optional: other processes. The first three go together. */

    /** As cuIpcGetMemHandle: gives a handle to the allocation of device memory that begins at
     * `base`. */
    weir_status (*memory_export)(void *device, void *base, weir_backend_handle *out_handle);
    /** Maps the allocation of another process, and gives the address of its start. weir opens each
     * allocation once at a time. */
    weir_status (*memory_import)(void *device, const weir_backend_handle *handle, void **out_base);
    /** Unmaps it. It may wait for the device, as memory_free does. */
    void (*memory_close)(void *device, void *base);
    /** The name, for dlopen(), of the library that has NCCL's interface for these devices. */
    const char *nccl_library;
} weir_backend;

/** Adds a backend, whose devices then open as "NAME:N". The table is copied; its name and its
 * functions must stay valid until the process ends. Does not block, and works from any thread. */
WEIR_NODISCARD
WEIR_API weir_status weir_backend_register(const weir_backend *backend);

/** The type of weir_error_set(). */
typedef weir_status (*weir_error_set_fn)(weir_status status, int64_t native_code,
                                         const char *message);

/** The function that a shared library defines for weir_backend_load(); libweir does not have it.
 * It returns the library's table, and leaves opening a driver to `count_devices`. The library keeps
 * `error_set` and calls it in place of weir_error_set(). So it need not link to libweir, and its
 * messages also reach a program with a private copy of weir, such as the Python package. */
WEIR_EXPORT const weir_backend *weir_backend_entry(weir_error_set_fn error_set);

#ifdef __cplusplus
}
#endif

#endif
