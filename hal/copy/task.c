#include "hal/copy/task.h"

#include "hal/base/error.h"
#include "hal/copy/place.h"

#include <string.h>

void wr_task_of_piece(wr_task *task, const weir_piece *piece)
{
    memset(&task->move, 0, wr_bytes_in_use(0));
    memset((char *)task + sizeof task->move, 0, sizeof *task - sizeof task->move);
    task->dst.buffer = piece->dst;
    task->src.buffer = piece->src;
    task->move.count = task->move.view_count = 1;
    task->move.extent = (int64_t)piece->size;
    task->move.dst.address = piece->dst_offset;
    task->move.src.address = piece->src_offset;
}

bool wr_task_of_views(wr_task *task, const weir_view *dst, const weir_view *src)
{
    wr_task_of_piece(task, &(weir_piece){dst->buffer, dst->offset, src->buffer, src->offset});
    return wr_move_set_block(&task->move, dst->element_size, dst->rank, dst->shape, dst->strides,
                             src->strides);
}

void wr_task_of_pieces(wr_task *task, weir_piece *pieces, size_t count, bool unpaced)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pieces[i].size;
    wr_task_of_piece(
        task, &(weir_piece){pieces->dst, 0, pieces->src, 0, wr_divide_up(total, WR_MAX(count, 1))});
    task->move.placement = WEIR_PLACE_PIECES;
    task->move.count = (int64_t)count;
    task->pieces = pieces;
    task->unpaced = unpaced;
}

bool wr_move_set_block(weir_descriptor_move *move, uint32_t element_size, uint32_t rank,
                       const int64_t *shape, const int64_t *dst_strides, const int64_t *src_strides)
{
    move->extent = element_size;
    move->rank = rank;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0)
            return false;
        const int64_t src_stride = move->kind == WEIR_DESCRIPTOR_COPY ? src_strides[axis] : 0;
        move->axes[rank - 1 - axis] =
            (weir_descriptor_axis){shape[axis], dst_strides[axis], src_stride};
    }
    wr_move_normalize(move);
    return element_size > 0;
}

bool wr_move_set_pattern(weir_descriptor_move *move, const void *value, uint32_t size)
{
    for (uint32_t period = 1; period <= WR_MIN(size, WEIR_DESCRIPTOR_MAX_PATTERN); period++) {
        if (size % period == 0 && memcmp(value, (const char *)value + period, size - period) == 0) {
            move->pattern_size = period;
            memcpy(move->pattern, value, period);
            return true;
        }
    }
    return false;
}

/* Turns axes so that the destination rises, drops those that it stays on, and sorts the rest. */
static void orient_axes(weir_descriptor_move *move)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < move->rank; i++) {
        weir_descriptor_axis axis = move->axes[i];
        if (axis.count == 1)
            continue;
        if (axis.dst_stride <= 0) {
            move->dst.address += (uint64_t)((axis.count - 1) * axis.dst_stride);
            move->src.address += (uint64_t)((axis.count - 1) * axis.src_stride);
            move->conversion.scale += (uint64_t)((axis.count - 1) * axis.scale_stride);
            axis = (weir_descriptor_axis){axis.count, -axis.dst_stride, -axis.src_stride,
                                          -axis.scale_stride};
        }
        if (axis.dst_stride == 0)
            continue;
        uint32_t at = kept++;
        for (; at > 0 && move->axes[at - 1].dst_stride > axis.dst_stride; at--)
            move->axes[at] = move->axes[at - 1];
        move->axes[at] = axis;
    }
    move->rank = kept;
}

static bool continues(int64_t stride, int64_t count, int64_t next_stride)
{
    int64_t length;
    return wr_multiply(stride, count, &length) && length == next_stride;
}

void wr_move_normalize(weir_descriptor_move *move)
{
    uint32_t kept = 0;
    orient_axes(move);
    for (uint32_t i = 0; i < move->rank; i++) {
        const weir_descriptor_axis axis = move->axes[i];
        weir_descriptor_axis *last = &move->axes[kept > 0 ? kept - 1 : 0];
        if (kept == 0 && axis.dst_stride == move->extent && move->kind != WEIR_DESCRIPTOR_CONVERT &&
            (axis.src_stride == move->extent || move->kind != WEIR_DESCRIPTOR_COPY))
            move->extent *= axis.count;
        else if (kept > 0 && continues(last->dst_stride, last->count, axis.dst_stride) &&
                 continues(last->src_stride, last->count, axis.src_stride) &&
                 continues(last->scale_stride, last->count, axis.scale_stride))
            last->count *= axis.count;
        else
            move->axes[kept++] = axis;
    }
    move->rank = kept;
}

