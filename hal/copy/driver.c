#include "hal/copy/driver.h"

#include "hal/base/cpu/execute.h"
#include "hal/base/memory.h"
#include "hal/copy/describe.h"
#include "hal/copy/tuning.h"

#include <string.h>

static bool is_pinned(const weir_device *device, const weir_buffer *buffer)
{
    return wr_place_of(buffer, device) == WR_PINNED;
}

static weir_direction direction_of(const weir_device *device, const weir_piece *piece)
{
    if (is_pinned(device, piece->src))
        return WEIR_HOST_TO_DEVICE;
    return is_pinned(device, piece->dst) ? WEIR_DEVICE_TO_HOST : WEIR_DEVICE_TO_DEVICE;
}

static bool involves_peer(const weir_device *device, const weir_piece *piece)
{
    return (piece->dst->device != device || piece->src->device != device) &&
           (wr_is_on_other_device(wr_place_of(piece->dst, device)) ||
            wr_is_on_other_device(wr_place_of(piece->src, device)));
}

static char *driver_address(const weir_device *device, const weir_buffer *buffer, bool on_host)
{
    return on_host ? buffer->host_address : wr_kernel_address(buffer, device);
}

static weir_status keep_piece(wr_copier *copier, const weir_piece *piece)
{
    WR_TRY(wr_submit_keep(&copier->submission, piece->dst));
    return wr_submit_keep(&copier->submission, piece->src);
}

static weir_status call_driver(wr_copier *copier, const weir_piece *piece, size_t done, size_t size)
{
    const wr_submission *on = &copier->submission;
    const weir_device *device = copier->device;
    const size_t dst_offset = piece->dst_offset + done;
    const size_t src_offset = piece->src_offset + done;
    wr_copier_count(copier, WEIR_COPY_BY_DRIVER);
    if (involves_peer(device, piece))
        return on->backend->copy_peer(
            on->native_device, on->native_stream, piece->dst->device->native,
            piece->dst->device_address + dst_offset, piece->src->device->native,
            piece->src->device_address + src_offset, size);
    const weir_direction direction = direction_of(device, piece);
    return on->backend->copy(
        on->native_device, on->native_stream, direction,
        driver_address(device, piece->dst, direction == WEIR_DEVICE_TO_HOST) + dst_offset,
        driver_address(device, piece->src, direction == WEIR_HOST_TO_DEVICE) + src_offset, size);
}

weir_status wr_driver_copy(wr_copier *copier, const weir_piece *piece)
{
    WR_TRY(wr_copier_submit(copier));
    WR_TRY(keep_piece(copier, piece));
    for (size_t done = 0, size; done < piece->size; done += size) {
        size = wr_buffer_run(piece->dst, piece->dst_offset + done, piece->size - done);
        size = wr_buffer_run(piece->src, piece->src_offset + done, size);
        WR_TRY(call_driver(copier, piece, done, size));
    }
    return WEIR_OK;
}

bool wr_driver_batches(const wr_copier *copier, bool ordered)
{
    uint64_t capture;
    if (ordered || !wr_device_has(copier->device, WEIR_DEVICE_HAS_BATCHED_COPIES))
        return false;
    if (copier->submitting)
        return copier->submission.capture == 0;
    return wr_stream_capture(copier->stream, &capture) == WEIR_OK && capture == 0;
}

static bool takes_one_call(const weir_piece *piece)
{
    return wr_buffer_run(piece->dst, piece->dst_offset, piece->size) == piece->size &&
           wr_buffer_run(piece->src, piece->src_offset, piece->size) == piece->size;
}

/* How many pieces from the first can share a batch. It is no gain within a device. */
static size_t batch_length(const wr_driver_runs *runs, const weir_piece *pieces, size_t count)
{
    const weir_device *device = runs->copier->device;
    const weir_direction direction = direction_of(device, pieces);
    size_t length = 0;
    if (direction == WEIR_DEVICE_TO_DEVICE || !wr_driver_batches(runs->copier, runs->ordered))
        return 0;
    while (length < count && direction_of(device, &pieces[length]) == direction &&
           takes_one_call(&pieces[length]))
        length++;
    return length;
}

