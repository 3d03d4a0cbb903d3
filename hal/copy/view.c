/* Plain copies, and copies between strided views. */
#include "hal/copy/view.h"

#include "hal/copy/convert_list.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/file_relay.h"
#include "hal/copy/in_place.h"
#include "hal/copy/move_list.h"
#include "hal/copy/overlap.h"
#include "hal/copy/piece.h"
#include "hal/copy/touch.h"
#include "hal/core/observer.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <string.h>

/* Most plain copies are one call of the driver, which must cost little more than that call. They
 * skip the router, whose answer for them never varies. */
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

static weir_status copy_piece(wr_copier *copier, void *context)
{
    const weir_piece *piece = context;
    if (piece->size > 0)
        WR_TRY(wr_copy_piece(copier, piece));
    return wr_touch_pieces(copier, piece, 1);
}

weir_status weir_stream_copy(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                             weir_buffer *src, size_t src_offset, size_t size)
{
    weir_piece piece = {dst, dst_offset, src, src_offset, size};
    wr_submission submission;
    WR_REQUIRE(stream);
    if (!is_simple(weir_stream_device(stream), &piece)) {
        WR_TRY(wr_piece_check(&piece));
        return wr_copier_run(stream, "copy", NULL, copy_piece, &piece);
    }
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_COPY, "copy"));
    return wr_submit_end(&submission, copy_simply(&submission, &piece));
}

weir_status wr_views_check_conversion(const wr_conversion *conversion, const weir_view *dst,
                                      const weir_view *src)
{
    WR_TRY(wr_conversion_check(conversion, dst, src->element_size));
    if (conversion->scale && wr_views_meet(dst, conversion->scale))
        return wr_fail(WEIR_INVALID_ARGUMENT, "the scale shares memory with the destination");
    return WEIR_OK;
}

static weir_status check_views(const wr_conversion *conversion, const weir_view *dst,
                               const weir_view *src)
{
    WR_TRY(wr_view_check(dst, "the destination"));
    WR_TRY(wr_view_check(src, "the source"));
    WR_TRY(wr_buffer_check(dst->buffer, 0, 0, WEIR_WRITE, "the destination"));
    if (conversion)
        WR_TRY(wr_views_check_conversion(conversion, dst, src));
    else if (dst->element_size != src->element_size)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the destination has elements of %u bytes, and the source of %u",
                       dst->element_size, src->element_size);
    if (dst->rank != src->rank || memcmp(dst->shape, src->shape, dst->rank * sizeof(int64_t)) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the destination has the shape %s, and the source %s",
                       wr_shape_format(WEIR_TYPE_INVALID, dst->rank, dst->shape).text,
                       wr_shape_format(WEIR_TYPE_INVALID, src->rank, src->shape).text);
    return wr_check_distinct(dst, "the destination");
}

static bool task_of_pair(wr_task *task, const wr_conversion *conversion, const weir_view *dst,
                         const weir_view *src)
{
    if (!conversion)
        return wr_task_of_views(task, dst, src);
    wr_task_of_piece(task, &(weir_piece){dst->buffer, dst->offset, src->buffer, src->offset});
    return wr_task_set_conversion(task, conversion, dst, src->strides, conversion->scale);
}

static weir_status copy_view(wr_copier *copier, const wr_conversion *conversion,
                             const weir_view *dst, const weir_view *src)
{
    wr_task task;
    if (!task_of_pair(&task, conversion, dst, src))
        return WEIR_OK;
    WR_TRY(wr_views_meet(dst, src) ? wr_copy_overlapping(copier, &task, 1)
                                   : wr_copy_tasks(copier, &task, 1));
    return wr_touch_tasks(copier, &task, 1);
}

typedef struct view_batch {
    const weir_view *dsts;
    const weir_view *srcs;
    size_t count;
    const wr_conversion *conversion; /* NULL unless values change. */
} view_batch;

/* Contiguous pairs go as one list of pieces, which holds any number. */
static weir_status copy_independent(wr_copier *copier, const view_batch *work, weir_piece *pieces)
{
    wr_task tasks[WR_TASKS_AT_ONCE];
    size_t task_count = 0;
    size_t piece_count = 0;
    for (size_t i = 0; i < work->count; i++) {
        const weir_view *dst = &work->dsts[i];
        const weir_view *src = &work->srcs[i];
        const weir_descriptor_move *move = &tasks[task_count].move;
        if (wr_views_meet(dst, src)) {
            WR_TRY(copy_view(copier, NULL, dst, src));
        } else if (!wr_task_of_views(&tasks[task_count], dst, src)) {
            continue;
        } else if (move->rank == 0) {
            pieces[piece_count++] = (weir_piece){dst->buffer, move->dst.address, src->buffer,
                                                 move->src.address, (size_t)move->extent};
        } else if (++task_count == WR_TASKS_AT_ONCE) {
            WR_TRY(wr_copy_and_touch(copier, tasks, task_count));
            task_count = 0;
        }
    }
    WR_TRY(wr_copy_and_touch(copier, tasks, task_count));
    WR_TRY(wr_copy_pieces(copier, pieces, piece_count, false));
    return wr_touch_pieces(copier, pieces, piece_count);
}

static bool differ_only_in_offset(const weir_view *a, const weir_view *b)
{
    const size_t size = a->rank * sizeof(int64_t);
    return a->buffer == b->buffer && a->rank == b->rank && memcmp(a->shape, b->shape, size) == 0 &&
           memcmp(a->strides, b->strides, size) == 0;
}

