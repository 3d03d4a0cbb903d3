#include "hal/copy/driver.h"

#include "hal/base/cpu/execute.h"
#include "hal/copy/describe.h"
#include "hal/copy/piece.h"
#include "hal/copy/tuning.h"

#include <string.h>

/* A task's extents that wait to be enqueued together. They are all between the same two places. */
typedef struct queue {
    wr_copier *copier;
    const weir_descriptor_move *move;
    weir_direction direction;
    size_t extent;
    bool peers;
    bool batches;
    uint64_t rate;
    weir_buffer *clock; /* Under a cap: holds the time at which the last pause ended. */
    uint64_t unpaced;   /* Bytes since then. */
    size_t count;
    size_t limit;       /* Of the count. */
    weir_piece *pieces; /* Room for WR_MAX_DRIVER_BATCH. */
} queue;

static char *address_of(const queue *work, const weir_piece *piece, bool dst)
{
    const weir_buffer *buffer = dst ? piece->dst : piece->src;
    const size_t offset = dst ? piece->dst_offset : piece->src_offset;
    if (work->direction == (dst ? WEIR_DEVICE_TO_HOST : WEIR_HOST_TO_DEVICE))
        return buffer->host_address + offset;
    return (work->peers ? buffer->device_address
                        : wr_kernel_address(buffer, work->copier->device)) +
           offset;
}

static weir_status keep_piece(wr_submission *on, const weir_piece *piece)
{
    WR_TRY(wr_submit_keep(on, piece->dst));
    return wr_submit_keep(on, piece->src);
}

static weir_status copy_one(queue *work, const weir_piece *piece)
{
    wr_submission *on = &work->copier->submission;
    char *dst = address_of(work, piece, true);
    const char *src = address_of(work, piece, false);
    WR_TRY(keep_piece(on, piece));
    wr_copier_count(work->copier, WEIR_COPY_BY_DRIVER);
    if (work->peers)
        return on->backend->copy_peer(on->native_device, on->native_stream,
                                      piece->dst->device->native, dst, piece->src->device->native,
                                      src, piece->size);
    return on->backend->copy(on->native_device, on->native_stream, work->direction, dst, src,
                             piece->size);
}

static weir_status copy_batch(queue *work, size_t count)
{
    wr_submission *on = &work->copier->submission;
    void *dsts[WR_MAX_DRIVER_BATCH];
    const void *srcs[WR_MAX_DRIVER_BATCH];
    size_t sizes[WR_MAX_DRIVER_BATCH];
    for (size_t i = 0; i < count; i++) {
        WR_TRY(keep_piece(on, &work->pieces[i]));
        dsts[i] = address_of(work, &work->pieces[i], true);
        srcs[i] = address_of(work, &work->pieces[i], false);
        sizes[i] = work->pieces[i].size;
    }
    wr_copier_count(work->copier, WEIR_COPY_BY_DRIVER_BATCH);
    return on->backend->copy_batch(on->native_device, on->native_stream, work->direction, dsts,
                                   srcs, sizes, count);
}

static weir_status flush(queue *work)
{
    const size_t count = work->count;
    work->count = 0;
    work->limit = WR_MIN(2 * work->limit, WR_MAX_DRIVER_BATCH);
    WR_TRY(wr_copier_submit(work->copier));
    if (work->batches && count >= WR_MIN_DRIVER_BATCH)
        return copy_batch(work, count);
    for (size_t i = 0; i < count; i++)
        WR_TRY(copy_one(work, &work->pieces[i]));
    return WEIR_OK;
}

typedef struct pause {
    uint64_t *clock;
    uint64_t bytes;
    uint64_t bytes_per_second;
} pause;

static weir_status hold_stream(void *user)
{
    const pause *held = user;
    if (held->bytes > 0)
        wr_cpu_pace(*held->clock, held->bytes, held->bytes_per_second);
    *held->clock = wr_now();
    return WEIR_OK;
}

