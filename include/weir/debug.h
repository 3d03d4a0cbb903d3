/** weir_debug - finding races, and tracing
 *
 * Both work on any backend. The race checker is switched on by WEIR_DEVICE_CHECK_RACES, or for all
 * devices by WEIR_CHECK=1 in the environment. Two operations race if they touch the same byte, one
 * of them writes it, and no wait puts one before the other. The checker follows the waits and not
 * the clock, so it finds a missing wait even in a run where the timing happens to be right.
 *
 * It sees the work that is enqueued through weir. Declare work on a native stream with
 * weir_stream_record_use(), and the host's own reads and writes with weir_device_record_host_use().
 *
 * Once it has found a race, the next call that waits for work of that device, such as a
 * synchronise, a download or a drain, returns WEIR_RACE, with the report as its message. The work
 * itself has been done, and its streams stay usable. A query does not wait, and leaves the race for
 * the next wait. Calls here work from any thread.
 *
 * Guide: debugging.md. Examples: find_race.c, trace_overlap.c.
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
WEIR_NODISCARD
WEIR_API weir_status weir_device_record_host_use(weir_device *device, const char *name,
                                                 const weir_use *uses, size_t use_count);

/** Gives the reports of races that have not been taken before, one a line, and their number. No
 * wait returns those races afterwards. A race that recurs is reported once. The caller frees the
 * text with weir_free(). It returns WEIR_FAILED_PRECONDITION if the device is not checked. Does not
 * block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_take_races(weir_device *device, char **out_text,
                                            size_t *out_count);

/** Starts to trace the work that is enqueued on a device from now on. Each operation then costs two
 * timed events. It returns WEIR_FAILED_PRECONDITION if the device is being traced already. May
 * block.
 *
 * Work on a native stream is declared only after it is enqueued, so its span begins where the
 * operation before it ended. For an exact start, also call weir_stream_record_use() with no uses
 * just before you enqueue it. */
WEIR_NODISCARD
WEIR_API weir_status weir_trace_start(weir_device *device, weir_trace **out_trace);

/** Stops tracing, blocks until the traced work is done, and writes it as JSON that Perfetto opens.
 * If that fails, an old file stays whole. The file is written even if the result is WEIR_RACE. */
WEIR_NODISCARD
WEIR_API weir_status weir_trace_save(weir_trace *trace, const char *path);

/** Stops tracing, and frees the trace. Does not block. */
WEIR_API void weir_trace_release(weir_trace *trace);

#ifdef __cplusplus
}
#endif

#endif
