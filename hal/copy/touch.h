/* Telling the race checker and the tracer what a copy touches, however it was carried out. */
#ifndef WEIR_COPY_TOUCH_H
#define WEIR_COPY_TOUCH_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Each is called once the work is enqueued, and costs next to nothing if nobody observes. */
weir_status wr_touch_use(wr_copier *copier, const weir_use *use);
weir_status wr_touch_pieces(wr_copier *copier, const weir_piece *pieces, size_t count);
weir_status wr_touch_tasks(wr_copier *copier, const wr_task *tasks, size_t count);

#endif
