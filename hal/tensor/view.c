#include "hal/tensor/view.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/tensor/type.h"

#include <inttypes.h>

static weir_status check_rank(uint32_t rank)
{
    if (rank > WEIR_MAX_RANK)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "rank %" PRIu32 " is above the limit of %d", rank,
                       WEIR_MAX_RANK);
    return WEIR_OK;
}

weir_status wr_dimensions_check(uint32_t element_size, uint32_t rank, const int64_t *shape)
{
    int64_t bytes = element_size;
    WR_TRY(check_rank(rank));
    if (element_size == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the element size is 0");
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return wr_fail(WEIR_INVALID_ARGUMENT, "shape %s has a negative size",
                           wr_shape_format(WEIR_TYPE_INVALID, rank, shape).text);
        /* An empty array has strides too, so its other sizes must fit. */
        if (!wr_multiply(bytes, WR_MAX(shape[axis], 1), &bytes))
            return wr_fail(WEIR_OUT_OF_RANGE, "the size of shape %s overflows",
                           wr_shape_format(WEIR_TYPE_INVALID, rank, shape).text);
    }
    return WEIR_OK;
}

int64_t wr_element_count(uint32_t rank, const int64_t *shape)
{
    int64_t count = 1;
    for (uint32_t axis = 0; axis < rank; axis++)
        count *= shape[axis];
    return count;
}

void wr_dense_strides(uint32_t element_size, uint32_t rank, const int64_t *shape,
                      const uint32_t *minor_to_major, int64_t *out_strides)
{
    int64_t stride = element_size;
    for (uint32_t i = 0; i < rank; i++) {
        const uint32_t axis = minor_to_major ? minor_to_major[i] : rank - 1 - i;
        out_strides[axis] = stride;
        stride *= WR_MAX(shape[axis], 1);
    }
}

bool wr_is_row_major(uint32_t element_size, uint32_t rank, const int64_t *shape,
                     const int64_t *strides)
{
    int64_t expected = element_size;
    if (wr_element_count(rank, shape) == 0)
        return true;
    for (uint32_t axis = rank; axis-- > 0; expected *= shape[axis])
        if (shape[axis] != 1 && strides[axis] != expected)
            return false;
    return true;
}

weir_status wr_permutation_check(uint32_t rank, const uint32_t *order)
{
    uint32_t seen = 0;
    WR_TRY(check_rank(rank));
    for (uint32_t i = 0; i < rank; i++) {
        if (order[i] >= rank || seen >> order[i] & 1)
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "axis %" PRIu32 " is out of place in a permutation of %" PRIu32 " axes",
                           order[i], rank);
        seen |= UINT32_C(1) << order[i];
    }
    return WEIR_OK;
}

/* Checks all of a view but its buffer. Afterwards no offset of an element can overflow. */
static weir_status check_geometry(const weir_view *view, wr_span *out_span)
{
    WR_TRY(wr_dimensions_check(view->element_size, view->rank, view->shape));
    if (view->offset > INT64_MAX ||
        !wr_strided_span((int64_t)view->offset, view->element_size, view->rank, view->shape,
                         view->strides, out_span))
        return wr_fail(WEIR_OUT_OF_RANGE, "the offset and strides overflow");
    return WEIR_OK;
}

weir_status wr_view_check(const weir_view *view, const char *name)
{
    wr_span span;
    if (!view || !view->buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has no buffer", name);
    const weir_status status = check_geometry(view, &span);
    if (status != WEIR_OK)
        return wr_fail_in(status, "%s", name);
    if (span.first < 0 || (uint64_t)span.end > weir_buffer_size(view->buffer))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%s reaches bytes %" PRId64 " to %" PRId64 " of a buffer of %zu", name,
                       span.first, span.end, weir_buffer_size(view->buffer));
    return WEIR_OK;
}

/* Checks a view that is about to be changed along `axis`, which may be `spare` past the last. */
static weir_status check_axis(const weir_view *view, uint32_t axis, uint32_t spare)
{
    wr_span span;
    WR_TRY(check_geometry(view, &span));
    if (axis >= view->rank + spare)
        return wr_fail(WEIR_OUT_OF_RANGE, "there is no axis %" PRIu32 " at rank %" PRIu32, axis,
                       view->rank);
    return WEIR_OK;
}

weir_status weir_view_dense(weir_buffer *buffer, size_t offset, uint32_t element_size,
                            uint32_t rank, const int64_t *shape, weir_view *out_view)
{
    weir_view view = {buffer, offset, element_size, rank};
    WR_REQUIRE(out_view);
    if (rank > 0)
        WR_REQUIRE(shape);
    WR_TRY(wr_dimensions_check(element_size, rank, shape));
    for (uint32_t axis = 0; axis < rank; axis++)
        view.shape[axis] = shape[axis];
    wr_dense_strides(element_size, rank, view.shape, NULL, view.strides);
    WR_TRY(wr_view_check(&view, "the view"));
    *out_view = view;
    return WEIR_OK;
}

