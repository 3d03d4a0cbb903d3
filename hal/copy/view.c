/* Plain copies, and copies between strided views. */
#include "hal/tensor/view.h"
#include "hal/copy/overlap.h"
#include "hal/copy/route.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"
#include "hal/copy/wave.h"

#include "hal/base/memory.h"
#include "hal/core/observer.h"
#include "hal/tensor/type.h"

#include <string.h>

enum {
    PAIRS_AT_ONCE = 1024
};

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

/* False if the views are empty. */
static bool task_of_views(wr_task *task, const weir_view *dst, const weir_view *src)
{
    wr_task_of_piece(task, &(weir_piece){dst->buffer, dst->offset, src->buffer, src->offset});
    return wr_move_set_block(&task->move, dst->element_size, dst->rank, dst->shape, dst->strides,
                             src->strides);
}

static weir_status copy_view(wr_copier *copier, const weir_view *dst, const weir_view *src)
{
    wr_task task;
    if (!task_of_views(&task, dst, src))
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

/* A batch of views, and working space for PAIRS_AT_ONCE of its pairs. */
typedef struct view_batch {
    wr_copier copier;
    wr_region *regions;
    wr_footprint *footprints;
    weir_piece *pieces;
} view_batch;

static weir_status copy_and_touch(wr_copier *copier, const wr_task *tasks, size_t count)
{
    WR_TRY(wr_copy_tasks(copier, tasks, count));
    return wr_touch_tasks(copier, tasks, count);
}

/* Contiguous pairs go as one list of pieces, which holds any number. */
static weir_status copy_independent(view_batch *work, const weir_view *dsts, const weir_view *srcs,
                                    size_t count)
{
    wr_task tasks[WR_TASKS_AT_ONCE];
    size_t task_count = 0;
    size_t piece_count = 0;
    for (size_t i = 0; i < count; i++) {
        const weir_descriptor_move *move = &tasks[task_count].move;
        if (wr_views_meet(&dsts[i], &srcs[i])) {
            WR_TRY(copy_view(&work->copier, &dsts[i], &srcs[i]));
        } else if (!task_of_views(&tasks[task_count], &dsts[i], &srcs[i])) {
            continue;
        } else if (move->rank == 0) {
            work->pieces[piece_count++] =
                (weir_piece){dsts[i].buffer, move->dst.address, srcs[i].buffer, move->src.address,
                             (size_t)move->run};
        } else if (++task_count == WR_TASKS_AT_ONCE) {
            WR_TRY(copy_and_touch(&work->copier, tasks, task_count));
            task_count = 0;
        }
    }
    WR_TRY(copy_and_touch(&work->copier, tasks, task_count));
    WR_TRY(wr_touch_pieces(&work->copier, work->pieces, piece_count));
    return wr_copy_wave(&work->copier, work->pieces, piece_count);
}

static bool pairs_conflict(view_batch *work, const weir_view *dsts, const weir_view *srcs,
                           size_t count)
{
    if (count == 1 || (work->copier.options.flags & WEIR_COPY_UNIQUE))
        return false;
    for (size_t i = 0; i < 2 * count; i++) {
        const bool written = i % 2 == 0;
        work->regions[i] = wr_numbered_region(written ? &dsts[i / 2] : &srcs[i / 2]);
        work->footprints[i] = (wr_footprint){&work->regions[i], i / 2, written};
    }
    return wr_footprints_conflict(work->footprints, 2 * count, NULL);
}

/* Pairs that conflict are halved until none does. */
static weir_status copy_in_order(view_batch *work, const weir_view *dsts, const weir_view *srcs,
                                 size_t count)
{
    if (count <= PAIRS_AT_ONCE && !pairs_conflict(work, dsts, srcs, count))
        return copy_independent(work, dsts, srcs, count);
    WR_TRY(copy_in_order(work, dsts, srcs, count / 2));
    return copy_in_order(work, dsts + count / 2, srcs + count / 2, count - count / 2);
}

static weir_status copy_views(view_batch *work, const weir_view *dsts, const weir_view *srcs,
                              size_t count)
{
    const size_t most = WR_MIN(count, PAIRS_AT_ONCE);
    work->regions = wr_allocate(2 * most, sizeof *work->regions);
    work->footprints = wr_allocate(2 * most, sizeof *work->footprints);
    work->pieces = wr_allocate(most, sizeof *work->pieces);
    const weir_status status = work->regions && work->footprints && work->pieces
                                   ? copy_in_order(work, dsts, srcs, count)
                                   : WEIR_OUT_OF_MEMORY;
    free(work->regions);
    free(work->footprints);
    free(work->pieces);
    return status;
}

weir_status weir_stream_copy_views(weir_stream *stream, const weir_view *dsts,
                                   const weir_view *srcs, size_t count,
                                   const weir_copy_options *options)
{
    weir_copy_options ours;
    view_batch work;
    WR_REQUIRE(stream);
    WR_TRY(wr_copy_options_read(&ours, options));
    if (count > 0) {
        WR_REQUIRE(dsts);
        WR_REQUIRE(srcs);
    }
    for (size_t i = 0; i < count; i++) {
        const weir_status status = check_views(&dsts[i], &srcs[i]);
        if (status != WEIR_OK)
            return wr_fail_in(status, "pair %zu", i);
    }
    wr_copier_begin(&work.copier, stream, "copy views", &ours);
    return wr_copier_end(&work.copier, count > 0 ? copy_views(&work, dsts, srcs, count) : WEIR_OK);
}
