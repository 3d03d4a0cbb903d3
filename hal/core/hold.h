/*
 * Keeps the drivers' frees apart from held streams.
 *
 * A stream is held while it waits for the program: in a user's callback, in a timer's delay, or for
 * another backend. A driver's free waits for all queued work, and stalls other threads' calls
 * meanwhile. If a held stream waits for one of those threads, that is a deadlock. So no free begins
 * while a stream is held, and no hold begins during a free. Work can wait for the events of any
 * device, so the rule is for the whole process.
 */
#ifndef WEIR_CORE_HOLD_H
#define WEIR_CORE_HOLD_H

#include "hal/core/device.h"

/* These four need the core lock. */

/* Counts a hold on a stream of `device`, before it is enqueued. It waits for frees. */
void wr_hold_begin(const weir_device *device);

/* Counts a hold that has begun already: a callback in the replay of a graph. */
void wr_hold_found(const weir_device *device);

void wr_hold_end(const weir_device *device);

/* Whether any free is waiting for a hold to end. */
bool wr_frees_are_deferred(void);

/* Has `job` call `driver_free`, which frees through the driver of `device`, when no stream is held.
 * The caller has counted it in `awaited_frees`, and has the core lock. */
void wr_free_post(wr_job *job, void (*driver_free)(wr_job *), weir_device *device);

void wr_holds_forget_after_fork(void);

#endif