/* Holds the stream until the bytes since the last pause are due. The first starts the clock. */
static weir_status add_pause(queue *work)
{
    wr_submission *on = &work->copier->submission;
    WR_TRY(flush(work));
    if (!work->clock)
        WR_TRY(wr_copier_scratch(work->copier, WEIR_MEMORY_PINNED, sizeof(uint64_t), &work->clock));
    WR_TRY(wr_submit_keep(on, work->clock));
    pause *held = wr_allocate(1, sizeof *held);
    if (!held)
        return WEIR_OUT_OF_MEMORY;
    *held = (pause){(void *)work->clock->host_address, work->unpaced, work->rate};
    work->unpaced = 0;
    const weir_status status = wr_submit_callback(on, hold_stream, held, free);
    if (status != WEIR_OK)
        free(held);
    return status;
}

/* Lowers `*size` to the bytes that may go now, after a pause if one is due. */
static weir_status admit(queue *work, size_t *size)
{
    if (work->rate == 0)
        return WEIR_OK;
    const uint64_t burst =
        (work->rate / WR_PAUSES_PER_SECOND / WR_MIN_STAGING_BYTES + 1) * WR_MIN_STAGING_BYTES;
    *size = WR_MIN(*size, burst);
    if (!work->clock || work->unpaced + *size > burst)
        WR_TRY(add_pause(work));
    work->unpaced += *size;
    return WEIR_OK;
}

/* The bytes from the start of a piece that one call may take: it cannot leave a registration. */
static size_t call_size(const weir_piece *piece, size_t size)
{
    return wr_buffer_extent(piece->src, piece->src_offset,
                            wr_buffer_extent(piece->dst, piece->dst_offset, size));
}

/* The layers of one pool may be buffers of their own, if they were wrapped one by one. */
static bool can_join(const weir_piece *last, const weir_piece *next)
{
    return wr_bytes_adjoin(last->dst, last->dst_offset + last->size, next->dst, next->dst_offset) &&
           wr_bytes_adjoin(last->src, last->src_offset + last->size, next->src, next->src_offset) &&
           call_size(last, last->size + next->size) == last->size + next->size;
}

static weir_status add_copy(queue *work, weir_piece rest)
{
    while (rest.size > 0) {
        weir_piece part = rest;
        part.size = call_size(&rest, rest.size);
        WR_TRY(admit(work, &part.size));
        weir_piece *last = &work->pieces[work->count > 0 ? work->count - 1 : 0];
        if (work->count > 0 && can_join(last, &part)) {
            if (part.dst != last->dst || part.src != last->src) {
                WR_TRY(wr_copier_submit(work->copier));
                WR_TRY(keep_piece(&work->copier->submission, &part));
            }
            last->size += part.size;
        } else {
            if (work->count == work->limit)
                WR_TRY(flush(work));
            work->pieces[work->count++] = part;
        }
        rest.dst_offset += part.size;
        rest.src_offset += part.size;
        rest.size -= part.size;
    }
    return WEIR_OK;
}

static weir_status add_fill(queue *work, weir_piece extent)
{
    wr_submission *on = &work->copier->submission;
    uint32_t value = 0;
    memcpy(&value, work->move->pattern, work->move->pattern_size);
    for (size_t done = 0, size; done < extent.size; done += size) {
        size = extent.size - done;
        WR_TRY(admit(work, &size));
        WR_TRY(wr_copier_submit(work->copier));
        WR_TRY(wr_submit_keep(on, extent.dst));
        wr_copier_count(work->copier, WEIR_COPY_BY_DRIVER);
        WR_TRY(on->backend->fill(on->native_device, on->native_stream,
                                 address_of(work, &extent, true) + done, size, value,
                                 work->move->pattern_size));
    }
    return WEIR_OK;
}

