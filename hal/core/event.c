/* Creating, recording and polling events. */
#include "hal/core/event.h"

#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/callback.h"
#include "hal/core/capture.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"

static weir_status create_handle(weir_device *device, bool timing, void **out_handle)
{
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    return wr_device_leave(&scope,
                           device->backend->event_create(device->native, timing, out_handle));
}

/* Wraps `foreign`, or creates an event if that is NULL. */
static weir_status create_native(weir_device *device, bool timing, void *foreign,
                                 wr_native_event **out_native)
{
    wr_native_event *native = wr_allocate(1, sizeof *native);
    if (!native)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&native->references, 1);
    native->device = device;
    native->handle = foreign;
    native->wrapped = foreign != NULL;
    const weir_status status =
        foreign ? wr_device_check(device) : create_handle(device, timing, &native->handle);
    if (status == WEIR_OK)
        *out_native = native;
    else
        free(native);
    return status;
}

static void release_native(wr_native_event *native)
{
    if (!wr_reference_drop(&native->references))
        return;
    weir_device *device = native->device;
    wr_device_scope scope;
    if (!native->wrapped && wr_device_enter_to_free(device, &scope)) {
        device->backend->event_destroy(device->native, native->handle);
        (void)wr_device_leave(&scope, WEIR_OK);
    }
    free(native);
}

wr_record wr_record_copy(const wr_record *record)
{
    wr_reference_add(&record->native->references);
    if (record->stream) {
        wr_stream_weak_retain(record->stream);
        wr_failure_state_retain(record->failure);
    }
    return *record;
}

void wr_record_release(wr_record *record)
{
    release_native(record->native);
    wr_failure_state_release(record->failure);
    wr_stream_weak_release(record->stream);
}

wr_record wr_event_current(weir_event *event)
{
    pthread_mutex_lock(&event->lock);
    const wr_record record = wr_record_copy(&event->record);
    pthread_mutex_unlock(&event->lock);
    return record;
}

static weir_status create_event(weir_device *device, bool timing, void *foreign,
                                weir_event **out_event)
{
    weir_event *event = wr_allocate(1, sizeof *event);
    if (!event)
        return WEIR_OUT_OF_MEMORY;
    const weir_status status = create_native(device, timing, foreign, &event->record.native);
    if (status != WEIR_OK) {
        free(event);
        return status;
    }
    atomic_init(&event->references, 1);
    event->device = weir_device_retain(device);
    event->keeps_open = true;
    event->timing = timing;
    pthread_mutex_init(&event->lock, NULL);
    *out_event = event;
    return WEIR_OK;
}

weir_status weir_event_create(weir_device *device, uint32_t flags, weir_event **out_event)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_event);
    WR_TRY(wr_check_flags(flags, WEIR_EVENT_TIMING, "flags"));
    const bool timing = (flags & WEIR_EVENT_TIMING) != 0;
    if (timing && !wr_device_has(device, WEIR_DEVICE_HAS_TIMING))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot time events", device->name);
    return create_event(device, timing, NULL, out_event);
}

weir_status weir_event_wrap(weir_device *device, void *native, weir_event **out_event)
{
    WR_REQUIRE(device);
    WR_REQUIRE(native);
    WR_REQUIRE(out_event);
    /* Only the driver knows whether this one has timing. */
    return create_event(device, wr_device_has(device, WEIR_DEVICE_HAS_TIMING), native, out_event);
}

weir_event *weir_event_retain(weir_event *event)
{
    return WR_RETAIN(event);
}

void weir_event_release(weir_event *event)
{
    if (!event || !wr_reference_drop(&event->references) || wr_device_is_inherited(event->device))
        return;
    wr_event_sharing *sharing = event->sharing;
    if (sharing)
        sharing->end(sharing);
    wr_record_release(&event->record);
    pthread_mutex_destroy(&event->lock);
    if (event->keeps_open)
        wr_device_drop(event->device);
    free(event);
}

void wr_event_give_to_device(weir_event *event)
{
    event->keeps_open = false;
    wr_device_drop(event->device);
}

void *weir_event_native(weir_event *event)
{
    if (wr_device_is_inherited(event->device))
        return NULL;
    pthread_mutex_lock(&event->lock);
    void *handle = event->record.native->handle;
    pthread_mutex_unlock(&event->lock);
    return handle;
}

weir_status wr_record_poll(const wr_record *record, bool block)
{
    weir_device *device = record->native->device;
    const weir_backend *backend = device->backend;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    return wr_device_leave(&scope, (block ? backend->event_synchronize : backend->event_query)(
                                       device->native, record->native->handle));
}

static bool needs_new_native(const wr_record *record, const weir_backend *backend)
{
    if (record->native->wrapped)
        return false;
    if (record->native->references > 1)
        return true;
    if (!(backend->flags & WEIR_BACKEND_FRESH_EVENTS) || !record->stream)
        return false;
    return record->capture != 0 || (!wr_stream_reached(record->stream, record->position) &&
                                    wr_record_poll(record, false) != WEIR_OK);
}

static void point_at(wr_record *record, const wr_submission *submission)
{
    weir_stream *stream = submission->stream;
    if (record->failure != stream->failure) {
        wr_failure_state_release(record->failure);
        wr_stream_weak_release(record->stream);
        record->failure = wr_failure_state_retain(stream->failure);
        record->stream = wr_stream_weak_retain(stream);
    }
    record->position = submission->position;
    record->capture = submission->capture;
}

