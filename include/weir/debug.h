/** weir_debug - finding races, and tracing
 *
 * Both work on any backend. The race checker is switched on by WEIR_DEVICE_CHECK_RACES, or for all
 * devices by WEIR_CHECK=1 in the environment. It follows what orders work (streams, events and the
 * host's waits) and not when it happens to run, so it finds a missing wait whatever the timing.
 * After it finds one, the next synchronise of a stream of that device, or drain, returns WEIR_RACE
 * with the report as its message. Calls here work from any thread.
 */
#ifndef WEIR_DEBUG_H
#define WEIR_DEBUG_H

#include <weir/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A record of a device's work, with the device's own times. */
typedef struct weir_trace weir_trace;

/** Returns whether the race checker is on for the device. Does not block. */
WEIR_API bool weir_device_is_checked(const weir_device *device);

/** Tells the race checker that the calling thread is about to read or write memory itself, as when
 * it refills a pinned buffer or reads what was downloaded. Call it just before the access. `name`
 * is for reports, and may be NULL. It returns WEIR_RACE, with the report as its message, if queued
 * work that the host has not waited for uses those bytes and either side writes them, or if an
 * earlier race has not been returned yet. On a device that is not checked it returns WEIR_OK at
 * once, without looking at `uses`. Does not block. */
WEIR_API weir_status weir_device_record_host_use(weir_device *device, const char *name,
                                                 const weir_use *uses, size_t use_count);

/** Gives the reports that were not taken before, one a line, and their number. A race that recurs
 * is reported once. The caller frees the text with weir_free(). It is WEIR_FAILED_PRECONDITION if
 * the device is not checked. Does not block. */
WEIR_API weir_status weir_device_take_races(weir_device *device, char **out_text,
                                            size_t *out_count);

/** Starts to trace the work that is enqueued on a device from now on, which then costs two timed
 * events each. A device has one trace at a time. Work on a native handle is timed from the
 * operation before it, so mark its start by a weir_stream_record_use() with no uses. May block. */
WEIR_API weir_status weir_trace_start(weir_device *device, weir_trace **out_trace);

/** Stops tracing, blocks until the traced work is done, and writes it as JSON that Perfetto opens.
 * If that fails, an old file stays whole. */
WEIR_API weir_status weir_trace_save(weir_trace *trace, const char *path);

/** Stops tracing, and frees the trace. Does not block. */
WEIR_API void weir_trace_release(weir_trace *trace);

#ifdef __cplusplus
}
#endif

#endif