static weir_status add_block(void *context, wr_binding dst, wr_binding src)
{
    queue *work = context;
    const weir_descriptor_move *move = work->move;
    if (src.buffer && dst.buffer->device == src.buffer->device &&
        wr_byte_number(dst.buffer, (size_t)dst.offset) ==
            wr_byte_number(src.buffer, (size_t)src.offset))
        return WEIR_OK;
    wr_cursor at;
    wr_cursor_seek(&at, move->axes, move->rank, 0);
    do {
        const weir_piece extent = {dst.buffer, (size_t)(dst.offset + at.dst), src.buffer,
                                   (size_t)(src.offset + at.src), work->extent};
        WR_TRY(src.buffer ? add_copy(work, extent) : add_fill(work, extent));
    } while (wr_cursor_next(&at, move->axes, move->rank));
    return WEIR_OK;
}

/* Whether each item is one extent through all the views, as in a block-major pool. */
static bool has_joined_views(const wr_task *task)
{
    const int64_t joints = task->move.view_count - 1;
    return joints > 0 && task->move.rank == 0 && wr_task_adjacent_views(task, true) == joints &&
           wr_task_adjacent_views(task, false) == joints;
}

/* Such an extent is listed once, by its first view, and may go on through the others' buffers. */
static weir_status add_joined_views(queue *work, const wr_task *task)
{
    wr_task first = *task;
    first.move.extent *= first.move.view_count;
    first.move.view_count = 1;
    WR_TRY(wr_copier_submit(work->copier));
    for (int64_t view = 1; view < task->move.view_count; view++)
        WR_TRY(keep_piece(&work->copier->submission,
                          &(weir_piece){.dst = task->dst.views[view].buffer,
                                        .src = task->src.views[view].buffer}));
    work->extent = (size_t)first.move.extent;
    return wr_task_walk(work->copier, &first, add_block, work);
}

static weir_status add_all(queue *work, const wr_task *task)
{
    if (!task->pieces)
        return wr_task_is_known(task) && has_joined_views(task)
                   ? add_joined_views(work, task)
                   : wr_task_walk(work->copier, task, add_block, work);
    for (int64_t i = 0; i < task->move.count; i++)
        WR_TRY(add_copy(work, task->pieces[i]));
    return WEIR_OK;
}

weir_status wr_copy_by_driver(wr_copier *copier, const wr_task *task)
{
    const wr_place dst = wr_place_of(task->dst.buffer, copier->device);
    const wr_place src = task->src.buffer ? wr_place_of(task->src.buffer, copier->device) : dst;
    const weir_direction direction = src == WR_PINNED   ? WEIR_HOST_TO_DEVICE
                                     : dst == WR_PINNED ? WEIR_DEVICE_TO_HOST
                                                        : WEIR_DEVICE_TO_DEVICE;
    weir_piece pieces[WR_MAX_DRIVER_BATCH];
    queue work = {copier,
                  &task->move,
                  direction,
                  (size_t)task->move.extent,
                  .peers = (dst | src) & WR_ON_OTHER_DEVICE,
                  .rate = wr_task_rate(task, &copier->options),
                  .limit = WR_FIRST_DRIVER_BATCH,
                  .pieces = pieces};
    /* A batch has no order, and is no gain within a device. */
    work.batches =
        copier->batches && task->move.order == WEIR_ORDER_ANY && direction != WEIR_DEVICE_TO_DEVICE;
    WR_TRY(add_all(&work, task));
    return work.clock ? add_pause(&work) : flush(&work);
}

bool wr_driver_takes(const weir_device *device, const wr_task *task, unsigned places)
{
    const weir_descriptor_move *move = &task->move;
    if (wr_has_source(move))
        return !(places & WR_ON_OTHER_DEVICE) || device->backend->copy_peer;
    return move->kind == WEIR_DESCRIPTOR_FILL && places == WR_LOCAL && task->dst.buffer &&
           move->pattern_size <= sizeof(uint32_t) && move->pattern_size != 3 &&
           move->pattern_size <=
               wr_task_alignment(task, (uintptr_t)wr_kernel_address(task->dst.buffer, device));
}
