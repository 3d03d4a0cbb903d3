/*
 * How the host learns that a stream has reached a position. A waiter is something to do at a
 * position. A marker is an event that is recorded for its sake. One thread, the watcher, polls the
 * markers of all streams. stream.h has the whole scheme.
 */
#ifndef WEIR_CORE_PROGRESS_H
#define WEIR_CORE_PROGRESS_H

#include "hal/core/stream.h"

/* Notes that the work up to `position` is over, and runs the waiters that follow from it. */
void wr_stream_advance(weir_stream *stream, uint64_t position);

/* Has `waiter` run at its position, or soon after; at once if that is past. Needs the core lock.
 * Follow it with wr_stream_try_mark(), unless within a submission on the stream. */
void wr_stream_add_waiter(weir_stream *stream, wr_waiter *waiter);

/* The same for a waiter that somebody waits for, so that the watcher polls more often. */
void wr_stream_add_urgent_waiter(weir_stream *stream, wr_waiter *waiter);

/* Has a marker recorded at or after `position`, so that the watcher will see it pass. Does not
 * block. */
void wr_stream_expect(weir_stream *stream, uint64_t position);

/* Records the marker that is wanted, or leaves that to the lock's holder or to the watcher. */
void wr_stream_try_mark(weir_stream *stream);

/* Records a marker after all submissions, or has the watcher do so. Needs the stream's lock. */
void wr_stream_mark(weir_stream *stream);

/* Hands a stream that has ended to the watcher. Needs the core lock. */
void wr_stream_retire(weir_stream *stream);

/* Whether the watcher has anything to poll. Needs the core lock. */
bool wr_progress_pending(void);

/* Polls once, and returns whether an urgent waiter is left. Needs the core lock, and lets
 * go of it around calls of the driver. */
bool wr_progress_poll(void);

/* Frees the markers that a closing device has kept for reuse. It is current. */
void wr_progress_free_markers(weir_device *device);

void wr_progress_forget_after_fork(void);

#endif
