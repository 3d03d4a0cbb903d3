/* Making a stream wait for an event or for another stream. */
#include "hal/base/memory.h"
#include "hal/core/event.h"
#include "hal/core/hold.h"
#include "hal/core/observer.h"
#include "hal/core/synchronize.h"
#include "hal/core/word.h"

#include <semaphore.h>

/* No driver knows another's events. So a job waits for the event, and a callback for the job. */
typedef struct bridge {
    wr_job job;
    wr_references references;
    wr_record record;  /* With a reference to its device, until the job is done. */
    sem_t crossed;     /* Posted once `outcome` is set. */
    weir_buffer *flag; /* A word that holds the stream before the callback, or NULL. */
    wr_error outcome;
} bridge;

static void release_bridge(void *argument)
{
    bridge *crossing = argument;
    if (!wr_reference_drop(&crossing->references))
        return;
    sem_destroy(&crossing->crossed);
    free(crossing);
}

static void end_bridge(wr_job *job)
{
    bridge *crossing = WR_CONTAINER(job, bridge, job);
    weir_device *source = crossing->record.native->device;
    wr_record_release(&crossing->record);
    wr_device_drop(source);
    weir_buffer_release(crossing->flag);
    release_bridge(crossing);
}

/* It leaves the releasing to another queue: the driver may stall that until the stream goes on. */
static void await_source(wr_job *job)
{
    bridge *crossing = WR_CONTAINER(job, bridge, job);
    weir_device *device = job->device;
    const weir_status status = wr_record_poll(&crossing->record, true);
    wr_error_save(&crossing->outcome,
                  status != WEIR_OK ? status : wr_record_outcome(&crossing->record));
    wr_lock();
    sem_post(&crossing->crossed);
    if (crossing->flag)
        wr_word_write(crossing->flag, 1);
    wr_hold_end(device);
    job->run = end_bridge;
    wr_job_queue_post(&device->deleters, job, device);
    wr_unlock();
}

/* Not by wr_await(), which would count as a caller's wait and keep our threads at work in exit().
 */
static weir_status hold_stream(void *argument)
{
    bridge *crossing = argument;
    while (sem_wait(&crossing->crossed) != 0) {
    }
    return wr_error_raise(&crossing->outcome);
}

/*
 * A driver may run all callbacks on one thread, and the event may follow one of them. So where it
 * can, the device does the waiting, and our callback finds the job done.
 */
static weir_status hold_on_device(wr_submission *submission, bridge *crossing)
{
    if (!submission->backend->stream_hold)
        return WEIR_OK;
    WR_TRY(wr_word_create(submission->stream->device, &crossing->flag));
    WR_TRY(wr_submit_keep(submission, crossing->flag));
    const weir_status status = submission->backend->stream_hold(
        submission->native_device, submission->native_stream, wr_word_addresses(crossing->flag));
    return status == WEIR_UNSUPPORTED ? WEIR_OK : status;
}

static weir_status wait_across(wr_submission *submission, const wr_record *record)
{
    weir_stream *stream = submission->stream;
    if (submission->capture != 0 || record->capture != 0)
        return wr_fail(WEIR_FAILED_PRECONDITION, "a capture cannot span %s and %s",
                       stream->device->name, record->native->device->name);
    bridge *crossing = wr_allocate(1, sizeof *crossing);
    if (!crossing)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&crossing->references, 2);
    sem_init(&crossing->crossed, 0, 0);
    crossing->job.run = await_source;
    crossing->record = wr_record_copy(record);
    weir_device_retain(record->native->device);
    wr_lock();
    wr_hold_begin(stream->device);
    wr_unlock();
    weir_status status = hold_on_device(submission, crossing);
    wr_lock();
    wr_job_queue_post(&stream->host_work, &crossing->job, stream->device);
    wr_unlock();
    submission->name = "wait for another backend";
    if (status == WEIR_OK)
        status = wr_submit_callback(submission, hold_stream, crossing, release_bridge);
    if (status != WEIR_OK)
        release_bridge(crossing);
    return status;
}

static weir_status wait_natively(wr_submission *submission, const wr_record *record)
{
    return submission->backend->stream_wait_event(
        submission->native_device, submission->native_stream, record->native->handle);
}

/* It locks the stream that recorded, so it comes before the waiting one is locked. Of a stream that
 * has ended only the driver can tell. */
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

/* Whoever recorded it may have done so in a capture, which only the driver knows. */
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
        return wait_across(submission, record);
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
    return status == WEIR_UNSUPPORTED ? wait_across(submission, record) : status;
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
    /* In a capture a failure may be the event's, and the device that is lost another. */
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

/* A bridge looks at its event later, when the caller may have recorded or destroyed a wrapped one.
 * So a stream of the event's own device waits for that now. Takes the record. */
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
    wr_record record;
    WR_TRY(wr_event_latest(event, &record));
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
