/* A pool: when to reuse memory, when to grow, and when to wait. heap.h tracks its blocks. */
#ifndef WEIR_CORE_POOL_H
#define WEIR_CORE_POOL_H

#include "hal/core/quarantine.h"

struct weir_pool {
    wr_references references; /* Its owner's, and one for each buffer. */
    weir_device *device;
    weir_memory memory;
    size_t max_bytes;
    bool is_cache;       /* The device's own, which does not keep it open; see hal/core/cache.h. */
    atomic_bool closing; /* Of a cache: its device has let go of it. */

    atomic_size_t stuck_bytes; /* Of a cache: busy memory that was waited for in vain. */

    pthread_mutex_t lock;
    wr_heap heap;
    wr_quarantine quarantine;
    weir_pool_info statistics;

    /* Under the core lock. */
    bool watched;
    weir_pool *next_watched;
};

/* Creates a pool without a limit, and takes no reference to the device. */
weir_status wr_pool_create(weir_device *device, weir_memory memory, weir_pool **out_pool);

/* Asks for `size` bytes for the work that follows on `stream`, or with NULL for idle memory. */
weir_status wr_pool_request(weir_stream *stream, size_t size, wr_block_request *out_request);

/* Gives a buffer of memory that the pool has already, or leaves `*out_buffer` alone. */
weir_status wr_pool_reuse(weir_pool *pool, const wr_block_request *request,
                          weir_buffer **out_buffer);

/* Reuses, grows or waits, and gives NULL on failure. A cache locks no stream, so it can be asked
 * within a submission. */
weir_status wr_pool_allocate(weir_pool *pool, const wr_block_request *request,
                             weir_buffer **out_buffer);

/* Bytes that are reserved, but in no buffer. Needs the pool's lock. */
static inline size_t wr_pool_spare(const weir_pool *pool)
{
    return pool->statistics.reserved - pool->statistics.used;
}

/* Leaves out the segments that are too large for `request`, which may be NULL. What is in
 * quarantine counts as busy. */
wr_heap_totals wr_pool_totals(weir_pool *pool, const wr_block_request *request);

/* As wr_heap_release_segments(). Returns whether any went. */
bool wr_pool_release_segments(weir_pool *pool, const wr_block_request *request);

/* Gives back every segment that has no buffer, each once its work is over. May block. */
void wr_pool_empty(weir_pool *pool);

#endif
