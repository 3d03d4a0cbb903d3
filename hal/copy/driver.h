/* Copies by the driver's own calls: merged, batched where it can, and paced under a cap. */
#ifndef WEIR_COPY_DRIVER_H
#define WEIR_COPY_DRIVER_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

enum {
    WR_MAX_RUNS = 256
};

/* Copies that are waiting to be enqueued together. */
typedef struct wr_driver_runs {
    wr_copier *copier;
    bool ordered;       /* Some depend on others, so they cannot go in a batch. */
    weir_buffer *clock; /* Under a cap: holds the time at which the last pause ended. */
    uint64_t unpaced;   /* Bytes since then. */
    size_t count;
    size_t limit; /* Of the count. */
    weir_piece pieces[WR_MAX_RUNS];
} wr_driver_runs;

void wr_driver_runs_begin(wr_driver_runs *runs, wr_copier *copier, bool ordered);

/* The driver reaches both sides, and none reads what an earlier one wrote. */
weir_status wr_driver_runs_add(wr_driver_runs *runs, const weir_piece *piece);

/* Enqueues the rest unless `status` is a failure, and returns the outcome. */
weir_status wr_driver_runs_end(wr_driver_runs *runs, weir_status status);

/* Enqueues one piece that the driver reaches, and keeps its buffers. */
weir_status wr_driver_copy(wr_copier *copier, const weir_piece *piece);

/* Whether runs to or from pinned memory can go in batches now. */
bool wr_driver_batches(const wr_copier *copier, bool ordered);

/* Whether the driver has the calls for a task. */
bool wr_driver_takes(const weir_device *device, const wr_task *task);

/* Enqueues each run of such a task, whose items must not be serial. */
weir_status wr_copy_by_driver(wr_copier *copier, const wr_task *task);

#endif
