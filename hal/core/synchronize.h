/* The host's waits for streams. */
#ifndef WEIR_CORE_SYNCHRONIZE_H
#define WEIR_CORE_SYNCHRONIZE_H

#include "hal/core/stream.h"

/* Sleeps until a position that is expected is reached. False once the deadline has passed. */
bool wr_stream_await(weir_stream *stream, uint64_t position, uint64_t deadline);

/* Waits for the stream's work, and raises its failure. It does not wait for callbacks on
 * completion, which may need a lock that the caller holds. */
weir_status wr_stream_finish(weir_stream *stream);

/* Fails if the stream is being captured. `what` is such as "waiting". It works on a lost device. */
weir_status wr_stream_require_no_capture(weir_stream *stream, const char *what);

/* Gives a position after all that is on the native stream, which the watcher will see pass. Fails
 * during a capture, as above. Needs the stream's lock. */
weir_status wr_stream_expect_tail(weir_stream *stream, const char *what, uint64_t *out_position);

#endif
