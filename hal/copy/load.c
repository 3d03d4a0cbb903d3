#include "hal/copy/load.h"

#include "hal/base/workers.h"
#include "hal/copy/cut.h"
#include "hal/copy/describe.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/file.h"
#include "hal/copy/tuning.h"
#include "hal/core/event.h"
#include "hal/file/io.h"

enum {
    MIB = 1 << 20,
    MOST_STAGING = 60 * MIB,
    FEW_READERS = 8, /* That do not fill the bandwidth of memory. */
    SHORTEST_CHUNK = 256 << 10,
    CHUNKS_AT_ONCE = 4096,
    SAMPLED_TASKS = 8
};

typedef struct load_shape {
    unsigned readers;
    unsigned areas_each; /* A reader fills its staging areas in turn. */
    int64_t chunk_size;
} load_shape;

/* Each call of the driver leaves the bus idle for 3.5 us, which asks for long chunks. A reader's
 * next chunk pushes the last one out of its core's cache, from where a device would read it slowly.
 * More staging would gain little, and a process's first load pays 0.3 ms to pin each MiB. */
static const load_shape to_device = {10, 2, 3 * MIB};
/* A chunk stays in its core's cache until it is converted. */
static const load_shape to_host = {WR_CACHE_THREADS, 1, MIB};
static const load_shape from_disk = {WR_DISK_THREADS, 1, MOST_STAGING / WR_DISK_THREADS};

/* The part of the staging that holds one chunk. */
typedef struct staging_area {
    wr_binding start;
    weir_event *emptied; /* Follows the work that takes the latest chunk away. May be NULL. */
} staging_area;

typedef struct loader {
    wr_copier *copier;
    weir_backend_thresholds thresholds;
    load_shape shape;
    weir_buffer *staging;
    staging_area areas[WR_DISK_THREADS];
    unsigned turns[WR_DISK_THREADS];
    WR_ARRAY(wr_task) chunks;
    wr_first_error outcome;
} loader;

bool wr_can_load(const wr_copier *copier, const weir_buffer *dst, const weir_buffer *src)
{
    const weir_copy_options *options = &copier->options;
    return src->memory == WEIR_MEMORY_FILE && wr_file_of(src)->blocking &&
           dst->memory != WEIR_MEMORY_FILE && !copier->capturing &&
           options->max_bytes_per_second == 0 && options->staging_threads == 0 &&
           options->staging_bytes >= MOST_STAGING;
}

static bool needs_staging(const loader *load, const wr_task *task)
{
    return wr_route_of(load->copier, task, false).method != WR_BY_FILE;
}

/* Takes a chunk from its area to its destination, or enqueues that. */
static weir_status deliver(loader *load, wr_task *half, staging_area *area)
{
    const weir_buffer *dst = half->dst.buffer;
    if (dst->host_address && dst->memory != WEIR_MEMORY_MANAGED && !half->scale && !half->pieces) {
        half->pipelined = load->shape.readers > 1;
        return wr_copy_by_caller(load->copier, half);
    }
    wr_copier copier = wr_copier_like(load->copier);
    copier.thresholds = &load->thresholds;
    WR_TRY(wr_copier_end(&copier, half->pieces ? wr_copy_pieces(&copier, half->pieces,
                                                                (size_t)half->move.count, false)
                                               : wr_copy_tasks(&copier, half, 1)));
    if (!area->emptied)
        WR_TRY(weir_event_create(copier.device, 0, &area->emptied));
    return weir_stream_record_event(copier.stream, area->emptied);
}

static weir_status load_through(loader *load, const wr_task *chunk, staging_area *area)
{
    wr_halves halves;
    if (area->emptied)
        WR_TRY(wr_event_await(area->emptied, WR_FOREVER));
    weir_status status = wr_task_halve(chunk, area->start, false, &halves);
    if (status == WEIR_OK)
        status = wr_read_file(&halves.first, false);
    if (status == WEIR_OK)
        status = deliver(load, &halves.second, area);
    free(halves.pieces);
    return status;
}

static void load_chunk(void *context, size_t index, unsigned reader)
{
    loader *load = context;
    const wr_task *chunk = &load->chunks.items[index];
    const unsigned area =
        reader + load->turns[reader]++ % load->shape.areas_each * load->shape.readers;
    if (load->outcome.failed)
        return;
    const weir_status status = needs_staging(load, chunk)
                                   ? load_through(load, chunk, &load->areas[area])
                                   : wr_read_file(chunk, load->shape.readers > FEW_READERS);
    wr_first_error_note(&load->outcome, status);
}

static weir_status load_chunks(loader *load)
{
    wr_parallel_for(load->chunks.count, load->shape.readers, load_chunk, load);
    load->chunks.count = 0;
    return wr_first_error_raise(&load->outcome);
}

/* It is one allocation, since the driver lets no copy be enqueued while it pins memory. */
static weir_status take_staging(loader *load)
{
    const unsigned count = load->shape.readers * load->shape.areas_each;
    WR_TRY(wr_stream_scratch(load->copier->stream, WEIR_MEMORY_PINNED,
                             count * (size_t)load->shape.chunk_size, &load->staging));
    for (unsigned i = 0; i < count; i++)
        load->areas[i].start = (wr_binding){load->staging, i * load->shape.chunk_size};
    load->copier->report.methods |= WEIR_COPY_BY_STAGING;
    return WEIR_OK;
}

