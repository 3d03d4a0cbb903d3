#include "hal/core/bridge.h"

#include "hal/base/memory.h"
#include "hal/core/hold.h"
#include "hal/core/word.h"

#include <semaphore.h>

typedef struct bridge {
    wr_job job;
    wr_references references;
    weir_callback_fn await;
    void *source;
    weir_release_fn release;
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
    crossing->release(crossing->source);
    weir_buffer_release(crossing->flag);
    release_bridge(crossing);
}

/* Another queue releases the source, since the driver may block that until the stream goes on. */
static void await_source(wr_job *job)
{
    bridge *crossing = WR_CONTAINER(job, bridge, job);
    weir_device *device = job->device;
    wr_error_save(&crossing->outcome, crossing->await(crossing->source));
    wr_lock();
    sem_post(&crossing->crossed);
    if (crossing->flag)
        wr_word_write(crossing->flag, 1);
    wr_hold_end(device);
    job->run = end_bridge;
    wr_job_queue_post(&device->deleters, job, device);
    wr_unlock();
}

/* wr_await() would count as a caller's wait, and keep our threads at work during exit(). */
static weir_status hold_stream(void *argument)
{
    bridge *crossing = argument;
    while (sem_wait(&crossing->crossed) != 0) {
    }
    return wr_error_raise(&crossing->outcome);
}

/*
 * A driver may run all callbacks on one thread, and the event may be waiting for another callback.
 * So where it can, the device waits for a word first, and our callback finds the job done.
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

weir_status wr_submit_bridge_to(wr_submission *submission, weir_callback_fn await, void *source,
                                weir_release_fn release)
{
    weir_stream *stream = submission->stream;
    bridge *crossing = wr_allocate(1, sizeof *crossing);
    if (!crossing) {
        release(source);
        return WEIR_OUT_OF_MEMORY;
    }
    *crossing =
        (bridge){.job.run = await_source, .await = await, .source = source, .release = release};
    atomic_init(&crossing->references, 2);
    sem_init(&crossing->crossed, 0, 0);
    wr_lock();
    wr_hold_begin(stream->device);
    wr_unlock();
    weir_status status = hold_on_device(submission, crossing);
    wr_lock();
    wr_job_queue_post(&stream->host_work, &crossing->job, stream->device);
    wr_unlock();
    if (status == WEIR_OK)
        status = wr_submit_callback(submission, hold_stream, crossing, release_bridge);
    if (status != WEIR_OK)
        release_bridge(crossing);
    return status;
}

static weir_status await_record(void *record)
{
    WR_TRY(wr_record_poll(record, true));
    return wr_record_outcome(record);
}

static void free_record(void *record)
{
    weir_device *device = ((wr_record *)record)->native->device;
    wr_record_release(record);
    wr_device_drop(device);
    free(record);
}

weir_status wr_submit_bridge(wr_submission *submission, const wr_record *record)
{
    if (submission->capture != 0 || record->capture != 0)
        return wr_fail(WEIR_FAILED_PRECONDITION, "a capture cannot span %s and %s",
                       submission->stream->device->name, record->native->device->name);
    wr_record *copy = wr_allocate(1, sizeof *copy);
    if (!copy)
        return WEIR_OUT_OF_MEMORY;
    *copy = wr_record_copy(record);
    weir_device_retain(record->native->device);
    submission->name = "wait for another backend";
    return wr_submit_bridge_to(submission, await_record, copy, free_record);
}
