/* Copies between memory and files with WEIR_FILE_BLOCKING. The caller waits for the stream once,
 * and one relay then takes the chunks of all the tasks; see relay.h. */
#ifndef WEIR_COPY_FILE_RELAY_H
#define WEIR_COPY_FILE_RELAY_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Whether wr_relay_files() takes a copy between a file and other memory, either way. Only queued
 * work keeps to a caller's caps. */
bool wr_can_relay_file(const wr_copier *copier, const weir_buffer *file, const weir_buffer *other);

static inline bool wr_can_relay_task(const wr_copier *copier, const wr_task *task)
{
    const weir_buffer *dst = task->dst.buffer;
    const weir_buffer *src = task->src.buffer;
    return src && (task->move.placement == WEIR_PLACE_ONCE || task->pieces) &&
           (wr_can_relay_file(copier, src, dst) || wr_can_relay_file(copier, dst, src));
}

/* The tasks go the same way, and do not depend on each other. When it returns, the files have been
 * read or written. */
weir_status wr_relay_files(wr_copier *copier, const wr_task *tasks, size_t count);

#endif
