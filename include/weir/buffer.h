/** weir_buffer - memory that queued work can use
 *
 * Queued work keeps its buffers alive, so a buffer may be released as soon as the work is
 * enqueued. When the last reference is gone and the last such work is done, weir frees memory that
 * it allocated. For memory that the caller owns it calls the caller's deleter instead, on a thread
 * of its own. Calls here work from any thread.
 *
 * Guide: streams.md. Examples: pipeline.c.
 */
#ifndef WEIR_BUFFER_H
#define WEIR_BUFFER_H

#include <weir/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The most dimensions that a view or a shape can have. */
#define WEIR_MAX_RANK 16

/** A range of bytes with an owner. */
typedef struct weir_buffer weir_buffer;

/** Where memory is. */
typedef enum weir_memory {
    WEIR_MEMORY_DEVICE = 0,   /**< On the device. */
    WEIR_MEMORY_PINNED = 1,   /**< On the host, locked, and in the device's reach. */
    WEIR_MEMORY_PAGEABLE = 2, /**< On the host, out of a GPU's reach: copies are staged. */
    WEIR_MEMORY_MANAGED = 3,  /**< From cudaMallocManaged(). It can only be wrapped. */
    WEIR_MEMORY_FILE = 4      /**< In a file, which only copies reach; see <weir/file.h>. */
} weir_memory;

/** Flags of weir_wrap_options. */
enum {
    WEIR_BUFFER_READ_ONLY = 1 << 0, /**< Refuse the buffer as a destination. */
    /** A promise that the deleter neither blocks nor calls weir. weir may then call it directly
     * from whichever call ends the buffer, while holding locks of its own, and need not wake a
     * thread. */
    WEIR_BUFFER_QUICK_DELETER = 1 << 1
};

/** How to treat memory that exists already. */
typedef struct weir_wrap_options {
    size_t struct_size;
    uint64_t flags;          /**< WEIR_BUFFER_* flags. */
    weir_release_fn deleter; /**< Called when weir is done with the memory, if a buffer was made. */
    void *user;              /**< The deleter's argument. */
} weir_wrap_options;

/** What a pointer points to. */
typedef struct weir_pointer_info {
    size_t struct_size;
    weir_memory memory;   /**< WEIR_MEMORY_PAGEABLE for whatever the driver does not know. */
    int32_t ordinal;      /**< The device that owns device memory, else -1. */
    void *host_address;   /**< NULL if the host cannot reach it. */
    void *device_address; /**< NULL if the device cannot reach it. */
    void *base;           /**< Where its allocation begins, or NULL if unknown. */
    size_t size;          /**< The size of its allocation, or 0 if unknown. */
} weir_pointer_info;

/** A strided array in a buffer. It is a plain value and holds no reference. Element (i, j, ...)
 * begins at byte `offset + i * strides[0] + j * strides[1] + ...`. */
typedef struct weir_view {
    weir_buffer *buffer;
    size_t offset;         /**< Of the first element, in bytes. */
    uint32_t element_size; /**< In bytes. */
    uint32_t rank;
    int64_t shape[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK]; /**< In bytes. Negative reverses; zero repeats. */
} weir_view;

/** What work does to memory. Where a field is left zero it means WEIR_READ_WRITE. */
typedef enum weir_access {
    WEIR_READ = 1,
    WEIR_WRITE = 2,
    WEIR_READ_WRITE = 3
} weir_access;

/** Memory that work touches. */
typedef struct weir_use {
    weir_view view;
    weir_access access;
} weir_use;

/** Allocates `size` bytes of undefined content, aligned to 256, as cudaMalloc() or cudaHostAlloc()
 * does. When they are freed, the driver blocks other threads until the device is idle, so in a loop
 * use weir_buffer_allocate_cached() or a pool. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_allocate(weir_device *device, weir_memory memory, size_t size,
                                          weir_buffer **out_buffer);

/** Wraps memory that the caller owns, on the device or on the host; the driver is asked which. Keep
 * the memory valid until the deleter runs or, without one, until the work that uses it is done. If
 * weir_buffer_register() pinned it, it stays pinned for as long as this buffer lives. Does not
 * block.
 */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_wrap(weir_device *device, void *address, size_t size,
                                      const weir_wrap_options *options, weir_buffer **out_buffer);

/** Pins host memory that the caller owns, and wraps it. A file mapped without write access needs
 * WEIR_BUFFER_READ_ONLY. Pinning is counted: any range within the memory can be registered or
 * wrapped again, and all of it stays pinned until the last of those buffers ends. Unmap or free the
 * memory in the deleter or, without one, after weir_device_drain(). On a GPU, a range that is only
 * partly pinned already is refused. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_register(weir_device *device, void *address, size_t size,
                                          const weir_wrap_options *options,
                                          weir_buffer **out_buffer);

/** Makes a buffer of a range of `buffer`, which it keeps alive. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_slice(weir_buffer *buffer, size_t offset, size_t size,
                                       weir_buffer **out_buffer);

/** Adds a reference and returns `buffer`. Does not block. */
WEIR_API weir_buffer *weir_buffer_retain(weir_buffer *buffer);

/** Drops a reference. Does not block, and is safe while work that uses the buffer is queued. */
WEIR_API void weir_buffer_release(weir_buffer *buffer);

/** Names the buffer in errors and race reports. `name` is copied. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_set_name(weir_buffer *buffer, const char *name);

/** Returns the buffer's device, without adding a reference. */
WEIR_API weir_device *weir_buffer_device(const weir_buffer *buffer);

/** Returns the buffer's size in bytes. */
WEIR_API size_t weir_buffer_size(const weir_buffer *buffer);

/** Returns where the buffer's memory is. */
WEIR_API weir_memory weir_buffer_memory(const weir_buffer *buffer);

/** Returns whether the buffer is refused as a destination. */
WEIR_API bool weir_buffer_is_read_only(const weir_buffer *buffer);

/** Returns the address that the host uses, or NULL if it cannot reach the memory. */
WEIR_API void *weir_buffer_host_address(const weir_buffer *buffer);

/** Returns the address that kernels use, or NULL if they cannot reach the memory. For pinned memory
 * it can differ from the host's address. */
WEIR_API void *weir_buffer_device_address(const weir_buffer *buffer);

/** Asks the device's driver what `address` points to. The caller sets `out_info->struct_size`.
 * Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_describe_pointer(weir_device *device, const void *address,
                                                  weir_pointer_info *out_info);

#ifdef __cplusplus
}
#endif

#endif
