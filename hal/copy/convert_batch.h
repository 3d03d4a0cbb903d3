/* Batches of pieces that convert. Their two sides differ in size, so they go as pairs of views. */
#ifndef WEIR_COPY_CONVERT_BATCH_H
#define WEIR_COPY_CONVERT_BATCH_H

#include "hal/copy/convert.h"

/* As weir_stream_copy_batch(), whose pointers are checked. */
weir_status wr_convert_batch(weir_stream *stream, const wr_conversion *conversion,
                             const weir_piece *pieces, size_t count,
                             const weir_copy_options *options);

#endif
