#include "hal/copy/in_place.h"

#include "hal/copy/cut.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/piece.h"
#include "hal/tensor/region.h"

enum {
    SHORTEST_PAGE_PART = 512 /* Pages are cut no finer, whatever staging that takes. */
};

static weir_status copy_halves(wr_copier *copier, const wr_task *tasks, size_t count,
                               weir_buffer *buffer, bool first)
{
    wr_binding staging = {buffer, 0};
    for (const wr_task *task = tasks; task < tasks + count; task++) {
        wr_halves halves;
        WR_TRY(wr_task_halve(task, staging, true, &halves));
        halves.first.unpaced = true;
        WR_TRY(wr_copy_tasks(copier, first ? &halves.first : &halves.second, 1));
        staging.offset += wr_task_size(task);
    }
    return WEIR_OK;
}

/* The staging holds all of the tasks' bytes, and has at least `least`. */
static weir_status copy_at_once(wr_copier *copier, const wr_task *tasks, size_t count,
                                int64_t least)
{
    const bool on_host = wr_is_in(WR_ON_HOST_SIDE | WR_FILE, tasks->dst.buffer, copier->device);
    weir_buffer *buffer;
    int64_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (!wr_add(size, wr_task_size(&tasks[i]), &size))
            size = INT64_MAX;
    size = WR_MAX(size, least);
    weir_status status =
        on_host ? WEIR_OUT_OF_MEMORY
                : wr_copier_take_staging(copier, WEIR_MEMORY_DEVICE, (size_t)size, &buffer);
    if (status == WEIR_OUT_OF_MEMORY)
        status = wr_copier_take_staging(copier, WEIR_MEMORY_PINNED, (size_t)size, &buffer);
    WR_TRY(status);
    status = copy_halves(copier, tasks, count, buffer, true);
    if (status == WEIR_OK)
        status = copy_halves(copier, tasks, count, buffer, false);
    wr_copier_return_staging(copier, buffer);
    return status;
}

static wr_region block_of(const wr_task *task, bool dst)
{
    const weir_descriptor_move *move = &task->move;
    const wr_binding base = wr_side_base(wr_side(task, dst), 0);
    const uint64_t offset = (uint64_t)base.offset + (dst ? &move->dst : &move->src)->address;
    wr_region region = {(int64_t)wr_byte_number(base.buffer, offset), wr_extent_on(move, dst)};
    for (uint32_t axis = 0; axis < move->rank; axis++)
        wr_region_repeat(&region, move->axes[axis].count, wr_stride(&move->axes[axis], dst));
    return region;
}

static bool overwrites(const wr_task *writer, const wr_task *reader)
{
    const wr_region written = block_of(writer, true);
    const wr_region read = block_of(reader, false);
    return wr_regions_overlap(&written, &read, NULL) != WR_DISJOINT;
}

/* Cuts a block in two, such that the first part overwrites nothing that the second reads. */
static bool split(const wr_task *task, wr_task parts[2])
{
    const weir_descriptor_move *move = &task->move;
    for (uint32_t tried = 0; tried <= move->rank; tried++) {
        const uint32_t axis = tried < move->rank ? move->rank - 1 - tried : move->rank;
        const int64_t count = axis < move->rank ? move->axes[axis].count : move->extent;
        const int64_t unit = axis < move->rank ? 1 : WR_MAX_ALIGNMENT;
        const int64_t lower = count / 2 / unit * unit;
        for (int upper_first = 0; lower > 0 && upper_first < 2; upper_first++) {
            parts[0] = parts[1] = *task;
            wr_task_take_range(&parts[upper_first], axis, 0, lower);
            wr_task_take_range(&parts[!upper_first], axis, lower, count - lower);
            if (!overwrites(&parts[0], &parts[1]))
                return true;
        }
    }
    return false;
}

/* Bounds the staging of shifts, and of rearrangements within rows or matrices. No cut helps where
 * each part needs the other, as in a transpose or a reversal of the whole. */
static weir_status copy_in_parts(wr_copier *copier, const wr_task *task, int64_t least)
{
    const int64_t bound = (int64_t)copier->options.staging_bytes;
    const bool paged = task->move.placement == WEIR_PLACE_PAGES;
    wr_task parts[2];
    if (!overwrites(task, task))
        return wr_copy_tasks(copier, task, 1);
    if (wr_task_size(task) <= bound ||
        (paged && wr_block_size(&task->move) < 2 * (int64_t)SHORTEST_PAGE_PART) ||
        !split(task, parts))
        return copy_at_once(copier, task, 1, least);
    WR_TRY(copy_in_parts(copier, &parts[0], bound));
    return copy_in_parts(copier, &parts[1], bound);
}

/* Within one view, a byte moves only to the same spot in another page, whatever the tables say. */
static bool keeps_its_spot(const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    const weir_descriptor_pages *dst = &move->dst.pages;
    const weir_descriptor_pages *src = &move->src.pages;
    if (move->placement != WEIR_PLACE_PAGES || move->view_count > 1)
        return false;
    for (uint32_t axis = 0; axis < move->rank; axis++)
        if (move->axes[axis].dst_stride != move->axes[axis].src_stride)
            return false;
    return block_of(task, true).offset == block_of(task, false).offset &&
           dst->group == src->group && dst->outer_stride == src->outer_stride &&
           dst->inner_stride == src->inner_stride &&
           (dst->limit * dst->span == src->limit * src->span);
}

weir_status wr_copy_overlapping(wr_copier *copier, const wr_task *tasks, size_t count)
{
    const bool one_block = tasks->move.placement == WEIR_PLACE_ONCE && wr_has_source(&tasks->move);
    return count == 1 && (one_block || keeps_its_spot(tasks))
               ? copy_in_parts(copier, tasks, 0)
               : copy_at_once(copier, tasks, count, 0);
}

weir_status wr_copy_piece(wr_copier *copier, const weir_piece *piece)
{
    wr_task task;
    wr_task_of_piece(&task, piece);
    return wr_piece_overlaps_itself(piece) ? wr_copy_overlapping(copier, &task, 1)
                                           : wr_copy_tasks(copier, &task, 1);
}
