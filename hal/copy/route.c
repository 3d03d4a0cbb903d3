#include "hal/copy/route.h"

#include "hal/copy/describe.h"
#include "hal/copy/driver.h"
#include "hal/copy/stage.h"
#include "hal/copy/tuning.h"

typedef enum method {
    BY_KERNEL,
    BY_DRIVER,
    BY_HOST,
    BY_OTHER_DEVICE,
    THROUGH_DEVICE, /* A kernel gathers or scatters, and the driver crosses the link. */
    THROUGH_PINNED
} method;

typedef struct route {
    method method;
    bool by_dst; /* The side that staging is laid out like. */
} route;

/* A task, and what the choice of its route turns on. */
typedef struct situation {
    const wr_copier *copier;
    const wr_task *task;
    wr_place dst;
    wr_place src; /* For a fill, the same as `dst`. */
    int64_t size;
    bool alone;
} situation;

int64_t wr_driver_run(const wr_copier *copier, wr_place dst, wr_place src, bool ordered)
{
    /* Kernels keep to a rate more evenly, and within a device the driver uses kernels of its own.
     */
    if (copier->options.max_bytes_per_second != 0)
        return INT64_MAX;
    if (dst == WR_LOCAL && src == WR_LOCAL)
        return copier->options.max_multiprocessors != 0 ? INT64_MAX : WR_LOCAL_CALL_RUN;
    const bool batched =
        (dst == WR_PINNED || src == WR_PINNED) && wr_driver_batches(copier, ordered);
    return batched ? WR_LINK_BATCH_RUN : WR_LINK_CALL_RUN;
}

/* The usual run of one side, counting blocks that follow each other across views or items. */
static int64_t merged_run(const wr_task *task, bool dst)
{
    const weir_descriptor_move *move = &task->move;
    const weir_descriptor_side *side = dst ? &move->dst : &move->src;
    const int64_t run = wr_move_side_run(move, dst);
    if (run < wr_block_size(move))
        return run;
    const int64_t adjacent = wr_task_adjacent_views(task, dst);
    if (adjacent > 0)
        return run * move->view_count / (move->view_count - adjacent);
    const bool in_step = move->placement != WEIR_PLACE_PROGRAM && side->pages.group <= 1 &&
                         wr_side(task, dst)->table.size == 0 &&
                         side->item_stride + side->pages.outer_stride == run;
    return in_step ? run * move->count : run;
}

static route route_with_kernels(const situation *at)
{
    const wr_task *task = at->task;
    const weir_descriptor_move *move = &task->move;
    const uint32_t remote = wr_remote_flags(at->copier->device, task->dst.buffer, task->src.buffer);
    const int64_t long_run =
        wr_driver_run(at->copier, at->dst, at->src, move->order != WEIR_ORDER_ANY);
    const bool plain = move->placement == WEIR_PLACE_ONCE && move->rank == 0;
    if ((remote == 0 && !plain) || long_run == INT64_MAX || move->kind != WEIR_DESCRIPTOR_COPY ||
        move->order == WEIR_ORDER_SERIAL || !wr_task_is_known(task) ||
        !wr_driver_takes(at->copier->device, task))
        return (route){BY_KERNEL};
    if ((plain && at->alone) || move->run >= long_run)
        return (route){BY_DRIVER};
    const bool remote_is_dst = at->dst != WR_LOCAL;
    const bool gathers = remote != 0 && (at->dst == WR_LOCAL || at->src == WR_LOCAL) &&
                         at->size >= WR_MIN_DEVICE_STAGING &&
                         at->copier->options.staging_bytes >= WR_MIN_DEVICE_STAGING &&
                         merged_run(task, remote_is_dst) >= long_run;
    return (route){gathers ? THROUGH_DEVICE : BY_KERNEL, remote_is_dst};
}

static route route_without_kernels(const situation *at)
{
    const weir_descriptor_move *move = &at->task->move;
    const bool by_driver = wr_driver_takes(at->copier->device, at->task);
    if (by_driver && (move->run >= WR_SHORT_RUN || at->size / move->run <= WR_FEW_RUNS))
        return (route){BY_DRIVER};
    if (wr_device_in_charge(at->copier->device, at->task->dst.buffer, at->task->src.buffer))
        return (route){BY_OTHER_DEVICE};
    if (wr_is_on_other_device(at->dst) || wr_is_on_other_device(at->src))
        return (route){THROUGH_PINNED, wr_is_on_other_device(at->dst)};
    if (wr_device_has(at->copier->device, WEIR_DEVICE_HAS_HOST_MEMORY))
        return (route){BY_HOST};
    /* Whoever is better at rearranging gets the short runs: kernels, else the host. */
    if (at->dst == WR_PAGEABLE || at->src == WR_PAGEABLE)
        return (route){THROUGH_PINNED, (at->dst == WR_PAGEABLE) == at->copier->kernels};
    if (at->src == WR_LOCAL && wr_move_side_run(move, false) > move->run)
        return (route){THROUGH_PINNED, false};
    if (!by_driver || (at->dst == WR_LOCAL && wr_move_side_run(move, true) > move->run))
        return (route){THROUGH_PINNED, true};
    return (route){BY_DRIVER};
}

