#include "hal/core/pool.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/cache.h"
#include "hal/core/event.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"
#include "hal/core/synchronize.h"

enum {
    SEGMENT_UNIT = 2 << 20, /* The size of a GPU's pages. */
    LARGEST_SHARED_SEGMENT = 64 << 20,
    MOST_QUARANTINED_BLOCKS = 4096,
    QUICK_TRIES = 16, /* Each queued call can leave a busy block, so the search must be short. */
    PATIENCE_NS = 2000000000 /* Waits are bounded, since the work may be waiting for the caller. */
};

weir_status wr_pool_create(weir_device *device, weir_memory memory, weir_pool **out_pool)
{
    weir_pool *pool = wr_allocate(1, sizeof *pool);
    if (!pool)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&pool->references, 1);
    pool->device = device;
    pool->memory = memory;
    pool->max_bytes = SIZE_MAX;
    pthread_mutex_init(&pool->lock, NULL);
    wr_reference_add(&device->objects);
    *out_pool = pool;
    return WEIR_OK;
}

weir_status weir_pool_create(weir_device *device, const weir_pool_options *options,
                             weir_pool **out_pool)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_pool);
    weir_pool_options chosen;
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_pool_create(device, WEIR_MEMORY_DEVICE, out_pool));
    if (chosen.max_bytes != 0)
        (*out_pool)->max_bytes = chosen.max_bytes;
    weir_device_retain(device);
    return WEIR_OK;
}

weir_pool *weir_pool_retain(weir_pool *pool)
{
    return WR_RETAIN(pool);
}

void weir_pool_release(weir_pool *pool)
{
    if (!pool || !wr_reference_drop(&pool->references) || wr_device_is_inherited(pool->device))
        return;
    weir_device *device = pool->device;
    wr_quarantine_end(&pool->quarantine, &pool->heap);
    wr_heap_free(&pool->heap);
    pthread_mutex_destroy(&pool->lock);
    if (!pool->is_cache)
        wr_device_drop(device);
    free(pool);
    wr_device_object_ended(device);
}

static void recycle(wr_resource *resource)
{
    wr_block *block = WR_CONTAINER(resource, wr_block, buffer.resource);
    weir_pool *pool = block->pool;
    WR_NOTIFY(pool->device, WR_NOTICE_MEMORY_ENDED, .buffer = &block->buffer);
    wr_name_free(&block->buffer.name);
    const bool exported = block->buffer.exported && wr_device_has_driver(pool->device);
    block->buffer.exported = false;
    resource->keeps_open = false;
    pthread_mutex_lock(&pool->lock);
    pool->statistics.used -= block->capacity;
    if (exported)
        wr_quarantine_add(&pool->quarantine, block);
    else
        wr_heap_put(&pool->heap, block);
    const bool over_cap = pool->is_cache && wr_pool_spare(pool) > WR_CACHE_CAP;
    const bool crowded = pool->quarantine.count >= (pool->is_cache ? MOST_QUARANTINED_BLOCKS : 1);
    pthread_mutex_unlock(&pool->lock);
    if (over_cap)
        wr_cache_watch(pool);
    if (crowded)
        wr_quarantine_flush(pool, 0);
    weir_pool_release(pool);
}

/* Cuts a block that was taken to size, and makes it a live buffer. Needs the pool's lock. */
static weir_status hand_out(weir_pool *pool, wr_block *block, const wr_block_request *request,
                            weir_buffer **out_buffer)
{
    weir_pool_info *statistics = &pool->statistics;
    WR_TRY(wr_heap_shrink(&pool->heap, block, request->capacity));
    statistics->used += request->capacity;
    statistics->peak_used = WR_MAX(statistics->peak_used, statistics->used);
    block->pool = weir_pool_retain(pool);
    atomic_store_explicit(&block->buffer.resource.references, 1, memory_order_relaxed);
    block->buffer.resource.recycle = recycle;
    wr_buffer_point_into(&block->buffer, block->segment, block->offset, request->size);
    *out_buffer = &block->buffer;
    return WEIR_OK;
}

/* A buffer keeps its whole segment from being given back. So a cache cuts none from a segment that
 * is much larger, unless that is one of the small ones, which are meant to be shared, or the device
 * is full. */
static size_t largest_segment(const weir_pool *pool, const wr_block_request *request)
{
    const size_t capacity = request->capacity;
    if (!pool->is_cache || request->any)
        return SIZE_MAX;
    return WR_MAX(request->short_lived ? 4 * capacity : capacity + capacity / 8,
                  (size_t)LARGEST_SHARED_SEGMENT);
}

