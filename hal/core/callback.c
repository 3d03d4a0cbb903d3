/*
 * Callbacks in a stream. A driver runs all of its callbacks on one thread, and blocks its caller
 * once a few dozen are pending. So where the backend allows, a brief function of weir's runs as a
 * job instead, between two pinned words: the stream sets one when it arrives, and waits until the
 * job sets the other. Long functions do not, since a stream that waits for a word also stops other
 * streams' copies on the same engine.
 */
#include "hal/core/callback.h"

#include "hal/base/memory.h"
#include "hal/core/failure.h"
#include "hal/core/hold.h"
#include "hal/core/word.h"

#include <stdio.h>

typedef enum callback_kind {
    OURS,
    OURS_AND_BRIEF,
    USERS /* It may wait for anything, and so is a hold. */
} callback_kind;

typedef struct wr_callback {
    weir_callback_fn function;
    void *user;
    weir_release_fn release;
    weir_device *device;
    wr_failure_site site;
    callback_kind kind;
    bool queued; /* Outside a capture, and not yet over. Under the core lock. */
    struct wr_callback *next_abandoned;
    char name[64];
    wr_job job;
    weir_buffer *arrived;
    weir_buffer *done;
} wr_callback;

static _Thread_local bool in_callback;

bool wr_in_callback(void)
{
    return in_callback;
}

void wr_set_in_callback(bool inside)
{
    in_callback = inside;
}

weir_status wr_refuse_in_callback(const char *what)
{
    if (!in_callback)
        return WEIR_OK;
    return wr_fail(WEIR_FAILED_PRECONDITION,
                   "%s is not possible inside a stream's callback or a host kernel, where it could "
                   "wait for itself; use weir_stream_on_completion()",
                   what);
}

static void call(void *argument)
{
    const wr_callback *callback = argument;
    in_callback = true;
    const weir_status status = callback->function(callback->user);
    in_callback = false;
    if (status != WEIR_OK)
        wr_failure_latch(&callback->site, status, "the callback", callback->name);
}

static void call_in_replay(void *argument)
{
    const wr_callback *callback = argument;
    wr_lock();
    wr_hold_found(callback->device);
    wr_unlock();
    call(argument);
    wr_lock();
    wr_hold_end(callback->device);
    wr_unlock();
}

/* Needs the core lock. */
static void dequeue(wr_callback *callback)
{
    callback->queued = false;
    if (callback->kind == USERS)
        wr_hold_end(callback->device);
}

/* Once a device is lost, the buffers of its work are freed. So no callback begins after that, and
 * one that is running keeps its stream from counting as done. */
static void call_unless_lost(void *argument)
{
    wr_callback *callback = argument;
    weir_device *device = callback->device;
    wr_lock();
    const bool lost = device->lost;
    if (!lost)
        callback->site.stream->calls++;
    wr_unlock();
    if (lost)
        return;
    call(callback);
    wr_lock();
    callback->site.stream->calls--;
    dequeue(callback);
    wr_unlock();
}

/* Only on a lost device can the callback still be queued. The driver may yet call it, so its struct
 * has to stay. */
static void finish(void *argument)
{
    wr_callback *callback = argument;
    weir_device *device = callback->device;
    wr_lock();
    const bool abandoned = callback->queued;
    if (abandoned) {
        callback->next_abandoned = device->abandoned_callbacks;
        device->abandoned_callbacks = callback;
        dequeue(callback);
    }
    wr_unlock();
    if (callback->release)
        callback->release(callback->user);
    wr_stream_weak_release(callback->site.stream);
    if (!abandoned)
        free(callback);
}

/* It calls no driver and waits only for earlier work on the stream, so it cannot deadlock. */
static void call_on_arrival(wr_job *job)
{
    wr_callback *callback = WR_CONTAINER(job, wr_callback, job);
    weir_buffer *arrived = callback->arrived;
    weir_buffer *done = callback->done;
    const uint64_t start = wr_now();
    while (wr_word_read(arrived) == 0 && !callback->device->lost)
        (void)wr_pause(start, WR_FOREVER);
    call_unless_lost(callback);
    wr_word_write(done, 1); /* From here on, `callback` may be freed. */
    weir_buffer_release(arrived);
    weir_buffer_release(done);
}