/* A failure leaves the event as it was. */
static weir_status record_locked(wr_submission *submission, weir_event *event)
{
    wr_record *record = &event->record;
    wr_native_event *native = record->native;
    wr_event_sharing *sharing = event->sharing;
    if (sharing && submission->capture != 0)
        return wr_refuse_capture(submission->stream, "recording an event that is shared");
    if (needs_new_native(record, submission->backend))
        WR_TRY(create_native(event->device, event->timing, NULL, &native));
    const weir_status status = submission->backend->event_record(
        submission->native_device, submission->native_stream, native->handle);
    if (native != record->native)
        release_native(status == WEIR_OK ? record->native : native);
    WR_TRY(status);
    record->native = native;
    point_at(record, submission);
    WR_NOTIFY(event->device, WR_NOTICE_RECORDED, submission->stream, submission->position,
              submission);
    return sharing ? sharing->publish(sharing, record) : WEIR_OK;
}

weir_status wr_event_record(wr_submission *submission, weir_event *event, wr_record *out_record)
{
    weir_stream *origin; /* A fork begins with a record, so this stream may be the first. */
    if (submission->capture != 0)
        WR_TRY(wr_capture_origin(submission, &origin));
    pthread_mutex_lock(&event->lock);
    const weir_status status = record_locked(submission, event);
    if (status == WEIR_OK && out_record)
        *out_record = wr_record_copy(&event->record);
    pthread_mutex_unlock(&event->lock);
    return status;
}

weir_status weir_stream_record_event(weir_stream *stream, weir_event *event)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(event);
    if (event->device != stream->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a stream of %s cannot record an event of %s",
                       stream->device->name, event->device->name);
    wr_submission submission;
    WR_TRY(wr_order_begin(&submission, stream));
    return wr_order_end(&submission, wr_event_record(&submission, event, NULL));
}

weir_status wr_record_outcome(const wr_record *record)
{
    if (!record->stream)
        return WEIR_OK;
    if (!record->native->wrapped && !record->stream->per_thread)
        wr_stream_advance(record->stream, record->position);
    return wr_failure_up_to(record->failure, record->position);
}

weir_status wr_record_await(const wr_record *record, uint64_t deadline)
{
    if (wr_record_is_empty(record))
        return WEIR_OK;
    if (record->capture != 0)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "the event was recorded in a capture, so the host cannot wait for it");
    const uint64_t start = deadline != 0 ? wr_now() : 0;
    weir_status status;
    do
        status = wr_record_poll(record, deadline == WR_FOREVER);
    while (status == WEIR_NOT_READY && wr_pause(start, deadline));
    if (status == WEIR_NOT_READY)
        return wr_fail(WEIR_NOT_READY, "the event is still pending");
    WR_TRY(status);
    if (record->stream)
        WR_NOTIFY(record->native->device, WR_NOTICE_COMPLETED, record->stream, record->position);
    return wr_record_outcome(record);
}

weir_status wr_event_await(weir_event *event, uint64_t deadline)
{
    WR_TRY(wr_device_check(event->device));
    if (deadline != 0)
        WR_TRY(wr_refuse_in_callback("waiting for an event"));
    wr_event_sharing *sharing = event->sharing;
    if (sharing)
        return sharing->await(event, deadline);
    wr_record record = wr_event_current(event);
    const weir_status status = wr_record_await(&record, deadline);
    wr_record_release(&record);
    return status;
}

weir_status weir_event_query(weir_event *event)
{
    WR_REQUIRE(event);
    return wr_event_await(event, 0);
}

static weir_status synchronize(weir_event *event, uint64_t deadline)
{
    WR_REQUIRE(event);
    const weir_status status = wr_event_await(event, deadline);
    if (status != WEIR_OK)
        return status == WEIR_NOT_READY ? WEIR_TIMED_OUT : status;
    return wr_observers_report(event->device);
}

weir_status weir_event_synchronize_for(weir_event *event, uint64_t timeout_ns)
{
    return synchronize(event, wr_deadline(timeout_ns));
}

weir_status weir_event_synchronize(weir_event *event)
{
    return synchronize(event, WR_FOREVER);
}

static weir_status measure(const wr_record *start, const wr_record *stop, int64_t *out_ns)
{
    if (wr_record_is_empty(start) || wr_record_is_empty(stop))
        return wr_fail(WEIR_FAILED_PRECONDITION, "an event that was never recorded has no time");
    WR_TRY(wr_record_await(start, 0));
    WR_TRY(wr_record_await(stop, 0));
    weir_device *device = start->native->device;
    int64_t elapsed = 0;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    WR_TRY(wr_device_leave(&scope,
                           device->backend->event_elapsed(device->native, start->native->handle,
                                                          stop->native->handle, &elapsed)));
    *out_ns = elapsed;
    return WEIR_OK;
}

weir_status weir_event_elapsed(weir_event *start, weir_event *stop, int64_t *out_ns)
{
    WR_REQUIRE(start);
    WR_REQUIRE(stop);
    WR_REQUIRE(out_ns);
    if (start->device != stop->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "events of %s and of %s have no clock in common",
                       start->device->name, stop->device->name);
    if (!start->timing || !stop->timing)
        return wr_fail(WEIR_INVALID_ARGUMENT, "both events need WEIR_EVENT_TIMING");
    WR_TRY(wr_device_check(start->device));
    wr_record from = wr_event_current(start);
    wr_record to = wr_event_current(stop);
    const weir_status status = measure(&from, &to, out_ns);
    wr_record_release(&from);
    wr_record_release(&to);
    return status;
}