static route choose(const wr_copier *copier, const wr_task *task, bool alone)
{
    situation at = {copier, task, .size = wr_task_size(task), .alone = alone};
    at.dst = wr_place_of(task->dst.buffer, copier->device);
    at.src = task->src.buffer ? wr_place_of(task->src.buffer, copier->device) : at.dst;
    const bool kernels = copier->kernels && wr_kernels_reach(at.dst) && wr_kernels_reach(at.src);
    if (wr_is_on_host(at.dst) && wr_is_on_host(at.src))
        return (route){kernels && at.size < WR_MIN_HOST_COPY ? BY_KERNEL : BY_HOST};
    return kernels ? route_with_kernels(&at) : route_without_kernels(&at);
}

static weir_status copy_item_by_item(wr_copier *copier, const wr_task *task)
{
    for (int64_t item = 0; item < task->move.count; item++) {
        wr_task part = *task;
        wr_task_take_items(&part, item, 1);
        WR_TRY(wr_copy_tasks(copier, &part, 1));
    }
    return WEIR_OK;
}

static weir_status hand_over(wr_copier *copier, const wr_task *task)
{
    weir_device *device = wr_device_in_charge(copier->device, task->dst.buffer, task->src.buffer);
    wr_copier *helper;
    WR_TRY(wr_copier_hand_over(copier, device, &helper));
    return wr_copier_join(copier, helper, wr_copy_tasks(helper, task, 1));
}

static weir_status send(wr_copier *copier, const wr_task *task, route way)
{
    if (way.method == BY_HOST)
        return wr_copy_by_host(copier, task);
    if (way.method == BY_OTHER_DEVICE)
        return hand_over(copier, task);
    if (task->move.order == WEIR_ORDER_SERIAL)
        return copy_item_by_item(copier, task);
    if (way.method == BY_DRIVER)
        return wr_copy_by_driver(copier, task);
    if (way.method == THROUGH_PINNED)
        return wr_copy_staged(copier, task, WEIR_MEMORY_PINNED, way.by_dst);
    /* A cache may fill the device. A kernel needs no room, and can do again what was done. */
    const weir_status status = wr_copy_staged(copier, task, WEIR_MEMORY_DEVICE, way.by_dst);
    return status == WEIR_OUT_OF_MEMORY ? wr_copy_by_kernel(copier, task, 1) : status;
}

static bool crosses_link(const wr_copier *copier, const wr_task *task)
{
    return wr_remote_flags(copier->device, task->dst.buffer, task->src.buffer) != 0;
}

weir_status wr_copy_tasks(wr_copier *copier, const wr_task *tasks, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        const route way = choose(copier, &tasks[first], count == 1);
        end = first + 1;
        if (way.method != BY_KERNEL) {
            WR_TRY(send(copier, &tasks[first], way));
            continue;
        }
        /* A launch that crosses a link has few blocks, which would hold back the others. */
        while (end < count && end - first < WR_TASKS_AT_ONCE &&
               crosses_link(copier, &tasks[end]) == crosses_link(copier, &tasks[first]) &&
               choose(copier, &tasks[end], false).method == BY_KERNEL)
            end++;
        WR_TRY(wr_copy_by_kernel(copier, &tasks[first], end - first));
    }
    return WEIR_OK;
}

weir_status wr_copy_piece(wr_copier *copier, const weir_piece *piece)
{
    wr_task task;
    const bool overlaps = wr_piece_overlaps_itself(piece);
    if (!overlaps && copier->options.max_bytes_per_second == 0 &&
        copier->options.max_multiprocessors == 0 &&
        wr_driver_reaches(copier->device, piece->dst, piece->src))
        return wr_driver_copy(copier, piece);
    wr_task_of_piece(&task, piece);
    return overlaps ? wr_copy_overlapping(copier, &task, 1) : wr_copy_tasks(copier, &task, 1);
}