static bool range_fits(int64_t start, int64_t count, int64_t step, int64_t size)
{
    int64_t last;
    if (count <= 0)
        return count == 0;
    return start >= 0 && start < size && wr_multiply(count - 1, step, &last) &&
           wr_add(last, start, &last) && last >= 0 && last < size;
}

weir_status weir_view_range(weir_view *view, uint32_t axis, int64_t start, int64_t count,
                            int64_t step)
{
    WR_REQUIRE(view);
    WR_TRY(check_axis(view, axis, 0));
    if (step == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the step of a range is 0");
    if (!range_fits(start, count, step, view->shape[axis]))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%" PRId64 " entries from %" PRId64 " in steps of %" PRId64
                       " leave axis %" PRIu32 ", which has %" PRId64,
                       count, start, step, axis, view->shape[axis]);
    view->shape[axis] = count;
    if (wr_element_count(view->rank, view->shape) > 0) {
        view->offset += (size_t)(start * view->strides[axis]);
        view->strides[axis] *= count > 1 ? step : 1;
    }
    return WEIR_OK;
}

weir_status weir_view_at(weir_view *view, uint32_t axis, int64_t index)
{
    WR_TRY(weir_view_range(view, axis, index, 1, 1));
    view->rank--;
    for (; axis < view->rank; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->strides[axis] = view->strides[axis + 1];
    }
    return WEIR_OK;
}

weir_status weir_view_permute(weir_view *view, const uint32_t *order)
{
    WR_REQUIRE(view);
    if (view->rank > 0)
        WR_REQUIRE(order);
    WR_TRY(wr_permutation_check(view->rank, order));
    const weir_view old = *view;
    for (uint32_t axis = 0; axis < old.rank; axis++) {
        view->shape[axis] = old.shape[order[axis]];
        view->strides[axis] = old.strides[order[axis]];
    }
    return WEIR_OK;
}

weir_status weir_view_broadcast(weir_view *view, uint32_t axis, int64_t count)
{
    WR_REQUIRE(view);
    WR_TRY(check_axis(view, axis, 1));
    WR_TRY(check_rank(view->rank + 1));
    weir_view wider = *view;
    for (uint32_t at = wider.rank++; at > axis; at--) {
        wider.shape[at] = wider.shape[at - 1];
        wider.strides[at] = wider.strides[at - 1];
    }
    wider.shape[axis] = count;
    wider.strides[axis] = 0;
    WR_TRY(wr_dimensions_check(wider.element_size, wider.rank, wider.shape));
    *view = wider;
    return WEIR_OK;
}

/*
 * Walks both shapes from the fastest axis. `left` entries, `stride` apart, remain of the old axes
 * taken so far; more are taken until the new axis divides them, and only if they continue evenly.
 */
static bool restride(const weir_view *old, weir_view *reshaped)
{
    uint32_t untaken = old->rank;
    int64_t left = 1;
    int64_t stride = old->element_size;
    for (uint32_t axis = reshaped->rank; axis-- > 0;) {
        const int64_t size = WR_MAX(reshaped->shape[axis], 1);
        while (left % size != 0 && untaken-- > 0) {
            int64_t next;
            if (old->shape[untaken] == 1)
                continue;
            if (left == 1)
                stride = old->strides[untaken];
            else if (!wr_multiply(left, stride, &next) || next != old->strides[untaken])
                return false;
            left *= old->shape[untaken];
        }
        reshaped->strides[axis] = stride;
        left /= size;
        if (!wr_multiply(stride, size, &stride))
            stride = 0; /* Only past the last entry, where no stride is used. */
    }
    return true;
}

weir_status weir_view_reshape(weir_view *view, uint32_t rank, const int64_t *shape)
{
    wr_span span;
    WR_REQUIRE(view);
    if (rank > 0)
        WR_REQUIRE(shape);
    WR_TRY(check_geometry(view, &span));
    WR_TRY(wr_dimensions_check(view->element_size, rank, shape));
    weir_view reshaped = {view->buffer, view->offset, view->element_size, rank};
    for (uint32_t axis = 0; axis < rank; axis++)
        reshaped.shape[axis] = shape[axis];

    const int64_t count = wr_element_count(rank, shape);
    if (count != wr_element_count(view->rank, view->shape))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s and %s differ in their number of elements",
                       wr_shape_format(WEIR_TYPE_INVALID, view->rank, view->shape).text,
                       wr_shape_format(WEIR_TYPE_INVALID, rank, shape).text);
    if (count == 0)
        wr_dense_strides(view->element_size, rank, shape, NULL, reshaped.strides);
    else if (!restride(view, &reshaped))
        return wr_fail(WEIR_UNSUPPORTED, "no strides give this view the shape %s; copy it first",
                       wr_shape_format(WEIR_TYPE_INVALID, rank, shape).text);
    *view = reshaped;
    return WEIR_OK;
}
