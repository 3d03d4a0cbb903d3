#include "hal/core/submit.h"

#include "hal/base/memory.h"
#include "hal/core/buffer.h"
#include "hal/core/callback.h"
#include "hal/core/capture.h"
#include "hal/core/failure.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"

/* A release that waits for a position. */
typedef struct deferral {
    wr_waiter waiter;
    wr_job job;
    weir_release_fn release;
    void *user;
} deferral;

weir_status wr_stream_capture(weir_stream *stream, uint64_t *out_capture)
{
    *out_capture = 0;
    if (!stream->exposed)
        return wr_device_check(stream->device);
    wr_device_scope scope;
    WR_TRY(wr_device_enter(stream->device, &scope));
    return wr_device_leave(&scope, wr_stream_ask_capture(stream, out_capture));
}

/* Undoes wr_order_begin(). */
static void leave(wr_submission *submission)
{
    pthread_mutex_unlock(&submission->stream->lock);
    if (submission->backend->leave)
        submission->backend->leave(submission->native_device, submission->previous_device);
}

weir_status wr_order_begin(wr_submission *submission, weir_stream *stream)
{
    weir_device *device = stream->device;
    const weir_backend *backend = device->backend;
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_refuse_in_callback("enqueueing"));
    *submission = (wr_submission){.stream = stream,
                                  .backend = backend,
                                  .native_device = device->native,
                                  .native_stream = stream->native};
    if (backend->enter) {
        const weir_status status = backend->enter(device->native, &submission->previous_device);
        if (status != WEIR_OK)
            return wr_device_note(device, status);
    }
    pthread_mutex_lock(&stream->lock);
    weir_status status;
    if (stream->ended)
        status = wr_fail(WEIR_FAILED_PRECONDITION, "%s is released", weir_stream_name(stream));
    else
        status = wr_stream_ask_capture(stream, &submission->capture);
    if (status != WEIR_OK) {
        leave(submission);
        return wr_device_note(device, status);
    }
    if (submission->capture == 0)
        submission->position = stream->submitted + 1;
    return WEIR_OK;
}

/* A submission that failed takes its position too: some of its work may be queued. */
weir_status wr_order_end(wr_submission *submission, weir_status status)
{
    weir_stream *stream = submission->stream;
    if (status != WEIR_OK)
        (void)wr_device_note(stream->device, status);
    if (submission->capture == 0) {
        atomic_store_explicit(&stream->submitted, submission->position, memory_order_release);
        if (stream->per_thread || stream->wanted > stream->marked)
            wr_stream_mark(stream);
    }
    leave(submission);
    return status;
}

/* Needs the stream's lock. */
static weir_status refuse_work(const weir_stream *stream)
{
    const weir_status status = wr_failure_up_to(stream->failure, WR_NEVER);
    return wr_fail_in(status, "%s takes no work until its failure is cleared",
                      weir_stream_name(stream));
}

weir_status wr_stream_admit(weir_stream *stream)
{
    WR_TRY(wr_device_check(stream->device));
    pthread_mutex_lock(&stream->lock);
    const weir_status status = wr_has_failed(stream->failure) ? refuse_work(stream) : WEIR_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static void notify(wr_submission *submission, wr_notice notice)
{
    notice.stream = submission->stream;
    notice.position = submission->position;
    notice.submission = submission;
    wr_notify(submission->stream->device, &notice);
}

static void observe(wr_submission *submission, wr_work_kind kind, const char *name)
{
    submission->kind = kind;
    submission->name = name;
    submission->observed = wr_device_is_observed(submission->stream->device);
    if (submission->observed)
        notify(submission, (wr_notice){.kind = WR_NOTICE_BEGIN});
}

weir_status wr_submit_begin(wr_submission *submission, weir_stream *stream, wr_work_kind kind,
                            const char *name)
{
    WR_TRY(wr_order_begin(submission, stream));
    if (wr_has_failed(stream->failure)) {
        const weir_status refusal = refuse_work(stream);
        leave(submission);
        return refusal;
    }
    observe(submission, kind, name);
    return WEIR_OK;
}

weir_status wr_submit_end(wr_submission *submission, weir_status status)
{
    if (submission->observed)
        notify(submission, (wr_notice){.kind = WR_NOTICE_END});
    return wr_order_end(submission, status);
}

void wr_submit_touch(wr_submission *submission, const weir_use *use, bool exact)
{
    if (submission->observed)
        notify(submission, (wr_notice){.kind = WR_NOTICE_TOUCH, .use = use, .exact = exact});
}

weir_status wr_submit_keep_resource(wr_submission *submission, wr_resource *resource)
{
    if (wr_device_is_inherited(resource->device))
        return wr_device_refuse(resource->device);
    if (submission->capture != 0)
        return wr_capture_keep(submission, resource);
    return wr_resource_keep(resource, submission->stream, submission->position);
}

weir_status wr_submit_keep(wr_submission *submission, weir_buffer *buffer)
{
    return wr_submit_keep_resource(submission, &buffer->root->resource);
}

static void run_deferral(wr_job *job)
{
    deferral *due = WR_CONTAINER(job, deferral, job);
    due->release(due->user);
    free(due);
}

static void post_deferral(wr_waiter *waiter, weir_device *device)
{
    wr_job_queue_post(&device->deleters, &WR_CONTAINER(waiter, deferral, waiter)->job, device);
}

weir_status wr_submit_defer(wr_submission *submission, weir_release_fn release, void *user)
{
    if (submission->capture != 0)
        return wr_capture_defer(submission, release, user);
    deferral *later = wr_allocate(1, sizeof *later);
    if (!later)
        return WEIR_OUT_OF_MEMORY;
    *later = (deferral){.waiter = {.position = submission->position, .reached = post_deferral},
                        .job.run = run_deferral,
                        .release = release,
                        .user = user};
    wr_lock();
    wr_stream_add_waiter(submission->stream, &later->waiter);
    wr_unlock();
    return WEIR_OK;
}

weir_status wr_submit_uses(wr_submission *submission, const weir_use *uses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        WR_TRY(wr_submit_keep(submission, uses[i].view.buffer));
        wr_submit_touch(submission, &uses[i], true);
    }
    return WEIR_OK;
}

weir_status weir_stream_record_use(weir_stream *stream, const char *name, const weir_use *uses,
                                   size_t use_count)
{
    WR_REQUIRE(stream);
    if (use_count > 0)
        WR_REQUIRE(uses);
    WR_TRY(wr_uses_check(uses, use_count));
    /* The work is queued already, so it needs its buffers even if the stream has failed. */
    wr_submission submission;
    WR_TRY(wr_order_begin(&submission, stream));
    observe(&submission, WR_WORK_NATIVE, name ? name : "native work");
    return wr_submit_end(&submission, wr_submit_uses(&submission, uses, use_count));
}
