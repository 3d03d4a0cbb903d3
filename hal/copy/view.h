/* Copies between views, as a batch of pieces that converts makes them too. */
#ifndef WEIR_COPY_VIEW_H
#define WEIR_COPY_VIEW_H

#include "hal/copy/convert.h"

enum {
    WR_PAIRS_AT_ONCE = 1024 /* That are searched for conflicts together. */
};

/* Checks that a conversion suits two views, which are checked themselves. */
weir_status wr_views_check_conversion(const wr_conversion *conversion, const weir_view *dst,
                                      const weir_view *src);

/* Enqueues checked pairs, with the result of copying one after another. */
weir_status wr_copy_views(wr_copier *copier, const wr_conversion *conversion, const weir_view *dsts,
                          const weir_view *srcs, size_t count);

#endif
