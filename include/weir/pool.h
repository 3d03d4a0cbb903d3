/** weir_pool - stream-ordered memory
 *
 * A pool hands out memory without calling the driver, and takes it back when a buffer is released,
 * much as cudaMallocAsync() does. It reuses memory only after the work that used it. Each device
 * has a pool of its own, its cache; create another to set a limit, or to keep memory for good.
 * Calls here work from any thread.
 *
 * Guide: streams.md. Examples: pipeline.c.
 */
#ifndef WEIR_POOL_H
#define WEIR_POOL_H

#include <weir/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A store of device memory. Its buffers keep it alive. */
typedef struct weir_pool weir_pool;

/** How to create a pool. */
typedef struct weir_pool_options {
    size_t struct_size;
    size_t max_bytes; /**< The most that it may hold. By default, what the device has. */
} weir_pool_options;

/** What a pool holds, in bytes. */
typedef struct weir_pool_info {
    size_t struct_size;
    size_t used;          /**< In buffers that are not released. */
    size_t reserved;      /**< Taken from the device. */
    size_t peak_used;     /**< The most that `used` has been. */
    size_t peak_reserved; /**< The most that `reserved` has been. */
} weir_pool_info;

/** Creates an empty pool. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pool_create(weir_device *device, const weir_pool_options *options,
                                      weir_pool **out_pool);

/** Adds a reference and returns `pool`. Does not block. */
WEIR_API weir_pool *weir_pool_retain(weir_pool *pool);

/** Drops a reference. Does not block. */
WEIR_API void weir_pool_release(weir_pool *pool);

/** Allocates `size` bytes, aligned to 256, for the work that follows on `stream`. As with
 * cudaMallocAsync(), make any other stream wait for `stream` before it uses them. Blocks only if
 * the pool has to grow. If it cannot grow, it gives released memory that other streams still use,
 * and makes `stream` wait for them. */
WEIR_NODISCARD
WEIR_API weir_status weir_pool_allocate(weir_pool *pool, weir_stream *stream, size_t size,
                                        weir_buffer **out_buffer);

/** Gives the pool's statistics. The caller sets `out_info->struct_size`. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pool_describe(weir_pool *pool, weir_pool_info *out_info);

/** Gives idle memory back to the device until at most `keep_bytes` are reserved, or none of it is
 * idle. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pool_trim(weir_pool *pool, size_t keep_bytes);

/** Allocates `size` bytes of device or pinned memory, aligned to 256, from the device's cache,
 * which also holds weir's own temporary memory. Unlike weir_buffer_allocate(), releasing the buffer
 * stalls no other work, so it suits a loop. With a `stream`, the memory is for the work that
 * follows on that stream, as for weir_pool_allocate(). With NULL no queued work uses it, and the
 * host may write it at once. Blocks if the cache has to grow, or while the caller is far ahead of
 * the device. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_allocate_cached(weir_device *device, weir_memory memory,
                                                 weir_stream *stream, size_t size,
                                                 weir_buffer **out_buffer);

/** Frees each allocation of the device's cache in which no buffer is left. Without this call the
 * cache keeps up to 256 MiB on the device, and as much pinned. Blocks until the memory is freed,
 * for a few seconds at most. Memory that queued work still uses by then is freed when that work is
 * done. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_empty_cache(weir_device *device);

#ifdef __cplusplus
}
#endif

#endif
