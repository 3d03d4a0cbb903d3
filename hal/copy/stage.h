/* Copies in two halves, through an intermediate buffer. */
#ifndef WEIR_COPY_STAGE_H
#define WEIR_COPY_STAGE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/*
 * Sends a task, whose items are not serial, through bounded memory that is laid out like one of its
 * sides. Between device memory and that side, the driver copies.
 */
weir_status wr_copy_staged(wr_copier *copier, const wr_task *task, weir_memory memory,
                           bool like_dst);

/* Enqueues tasks so that all read before any writes. They then write in order. */
weir_status wr_copy_overlapping(wr_copier *copier, const wr_task *tasks, size_t count);

#endif
