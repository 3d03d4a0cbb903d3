/* Making a stream wait for an event or for another stream. */
#include "hal/core/bridge.h"
#include "hal/core/event.h"
#include "hal/core/observer.h"
#include "hal/core/synchronize.h"

static weir_status wait_natively(wr_submission *submission, const wr_record *record)
{
    return submission->backend->stream_wait_event(
        submission->native_device, submission->native_stream, record->native->handle);
}

/* Refuses an event whose capture has ended; if its stream is released, that is left to the driver.
 * It locks that stream, so call it before the waiting one is locked. */
static weir_status require_live_capture(const weir_stream *waiting, const wr_record *record)
{
    weir_stream *source = record->stream;
    uint64_t current = record->capture;
    pthread_mutex_lock(&source->lock);
    const weir_status status = source->ended ? WEIR_OK : wr_stream_capture(source, &current);
    pthread_mutex_unlock(&source->lock);
    if (status != WEIR_OK || current == record->capture)
        return status;
    return wr_fail(WEIR_FAILED_PRECONDITION,
                   "%s cannot wait for an event of a capture that has ended",
                   weir_stream_name(waiting));
}

static weir_status wait_in_capture(wr_submission *submission, const wr_record *record)
{
    if (submission->capture != 0 && submission->capture != record->capture)
        return wr_fail(WEIR_FAILED_PRECONDITION, "%s and the event are in two different captures",
                       weir_stream_name(submission->stream));
    submission->stream->exposed = true;
    submission->capture = record->capture; /* The stream joins it. */
    submission->position = 0;
    return wait_natively(submission, record);
}

/* A graph cannot depend on work outside it, but need not if that work is over. */
static weir_status wait_from_capture(wr_submission *submission, const wr_record *record)
{
    const weir_status status = wr_record_poll(record, false);
    if (status == WEIR_NOT_READY)
        return wr_refuse_capture(submission->stream, "waiting for work outside the capture");
    WR_TRY(status);
    return wr_record_outcome(record);
}

/* The program may have recorded a wrapped event in a capture, which the stream then joins. */
static weir_status wait_for_foreign(wr_submission *submission, const wr_record *record)
{
    submission->stream->exposed = true;
    WR_TRY(wait_natively(submission, record));
    WR_TRY(wr_stream_ask_capture(submission->stream, &submission->capture));
    if (submission->capture != 0)
        submission->position = 0;
    return WEIR_OK;
}

static weir_status enqueue_wait(wr_submission *submission, const wr_record *record,
                                bool share_failure)
{
    const bool foreign = record->native->wrapped;
    if (record->native->device->backend != submission->backend)
        return wr_submit_bridge(submission, record);
    if (record->capture != 0)
        return wait_in_capture(submission, record);
    if (submission->capture != 0 && !foreign)
        return wait_from_capture(submission, record);
    if (share_failure && record->stream && submission->capture == 0)
        WR_TRY(wr_submit_depend(submission, record->stream, record->failure, record->position));
    if (foreign)
        return wait_for_foreign(submission, record);
    /* HIP cannot wait for an event whose stream has begun a capture since. */
    const weir_status status = wait_natively(submission, record);
    return status == WEIR_UNSUPPORTED ? wr_submit_bridge(submission, record) : status;
}

static weir_status submit_wait(weir_stream *stream, const wr_record *record, bool share_failure)
{
    if (record->capture != 0)
        WR_TRY(require_live_capture(stream, record));
    wr_submission submission;
    WR_TRY(wr_order_begin(&submission, stream));
    if (wr_record_is_empty(record))
        return wr_order_end(&submission, WEIR_OK);
    const weir_status status = enqueue_wait(&submission, record, share_failure);
    if (status == WEIR_OK)
        WR_NOTIFY(stream->device, WR_NOTICE_WAITED, stream, submission.position, &submission,
                  .source = record->stream, .source_position = record->position);
    /* In a capture, WEIR_DEVICE_LOST may be of the event's device, and must not latch on ours. */
    (void)wr_order_end(&submission, submission.capture == 0 ? status : WEIR_OK);
    return status;
}

