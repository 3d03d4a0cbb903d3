#include "hal/copy/stage.h"

#include "hal/copy/driver.h"
#include "hal/copy/route.h"
#include "hal/copy/tuning.h"
#include "hal/core/stream.h"

/* Where a task's bytes rest between its halves. */
typedef struct stopover {
    wr_binding at;
    bool like_dst;
} stopover;

/* Gives one side of `half` dense strides in the order of the task's side, and returns its size. */
static int64_t lay_out_block(const wr_task *task, bool like_dst, bool as_dst,
                             weir_descriptor_move *half)
{
    weir_descriptor_side *side = as_dst ? &half->dst : &half->src;
    uint32_t order[WEIR_MAX_RANK];
    int64_t size = task->move.run;
    wr_move_sort_axes(&task->move, like_dst, order);
    for (uint32_t i = 0; i < task->move.rank; i++) {
        weir_descriptor_axis *axis = &half->axes[order[i]];
        const int64_t model = wr_stride(&task->move.axes[order[i]], like_dst);
        *(as_dst ? &axis->dst_stride : &axis->src_stride) = model < 0 ? -size : model ? size : 0;
        if (model < 0)
            side->address += (uint64_t)((axis->count - 1) * size);
        if (model != 0)
            size *= axis->count;
    }
    return size;
}

/*
 * Makes the stopover the destination of `half`, or its source. Page tables stay, with strides of 0,
 * so that both halves skip the same items. `views` has room for the task's.
 */
static void make_half(const wr_task *task, stopover stop, bool as_dst, wr_binding *views,
                      wr_task *half)
{
    weir_descriptor_move *move = &half->move;
    weir_descriptor_side *side = as_dst ? &move->dst : &move->src;
    wr_task_side *end = as_dst ? &half->dst : &half->src;
    *half = *task;
    end->buffer = stop.at.buffer;
    side->address = (uint64_t)stop.at.offset;
    const int64_t block = lay_out_block(task, stop.like_dst, as_dst, move);
    const bool views_together = wr_task_adjacent_views(task, stop.like_dst) > 0;
    side->item_stride = views_together ? block * move->view_count : block;
    if (move->placement == WEIR_PLACE_PAGES) {
        for (int64_t view = 0; view < move->view_count; view++)
            views[view] =
                (wr_binding){end->buffer, view * (views_together ? block : block * move->count)};
        end->views = views;
        side->pages.outer_stride = side->pages.inner_stride = 0;
    } else {
        end->table = (wr_list){0};
    }
    if (move->placement == WEIR_PLACE_PROGRAM)
        *(as_dst ? &move->program.dst_register : &move->program.src_register) =
            WEIR_DESCRIPTOR_NO_REGISTER;
    if (move->count == 1)
        side->item_stride = 0;
    if (as_dst)
        move->order = WEIR_ORDER_ANY;
    else
        move->kind = WEIR_DESCRIPTOR_COPY;
    wr_move_normalize(move);
}

static bool side_is_on_host(const wr_copier *copier, const wr_task *task, bool dst)
{
    const weir_buffer *buffer = wr_side(task, dst)->buffer;
    return !buffer || wr_is_on_host(wr_place_of(buffer, copier->device));
}

/*
 * One half leads: the second, unless only the first involves a device. Were both to keep to a rate,
 * they would take twice as long; and a bad entry that the first reported could stop the second.
 */
static weir_status copy_half(wr_copier *copier, const wr_task *task, stopover stop, bool first,
                             bool by_driver)
{
    const bool first_leads =
        side_is_on_host(copier, task, true) && !side_is_on_host(copier, task, false);
    const uint64_t rate = copier->options.max_bytes_per_second;
    const bool was_staging = copier->staging;
    wr_binding views[WR_MAX_TASK_VIEWS];
    wr_task half;
    make_half(task, stop, first, views, &half);
    if (first != first_leads) {
        wr_copier_exchange_rate(copier, 0);
        half.quiet = true;
    }
    copier->staging = true;
    const weir_status status =
        by_driver ? wr_copy_by_driver(copier, &half) : wr_copy_tasks(copier, &half, 1);
    copier->staging = was_staging;
    wr_copier_exchange_rate(copier, rate);
    return status;
}

/*
 * Parts take turns on the lanes. Each lane fills its buffer and empties it in the order of its own
 * stream, so that the link works for one while the host or a kernel works for another.
 */
typedef struct pipeline {
    weir_memory memory;
    bool like_dst;
    size_t part_size;
    wr_copier *lanes[WR_STAGING_LANES];
    size_t lane_count;
    size_t parts;
} pipeline;

/* Under a cap on the threads, the host works for one lane only after it has for the lane before. */
static weir_status stage_halves(const pipeline *pipe, const wr_task *part, stopover stop)
{
    wr_copier *const *lanes = pipe->lanes;
    const size_t count = pipe->lane_count;
    wr_copier *lane = lanes[pipe->parts % count];
    const bool on_device = pipe->memory == WEIR_MEMORY_DEVICE;
    WR_TRY(copy_half(lane, part, stop, true, on_device && !pipe->like_dst));
    if (count > 1 && !on_device && lane->options.staging_threads != 0)
        WR_TRY(side_is_on_host(lane, part, false)
                   ? wr_copier_follow(lanes[(pipe->parts + 1) % count], lane)
                   : wr_copier_follow(lane, lanes[(pipe->parts + count - 1) % count]));
    return copy_half(lane, part, stop, false, on_device && pipe->like_dst);
}

