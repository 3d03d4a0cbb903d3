/** weir_kernel - loading and launching the caller's kernels
 *
 * A kernel comes from a module that weir loads, from a function that the program has loaded itself,
 * or, on the host, from a C function. A queued launch keeps its kernel and its buffers alive, so
 * both may be released as soon as it is enqueued. Calls here work from any thread.
 *
 * Guide: kernels.md. Examples: pipeline.c, matmul.c.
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
    uint32_t index[3]; /**< Its position in the grid, as blockIdx. */
    uint32_t grid[3];  /**< Blocks in the grid, as gridDim. */
    uint32_t size[3];  /**< As blockDim. The one call does the work of all these threads. */
    void *shared;      /**< The launch's shared memory, private to the call. */
} weir_block;

/** A kernel on the host. It is called once for each block, possibly on several threads at once.
 * `arguments[i]` points to the value of argument i; a buffer's value is its address. Every block
 * runs with the rounding and flush-to-zero modes that the enqueuing thread had. Like a
 * weir_callback_fn, it must not call weir, except weir_error_set(), and a failure that it returns
 * fails the stream. */
typedef weir_status (*weir_host_kernel_fn)(const weir_block *block, void *const *arguments);

/** One argument of a launch: an address in `buffer` or, if that is NULL, the bytes at `value`. */
typedef struct weir_argument {
    weir_buffer *buffer;
    size_t offset;      /**< Into `buffer`. */
    const void *value;  /**< Copied by the launch. */
    size_t size;        /**< Of `value`; or the bytes of `buffer` touched, by default the rest. */
    weir_access access; /**< What the kernel does to them. */
} weir_argument;

/** The shape of a launch, and its arguments. If `grid[0]` is 0, as it is for empty input, nothing
 * is launched. Any other dimension that is left zero is 1. */
typedef struct weir_launch {
    size_t struct_size;
    uint32_t grid[3];      /**< In blocks. */
    uint32_t block[3];     /**< In threads. */
    uint32_t cluster[3];   /**< In blocks. Beyond 1, 1, 1 it needs WEIR_DEVICE_HAS_CLUSTERS. */
    uint32_t shared_bytes; /**< Dynamic shared memory, up to WEIR_DEVICE_MAX_SHARED_MEMORY. */
    const weir_argument *arguments;
    size_t argument_count;
    /** If given, the memory that the kernel reads and writes, in place of what the arguments say.
     * The launch keeps these buffers alive too. */
    const weir_use *uses;
    size_t use_count;
} weir_launch;

/** Loads PTX, a cubin, a fatbin or a HIP code object. `image` is not needed after the call, and PTX
 * need not end in a NUL. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_module_load(weir_device *device, const void *image, size_t size,
                                      weir_module **out_module);

/** Adds a reference and returns `module`. Does not block. */
WEIR_API weir_module *weir_module_retain(weir_module *module);

/** Drops a reference. Does not block. */
WEIR_API void weir_module_release(weir_module *module);

/** Finds a kernel by its symbol, and loads it so that its first launch does not. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_module_find_kernel(weir_module *module, const char *name,
                                             weir_kernel **out_kernel);

/** Loads a module from a file of less than 2 GiB, and finds one kernel in it. Each call loads the
 * file again. It returns WEIR_IO_ERROR if the file cannot be read, and WEIR_NOT_FOUND if it has no
 * such kernel. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_kernel_load(weir_device *device, const char *path, const char *name,
                                      weir_kernel **out_kernel);

/** Wraps a CUfunction or hipFunction_t, which must stay loaded while its launches are queued.
 * `name` labels it in errors and traces. May block, if the driver has yet to load the function. */
WEIR_NODISCARD
WEIR_API weir_status weir_kernel_wrap(weir_device *device, const char *name, void *native,
                                      weir_kernel **out_kernel);

/** Makes a kernel of a C function. It needs WEIR_DEVICE_HAS_HOST_KERNELS. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_kernel_create_host(weir_device *device, const char *name,
                                             weir_host_kernel_fn function,
                                             weir_kernel **out_kernel);

/** States the size in bytes of each of a kernel's parameters, so that launches are checked against
 * them. weir learns them itself from a CUDA driver of 12.4 or later, from PTX, and from a HIP code
 * object that is not compressed. So this is for the other kernels, such as a C function or a
 * wrapped hipFunction_t. It returns WEIR_INVALID_ARGUMENT if they differ from what is known
 * already. `sizes` is copied. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_kernel_declare_parameters(weir_kernel *kernel, const size_t *sizes,
                                                    size_t count);

/** Adds a reference and returns `kernel`. Does not block. */
WEIR_API weir_kernel *weir_kernel_retain(weir_kernel *kernel);

/** Drops a reference. Does not block. */
WEIR_API void weir_kernel_release(weir_kernel *kernel);

/** Returns the CUfunction or hipFunction_t, valid while `kernel` is; NULL for a host kernel. */
WEIR_API void *weir_kernel_native(const weir_kernel *kernel);

/** Enqueues a launch, as cuLaunchKernel does. The values of the arguments are copied before it
 * returns. The kernel may use its buffers until the stream has reached the end of the launch.
 *
 * It returns WEIR_INVALID_ARGUMENT, and launches nothing, if the number or the sizes of the
 * arguments differ from the kernel's parameters, where weir knows those; see
 * weir_kernel_declare_parameters(). A launch that is beyond the device is WEIR_LIMIT_EXCEEDED or
 * WEIR_UNSUPPORTED. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_launch(weir_stream *stream, weir_kernel *kernel,
                                        const weir_launch *launch);

/** Enqueues a launch whose arguments are in an array such as cuLaunchKernel and XLA's LaunchKernel
 * take: `args[i]` points to the value of parameter i. The values are copied before it returns.
 * `launch->arguments` is left NULL. If `launch->argument_count` is not 0, it is checked against the
 * kernel's parameters.
 *
 * weir cannot tell which of the values are addresses. List the kernel's buffers in `launch->uses`,
 * or keep them until the launch is done; the race checker sees only those that are listed. A host
 * kernel needs weir_kernel_declare_parameters() first, or the result is WEIR_FAILED_PRECONDITION.
 */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_launch_args(weir_stream *stream, weir_kernel *kernel,
                                             const weir_launch *launch, void *const *args);

#ifdef __cplusplus
}
#endif

#endif
