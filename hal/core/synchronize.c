#include "hal/core/synchronize.h"

#include "hal/core/callback.h"
#include "hal/core/failure.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"

bool wr_stream_await(weir_stream *stream, uint64_t position, uint64_t deadline)
{
    wr_lock();
    wr_threads_wake_watcher(true);
    while (!wr_stream_reached(stream, position) && wr_await(deadline)) {
    }
    wr_unlock();
    return wr_stream_reached(stream, position);
}

static weir_status time_out(const weir_stream *stream)
{
    return wr_fail(WEIR_TIMED_OUT, "%s is still at work", weir_stream_name(stream));
}

/* A thread that enqueues keeps the lock for as long as the driver's queue is full. */
static bool lock_until(weir_stream *stream, uint64_t deadline)
{
    if (deadline == WR_FOREVER)
        return pthread_mutex_lock(&stream->lock) == 0;
    const uint64_t start = wr_now();
    while (pthread_mutex_trylock(&stream->lock) != 0)
        if (!wr_pause(start, deadline))
            return false;
    return true;
}

weir_status wr_stream_require_no_capture(weir_stream *stream, const char *what)
{
    uint64_t capture;
    const weir_status status = wr_stream_capture(stream, &capture);
    if (status != WEIR_OK && !stream->device->lost)
        return status;
    return capture != 0 ? wr_refuse_capture(stream, what) : WEIR_OK;
}

static void notify_of_waiting(weir_stream *stream, uint64_t position)
{
    if (stream->exposed)
        WR_NOTIFY(stream->device, WR_NOTICE_EXPOSED, stream, position);
}

weir_status wr_stream_expect_tail(weir_stream *stream, const char *what, uint64_t *out_position)
{
    WR_TRY(wr_stream_require_no_capture(stream, what));
    stream->submitted += stream->exposed;
    *out_position = stream->submitted;
    notify_of_waiting(stream, *out_position);
    wr_stream_mark(stream);
    return WEIR_OK;
}

static weir_status wait_by_watcher(weir_stream *stream, uint64_t deadline, uint64_t *out_position)
{
    if (!lock_until(stream, deadline))
        return time_out(stream);
    const weir_status status = wr_stream_expect_tail(stream, "waiting", out_position);
    pthread_mutex_unlock(&stream->lock);
    WR_TRY(status);
    return wr_stream_await(stream, *out_position, deadline) ? WEIR_OK : time_out(stream);
}

/* Calls a function of the backend that succeeds only if the stream's work is over. */
static weir_status ask_driver(weir_stream *stream, weir_status (*function)(void *, void *),
                              const char *what, uint64_t *out_position)
{
    weir_device *device = stream->device;
    *out_position = stream->submitted;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    notify_of_waiting(stream, *out_position);
    uint64_t capture;
    weir_status status = wr_stream_ask_capture(stream, &capture);
    if (status == WEIR_OK)
        status =
            capture ? wr_refuse_capture(stream, what) : function(device->native, stream->native);
    WR_TRY(wr_device_leave(&scope, status));
    if (!stream->per_thread)
        wr_stream_advance(stream, *out_position);
    return WEIR_OK;
}

static weir_status wait_for_work(weir_stream *stream, uint64_t deadline, uint64_t *out_position)
{
    const weir_backend *backend = stream->device->backend;
    WR_TRY(wr_refuse_in_callback("waiting for a stream"));
    /* The driver is quicker than the watcher. But it takes no deadline, and of a per-thread stream
     * it sees only this thread's work. */
    if (!stream->per_thread && (deadline == WR_FOREVER || backend->stream_query)) {
        const weir_status status = ask_driver(
            stream, deadline == WR_FOREVER ? backend->stream_synchronize : backend->stream_query,
            "waiting", out_position);
        if (status != WEIR_NOT_READY && !stream->device->lost)
            return status;
    }
    return wait_by_watcher(stream, deadline, out_position);
}

weir_status wr_stream_finish(weir_stream *stream)
{
    uint64_t position;
    WR_TRY(wait_for_work(stream, WR_FOREVER, &position));
    WR_NOTIFY(stream->device, WR_NOTICE_COMPLETED, .stream = stream, .position = position);
    return wr_stream_outcome(stream);
}

/* Also waits for completion callbacks, except in a job, which may be one or hold one up. */
static weir_status wait_for_stream(weir_stream *stream, uint64_t deadline)
{
    if (wr_device_is_inherited(stream->device))
        return wr_device_refuse(stream->device);
    const uint64_t completions = wr_in_job() ? 0 : stream->completions_queued;
    uint64_t position;
    WR_TRY(wait_for_work(stream, deadline, &position));
    WR_NOTIFY(stream->device, WR_NOTICE_COMPLETED, .stream = stream, .position = position);
    if (completions == 0)
        return WEIR_OK;
    wr_lock();
    while (stream->completions.finished < completions && wr_await(deadline)) {
    }
    const bool finished = stream->completions.finished >= completions;
    wr_unlock();
    return finished ? WEIR_OK : time_out(stream);
}

weir_status weir_stream_synchronize_for(weir_stream *stream, uint64_t timeout_ns)
{
    WR_REQUIRE(stream);
    WR_TRY(wait_for_stream(stream, wr_deadline(timeout_ns)));
    WR_TRY(wr_stream_outcome(stream));
    return wr_observers_report(stream->device);
}

weir_status weir_stream_synchronize(weir_stream *stream)
{
    WR_REQUIRE(stream);
    return weir_stream_synchronize_for(stream, WR_FOREVER);
}

static weir_status query_work(weir_stream *stream, uint64_t *out_position)
{
    const weir_backend *backend = stream->device->backend;
    if (backend->stream_query)
        return ask_driver(stream, backend->stream_query, "polling", out_position);
    WR_TRY(wr_device_check(stream->device));
    WR_TRY(wr_stream_require_no_capture(stream, "polling"));
    *out_position = stream->submitted;
    wr_stream_expect(stream, *out_position);
    return wr_stream_reached(stream, *out_position) ? WEIR_OK : WEIR_NOT_READY;
}

weir_status weir_stream_query(weir_stream *stream)
{
    WR_REQUIRE(stream);
    uint64_t position;
    const weir_status status = query_work(stream, &position);
    if (status != WEIR_OK && status != WEIR_NOT_READY)
        return status;
    WR_TRY(wr_stream_outcome(stream));
    if (status == WEIR_NOT_READY)
        return wr_fail(WEIR_NOT_READY, "%s is still at work", weir_stream_name(stream));
    WR_NOTIFY(stream->device, WR_NOTICE_COMPLETED, .stream = stream, .position = position);
    return WEIR_OK;
}

weir_status weir_stream_clear_failure(weir_stream *stream)
{
    WR_REQUIRE(stream);
    WR_TRY(wait_for_stream(stream, WR_FOREVER));
    WR_TRY(wr_device_check(stream->device));
    wr_stream_end_spares(stream); /* Nobody could clear a failure that has reached them. */
    if (wr_stream_outcome(stream) == WEIR_OK)
        return WEIR_OK;
    wr_failure_state *failure = wr_failure_state_create();
    if (!failure)
        return WEIR_OUT_OF_MEMORY;
    pthread_mutex_lock(&stream->lock);
    wr_lock();
    wr_failure_state *failed = stream->failure;
    stream->failure = failure;
    wr_unlock();
    pthread_mutex_unlock(&stream->lock);
    wr_failure_state_release(failed);
    return WEIR_OK;
}