static weir_status add_chunk(void *context, wr_task *chunk)
{
    loader *load = context;
    if (!load->staging && needs_staging(load, chunk))
        WR_TRY(take_staging(load));
    WR_TRY(WR_RESERVE(&load->chunks, 1));
    load->chunks.items[load->chunks.count++] = *chunk;
    wr_copier_count(load->copier, WEIR_COPY_BY_HOST);
    return load->chunks.count < CHUNKS_AT_ONCE ? WEIR_OK : load_chunks(load);
}

static weir_piece piece_of(const wr_task *task)
{
    return (weir_piece){task->dst.buffer, task->move.dst.address, task->src.buffer,
                        task->move.src.address, (size_t)task->move.extent};
}

static bool can_share_chunk(const loader *load, const wr_task *first, const wr_task *next)
{
    const weir_device *device = load->copier->device;
    return next->move.kind == WEIR_DESCRIPTOR_COPY && next->move.rank == 0 && !next->pieces &&
           next->dst.buffer->device == first->dst.buffer->device &&
           wr_place_of(next->dst.buffer, device) == wr_place_of(first->dst.buffer, device);
}

/* Contiguous tasks in a row become a list of `pieces`, so that short ones share chunks. */
static weir_status load_tasks(loader *load, const wr_task *tasks, size_t count, weir_piece *pieces)
{
    for (size_t first = 0, end; first < count; first = WR_MAX(end, first + 1)) {
        wr_task task = tasks[first];
        for (end = first; end < count && can_share_chunk(load, &task, &tasks[end]); end++)
            pieces[end] = piece_of(&tasks[end]);
        if (end > first + 1)
            wr_task_of_pieces(&task, pieces + first, end - first, false);
        WR_TRY(wr_task_cut(&task, false, load->shape.chunk_size, add_chunk, load));
    }
    return load_chunks(load);
}

static bool seem_cached(const wr_task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i += count / SAMPLED_TASKS + 1) {
        const wr_task *task = &tasks[i];
        const weir_piece piece = task->pieces ? task->pieces[task->move.count / 2] : piece_of(task);
        const int64_t first = wr_file_offset(piece.src) + (int64_t)piece.src_offset;
        const int64_t size = task->pieces ? (int64_t)piece.size : wr_extent_on(&task->move, false);
        if (!wr_range_is_cached((wr_file_range){wr_file_of(piece.src), first, first + size}))
            return false;
    }
    return true;
}

/* It stops counting at MOST_STAGING. */
static int64_t size_of(const wr_task *tasks, size_t count)
{
    int64_t size = 0;
    for (const wr_task *task = tasks; task < tasks + count && size < MOST_STAGING; task++) {
        size += task->pieces ? 0 : WR_MIN(wr_task_size(task), MOST_STAGING);
        for (int64_t i = 0; task->pieces && i < task->move.count && size < MOST_STAGING; i++)
            size += (int64_t)task->pieces[i].size;
    }
    return size;
}

static load_shape choose_shape(const wr_copier *copier, const wr_task *tasks, size_t count)
{
    load_shape shape = from_disk;
    if (seem_cached(tasks, count)) {
        shape = tasks->dst.buffer->host_address ? to_host : to_device;
        shape.readers = WR_MIN(shape.readers, wr_worker_count(0));
    }
    if (copier->stream->per_thread)
        shape.readers = 1; /* On another thread, its handle would mean another stream. */
    const int64_t size = size_of(tasks, count);
    const int64_t share = size / shape.readers / shape.areas_each / WR_DISK_BLOCK * WR_DISK_BLOCK;
    shape.chunk_size = WR_MIN(shape.chunk_size, WR_MAX(share, SHORTEST_CHUNK));
    shape.readers = (unsigned)WR_MIN(shape.readers, (size - 1) / shape.chunk_size + 1);
    return shape;
}

/* As wr_submit_keep() does for queued work. A child of fork() may not even have the memory. */
static weir_status refuse_inherited(const wr_task *task)
{
    for (int64_t i = 0; i < task->move.count; i++) {
        const weir_piece piece = task->pieces ? task->pieces[i] : piece_of(task);
        if (wr_device_is_inherited(piece.dst->device))
            return wr_device_refuse(piece.dst->device);
        if (wr_device_is_inherited(piece.src->device))
            return wr_device_refuse(piece.src->device);
    }
    return WEIR_OK;
}

weir_status wr_load(wr_copier *copier, const wr_task *tasks, size_t count)
{
    if (count == 0)
        return WEIR_OK;
    for (size_t i = 0; i < count; i++)
        WR_TRY(refuse_inherited(&tasks[i]));
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    WR_TRY(wr_await_stream(copier->stream)); /* Queued work may have yet to write the file. */
    loader load = {copier, *copier->thresholds, choose_shape(copier, tasks, count)};
    load.thresholds.host_copy = INT64_MAX; /* The host's threads are busy, so kernels convert. */
    weir_piece *pieces = wr_allocate(count, sizeof *pieces);
    const weir_status status =
        pieces ? load_tasks(&load, tasks, count, pieces) : WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < WR_COUNT(load.areas); i++)
        weir_event_release(load.areas[i].emptied);
    weir_buffer_release(load.staging);
    free(load.chunks.items);
    free(pieces);
    return status;
}