static weir_status copy_batch(wr_copier *copier, const weir_piece *pieces, size_t count)
{
    const wr_submission *on = &copier->submission;
    const weir_device *device = copier->device;
    const weir_direction direction = direction_of(device, pieces);
    void *dsts[WR_MAX_RUNS];
    const void *srcs[WR_MAX_RUNS];
    size_t sizes[WR_MAX_RUNS];
    for (size_t i = 0; i < count; i++) {
        const weir_piece *piece = &pieces[i];
        WR_TRY(keep_piece(copier, piece));
        dsts[i] = driver_address(device, piece->dst, direction == WEIR_DEVICE_TO_HOST) +
                  piece->dst_offset;
        srcs[i] = driver_address(device, piece->src, direction == WEIR_HOST_TO_DEVICE) +
                  piece->src_offset;
        sizes[i] = piece->size;
    }
    wr_copier_count(copier, WEIR_COPY_BY_DRIVER_BATCH);
    return on->backend->copy_batch(on->native_device, on->native_stream, direction, dsts, srcs,
                                   sizes, count);
}

static weir_status flush(wr_driver_runs *runs)
{
    const size_t count = runs->count;
    runs->count = 0;
    runs->limit = WR_MIN(2 * runs->limit, WR_MAX_RUNS);
    for (size_t at = 0; at < count;) {
        WR_TRY(wr_copier_submit(runs->copier));
        const size_t length = batch_length(runs, &runs->pieces[at], count - at);
        if (length >= WR_MIN_DRIVER_BATCH) {
            WR_TRY(copy_batch(runs->copier, &runs->pieces[at], length));
            at += length;
        } else {
            WR_TRY(wr_driver_copy(runs->copier, &runs->pieces[at++]));
        }
    }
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

/* Holds the stream until the bytes since the last pause are due. The first only starts the clock.
 */
static weir_status add_pause(wr_driver_runs *runs)
{
    wr_copier *copier = runs->copier;
    WR_TRY(flush(runs));
    if (!runs->clock)
        WR_TRY(
            wr_stream_scratch(copier->stream, WEIR_MEMORY_PINNED, sizeof(uint64_t), &runs->clock));
    WR_TRY(wr_copier_submit(copier));
    WR_TRY(wr_submit_keep(&copier->submission, runs->clock));
    pause *held = wr_allocate(1, sizeof *held);
    if (!held)
        return WEIR_OUT_OF_MEMORY;
    *held = (pause){(void *)runs->clock->host_address, runs->unpaced,
                    copier->options.max_bytes_per_second};
    runs->unpaced = 0;
    const weir_status status = wr_submit_callback(&copier->submission, hold_stream, held, free);
    if (status != WEIR_OK)
        free(held);
    return status;
}

/* Gives how many of `size` bytes may go now, after a pause if one is due. */
static weir_status admit(wr_driver_runs *runs, size_t size, size_t *out_size)
{
    const uint64_t rate = runs->copier->options.max_bytes_per_second;
    const uint64_t burst =
        (rate / WR_PAUSES_PER_SECOND / WR_MIN_STAGING_BYTES + 1) * WR_MIN_STAGING_BYTES;
    *out_size = size;
    if (rate == 0)
        return WEIR_OK;
    *out_size = WR_MIN(size, burst);
    if (!runs->clock || runs->unpaced + *out_size > burst)
        WR_TRY(add_pause(runs));
    runs->unpaced += *out_size;
    return WEIR_OK;
}

void wr_driver_runs_begin(wr_driver_runs *runs, wr_copier *copier, bool ordered)
{
    runs->copier = copier;
    runs->ordered = ordered;
    runs->clock = NULL;
    runs->unpaced = 0;
    runs->count = 0;
    runs->limit = WR_FIRST_DRIVER_BATCH;
}

weir_status wr_driver_runs_add(wr_driver_runs *runs, const weir_piece *piece)
{
    for (weir_piece part = *piece; part.src_offset < piece->src_offset + piece->size;) {
        WR_TRY(admit(runs, piece->src_offset + piece->size - part.src_offset, &part.size));
        if (runs->count > 0 && wr_piece_continues(&runs->pieces[runs->count - 1], &part)) {
            runs->pieces[runs->count - 1].size += part.size;
        } else {
            if (runs->count == runs->limit)
                WR_TRY(flush(runs));
            runs->pieces[runs->count++] = part;
        }
        part.dst_offset += part.size;
        part.src_offset += part.size;
    }
    return WEIR_OK;
}

weir_status wr_driver_runs_end(wr_driver_runs *runs, weir_status status)
{
    if (status == WEIR_OK)
        status = runs->clock ? add_pause(runs) : flush(runs);
    weir_buffer_release(runs->clock);
    return status;
}

bool wr_driver_takes(const weir_device *device, const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    const weir_buffer *dst = task->dst.buffer;
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        return wr_driver_reaches(device, dst, task->src.buffer);
    return move->kind == WEIR_DESCRIPTOR_FILL && wr_place_of(dst, device) == WR_LOCAL &&
           move->pattern_size <= sizeof(uint32_t) && move->pattern_size != 3 &&
           move->pattern_size <= wr_task_alignment(task, (uintptr_t)wr_kernel_address(dst, device));
}

typedef struct block_runs {
    const weir_descriptor_move *move;
    wr_driver_runs runs;
} block_runs;

static weir_status fill_run(block_runs *work, const weir_piece *run)
{
    wr_copier *copier = work->runs.copier;
    const wr_submission *on = &copier->submission;
    char *dst = wr_kernel_address(run->dst, copier->device) + run->dst_offset;
    uint32_t value = 0;
    memcpy(&value, work->move->pattern, work->move->pattern_size);
    for (size_t done = 0, size; done < run->size; done += size) {
        WR_TRY(admit(&work->runs, run->size - done, &size));
        WR_TRY(wr_copier_submit(copier));
        WR_TRY(wr_submit_keep(&copier->submission, run->dst));
        wr_copier_count(copier, WEIR_COPY_BY_DRIVER);
        WR_TRY(on->backend->fill(on->native_device, on->native_stream, dst + done, size, value,
                                 work->move->pattern_size));
    }
    return WEIR_OK;
}

static weir_status add_block(void *context, wr_binding dst, wr_binding src)
{
    block_runs *work = context;
    const weir_descriptor_move *move = work->move;
    if (src.buffer &&
        wr_byte_number(dst.buffer, (size_t)dst.offset) ==
            wr_byte_number(src.buffer, (size_t)src.offset) &&
        dst.buffer->device == src.buffer->device)
        return WEIR_OK;
    wr_cursor at;
    wr_cursor_seek(&at, move->axes, move->rank, 0);
    do {
        const weir_piece run = {dst.buffer, (size_t)(dst.offset + at.dst), src.buffer,
                                (size_t)(src.offset + at.src), (size_t)move->run};
        WR_TRY(src.buffer ? wr_driver_runs_add(&work->runs, &run) : fill_run(work, &run));
    } while (wr_cursor_next(&at, move->axes, move->rank));
    return WEIR_OK;
}

weir_status wr_copy_by_driver(wr_copier *copier, const wr_task *task)
{
    block_runs work;
    work.move = &task->move;
    wr_driver_runs_begin(&work.runs, copier, task->move.order != WEIR_ORDER_ANY);
    return wr_driver_runs_end(&work.runs, wr_task_walk(copier, task, add_block, &work));
}
