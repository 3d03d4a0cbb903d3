#include "hal/core/cache.h"

#include "hal/base/arithmetic.h"
#include "hal/core/observer.h"
#include "hal/core/pool.h"
#include "hal/core/quarantine.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"

enum {
    /* Memory beyond the cap stays this long, so that a loop can use it again. */
    LINGER_NS = 100000000,
    POLL_INTERVAL_NS = 2000000,
    /* At most 1/16 of the device's memory lingers. */
    LINGERING_FRACTION = 16,
    /* An allocation waits once the memory that is released but still busy exceeds both 1/32 of the
     * device's and two buffers of its own size, which keep the device at work meanwhile. */
    BACKLOG_FRACTION = 32,
    BACKLOG_BUFFERS = 2,
    PATIENCE_NS = 1000000000
};

/* Under the core lock. Each pool in the list is retained. */
static weir_pool *watched;
static uint64_t next_poll;

weir_status wr_cache_create(weir_device *device)
{
    for (size_t i = 0; i < WR_COUNT(device->cache); i++) {
        WR_TRY(wr_pool_create(device, (weir_memory)i, &device->cache[i]));
        device->cache[i]->is_cache = true;
    }
    return WEIR_OK;
}

void wr_cache_destroy(weir_device *device)
{
    for (size_t i = 0; i < WR_COUNT(device->cache) && device->cache[i]; i++) {
        device->cache[i]->closing = true;
        weir_pool_release(device->cache[i]);
    }
}

/* A part of the device's memory, and no less than the cap. */
static size_t part_of_device(const weir_pool *pool, size_t fraction)
{
    const size_t total = (size_t)pool->device->numbers[WEIR_DEVICE_TOTAL_MEMORY];
    return WR_MAX(total / fraction, (size_t)WR_CACHE_CAP);
}

static size_t spare_bytes(weir_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const size_t spare = wr_pool_spare(pool);
    pthread_mutex_unlock(&pool->lock);
    return spare;
}

/* Releases segments that have been idle for `idle_ns`, until at most `keep_bytes` are spare. */
static void trim(weir_pool *pool, size_t keep_bytes, uint64_t idle_ns)
{
    const size_t spare = spare_bytes(pool);
    if (spare > keep_bytes)
        (void)wr_pool_release_segments(
            pool, &(wr_block_request){.capacity = spare - keep_bytes, .idle_ns = idle_ns});
}

void wr_cache_trim(weir_device *device, size_t keep_bytes)
{
    for (size_t i = 0; i < WR_COUNT(device->cache); i++) {
        if (spare_bytes(device->cache[i]) > keep_bytes)
            wr_quarantine_flush(device->cache[i], 0);
        trim(device->cache[i], keep_bytes, 0);
    }
}

void wr_cache_make_room(weir_device *device, weir_memory memory)
{
    wr_pool_empty(device->cache[memory == WEIR_MEMORY_DEVICE ? memory : WEIR_MEMORY_PINNED]);
    wr_resources_reclaim(device);
}

void wr_cache_watch(weir_pool *pool)
{
    wr_lock();
    if (!pool->watched) {
        pool->watched = true;
        pool->next_watched = watched;
        watched = weir_pool_retain(pool);
        wr_threads_wake_watcher(false);
    }
    wr_unlock();
}

/* Returns whether there may be more to give back later. */
static bool trim_to_cap(weir_pool *pool)
{
    const size_t most_lingering = part_of_device(pool, LINGERING_FRACTION);
    if (pool->closing || spare_bytes(pool) <= WR_CACHE_CAP)
        return false;
    trim(pool, most_lingering, 0);
    trim(pool, WR_CACHE_CAP, LINGER_NS);
    wr_quarantine_flush(pool, spare_bytes(pool) > most_lingering ? 0 : LINGER_NS);
    const wr_heap_totals totals = wr_pool_totals(pool, NULL);
    return totals.busy > 0 || totals.releasable > 0;
}

bool wr_caches_pending(void)
{
    return watched != NULL;
}

