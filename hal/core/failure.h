/*
 * Failures of queued work. One latches on its stream at a position, and at once on every stream
 * that waits for that position or a later one. So no stream is seen to pass such a wait before the
 * failure has reached it.
 */
#ifndef WEIR_CORE_FAILURE_H
#define WEIR_CORE_FAILURE_H

#include "hal/core/stream.h"
#include "hal/core/submit.h"

/* Whether a stream has failed, and where. Clearing gives the stream a new one; its events keep the
 * old. */
typedef struct wr_failure_state {
    wr_references references;
    _Atomic uint64_t failed_at; /* A position, or WR_NEVER. Written under the core lock. */
    wr_error error;             /* Under the core lock. */
} wr_failure_state;

wr_failure_state *wr_failure_state_create(void);

static inline wr_failure_state *wr_failure_state_retain(wr_failure_state *failure)
{
    wr_reference_add(&failure->references);
    return failure;
}

/* Takes no lock. NULL is ignored. */
void wr_failure_state_release(wr_failure_state *failure);

static inline bool wr_has_failed(const wr_failure_state *failure)
{
    return atomic_load_explicit(&failure->failed_at, memory_order_acquire) != WR_NEVER;
}

/* Raises the failure of the work up to `position`, if there is one. */
weir_status wr_failure_up_to(const wr_failure_state *failure, uint64_t position);

/* Raises the loss of the device, or any failure that is latched on the stream. */
weir_status wr_stream_outcome(weir_stream *stream);

/* Raises, once, the failure of a replay whose stream had been released. */
weir_status wr_device_take_stray_failure(weir_device *device);

/* Where a failure of queued work latches. It is valid while that work can run. */
typedef struct wr_failure_site {
    weir_stream *stream;
    uint64_t position; /* 0 for the replay of a graph, whose position is unknown. */
} wr_failure_site;

/* Declares that the submission's work can fail once it is queued. */
weir_status wr_submit_fallible(wr_submission *submission, wr_failure_site *out_site);

/* Latches what a user's function returned. `what` and `name` say which it was. */
void wr_failure_latch(const wr_failure_site *site, weir_status status, const char *what,
                      const char *name);

/* Lets a failure of `source` up to `position` reach the submission, which waits for that work. */
weir_status wr_submit_depend(wr_submission *submission, weir_stream *source,
                             wr_failure_state *failure, uint64_t position);

/* Latches what kernels have reported in their fault words. Needs the core lock. */
void wr_failures_collect(void);

/* Passes failures, and the loss of devices, on to the streams that wait. Needs the core lock. */
void wr_failures_spread(void);

void wr_failures_forget_after_fork(void);

#endif
