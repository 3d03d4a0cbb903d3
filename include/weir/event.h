/** weir_event - points in a stream, and timers
 *
 * An event stands for the work that was on a stream when it was last recorded. A wait uses the
 * record that is current at the call, and ignores later ones. An event that was never recorded is
 * complete, on every backend. Calls here work from any thread.
 */
#ifndef WEIR_EVENT_H
#define WEIR_EVENT_H

#include <weir/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A point in a stream that other streams, or the host, can wait for. */
typedef struct weir_event weir_event;

/** A measurement of the device's time on one stream. */
typedef struct weir_timer weir_timer;

/** Flags of weir_event_create(). */
enum {
    WEIR_EVENT_TIMING = 1 << 0 /**< Allow weir_event_elapsed(). Recording then costs more. */
};

/** Flags of weir_timer_start(). */
enum {
    /** Hold the stream until the timer is stopped, for 100 ms at most, so that the cost of
     * enqueueing stays out of the reading. Do not wait for the stream meanwhile. A device
     * that cannot hold a stream is timed without. */
    WEIR_TIMER_DELAY = 1 << 0
};

/** Creates an event that streams of `device` can record. Does not block. */
WEIR_API weir_status weir_event_create(weir_device *device, uint32_t flags, weir_event **out_event);

/** Wraps a CUevent or hipEvent_t, which must outlive the wrapper. Does not block. */
WEIR_API weir_status weir_event_wrap(weir_device *device, void *native, weir_event **out_event);

/** Adds a reference and returns `event`. Does not block. */
WEIR_API weir_event *weir_event_retain(weir_event *event);

/** Drops a reference. Does not block; waits that are queued still hold. */
WEIR_API void weir_event_release(weir_event *event);

/** Returns the CUevent or hipEvent_t, valid until the event is recorded again or released. It is
 * for waiting on: to record an event outside weir, wrap one. */
WEIR_API void *weir_event_native(weir_event *event);

/** Makes `event` stand for the work now on `stream`. Both are of one device. Does not block. */
WEIR_API weir_status weir_stream_record_event(weir_stream *stream, weir_event *event);

/** Makes later work on `stream` wait for `event`, which may be of any device. It blocks only as
 * weir_stream_wait_stream() does. An event of a capture makes the stream join that capture; a
 * stream in a capture can wait only for those, and for events that are complete. */
WEIR_API weir_status weir_stream_wait_event(weir_stream *stream, weir_event *event);

/** Returns WEIR_OK if the event is complete, WEIR_NOT_READY if not, or the failure of the work
 * before it. Does not block. */
WEIR_API weir_status weir_event_query(weir_event *event);

/** Blocks until the event is complete, and returns the failure of the work before it, if any. With
 * the race checker it returns WEIR_RACE, once, if a race was found on the device; the event is then
 * complete too. */
WEIR_API weir_status weir_event_synchronize(weir_event *event);

/** As weir_event_synchronize(), but gives up with WEIR_TIMED_OUT after `timeout_ns`. */
WEIR_API weir_status weir_event_synchronize_for(weir_event *event, uint64_t timeout_ns);

/** Gives the device's time from `start` to `stop`, two recorded timing events of one device.
 * Answers WEIR_NOT_READY until both are complete. Does not block. */
WEIR_API weir_status weir_event_elapsed(weir_event *start, weir_event *stop, int64_t *out_ns);

/** Starts timing the work that follows on `stream`. Cannot be captured. With WEIR_TIMER_DELAY it
 * may block as weir_stream_add_callback() does. */
WEIR_API weir_status weir_timer_start(weir_stream *stream, uint32_t flags, weir_timer **out_timer);

/** Blocks until the work queued since the start is done, and gives the device's time for it. A
 * second call is WEIR_FAILED_PRECONDITION. */
WEIR_API weir_status weir_timer_stop(weir_timer *timer, int64_t *out_ns);

/** Frees the timer, and lets the stream go if it is still held. Does not block. */
WEIR_API void weir_timer_release(weir_timer *timer);

#ifdef __cplusplus
}
#endif

#endif
