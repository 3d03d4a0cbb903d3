/*
 * Long copies by a raw pointer to pageable memory. Their caller waits anyway, so its threads can
 * call the driver, which the host's work in a stream must not. Each thread has two pinned bounce
 * buffers that stay in its cache, and works on one while the link works on the other. No thread
 * waits for another, which makes this faster than the pipeline of stage.h.
 */
#ifndef WEIR_COPY_BOUNCE_H
#define WEIR_COPY_BOUNCE_H

#include <weir/copy.h>

/* The pageable side is the source if `up`. An upload's last chunks are still queued on return.
 * The stream is not a per-thread one. */
weir_status wr_copy_by_threads(weir_stream *stream, const weir_piece *piece, bool up);

#endif
