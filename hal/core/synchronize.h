/* The host's waits for streams. */
#ifndef WEIR_CORE_SYNCHRONIZE_H
#define WEIR_CORE_SYNCHRONIZE_H

#include "hal/core/stream.h"

/* Sleeps until a position that is expected is reached. False once the deadline has passed. */
bool wr_stream_await(weir_stream *stream, uint64_t position, uint64_t deadline);

/* Sleeps between two polls of a wait that began at `start`. False once the deadline has passed. */
bool wr_pause(uint64_t start, uint64_t deadline);

#endif