static weir_status signal_and_hold(wr_submission *on, wr_callback *callback)
{
    WR_TRY(wr_word_create(callback->device, &callback->arrived));
    WR_TRY(wr_word_create(callback->device, &callback->done));
    WR_TRY(wr_submit_keep(on, callback->arrived));
    WR_TRY(wr_submit_keep(on, callback->done));
    WR_TRY(on->backend->stream_signal(on->native_device, on->native_stream,
                                      wr_word_addresses(callback->arrived)));
    return on->backend->stream_hold(on->native_device, on->native_stream,
                                    wr_word_addresses(callback->done));
}

/* Answers WEIR_UNSUPPORTED if the callback has to go through the driver. That is so on a per-thread
 * stream, whose work need not arrive in the order of its jobs. */
static weir_status enqueue_as_job(wr_submission *submission, wr_callback *callback)
{
    weir_stream *stream = submission->stream;
    if (callback->kind != OURS_AND_BRIEF || stream->per_thread ||
        !submission->backend->stream_signal || !submission->backend->stream_hold)
        return WEIR_UNSUPPORTED;
    const weir_status status = signal_and_hold(submission, callback);
    if (status != WEIR_OK) {
        weir_buffer_release(callback->arrived);
        weir_buffer_release(callback->done);
        return status;
    }
    callback->job.run = call_on_arrival;
    wr_lock();
    wr_job_queue_post(&stream->host_work, &callback->job, stream->device);
    wr_unlock();
    return WEIR_OK;
}

static weir_status enqueue(wr_submission *submission, wr_callback *callback)
{
    if (submission->capture != 0)
        return submission->backend->callback(submission->native_device, submission->native_stream,
                                             callback->kind == USERS ? call_in_replay : call,
                                             callback);
    wr_lock();
    callback->queued = true;
    if (callback->kind == USERS)
        wr_hold_begin(callback->device);
    wr_unlock();
    weir_status status = enqueue_as_job(submission, callback);
    if (status == WEIR_UNSUPPORTED)
        status = submission->backend->callback(submission->native_device, submission->native_stream,
                                               call_unless_lost, callback);
    if (status != WEIR_OK) {
        wr_lock();
        dequeue(callback);
        wr_unlock();
    }
    return status;
}

static weir_status submit(wr_submission *submission, weir_callback_fn function, void *user,
                          weir_release_fn release, callback_kind kind)
{
    wr_failure_site site;
    WR_TRY(wr_submit_fallible(submission, &site));
    wr_callback *callback = wr_allocate(1, sizeof *callback);
    if (!callback)
        return WEIR_OUT_OF_MEMORY;
    *callback = (wr_callback){.function = function,
                              .user = user,
                              .device = submission->stream->device,
                              .site = site,
                              .kind = kind};
    (void)snprintf(callback->name, sizeof callback->name, "%s", submission->name);
    const weir_status status = wr_submit_defer(submission, finish, callback);
    if (status != WEIR_OK) {
        free(callback);
        return status;
    }
    wr_stream_weak_retain(site.stream);
    WR_TRY(enqueue(submission, callback));
    callback->release = release; /* finish() cannot run before the submission ends. */
    return WEIR_OK;
}

weir_status wr_submit_callback(wr_submission *submission, weir_callback_fn function, void *user,
                               weir_release_fn release)
{
    return submit(submission, function, user, release, OURS);
}

weir_status wr_submit_brief_callback(wr_submission *submission, weir_callback_fn function,
                                     void *user, weir_release_fn release)
{
    return submit(submission, function, user, release, OURS_AND_BRIEF);
}

weir_status wr_submit_user_callback(wr_submission *submission, weir_callback_fn function,
                                    void *user, weir_release_fn release)
{
    return submit(submission, function, user, release, USERS);
}

void wr_callbacks_free_abandoned(weir_device *device)
{
    while (device->abandoned_callbacks) {
        wr_callback *callback = device->abandoned_callbacks;
        device->abandoned_callbacks = callback->next_abandoned;
        free(callback);
    }
}

weir_status weir_stream_add_callback(weir_stream *stream, weir_callback_fn function, void *user,
                                     weir_release_fn release)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(function);
    wr_submission submission;
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_CALLBACK, "callback"));
    return wr_submit_end(&submission,
                         wr_submit_user_callback(&submission, function, user, release));
}
