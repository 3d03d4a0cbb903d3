/*
 * How the layers above put work on a stream. One submission is one operation as the user, the race
 * checker and the tracer see it, however many driver calls it takes:
 *
 *     wr_submission submission;
 *     WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_COPY, "copy"));
 *     return wr_submit_end(&submission, enqueue(&submission, ...));
 */
#ifndef WEIR_CORE_SUBMIT_H
#define WEIR_CORE_SUBMIT_H

#include <weir/backend.h>

typedef enum wr_work_kind {
    WR_WORK_COPY,
    WR_WORK_FILL,
    WR_WORK_LAUNCH,
    WR_WORK_CALLBACK,
    WR_WORK_NATIVE /* Enqueued by the caller on the native handle. */
} wr_work_kind;

typedef struct wr_submission {
    weir_stream *stream;
    const weir_backend *backend; /* Its functions may be called until the end, with these two: */
    void *native_device;
    void *native_stream;
    uint64_t capture; /* The capture that the stream is in, or 0. */
    bool observed;    /* Whether wr_submit_touch() is worth preparing for. */

    /* The rest is for core and for observers. */
    wr_work_kind kind;
    const char *name;
    uint64_t position; /* Its number in the stream; 0 in a capture. */
    void *previous_device;
} wr_submission;

/*
 * Locks the stream, refuses work after a failure, and makes the device current. `name` is borrowed
 * until the end. Until then the thread must not begin another submission on this stream, wait for
 * queued work, or run a user's code.
 */
weir_status wr_submit_begin(wr_submission *submission, weir_stream *stream, wr_work_kind kind,
                            const char *name);

/* Ends the submission, which `status` is the outcome of, and returns the outcome. */
weir_status wr_submit_end(wr_submission *submission, weir_status status);

/* Keeps a buffer alive until the work is done, or the graph that captures it is gone. */
weir_status wr_submit_keep(wr_submission *submission, weir_buffer *buffer);

/*
 * Has `release` called on one of our threads at that same point. It is not called if this fails.
 * It costs an event, which wr_submit_keep() does not.
 */
weir_status wr_submit_defer(wr_submission *submission, weir_release_fn release, void *user);

/*
 * Tells the observers what the work touches. `exact` is false where it touches only some of those
 * bytes, chosen by data on the device.
 */
void wr_submit_touch(wr_submission *submission, const weir_use *use, bool exact);

/* Keeps and touches each of `uses`. */
weir_status wr_submit_uses(wr_submission *submission, const weir_use *uses, size_t count);

/* Enqueues a function of ours, which ends without help from any other thread or callback. Its
 * failure latches on the stream. wr_submit_defer() gets `release`. */
weir_status wr_submit_callback(wr_submission *submission, weir_callback_fn function, void *user,
                               weir_release_fn release);

/* The same for one that takes about a millisecond at most. It waits behind no other callback. */
weir_status wr_submit_brief_callback(wr_submission *submission, weir_callback_fn function,
                                     void *user, weir_release_fn release);

/* The same for a user's function, which may wait for anything; see hal/core/hold.h. */
weir_status wr_submit_user_callback(wr_submission *submission, weir_callback_fn function,
                                    void *user, weir_release_fn release);

/*
 * Watches a word (word.h) that this work, or work before it, sets to report a bad index. If it is
 * not 0 when the work is found to be done, WEIR_OUT_OF_RANGE latches on the stream, with no
 * callback to stall it.
 */
weir_status wr_submit_watch_fault(wr_submission *submission, weir_buffer *word);

/*
 * Lends a short-lived buffer from the device's cache; release it once the work is enqueued. Device
 * memory is usable by the work that follows on `stream`. Pinned memory is idle, so the host may
 * fill it at once. Under capture the memory goes to the graph. Also within a submission.
 */
weir_status wr_stream_scratch(weir_stream *stream, weir_memory memory, size_t size,
                              weir_buffer **out_buffer);

/* The same for memory that only the stream's own work touches, callbacks included. Pinned memory
 * is then reused in the order of the stream too. */
weir_status wr_stream_scratch_in_order(weir_stream *stream, weir_memory memory, size_t size,
                                       weir_buffer **out_buffer);

/* Refuses what wr_submit_begin() would, for work that goes straight to the native stream. */
weir_status wr_stream_admit(weir_stream *stream);

/* Gives the capture that the stream is in, or 0, outside a submission. */
weir_status wr_stream_capture(weir_stream *stream, uint64_t *out_capture);

/* The rest is core's own. */

/* As begin and end, for what only orders work: it is taken after a failure, and is not observed.
 * A weak reference to the stream is enough, if its device is open; it fails if the stream has
 * ended. */
weir_status wr_order_begin(wr_submission *submission, weir_stream *stream);
weir_status wr_order_end(wr_submission *submission, weir_status status);

struct wr_resource;

/* As wr_submit_keep(), for any resource. */
weir_status wr_submit_keep_resource(wr_submission *submission, struct wr_resource *resource);

#endif
