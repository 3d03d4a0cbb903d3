#include "hal/core/resource.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/hold.h"
#include "hal/core/progress.h"

enum {
    RECLAIM_PATIENCE_NS = 2000000000
};

void wr_resource_init(wr_resource *resource, weir_device *device, wr_disposal disposal,
                      void (*destroy)(wr_resource *))
{
    atomic_init(&resource->references, 1);
    resource->device = device;
    wr_resource_keep_open(resource);
    resource->disposal = disposal;
    resource->destroy = destroy;
    pthread_mutex_init(&resource->lock, NULL);
    wr_reference_add(&device->objects);
}

void wr_resource_keep_open(wr_resource *resource)
{
    weir_device_retain(resource->device);
    resource->keeps_open = true;
}

void wr_resource_give_to_device(wr_resource *resource)
{
    resource->keeps_open = false;
    wr_device_drop(resource->device);
}

/* Puts the last usage in the place of another, whose weak reference passes to the caller. */
static weir_stream *remove_usage(wr_resource *resource, wr_usage *usage)
{
    weir_stream *stream = usage->stream;
    wr_usage *last = wr_resource_usage(resource, --resource->usage_count);
    *usage = *last;
    last->stream = NULL;
    return stream;
}

static void prune_from(wr_resource *resource, size_t first)
{
    for (size_t i = resource->usage_count; i-- > first;) {
        wr_usage *usage = wr_resource_usage(resource, i);
        if (wr_stream_reached(usage->stream, usage->waiter.position))
            wr_stream_weak_release(remove_usage(resource, usage));
    }
}

void wr_resource_prune(wr_resource *resource)
{
    prune_from(resource, 0);
}

void wr_resource_forget(wr_resource *resource)
{
    while (resource->usage_count > 0)
        wr_stream_weak_release(remove_usage(resource, wr_resource_usage(resource, 0)));
}

static weir_status make_room(wr_resource *resource)
{
    prune_from(resource, WR_FIRST_USAGES);
    const size_t others = resource->usage_count - WR_FIRST_USAGES;
    if (others < resource->other_capacity)
        return WEIR_OK;
    return wr_array_grow((void *)&resource->other_usages, &resource->other_capacity, others, 1,
                         sizeof(wr_usage));
}

wr_usage *wr_resource_find_usage(wr_resource *resource, const weir_stream *stream)
{
    for (size_t i = 0; i < resource->usage_count; i++)
        if (wr_resource_usage(resource, i)->stream == stream)
            return wr_resource_usage(resource, i);
    return NULL;
}

weir_status wr_resource_use(wr_resource *resource, weir_stream *stream, uint64_t position)
{
    wr_usage *usage = wr_resource_find_usage(resource, stream);
    if (usage) {
        usage->waiter.position = WR_MAX(usage->waiter.position, position);
        return WEIR_OK;
    }
    if (resource->usage_count == WR_FIRST_USAGES + resource->other_capacity)
        WR_TRY(make_room(resource));
    usage = wr_resource_usage(resource, resource->usage_count++);
    usage->waiter.position = position;
    __atomic_store_n(&usage->stream, wr_stream_weak_retain(stream), __ATOMIC_RELAXED);
    return WEIR_OK;
}

void wr_resource_follow_joins(wr_resource *resource)
{
    for (size_t i = 0; i < resource->usage_count;) {
        wr_usage *usage = wr_resource_usage(resource, i++);
        /* A joiner on another device will not do: if that is lost, it is done without waiting. */
        if (usage->waiter.position > usage->stream->joined ||
            usage->stream->joiner->device != resource->device)
            continue;
        weir_stream *side = remove_usage(resource, usage);
        (void)wr_resource_use(resource, side->joiner, side->joined_at); /* It has room now. */
        wr_stream_weak_release(side);
        i = 0; /* The joiner may be a side stream itself. */
    }
}

