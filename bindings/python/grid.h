/*
 * A long batch whose pieces have one small size, and begin at multiples of it, is a copy of pages.
 * That takes 4 bytes a side for each piece, and a tenth of the host's time.
 */
#ifndef WEIR_PYTHON_GRID_H
#define WEIR_PYTHON_GRID_H

#include "bindings/python/integers.h"

#include <weir/copy.h>

typedef struct wp_grid_side {
    weir_view pages;
    int32_t *table;
} wp_grid_side;

/* Starts zeroed. */
typedef struct wp_grid {
    wp_grid_side dst;
    wp_grid_side src;
    size_t count; /* 0 unless the batch is on a grid. */
} wp_grid;

/* Finds out whether pieces of two dense tensors are on a grid. A batch in which a piece leaves its
 * tensor never is, so that the caller goes on to report that piece. */
void wp_grid_find(wp_grid *grid, const wp_tensor *dst, const wp_integers *dst_offsets,
                  const wp_tensor *src, const wp_integers *src_offsets, int64_t size);

weir_status wp_grid_copy(weir_stream *stream, const wp_grid *grid,
                         const weir_copy_options *options);

void wp_grid_free(wp_grid *grid);

#endif
