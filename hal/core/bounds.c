/* Checks of the ranges and views that a caller gives, against their buffers. */
#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"

#include <inttypes.h>

weir_status wr_buffer_check(const weir_buffer *buffer, size_t offset, size_t size,
                            weir_access access, const char *role)
{
    if (!buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has no buffer: it is NULL", role);
    if (!wr_range_fits(offset, size, buffer->size))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%s, %zu bytes at offset %zu, leaves \"%s\", which has %zu bytes", role,
                       size, offset, wr_buffer_name(buffer), buffer->size);
    if ((unsigned)access > WEIR_READ_WRITE)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has access %d, which is not a weir_access", role,
                       (int)access);
    if (buffer->read_only && access != WEIR_READ)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s is written, but \"%s\" is read-only", role,
                       wr_buffer_name(buffer));
    return WEIR_OK;
}

weir_status wr_use_check(const weir_use *use, const char *role)
{
    const weir_view *view = &use->view;
    WR_TRY(wr_buffer_check(view->buffer, 0, 0, use->access, role));
    if (view->rank > WEIR_MAX_RANK || view->element_size == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "%s has rank %" PRIu32 " and elements of %" PRIu32 " bytes", role,
                       view->rank, view->element_size);
    wr_span span;
    if (view->offset > INT64_MAX || !wr_strided_span((int64_t)view->offset, view->element_size,
                                                     view->rank, view->shape, view->strides, &span))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has a negative size, or spans over 63 bits",
                       role);
    if (span.first < 0)
        return wr_fail(WEIR_OUT_OF_RANGE, "%s begins %" PRIu64 " bytes before \"%s\"", role,
                       wr_magnitude(span.first), wr_buffer_name(view->buffer));
    return wr_buffer_check(view->buffer, (size_t)span.first, (size_t)(span.end - span.first),
                           use->access, role);
}

weir_status wr_uses_check(const weir_use *uses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const weir_status status = wr_use_check(&uses[i], "the view");
        if (status != WEIR_OK)
            return wr_fail_in(status, "use %zu", i);
    }
    return WEIR_OK;
}

weir_use wr_use_of_range(weir_buffer *buffer, size_t offset, size_t size, weir_access access)
{
    return (weir_use){{buffer, offset, 1, 1, {(int64_t)size}, {1}}, access};
}
