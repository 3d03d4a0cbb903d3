/* Copies whose destination overlaps their source. They read before they write, through staging. */
#ifndef WEIR_COPY_IN_PLACE_H
#define WEIR_COPY_IN_PLACE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* Enqueues tasks so that all read before any writes. They then write in order. */
weir_status wr_copy_overlapping(wr_copier *copier, const wr_task *tasks, size_t count);

/* Enqueues a piece that is not empty, and may overlap itself. */
weir_status wr_copy_piece(wr_copier *copier, const weir_piece *piece);

#endif
