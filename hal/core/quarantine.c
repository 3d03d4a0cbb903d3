#include "hal/core/quarantine.h"

#include "hal/core/hold.h"
#include "hal/core/pool.h"

void wr_quarantine_add(wr_quarantine *quarantine, wr_block *block)
{
    if (!quarantine->blocks)
        quarantine->since = wr_now();
    block->next = quarantine->blocks;
    quarantine->blocks = block;
    quarantine->bytes += block->capacity;
    quarantine->count++;
}

static wr_block *take_blocks(weir_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    wr_block *blocks = pool->quarantine.blocks;
    pool->quarantine.blocks = NULL;
    pool->quarantine.count = 0;
    pthread_mutex_unlock(&pool->lock);
    return blocks;
}

/* Waits for the device by freeing a byte. That is pinned, since the device's memory may be full. */
static weir_status await_device(weir_device *device)
{
    wr_device_scope scope;
    weir_backend_memory memory;
    WR_TRY(wr_device_enter(device, &scope));
    const weir_status status =
        device->backend->memory_allocate(device->native, WEIR_MEMORY_PINNED, 1, &memory);
    if (status == WEIR_OK)
        device->backend->memory_free(device->native, WEIR_MEMORY_PINNED, memory);
    return wr_device_leave(&scope, status);
}

static bool clear_blocks(weir_pool *pool)
{
    wr_block *blocks = take_blocks(pool);
    const bool cleared = await_device(pool->device) == WEIR_OK || pool->device->lost;
    pthread_mutex_lock(&pool->lock);
    for (wr_block *block; (block = blocks);) {
        blocks = block->next;
        pool->quarantine.bytes -= block->capacity;
        if (cleared)
            wr_heap_put(&pool->heap, block);
        else
            wr_quarantine_add(&pool->quarantine, block);
    }
    pool->quarantine.flushing = false;
    pthread_mutex_unlock(&pool->lock);
    return cleared;
}

static void flush_in_job(wr_job *job)
{
    weir_pool *pool = WR_CONTAINER(job, weir_pool, quarantine.job);
    if (clear_blocks(pool) && !pool->is_cache)
        wr_quarantine_flush(pool,
                            0); /* Blocks may have come meanwhile, and only caches are polled. */
    weir_pool_release(pool);
}

void wr_quarantine_flush(weir_pool *pool, uint64_t age_ns)
{
    wr_quarantine *quarantine = &pool->quarantine;
    pthread_mutex_lock(&pool->lock);
    if (quarantine->blocks && !quarantine->flushing && wr_now() - quarantine->since >= age_ns) {
        quarantine->flushing = true;
        weir_pool_retain(pool);
        wr_lock();
        pool->device->awaited_frees++;
        wr_free_post(&quarantine->job, flush_in_job, pool->device);
        wr_unlock();
    }
    pthread_mutex_unlock(&pool->lock);
}

static bool is_empty(weir_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const bool empty = pool->quarantine.bytes == 0;
    pthread_mutex_unlock(&pool->lock);
    return empty;
}

void wr_quarantine_await(weir_pool *pool, uint64_t deadline)
{
    do
        wr_quarantine_flush(pool, 0);
    while (!is_empty(pool) && wr_await_briefly(deadline));
}

void wr_quarantine_end(wr_quarantine *quarantine, wr_heap *heap)
{
    for (wr_block *block; (block = quarantine->blocks);) {
        quarantine->blocks = block->next;
        wr_heap_put(heap, block);
    }
}
