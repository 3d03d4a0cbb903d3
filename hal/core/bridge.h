/*
 * A bridge makes a stream wait for an event that its driver cannot wait for, such as one of another
 * backend. A job waits for the event, and a callback in the stream waits for the job.
 */
#ifndef WEIR_CORE_BRIDGE_H
#define WEIR_CORE_BRIDGE_H

#include "hal/core/event.h"

/* Enqueues such a wait, which is a hold (hold.h). It cannot be captured. */
weir_status wr_submit_bridge(wr_submission *submission, const wr_record *record);

#endif
