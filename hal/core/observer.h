/* How the race checker and the tracer see a device's work. Without one, this costs a load. */
#ifndef WEIR_CORE_OBSERVER_H
#define WEIR_CORE_OBSERVER_H

#include "hal/core/device.h"
#include "hal/core/submit.h"

/* What happened, and the fields of wr_notice that say more. */
typedef enum wr_notice_kind {
    WR_NOTICE_STREAM_CREATED, /* stream. One that is older than the observer is not announced. */
    WR_NOTICE_STREAM_ENDED,   /* stream: its last reference is gone; its work may go on. */

    /* These five come within `submission`: the stream is locked and the backend may be called, to
     * record timing events, say. In a capture submission->capture is set, and positions are 0. */
    WR_NOTICE_BEGIN,    /* stream, position */
    WR_NOTICE_TOUCH,    /* stream, position, use, exact */
    WR_NOTICE_END,      /* stream, position */
    WR_NOTICE_RECORDED, /* stream, position */
    WR_NOTICE_WAITED,   /* stream, position; source and source_position, unless the event was
                           recorded outside weir. Waiting for a stream is a record and a wait. */

    /* stream, position: the caller is given the native stream, or begins to wait for a native
     * stream that is shared, which also waits for the work that its other wrappers have enqueued.
     */
    WR_NOTICE_EXPOSED,
    /* The caller learnt that the work of the streams that have ended is over. */
    WR_NOTICE_DRAINED,
    /* stream, position: the caller learnt that the work up to there is over, by synchronising, by a
     * query or in a completion callback. Positions need not rise. */
    WR_NOTICE_COMPLETED,
    /* buffer, a root: its memory is freed, or back in its pool, and what is next done to those
     * bytes is ordered by core. The struct may be used again. */
    WR_NOTICE_MEMORY_ENDED,
    /* buffer, stream, position: pooled memory is usable after that position of the stream. */
    WR_NOTICE_POOLED,
    /* use, name: the calling thread is about to read or write the caller's memory. */
    WR_NOTICE_HOST_USE
} wr_notice_kind;

/* Its pointers are borrowed for the call. A stream's `id` outlasts it; see hal/core/stream.h. */
typedef struct wr_notice {
    wr_notice_kind kind;
    weir_stream *stream;
    uint64_t position;
    wr_submission *submission;
    const weir_use *use;
    bool exact;
    const weir_stream *source;
    uint64_t source_position;
    const weir_buffer *buffer;
    const char *name;
} wr_notice;

/* The first member of an observer's state. */
typedef struct wr_observer {
    /* Comes from any thread, from several at once, and never under the core lock. It may take a
     * lock of its own, but of weir's calls only those that read a handle. */
    void (*notify)(struct wr_observer *observer, const wr_notice *notice);
    /* Optional. A failure, such as WEIR_RACE, becomes the result of a wait that would have
     * succeeded. */
    weir_status (*report)(struct wr_observer *observer);
    /* When the device closes, after the last notice. The backend can still be called. */
    void (*destroy)(struct wr_observer *observer);
    struct wr_observer *next;
} wr_observer;

/* Adds an observer until the device closes. A submission that has begun goes unseen. */
void wr_device_observe(weir_device *device, wr_observer *observer);

static inline bool wr_device_is_observed(const weir_device *device)
{
    return atomic_load_explicit(&device->observers, memory_order_relaxed) != NULL;
}

/* Takes the initialisers of a wr_notice, which are evaluated only if the device is observed. */
#define WR_NOTIFY(device, ...)                                                                     \
    (wr_device_is_observed(device) ? wr_notify((device), &(wr_notice){__VA_ARGS__}) : (void)0)

void wr_notify(const weir_device *device, const wr_notice *notice);

/* The first failure that an observer reports. */
weir_status wr_observers_report(const weir_device *device);

void wr_observers_destroy(weir_device *device);

#endif
