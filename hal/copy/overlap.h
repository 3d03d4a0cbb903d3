/* Whether views share bytes, through whichever buffers they are seen. */
#ifndef WEIR_COPY_OVERLAP_H
#define WEIR_COPY_OVERLAP_H

#include "hal/copy/place.h"
#include "hal/tensor/region.h"

#include <weir/copy.h>

/* The region of a checked view, in the numbers of wr_byte_number(). */
wr_region wr_numbered_region(const weir_view *view);

/* Whether two checked views may share a byte. */
bool wr_views_meet(const weir_view *a, const weir_view *b);

/* The bytes that one of several copies reads or writes. */
typedef struct wr_footprint {
    const wr_region *region;
    size_t owner; /* Which copy it belongs to. */
    bool written;
    wr_span span; /* This and `rank` are working space. */
    uint32_t rank;
} wr_footprint;

/* Whether one owner may write a byte that another reads or writes. If so, `out_owners`, unless it
 * is NULL, gets two such. Reorders the list. */
bool wr_footprints_conflict(wr_footprint *footprints, size_t count, size_t *out_owners);

/* The same for copies from `srcs[i]` to `dsts[i]`, which are checked. `srcs` may be NULL. */
weir_status wr_views_conflict(const weir_view *dsts, const weir_view *srcs, size_t count,
                              bool *out_conflict, size_t *out_owners);

/* Refuses a checked view in which two elements share a byte. */
weir_status wr_check_distinct(const weir_view *view, const char *role);

#endif