/* Pairs in a row that differ only in their offsets are the items of one task. */
static weir_status convert_runs(wr_copier *copier, const view_batch *work, wr_convert_list *others)
{
    int64_t dst_offsets[WR_PAIRS_AT_ONCE];
    int64_t src_offsets[WR_PAIRS_AT_ONCE];
    for (size_t first = 0, count; first < work->count; first += WR_MAX(count, 1)) {
        const weir_view *dst = &work->dsts[first];
        const weir_view *src = &work->srcs[first];
        wr_task task;
        for (count = 0;
             first + count < work->count && differ_only_in_offset(dst, &dst[count]) &&
             differ_only_in_offset(src, &src[count]) && !wr_views_meet(&dst[count], &src[count]);
             count++) {
            dst_offsets[count] = (int64_t)(dst[count].offset - dst->offset);
            src_offsets[count] = (int64_t)(src[count].offset - src->offset);
        }
        if (count == 0) {
            WR_TRY(copy_view(copier, work->conversion, dst, src));
        } else if (!task_of_pair(&task, work->conversion, dst, src)) {
            continue;
        } else if (count == 1) {
            WR_TRY(wr_convert_list_add(copier, others, &task));
        } else {
            task.move.count = (int64_t)count;
            wr_task_set_offsets(&task, dst_offsets, src_offsets);
            WR_TRY(wr_copy_and_touch(copier, &task, 1));
        }
    }
    return wr_convert_list_enqueue(copier, others);
}

static weir_status convert_independent(wr_copier *copier, const view_batch *work)
{
    wr_convert_list others = {0};
    const weir_status status = convert_runs(copier, work, &others);
    free(others.pieces.items);
    return status;
}

static bool can_relay(const wr_copier *copier, const weir_view *files, const weir_view *others,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!wr_can_relay_file(copier, files[i].buffer, others[i].buffer))
            return false;
    return true;
}

static weir_status relay_independent(wr_copier *copier, const view_batch *work)
{
    wr_task *tasks = wr_allocate(work->count, sizeof *tasks);
    size_t count = 0;
    if (!tasks)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < work->count; i++)
        count += task_of_pair(&tasks[count], work->conversion, &work->dsts[i], &work->srcs[i]);
    weir_status status = wr_relay_files(copier, tasks, count);
    if (status == WEIR_OK)
        status = wr_touch_tasks(copier, tasks, count);
    free(tasks);
    return status;
}

/* Pairs are halved until they are few enough, and none conflict. */
static weir_status copy_views(wr_copier *copier, void *context)
{
    const view_batch *work = context;
    const size_t half = work->count / 2;
    bool halve = work->count > WR_PAIRS_AT_ONCE;
    if (half == 0)
        return work->count == 1 ? copy_view(copier, work->conversion, work->dsts, work->srcs)
                                : WEIR_OK;
    if (!halve && !(copier->options.flags & WEIR_COPY_UNIQUE))
        WR_TRY(wr_views_conflict(work->dsts, work->srcs, work->count, &halve, NULL));
    if (halve) {
        WR_TRY(copy_views(copier, &(view_batch){work->dsts, work->srcs, half, work->conversion}));
        return copy_views(copier, &(view_batch){work->dsts + half, work->srcs + half,
                                                work->count - half, work->conversion});
    }
    if (can_relay(copier, work->srcs, work->dsts, work->count) ||
        can_relay(copier, work->dsts, work->srcs, work->count))
        return relay_independent(copier, work);
    if (work->conversion)
        return convert_independent(copier, work);
    weir_piece *pieces = wr_allocate(work->count, sizeof *pieces);
    const weir_status status = pieces ? copy_independent(copier, work, pieces) : WEIR_OUT_OF_MEMORY;
    free(pieces);
    return status;
}

static view_batch batch_of(const wr_conversion *conversion, const weir_view *dsts,
                           const weir_view *srcs, size_t count)
{
    return (view_batch){dsts, srcs, count,
                        conversion && conversion->changes_values ? conversion : NULL};
}

weir_status wr_copy_views(wr_copier *copier, const wr_conversion *conversion, const weir_view *dsts,
                          const weir_view *srcs, size_t count)
{
    view_batch work = batch_of(conversion, dsts, srcs, count);
    return copy_views(copier, &work);
}

weir_status weir_stream_copy_view(weir_stream *stream, const weir_view *dst, const weir_view *src,
                                  const weir_copy_options *options)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(dst);
    WR_REQUIRE(src);
    wr_conversion room;
    const wr_conversion *conversion;
    WR_TRY(wr_conversion_read(options, &room, &conversion));
    WR_TRY(check_views(conversion, dst, src));
    view_batch work = batch_of(conversion, dst, src, 1);
    return wr_copier_run(stream, "copy view", options, copy_views, &work);
}

weir_status weir_stream_copy_views(weir_stream *stream, const weir_view *dsts,
                                   const weir_view *srcs, size_t count,
                                   const weir_copy_options *options)
{
    WR_REQUIRE(stream);
    if (count > 0) {
        WR_REQUIRE(dsts);
        WR_REQUIRE(srcs);
    }
    wr_conversion room;
    const wr_conversion *conversion;
    WR_TRY(wr_conversion_read(options, &room, &conversion));
    for (size_t i = 0; i < count; i++) {
        const weir_status status = check_views(conversion, &dsts[i], &srcs[i]);
        if (status != WEIR_OK)
            return wr_fail_in(status, "pair %zu", i);
    }
    view_batch work = batch_of(conversion, dsts, srcs, count);
    return wr_copier_run(stream, "copy views", options, copy_views, &work);
}