static uint64_t step_length(const weir_descriptor_move *move, uint32_t axis, bool dst)
{
    return wr_magnitude(wr_stride(&move->axes[axis], dst));
}

void wr_move_sort_axes(const weir_descriptor_move *move, bool dst, uint32_t *out_order)
{
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        uint32_t at = axis;
        for (; at > 0 && step_length(move, out_order[at - 1], dst) > step_length(move, axis, dst);
             at--)
            out_order[at] = out_order[at - 1];
        out_order[at] = axis;
    }
}

int64_t wr_move_side_extent(const weir_descriptor_move *move, bool dst)
{
    uint32_t order[WEIR_MAX_RANK];
    int64_t extent = wr_extent_on(move, dst);
    wr_move_sort_axes(move, dst, order);
    for (uint32_t i = 0; i < move->rank; i++) {
        const uint64_t step = step_length(move, order[i], dst);
        if (step == (uint64_t)extent)
            extent *= move->axes[order[i]].count;
        else if (step != 0)
            break;
    }
    return extent;
}

int64_t wr_task_size(const wr_task *task)
{
    int64_t size;
    const bool exact = wr_multiply(wr_block_size(&task->move), task->move.view_count, &size) &&
                       wr_multiply(size, task->move.count, &size);
    return exact ? size : INT64_MAX;
}

bool wr_task_is_known(const wr_task *task)
{
    return task->table_count == 0 && wr_list_is_known(&task->dst.table) &&
           wr_list_is_known(&task->src.table);
}

static uint64_t side_bits(const weir_descriptor_side *side)
{
    return side->address |
           (uint64_t)(side->item_stride | side->pages.outer_stride | side->pages.inner_stride);
}

uint32_t wr_task_alignment(const wr_task *task, uint64_t address_bits)
{
    const weir_descriptor_move *move = &task->move;
    uint64_t bits = WR_MAX_ALIGNMENT | address_bits | task->offset_bits | side_bits(&move->dst) |
                    side_bits(&move->src);
    if (move->kind == WEIR_DESCRIPTOR_CONVERT)
        return (uint32_t)(bits & (0 - bits));
    bits |= (uint64_t)move->extent;
    for (uint32_t axis = 0; axis < move->rank; axis++)
        bits |= (uint64_t)(move->axes[axis].dst_stride | move->axes[axis].src_stride);
    return (uint32_t)(bits & (0 - bits));
}

static int64_t side_block_size(const weir_descriptor_move *move, bool dst)
{
    int64_t size = wr_extent_on(move, dst);
    for (uint32_t axis = 0; axis < move->rank; axis++)
        size *= move->axes[axis].count;
    return size;
}

int64_t wr_task_adjacent_views(const wr_task *task, bool dst)
{
    const wr_binding *views = wr_side(task, dst)->views;
    const int64_t block = side_block_size(&task->move, dst);
    int64_t adjacent = 0;
    for (int64_t view = 1; view < task->move.view_count; view++)
        adjacent +=
            wr_bytes_adjoin(views[view - 1].buffer, (size_t)(views[view - 1].offset + block),
                            views[view].buffer, (size_t)views[view].offset);
    return adjacent;
}

static bool is_known_to_skip(const wr_task *task, bool dst)
{
    const wr_list *table = &wr_side(task, dst)->table;
    return task->move.placement == WEIR_PLACE_PAGES && table->host && !table->skips_none;
}

int64_t wr_task_merged_extent(const wr_task *task, bool dst, int64_t extent)
{
    const weir_descriptor_move *move = &task->move;
    const weir_descriptor_side *side = dst ? &move->dst : &move->src;
    if (extent < side_block_size(move, dst))
        return extent;
    const int64_t adjacent = wr_task_adjacent_views(task, dst);
    if (adjacent > 0)
        return extent * move->view_count / (move->view_count - adjacent);
    const bool in_step = move->placement != WEIR_PLACE_PROGRAM && side->pages.group <= 1 &&
                         wr_side(task, dst)->table.size == 0 && !is_known_to_skip(task, !dst) &&
                         side->item_stride + side->pages.outer_stride == extent;
    return in_step ? extent * move->count : extent;
}
