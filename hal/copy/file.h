/* The method for files: the host's threads read or write them, in the order of the stream. */
#ifndef WEIR_COPY_FILE_H
#define WEIR_COPY_FILE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Enqueues a plain copy between files and memory that the host reaches, as it does the tables. */
weir_status wr_copy_by_file(wr_copier *copier, const wr_task *task);

/* Whether a staged task had better be read by wr_read_file_now(), once its stream is idle. */
bool wr_gains_by_reading_now(const wr_copier *copier, const wr_task *task);

/* As wr_copy_by_file(), but done when it returns. Several threads may share the copier. */
weir_status wr_read_file_now(wr_copier *copier, const wr_task *task);

/* Reads one block, or a list of pieces, from files on the calling thread. */
weir_status wr_read_file(const wr_task *task);

#endif
