/* Whether views share bytes, through whichever buffers they are seen. */
#ifndef WEIR_COPY_OVERLAP_H
#define WEIR_COPY_OVERLAP_H

#include "hal/copy/place.h"
#include "hal/tensor/region.h"

/* The region of a checked view, in the numbers of wr_byte_number(). */
wr_region wr_numbered_region(const weir_view *view);

/* Whether two checked views may share a byte. */
bool wr_views_meet(const weir_view *a, const weir_view *b);

/* Refuses a checked view in which two elements share a byte. */
weir_status wr_check_distinct(const weir_view *view, const char *role);

#endif