weir_status wr_pool_reuse(weir_pool *pool, const wr_block_request *request,
                          weir_buffer **out_buffer)
{
    const size_t largest = largest_segment(pool, request);
    pthread_mutex_lock(&pool->lock);
    wr_block *block = wr_heap_take(&pool->heap, request, largest, QUICK_TRIES);
    if (!block) {
        wr_heap_sweep(&pool->heap, request);
        block = wr_heap_take(&pool->heap, request, largest, SIZE_MAX);
    }
    const weir_status status = block ? hand_out(pool, block, request, out_buffer) : WEIR_OK;
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* A pool grows by a quarter at least, up to a point, so that small buffers need few calls of the
 * driver. Scratch that outgrows what is spare doubles, so that ever larger requests leave few
 * segments behind. Needs the pool's lock. */
static size_t generous_size(const weir_pool *pool, const wr_block_request *request)
{
    size_t size = WR_MIN(pool->statistics.reserved / 4, (size_t)LARGEST_SHARED_SEGMENT);
    if (request->short_lived)
        size = WR_MAX(size, 2 * WR_MIN(wr_pool_spare(pool), request->capacity));
    return wr_divide_up(WR_MAX(size, request->capacity), SEGMENT_UNIT) * SEGMENT_UNIT;
}

/* Sets aside the size of a new segment, or gives 0 if there is no room. */
static size_t reserve(weir_pool *pool, const wr_block_request *request, bool exactly)
{
    const size_t capacity = request->capacity;
    pthread_mutex_lock(&pool->lock);
    const size_t reserved = pool->statistics.reserved;
    const size_t room = (pool->max_bytes - reserved) / WR_BUFFER_ALIGNMENT * WR_BUFFER_ALIGNMENT;
    size_t size = exactly ? capacity : generous_size(pool, request);
    size = room < capacity ? 0 : WR_MIN(size, room);
    pool->statistics.reserved += size;
    pthread_mutex_unlock(&pool->lock);
    return size;
}

static weir_status grow(weir_pool *pool, const wr_block_request *request, bool exactly,
                        weir_buffer **out_buffer)
{
    const size_t size = reserve(pool, request, exactly);
    if (size == 0)
        return wr_fail(WEIR_OUT_OF_MEMORY,
                       "a pool of at most %zu bytes has no room for another %zu in one piece",
                       pool->max_bytes, request->capacity);
    weir_buffer *segment;
    wr_block *block = NULL;
    weir_status status = wr_buffer_allocate(pool->device, pool->memory, size, &segment);
    if (status == WEIR_OK && !(block = wr_heap_wrap_segment(segment)))
        status = WEIR_OUT_OF_MEMORY;
    weir_pool_info *statistics = &pool->statistics;
    pthread_mutex_lock(&pool->lock);
    if (block) {
        statistics->peak_reserved = WR_MAX(statistics->peak_reserved, statistics->reserved);
        status = hand_out(pool, block, request, out_buffer);
    } else {
        statistics->reserved -= size;
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

wr_heap_totals wr_pool_totals(weir_pool *pool, const wr_block_request *request)
{
    pthread_mutex_lock(&pool->lock);
    wr_heap_totals totals =
        wr_heap_count(&pool->heap, request ? largest_segment(pool, request) : SIZE_MAX);
    totals.busy += pool->quarantine.bytes;
    pthread_mutex_unlock(&pool->lock);
    return totals;
}

bool wr_pool_release_segments(weir_pool *pool, const wr_block_request *request)
{
    pthread_mutex_lock(&pool->lock);
    const size_t released = wr_heap_release_segments(&pool->heap, request);
    pool->statistics.reserved -= released;
    pthread_mutex_unlock(&pool->lock);
    return released > 0;
}

void wr_pool_empty(weir_pool *pool)
{
    wr_quarantine_await(pool, wr_deadline(PATIENCE_NS));
    (void)wr_pool_release_segments(pool, &(wr_block_request){.capacity = SIZE_MAX, .any = true});
}

/* Orders `stream` after another's use of a block: on the device if it can, else on the host. */
static weir_status outlast(weir_stream *stream, const wr_usage *usage)
{
    weir_stream *other = usage->stream;
    if (stream && wr_stream_follow(stream, other))
        return WEIR_OK;
    wr_stream_expect(other, usage->waiter.position);
    if (wr_stream_await(other, usage->waiter.position, wr_deadline(PATIENCE_NS)))
        return WEIR_OK;
    return wr_fail(WEIR_OUT_OF_MEMORY, "the pool cannot grow, and %s still uses what is free",
                   weir_stream_name(other));
}

/* Takes memory that other work still uses. */
static weir_status reuse_busy(weir_pool *pool, const wr_block_request *request,
                              weir_buffer **out_buffer)
{
    wr_block_request any = *request;
    any.any = true;
    weir_buffer *buffer = NULL;
    wr_quarantine_await(pool, wr_deadline(PATIENCE_NS));
    WR_TRY(wr_pool_reuse(pool, &any, &buffer));
    if (!buffer)
        return WEIR_OK;
    /* Scratch may be asked for with the stream locked, so a cache cannot have the stream wait. */
    weir_stream *follower = pool->is_cache ? NULL : request->stream;
    wr_resource *resource = &buffer->resource;
    for (size_t i = 0; i < resource->usage_count; i++) {
        const wr_usage *usage = wr_resource_usage(resource, i);
        const weir_status status =
            usage->stream == request->stream ? WEIR_OK : outlast(follower, usage);
        if (status != WEIR_OK) {
            weir_buffer_release(buffer);
            return status;
        }
    }
    *out_buffer = buffer;
    return WEIR_OK;
}

/* Gives back what is free but too small, so that the pool or the device has room again. */
static void make_room(weir_pool *pool)
{
    const bool released =
        wr_pool_release_segments(pool, &(wr_block_request){.capacity = SIZE_MAX, .any = true});
    if (pool->max_bytes == SIZE_MAX)
        wr_cache_make_room(pool->device, pool->memory);
    else if (released)
        wr_resources_reclaim(pool->device);
}

/* Growing comes before waiting, which would tie streams together that have nothing in common. */
weir_status wr_pool_allocate(weir_pool *pool, const wr_block_request *request,
                             weir_buffer **out_buffer)
{
    *out_buffer = NULL;
    WR_TRY(wr_pool_reuse(pool, request, out_buffer));
    if (*out_buffer)
        return WEIR_OK;
    const weir_status status = grow(pool, request, false, out_buffer);
    if (status != WEIR_OUT_OF_MEMORY)
        return status;
    if (reuse_busy(pool, request, out_buffer) == WEIR_OK && *out_buffer)
        return WEIR_OK;
    if (request->capacity <= pool->max_bytes)
        make_room(pool);
    return grow(pool, request, true, out_buffer);
}

weir_status wr_pool_request(weir_stream *stream, size_t size, wr_block_request *out_request)
{
    uint64_t capture = 0;
    if (stream)
        WR_TRY(wr_stream_capture(stream, &capture));
    /* A graph can be launched on any stream, so its memory must be idle. */
    const bool in_order = stream && capture == 0 && !stream->per_thread;
    *out_request = (wr_block_request){.size = size, .stream = in_order ? stream : NULL};
    if (size > PTRDIFF_MAX / 4 ||
        !wr_round_up(WR_MAX(size, 1), WR_BUFFER_ALIGNMENT, &out_request->capacity))
        return wr_fail(WEIR_OUT_OF_MEMORY, "%zu bytes are more than an address space", size);
    return WEIR_OK;
}

weir_status weir_pool_allocate(weir_pool *pool, weir_stream *stream, size_t size,
                               weir_buffer **out_buffer)
{
    WR_REQUIRE(pool);
    WR_REQUIRE(stream);
    WR_REQUIRE(out_buffer);
    if (stream->device != pool->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the pool is of %s, and the stream of %s",
                       pool->device->name, stream->device->name);
    wr_block_request request;
    weir_buffer *buffer;
    WR_TRY(wr_pool_request(stream, size, &request));
    WR_TRY(wr_pool_allocate(pool, &request, &buffer));
    WR_NOTIFY(pool->device, WR_NOTICE_POOLED, stream, stream->submitted, .buffer = buffer);
    *out_buffer = buffer;
    return WEIR_OK;
}

weir_status weir_pool_describe(weir_pool *pool, weir_pool_info *out_info)
{
    WR_REQUIRE(pool);
    WR_REQUIRE(out_info);
    if (wr_device_is_inherited(pool->device))
        return wr_device_refuse(pool->device);
    pthread_mutex_lock(&pool->lock);
    const weir_pool_info statistics = pool->statistics;
    pthread_mutex_unlock(&pool->lock);
    return WR_WRITE_STRUCT(out_info, &statistics);
}

weir_status weir_pool_trim(weir_pool *pool, size_t keep_bytes)
{
    weir_pool_info info = {sizeof info};
    WR_TRY(weir_pool_describe(pool, &info));
    WR_TRY(wr_device_check(pool->device));
    if (info.reserved <= keep_bytes)
        return WEIR_OK;
    wr_quarantine_await(pool, wr_deadline(PATIENCE_NS));
    if (wr_pool_release_segments(pool,
                                 &(wr_block_request){.capacity = info.reserved - keep_bytes}) &&
        wr_device_has_driver(pool->device))
        wr_resources_reclaim(pool->device);
    return WEIR_OK;
}
