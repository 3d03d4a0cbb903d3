/* The method that uses the driver's own copies and fills: a call for each extent, merged and
 * batched where that is possible, and paced under a cap on the rate. */
#ifndef WEIR_COPY_DRIVER_H
#define WEIR_COPY_DRIVER_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Whether the driver has the calls for a task whose sides are in `places`, if it reaches those. For
 * a conversion, the answer is about its plain half. */
bool wr_driver_takes(const weir_device *device, const wr_task *task, unsigned places);

/* Enqueues such a task, whose items are not serial, and whose tables the host can reach. */
weir_status wr_copy_by_driver(wr_copier *copier, const wr_task *task);

#endif
