#include "hal/copy/dispatch.h"

#include "hal/copy/convert.h"
#include "hal/copy/cut.h"
#include "hal/copy/describe.h"
#include "hal/copy/driver.h"
#include "hal/copy/file.h"
#include "hal/copy/file_relay.h"
#include "hal/copy/page_table.h"
#include "hal/copy/relay.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"
#include "hal/tensor/view.h"

#include <string.h>

/* A side without a buffer stands for pinned staging that is not yet taken. */
static inline wr_place place_of_side(const wr_copier *copier, const wr_task *task, bool dst)
{
    const wr_task_side *side = wr_side(task, dst || !wr_has_source(&task->move));
    if (side->buffer)
        return side->lent ? WR_LENT : wr_place_of(side->buffer, copier->device);
    return wr_device_has(copier->device, WEIR_DEVICE_HAS_HOST_MEMORY) ? WR_LOCAL : WR_PINNED;
}

/* Another device that holds one side and can reach the other, or NULL. */
static weir_device *owner_of(const wr_task *task, wr_place dst, wr_place src)
{
    if (!((dst | src) & WR_ON_OTHER_DEVICE))
        return NULL;
    const weir_buffer *theirs = wr_side(task, dst & WR_ON_OTHER_DEVICE)->buffer;
    const weir_buffer *other = wr_side(task, !(dst & WR_ON_OTHER_DEVICE))->buffer;
    return !other || other->host_address || other->device == theirs->device ? theirs->device : NULL;
}

/* Kernels rearrange the device's own memory at will, so its layout then decides nothing. */
static inline wr_route_side describe_side(const wr_copier *copier, const wr_task *task, bool dst)
{
    const wr_place place = place_of_side(copier, task, dst);
    if (place == WR_LOCAL && copier->kernels)
        return (wr_route_side){place, task->move.extent, task->move.extent};
    const int64_t extent = wr_move_side_extent(&task->move, dst);
    return (wr_route_side){place, extent, wr_task_merged_extent(task, dst, extent)};
}

static bool repeats_source(const weir_descriptor_move *move)
{
    for (uint32_t axis = 0; axis < move->rank; axis++)
        if (move->axes[axis].src_stride == 0)
            return true;
    return false;
}

wr_route wr_route_of(const wr_copier *copier, const wr_task *task, bool alone)
{
    const weir_descriptor_move *move = &task->move;
    wr_route_input in = {
        .dst = describe_side(copier, task, true),
        .src = describe_side(copier, task, false),
        .size = wr_task_size(task),
        .extent = move->extent,
        .plain = move->kind == WEIR_DESCRIPTOR_COPY,
        .converts = move->kind == WEIR_DESCRIPTOR_CONVERT,
        .growth = move->conversion.dst_size - move->conversion.src_size,
        .contiguous = (move->placement == WEIR_PLACE_ONCE && move->rank == 0) || task->pieces,
        .paged = move->placement == WEIR_PLACE_PAGES,
        .repeats = repeats_source(move),
        .staged = !task->dst.buffer || !task->src.buffer,
        .alone = alone && !task->pieces,
        .listable =
            wr_has_source(move) && move->order != WEIR_ORDER_SERIAL && wr_task_is_known(task),
        .kernels = copier->kernels,
        .batches = copier->batches && move->order == WEIR_ORDER_ANY,
        .capturing = copier->capturing,
        .host_memory = wr_device_has(copier->device, WEIR_DEVICE_HAS_HOST_MEMORY),
        .paced = wr_task_rate(task, &copier->options) != 0,
        .few_blocks = copier->options.max_multiprocessors != 0,
        .device_staging = copier->device_full ? 0 : (int64_t)copier->options.staging_bytes,
        .thresholds = copier->thresholds,
    };
    in.driver_can = wr_driver_takes(copier->device, task, in.dst.place | in.src.place);
    in.owner_can = owner_of(task, in.dst.place, in.src.place) != NULL;
    return wr_route_choose(&in);
}

/* Gives a dense copy of a view that is not empty, as wr_list_gather() does of a list. */
static weir_status gather(wr_copier *copier, const weir_view *view, weir_memory memory,
                          weir_buffer **out_buffer)
{
    const size_t size = (size_t)wr_element_count(view->rank, view->shape) * view->element_size;
    weir_view dense = *view;
    weir_status status = wr_copier_scratch(copier, memory, size, &dense.buffer);
    if (status == WEIR_OUT_OF_MEMORY && memory == WEIR_MEMORY_DEVICE)
        status = wr_copier_scratch(copier, WEIR_MEMORY_PINNED, size, &dense.buffer);
    WR_TRY(status);
    wr_task task;
    dense.offset = 0;
    wr_dense_strides(view->element_size, view->rank, view->shape, NULL, dense.strides);
    (void)wr_task_of_views(&task, &dense, view);
    /* It is no part of what the caller's rate and report are about. */
    const uint64_t methods = copier->report.methods;
    task.unpaced = true;
    status = wr_copy_tasks(copier, &task, 1);
    copier->report.methods = methods;
    *out_buffer = dense.buffer;
    return status;
}

