/* Sets of bytes with a strided form, and whether they meet. */
#ifndef WEIR_TENSOR_REGION_H
#define WEIR_TENSOR_REGION_H

#include "hal/base/arithmetic.h"

#include <weir/buffer.h>

typedef struct wr_axis {
    int64_t count;
    int64_t stride;
} wr_axis;

/*
 * `extent` contiguous bytes at `offset`, repeated along each axis. Axes have counts above 1 and
 * positive strides, in rising order, and are merged wherever the set allows. An extent of 0 is
 * empty. The caller has checked that the bytes lie within a buffer, so nothing here overflows.
 */
typedef struct wr_region {
    int64_t offset;
    int64_t extent;
    uint32_t rank;
    bool widened; /* It ran out of axes, and has more bytes than were asked for. */
    wr_axis axes[WEIR_MAX_RANK];
} wr_region;

typedef enum wr_overlap {
    WR_DISJOINT,
    WR_OVERLAPPING,
    WR_MAY_OVERLAP /* Deciding would take too long, or a region was widened. */
} wr_overlap;

wr_region wr_region_strided(int64_t offset, int64_t element_size, uint32_t rank,
                            const int64_t *shape, const int64_t *strides);

wr_region wr_region_of_view(const weir_view *view);

/* The region as a view of bytes; a little more, if it has as many axes as a view can. */
weir_view wr_region_view(const wr_region *region, weir_buffer *buffer);

/* Makes `region` the union of `count` copies of itself, `stride` bytes apart. */
void wr_region_repeat(wr_region *region, int64_t count, int64_t stride);

wr_span wr_region_span(const wr_region *region);

/* With WR_OVERLAPPING, `*out_byte` is a byte in both. `out_byte` may be NULL. */
wr_overlap wr_regions_overlap(const wr_region *a, const wr_region *b, int64_t *out_byte);

/* True only if every byte of `inner` is in `outer`. It may miss that for unlike strides. */
bool wr_region_covers(const wr_region *outer, const wr_region *inner);

/* Whether two elements of a strided array share a byte. `rank` is at most twice WEIR_MAX_RANK. */
wr_overlap wr_strided_self_overlap(int64_t element_size, uint32_t rank, const int64_t *shape,
                                   const int64_t *strides);

#endif