weir_status wr_resource_keep(wr_resource *resource, weir_stream *stream, uint64_t position)
{
    for (size_t i = 0; i < WR_FIRST_USAGES; i++) {
        wr_usage *usage = &resource->first_usages[i];
        if (__atomic_load_n(&usage->stream, __ATOMIC_RELAXED) == stream) {
            usage->waiter.position = position;
            return WEIR_OK;
        }
    }
    pthread_mutex_lock(&resource->lock);
    const weir_status status = wr_resource_use(resource, stream, position);
    pthread_mutex_unlock(&resource->lock);
    return status;
}

static void destroy(wr_resource *resource)
{
    weir_device *device = resource->device;
    wr_resource_forget(resource);
    free(resource->other_usages);
    pthread_mutex_destroy(&resource->lock);
    resource->destroy(resource);
    wr_device_object_ended(device);
}

static void destroy_in_job(wr_job *job)
{
    destroy(WR_CONTAINER(job, wr_resource, job));
}

static void clean_up_in_job(wr_job *job)
{
    wr_resource *resource = WR_CONTAINER(job, wr_resource, job);
    weir_device *device = resource->device; /* Its queue is busy, so it cannot close. */
    destroy(resource);
    wr_lock();
    device->awaited_frees--;
    wr_unlock();
}

/* `last_user` is the device whose drain is to wait for the job. */
static void stop_awaiting(wr_resource *resource, weir_device *last_user)
{
    weir_device *device = resource->device;
    wr_job *job = &resource->job;
    if (--resource->awaited > 0)
        return;
    if (resource->disposal == WR_DISPOSE_BY_DRIVER) {
        wr_free_post(job, destroy_in_job, device);
        return;
    }
    const bool by_user = resource->disposal == WR_DISPOSE_BY_USER;
    job->run = by_user ? destroy_in_job : clean_up_in_job;
    wr_job_queue_post(by_user ? &device->deleters : &device->cleanups, job,
                      last_user ? last_user : device);
}

static void usage_ended(wr_waiter *waiter, weir_device *device)
{
    stop_awaiting(WR_CONTAINER(waiter, wr_usage, waiter)->resource, device);
}

void wr_resource_expect(wr_resource *resource)
{
    for (size_t i = 0; i < resource->usage_count; i++) {
        const wr_usage *usage = wr_resource_usage(resource, i);
        wr_stream_expect(usage->stream, usage->waiter.position);
    }
}

void wr_resource_retire(wr_resource *resource)
{
    wr_resource_prune(resource);
    if (resource->usage_count == 0 && resource->disposal == WR_DISPOSE_ANYWHERE) {
        destroy(resource);
        return;
    }
    wr_resource_expect(resource);
    wr_lock();
    resource->device->awaited_frees += resource->disposal != WR_DISPOSE_BY_USER;
    resource->awaited = resource->usage_count + 1;
    for (size_t i = 0; i < resource->usage_count; i++) {
        wr_usage *usage = wr_resource_usage(resource, i);
        usage->resource = resource;
        usage->waiter.reached = usage_ended;
        wr_stream_add_waiter(usage->stream, &usage->waiter);
    }
    stop_awaiting(resource, NULL);
    wr_unlock();
}

void wr_resource_release(wr_resource *resource)
{
    weir_device *device = resource->device;
    if (!wr_reference_drop(&resource->references) || wr_device_is_inherited(device))
        return;
    const bool keeps_open = resource->keeps_open;
    if (resource->recycle)
        resource->recycle(resource);
    else
        wr_resource_retire(resource);
    if (keeps_open)
        wr_device_drop(device);
}

void wr_resources_reclaim(weir_device *device)
{
    /* The work, or a capture, may be waiting for the caller. */
    const uint64_t deadline = wr_deadline(RECLAIM_PATIENCE_NS);
    wr_lock();
    wr_threads_wake_watcher(true);
    while (device->awaited_frees > 0 && wr_await(deadline)) {
    }
    wr_unlock();
}