weir_status wr_stream_wait_record(weir_stream *stream, const wr_record *record)
{
    return submit_wait(stream, record, true);
}

/* Takes the record. */
static weir_status wait_for(weir_stream *stream, wr_record record, bool share_failure)
{
    const weir_status status = submit_wait(stream, &record, share_failure);
    wr_record_release(&record);
    return status;
}

weir_status wr_stream_create_tail(weir_stream *stream)
{
    WR_TRY(weir_event_create(stream->device, 0, &stream->tail));
    wr_event_give_to_device(stream->tail);
    return WEIR_OK;
}

static weir_status record_tail(wr_submission *submission, wr_record *out_record)
{
    weir_stream *stream = submission->stream;
    if (!stream->tail)
        WR_TRY(wr_stream_create_tail(stream));
    return wr_event_record(submission, stream->tail, out_record);
}

static weir_status wait_for_stream(weir_stream *stream, weir_stream *other, bool for_memory)
{
    wr_record record = {0};
    wr_submission submission;
    WR_TRY(wr_order_begin(&submission, other));
    const bool refused = for_memory && submission.capture != 0;
    const weir_status status = refused ? wr_refuse_capture(other, "reusing its memory")
                                       : record_tail(&submission, &record);
    (void)wr_order_end(&submission, status);
    WR_TRY(status);
    return wait_for(stream, record, !for_memory);
}

weir_status weir_stream_wait_stream(weir_stream *stream, weir_stream *other)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(other);
    return stream == other ? wr_device_check(stream->device)
                           : wait_for_stream(stream, other, false);
}

weir_status wr_stream_join(weir_stream *joiner, weir_stream *side)
{
    const weir_status status = wait_for_stream(joiner, side, false);
    if (status == WEIR_OK)
        return WEIR_OK;
    wr_error cause;
    wr_error_save(&cause, status);
    (void)wr_stream_finish(side);
    return wr_error_raise(&cause);
}

void wr_stream_note_join(weir_stream *joiner, weir_stream *side)
{
    uint64_t capture;
    if (wr_stream_capture(joiner, &capture) != WEIR_OK || capture != 0)
        return; /* Only the graph waits. */
    if (!side->joiner)
        side->joiner = wr_stream_weak_retain(joiner);
    side->joined_at = joiner->submitted;
    side->joined = side->submitted;
}

/* A bridge reads its event later, and by then the caller may have recorded a wrapped event again or
 * destroyed it. So a relay stream on the event's device waits for it now, and the bridge waits for
 * the relay. Takes the record. */
static weir_status wait_through_relay(weir_stream *stream, wr_record record)
{
    weir_stream *relay = NULL;
    weir_status status = wr_stream_borrow(stream, record.native->device, &relay);
    if (status == WEIR_OK)
        status = submit_wait(relay, &record, true);
    if (status == WEIR_OK)
        status = wait_for_stream(stream, relay, false);
    weir_stream_release(relay);
    wr_record_release(&record);
    return status;
}

weir_status weir_stream_wait_event(weir_stream *stream, weir_event *event)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(event);
    WR_TRY(wr_device_check(event->device));
    wr_event_sharing *sharing = event->sharing;
    if (sharing)
        return sharing->enqueue_wait(event, stream);
    const wr_record record = wr_event_current(event);
    if (record.native->wrapped && record.capture == 0 &&
        event->device->backend != stream->device->backend)
        return wait_through_relay(stream, record);
    return wait_for(stream, record, true);
}

bool wr_stream_follow(weir_stream *stream, weir_stream *other)
{
    weir_device *device = other->device;
    wr_lock();
    const bool is_open = !other->retiring && wr_device_revive(device);
    wr_unlock();
    if (!is_open)
        return false;
    const bool follows = !other->per_thread && device->backend == stream->device->backend &&
                         wait_for_stream(stream, other, true) == WEIR_OK;
    wr_device_drop(device);
    return follows;
}
