/* Creating and ending streams. */
#include "hal/core/stream.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/failure.h"
#include "hal/core/hold.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* Released streams that may still have their threads when another is created. */
    MOST_ENDED_STREAMS = 4,
    PATIENCE_PER_STREAM_NS = 4000000
};

static uint64_t last_id; /* Under the core lock. */

void wr_stream_weak_release(weir_stream *stream)
{
    while (stream && wr_reference_drop(&stream->weak_references)) {
        weir_stream *joiner = stream->joiner;
        wr_failure_state_release(stream->failure);
        wr_name_free(&stream->name);
        pthread_mutex_destroy(&stream->lock);
        free(stream);
        stream = joiner;
    }
}

/* The struct alone, with one weak reference. */
static weir_stream *allocate_stream(weir_device *device)
{
    weir_stream *stream = wr_allocate(1, sizeof *stream);
    if (!stream)
        return NULL;
    stream->device = device;
    stream->host_work.runs_at_exit = true;
    atomic_init(&stream->references, 1);
    atomic_init(&stream->weak_references, 1);
    pthread_mutex_init(&stream->lock, NULL);
    stream->failure = wr_failure_state_create();
    if (stream->failure)
        return stream;
    wr_stream_weak_release(stream);
    return NULL;
}

/* Completes a stream whose native side was set up with the outcome `status`. */
static weir_status publish(weir_stream *stream, weir_status status, weir_stream **out_stream)
{
    weir_device *device = stream->device;
    if (status != WEIR_OK) {
        wr_stream_weak_release(stream);
        return status;
    }
    weir_device_retain(device);
    wr_reference_add(&device->objects);
    stream->keeps_open = true;
    stream->lends = true;
    wr_lock();
    stream->id = ++last_id;
    (void)snprintf(stream->default_name, sizeof stream->default_name, "stream %" PRIu64,
                   stream->id);
    stream->next = device->streams;
    stream->link = &device->streams;
    if (stream->next)
        stream->next->link = &stream->next;
    device->streams = stream;
    wr_unlock();
    WR_NOTIFY(device, WR_NOTICE_STREAM_CREATED, .stream = stream);
    *out_stream = stream;
    return WEIR_OK;
}

static weir_status choose_priority(const weir_device *device, const weir_stream_options *options,
                                   int32_t *out_priority)
{
    const int32_t lowest = (int32_t)device->numbers[WEIR_DEVICE_LOWEST_PRIORITY];
    const int32_t highest = (int32_t)device->numbers[WEIR_DEVICE_HIGHEST_PRIORITY];
    const int32_t numbers[] = {[WEIR_PRIORITY_DEFAULT] = 0,
                               [WEIR_PRIORITY_LOWEST] = lowest,
                               [WEIR_PRIORITY_HIGHEST] = highest,
                               [WEIR_PRIORITY_NUMBER] = options->priority_number};
    if ((size_t)options->priority >= WR_COUNT(numbers))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a weir_priority", (int)options->priority);
    if (options->priority != WEIR_PRIORITY_NUMBER && options->priority_number != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "priority_number %d needs WEIR_PRIORITY_NUMBER",
                       (int)options->priority_number);
    *out_priority = WR_MAX(highest, WR_MIN(numbers[options->priority], lowest));
    return WEIR_OK;
}

static void name_native(weir_stream *stream, const char *name)
{
    const weir_device *device = stream->device;
    if (device->backend->stream_set_name)
        device->backend->stream_set_name(device->native, stream->native, name);
}

static weir_status create_native(weir_stream *stream, const char *name)
{
    weir_device *device = stream->device;
    if (name)
        WR_TRY(wr_name_set(&stream->name, name));
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    const weir_status status =
        device->backend->stream_create(device->native, stream->priority, &stream->native);
    if (status == WEIR_OK && name)
        name_native(stream, name);
    return wr_device_leave(&scope, status);
}

/*
 * Without a driver a stream is a thread, which lasts until its work is over. A loop that creates
 * and releases streams must not outrun that. But the work may be waiting for the caller, so
 * streams that do not end in time are not waited for again.
 */
static void await_ended_streams(weir_device *device)
{
    wr_lock();
    device->lingering_streams = WR_MIN(device->lingering_streams, device->ended_streams);
    const uint64_t deadline = wr_deadline(device->ended_streams * PATIENCE_PER_STREAM_NS);
    while (device->ended_streams >= device->lingering_streams + MOST_ENDED_STREAMS) {
        wr_threads_wake_watcher(true);
        if (!wr_await(deadline))
            device->lingering_streams = device->ended_streams;
    }
    wr_unlock();
}

weir_status weir_stream_create(weir_device *device, const weir_stream_options *options,
                               weir_stream **out_stream)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_stream);
    weir_stream_options chosen;
    int32_t priority;
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    WR_TRY(choose_priority(device, &chosen, &priority));
    WR_TRY(wr_device_check(device));
    if (!wr_device_has_driver(device))
        await_ended_streams(device);
    weir_stream *stream = allocate_stream(device);
    if (!stream)
        return WEIR_OUT_OF_MEMORY;
    stream->priority = priority;
    return publish(stream, create_native(stream, chosen.name), out_stream);
}

