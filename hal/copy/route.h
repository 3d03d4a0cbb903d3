/* Choosing how each task goes, and sending it that way. */
#ifndef WEIR_COPY_ROUTE_H
#define WEIR_COPY_ROUTE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Enqueues tasks that do not depend on each other, and of which none overlaps its source. */
weir_status wr_copy_tasks(wr_copier *copier, const wr_task *tasks, size_t count);

/* Enqueues a plain copy that is not empty. It may overlap itself. */
weir_status wr_copy_piece(wr_copier *copier, const weir_piece *piece);

/* The run from which the driver is to be preferred to a kernel, for a copy between these places.
 * It is `ordered` if some of its runs depend on others. */
int64_t wr_driver_run(const wr_copier *copier, wr_place dst, wr_place src, bool ordered);

#endif
