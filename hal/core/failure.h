/*
 * Failures of queued work. One latches on its stream at a position, and at once on every stream
 * that waits for that position or a later one, so it is in place before any of them gets there.
 */
#ifndef WEIR_CORE_FAILURE_H
#define WEIR_CORE_FAILURE_H

#include "hal/core/stream.h"
#include "hal/core/submit.h"

/* How a stream fares until it is next cleared. Events share it, and so remember what is cleared. */
typedef struct wr_fate {
    wr_references references;
    _Atomic uint64_t failed_at; /* A position, or WR_NEVER. Written under the core lock. */
    wr_error error;             /* Under the core lock. */
} wr_fate;

wr_fate *wr_fate_create(void);

static inline wr_fate *wr_fate_retain(wr_fate *fate)
{
    wr_reference_add(&fate->references);
    return fate;
}

/* Takes no lock. NULL is ignored. */
void wr_fate_release(wr_fate *fate);

static inline bool wr_fate_failed(const wr_fate *fate)
{
    return atomic_load_explicit(&fate->failed_at, memory_order_acquire) != WR_NEVER;
}

/* Raises the failure of the work up to `position`, if there is one. */
weir_status wr_fate_outcome(const wr_fate *fate, uint64_t position);

/* Raises the loss of the device, or any failure that is latched on the stream. */
weir_status wr_stream_outcome(weir_stream *stream);

/* Raises, once, the failure of a replay whose stream had been released. */
weir_status wr_device_take_stray_failure(weir_device *device);

/* Where a failure of queued work latches. It is valid while that work can run. */
typedef struct wr_blame {
    weir_stream *stream;
    uint64_t position; /* 0 for the replay of a graph, whose place nobody knows. */
} wr_blame;

/* Declares that the submission's work can fail once it is queued. */
weir_status wr_submit_blame(wr_submission *submission, wr_blame *out_blame);

/* Latches what a user's function returned. `what` and `name` say which it was. */
void wr_blame_latch(const wr_blame *blame, weir_status status, const char *what, const char *name);

/* Lets a failure of `source` up to `position` reach the submission, which waits for that work. */
weir_status wr_submit_depend(wr_submission *submission, weir_stream *source, wr_fate *fate,
                             uint64_t position);

/* Latches what kernels have reported in their fault words. Needs the core lock. */
void wr_failures_collect(void);

/* Passes failures, and the loss of devices, on to the streams that wait. Needs the core lock. */
void wr_failures_spread(void);

void wr_failures_forget_after_fork(void);

#endif
