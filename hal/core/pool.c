/* Pools: when to reuse, when to grow, and when to wait. hal/core/heap.h keeps their books. */
#include "hal/core/pool.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/event.h"
#include "hal/core/heap.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"
#include "hal/core/synchronize.h"

enum {
    SEGMENT_UNIT = 2 << 20, /* The size of a GPU's pages. */
    LARGEST_SHARED_SEGMENT = 64 << 20,
    QUICK_TRIES = 16, /* Each queued call can leave a busy block, so the search must be short. */
    PATIENCE_NS = 2000000000 /* With work that may be waiting for this very thread. */
};

struct weir_pool {
    wr_references references; /* The caller's, and one for each buffer. */
    weir_device *device;
    weir_memory memory;
    bool is_scratch;
    size_t max_bytes;
    pthread_mutex_t lock;
    wr_heap heap;
    weir_pool_info statistics;
};

static weir_status create_pool(weir_device *device, weir_memory memory, size_t max_bytes,
                               weir_pool **out_pool)
{
    weir_pool *pool = wr_allocate(1, sizeof *pool);
    if (!pool)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&pool->references, 1);
    pool->device = device;
    pool->memory = memory;
    pool->max_bytes = max_bytes != 0 ? max_bytes : SIZE_MAX;
    pthread_mutex_init(&pool->lock, NULL);
    *out_pool = pool;
    return WEIR_OK;
}

weir_status wr_pool_create_scratch(weir_device *device, weir_memory memory)
{
    WR_TRY(create_pool(device, memory, 0, &device->scratch[memory]));
    device->scratch[memory]->is_scratch = true;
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
    WR_TRY(create_pool(device, WEIR_MEMORY_DEVICE, chosen.max_bytes, out_pool));
    weir_device_retain(device);
    return WEIR_OK;
}

weir_pool *weir_pool_retain(weir_pool *pool)
{
    if (pool)
        wr_reference_add(&pool->references);
    return pool;
}

void weir_pool_release(weir_pool *pool)
{
    if (!pool || !wr_reference_drop(&pool->references) || wr_device_is_inherited(pool->device))
        return;
    wr_heap_free(&pool->heap);
    pthread_mutex_destroy(&pool->lock);
    if (!pool->is_scratch)
        wr_device_drop(pool->device);
    free(pool);
}

static void recycle(wr_resource *resource)
{
    wr_block *block = WR_CONTAINER(resource, wr_block, buffer.resource);
    weir_pool *pool = block->pool;
    WR_NOTIFY(pool->device, WR_NOTICE_MEMORY_ENDED, .buffer = &block->buffer);
    wr_name_free(&block->buffer.name);
    pthread_mutex_lock(&pool->lock);
    pool->statistics.used -= block->extent;
    wr_heap_put(&pool->heap, block);
    pthread_mutex_unlock(&pool->lock);
    weir_pool_release(pool);
}

/* Cuts a block that was taken to size, and makes it a live buffer. Needs the pool's lock. */
static weir_status hand_out(weir_pool *pool, wr_block *block, size_t extent, wr_block **out_block)
{
    weir_pool_info *statistics = &pool->statistics;
    WR_TRY(wr_heap_shrink(&pool->heap, block, extent));
    statistics->used += extent;
    statistics->peak_used = WR_MAX(statistics->peak_used, statistics->used);
    block->pool = weir_pool_retain(pool);
    atomic_store_explicit(&block->buffer.resource.references, 1, memory_order_relaxed);
    block->buffer.resource.recycle = recycle;
    *out_block = block;
    return WEIR_OK;
}