weir_status wr_list_gather(wr_copier *copier, wr_list *list, size_t entry_size, int64_t stride,
                           weir_memory memory)
{
    const weir_view entries = {
        list->buffer, list->offset, (uint32_t)entry_size, 1, {(int64_t)(list->size / entry_size)},
        {stride}};
    list->offset = 0;
    return gather(copier, &entries, memory, &list->buffer);
}

static inline bool can_read(const wr_copier *copier, const wr_list *table, bool kernels)
{
    return table->size == 0 || table->host ||
           (kernels ? wr_is_in(WR_IN_KERNELS_REACH, table->buffer, copier->device)
                    : table->buffer->host_address != NULL);
}

static inline bool can_read_all(const wr_copier *copier, const wr_task *task, bool kernels)
{
    for (size_t i = 0; i < task->table_count; i++)
        if (!can_read(copier, &task->tables[i], kernels))
            return false;
    return can_read(copier, &task->dst.table, kernels) &&
           can_read(copier, &task->src.table, kernels) &&
           (!task->scale || wr_can_read_factors(copier, task, kernels));
}

/* Gives a task copies of the tables and factors that its reader, kernels or the host, cannot reach.
 */
static weir_status bring_in_reach(wr_copier *copier, wr_task *task, bool kernels)
{
    const weir_memory memory = kernels ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PINNED;
    if (!kernels && wr_task_needs_only_mask(copier, task))
        WR_TRY(wr_page_table_mask(copier, &task->src.table, &task->move.src.pages));
    for (size_t i = 0; i < task->table_count + 2; i++) {
        wr_list *table = i == 0   ? &task->dst.table
                         : i == 1 ? &task->src.table
                                  : &task->tables[i - 2];
        if (!can_read(copier, table, kernels))
            WR_TRY(wr_list_gather(copier, table, 1, 1, memory));
    }
    if (!task->scale || wr_can_read_factors(copier, task, kernels))
        return WEIR_OK;
    const weir_view factors = wr_task_factors(task);
    wr_move_pack_factors(&task->move);
    return gather(copier, &factors, memory, &task->scale);
}

/* Calls `method`, with all that it reads in its reach. */
static weir_status with_tables(wr_copier *copier, const wr_task *task, bool kernels,
                               wr_method_fn method)
{
    if (can_read_all(copier, task, kernels))
        return copier->dry_run ? WEIR_OK : method(copier, task);
    const size_t older_scratch = copier->scratch.count;
    wr_task ours = *task;
    ours.tables = wr_duplicate(task->tables, task->table_count, sizeof *task->tables);
    weir_status status = ours.tables ? bring_in_reach(copier, &ours, kernels) : WEIR_OUT_OF_MEMORY;
    if (status == WEIR_OK && !copier->dry_run)
        status = method(copier, &ours);
    wr_copier_drop_scratch(copier, older_scratch);
    free(ours.tables);
    return status;
}

/* The most items in one launch. Where the last of many wins, each takes device scratch. */
static int64_t launch_limit(const wr_copier *copier, const wr_task *task)
{
    const size_t room = copier->device_full ? 0 : copier->options.staging_bytes;
    if (task->move.order != WEIR_ORDER_LAST_WINS)
        return INT64_MAX;
    return WR_MAX((int64_t)room / WEIR_DESCRIPTOR_ITEM_SCRATCH, WEIR_DESCRIPTOR_FEW_ITEMS);
}

/* Has `enqueue` take a task's items, at most `most` at a time. */
static weir_status in_parts(wr_copier *copier, const wr_task *task, int64_t most,
                            weir_status (*enqueue)(wr_copier *, const wr_task *, size_t))
{
    for (int64_t first = 0, count; first < task->move.count; first += count) {
        wr_task part = *task;
        count = WR_MIN(most, task->move.count - first);
        wr_task_take_items(&part, first, count);
        WR_TRY(enqueue(copier, &part, 1));
    }
    return WEIR_OK;
}

static weir_status launch_in_parts(wr_copier *copier, const wr_task *task)
{
    return in_parts(copier, task, launch_limit(copier, task), wr_copy_by_kernel);
}

static weir_status by_kernel(wr_copier *copier, const wr_task *task)
{
    return with_tables(copier, task, true, launch_in_parts);
}

static weir_status by_host(wr_copier *copier, const wr_task *task)
{
    return with_tables(copier, task, false, wr_copy_by_host);
}