static weir_status stage_part(void *context, const wr_task *part)
{
    pipeline *pipe = context;
    wr_copier *lane = pipe->lanes[pipe->parts % pipe->lane_count];
    stopover stop = {.like_dst = pipe->like_dst};
    WR_TRY(wr_copier_take_staging(lane, pipe->memory, pipe->part_size, &stop.at.buffer));
    const weir_status status = stage_halves(pipe, part, stop);
    wr_copier_return_staging(lane, stop.at.buffer);
    pipe->parts++;
    return pipe->lane_count > 1 ? wr_copier_suspend(lane, status) : status;
}

static weir_status add_lane(pipeline *pipe, wr_copier *lane)
{
    wr_copier *copier = pipe->lanes[0];
    weir_stream *stream;
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    WR_TRY(wr_stream_borrow(copier->stream, copier->device, &stream));
    wr_copier_begin_child(lane, copier, stream);
    pipe->lanes[pipe->lane_count++] = lane;
    return wr_copier_follow(lane, copier);
}

static weir_status stage_in_lanes(pipeline pipe, const wr_task *task)
{
    wr_copier *copier = pipe.lanes[0];
    wr_copier others[WR_STAGING_LANES - 1];
    weir_status status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < WR_COUNT(others); i++)
        status = add_lane(&pipe, &others[i]);
    if (status == WEIR_OK)
        status = wr_task_cut(task, pipe.like_dst, (int64_t)pipe.part_size, stage_part, &pipe);
    for (size_t i = 1; i < pipe.lane_count; i++)
        status = wr_copier_end_child(pipe.lanes[i], copier,
                                     wr_copier_join(copier, pipe.lanes[i], status));
    return status;
}

/* Lanes would each use a whole cap, would finish in any order, and would keep their faults. */
static bool suits_lanes(const wr_copier *copier, const wr_task *task)
{
    return !copier->staging && copier->options.max_bytes_per_second == 0 &&
           copier->options.max_multiprocessors == 0 && task->move.order == WEIR_ORDER_ANY &&
           !wr_task_may_fault(task);
}

weir_status wr_copy_staged(wr_copier *copier, const wr_task *task, weir_memory memory,
                           bool like_dst)
{
    const size_t size = (size_t)wr_task_size(task);
    const size_t share = WR_MAX(size / WR_STAGING_LANES / 2, WR_MIN_LANE_PART);
    const size_t lane_size = WR_MIN(share, copier->options.staging_bytes / WR_STAGING_LANES);
    pipeline pipe = {memory, like_dst, lane_size, {copier}, 1};
    if (size > lane_size && suits_lanes(copier, task))
        return stage_in_lanes(pipe, task);
    pipe.part_size = WR_MIN(size, copier->options.staging_bytes);
    return wr_task_cut(task, like_dst, (int64_t)pipe.part_size, stage_part, &pipe);
}

static weir_status copy_halves(wr_copier *copier, const wr_task *tasks, size_t count,
                               weir_buffer *buffer, bool first)
{
    stopover stop = {{buffer, 0}, true};
    for (size_t i = 0; i < count; i++) {
        WR_TRY(copy_half(copier, &tasks[i], stop, first, false));
        stop.at.offset += wr_task_size(&tasks[i]);
    }
    return WEIR_OK;
}

static weir_status copy_through_whole(wr_copier *copier, const wr_task *tasks, size_t count)
{
    const bool on_host = wr_is_on_host(wr_place_of(tasks->dst.buffer, copier->device));
    weir_buffer *buffer;
    int64_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (!wr_add(size, wr_task_size(&tasks[i]), &size))
            size = INT64_MAX;
    WR_TRY(wr_copier_take_staging(copier, on_host ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE,
                                  (size_t)size, &buffer));
    weir_status status = copy_halves(copier, tasks, count, buffer, true);
    if (status == WEIR_OK)
        status = copy_halves(copier, tasks, count, buffer, false);
    wr_copier_return_staging(copier, buffer);
    return status;
}

/* A plain copy needs only bounded memory, if it starts at the end that it moves towards. */
static weir_status shift(wr_copier *copier, const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    const size_t size = (size_t)move->run;
    const bool upwards = wr_byte_number(task->dst.buffer, move->dst.address) >
                         wr_byte_number(task->src.buffer, move->src.address);
    for (size_t done = 0, step; done < size; done += step) {
        wr_task part = *task;
        step = WR_MIN(copier->options.staging_bytes, size - done);
        part.move.run = (int64_t)step;
        part.move.dst.address += upwards ? size - done - step : done;
        part.move.src.address += upwards ? size - done - step : done;
        WR_TRY(copy_through_whole(copier, &part, 1));
    }
    return WEIR_OK;
}

weir_status wr_copy_overlapping(wr_copier *copier, const wr_task *tasks, size_t count)
{
    const bool plain = count == 1 && tasks->move.placement == WEIR_PLACE_ONCE &&
                       tasks->move.kind == WEIR_DESCRIPTOR_COPY && tasks->move.rank == 0;
    return plain ? shift(copier, tasks) : copy_through_whole(copier, tasks, count);
}