weir_status weir_stream_wrap(weir_device *device, void *native, weir_stream **out_stream)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_stream);
    if (!device->backend->stream_describe)
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot wrap a stream", device->name);
    weir_backend_stream_info info = {0};
    WR_TRY_ON(device, device->backend->stream_describe(device->native, native, &info));
    weir_stream *stream = allocate_stream(device);
    if (!stream)
        return WEIR_OUT_OF_MEMORY;
    stream->native = native;
    stream->priority = info.priority;
    stream->per_thread = info.per_thread;
    stream->wrapped = true;
    atomic_init(&stream->exposed, true);
    return publish(stream, WEIR_OK, out_stream);
}

static void destroy(wr_job *destruction)
{
    weir_stream *stream = WR_CONTAINER(destruction, weir_stream, destruction);
    weir_device *device = stream->device;
    if (!stream->wrapped)
        WR_FREE_ON(device, device->backend->stream_destroy(device->native, stream->native));
    wr_lock();
    device->ended_streams -= !stream->wrapped;
    *stream->link = stream->next;
    if (stream->next)
        stream->next->link = stream->link;
    wr_unlock();
    wr_stream_weak_release(stream->parent);
    wr_stream_weak_release(stream);
    wr_device_object_ended(device);
}

void wr_stream_post_destruction(weir_stream *stream)
{
    weir_device *device = stream->device;
    if (!stream->wrapped && wr_device_has_driver(device)) {
        /* HIP waits for held streams here, as it does in a free. */
        device->awaited_frees++;
        wr_free_post(&stream->destruction, destroy, device);
    } else {
        stream->destruction.run = destroy;
        wr_job_queue_post(&device->cleanups, &stream->destruction, device);
    }
}

/* Returns `others` with the spare substreams of `parent` in front. Needs the core lock. */
static weir_stream *take_spares(weir_stream *parent, weir_stream *others)
{
    while (parent->spares) {
        weir_stream *spare = parent->spares;
        parent->spares = spare->next_spare;
        spare->next_spare = others;
        others = spare;
    }
    return others;
}

/* Ends a stream that has no references, and returns `others` with its spare substreams in front. */
static weir_stream *end_stream(weir_stream *stream, weir_stream *others)
{
    pthread_mutex_lock(&stream->lock);
    stream->ended = true;
    /* Work that was enqueued on the native handle, or a capture of it, has to end first too. */
    stream->submitted += stream->exposed && !stream->wrapped;
    wr_stream_mark(stream);
    pthread_mutex_unlock(&stream->lock);
    weir_event_release(stream->tail);
    WR_NOTIFY(stream->device, WR_NOTICE_STREAM_ENDED, .stream = stream);

    wr_lock();
    stream->lends = false;
    stream->device->ended_streams += !stream->wrapped;
    others = take_spares(stream, others);
    wr_stream_retire(stream);
    wr_unlock();
    return others;
}

static void end_all(weir_stream *spares)
{
    while (spares)
        spares = end_stream(spares, spares->next_spare);
}

void wr_stream_end_spares(weir_stream *parent)
{
    wr_lock();
    weir_stream *spares = take_spares(parent, NULL);
    wr_unlock();
    end_all(spares);
}

void wr_device_end_peer_substreams(weir_device *device, bool orphans_only)
{
    weir_stream *ending = NULL;
    wr_lock();
    for (weir_stream **link = &device->peer_substreams, *side; (side = *link);) {
        if (orphans_only && side->parent->lends) {
            link = &side->next_spare;
            continue;
        }
        *link = side->next_spare;
        side->next_spare = ending;
        ending = side;
    }
    wr_unlock();
    end_all(ending);
}

weir_stream *weir_stream_retain(weir_stream *stream)
{
    if (!stream)
        return NULL;
    if (!stream->keeps_open)
        weir_device_retain(stream->device);
    wr_reference_add(&stream->references);
    return stream;
}

void weir_stream_release(weir_stream *stream)
{
    if (!stream || wr_device_is_inherited(stream->device))
        return;
    weir_device *device = stream->device;
    const bool keeps_open = stream->keeps_open;
    const bool last = wr_reference_drop(&stream->references);
    if (last && !(stream->parent && wr_stream_return_to_parent(stream)))
        end_all(end_stream(stream, NULL));
    if (last == keeps_open)
        wr_device_drop(device);
}

void wr_stream_give_to_device(weir_stream *stream)
{
    stream->keeps_open = false;
    wr_device_drop(stream->device);
}

weir_device *weir_stream_device(const weir_stream *stream)
{
    return stream->device;
}

void *weir_stream_native(weir_stream *stream)
{
    if (!stream->exposed) {
        stream->exposed = true;
        WR_NOTIFY(stream->device, WR_NOTICE_EXPOSED, stream, stream->submitted);
    }
    return stream->native;
}

int32_t weir_stream_priority(const weir_stream *stream)
{
    return stream->priority;
}

weir_status weir_stream_set_name(weir_stream *stream, const char *name)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(name);
    wr_device_scope scope;
    WR_TRY(wr_device_enter(stream->device, &scope));
    const weir_status status = wr_name_set(&stream->name, name);
    if (status == WEIR_OK)
        name_native(stream, name);
    return wr_device_leave(&scope, status);
}

const char *weir_stream_name(const weir_stream *stream)
{
    return wr_name_get(&stream->name, stream->default_name);
}
