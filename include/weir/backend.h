/** weir_backend - the table of functions that a kind of device supplies
 *
 * EXPERIMENTAL: this header may change between releases until HIP has run on AMD hardware. It is
 * not part of <weir/weir.h>.
 *
 * A backend only translates. Arguments are checked, lifetimes kept and missing slots made up for
 * above it, so a backend with only the required slots is complete. Any slot may be called from any
 * thread, and from several at once. A slot that fails returns through weir_error_set().
 *
 * `device` is what device_open gave. Streams, events, modules and functions are the driver's own
 * handles, and a stream may be NULL. Addresses are the device's unless called the host's.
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
    /** An event must not be recorded again while it is pending. */
    WEIR_BACKEND_FRESH_EVENTS = 1 << 0,
    /** There is no driver: freeing never waits for a stream, and a child of fork() can open the
     * devices again. */
    WEIR_BACKEND_DRIVERLESS = 1 << 1,
    /** `fill` is not given pinned memory, which a callback fills instead. */
    WEIR_BACKEND_NO_PINNED_FILLS = 1 << 2
};

/** How a device can get at the memory of another. Each value includes those before it. */
typedef enum weir_reach {
    WEIR_REACH_NONE = 0,
    WEIR_REACH_BY_COPY = 1,   /**< Through `copy_peer`. */
    WEIR_REACH_BY_KERNELS = 2 /**< By address, once `device_enable_peer` has succeeded. */
} weir_reach;

/** Memory as both sides see it. */
typedef struct weir_backend_memory {
    void *host_address;   /**< NULL if the host cannot reach it. */
    void *device_address; /**< NULL if the device cannot reach it. */
} weir_backend_memory;

/** Which way a plain copy goes. The host's side is given by its host address, and is pinned unless
 * the caller waits for the copy. */
typedef enum weir_direction {
    WEIR_DEVICE_TO_DEVICE = 0,
    WEIR_HOST_TO_DEVICE = 1,
    WEIR_DEVICE_TO_HOST = 2
} weir_direction;

/** What is known of a stream that was made elsewhere. */
typedef struct weir_backend_stream_info {
    int32_t priority;
    bool per_thread; /**< The handle means another stream on each thread. */
} weir_backend_stream_info;

/** The sizes, in bytes, at which copies on a device change method. An extent is a range that is
 * contiguous in both the source and the destination. INT64_MAX means never. */
typedef struct weir_backend_thresholds {
    /** Over a link, the extent from which the driver keeps up with a kernel, if it can batch. */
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

/** A launch whose dimensions are all at least 1. Argument values are copied before the slot
 * returns. */
typedef struct weir_backend_launch {
    void *function;                    /**< A native function, or NULL. */
    weir_host_kernel_fn host_function; /**< A C function, or NULL. It latches its own failure. */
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

    /** Device or pinned memory, aligned to 256. `size` is not 0. */
    weir_status (*memory_allocate)(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory);
    /** With a driver, it first waits for all work that is queued on the device, on any stream. */
    void (*memory_free)(void *device, weir_memory memory, weir_backend_memory allocation);

    weir_status (*stream_create)(void *device, int32_t priority, void **out_stream);
    /** The stream is idle, or the device lost. */
    void (*stream_destroy)(void *device, void *stream);
    weir_status (*stream_synchronize)(void *device, void *stream);
    /** After WEIR_UNSUPPORTED the host waits for that event, and holds the stream meanwhile. */
    weir_status (*stream_wait_event)(void *device, void *stream, void *event);

    weir_status (*event_create)(void *device, bool timing, void **out_event);
    /** The event may be pending, and waits for it must still hold. */
    void (*event_destroy)(void *device, void *event);
    weir_status (*event_record)(void *device, void *stream, void *event);
    /** Answers WEIR_NOT_READY while the event is pending. */
    weir_status (*event_query)(void *device, void *event);
    weir_status (*event_synchronize)(void *device, void *event);

    /** The two ranges do not overlap. */
    weir_status (*copy)(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size);
    /** Repeats the low `width` bytes of `value`. `width` is 1, 2 or 4, and divides both the address
     * and `size`. */
    weir_status (*fill)(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width);
    /** Runs `function` in the order of the stream. It may be skipped once the device is lost. */
    weir_status (*callback)(void *device, void *stream, void (*function)(void *), void *argument);

    /* Optional: the calling thread. */

    /** Makes the device current. Every slot that takes a device, but device_close, is called
     * between enter and leave. Pairs nest. */
    weir_status (*enter)(void *device, void **out_previous);
    void (*leave)(void *device, void *previous);
    /** Sets whether this thread may allocate and wait while a capture is under way elsewhere, and
     * returns the setting before, to be passed back. 0 asks for that freedom. */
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
    /** Succeeds for any address. It gives no `base` and `size` unless it knows the whole
     * allocation. */
    weir_status (*memory_query)(void *device, const void *address, weir_pointer_info *out_info);
    /** Tells how `device` can read and write a range of another device's memory that the program
     * allocated. Without it, that memory is taken to be like the backend's own. */
    weir_reach (*memory_reach)(void *device, const void *address, size_t size);

    /* Optional: streams and events. */

    /** Without it, no stream can be wrapped. */
    weir_status (*stream_describe)(void *device, void *stream, weir_backend_stream_info *out_info);
    /** Answers WEIR_NOT_READY while work is queued. */
    weir_status (*stream_query)(void *device, void *stream);
    void (*stream_set_name)(void *device, void *stream, const char *name);
    /** Holds the stream until the pinned word at `flag` is not 0, or for `timeout_ns`. After
     * WEIR_UNSUPPORTED the stream is timed without. */
    weir_status (*stream_delay)(void *device, void *stream, weir_backend_memory flag,
                                uint64_t timeout_ns);
    /** Holds the stream until the pinned word at `flag` is 1. For a driver in which a callback that
     * waits holds up other streams' callbacks. It may answer WEIR_UNSUPPORTED. */
    weir_status (*stream_hold)(void *device, void *stream, weir_backend_memory flag);
    /** Sets the pinned word at `flag` to 1 in the order of the stream, without a callback. With
     * stream_hold it lets weir's threads work for a stream. It may answer WEIR_UNSUPPORTED. */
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
    /** Used if the device answers WEIR_DEVICE_HAS_COPY_KERNELS. */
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
    /** Gives the stream that a consumer's number means. `number` is NULL if it gave none, and is
     * never negative. */
    weir_status (*dlpack_stream)(const int64_t *number, void **out_stream);
    /** Returns the number by which a producer is told of `stream`. */
    int64_t (*dlpack_stream_number)(void *stream);
} weir_backend;

/** Adds a backend, whose devices then open as "NAME:N". The table is copied; its name and its
 * functions must stay valid until the process ends. Does not block, and works from any thread. */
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
