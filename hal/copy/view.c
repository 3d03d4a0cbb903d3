/* Plain copies, and copies between strided views. */
#include "hal/tensor/view.h"
#include "hal/copy/overlap.h"
#include "hal/copy/route.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"

#include "hal/tensor/type.h"

#include <string.h>

weir_status weir_stream_copy(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                             weir_buffer *src, size_t src_offset, size_t size)
{
    WR_REQUIRE(stream);
    const weir_piece piece = {dst, dst_offset, src, src_offset, size};
    WR_TRY(wr_piece_check(&piece));
    wr_copier copier;
    wr_copier_begin(&copier, stream, "copy", NULL);
    weir_status status = size > 0 ? wr_copy_piece(&copier, &piece) : WEIR_OK;
    if (status == WEIR_OK)
        status = wr_touch_pieces(&copier, &piece, 1);
    return wr_copier_end(&copier, status);
}

static weir_status check_views(const weir_view *dst, const weir_view *src)
{
    WR_TRY(wr_view_check(dst, "the destination"));
    WR_TRY(wr_view_check(src, "the source"));
    WR_TRY(wr_buffer_check(dst->buffer, 0, 0, WEIR_WRITE, "the destination"));
    if (dst->element_size != src->element_size)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the destination has elements of %u bytes, and the source of %u",
                       dst->element_size, src->element_size);
    if (dst->rank != src->rank || memcmp(dst->shape, src->shape, dst->rank * sizeof(int64_t)) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the destination has the shape %s, and the source %s",
                       wr_shape_format(WEIR_TYPE_INVALID, dst->rank, dst->shape).text,
                       wr_shape_format(WEIR_TYPE_INVALID, src->rank, src->shape).text);
    return wr_check_distinct(dst, "the destination");
}

static weir_status copy_view(wr_copier *copier, const weir_view *dst, const weir_view *src)
{
    wr_task task;
    wr_task_of_piece(&task, &(weir_piece){dst->buffer, dst->offset, src->buffer, src->offset});
    if (!wr_move_set_block(&task.move, dst->element_size, dst->rank, dst->shape, dst->strides,
                           src->strides))
        return WEIR_OK;
    WR_TRY(wr_views_meet(dst, src) ? wr_copy_overlapping(copier, &task, 1)
                                   : wr_copy_tasks(copier, &task, 1));
    return wr_touch_tasks(copier, &task, 1);
}

weir_status weir_stream_copy_view(weir_stream *stream, const weir_view *dst, const weir_view *src,
                                  const weir_copy_options *options)
{
    weir_copy_options ours;
    wr_copier copier;
    WR_REQUIRE(stream);
    WR_REQUIRE(dst);
    WR_REQUIRE(src);
    WR_TRY(wr_copy_options_read(&ours, options));
    WR_TRY(check_views(dst, src));
    wr_copier_begin(&copier, stream, "copy view", &ours);
    return wr_copier_end(&copier, copy_view(&copier, dst, src));
}