/* Leaves `*out_block` alone if nothing that is free suits. */
static weir_status reuse(weir_pool *pool, const wr_claim *claim, wr_block **out_block)
{
    pthread_mutex_lock(&pool->lock);
    wr_block *block = wr_heap_take(&pool->heap, claim, QUICK_TRIES);
    if (!block) {
        wr_heap_sweep(&pool->heap, claim);
        block = wr_heap_take(&pool->heap, claim, SIZE_MAX);
    }
    const weir_status status = block ? hand_out(pool, block, claim->extent, out_block) : WEIR_OK;
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* Sets aside the size of a new segment, or gives 0 if there is no room. A pool grows by a quarter
 * at least, up to a point, so that small buffers need few calls of the driver. */
static size_t reserve(weir_pool *pool, size_t extent, bool exactly)
{
    pthread_mutex_lock(&pool->lock);
    const size_t reserved = pool->statistics.reserved;
    const size_t room = (pool->max_bytes - reserved) / WR_BUFFER_ALIGNMENT * WR_BUFFER_ALIGNMENT;
    const size_t wanted = WR_MAX(extent, WR_MIN(reserved / 4, (size_t)LARGEST_SHARED_SEGMENT));
    size_t size = exactly ? extent : wr_divide_up(wanted, SEGMENT_UNIT) * SEGMENT_UNIT;
    size = room < extent ? 0 : WR_MIN(size, room);
    pool->statistics.reserved += size;
    pthread_mutex_unlock(&pool->lock);
    return size;
}

static weir_status grow(weir_pool *pool, size_t extent, bool exactly, wr_block **out_block)
{
    const size_t size = reserve(pool, extent, exactly);
    if (size == 0)
        return wr_fail(WEIR_OUT_OF_MEMORY,
                       "a pool of at most %zu bytes has no room for another %zu in one piece",
                       pool->max_bytes, extent);
    weir_buffer *segment;
    wr_block *block = NULL;
    weir_status status = wr_buffer_allocate(pool->device, pool->memory, size, &segment);
    if (status == WEIR_OK && !(block = wr_heap_wrap_segment(segment)))
        status = WEIR_OUT_OF_MEMORY;
    weir_pool_info *statistics = &pool->statistics;
    pthread_mutex_lock(&pool->lock);
    if (block) {
        statistics->peak_reserved = WR_MAX(statistics->peak_reserved, statistics->reserved);
        status = hand_out(pool, block, extent, out_block);
    } else {
        statistics->reserved -= size;
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* Returns whether any segment went. */
static bool release_segments(weir_pool *pool, size_t keep_bytes, bool busy_too)
{
    size_t released = 0;
    pthread_mutex_lock(&pool->lock);
    if (pool->statistics.reserved > keep_bytes) {
        const wr_claim claim = {.extent = pool->statistics.reserved - keep_bytes, .any = busy_too};
        released = wr_heap_release_segments(&pool->heap, &claim);
        pool->statistics.reserved -= released;
    }
    pthread_mutex_unlock(&pool->lock);
    return released > 0;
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

/* Takes memory that other work still uses. `follower` is the stream to make wait, or NULL. */
static weir_status reuse_busy(weir_pool *pool, const wr_claim *claim, weir_stream *follower,
                              wr_block **out_block)
{
    wr_block *block = NULL;
    WR_TRY(reuse(pool, &(wr_claim){.extent = claim->extent, .any = true}, &block));
    if (!block)
        return WEIR_OK;
    wr_resource *resource = &block->buffer.resource;
    for (size_t i = 0; i < resource->usage_count; i++) {
        const wr_usage *usage = wr_resource_usage(resource, i);
        const weir_status status =
            usage->stream == claim->stream ? WEIR_OK : outlast(follower, usage);
        if (status != WEIR_OK) {
            weir_buffer_release(&block->buffer);
            return status;
        }
    }
    *out_block = block;
    return WEIR_OK;
}

/* Growing comes before waiting, which would tie streams together that have nothing in common. */
static weir_status find_block(weir_pool *pool, const wr_claim *claim, weir_stream *follower,
                              wr_block **out_block)
{
    WR_TRY(reuse(pool, claim, out_block));
    if (*out_block)
        return WEIR_OK;
    const weir_status status = grow(pool, claim->extent, false, out_block);
    if (status != WEIR_OUT_OF_MEMORY)
        return status;
    WR_TRY(reuse_busy(pool, claim, follower, out_block));
    if (*out_block)
        return WEIR_OK;
    if (claim->extent <= pool->max_bytes) {
        const bool released = release_segments(pool, 0, true);
        if (pool->max_bytes == SIZE_MAX)
            wr_scratch_trim(pool->device, 0);
        if (released || pool->max_bytes == SIZE_MAX)
            wr_resources_reclaim(pool->device);
    }
    return grow(pool, claim->extent, true, out_block);
}

/* `stream` is the one in whose order the memory is needed, or NULL if it must be idle. */
static weir_status allocate(weir_pool *pool, weir_stream *stream, size_t size,
                            weir_buffer **out_buffer)
{
    wr_claim claim = {.stream = stream};
    if (size > PTRDIFF_MAX || !wr_round_up(WR_MAX(size, 1), WR_BUFFER_ALIGNMENT, &claim.extent))
        return wr_fail(WEIR_OUT_OF_MEMORY, "%zu bytes are more than an address space", size);
    wr_block *block = NULL;
    /* Scratch may be asked for with the stream locked, so it cannot have the stream wait. */
    WR_TRY(find_block(pool, &claim, pool->is_scratch ? NULL : stream, &block));
    wr_buffer_point_into(&block->buffer, block->segment, block->offset, size);
    *out_buffer = &block->buffer;
    return WEIR_OK;
}

weir_status wr_pool_take_idle(weir_pool *pool, size_t size, weir_buffer **out_buffer)
{
    return allocate(pool, NULL, size, out_buffer);
}

static weir_status allocate_for(weir_pool *pool, weir_stream *stream, size_t size,
                                weir_buffer **out_buffer)
{
    uint64_t capture;
    WR_TRY(wr_stream_capture(stream, &capture));
    /* A graph can be launched on any stream, so its memory must be idle. */
    return allocate(pool, capture == 0 && !stream->per_thread ? stream : NULL, size, out_buffer);
}

weir_status wr_stream_scratch_in_order(weir_stream *stream, weir_memory memory, size_t size,
                                       weir_buffer **out_buffer)
{
    return allocate_for(stream->device->scratch[memory], stream, size, out_buffer);
}

weir_status wr_stream_scratch(weir_stream *stream, weir_memory memory, size_t size,
                              weir_buffer **out_buffer)
{
    if (memory == WEIR_MEMORY_DEVICE)
        return wr_stream_scratch_in_order(stream, memory, size, out_buffer);
    WR_TRY(wr_device_check(stream->device));
    return wr_pool_take_idle(stream->device->scratch[memory], size, out_buffer);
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
    WR_TRY(allocate_for(pool, stream, size, out_buffer));
    WR_NOTIFY(pool->device, WR_NOTICE_POOLED, stream, stream->submitted, .buffer = *out_buffer);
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
    WR_REQUIRE(pool);
    WR_TRY(wr_device_check(pool->device));
    if (release_segments(pool, keep_bytes, false) &&
        wr_driver_disposal(pool->device) == WR_DISPOSE_BY_DRIVER)
        wr_resources_reclaim(pool->device);
    return WEIR_OK;
}

void wr_scratch_trim(weir_device *device, size_t keep_bytes)
{
    for (size_t i = 0; i < WR_COUNT(device->scratch); i++)
        (void)release_segments(device->scratch[i], keep_bytes, false);
}
