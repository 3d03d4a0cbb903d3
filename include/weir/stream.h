/** weir_stream - queues of work that run in order
 *
 * Work on one stream runs in the order of the calls; work on different streams is ordered only by
 * waits. Any number of threads may use a stream at once.
 *
 * A call that enqueues work returns before the work has run. The memory that it reads may be
 * changed again, and the memory that it writes may be read, once the host has waited for the stream
 * or for an event that was recorded after the call.
 *
 * If queued work fails, the failure "latches": it stays on the stream, and is returned to whoever
 * waits for the stream or for an event recorded after that work. Work that was queued already may
 * still run, and its outputs are undefined. New work is refused until weir_stream_clear_failure().
 * Recording events and waiting for them only order work, and are still accepted.
 *
 * While a caller's graph captures a stream, the graph keeps alive all that the captured work uses.
 * A call that cannot be captured fails with WEIR_FAILED_PRECONDITION and leaves the capture valid.
 *
 * Guide: streams.md. Examples: pipeline.c, time_copy.c.
 */
#ifndef WEIR_STREAM_H
#define WEIR_STREAM_H

#include <weir/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A queue of work on one device. */
typedef struct weir_stream weir_stream;

/** How urgent a stream's work is. It is a hint to the device. */
typedef enum weir_priority {
    WEIR_PRIORITY_DEFAULT = 0,
    WEIR_PRIORITY_LOWEST = 1,
    WEIR_PRIORITY_HIGHEST = 2,
    WEIR_PRIORITY_NUMBER = 3 /**< Given by `priority_number`. */
} weir_priority;

/** How to create a stream. */
typedef struct weir_stream_options {
    size_t struct_size;
    const char *name; /**< As for weir_stream_set_name(). */
    weir_priority priority;
    int32_t priority_number; /**< Lower is more urgent. Clamped to the device's range. */
} weir_stream_options;

/** A callback in a stream, as for cudaLaunchHostFunc(): later work on the stream waits until it has
 * returned. Of weir's calls it may make only weir_error_set(); one that would wait or enqueue
 * fails. It may not call the driver, nor take a lock that a thread holds while it enqueues. A
 * status other than WEIR_OK latches on the stream. WEIR_NOT_READY and WEIR_TIMED_OUT, which a
 * poller would take for unfinished work, latch as WEIR_FAILED_PRECONDITION. */
typedef weir_status (*weir_callback_fn)(void *user);

/** A callback on completion. It runs on a thread of weir's while the stream goes on, and may call
 * weir and take locks. `status` is WEIR_OK or the failure of the work before it, whose cause
 * weir_error_message() gives. A stream's callbacks run one at a time, in order. */
typedef void (*weir_completion_fn)(void *user, weir_status status);

/** Creates a stream that is not ordered with the driver's default stream. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_create(weir_device *device, const weir_stream_options *options,
                                        weir_stream **out_stream);

/** Wraps a CUstream or a hipStream_t, which the caller still owns. NULL and the other special
 * handles work too. Destroy the native stream only after the wrapper is released. If it is released
 * while the stream is being captured, weir has to look at the stream once more when the capture is
 * over: call weir_device_drain() before you destroy it. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_wrap(weir_device *device, void *native, weir_stream **out_stream);

/** Gives a second stream for short use, with the priority of `parent`. Each stream keeps the
 * substreams that were released, and gives them out again, so this is usually cheaper than
 * weir_stream_create(). The stream has not failed and is not being captured, but work from its last
 * user may still be on it. It is not ordered with `parent`: use weir_stream_wait_stream() for that.
 * May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_substream(weir_stream *parent, weir_stream **out_stream);

/** Adds a reference and returns `stream`. Does not block. */
WEIR_API weir_stream *weir_stream_retain(weir_stream *stream);

/** Drops a reference. Does not block; queued work goes on. */
WEIR_API void weir_stream_release(weir_stream *stream);

/** Returns the stream's device, without adding a reference. */
WEIR_API weir_device *weir_stream_device(const weir_stream *stream);

/** Returns the CUstream or hipStream_t, valid while `stream` is. Follow work that is enqueued on it
 * directly with weir_stream_record_use(). */
WEIR_API void *weir_stream_native(weir_stream *stream);

/** Returns the stream's priority as the driver numbers it: lower is more urgent. */
WEIR_API int32_t weir_stream_priority(const weir_stream *stream);

/** Names the stream in the vendor's profiler, in race reports and in traces. `name` is copied. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_set_name(weir_stream *stream, const char *name);

/** Returns the stream's name. The string is valid while the stream is, also after a renaming. */
WEIR_API const char *weir_stream_name(const weir_stream *stream);

/** Makes later work on `stream` wait for the work that is now on `other`, which may be on any
 * device. The host does not wait for that work. If the two are of different backends, the call may
 * block as weir_stream_add_callback() does. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_wait_stream(weir_stream *stream, weir_stream *other);

/** Returns WEIR_OK if all work is done, WEIR_NOT_READY if not, or the latched failure. Does not
 * block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_query(weir_stream *stream);

/** Blocks until the work queued so far is done, and its callbacks of both kinds have run. Returns
 * the latched failure if there is one, or WEIR_RACE if the race checker has found a race. Called
 * from a completion callback or a deleter, it does not wait for completion callbacks. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_synchronize(weir_stream *stream);

/** As weir_stream_synchronize(), but gives up with WEIR_TIMED_OUT after `timeout_ns`. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_synchronize_for(weir_stream *stream, uint64_t timeout_ns);

/** Blocks until the work queued so far is over, then forgets the latched failure, so that the
 * stream takes work again. WEIR_DEVICE_LOST cannot be cleared, and is returned. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_clear_failure(weir_stream *stream);

/** Enqueues `function`; see weir_callback_fn. In a graph it runs at each replay. `release`, if
 * given, is called with `user` once the callback cannot run any more; if this call fails, it is
 * not. On a GPU the call may block while weir is freeing memory, which takes the driver as long as
 * the device's queued work. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_add_callback(weir_stream *stream, weir_callback_fn function,
                                              void *user, weir_release_fn release);

/** Has `function` called exactly once, when the work queued so far is done or has failed; see
 * weir_completion_fn. This works on a stream that has failed, too. Cannot be captured. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_on_completion(weir_stream *stream, weir_completion_fn function,
                                               void *user);

/** Tells weir of work that the caller has just enqueued on weir_stream_native(), such as a call of
 * cuBLAS, and of the memory that it touches. The buffers stay alive until that work is done, and
 * the race checker and the tracer show it as `name`. This works on a stream that has failed, too.
 * Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_record_use(weir_stream *stream, const char *name,
                                            const weir_use *uses, size_t use_count);

/** Enqueues setting `size` bytes to zero. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_zero(weir_stream *stream, weir_buffer *dst, size_t offset,
                                      size_t size);

/** Enqueues setting `size` bytes to `value`. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_fill8(weir_stream *stream, weir_buffer *dst, size_t offset,
                                       size_t size, uint8_t value);

/** Enqueues repeating `value` over `size` bytes. The address and `size` must be multiples of 4. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_fill32(weir_stream *stream, weir_buffer *dst, size_t offset,
                                        size_t size, uint32_t value);

#ifdef __cplusplus
}
#endif

#endif
