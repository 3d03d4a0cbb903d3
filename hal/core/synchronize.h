/* The host's waits for streams. */
#ifndef WEIR_CORE_SYNCHRONIZE_H
#define WEIR_CORE_SYNCHRONIZE_H

#include "hal/core/stream.h"

/* Sleeps until a position that is expected is reached. False once the deadline has passed. */
bool wr_stream_await(weir_stream *stream, uint64_t position, uint64_t deadline);

/* Waits for the stream's work, and raises its failure. It does not wait for callbacks on
 * completion, which may need a lock that the caller holds. */
weir_status wr_stream_finish(weir_stream *stream);

/* Sleeps between two polls of a wait that began at `start`. False once the deadline has passed. */
bool wr_pause(uint64_t start, uint64_t deadline);

#endif
