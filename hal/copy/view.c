/* Plain copies, and copies between strided views. */
#include "hal/tensor/view.h"
#include "hal/copy/overlap.h"
#include "hal/copy/route.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"

#include "hal/core/observer.h"
#include "hal/tensor/type.h"

#include <string.h>

/* Whether a piece is sound and just one call of the driver, as most are. */
static bool is_simple(const weir_device *device, const weir_piece *piece)
{
    const weir_buffer *dst = piece->dst;
    const weir_buffer *src = piece->src;
    if (!wr_piece_is_valid(piece) || piece->size == 0)
        return false;
    const bool plain_memory =
        dst->memory <= WEIR_MEMORY_PINNED && src->memory <= WEIR_MEMORY_PINNED &&
        (dst->memory == WEIR_MEMORY_DEVICE || src->memory == WEIR_MEMORY_DEVICE);
    return dst->device == device && src->device == device && plain_memory && !dst->chunked &&
           !src->chunked && !wr_piece_overlaps_itself(piece) && !wr_device_is_observed(device);
}

static weir_status copy_simply(wr_submission *on, const weir_piece *piece)
{
    const bool up = piece->src->memory == WEIR_MEMORY_PINNED;
    const bool down = piece->dst->memory == WEIR_MEMORY_PINNED;
    const weir_direction across = up ? WEIR_HOST_TO_DEVICE : WEIR_DEVICE_TO_HOST;
    char *dst = down ? piece->dst->host_address : piece->dst->device_address;
    const char *src = up ? piece->src->host_address : piece->src->device_address;
    WR_TRY(wr_submit_keep(on, piece->dst));
    WR_TRY(wr_submit_keep(on, piece->src));
    return on->backend->copy(on->native_device, on->native_stream,
                             up || down ? across : WEIR_DEVICE_TO_DEVICE, dst + piece->dst_offset,
                             src + piece->src_offset, piece->size);
}

static weir_status copy_piece(weir_stream *stream, const weir_piece *piece)
{
    wr_copier copier;
    WR_TRY(wr_piece_check(piece));
    wr_copier_begin(&copier, stream, "copy", NULL);
    weir_status status = piece->size > 0 ? wr_copy_piece(&copier, piece) : WEIR_OK;
    if (status == WEIR_OK)
        status = wr_touch_pieces(&copier, piece, 1);
    return wr_copier_end(&copier, status);
}

weir_status weir_stream_copy(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                             weir_buffer *src, size_t src_offset, size_t size)
{
    const weir_piece piece = {dst, dst_offset, src, src_offset, size};
    wr_submission submission;
    WR_REQUIRE(stream);
    if (!is_simple(weir_stream_device(stream), &piece))
        return copy_piece(stream, &piece);
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_COPY, "copy"));
    return wr_submit_end(&submission, copy_simply(&submission, &piece));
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
