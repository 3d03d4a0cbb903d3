/* The method for files: the host's threads read or write them, in the order of the stream. */
#ifndef WEIR_COPY_FILE_H
#define WEIR_COPY_FILE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Enqueues a plain copy between files and memory that the host reaches, as it does the tables. */
weir_status wr_copy_by_file(wr_copier *copier, const wr_task *task);

/* The same for one block, or a list of pieces, on the calling thread. For `crowded`, see
 * wr_file_transfer. */
weir_status wr_copy_file_now(const wr_task *task, bool crowded);

#endif