static weir_status by_driver(wr_copier *copier, const wr_task *task)
{
    if (copier->capturing && !wr_task_is_known(task))
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "without kernels, a copy by indices in a buffer cannot be captured");
    return with_tables(copier, task, false, wr_copy_by_driver);
}

static weir_status by_file(wr_copier *copier, const wr_task *task)
{
    if (copier->capturing && !wr_task_is_known(task))
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "a copy of a file by indices in a buffer cannot be captured");
    return with_tables(copier, task, false, wr_copy_by_file);
}

/* Later pieces may be of yet other devices, which the owner of the first hands on in its turn. */
static weir_status by_owner(wr_copier *copier, const wr_task *task)
{
    wr_copier owner;
    if (copier->capturing)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "a copy that needs a stream of another device cannot be captured");
    const bool dst = place_of_side(copier, task, true) & WR_ON_OTHER_DEVICE;
    WR_TRY(wr_copier_fork(copier, wr_side(task, dst)->buffer->device, &owner));
    const weir_status status =
        task->pieces ? wr_copy_pieces(&owner, task->pieces, (size_t)task->move.count, task->unpaced)
                     : wr_copy_tasks(&owner, task, 1);
    return wr_copier_join(copier, &owner, status);
}

static const wr_method_fn methods[] = {[WR_BY_KERNEL] = by_kernel,
                                       [WR_BY_DRIVER] = by_driver,
                                       [WR_BY_HOST] = by_host,
                                       [WR_BY_FILE] = by_file,
                                       [WR_BY_OWNER] = by_owner};

static weir_status add_hop(wr_hops *path, const wr_task *task, wr_method method)
{
    if (path->count == WR_MAX_HOPS)
        return wr_fail(WEIR_INTERNAL, "a copy's route has more than %d hops", WR_MAX_HOPS);
    path->hops[path->count++] =
        (wr_hop){methods[method], method == WR_BY_HOST || method == WR_BY_FILE, task->unpaced};
    return WEIR_OK;
}

static void add_staging(wr_hops *path, weir_memory memory, bool like_dst)
{
    path->hops[path->count - 1].memory = memory;
    path->hops[path->count - 1].like_dst = like_dst;
}

/* Spells out a route as hops that each take one method. */
static weir_status add_hops(const wr_copier *copier, const wr_task *task, wr_route route,
                            wr_hops *path)
{
    if (route.method == WR_VIA_DEVICE) {
        WR_TRY(add_hop(path, task, route.like_dst ? WR_BY_KERNEL : WR_BY_DRIVER));
        add_staging(path, WEIR_MEMORY_DEVICE, route.like_dst);
        return add_hop(path, task, route.like_dst ? WR_BY_DRIVER : WR_BY_KERNEL);
    }
    if (route.method != WR_VIA_PINNED)
        return add_hop(path, task, route.method);
    wr_halves halves;
    WR_TRY(wr_task_halve(task, (wr_binding){0}, route.like_dst, &halves));
    /* If both halves kept to a rate, they would take twice as long. The one on the bus does. */
    const bool down = place_of_side(copier, task, true) & WR_ON_HOST_SIDE;
    (down ? &halves.second : &halves.first)->unpaced = true;
    WR_TRY(add_hops(copier, &halves.first, wr_route_of(copier, &halves.first, true), path));
    add_staging(path, WEIR_MEMORY_PINNED, route.like_dst);
    return add_hops(copier, &halves.second, wr_route_of(copier, &halves.second, true), path);
}

static weir_status send(wr_copier *copier, const wr_task *task, wr_route route)
{
    if (task->dst.lent || task->src.lent)
        return wr_relay_loan(copier, task);
    if (wr_can_relay_task(copier, task))
        return wr_relay_files(copier, task, 1);
    if (route.method != WR_VIA_DEVICE && route.method != WR_VIA_PINNED)
        return methods[route.method](copier, task);
    wr_hops path = {0};
    WR_TRY(add_hops(copier, task, route, &path));
    return wr_copy_staged(copier, task, &path);
}

static bool can_share_launch(const wr_copier *copier, const wr_task *task)
{
    return task->move.count <= launch_limit(copier, task) && can_read_all(copier, task, true);
}

/* How many tasks go in one launch with the first. One that crosses the bus has few blocks, which
 * would hold back those that do not. */
static size_t launch_length(const wr_copier *copier, const wr_task *tasks, size_t count)
{
    const bool remote = count > 1 && wr_remote_flags(copier->device, tasks) != 0;
    size_t length = 1;
    while (length < WR_MIN(count, WR_TASKS_AT_ONCE) &&
           wr_route_of(copier, &tasks[length], false).method == WR_BY_KERNEL &&
           (wr_remote_flags(copier->device, &tasks[length]) != 0) == remote &&
           can_share_launch(copier, &tasks[length]))
        length++;
    return length;
}