void wr_caches_poll(void)
{
    if (!watched || wr_now() < next_poll)
        return;
    weir_pool *next = watched;
    watched = NULL;
    while (next) {
        weir_pool *pool = next;
        next = pool->next_watched;
        pool->watched = false;
        wr_unlock();
        if (trim_to_cap(pool))
            wr_cache_watch(pool);
        weir_pool_release(pool);
        wr_lock();
    }
    next_poll = wr_deadline(POLL_INTERVAL_NS);
}

void wr_caches_forget_after_fork(void)
{
    watched = NULL;
}

weir_status wr_stream_scratch_in_order(weir_stream *stream, weir_memory memory, size_t size,
                                       weir_buffer **out_buffer)
{
    wr_block_request request;
    WR_TRY(wr_pool_request(stream, size, &request));
    request.short_lived = request.stream != NULL;
    return wr_pool_allocate(stream->device->cache[memory], &request, out_buffer);
}

weir_status wr_cache_allocate_idle(weir_device *device, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer)
{
    wr_block_request request;
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_pool_request(NULL, size, &request));
    return wr_pool_allocate(device->cache[memory], &request, out_buffer);
}

weir_status wr_stream_scratch(weir_stream *stream, weir_memory memory, size_t size,
                              weir_buffer **out_buffer)
{
    if (memory == WEIR_MEMORY_DEVICE)
        return wr_stream_scratch_in_order(stream, memory, size, out_buffer);
    return wr_cache_allocate_idle(stream->device, memory, size, out_buffer);
}

static bool has_backlog(weir_pool *pool, const wr_block_request *request)
{
    const size_t busy = wr_pool_totals(pool, request).busy;
    const size_t usual =
        pool->memory == WEIR_MEMORY_DEVICE ? part_of_device(pool, BACKLOG_FRACTION) : WR_CACHE_CAP;
    if (busy < pool->stuck_bytes)
        pool->stuck_bytes = busy;
    return busy / 2 >= pool->stuck_bytes &&
           busy > WR_MAX(usual, BACKLOG_BUFFERS * request->capacity);
}

/* A host that runs ahead of the device would otherwise take new memory at every turn of a loop.
 * But the work may be waiting for the caller. So the wait is bounded, and after one in vain
 * the backlog has to double before the next. */
static weir_status await_backlog(weir_pool *pool, const wr_block_request *request,
                                 weir_buffer **out_buffer)
{
    const uint64_t deadline = wr_deadline(PATIENCE_NS);
    for (;;) {
        WR_TRY(wr_pool_reuse(pool, request, out_buffer));
        if (*out_buffer)
            return WEIR_OK;
        if (!has_backlog(pool, request))
            return wr_pool_allocate(pool, request, out_buffer);
        wr_quarantine_flush(pool, 0);
        if (!wr_await_briefly(deadline))
            pool->stuck_bytes = wr_pool_totals(pool, request).busy;
    }
}

weir_status weir_buffer_allocate_cached(weir_device *device, weir_memory memory,
                                        weir_stream *stream, size_t size, weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    if ((unsigned)memory >= WR_COUNT(device->cache))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "memory of kind %d is not cached: only device and pinned", (int)memory);
    if (stream && stream->device != device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the memory is for %s, and the stream of %s",
                       device->name, stream->device->name);
    wr_block_request request;
    weir_buffer *buffer = NULL;
    WR_TRY(wr_pool_request(stream, size, &request));
    WR_TRY(await_backlog(device->cache[memory], &request, &buffer));
    wr_resource_keep_open(&buffer->resource);
    if (stream)
        WR_NOTIFY(device, WR_NOTICE_POOLED, stream, stream->submitted, .buffer = buffer);
    *out_buffer = buffer;
    return WEIR_OK;
}

weir_status weir_device_empty_cache(weir_device *device)
{
    WR_REQUIRE(device);
    WR_TRY(wr_device_check(device));
    for (size_t i = 0; i < WR_COUNT(device->cache); i++)
        wr_pool_empty(device->cache[i]);
    wr_resources_reclaim(device);
    return WEIR_OK;
}
