/* Turning tasks into descriptors, with their lists put where the reader can reach them. */
#ifndef WEIR_COPY_DESCRIBE_H
#define WEIR_COPY_DESCRIBE_H

#include "hal/base/arena.h"
#include "hal/base/memory.h"
#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* The WEIR_DESCRIPTOR_REMOTE_* flags of a copy. `src` may be NULL. */
uint32_t wr_remote_flags(const weir_device *device, const weir_buffer *dst, const weir_buffer *src);

/* Enqueues up to WR_TASKS_AT_ONCE independent tasks as one descriptor. */
weir_status wr_copy_by_kernel(wr_copier *copier, const wr_task *tasks, size_t count);

/* Enqueues a task for the host's processors. */
weir_status wr_copy_by_host(wr_copier *copier, const wr_task *task);

/* Enqueues a copy of a list into new scratch, which the caller releases. */
weir_status wr_list_snapshot(wr_copier *copier, const wr_list *list, weir_memory memory,
                             weir_buffer **out_buffer);

/* Is given the place of an item's block in one view. A store's value is not among them. */
typedef weir_status (*wr_item_fn)(void *context, wr_binding dst, wr_binding src);

/*
 * Calls `function` for each item that moves, so that the last to name a destination comes last.
 * Unless the task is known, this waits for queued work in order to read its tables.
 */
weir_status wr_task_walk(wr_copier *copier, const wr_task *task, wr_item_fn function,
                         void *context);

#endif
