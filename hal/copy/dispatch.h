/*
 * The way in for every copy. It asks the router (route.h) about each task, and has a method carry
 * that out: kernels or the host (describe.h), the driver (driver.h), another device, or several of
 * those in a row, through staging (stage.h).
 */
#ifndef WEIR_COPY_DISPATCH_H
#define WEIR_COPY_DISPATCH_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* How a task would go. `alone` says that its call has no other. */
wr_route wr_route_of(const wr_copier *copier, const wr_task *task, bool alone);

/* Enqueues tasks that do not depend on each other, and of which none overlaps its source. */
weir_status wr_copy_tasks(wr_copier *copier, const wr_task *tasks, size_t count);

/* The same, and then tells the observers (touch.h). */
weir_status wr_copy_and_touch(wr_copier *copier, const wr_task *tasks, size_t count);

/* As wr_copy_tasks(), for pieces, none of them empty. They are reordered. */
weir_status wr_copy_pieces(wr_copier *copier, weir_piece *pieces, size_t count, bool unpaced);

/* Moves a list, whose entries are `stride` bytes apart in a buffer, to the copier's scratch, where
 * they are adjacent. The scratch is `memory`, or pinned if the device is full. */
weir_status wr_list_gather(wr_copier *copier, wr_list *list, size_t entry_size, int64_t stride,
                           weir_memory memory);

#endif
