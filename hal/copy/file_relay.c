#include "hal/copy/file_relay.h"

#include "hal/copy/relay.h"
#include "hal/copy/tuning.h"
#include "hal/core/stream.h"
#include "hal/file/io.h"

enum {
    MIB = 1 << 20,
    SHORTEST_CHUNK = 256 << 10,
    SAMPLED_TASKS = 8
};

/* Each call of the driver leaves the bus idle for 3.5 us, which asks for long chunks. A worker's
 * next chunk pushes the last one out of its core's cache, from where a device would read it slowly.
 * Fewer workers would not fill the bus with slices, or on a slow host. */
static const wr_relay_shape cache_to_device = {WR_CACHE_THREADS, 2, 3 * MIB};
/* A chunk stays in its core's cache until it is converted. */
static const wr_relay_shape cache_to_host = {WR_CACHE_THREADS, 1, MIB};
static const wr_relay_shape with_disk = {WR_DISK_THREADS, 1, 2 * MIB};

bool wr_can_relay_file(const wr_copier *copier, const weir_buffer *file, const weir_buffer *other)
{
    const weir_copy_options *options = &copier->options;
    return file->memory == WEIR_MEMORY_FILE && wr_file_of(file)->blocking &&
           other->memory != WEIR_MEMORY_FILE && !copier->capturing &&
           options->max_bytes_per_second == 0 && options->staging_threads == 0 &&
           options->staging_bytes >= WR_STAGING_BYTES;
}

/* Of a task that is one strided block, it is the first extent. */
static weir_piece piece_of(const wr_task *task, int64_t index)
{
    return task->pieces ? task->pieces[index]
                        : (weir_piece){task->dst.buffer, task->move.dst.address, task->src.buffer,
                                       task->move.src.address, (size_t)task->move.extent};
}

static int64_t offset_in_file(const weir_piece *piece, bool up)
{
    return up ? wr_file_offset(piece->src) + (int64_t)piece->src_offset
              : wr_file_offset(piece->dst) + (int64_t)piece->dst_offset;
}

static bool seem_cached(const wr_task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i += count / SAMPLED_TASKS + 1) {
        const wr_task *task = &tasks[i];
        const weir_piece piece = piece_of(task, task->move.count / 2);
        const int64_t first = offset_in_file(&piece, true);
        const int64_t size = task->pieces ? (int64_t)piece.size : wr_extent_on(&task->move, false);
        if (!wr_range_is_cached((wr_file_range){wr_file_of(piece.src), first, first + size}))
            return false;
    }
    return true;
}

/* It stops counting at WR_STAGING_BYTES. */
static int64_t size_of(const wr_task *tasks, size_t count)
{
    int64_t size = 0;
    for (const wr_task *task = tasks; task < tasks + count && size < WR_STAGING_BYTES; task++) {
        size += task->pieces ? 0 : WR_MIN(wr_task_size(task), WR_STAGING_BYTES);
        for (int64_t i = 0; task->pieces && i < task->move.count && size < WR_STAGING_BYTES; i++)
            size += (int64_t)task->pieces[i].size;
    }
    return size;
}

static wr_relay_shape choose_shape(const wr_copier *copier, const wr_task *tasks, size_t count,
                                   bool up)
{
    wr_relay_shape shape = with_disk;
    if (up && seem_cached(tasks, count)) {
        shape = tasks->dst.buffer->host_address ? cache_to_host : cache_to_device;
        shape.workers = wr_workers_up_to(shape.workers);
    }
    if (copier->stream->per_thread)
        shape.workers = 1; /* On another thread, its handle would mean another stream. */
    const int64_t size = size_of(tasks, count);
    const int64_t share = size / shape.workers / shape.areas_each / WR_DISK_BLOCK * WR_DISK_BLOCK;
    shape.chunk_size = WR_MIN(shape.chunk_size, WR_MAX(share, SHORTEST_CHUNK));
    shape.workers = (unsigned)WR_MIN(shape.workers, (size - 1) / shape.chunk_size + 1);
    return shape;
}

/* As wr_submit_keep() does for queued work. A child of fork() may not even have the memory. */
static weir_status refuse_inherited(const wr_task *task)
{
    for (int64_t i = 0; i < task->move.count; i++) {
        const weir_piece piece = piece_of(task, i);
        if (wr_device_is_inherited(piece.dst->device))
            return wr_device_refuse(piece.dst->device);
        if (wr_device_is_inherited(piece.src->device))
            return wr_device_refuse(piece.src->device);
    }
    return WEIR_OK;
}