weir_status wr_copy_tasks(wr_copier *copier, const wr_task *tasks, size_t count)
{
    for (const wr_task *task = tasks, *end = tasks + count; task < end;) {
        const wr_route route = wr_route_of(copier, task, count == 1);
        const bool serial = task->move.order == WEIR_ORDER_SERIAL;
        const bool had_room = !copier->device_full;
        size_t length = 1;
        weir_status status;
        if (route.method == WR_BY_KERNEL && can_share_launch(copier, task)) {
            length = launch_length(copier, task, (size_t)(end - task));
            status = copier->dry_run ? WEIR_OK : wr_copy_by_kernel(copier, task, length);
        } else if (serial && route.method != WR_BY_KERNEL && route.method != WR_BY_HOST &&
                   route.method != WR_BY_OWNER) {
            WR_TRY(in_parts(copier, task++, 1, wr_copy_tasks));
            continue;
        } else {
            status = send(copier, task, route);
        }
        /* A task that found the device full is routed again. It does no harm to repeat a part. */
        if (status == WEIR_OUT_OF_MEMORY && had_room && copier->device_full)
            continue;
        WR_TRY(status);
        task += length;
    }
    return WEIR_OK;
}

weir_status wr_copy_and_touch(wr_copier *copier, const wr_task *tasks, size_t count)
{
    WR_TRY(wr_copy_tasks(copier, tasks, count));
    return wr_touch_tasks(copier, tasks, count);
}

/* The routes of a batch's pieces. Asking for each would take longer than copying it, so pieces in
 * the same places whose sizes have the same highest bit share an answer. */
typedef struct piece_routes {
    const wr_copier *copier;
    size_t count; /* Of all the pieces. */
    bool unpaced;
    const weir_buffer *dst; /* Of the latest piece. */
    const weir_buffer *src;
    unsigned places;
    uint64_t known; /* A bit for each entry of `routes` that is. */
    wr_route routes[64];
} piece_routes;

static void look_at_buffers(piece_routes *all, const weir_piece *piece)
{
    const wr_place dst = wr_place_of(piece->dst, all->copier->device);
    const wr_place src = wr_place_of(piece->src, all->copier->device);
    const unsigned places = (unsigned)dst << 8 | src;
    if (places != all->places || ((dst | src) & WR_ON_OTHER_DEVICE))
        all->known = 0;
    all->dst = piece->dst;
    all->src = piece->src;
    all->places = places;
}

static void ask_route(piece_routes *all, weir_piece *piece, int bit)
{
    wr_task task;
    wr_task_of_pieces(&task, piece, 1, all->unpaced);
    task.move.count = (int64_t)all->count;
    all->routes[bit] = wr_route_of(all->copier, &task, false);
    all->known |= UINT64_C(1) << bit;
}

/* Pieces with the same key can go as one task. */
static inline unsigned key_of(piece_routes *all, weir_piece *piece, wr_route *out_route)
{
    const int bit = 63 - __builtin_clzll(piece->size);
    if (piece->dst != all->dst || piece->src != all->src)
        look_at_buffers(all, piece);
    if (!(all->known >> bit & 1))
        ask_route(all, piece, bit);
    *out_route = all->routes[bit];
    return all->places << 8 | out_route->method;
}

/* Moves the pieces that have the key of the first to the front, and counts them. */
static size_t group_pieces(piece_routes *all, weir_piece *pieces, size_t count, wr_route *out_route)
{
    const unsigned key = key_of(all, pieces, out_route);
    size_t grouped = 1;
    while (grouped < count && pieces[grouped].size == pieces->size &&
           pieces[grouped].dst == pieces->dst && pieces[grouped].src == pieces->src)
        grouped++;
    for (size_t i = grouped; i < count; i++) {
        wr_route route;
        if (key_of(all, &pieces[i], &route) != key || i == grouped++)
            continue;
        const weir_piece other = pieces[grouped - 1];
        pieces[grouped - 1] = pieces[i];
        pieces[i] = other;
    }
    return grouped;
}

weir_status wr_copy_pieces(wr_copier *copier, weir_piece *pieces, size_t count, bool unpaced)
{
    piece_routes all = {copier, count, unpaced};
    for (size_t first = 0, grouped; first < count; first += grouped) {
        wr_route route;
        wr_task task;
        grouped = group_pieces(&all, pieces + first, count - first, &route);
        if (grouped == 1) {
            wr_task_of_piece(&task, pieces + first);
            task.unpaced = unpaced;
            WR_TRY(wr_copy_tasks(copier, &task, 1));
        } else {
            wr_task_of_pieces(&task, pieces + first, grouped, unpaced);
            WR_TRY(send(copier, &task, route));
        }
    }
    return WEIR_OK;
}
