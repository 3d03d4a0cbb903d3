/* Cutting a task: into chunks of bounded size, or into the two halves that meet in staging. */
#ifndef WEIR_COPY_CUT_H
#define WEIR_COPY_CUT_H

#include "hal/copy/task.h"

/* Narrows a task to some of its items. */
void wr_task_take_items(wr_task *task, int64_t first, int64_t count);

/* Narrows a copy's block to some entries of an axis or, if `axis` is the rank, bytes of the extent.
 */
void wr_task_take_range(wr_task *task, uint32_t axis, int64_t first, int64_t count);

/* It may change the chunk. */
typedef weir_status (*wr_chunk_fn)(void *context, wr_task *chunk);

/* Calls `function` for chunks of at most `max_size` bytes, in order. The cuts leave the extents of
 * one side, the destination if `spare_dst`, as long as they can. */
weir_status wr_task_cut(const wr_task *task, bool spare_dst, int64_t max_size, wr_chunk_fn function,
                        void *context);

/* The tasks point into this, so it must stay where it is. */
typedef struct wr_halves {
    wr_task first;  /* From the source to staging. */
    wr_task second; /* From staging to the destination. */
    wr_binding views[WR_MAX_TASK_VIEWS];
    weir_piece *pieces; /* For the caller to free, also after a failure. */
} wr_halves;

/*
 * The staging has wr_task_size() bytes, and is dense, in the order and the element type of one of
 * the task's sides. With a NULL buffer, the halves serve only to be routed.
 */
weir_status wr_task_halve(const wr_task *task, wr_binding staging, bool like_dst,
                          wr_halves *out_halves);

#endif
