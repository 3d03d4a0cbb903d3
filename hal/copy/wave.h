/* Enqueues pieces of a batch that do not depend on each other. */
#ifndef WEIR_COPY_WAVE_H
#define WEIR_COPY_WAVE_H

#include "hal/copy/copier.h"

/* None of the pieces is empty. They are reordered and changed. */
weir_status wr_copy_wave(wr_copier *copier, weir_piece *pieces, size_t count);

#endif
