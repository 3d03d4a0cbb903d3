/*
 * Copies from files with WEIR_FILE_BLOCKING. The caller waits for the stream once. Worker threads
 * then read the chunks of all the tasks, in one pipeline, and hand each to the device themselves.
 * No thread waits for another, and no stream is held while a disk works.
 */
#ifndef WEIR_COPY_LOAD_H
#define WEIR_COPY_LOAD_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Whether wr_load() takes a copy between two buffers. Only queued work keeps to a caller's caps. */
bool wr_can_load(const wr_copier *copier, const weir_buffer *dst, const weir_buffer *src);

static inline bool wr_can_load_task(const wr_copier *copier, const wr_task *task)
{
    const weir_buffer *src = task->src.buffer;
    return src && src->memory == WEIR_MEMORY_FILE && !task->dst.lent &&
           (task->move.placement == WEIR_PLACE_ONCE || task->pieces) &&
           wr_can_load(copier, task->dst.buffer, src);
}

/* The tasks do not depend on each other. When it returns, the files have been read. */
weir_status wr_load(wr_copier *copier, const wr_task *tasks, size_t count);

#endif
