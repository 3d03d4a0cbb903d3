/** weir_kernel - loading and launching the caller's kernels
 *
 * A queued launch keeps its kernel and its buffers alive. Calls here work from any thread.
 */
#ifndef WEIR_KERNEL_H
#define WEIR_KERNEL_H

#include <weir/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Device code that is loaded. Its kernels keep it alive. */
typedef struct weir_module weir_module;

/** A function that can be launched on one device. */
typedef struct weir_kernel weir_kernel;

/** The block that a call of a host kernel runs. */
typedef struct weir_block {
    size_t struct_size;
    uint32_t index[3]; /**< Its place in the grid. */
    uint32_t grid[3];  /**< Blocks in the grid. */
    uint32_t size[3];  /**< Threads in a block, all of which the one call stands for. */
    void *shared;      /**< The launch's shared memory, private to the call. */
} weir_block;

/** A kernel on the host. It is called once for each block, possibly on several threads at once.
 * `arguments[i]` points to the value of argument i; a buffer's value is its address. The rules of
 * weir_callback_fn apply. */
typedef weir_status (*weir_host_kernel_fn)(const weir_block *block, void *const *arguments);

/** One argument of a launch: an address in `buffer` or, if that is NULL, the bytes at `value`. */
typedef struct weir_argument {
    weir_buffer *buffer;
    size_t offset;      /**< Into `buffer`. */
    const void *value;  /**< Copied by the launch. */
    size_t size;        /**< Of `value`; or the bytes of `buffer` touched, by default the rest. */
    weir_access access; /**< What the kernel does to them. */
} weir_argument;

/** A launch. A dimension left zero is 1. */
typedef struct weir_launch {
    size_t struct_size;
    uint32_t grid[3];      /**< In blocks. */
    uint32_t block[3];     /**< In threads. */
    uint32_t cluster[3];   /**< In blocks. Beyond 1, 1, 1 it needs WEIR_DEVICE_HAS_CLUSTERS. */
    uint32_t shared_bytes; /**< Dynamic shared memory, up to WEIR_DEVICE_MAX_SHARED_MEMORY. */
    const weir_argument *arguments;
    size_t argument_count;
    /** If given, what the kernel touches, in place of what the arguments say. */
    const weir_use *uses;
    size_t use_count;
} weir_launch;

/** Loads PTX, a cubin, a fatbin or a HIP code object. `image` is not needed after the call, and PTX
 * need not end in a NUL. May block. */
WEIR_API weir_status weir_module_load(weir_device *device, const void *image, size_t size,
                                      weir_module **out_module);

/** Adds a reference and returns `module`. Does not block. */
WEIR_API weir_module *weir_module_retain(weir_module *module);

/** Drops a reference. Does not block. */
WEIR_API void weir_module_release(weir_module *module);

/** Finds a kernel by its symbol, and loads it so that its first launch does not. May block. */
WEIR_API weir_status weir_module_find_kernel(weir_module *module, const char *name,
                                             weir_kernel **out_kernel);

/** Wraps a CUfunction or hipFunction_t, which must stay loaded while its launches are queued.
 * `name` labels it in errors and traces. Does not block. */
WEIR_API weir_status weir_kernel_wrap(weir_device *device, const char *name, void *native,
                                      weir_kernel **out_kernel);

/** Makes a kernel of a C function. It needs WEIR_DEVICE_HAS_HOST_KERNELS. Does not block. */
WEIR_API weir_status weir_kernel_create_host(weir_device *device, const char *name,
                                             weir_host_kernel_fn function,
                                             weir_kernel **out_kernel);

/** Adds a reference and returns `kernel`. Does not block. */
WEIR_API weir_kernel *weir_kernel_retain(weir_kernel *kernel);

/** Drops a reference. Does not block. */
WEIR_API void weir_kernel_release(weir_kernel *kernel);

/** Returns the CUfunction or hipFunction_t, valid while `kernel` is; NULL for a host kernel. */
WEIR_API void *weir_kernel_native(const weir_kernel *kernel);

/** Enqueues a launch. What the device cannot do is an error, and is never dropped. */
WEIR_API weir_status weir_stream_launch(weir_stream *stream, weir_kernel *kernel,
                                        const weir_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