/*
 * Contiguous tasks become one list of pieces, so that short ones share chunks. It is cut at
 * multiples of the chunk size in the file: a chunk is then one request of whole blocks, and only
 * whole blocks are written past the page cache.
 */
typedef struct piece_list {
    wr_relay *relay;
    weir_piece *first; /* Of those that the relay has yet to get. */
    weir_piece *end;
} piece_list;

static bool is_contiguous(const wr_task *task)
{
    return task->pieces || (task->move.kind == WEIR_DESCRIPTOR_COPY && task->move.rank == 0);
}

static size_t most_pieces(const wr_task *tasks, size_t count, int64_t chunk_size)
{
    size_t most = 0;
    for (const wr_task *task = tasks; task < tasks + count; task++)
        for (int64_t i = 0; is_contiguous(task) && i < task->move.count; i++)
            most += piece_of(task, i).size / (size_t)chunk_size + 2;
    return most;
}

static weir_status hand_over(piece_list *list)
{
    wr_task task;
    if (list->first == list->end)
        return WEIR_OK;
    wr_task_of_pieces(&task, list->first, (size_t)(list->end - list->first), false);
    list->first = list->end;
    return wr_relay_add(list->relay, &task);
}

/* The pieces of a task are all between the same two places. */
static bool can_join(const piece_list *list, const weir_piece *next)
{
    const wr_relay *relay = list->relay;
    const weir_buffer *ours = relay->up ? list->first->dst : list->first->src;
    const weir_buffer *theirs = relay->up ? next->dst : next->src;
    const weir_device *device = relay->copier->device;
    return ours->device == theirs->device &&
           wr_place_of(ours, device) == wr_place_of(theirs, device);
}

static weir_status add_piece(piece_list *list, weir_piece rest)
{
    const int64_t window = list->relay->shape.chunk_size;
    while (rest.size > 0) {
        const int64_t passed = offset_in_file(&rest, list->relay->up) % window;
        const size_t size = WR_MIN(rest.size, (size_t)(window - passed));
        if (list->first < list->end && (passed == 0 || !can_join(list, &rest)))
            WR_TRY(hand_over(list));
        *list->end++ = (weir_piece){rest.dst, rest.dst_offset, rest.src, rest.src_offset, size};
        rest.dst_offset += size;
        rest.src_offset += size;
        rest.size -= size;
    }
    return WEIR_OK;
}

static weir_status add_tasks(piece_list list, const wr_task *tasks, size_t count)
{
    for (const wr_task *task = tasks; task < tasks + count; task++) {
        if (!is_contiguous(task)) {
            WR_TRY(hand_over(&list));
            WR_TRY(wr_relay_add(list.relay, task));
        }
        for (int64_t i = 0; is_contiguous(task) && i < task->move.count; i++)
            WR_TRY(add_piece(&list, piece_of(task, i)));
    }
    return hand_over(&list);
}

static weir_status relay_tasks(wr_copier *copier, const wr_task *tasks, size_t count)
{
    const bool up = tasks->src.buffer->memory == WEIR_MEMORY_FILE;
    wr_relay relay = {copier, choose_shape(copier, tasks, count, up), up, .idle = true};
    weir_piece *pieces =
        wr_allocate(most_pieces(tasks, count, relay.shape.chunk_size), sizeof *pieces);
    if (!pieces)
        return WEIR_OUT_OF_MEMORY;
    const weir_status status =
        wr_relay_end(&relay, add_tasks((piece_list){&relay, pieces, pieces}, tasks, count));
    free(pieces);
    return status;
}

weir_status wr_relay_files(wr_copier *copier, const wr_task *tasks, size_t count)
{
    if (count == 0)
        return WEIR_OK;
    for (size_t i = 0; i < count; i++)
        WR_TRY(refuse_inherited(&tasks[i]));
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    WR_TRY(wr_await_stream(copier->stream)); /* Queued work may have yet to touch the file. */
    const weir_backend_thresholds *usual = copier->thresholds;
    weir_backend_thresholds ours = *usual;
    ours.host_copy = INT64_MAX; /* The host's threads are busy, so kernels convert. */
    copier->thresholds = &ours;
    const weir_status status = relay_tasks(copier, tasks, count);
    copier->thresholds = usual;
    return status;
}
