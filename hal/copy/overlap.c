#include "hal/copy/overlap.h"

#include "hal/base/error.h"

wr_region wr_numbered_region(const weir_view *view)
{
    wr_region region = wr_region_of_view(view);
    region.offset = (int64_t)wr_byte_number(view->buffer, (size_t)region.offset);
    return region;
}

bool wr_views_meet(const weir_view *a, const weir_view *b)
{
    const uint64_t a_first = wr_byte_number(a->buffer, 0);
    const uint64_t b_first = wr_byte_number(b->buffer, 0);
    if (a_first + a->buffer->size <= b_first || b_first + b->buffer->size <= a_first)
        return false;
    const wr_region of_a = wr_numbered_region(a);
    const wr_region of_b = wr_numbered_region(b);
    return wr_regions_overlap(&of_a, &of_b, NULL) != WR_DISJOINT;
}

weir_status wr_check_distinct(const weir_view *view, const char *role)
{
    switch (wr_strided_self_overlap(view->element_size, view->rank, view->shape, view->strides)) {
    case WR_DISJOINT:
        return WEIR_OK;
    case WR_OVERLAPPING:
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has elements that overlap", role);
    default:
        return wr_fail(WEIR_UNSUPPORTED,
                       "%s has strides too tangled to tell whether its elements overlap", role);
    }
}
