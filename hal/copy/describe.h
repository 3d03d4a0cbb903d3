/* The methods that run a descriptor: the device's kernels, and the host's processors. Each turns a
 * task's buffers and lists into addresses. The reader must be able to reach the task's tables. */
#ifndef WEIR_COPY_DESCRIBE_H
#define WEIR_COPY_DESCRIBE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* The WEIR_DESCRIPTOR_REMOTE_* flags of a task. */
uint32_t wr_remote_flags(const weir_device *device, const wr_task *task);

/* Enqueues up to WR_TASKS_AT_ONCE independent tasks as one descriptor. */
weir_status wr_copy_by_kernel(wr_copier *copier, const wr_task *tasks, size_t count);

/* Enqueues a task for the host's processors. */
weir_status wr_copy_by_host(wr_copier *copier, const wr_task *task);

/* Copies one block between host memory, and returns when that is done. Any thread may call it. */
weir_status wr_copy_by_caller(wr_copier *copier, const wr_task *task);

/* Is given where an item's block is in one view. For a fill, `src` has no buffer. */
typedef weir_status (*wr_item_fn)(void *context, wr_binding dst, wr_binding src);

/*
 * Calls `function` for each item that moves, so that the last to name a destination comes last.
 * Unless the task is known, this waits for queued work in order to read its tables.
 */
weir_status wr_task_walk(wr_copier *copier, const wr_task *task, wr_item_fn function,
                         void *context);

#endif
