/* Waiting for all of a device's streams, and for the jobs that follow from their work. */
#include "hal/core/cache.h"
#include "hal/core/callback.h"
#include "hal/core/failure.h"
#include "hal/core/hold.h"
#include "hal/core/observer.h"
#include "hal/core/synchronize.h"

enum {
    SCRATCH_KEPT_BY_DRAIN = 64 << 20
};

#define UNPIN_PATIENCE_NS UINT64_C(5000000000)

/* Gives a weak reference to the device's next older stream than `stream`, or to its newest for
 * NULL. Streams are listed by falling id, and one may leave the list while it is being waited for.
 */
static weir_stream *next_stream(weir_device *device, weir_stream *stream)
{
    wr_lock();
    weir_stream *next = device->streams;
    if (stream && !wr_stream_reached(stream, WR_NEVER))
        next = stream->next;
    while (stream && next && next->id >= stream->id)
        next = next->next;
    if (next)
        wr_stream_weak_retain(next);
    wr_unlock();
    wr_stream_weak_release(stream);
    return next;
}

/* Waits for a stream's work or, if it has ended, until it is on its way to be destroyed. */
static weir_status settle_stream(weir_stream *stream)
{
    uint64_t position = WR_NEVER;
    pthread_mutex_lock(&stream->lock);
    const uint64_t submitted = stream->submitted;
    weir_status status = WEIR_OK;
    if (!stream->ended)
        status = wr_stream_expect_tail(stream, "draining", &position);
    else if (stream->marked < submitted && !wr_stream_reached(stream, submitted))
        status =
            wr_stream_require_no_capture(stream, "draining"); /* It may be this thread's to end. */
    pthread_mutex_unlock(&stream->lock);
    WR_TRY(status);
    (void)wr_stream_await(stream, position, WR_FOREVER);
    WR_NOTIFY(stream->device, WR_NOTICE_COMPLETED, .stream = stream, .position = submitted);
    return position == WR_NEVER || stream->serves_peer ? WEIR_OK : wr_stream_outcome(stream);
}

static void await_jobs(const weir_device *device)
{
    wr_lock();
    while (device->jobs > 0)
        wr_await(WR_FOREVER);
    wr_unlock();
}

weir_status wr_device_settle(weir_device *device)
{
    WR_TRY(wr_refuse_in_callback("draining"));
    wr_error oldest = {.status = WEIR_OK};
    for (weir_stream *stream = NULL; (stream = next_stream(device, stream));) {
        const weir_status status = settle_stream(stream);
        if (status != WEIR_OK)
            wr_error_save(&oldest, status);
    }
    WR_NOTIFY(device, WR_NOTICE_DRAINED);
    await_jobs(device);
    return wr_error_raise(&oldest);
}

/* Waits until the memory that the device used last is unpinned, and those deleters have run. While
 * a stream is held that cannot happen, and the hold may be waiting for the caller. */
static weir_status await_unpins(weir_device *device)
{
    const uint64_t deadline = wr_deadline(UNPIN_PATIENCE_NS);
    wr_lock();
    while (device->awaited_unpins > 0 &&
           wr_await(wr_frees_are_deferred() ? deadline : WR_FOREVER)) {
    }
    const bool stuck = device->awaited_unpins > 0;
    wr_unlock();
    if (stuck)
        return wr_fail(
            WEIR_TIMED_OUT,
            "the work of %s is done, but its registered memory cannot be unpinned while a "
            "callback holds a stream of another device",
            device->name);
    await_jobs(device);
    return WEIR_OK;
}

weir_status weir_device_drain(weir_device *device)
{
    WR_REQUIRE(device);
    if (wr_device_is_inherited(device))
        return wr_device_refuse(device);
    if (wr_in_job())
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "a callback or a deleter cannot drain %s: it would wait for itself",
                       device->name);
    WR_TRY(wr_device_settle(device));
    WR_TRY(await_unpins(device));
    wr_cache_trim(device, SCRATCH_KEPT_BY_DRAIN);
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_device_take_stray_failure(device));
    return wr_observers_report(device);
}
