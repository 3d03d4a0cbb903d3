/** weir_event - points in a stream, and timers
 *
 * An event works as a CUDA event does. Recording it on a stream marks the work that is queued there
 * at that moment, and the event is complete once that work is done. A wait is for the latest record
 * at the time of the call; recording the event again does not change it. An event that was never
 * recorded is complete, and an event may outlive its stream.
 *
 * Calls here work from any thread. One that returns a status gives WEIR_OK, or an error whose cause
 * is in weir_error_message(). Once a wait or a query has given WEIR_OK, the host may touch the
 * memory that the work before the event used.
 *
 * Guide: streams.md. Examples: time_copy.c, weight_streaming.c.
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
    /** Keep the timed work from starting until weir_timer_stop(), for 100 ms at most, so that the
     * reading leaves out the time that the host takes to enqueue it. Do not wait for the stream
     * meanwhile. A device that cannot pause a stream ignores this flag. */
    WEIR_TIMER_DELAY = 1 << 0
};

/** Creates an event that streams of `device` can record. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_create(weir_device *device, uint32_t flags, weir_event **out_event);

/** Wraps a CUevent or hipEvent_t, which must outlive the wrapper. Does not block.
 *
 * HIP has two more rules for an event made with hipEventDisableTiming. Query it, or wait for it on
 * the host, only while the stream that recorded it still exists and is not being captured. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_wrap(weir_device *device, void *native, weir_event **out_event);

/** Adds a reference and returns `event`. Does not block. */
WEIR_API weir_event *weir_event_retain(weir_event *event);

/** Drops a reference. Does not block. Streams that were told to wait for the event still do. */
WEIR_API void weir_event_release(weir_event *event);

/** Returns the CUevent or hipEvent_t, valid until the event is recorded again or released. Use it
 * only to wait. If you need to record an event with the driver's own call, create it with the
 * driver and pass it to weir_event_wrap(). */
WEIR_API void *weir_event_native(weir_event *event);

/** Records `event` after the work that is now on `stream`. Both must be of the same device. Does
 * not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_record_event(weir_stream *stream, weir_event *event);

/** Makes later work on `stream` wait for `event`, which may be of any device. It blocks only in
 * the cases in which weir_stream_wait_stream() does.
 *
 * If the event was recorded during a graph capture, the stream joins that capture, as in CUDA. A
 * stream that is being captured can wait only for events of the same capture, and for events that
 * are already complete; any other gives WEIR_FAILED_PRECONDITION. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_wait_event(weir_stream *stream, weir_event *event);

/** Returns WEIR_OK if the event is complete, WEIR_NOT_READY if not, or the failure of the work
 * before it. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_query(weir_event *event);

/** Blocks until the event is complete, and returns the failure of the work before it, if any. With
 * the race checker it returns WEIR_RACE, once, if a race was found on the device; the event is then
 * complete too. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_synchronize(weir_event *event);

/** As weir_event_synchronize(), but gives up with WEIR_TIMED_OUT after `timeout_ns`. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_synchronize_for(weir_event *event, uint64_t timeout_ns);

/** Gives the device's time from `start` to `stop`, two recorded timing events of one device.
 * Answers WEIR_NOT_READY until both are complete. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_elapsed(weir_event *start, weir_event *stop, int64_t *out_ns);

/** Starts timing the work that follows on `stream`. Cannot be captured. With WEIR_TIMER_DELAY it
 * may block as weir_stream_add_callback() does. */
WEIR_NODISCARD
WEIR_API weir_status weir_timer_start(weir_stream *stream, uint32_t flags, weir_timer **out_timer);

/** Blocks until the work queued since the start is done, and gives the device's time for it. A
 * second call is WEIR_FAILED_PRECONDITION. */
WEIR_NODISCARD
WEIR_API weir_status weir_timer_stop(weir_timer *timer, int64_t *out_ns);

/** Frees the timer. If WEIR_TIMER_DELAY still pauses the stream, it goes on. Does not block. */
WEIR_API void weir_timer_release(weir_timer *timer);

#ifdef __cplusplus
}
#endif

#endif
