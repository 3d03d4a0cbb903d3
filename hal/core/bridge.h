/*
 * A bridge makes a stream wait for an event that its driver cannot wait for, such as one of another
 * backend. A job waits for the event, and a callback in the stream waits for the job.
 */
#ifndef WEIR_CORE_BRIDGE_H
#define WEIR_CORE_BRIDGE_H

#include "hal/core/event.h"

/* Enqueues such a wait, which is a hold (hold.h). It cannot be captured. */
weir_status wr_submit_bridge(wr_submission *submission, const wr_record *record);

/* The same for anything else, outside a capture. The job calls `await`, whose failure latches on
 * the stream. `release` is called with `source` afterwards, also if this fails. */
weir_status wr_submit_bridge_to(wr_submission *submission, weir_callback_fn await, void *source,
                                weir_release_fn release);

#endif
